"""From signals to a verdict: for each Kind of departure, a network of a few units.

    logit = bias + sum over its units of  out x squash(weights . features)

Most features are log(signal / reference), where the references are the series' own habits, so
nothing depends on units. Neither their weights nor `out` are negative, so a larger departure never
scores less. `scripts/fit_scorer.py` writes the weights.
"""

import json
import math
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from adesn.core.baseline.expectation import ROW_SECONDS
from adesn.core.detect.habits import floor_of, habit_of, ranked
from adesn.core.detect.signals import (
    CHANGE,
    DISTANCE,
    LOCAL,
    LONG,
    MEDIUM,
    SHORT,
    STEP,
    STUCK,
    outside,
)
from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Pointer, Record
from adesn.core.numeric.scalars import clip
from adesn.core.state.detection import (
    CONTEXT,
    FEATURE_COUNT,
    RANKS,
    REFERENCES,
    SIGNAL_COUNT,
    UNITS,
    Signal,
)


class Kind(IntEnum):
    """Of departure."""

    SUDDEN = 0
    SUSTAINED = 1
    STUCK = 2
    UNRELATED = 3


FEATURE_NAMES = (*(f"{s.name.lower()}/{name}" for s in Signal for name in REFERENCES), *CONTEXT)
ROW_NAMES = (*FEATURE_NAMES, "out", "bias")  # a kind's bias stands with its first unit
OUT, BIAS = FEATURE_COUNT, FEATURE_COUNT + 1
FIRST_UNITS = (0, 16, 28, 30, UNITS)  # of each Kind, and the end
WEIGHTS_FILE = Path(__file__).with_name("weights.json")

LOWEST, HIGHEST = -1.5, 3.5  # of a log ratio
NEAR_RECORD = 0.1  # a log ratio r to a ranked peak becomes r / sqrt(|r| + this): a little counts
LONE_PEAK = 2.0  # the highest peak counts as at most e^2 times the third
COARSEST = 10.0  # minutes, above which all steps are alike
LEAST_SHARE = 0.003  # of the expectation, under which departures are all equally slight

# A jump of so many times the third-highest peak and the typical one is obvious,
OBVIOUS_OVER_THIRD, OBVIOUS_OVER_TYPICAL = 2.6, 4.0
OBVIOUS_BLOCKS, OBVIOUS_MOVING = 20, 0.5  # in a series that is this old, and moves this often
FLAT = 0.1  # or never has: the log of its highest peak over the typical one is under this
SHIFT_OVER_HIGHEST, SHIFT_OVER_TYPICAL = 3.0, 8.0  # likewise, for the mean over 60 rows
USUALLY_NEAR, NEVER_STRAYED = 0.25, 0.8  # spreads, for that mean's typical and highest peaks
DRIFT_ROWS, DRIFT_SHARE = 600, 0.6  # one that has strayed before must have drifted for long
NOISE_SPREAD = 1.16  # usual changes; white noise has 0.71
# So is a stay at zero with this sum of squared spreads, and so many times its third-longest rest.
VANISHED, OVER_ROUTINE = 80.0, 2.0

# What a row must itself show.
SHOWN_SHARE = 0.3  # of an EWMA
SHOWN_SPREADS, SHOWN_MISSES, SHOWN_STILL_ROWS = 2.0, 3.0, 5

_EACH = len(REFERENCES)
_RATIOS = SIGNAL_COUNT * _EACH
_THIRD = 2
_FIRST_RANKED = REFERENCES.index("first")


def read_weights(file: Path) -> NDArray[np.float32]:
    """[rows, UNITS]: a row for each feature, then OUT and BIAS. The file leaves out zeros."""
    units = json.loads(file.read_text())
    return np.array([[unit.get(name, 0.0) for unit in units] for name in ROW_NAMES], np.float32)


WEIGHTS = read_weights(WEIGHTS_FILE)


@inlined
def _describe(signals: Record, expectation: Record, reading: Record, sensitivity: float) -> None:
    features, tiny = reading.features, reading.tiny
    for signal in range(SIGNAL_COUNT):
        habit = habit_of(signals, 2 * signal + (signals.now[signal] < 0))
        size = math.log(abs(signals.now[signal]) * sensitivity + floor_of(signals, signal, tiny))
        third = ranked(signals, habit, _THIRD)
        references = (
            *(float(habit.typical) + 0.0, float(habit.energy) + 0.0, float(habit.recent) + 0.0),
            min(habit.highest[0] + 0.0, third + LONE_PEAK),
            third + 0.0,
            ranked(signals, habit, RANKS - 1) + 0.0,
        )
        for i in range(_EACH):
            features[signal * _EACH + i] = clip(size - references[i], LOWEST, HIGHEST)
        for i in range(_FIRST_RANKED, _EACH):
            ratio = features[signal * _EACH + i]
            features[signal * _EACH + i] = ratio / math.sqrt(abs(ratio) + NEAR_RECORD)

    floor, zone = floor_of(signals, CHANGE, tiny), int(reading.zone)
    change = abs(signals.now[CHANGE]) * sensitivity + floor
    for i in range(2):
        peak = signals.zone_peaks[zone, i]
        ratio = (
            math.log(change / (peak + floor)) if peak > 1e-30 else features[CHANGE * _EACH + 3 + i]
        )
        features[_RATIOS + i] = clip(ratio, LOWEST, HIGHEST)
    away = (
        max(abs(outside(reading, 0.0)), abs(signals.now[LOCAL]) * expectation.scale) * sensitivity
    )
    share = away / (abs(reading.expected - reading.zero) + tiny)
    swing = (away + tiny) / (expectation.level_miss * expectation.scale + tiny)
    context = (
        math.log(clip(share, LEAST_SHARE, 1.0)),
        clip(math.log(swing), LOWEST, HIGHEST),
        1.0 if reading.value < reading.expected else 0.0,
        4 / math.sqrt(signals.blocks),
        (1 - signals.moving) ** 4,
        math.log(clip(reading.step / ROW_SECONDS, 1.0, COARSEST)),
        math.log(clip(expectation.spread / (signals.movement + tiny), 0.5, 10.0)),
        0.0 if expectation.cycle.period else 1.0,
        1.0,
    )
    for i in range(len(context)):
        features[_RATIOS + 2 + i] = context[i]


@inlined
def shows(signals: Record, reading: Record, kind: int) -> bool:
    """Whether this row itself departs in that way. An EWMA stays high after a recovery."""
    now = signals.now
    if kind == Kind.SUDDEN.value:
        return bool(abs(now[LOCAL]) > SHOWN_SHARE * abs(now[STEP]))
    if kind == Kind.SUSTAINED.value:
        away = now[DISTANCE] * math.copysign(1.0, now[SHORT])
        return bool(away > max(SHOWN_SPREADS, SHOWN_SHARE * abs(now[SHORT])))
    if kind == Kind.STUCK.value:
        return bool(signals.still > SHOWN_STILL_ROWS)
    return bool(abs(reading.value - reading.implied) > SHOWN_MISSES * signals.relation.residual)


@inlined
def _logit(reading: Record, weights: Pointer, kind: int, shift: float) -> float:
    """Were every signal e^shift times as large, as far as the features are not clipped."""
    logit = float(weights[BIAS, FIRST_UNITS[kind]])
    for unit in range(FIRST_UNITS[kind], FIRST_UNITS[kind + 1]):
        total = reading.hidden[unit] + shift * reading.steepness[unit]
        logit += weights[OUT, unit] * total / math.sqrt(1 + total * total)
    return logit


@inlined
def _obvious_from(signals: Record, reading: Record) -> float:
    """The sensitivity from which a jump is abnormal whatever the weights say."""
    habit = habit_of(signals, 2 * LOCAL + (signals.now[LOCAL] < 0))
    flat = not signals.moving and habit.highest[0] - habit.typical < FLAT
    if not (flat or (signals.blocks >= OBVIOUS_BLOCKS and signals.moving >= OBVIOUS_MOVING)):
        return math.inf
    third, typical = math.exp(ranked(signals, habit, _THIRD)), math.exp(habit.typical)
    bar = max(OBVIOUS_OVER_THIRD * third, OBVIOUS_OVER_TYPICAL * typical)
    return float((bar - floor_of(signals, LOCAL, reading.tiny)) / abs(signals.now[LOCAL]))


@inlined
def has_vanished(signals: Record, reading: Record) -> bool:
    """Whether it has lain at zero for too long. No single row of a small count can tell."""
    if not signals.still or abs(reading.value - reading.zero) > reading.tiny:
        return False
    gap = (reading.low - reading.zero) / reading.spread
    routine = OVER_ROUTINE * math.exp(ranked(signals, habit_of(signals, 2 * STUCK), _THIRD))
    unusual = signals.blocks >= OBVIOUS_BLOCKS and signals.now[STUCK] > routine
    return bool(unusual and gap > SHOWN_SPREADS and signals.still * gap**2 > VANISHED)


@inlined
def _obvious_shift_from(signals: Record, expectation: Record, reading: Record) -> float:
    """Likewise for a shift in a series that is noise around its expectation."""
    noise = expectation.spread < NOISE_SPREAD * signals.movement and signals.moving > OBVIOUS_MOVING
    if signals.blocks < OBVIOUS_BLOCKS or not noise:
        return math.inf
    habit = habit_of(signals, 2 * MEDIUM + (signals.now[MEDIUM] < 0))
    highest, typical = math.exp(habit.highest[0]), math.exp(habit.typical)
    drifts = (
        abs(signals.now[LONG]) > DRIFT_SHARE * abs(signals.now[MEDIUM])
        and signals.drift_rows > DRIFT_ROWS
    )
    if typical > USUALLY_NEAR or not (highest < NEVER_STRAYED or drifts):
        return math.inf
    bar = max(SHIFT_OVER_HIGHEST * highest, SHIFT_OVER_TYPICAL * typical)
    return float((bar - floor_of(signals, MEDIUM, reading.tiny)) / abs(signals.now[MEDIUM]))


@compiled
def score(
    signals: Record, expectation: Record, reading: Record, sensitivity: float, weights: Pointer
) -> tuple[int, float]:
    """The Kind of an abnormal row, and about the least sensitivity at which it would be one.

    That is infinite for a normal row.
    """
    _describe(signals, expectation, reading, sensitivity)
    reading.scored = 1.0
    for unit in range(UNITS):
        reading.hidden[unit] = reading.steepness[unit] = 0.0
    for i in range(FEATURE_COUNT):
        feature = reading.features[i]
        for unit in range(UNITS):
            reading.hidden[unit] += weights[i, unit] * feature
    best, winner = 0.0, 0
    for kind in range(len(FIRST_UNITS) - 1):
        logit = _logit(reading, weights, kind, 0.0) if shows(signals, reading, kind) else 0.0
        if logit > best and not (best and kind == Kind.SUSTAINED.value):
            best, winner = logit, kind
    obvious = _obvious_from(signals, reading) if shows(signals, reading, 0) else math.inf
    obvious = min(obvious, 1.0) if has_vanished(signals, reading) else obvious
    if not best and obvious > sensitivity and shows(signals, reading, Kind.SUSTAINED.value):
        winner, obvious = Kind.SUSTAINED.value, _obvious_shift_from(signals, expectation, reading)
    if not best:
        return winner, obvious if obvious <= sensitivity else math.inf
    for i in range(_RATIOS):
        for unit in range(UNITS):
            reading.steepness[unit] += weights[i, unit]
    shift, step = 0.0, 2.0
    while step > 0.05:  # bisection
        shift -= step if _logit(reading, weights, winner, shift - step) > 0 else 0.0
        step /= 2
    return winner, min(sensitivity * math.exp(shift), obvious)
