"""What keeps learning as rows arrive: a correction of the readout, and a blend of forecasts.

The blend is what makes a level shift harmless. When the trained readout goes wrong, forecasts that
need no training take over within a few rows.
"""

import math

from adesn.core.jit import Pointer, Record, address_of, clip, inlined, singles
from adesn.core.layout import EXPERTS, FEATURES, GUESSES
from adesn.core.simd import dot, load, multiply_add, store

LOSS_RATE = 0.025
CORRECTION_RATE = 0.15


@inlined
def _correct(mixer: Record, miss: float) -> None:
    """One normalised gradient step on the absolute error, which is in the readout's units."""
    weights, features = singles(address_of(mixer.weights)), singles(address_of(mixer.features))
    energy = dot(features, features, FEATURES)
    mixer.energy += 0.02 * (min(energy, 10 * mixer.energy + 1) - mixer.energy)
    mixer.miss += 0.02 * (min(abs(miss), 10 * mixer.miss) + 1e-9 - mixer.miss)
    pull = clip(3 * miss, -mixer.miss, mixer.miss)
    rate = clip(CORRECTION_RATE * pull / (energy + mixer.energy), -1e3, 1e3)
    store(weights, 0, multiply_add(load(features, 0), rate, load(weights, 0)))


@inlined
def mix(
    mixer: Record, cell: Record, features: Pointer, full: float, linear: float, learn: bool
) -> float:
    """Learn from a cell's value, then blend the forecasts of the next.

    `full` and `linear` are the outputs of the readout with and without the reservoir.
    """
    if learn and not math.isnan(cell.tamed + mixer.forecasts[0]):
        _correct(mixer, (cell.tamed - mixer.forecasts[0]) / cell.unit)
        for e in range(EXPERTS):
            error = min(abs(cell.tamed - mixer.forecasts[e]), cell.reach)
            mixer.losses[e] += LOSS_RATE * (error + 1e-9 * cell.unit - mixer.losses[e])
    store(singles(address_of(mixer.features)), 0, load(features, 0))
    corrected = full + dot(singles(address_of(mixer.weights)), features, FEATURES)
    mixer.forecasts[0] = cell.base + cell.unit * corrected
    mixer.forecasts[1] = cell.base + cell.unit * full
    mixer.forecasts[2] = cell.base + cell.unit * linear
    for e in range(GUESSES):
        mixer.forecasts[3 + e] = cell.guesses[e]

    least = mixer.losses[0]
    for e in range(1, EXPERTS):
        least = min(least, mixer.losses[e])
    change = weights = 0.0
    for e in range(EXPERTS):
        move = clip(mixer.forecasts[e] - cell.base, -cell.reach, cell.reach)
        mixer.forecasts[e] = cell.base + move
        weight = (least / mixer.losses[e]) ** 20
        change += weight * move
        weights += weight
    return cell.base + change / weights  # type: ignore[no-any-return]
