"""Series with their operators' labels, and how alerts are scored against those.

The data folder holds `labelled/wsd.parquet`, `aiops.parquet` and `skab.parquet`, each with the
columns `series` and `label`. Every third series is held out of the scorer's fit.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from adesn.core.engine.replies import true_runs

WEEK = 7 * 86400
SKAB_TRAINING = 400  # rows, as on its leaderboard
JOINED = 10  # labelled runs at most this many rows apart are one event
EARLY, LATE, AFTER = 5, 15, 10  # rows before an event's start, after it, and after its end


@dataclass(frozen=True)
class Recording:
    values: np.ndarray  # [rows, targets]
    time: np.ndarray | None
    label: np.ndarray
    split: int  # the first row that is streamed
    fitted: bool  # whether the scorer's fit may see it


def recordings(folder: Path, source: str) -> list[Recording]:
    """A KPI trains on its first week. SKAB's runs have eight sensors, and are read without time."""
    table = pq.read_table(folder / f"labelled/{source}.parquet")
    columns = {name: table[name].to_numpy() for name in table.column_names}
    ids, labels, times = (columns.pop(name) for name in ("series", "label", "time"))
    values, found = np.column_stack(list(columns.values())).astype(float), []
    for index, one in enumerate(np.unique(ids)):
        own = ids == one
        time = None if source == "skab" else times[own].astype(float)
        split = SKAB_TRAINING if time is None else int(np.searchsorted(time, time[0] + WEEK))
        found.append(Recording(values[own], time, labels[own] > 0, split, index % 3 != 2))
    return found


def events(label: np.ndarray) -> list[list[int]]:
    """The first row of each event, and one past its last."""
    found: list[list[int]] = []
    for start, end in true_runs(label).tolist():
        if found and start - found[-1][1] <= JOINED:
            found[-1][1] = end
        else:
            found.append([start, end])
    return found


def in_time(start: int, end: int) -> slice:
    """The rows on which an alert catches an event."""
    return slice(max(start - EARLY, 0), min(start + LATE, end + AFTER))


def near(label: np.ndarray) -> np.ndarray:
    """The rows on which an alert is not false."""
    flags = np.zeros(len(label), bool)
    for start, end in events(label):
        flags[max(start - EARLY, 0) : end + AFTER] = True
    return flags


def event_tally(alert: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Events, those caught, false runs of alerts, healthy rows that alert, and healthy rows."""
    found, excused = events(label), near(label)
    caught = sum(alert[in_time(*event)].any() for event in found)
    false = sum(not excused[start:end].any() for start, end in true_runs(alert))
    return np.array([len(found), caught, false, alert[~excused].sum(), (~excused).sum()])


def row_tally(alert: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The same, with each row as an event."""
    false = (alert & ~label).sum()
    return np.array([label.sum(), (alert & label).sum(), false, false, (~label).sum()])


def f1(total: np.ndarray) -> float:
    return float(2 * total[1] / total[:3].sum())
