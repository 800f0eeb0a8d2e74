"""Some of the rows that a model was trained on, by which the same data is known again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.memory import Floats
from adesn.core.state.fields import Document
from adesn.core.state.formats import require
from adesn.core.state.network import Buffer
from adesn.core.state.report import Report
from adesn.core.state.series import Rows

# `value` is the first target's. A series' first and last rows are always among them.
WITNESS = np.dtype([("series", "i8"), ("row", "i8"), ("time", "f8"), ("value", "f8")])
Witnesses = NDArray[Any]

SPREAD_ROWS = 1024  # over all the series
LATEST_ROWS = 1024  # of the last series, with none left out
AGREEMENT = 0.8  # the share of witnesses that the same data matches, a few edits aside
LEAST_VOTES = 8  # for rows without times that are found at another place in their file
RARE = 50  # a value that occurs more often says nothing of where it lies


def choose_witnesses(series: Sequence[Rows], column: int) -> Witnesses:
    parts = []
    for number, (values, times, _) in enumerate(series):
        count = len(values)
        rows = np.linspace(0, count - 1, max(SPREAD_ROWS // len(series), 32)).round().astype(int)
        first = max(count - LATEST_ROWS, 0) if number == len(series) - 1 else count
        rows = np.union1d(rows, np.arange(first, count))
        part = np.empty(len(rows), WITNESS)
        part["series"], part["row"] = number, rows
        part["time"], part["value"] = times[rows], values[rows, column]
        parts.append(part)
    return np.concatenate(parts)


def last_witness(report: Report, trained: Buffer) -> Witnesses:
    """For a model that keeps none: its span, and the one row that its trained state holds."""
    outlook = trained["outlook"][0]
    first = (0, 0, report.first_time, None)
    last = (0, report.rows - 1, report.last_time, None if outlook["steps"] else outlook["last"])
    return np.array([first, last], WITNESS)


def unbroken_end(witnesses: Witnesses) -> Witnesses:
    """The last rows of the training data, as far back as none is left out."""
    breaks = np.flatnonzero(np.diff(witnesses["row"]) != 1)
    return witnesses[breaks[-1] + 1 if len(breaks) else 0 :]


def find_trained(
    witnesses: Witnesses, values: Floats, times: Floats, tolerance: float
) -> NDArray[np.bool_]:
    """Which rows of a series in order are training rows, judging by the first target's values."""
    trained = np.zeros(len(values), bool)
    for number in np.unique(witnesses["series"]):
        own = witnesses[witnesses["series"] == number]
        if np.isnan(times[0]) or np.isnan(own["time"][0]):
            trained |= _by_place(own, values, tolerance)
        else:
            trained |= _by_time(own, values, times, tolerance)
    return trained


def _by_time(own: Witnesses, values: Floats, times: Floats, tolerance: float) -> NDArray[np.bool_]:
    inside: NDArray[np.bool_] = (own["time"][0] <= times) & (times <= own["time"][-1])
    met = own[(times[0] <= own["time"]) & (own["time"] <= times[-1]) & ~np.isnan(own["value"])]
    if not len(met):  # Nothing can tell, so the rows do not pass for unseen.
        return inside
    at = np.searchsorted(times, met["time"])
    found = np.where(times[at] == met["time"], values[at], np.nan)
    return inside & (_votes(met["value"], found, tolerance) > 0)


def _by_place(own: Witnesses, values: Floats, tolerance: float) -> NDArray[np.bool_]:
    for offset, least in ((0, 1), (_likeliest_offset(own, values), LEAST_VOTES)):
        met = own[(own["row"] + offset >= 0) & (own["row"] + offset < len(values))]
        if _votes(met["value"], values[met["row"] + offset], tolerance) >= least:
            rows = np.arange(len(values)) - offset
            return np.asarray((rows >= 0) & (rows <= own["row"][-1]))
    return np.zeros(len(values), bool)


def _likeliest_offset(own: Witnesses, values: Floats) -> int:
    order = np.argsort(values)
    starts, ends = (
        np.searchsorted(values, own["value"], side, order) for side in ("left", "right")
    )
    rare = np.flatnonzero(ends - starts <= RARE)
    offsets = [order[starts[at] : ends[at]] - own["row"][at] for at in rare]
    found, counts = np.unique(np.concatenate([[0], *offsets]), return_counts=True)
    return int(found[counts.argmax()])


def _votes(witnessed: Floats, found: Floats, tolerance: float) -> int:
    """How many values agree, or 0 if too many differ. Any idle series has the commonest value."""
    compared = ~np.isnan(witnessed) & ~np.isnan(found)
    if not compared.any():
        return 0
    witnessed, found = witnessed[compared], found[compared]
    usual = np.sort(witnessed)[len(witnessed) // 2]
    telling = (witnessed != usual) | (found != usual)
    agree = ((found >= witnessed - tolerance) & (found <= witnessed + tolerance))[
        telling if telling.any() else slice(None)
    ]
    return int(agree.sum()) if agree.mean() >= AGREEMENT else 0


def read_witnesses(document: Document) -> Witnesses | None:
    """Those of a model's document, for use within `MODEL.reading`."""
    fields = {name: document.get(f"witnesses.{name}") for name in WITNESS.names or ()}
    if all(field is None for field in fields.values()):
        return None
    witnesses = np.empty(np.size(document.get("witnesses.row", 0)), WITNESS)
    for name, field in fields.items():
        kind = (field.dtype, field.shape) if isinstance(field, np.ndarray) else None
        require(kind == (WITNESS[name], witnesses.shape), "witnesses")
        witnesses[name] = field
    require(0 <= witnesses["row"].min() <= witnesses["row"].max() < 2**40, "witnesses")
    return witnesses
