"""From signals to a verdict: the largest of a few linear functions of log ratios (a maxout unit).

Each feature is log(signal / reference), where the references are the series' own habits. So nothing
depends on units. Those features have no negative weight, so a larger departure never scores less.
`scripts/fit_scorer.py` writes the weights.
"""

import json
import math
from enum import IntEnum
from pathlib import Path

import numpy as np

from adesn.core.baseline.expectation import ROW_SECONDS
from adesn.core.detect.habits import floor_of, habit_of, ranked
from adesn.core.detect.signals import CHANGE, DISTANCE, LOCAL, SHORT, STEP, outside
from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Floats, Record
from adesn.core.numeric.scalars import clip
from adesn.core.state.detection import (
    CONTEXT,
    FEATURE_COUNT,
    RANKS,
    REFERENCES,
    SIGNAL_COUNT,
    Signal,
)


class Kind(IntEnum):
    """Of departure."""

    SUDDEN = 0
    SUSTAINED = 1
    STUCK = 2
    UNRELATED = 3


FEATURE_NAMES = (*(f"{s.name.lower()}/{name}" for s in Signal for name in REFERENCES), *CONTEXT)
WEIGHTS_FILE = Path(__file__).with_name("weights.json")

LOWEST, HIGHEST = -1.5, 3.0  # of a log ratio
LONE_PEAK = 2.0  # the highest peak counts as at most e^2 times the third
COARSEST = 10.0  # minutes, above which all steps are alike
LEAST_SHARE = 0.003  # of the expectation, under which departures are all equally slight

# What a row must itself show.
SHOWN_SHARE = 0.3  # of an EWMA
SHOWN_SPREADS, SHOWN_MISSES, SHOWN_STILL_ROWS = 2.0, 3.0, 5

_EACH = len(REFERENCES)
_RATIOS = SIGNAL_COUNT * _EACH
_THIRD = 2


def load_weights() -> Floats:
    """[heads, features + 1], with each head's Kind last. The file leaves out weights of zero."""
    return np.array(
        [
            [*(head.get(name, 0.0) for name in FEATURE_NAMES), Kind[head["kind"]]]
            for head in json.loads(WEIGHTS_FILE.read_text())
        ]
    )


WEIGHTS = load_weights()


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
        1 - signals.moving,
        math.log(clip(reading.step / ROW_SECONDS, 1.0, COARSEST)),
        math.log(clip(expectation.spread / (signals.movement + tiny), 0.5, 10.0)),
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
    return bool(abs(reading.value - reading.implied) > SHOWN_MISSES * signals.relation.miss)


@compiled
def score(
    signals: Record, expectation: Record, reading: Record, sensitivity: float, weights: Floats
) -> tuple[int, float]:
    """The likeliest Kind, and about the least sensitivity at which the row would be abnormal."""
    _describe(signals, expectation, reading, sensitivity)
    reading.scored = 1.0
    best, winner = -math.inf, 0
    for head in range(len(weights)):
        if not shows(signals, reading, int(weights[head, FEATURE_COUNT])):
            continue
        logit = 0.0
        for i in range(FEATURE_COUNT):
            logit += weights[head, i] * reading.features[i]
        if logit > best:
            best, winner = logit, head
    steepness = 1e-3  # of the logit, in log(sensitivity)
    for i in range(_RATIOS):
        steepness += weights[winner, i]
    return int(weights[winner, FEATURE_COUNT]), sensitivity * math.exp(
        clip(-best / steepness, -20.0, 20.0)
    )
