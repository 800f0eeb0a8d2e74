"""Rows as users have them, and the same rows made ready for a stream."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from adesn.core.numeric.errors import DataError
from adesn.core.numeric.memory import Floats
from adesn.core.state.clock import MAX_TIME, from_wall_clock, usual_gap, zone_table
from adesn.core.state.spec import Spec


@dataclass
class Series:
    """Named columns of equal length, with NaN where a value is missing.

    `time` is in epoch seconds, in any order, with repeats and gaps. `wall_clock` says that the
    times were written without an offset, were read as if in UTC, and mean the model's time zone.
    """

    values: Mapping[str, Floats]
    time: Floats | None = None
    wall_clock: bool = False


class Rows(NamedTuple):
    """A series in order: `values` [n, C] as in `Spec.columns`, and `times` [n], all NaN or none."""

    values: Floats
    times: Floats
    dropped: int = 0  # rows that had no time, or the time of an earlier row


def as_floats(values: ArrayLike, what: str) -> Floats:
    """An array that a kernel can take, copied only if it must be."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{what} must be numbers: {error}") from None
    return array if array.flags.carray else array.copy()


def prepare(spec: Spec, series: Series) -> Rows:
    """Sort a series by time, with a row for each time at which the model's columns have a value.

    Of values with one time the first is kept, as a stream would keep it.
    """
    columns = [_column(series, name) for name in spec.columns]
    count = len(columns[0])
    if any(len(column) != count for column in columns):
        sizes = ", ".join(f"{n!r} has {len(c)}" for n, c in zip(spec.columns, columns, strict=True))
        raise DataError(f"The columns must have the same number of rows: {sizes}.")
    values = np.stack(columns, axis=1)
    times = np.full(count, np.nan) if series.time is None else as_floats(series.time, "Times")
    if times.shape != (count,):
        raise DataError(f"There are {count} rows but {times.size} times.")
    timed = ~np.isnan(times)
    if not timed.any():
        return Rows(values, times)
    if np.abs(times[timed]).max() > MAX_TIME:
        raise DataError("A time is out of range. Times are seconds since 1970, not milliseconds.")
    # In a table of many series, a row may hold only the others' values. It is no step of this one.
    filled = ~np.isnan(values).all(axis=1)
    if not (timed & filled).all():
        values, times = values[timed & filled], times[timed & filled]
    if series.wall_clock:
        times = np.ascontiguousarray(from_wall_clock(times, zone_table(spec.timezone)))
    if not (times[1:] > times[:-1]).all():
        order = np.argsort(times, kind="stable")
        values, times = _merge(values[order], times[order], times[order])
    dropped = int(filled.sum()) - len(times)
    return Rows(*_align(values, times), dropped)


def _merge(values: Floats, times: Floats, keys: Floats) -> tuple[Floats, Floats]:
    """One row for each run of equal keys, with its first time and each column's first value."""
    starts = np.diff(keys, prepend=-np.inf) > 0
    groups, merged = np.cumsum(starts) - 1, np.full((starts.sum(), values.shape[1]), np.nan)
    for c, column in enumerate(values.T):
        known = np.flatnonzero(~np.isnan(column))
        first = known[np.diff(groups[known], prepend=-1) > 0]
        merged[groups[first], c] = column[first]
    return merged, times[starts]


def _align(values: Floats, times: Floats) -> tuple[Floats, Floats]:
    """Join the rows of columns that share a step but are sampled at different moments of it."""
    known = ~np.isnan(values)
    counts = known.sum(axis=0)
    if counts.min() < 2 or len(times) < 1.3 * counts.max():
        return values, times
    own = [times[column] for column in known.T]
    step = min(usual_gap(np.diff(moments)) for moments in own)
    if np.mean(np.diff(times) < 0.75 * step) < 0.2:
        return values, times
    # A step begins in the longest stretch of it in which no column is sampled.
    phases = np.sort([np.angle(np.exp(2j * np.pi * (t / step % 1)).mean()) for t in own]) / math.tau
    spaces = np.diff(phases, append=phases[0] + 1)
    origin = phases[np.argmax(spaces)] + spaces.max() / 2
    return _merge(values, times, np.floor(times / step - origin))


def _column(series: Series, name: str) -> Floats:
    if name not in series.values:
        known = ", ".join(repr(known) for known in list(series.values)[:20])
        raise DataError(f"The data has no column {name!r}. It has {known or 'none'}.")
    column = as_floats(series.values[name], f"The values of {name!r}")
    if column.ndim != 1:
        raise DataError(f"The column {name!r} must be a flat list of numbers.")
    if np.isinf(column).any():
        row = int(np.argmax(np.isinf(column))) + 1
        raise DataError(f"The column {name!r} is infinite in row {row}. Remove it or make it null.")
    return column
