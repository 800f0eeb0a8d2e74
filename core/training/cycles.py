"""Which cycle a target follows, and which other target."""

import math

import numpy as np

from adesn.core.numeric.memory import Floats
from adesn.core.state.clock import DAY
from adesn.core.state.records import LARGEST, NODES

_ROWS = 8192
_CLEARLY_BETTER = 0.7


def choose_cycle(values: Floats, local: Floats, step: float | None, seasons: list[float]) -> float:
    """A period in steps, or 0 for none: the day, unless one of the seasons fits far better."""
    day = DAY / step if step and step <= DAY / 4 else 0.0
    others = [period for period in seasons if period != day]
    values, local = values[-_ROWS:], local[-_ROWS:]
    known = ~np.isnan(values)
    if not others or known.sum() < 2:
        return day
    positions = local / step if step and not np.isnan(local[0]) else np.arange(len(values))
    positions, values = positions[known], values[known]
    values = np.clip(values, *np.clip(np.quantile(values, [0.01, 0.99]), -LARGEST, LARGEST))

    def misfit(period: float) -> float:
        bins = (positions / period % 1 * NODES + 0.5).astype(int) % NODES
        counts = np.bincount(bins)
        means = np.bincount(bins, values) / np.maximum(counts, 1)
        spare = len(values) - np.count_nonzero(counts)  # a profile fits few rows too well
        squares = np.sum((values - means[bins]) ** 2)
        return math.sqrt(squares / spare) if spare else math.inf

    best = min(others, key=misfit)
    return best if misfit(best) < _CLEARLY_BETTER * misfit(day or math.inf) else day


def choose_partners(values: Floats) -> list[int]:
    """For each target in [rows, targets], 1 + the one most correlated with it; 0 for none."""
    if values.shape[1] < 2:
        return [0]
    values = np.clip(values[-_ROWS:], -LARGEST, LARGEST)
    known = ~np.isnan(values)
    centred = np.where(known, values - np.nansum(values, 0) / np.maximum(known.sum(0), 1), 0.0)
    centred /= np.linalg.norm(centred, axis=0) + 1 / LARGEST
    likeness = np.abs(centred.T @ centred) - 2 * np.eye(values.shape[1])
    return [int(best) + 1 for best in likeness.argmax(axis=1)]
