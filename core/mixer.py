"""An online blend of a target's forecasts, weighted by their recent errors.

It is what makes a level shift harmless: when the trained readout goes wrong, forecasts that need
no training take over within a few rows.
"""

import math

from adesn.core.jit import Record, clip, inlined
from adesn.core.layout import EXPERTS, GUESSES

MEMORY = 0.02


@inlined
def mix(mixer: Record, cell: Record, full: float, linear: float, learn: bool) -> float:
    """Score the standing forecasts against a cell's value, then blend the new ones."""
    if learn and not math.isnan(cell.tamed + mixer.forecasts[0]):
        for e in range(EXPERTS):
            error = min(abs(cell.tamed - mixer.forecasts[e]), cell.reach)
            mixer.losses[e] += MEMORY * (error + 1e-9 * cell.unit - mixer.losses[e])
    low, high = cell.base - cell.reach, cell.base + cell.reach
    mixer.forecasts[0], mixer.forecasts[1] = clip(full, low, high), clip(linear, low, high)
    for e in range(GUESSES):
        mixer.forecasts[2 + e] = clip(cell.guesses[e], low, high)
    least = mixer.losses[0]
    for e in range(1, EXPERTS):
        least = min(least, mixer.losses[e])
    change = weights = 0.0
    for e in range(EXPERTS):
        weight = (least / mixer.losses[e]) ** 16
        change += weight * (mixer.forecasts[e] - cell.base)
        weights += weight
    return cell.base + change / weights  # type: ignore[no-any-return]
