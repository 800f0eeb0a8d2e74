"""Input that has ended, read by the same reader as an upload."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from adesn.service.base.errors import Invalid, explain, listed, quoted
from adesn.service.base.limits import Limits
from adesn.service.cli.client import Document, Exit, Failure
from adesn.service.datasets.reading import ReadOptions, Table, read_table
from adesn.service.datasets.reading.order import usual_step


def read_options(pairs: dict[str, str]) -> ReadOptions:
    try:
        return ReadOptions.model_validate(pairs)
    except ValidationError as error:
        raise Failure(f"--read {explain(error.errors()).detail}", Exit.USAGE) from None


def read_export(
    content: bytes, options: ReadOptions, inputs: Sequence[str], targets: Sequence[str]
) -> Table:
    """The model's columns. Raises `ServiceError` if an input is absent or a column unreadable."""
    with tempfile.NamedTemporaryFile(prefix="adesn-stream-") as file:
        file.write(content)
        file.flush()
        table = read_table(Path(file.name), options, Limits())
    columns = [*inputs, *targets]
    for name in columns:
        if name in table.dropped:
            raise Invalid(table.dropped[name])
        if name in inputs and name not in table.values:
            known = listed(list(table.values))
            raise Invalid(f"There is no column {quoted(name)}, only {known}.")
    table.values = {name: table.values[name] for name in columns if name in table.values}
    return table


def bodies(table: Table) -> Iterator[Document]:
    """Each row as a step's body."""
    values, time = np.column_stack(list(table.values.values())), table.time
    if time is not None and usual_step(time) != table.step_seconds:
        # In a long-form file these rows are other series' samples, not gaps in this one.
        own = ~np.isnan(values).all(axis=1)
        values, time = values[own], time[own]
    for at, row in enumerate(values):
        cells = (None if math.isnan(cell) else cell for cell in row.tolist())
        when: float | str | None = None if time is None else float(time[at])
        if time is not None and table.wall_clock:  # as text, so that the model's zone applies
            when = str(np.datetime64(round(time[at] * 1e6), "us"))
        yield {"values": dict(zip(table.values, cells, strict=True)), "time": when}
