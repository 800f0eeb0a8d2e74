"""What a skilled user would otherwise pick: LightGBM for metrics, ReservoirPy for plants."""

import itertools

import lightgbm
import numpy as np
from reservoirpy.nodes import Reservoir, Ridge

from benchmarks.data import Metric, Plant

WASHOUT = 50
LAGS = 24


def lightgbm_forecasts(metric: Metric) -> np.ndarray:
    """One-step forecasts of the streamed rows, from recent and seasonal lags as differences.

    The loss is L1. The number of trees is chosen on the last quarter of the training rows, and
    the model is then fitted again on all of them.
    """
    y, rows = metric.values, np.arange(len(metric.values) - 1)
    back, extra = list(range(1, LAGS + 1)), [y[rows]]
    if metric.time is not None:
        step = np.median(np.diff(metric.time))
        periods = [12] if step > 86400 else [round(86400 / step), round(7 * 86400 / step)]
        back += [p + shift for p in periods if p < metric.split / 2 for shift in (-2, -1, 0)]
        extra += [metric.time[1:] % 86400] if step < 86400 else []
    x = np.column_stack([y[np.maximum(rows - lag, 0)] - y[rows] for lag in back] + extra)
    change, end = np.diff(y), metric.split - 1
    cut = int(0.75 * end)
    settings = {"objective": "l1", "learning_rate": 0.05, "verbose": -1, "num_threads": 1}
    trial = lightgbm.train(
        settings,
        lightgbm.Dataset(x[:cut], change[:cut]),
        500,
        valid_sets=[lightgbm.Dataset(x[cut:end], change[cut:end])],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )
    model = lightgbm.train(settings, lightgbm.Dataset(x[:end], change[:end]), trial.best_iteration)
    return y[end:-1] + model.predict(x[end:])


def reservoirpy_forecasts(plant: Plant, inputs: list[str]) -> np.ndarray:
    """Forecasts [n - 1, targets] of the test rows after the first, by a tuned ESN of 500 units.

    Eight reservoirs and ten ridges are tried on the last quarter of the training rows, and the
    best is fitted again on all of them. The readout also sees the inputs.
    """

    def standardised(names: list[str], part: dict) -> np.ndarray:
        columns = [(part[n] - plant.train[n].mean()) / plant.train[n].std() for n in names]
        return np.column_stack(columns)

    def solve(x: np.ndarray, y: np.ndarray, ridges) -> list[np.ndarray]:
        gram, moments = x.T @ x, x.T @ y
        return [np.linalg.solve(gram + ridge * np.eye(len(gram)), moments) for ridge in ridges]

    u, u_test = standardised(inputs, plant.train), standardised(inputs, plant.test)
    y = standardised(plant.targets, plant.train)[1:]
    cut, ridges, best = int(0.75 * len(y)), np.logspace(-8, 1, 10), (np.inf, None)
    for leak, radius, scale in itertools.product((0.3, 1.0), (0.7, 0.95), (0.1, 1.0)):
        node = Reservoir(500, lr=leak, sr=radius, input_scaling=scale, seed=0)
        x = np.column_stack([node.run(u), u, np.ones(len(u))])[:-1]
        if not plant.continues:
            node.reset()
        x_test = np.column_stack([node.run(u_test), u_test, np.ones(len(u_test))])[:-1]
        for ridge, w in zip(ridges, solve(x[WASHOUT:cut], y[WASHOUT:cut], ridges), strict=True):
            error = np.mean((x[cut:] @ w - y[cut:]) ** 2)
            if error < best[0]:
                best = error, x_test @ solve(x[WASHOUT:], y[WASHOUT:], [ridge])[0]
    known = np.column_stack([plant.train[name] for name in plant.targets])
    return best[1] * known.std(axis=0) + known.mean(axis=0)


def reservoirpy_stack(layers: int = 10, units: int = 50):
    """ADESN's default shape in ReservoirPy: dense layers in a chain, all read by one ridge."""
    stack = [
        Reservoir(
            units, lr=1 - k / layers, sr=0.7, rc_connectivity=1.0, input_connectivity=1.0, seed=k
        )
        for k in range(layers)
    ]
    model = stack[0]
    for layer in stack[1:]:
        model = model >> layer
    return model & (stack >> Ridge(ridge=1e-6))
