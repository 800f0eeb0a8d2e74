"""Generated metrics for the tests of bands, alerts, horizons and backtests."""

import numpy as np

from adesn.core import Series, Severity, Spec, Steps, StreamOptions, fit, fit_each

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


MONDAY = 1_700_438_400.0
MINUTES = 1440  # in a day


def traffic(days, step=60, seed=0, weekend=0.7):
    """Values and times from a Monday: a day from 20 to 100, a quieter weekend, and 3% of noise."""
    time = MONDAY + np.arange(0.0, days * 86400, step)
    day = (time - MONDAY) / 86400
    quiet = np.clip((np.abs((day - 2.5) % 7 - 3.5) - 1) * -8 + 0.5, 0, 1)
    healthy = (60 - 40 * np.cos(2 * np.pi * day)) * (1 - (1 - weekend) * quiet)
    return healthy * np.random.default_rng(seed).normal(1, 0.03, len(time)), time


def watch(values, time, split, **options):
    """As a watch would: a stream whose model saw the first rows."""
    [model] = fit_each(
        Spec(targets=["y"], **options), [Series({"y": values[:split]}, time[:split])]
    )
    return model.stream()


def watched(values, time, split, **options):
    """The replies to all rows, so that they count from 0. Those of training are blank."""
    table = watch(values, time, split, **options).run(values[split:], time[split:]).table
    return Steps(np.vstack([np.zeros((split, table.shape[1])), table]))


def pages(steps):
    """The incidents that became critical."""
    return [(a, b) for a, b in incidents(steps) if steps.severity[a:b].max() == Severity.CRITICAL]
