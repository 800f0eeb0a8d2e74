"""Samples, at whatever times they come, into one row a step.

A series' first sample sets its phase within the step, so steady scrapes never straddle a
boundary. The sample nearest to each later boundary closes a row, at once. A row is the mean of
a gauge's samples since the row before, or a counter's rate a second over them.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.jit import compiled, entry
from adesn.service.metrics.samples import STALE_BITS, Discard, Kind

Records = NDArray[Any]

# A sample closes a row if it is early by no more than this share of the gap before it.
EARLY = 0.45

# A row's `index` counts steps from the epoch.
ROW = np.dtype([("slot", "i4"), ("index", "i8"), ("y", "f8")])
SAMPLE = np.dtype([("slot", "i4"), ("time", "f8"), ("value", "f8")])
FIELDS = [
    ("kind", "u1"),
    ("ended", "?"),  # By a stale marker.
    ("samples", "i8"),
    ("resets", "i8"),
    ("seen_at", "f8"),  # When the last sample arrived, whatever its own time says.
    ("sample_time", "f8"),
    ("sample_value", "f8"),
    ("phase", "f8"),
    ("index", "i8"),  # Of the last step that was closed.
    ("mean", "f8"),  # Of the open step.
    ("weight", "f8"),
]


def align(
    series: Records, samples: Records, step: float, now: float
) -> tuple[Records, NDArray[np.int64]]:
    """Move `series` on. Return the rows that were closed, and a count for each `Discard`."""
    rows = np.empty(2 * len(samples), ROW)
    discarded = np.zeros(len(Discard), np.int64)
    stale = samples["value"].view(np.uint64) == STALE_BITS
    return rows[: _align(series, samples, stale, step, now, rows, discarded)], discarded


@entry
def _align(
    series: Records,
    samples: Records,
    stale: NDArray[np.bool_],
    step: float,
    now: float,
    rows: Records,
    discarded: NDArray[np.int64],
) -> int:
    count = 0
    for i in range(len(samples)):
        slot, time, value = samples[i]["slot"], samples[i]["time"], samples[i]["value"]
        one = series[slot]
        known = one["samples"] > 0
        if stale[i]:
            one["ended"] |= time > one["sample_time"]
            discarded[Discard.STALE_MARKER.value] += 1
        elif not math.isfinite(value):
            discarded[Discard.NOT_A_NUMBER.value] += 1
        elif known and time == one["sample_time"]:
            discarded[Discard.DUPLICATE.value] += 1
        elif known and time < one["sample_time"]:
            discarded[Discard.OUT_OF_ORDER.value] += 1
        else:
            if not known:
                first = math.floor(time / step + 1e-4)  # Rounding must not lose a whole step.
                one["index"], one["phase"] = first - 1, time - first * step
            gap = time - one["sample_time"] if known else step
            index = math.floor((time - one["phase"] + EARLY * min(gap, step)) / step)
            if index > one["index"] + 1:
                count = _close(one, slot, one["index"] + 1, rows, count)
            _absorb(one, value, gap)
            if index > one["index"]:
                count = _close(one, slot, index, rows, count)
            one["samples"] += 1
            one["sample_time"], one["sample_value"] = time, value
            one["seen_at"], one["ended"] = now, False
    return count


@compiled
def _absorb(one: Any, value: float, gap: float) -> None:
    weight = 1.0
    if one["kind"] != Kind.GAUGE.value:
        if one["samples"] == 0:
            return
        if one["kind"] != Kind.DELTA.value:
            value -= one["sample_value"]
            if value < 0:
                # How much was counted around a reset is unknown, and any guess is a spike or dip.
                one["resets"] += 1
                return
        value, weight = value / gap, gap
    share = weight / (one["weight"] + weight)
    # Rounding must not make a flat series move.
    mean = value if value == one["mean"] else one["mean"] * (1 - share) + value * share
    if math.isfinite(mean):
        one["mean"] = mean
        one["weight"] += weight


@compiled
def _close(one: Any, slot: int, index: int, rows: Records, count: int) -> int:
    if one["weight"] > 0:
        rows[count]["slot"], rows[count]["index"], rows[count]["y"] = slot, index, one["mean"]
        count += 1
    one["index"], one["mean"], one["weight"] = index, 0.0, 0.0
    return count
