"""What keeps learning as rows arrive: a correction of the readout, and a blend of forecasts.

The blend is what makes a level shift harmless. When the trained readout goes wrong, forecasts that
need no training take over within a few rows.
"""

import math

from adesn.core.numeric.jit import inlined
from adesn.core.numeric.memory import Pointer, Record, address_of, singles
from adesn.core.numeric.scalars import clip, ewma
from adesn.core.numeric.simd import clamp, dot, load, multiply_add, store
from adesn.core.state.records import (
    CORRECTED,
    EXPERTS,
    FEATURES,
    FIRST_GUESS,
    FULL,
    GUESSES,
    LAST_VALUE,
    LINEAR,
)

# Rates of EWMAs.
LOSS_RATE = 0.025
REGRET_RATE = 0.002
NORM_RATE = 0.02

CORRECTION_RATE = 0.15
BLUNDER = 5  # an error this many of an expert's usual ones beyond the best counts as regret
REGRET_SHARE = 0.3  # regret adds at most this share to an expert's loss
# The blend's move is shrunk once its loss passes TRUSTED times the last value's.
TRUSTED, DISTRUST_SLOPE, LEAST_TRUST = 0.92, 5, 0.3


@inlined
def _correct(mixer: Record, miss: float) -> None:
    """One step of normalised least mean squares (NLMS), on an error in the readout's units.

    w += rate clip(3 e, ±usual e) x / (|x|^2 + usual |x|^2)
    """
    weights, features = singles(address_of(mixer.weights)), singles(address_of(mixer.features))
    energy = dot(features, features, FEATURES)
    mixer.energy = ewma(mixer.energy, min(energy, 10 * mixer.energy + 1), NORM_RATE)
    mixer.miss = ewma(mixer.miss, min(abs(miss), 10 * mixer.miss) + 1e-9, NORM_RATE)
    pull = clip(3 * miss, -mixer.miss, mixer.miss)
    rate = clip(CORRECTION_RATE * pull / (energy + mixer.energy), -1e3, 1e3)
    store(weights, 0, multiply_add(load(features, 0), rate, load(weights, 0)))


@inlined
def _trust(mixer: Record) -> float:
    """How much of the blend's move to make: less, where it has long been no better than none.

    On a bursty series the blend favours smoothers in every lull, and pays for it in every burst.
    """
    ratio = mixer.blend_loss / (mixer.last_value_loss + 1e-300)
    return clip(1 - DISTRUST_SLOPE * (ratio - TRUSTED), LEAST_TRUST, 1.0)


@inlined
def _standing(mixer: Record, e: int) -> float:
    """A forecast's recent error, plus a bounded share for its blunders over a longer time.

    The long memory is for rare events: whichever forecast foresaw last night's spike is heeded.
    """
    return mixer.losses[e] + min(mixer.regrets[e], REGRET_SHARE * mixer.losses[e])  # type: ignore[no-any-return]


@inlined
def mix(
    mixer: Record, cell: Record, features: Pointer, full: float, linear: float, learn: bool
) -> float:
    """Learn from a cell's value, then blend the forecasts of the next.

    Expert e has the weight (least loss / loss_e)^20. `full` and `linear` are
    the outputs of the readout with and without the reservoir.
    """
    if learn and not math.isnan(cell.tamed + mixer.forecasts[CORRECTED]):
        _correct(mixer, (cell.tamed - mixer.forecasts[CORRECTED]) / cell.unit)
        blend = min(abs(cell.tamed - mixer.blend), cell.reach)
        last_value = min(abs(cell.tamed - mixer.forecasts[FIRST_GUESS + LAST_VALUE]), cell.reach)
        mixer.blend_loss = ewma(mixer.blend_loss, blend, REGRET_RATE)
        mixer.last_value_loss = ewma(mixer.last_value_loss, last_value, REGRET_RATE)
        best = cell.reach
        for e in range(EXPERTS):
            best = min(best, abs(cell.tamed - mixer.forecasts[e]))
        for e in range(EXPERTS):
            error = min(abs(cell.tamed - mixer.forecasts[e]), cell.reach)
            blunder = max(error - best - BLUNDER * mixer.losses[e], 0.0)
            mixer.losses[e] = ewma(mixer.losses[e], error + 1e-9 * cell.unit, LOSS_RATE)
            mixer.regrets[e] = ewma(mixer.regrets[e], blunder, REGRET_RATE)
    kept = singles(address_of(mixer.features))
    store(kept, 0, clamp(load(features, 0), 1 + 2 * math.sqrt(mixer.energy)))
    corrected = full + dot(singles(address_of(mixer.weights)), kept, FEATURES)
    mixer.forecasts[CORRECTED] = cell.base + cell.unit * corrected
    mixer.forecasts[FULL] = cell.base + cell.unit * full
    mixer.forecasts[LINEAR] = cell.base + cell.unit * linear
    for e in range(GUESSES):
        mixer.forecasts[FIRST_GUESS + e] = cell.guesses[e]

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
