"""What keeps learning as rows arrive: a correction of the readout, and a blend of forecasts.

The blend is what makes a level shift harmless. When the trained readout goes wrong, forecasts that
need no training take over within a few rows.
"""

import math

from adesn.core.layout import EXPERTS, FEATURES, GUESSES
from adesn.core.numeric.jit import clip, inlined
from adesn.core.numeric.memory import Pointer, Record, address_of, singles
from adesn.core.numeric.simd import clamp, dot, load, multiply_add, store

LOSS_RATE = 0.025
REGRET_RATE = 0.002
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
def _trust(mixer: Record) -> float:
    """How much of the blend's move to make: less, where it has long been no better than none.

    On a bursty series the blend favours smoothers in every lull, and pays for it in every burst.
    """
    ratio = mixer.blend_loss / (mixer.last_value_loss + 1e-300)
    return clip(1 - 5 * (ratio - 0.92), 0.3, 1.0)


@inlined
def _standing(mixer: Record, e: int) -> float:
    """A forecast's recent error, plus a bounded share for its blunders over a longer time.

    The long memory is for rare events: whichever forecast foresaw last night's spike is heeded.
    """
    return mixer.losses[e] + min(mixer.regrets[e], 0.3 * mixer.losses[e])  # type: ignore[no-any-return]


@inlined
def mix(
    mixer: Record, cell: Record, features: Pointer, full: float, linear: float, learn: bool
) -> float:
    """Learn from a cell's value, then blend the forecasts of the next.

    `full` and `linear` are the outputs of the readout with and without the reservoir.
    """
    if learn and not math.isnan(cell.tamed + mixer.forecasts[0]):
        _correct(mixer, (cell.tamed - mixer.forecasts[0]) / cell.unit)
        blend = min(abs(cell.tamed - mixer.blend), cell.reach)
        last_value = min(abs(cell.tamed - mixer.forecasts[3]), cell.reach)
        mixer.blend_loss += REGRET_RATE * (blend - mixer.blend_loss)
        mixer.last_value_loss += REGRET_RATE * (last_value - mixer.last_value_loss)
        best = cell.reach
        for e in range(EXPERTS):
            best = min(best, abs(cell.tamed - mixer.forecasts[e]))
        for e in range(EXPERTS):
            error = min(abs(cell.tamed - mixer.forecasts[e]), cell.reach)
            blunder = max(error - best - 5 * mixer.losses[e], 0.0)
            mixer.losses[e] += LOSS_RATE * (error + 1e-9 * cell.unit - mixer.losses[e])
            mixer.regrets[e] += REGRET_RATE * (blunder - mixer.regrets[e])
    kept = singles(address_of(mixer.features))
    store(kept, 0, clamp(load(features, 0), 1 + 2 * math.sqrt(mixer.energy)))
    corrected = full + dot(singles(address_of(mixer.weights)), kept, FEATURES)
    mixer.forecasts[0] = cell.base + cell.unit * corrected
    mixer.forecasts[1] = cell.base + cell.unit * full
    mixer.forecasts[2] = cell.base + cell.unit * linear
    for e in range(GUESSES):
        mixer.forecasts[3 + e] = cell.guesses[e]

    least = math.inf
    for e in range(EXPERTS):
        least = min(least, _standing(mixer, e))
    change = weights = 0.0
    for e in range(EXPERTS):
        move = clip(mixer.forecasts[e] - cell.base, -cell.reach, cell.reach)
        mixer.forecasts[e] = cell.base + move
        ratio = least / _standing(mixer, e)
        fifth = ratio * (ratio * ratio) * (ratio * ratio)
        weight = (fifth * fifth) * (fifth * fifth)  # the 20th power
        change += weight * move
        weights += weight
    mixer.blend = cell.base + change / weights
    return cell.base + _trust(mixer) * change / weights  # type: ignore[no-any-return]
