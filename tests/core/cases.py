"""Small models of every kind, for the invariants that all of them must keep."""

from functools import cache

import numpy as np

from adesn.core import Series, Spec, fit

START, STEP, TRAINED = 1_700_000_000.0, 1800.0, 600
KINDS = {
    "metric": {"targets": ["a"]},
    "two metrics": {"targets": ["b", "a"], "layers": 3, "units": 70, "timezone": "Europe/Paris"},
    "driven": {"targets": ["b"], "inputs": ["a"], "layers": 2},
    "fed back": {"targets": ["b", "c"], "inputs": ["a", "b"], "layers": 2, "units": 7},
    "paper": {"targets": ["b"], "inputs": ["a"], "profile": "paper", "layers": 3, "units": 40},
}


def columns(rows, seed=0):
    random = np.random.default_rng(seed)
    a = np.sin(2 * np.pi * np.arange(rows) / 48) + 0.3 * random.normal(size=rows)
    b = np.convolve(np.tanh(a), 0.7 ** np.arange(12))[:rows] + 0.02 * random.normal(size=rows)
    return {"a": a, "b": b, "c": np.roll(a, 2) ** 2}


@cache
def model_of(kind):
    spec = Spec(eta=[0, 0.003], **KINDS[kind])
    return fit(spec, Series(columns(TRAINED), START + STEP * np.arange(TRAINED)))


def later_rows(model, rows=150, seed=1):
    """Rows after training, with nulls, wild values, gaps, repeats and rows that have no time."""
    random, made = np.random.default_rng(seed), columns(rows, seed)
    values = np.column_stack([made[name] for name in model.spec.columns])
    values[random.random(values.shape) < 0.05] = np.nan
    values[rows // 2] = 1e308
    moves = random.choice([1, 1, 1, 1, 1, 1, 1.1, 0, -1, 3, 5000], rows)
    times = START + STEP * (TRAINED + moves.cumsum())
    times[random.random(rows) < 0.05] = np.nan
    return values, times


def same(a, b):
    return np.array_equal(a, b, equal_nan=True)


def forecasts(model, values, times=None, start="trained"):
    """The first target's forecast for each of these rows."""
    stream = model.stream(start)
    return np.append(stream.latest().value[0, 0], stream.run(values, times).value[:-1, 0])


def trained(values, times=None, **spec):
    return fit(Spec(targets=["y"], **spec), Series({"y": values}, times))


def mae(errors):
    return np.abs(errors).mean()


def predictions(steps):
    return np.array([steps.value, steps.lower, steps.upper])
