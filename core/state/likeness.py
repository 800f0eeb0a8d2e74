"""Whether rows are the same ones, though written with fewer digits or slightly other times."""

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.memory import Floats

_SINGLE = 2e-7  # the relative error of a float32
_LEAST_DIGITS, _MOST_DIGITS = 3, 7
_MOST_DECIMALS = 12
_COARSEST = 0.25  # of a column's spread: values further apart differ, however they are written
_SAMPLE = 2048


def allowance(ours: Floats, theirs: Floats, spread: Floats) -> Floats:
    """How far rounding, on either side, may have moved each of `ours` [n, columns]."""
    size = np.abs(np.nan_to_num(ours, posinf=0, neginf=0))
    half = np.zeros_like(size)
    for column in range(ours.shape[1]):
        for side in (ours, theirs):
            unit, share = _last_digit(side[:, column])
            rounding = np.maximum(unit, share * _magnitude(size[:, column])) / 2
            half[:, column] = np.maximum(half[:, column], rounding)
    return np.asarray(np.minimum(half * (1 + 1e-9) + _SINGLE * size, _COARSEST * spread))


def within(ours: Floats, theirs: Floats, allowed: Floats) -> NDArray[np.bool_]:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray((ours == theirs) | (np.abs(ours - theirs) <= allowed))


def nearest(ordered: Floats, wanted: Floats, reach: float) -> NDArray[np.intp]:
    """For each time that is wanted, the index of the closest one within reach, or -1."""
    if not len(ordered):
        return np.full(len(wanted), -1)
    after = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    before = np.maximum(after - 1, 0)
    at = np.where(wanted - ordered[before] < ordered[after] - wanted, before, after)
    return np.where(np.abs(ordered[at] - wanted) <= reach, at, -1)


def _last_digit(column: Floats) -> tuple[float, float]:
    """Its worth if all have so many decimals, and its share if all have so many digits. Or 0."""
    values = column[np.abs(column) < 1e100]
    values = values[:: len(values) // _SAMPLE + 1]

    def coarsest(numbers: Floats, decimals: range) -> float:
        whole = (d for d in decimals if np.allclose(numbers.round(d), numbers, 1e-14, 0))
        return 10.0 ** -next(whole, np.inf) if len(numbers) else 0.0

    digits = range(_LEAST_DIGITS - 1, _MOST_DIGITS)
    return coarsest(values, range(_MOST_DECIMALS)), coarsest(values / _magnitude(values), digits)


def _magnitude(values: Floats) -> Floats:
    return np.asarray(10 ** np.floor(np.log10(np.maximum(np.abs(values), 1e-300))))
