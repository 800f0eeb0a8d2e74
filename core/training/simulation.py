"""Fit the recurrence of `reservoir.simulator` to its free-running error."""

from collections.abc import Callable

import numpy as np

from adesn.core.numeric.jit import entry
from adesn.core.numeric.memory import Floats, address_of, doubles
from adesn.core.numeric.scalars import clip
from adesn.core.reservoir.simulator import input_part, own_part
from adesn.core.state.frames import CONSTANT, LAGS, LEVEL
from adesn.core.state.layout import CUBE, ECHOES, PRODUCTS, SQUARE

# Echoes, lags of each input, and whether the products are used.
_STRUCTURES = ((2, 2, True), (2, 7, False), (4, 7, False), (4, 7, True), (2, 32, True))

_MAX_LAG_TERMS = 64


@entry
def _unroll(
    theta: Floats, x: Floats, levels: Floats, anchors: Floats, bounds: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Simulate n steps: s(t+1), and its derivatives by `theta`, the terms and then the weights.

    Where `anchors` is not NaN it replaces s(t), which then depends on no parameter.
    """
    own = len(theta) - x.shape[1]
    terms = doubles(address_of(theta))
    path, slopes = np.zeros(ECHOES + len(x)), np.zeros((ECHOES + len(x), len(theta)))
    result = np.zeros(len(x))
    for t in range(len(x)):
        now = ECHOES + t - 1
        if not np.isnan(anchors[t]):
            path[now] = anchors[t]
        s, row = path[now], slopes[now + 1]
        following = own_part(terms, s)
        row[SQUARE], row[CUBE] = s * s, s * s * s
        bend = s * (2 * theta[SQUARE] + 3 * theta[CUBE] * s)
        for i in range(levels.shape[1]):
            u, at = levels[t, i], PRODUCTS + 2 * i
            following += input_part(terms, i, u, s)
            row[at], row[at + 1] = u * s, u * u
            bend += theta[at] * u
        for i in range(x.shape[1]):
            following += theta[own + i] * x[t, i]
            row[own + i] = x[t, i]
        for k in range(ECHOES):
            following += theta[k] * path[now - k]
            row[k] += path[now - k]
            if k <= t and np.isnan(anchors[t - k]):
                gain = theta[k] + (0.0 if k else bend)
                for i in range(len(theta)):
                    row[i] += gain * slopes[now - k, i]
        result[t] = path[now + 1] = clip(following, bounds[0], bounds[1])
        bound = 1e6 if result[t] == following else 0.0
        for i in range(len(theta)):
            row[i] = clip(row[i], -bound, bound)
    return result, slopes[ECHOES:]


def _descend(
    theta: Floats, free: Floats, misses: Callable[[Floats], tuple[Floats, Floats]], rounds: int
) -> Floats:
    """Levenberg-Marquardt on the parameters where `free` is 1."""
    residual, slopes = misses(theta)
    damping = 1e-7
    for _ in range(rounds):
        gram = slopes.T @ slopes * np.outer(free, free)
        gram += np.diag(damping * gram.diagonal() + 1e-9)
        trial = theta + np.linalg.solve(gram, slopes.T @ residual * free)
        new_residual, new_slopes = misses(trial)
        gain = 1 - new_residual @ new_residual / (residual @ residual + 1e-300)
        if gain > 0:
            theta, residual, slopes = trial, new_residual, new_slopes
        if abs(gain) < 1e-4:
            break
        damping = max(damping / 10, 1e-10) if gain > 0 else damping * 30
    return theta


def fit_simulator(
    features: Floats, goal: Floats, held_out: Floats, bounds: tuple[float, float], lags: int
) -> tuple[Floats, Floats]:
    """The terms and weights of the structure that simulates the held-out steps best.

    `features` is [n, inputs, FEATURES] and `goal` the next value in standard units, or NaN.
    """
    count, inputs = features.shape[:2]
    own = PRODUCTS + 2 * inputs
    levels = np.ascontiguousarray(features[:, :, LEVEL])
    known, free_run = ~np.isnan(goal), np.full(count, np.nan)
    fitted, judged = known & ~held_out.astype(bool), known & held_out.astype(bool)
    measured = np.append(np.nan, goal[:-1])
    best = (
        np.mean(goal[judged] ** 2) if judged.any() else 0.0,
        np.zeros(own),
        np.zeros(features.shape[1:]),
    )
    for echoes, reach, products in _STRUCTURES:
        used = np.zeros(features.shape[1:], bool)
        used[0, CONSTANT] = used[:, LEVEL] = True
        used[:, LAGS : LAGS + min(reach, lags, _MAX_LAG_TERMS // inputs)] = True
        x = np.ascontiguousarray(features[:, used])
        free = np.ones(own + x.shape[1])
        free[echoes:ECHOES], free[SQUARE:own] = 0, products
        if 3 * free.sum() > fitted.sum() or not judged.any():
            continue
        theta = np.zeros(len(free))
        # Fitting single steps from measured values gives the start for fitting the free run.
        for anchors, rounds in ((measured, 2), (free_run, 20)):

            def misses(
                at: Floats, x: Floats = x, anchors: Floats = anchors
            ) -> tuple[Floats, Floats]:
                path, slopes = _unroll(at, x, levels, anchors, bounds)
                return (goal - path)[fitted], slopes[fitted]

            theta = _descend(theta, free, misses, rounds)
        error = np.mean((goal - _unroll(theta, x, levels, free_run, bounds)[0])[judged] ** 2)
        if error < 0.95 * best[0]:
            weights = np.zeros(used.shape)
            weights[used] = theta[own:]
            best = error, theta[:own], weights
    return best[1:]
