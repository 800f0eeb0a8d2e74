"""From an uploaded file to a stored dataset."""

import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from adesn.core import Series
from adesn.service.base.clock import leaps_ahead, moment
from adesn.service.base.errors import Invalid
from adesn.service.base.limits import Limits
from adesn.service.datasets.reading import ReadOptions, Table, read_table
from adesn.service.datasets.schemas import Dataset
from adesn.service.datasets.store import Datasets, describe_columns
from adesn.service.storage.tables import new_id

# Times with no offset may be in any zone, and no zone is a day ahead of UTC.
ZONE_SLACK_SECONDS = 86_400


def ingest(
    path: Path, name: str | None, options: ReadOptions, datasets: Datasets, limits: Limits
) -> Dataset:
    table = read_table(path, options, limits)
    _refuse_leap(table, time.time() + limits.clock_skew_seconds + ZONE_SLACK_SECONDS)
    dataset = Dataset(
        id=new_id("ds"),
        name=name and name[:200],
        created_at=datetime.now(UTC),
        rows=len(next(iter(table.values.values()))),
        columns=describe_columns(table.values, table.units),
        time_column=table.time_column,
        step_seconds=table.step_seconds,
        wall_clock=table.wall_clock,
        dropped=table.dropped,
        notes=table.notes,
    )
    datasets.add(dataset, Series(table.values, table.time, table.wall_clock))
    return dataset


def _refuse_leap(table: Table, latest: float) -> None:
    """Sessions carry on from the last training row, so a stray future one would block them."""
    if table.time is None:
        return
    first = int(np.searchsorted(table.time, latest, "right"))
    if 0 < first < len(table.time):
        before, after = table.time[first - 1 : first + 1]
        if leaps_ahead(after, before, table.step_seconds, latest):
            raise Invalid(
                f"The time jumps from {moment(before)} to {moment(after)}, far ahead of the "
                "server's clock. Correct or remove the rows from that time on."
            )
