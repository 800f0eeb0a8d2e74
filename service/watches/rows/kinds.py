"""Whether a series whose kind was guessed from its name behaves like a counter."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.jit import compiled, entry
from adesn.service.metrics.samples import Kind
from adesn.service.watches.rows.records import Records

# What each change of value adds to the evidence for a counter.
RISE = 1.0
RESTART = -1.5  # A fall to half or less. A counter that keeps restarting rises in between.
FALL = -6.0
STILL = -3.0  # No change at all so far, at a value other than zero, under a doubtful name.
PAUSED = -0.25  # The same once it has moved, until it has risen this often:
PROVING_RISES = 20
FOR_GAUGE, MOST_EVIDENCE = -10.0, 30.0
# A gauge may rise for long. To be a counter again it must rise for this many times its life before.
STREAK = 3

# By kind.
IS_TOLD = np.isin(list(Kind), [Kind.GAUGE, Kind.COUNTER, Kind.DELTA])
IS_COUNTER = np.isin(list(Kind), [Kind.COUNTER, Kind.LIKELY_COUNTER, Kind.POSSIBLE_COUNTER])
IS_DOUBTED = ~IS_TOLD & (np.array(list(Kind)) != Kind.UNTYPED)


def means_the_same(old: int, new: int) -> bool:
    """Whether rows that were made under one kind stand under another."""
    return bool(IS_COUNTER[old] == IS_COUNTER[new]) and (old == Kind.DELTA) == (new == Kind.DELTA)


@compiled
def is_counter(kind: int) -> bool:
    return IS_COUNTER[kind]  # type: ignore[no-any-return]


@entry
def weigh(series: Records, places: NDArray[np.int64], samples: Records) -> bool:
    """Add the evidence of samples that are in order. Return whether any kind is in doubt."""
    doubted, time, value = False, math.nan, math.nan
    for i in range(len(samples)):
        one, sample = series[places[i]], samples[i]
        if not IS_DOUBTED[one["kind"]]:
            continue
        doubted = True
        if not i or places[i] != places[i - 1]:
            time = one["sample_time"] if one["samples"] else -math.inf
            value = one["sample_value"] if one["samples"] else math.nan
        if sample["time"] > time and math.isfinite(sample["value"]):
            if not math.isnan(value):
                _add_evidence(one, value, sample["value"])
            time, value = sample["time"], sample["value"]
    return doubted


@compiled
def _add_evidence(one: Any, before: float, value: float) -> None:
    one["weighed"] += 1
    one["moved"] |= value != before
    one["rises"] += value > before
    change = 0.0
    if value < 0 or before / 2 < value < before:
        change, one["fell_at"] = FALL, one["weighed"]
    elif value != before:
        change = RISE if value > before else RESTART
    elif value and one["kind"] == Kind.POSSIBLE_COUNTER.value and one["rises"] < PROVING_RISES:
        change = PAUSED if one["moved"] else STILL
    one["evidence"] = min(max(one["evidence"] + change, -MOST_EVIDENCE), MOST_EVIDENCE)


def disproved(series: Records, places: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which of some series the evidence shows to be of the other kind."""
    kind, evidence = series["kind"][places], series["evidence"][places]
    long_rise = series["weighed"][places] > (STREAK + 1) * series["fell_at"][places]
    counter = (kind == Kind.LIKELY_GAUGE) & (evidence >= MOST_EVIDENCE) & long_rise
    gauge = IS_DOUBTED[kind] & IS_COUNTER[kind] & (evidence <= FOR_GAUGE)
    return np.asarray(counter | gauge)


def outvoted(members: Records, slots: NDArray[np.int64]) -> NDArray[np.int64]:
    """Which of some aggregates their members show to be of the other kind."""
    own = members["slot"]
    against = disproved(members, np.arange(len(members)))
    if not against.any():
        return slots[:0]
    # One that stays at zero fits either kind, and an idle one outvotes none that counts.
    shows = members["moved"] | (members["sample_value"] != 0)
    backs = ~against & np.where(IS_COUNTER[members["kind"]], members["evidence"] > 0, shows)
    any_against, firmly_against, backing = (
        np.bincount(own[which], minlength=slots.max() + 1)[slots]
        for which in (against, against & members["moved"], backs)
    )
    return np.asarray(slots[np.where(backing, firmly_against, any_against) > backing])


def other_guess(kind: int) -> Kind:
    return Kind.LIKELY_COUNTER if kind == Kind.LIKELY_GAUGE else Kind.LIKELY_GAUGE
