"""Generated metrics for the tests of bands, alerts, horizons and backtests."""

import numpy as np

from adesn.core import Series, Spec, StreamOptions, fit

STEP = 300.0
DAY = 288
EPOCH = 1_700_006_400.0  # a midnight in UTC


def clock(rows):
    return EPOCH + STEP * np.arange(rows)


def noise(rows, seed=0):
    """Around 50, with a standard deviation of 1."""
    return np.random.default_rng(seed).normal(50, 1, rows)


def cycle(rows, seed=0):
    return noise(rows, seed) + 10 * np.sin(2 * np.pi * np.arange(rows) / DAY)


def train(values, timed=True, **spec):
    series = Series({"y": np.asarray(values, float)}, clock(len(values)) if timed else None)
    return fit(Spec(targets=["y"], **spec), series)


def replay(values, split, timed=True, **options):
    """Train on the rows before `split`, and return the replies to the others."""
    return train(values[:split], timed).stream(options=StreamOptions(**options)).run(values[split:])


def incidents(steps):
    """The first row of each, and the row after its last."""
    edges = np.flatnonzero(np.diff(steps.alert, prepend=False, append=False))
    return [tuple(pair) for pair in edges.reshape(-1, 2).tolist()]


def starts(steps):
    return [first for first, _ in incidents(steps)]


def held(steps, values):
    """For each row but the first, whether it fell in the band drawn for it."""
    return (steps.lower[:-1, 0] <= values[1:]) & (values[1:] <= steps.upper[:-1, 0])
