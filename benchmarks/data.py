"""The public data of the benchmarks, with its splits.

The folder holds `nab/` (github.com/numenta/NAB), `metrics/` and `plants/`; docs/accuracy.md lists
the files. Alternate files form the *tuning* half, on which defaults were chosen, and the
*held-out* half.
"""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adesn.core import Series

ROWS = 8000
TRAINING_SHARE = 0.6


@dataclass(frozen=True)
class Metric:
    """A series that predicts itself, in order of time and with one row for each time."""

    name: str
    values: np.ndarray
    time: np.ndarray | None
    tuning: bool
    split: int  # the first row that is streamed

    @property
    def train(self) -> Series:
        time = None if self.time is None else self.time[: self.split]
        return Series({"y": self.values[: self.split]}, time)

    @property
    def test_time(self) -> np.ndarray | None:
        return None if self.time is None else self.time[self.split :]


@dataclass(frozen=True)
class Plant:
    """A driven system: the input is `u` and the targets are the other columns."""

    name: str
    train: dict[str, np.ndarray]
    test: dict[str, np.ndarray]
    continues: bool  # whether the test rows follow the training rows
    tuning: bool

    @property
    def targets(self) -> list[str]:
        return [name for name in self.train if name != "u"]


@dataclass(frozen=True)
class Labelled:
    """A whole NAB file as it is, with the first and last row of each anomaly window."""

    name: str
    values: np.ndarray
    time: np.ndarray
    windows: list[tuple[int, int]]
    tuning: bool


def _seconds(texts) -> np.ndarray:
    return np.array(texts, "datetime64[us]").astype("datetime64[s]").astype(np.float64)


def _read(path: Path, time: str, value: str) -> tuple[np.ndarray, np.ndarray]:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return np.array([float(row[value]) for row in rows]), _seconds([row[time] for row in rows])


def nab(folder: Path) -> list[Labelled]:
    """NAB's 58 files."""
    labels = json.loads((folder / "nab/combined_windows.json").read_text())
    files = []
    for index, name in enumerate(sorted(labels, key=lambda name: (name.startswith("art"), name))):
        values, time = _read(folder / "nab/data" / name, "timestamp", "value")
        inside = [np.flatnonzero((a <= time) & (time <= b)) for a, b in map(_seconds, labels[name])]
        windows = [(int(rows[0]), int(rows[-1])) for rows in inside]
        files.append(Labelled(name.removesuffix(".csv"), values, time, windows, index % 2 == 0))
    return files


def nab_for_alerts(folder: Path) -> list[tuple[bool, Labelled]]:
    """The same, each after whether the alert's fit may see it. Every third is held out."""
    files = sorted(nab(folder), key=lambda file: file.name)
    return [(index % 3 != 2, file) for index, file in enumerate(files)]


def metrics(folder: Path) -> list[Metric]:
    """52 real series: NAB's 47, three columns of ETTh1, sunspots and a laser."""
    found = [(f.name, f.values, f.time) for f in nab(folder) if f.name.startswith("real")]
    for column in ("HUFL", "LULL", "OT"):
        found.append((f"ETTh1/{column}", *_read(folder / "metrics/ETTh1.csv", "date", column)))
    found.append(("laser", np.loadtxt(folder / "metrics/santafelaser.csv"), None))
    found.append(("sunspots", *_read(folder / "metrics/monthly-sunspots.csv", "Month", "Sunspots")))
    series = []
    for index, (name, values, time) in enumerate(found):
        values = values[:ROWS]
        if time is not None:
            time, first = np.unique(time[:ROWS], return_index=True)
            values = values[first]
        series.append(Metric(name, values, time, index % 2 == 0, int(TRAINING_SHARE * len(values))))
    return series


def plants(folder: Path) -> list[Plant]:
    """Five plants. The tanks have their own test record, and the others are split like metrics."""
    folder = folder / "plants"

    def table(name: str, columns: int) -> np.ndarray:
        return np.loadtxt(folder / name, delimiter=",", skiprows=1, usecols=range(columns))

    def split(name: str, rows: np.ndarray, tuning: bool) -> Plant:
        names = ["u", "y"] if rows.shape[1] == 2 else ["u", "y1", "y2"]
        parts = np.split(rows[:ROWS], [int(TRAINING_SHARE * len(rows[:ROWS]))])
        train, test = (dict(zip(names, part.T.copy(), strict=True)) for part in parts)
        return Plant(name, train, test, True, tuning)

    u, u_test, y, y_test = table("cascaded_tanks.csv", 4).T.copy()
    # The Silverbox record opens with 40,000 rows of swelling noise; its multisine part follows.
    silverbox = table("silverbox_SNLS80mV.csv", 2)[41_000:]
    return [
        Plant("tanks", {"u": u, "y": y}, {"u": u_test, "y": y_test}, False, True),
        split("reactor", np.loadtxt(folder / "cstr.dat")[:, 1:], False),
        split("dryer", np.loadtxt(folder / "dryer.dat"), True),
        split("furnace", table("gas_furnace.csv", 2), False),
        split("silverbox", silverbox, True),
    ]
