"""Gauges: each remembers how high one signal has gone, and trips when it goes clearly higher.

Rows pass in blocks. A gauge keeps the usual peak of a block and its few highest peaks, and from
them derives a *record* and, above that, the *room* that the signal may use without tripping it.
"""

import numpy as np

from adesn.core.numeric.jit import clip, compiled, inlined
from adesn.core.numeric.memory import Pointer, Record, address_of, doubles

# A signed signal has two gauges, and the second reads its negative.
JUMP, LEVEL, MEAN, SHIFT, SEASONAL = range(0, 10, 2)
SURPRISE, BURST, ERRATIC, QUIET = range(10, 14)
COUNT = 14

BLOCK = 32  # rows
LEARNING_BLOCKS = 4
FADE = 120000.0  # rows in which an old peak loses most of its height
BLOCKS_PER_PEAK = 14.0  # a young gauge has seen too little to ask that a height recur six times
SECOND = 0.39  # the second-highest peak's share in the record
WOBBLE = 0.5  # the share of the blocks' own variation in a margin
REARM = 0.36  # the share of the record under which a signal has come back
LOWEST = -1e300

GAUGE = np.dtype(
    [
        ("usual", "f8"),  # the mean peak of a block
        ("record", "f8"),  # above `usual`, like `room`
        ("room", "f8"),
        ("peak", "f8"),  # of the open block
        ("wobble", "f8"),  # the mean distance of a block's peak from `usual`
        ("blocks", "u4"),
        ("spent", "u1"),  # it has tripped, and its signal has not yet come back
        ("run", "u1"),  # blocks that the latest entry among the highest peaks stands for
        ("entry", "u1"),  # where that entry is
    ],
    align=True,
)
# The gauges lie side by side, and behind them as many lists of the highest peaks, in falling order.
# A row touches only the first half, which matters when a fleet's states do not fit in the cache.
SIZE = 2 * COUNT * GAUGE.itemsize
_PEAKS_AT = SIZE // 2
PEAKS = GAUGE.itemsize // 8  # six


@inlined
def _peaks(gauge: Record) -> Pointer:
    return doubles(address_of(gauge) + _PEAKS_AT)


@inlined
def flush(value: float) -> float:
    """On a flat series means decay into subnormal numbers, with which processors are slow."""
    return value if abs(value) > 1e-150 else 0.0


@inlined
def reset(gauge: Record) -> None:
    """Make a gauge of zeros one that has seen nothing, and cannot trip."""
    gauge.peak, gauge.room = LOWEST, -LOWEST
    for i in range(PEAKS):
        _peaks(gauge)[i] = LOWEST


@inlined
def read(gauge: Record, signal: float, sensitivity: float) -> bool:
    """Take a reading, and say whether the gauge trips."""
    gauge.peak = max(gauge.peak, signal)
    height = signal - gauge.usual
    if height * sensitivity > gauge.room:
        fresh = not gauge.spent
        gauge.spent = 1
        return fresh
    if height <= REARM * gauge.record:
        gauge.spent = 0
    return False


@inlined
def _rank(gauge: Record, peak: float, longest_run: int) -> None:
    """Enter a block's peak among the highest. Blocks of one excursion share an entry."""
    peaks, at = _peaks(gauge), PEAKS - 1
    for i in range(PEAKS):
        peaks[i] -= (peaks[i] - gauge.usual) * (BLOCK / FADE)
    young = gauge.blocks <= LEARNING_BLOCKS
    if 0 < gauge.run < longest_run and not young and peak > gauge.usual + REARM * gauge.record:
        at = min(int(gauge.entry), at)
        gauge.run += 1
    else:
        gauge.run = peak > peaks[at]
    if peak > peaks[at]:
        while at > 0 and peaks[at - 1] < peak:
            peaks[at] = peaks[at - 1]
            at -= 1
        peaks[at], gauge.entry = peak, at


@inlined
def _record(gauge: Record, leap: float) -> float:
    """The height that is known to be normal.

    A peak counts as at most `leap` times the one below it. So an incident, however large, lifts
    the record only a little, and a height that keeps coming back lifts it all the way.
    """
    depth = min(PEAKS, 2 + int(gauge.blocks / BLOCKS_PER_PEAK))
    first = second = max(_peaks(gauge)[depth - 1] - gauge.usual, 0.0)
    for i in range(depth - 2, -1, -1):
        second = first
        first = clip(_peaks(gauge)[i] - gauge.usual, 0.0, leap * max(second, gauge.wobble))
    return first + SECOND * (second - first)


@compiled
def close_block(gauge: Record, margin: float, least: float, leap: float, longest_run: int) -> None:
    """Learn from the open block. The room exceeds the record by `margin` of it, and by `least`."""
    peak, gauge.peak = gauge.peak, LOWEST
    gauge.blocks = min(gauge.blocks + 1, 10**9)
    tamed = peak
    if gauge.blocks > LEARNING_BLOCKS:
        tamed = clip(peak, gauge.usual - 4 * gauge.room, gauge.usual + gauge.room)
    rate = max(1 / gauge.blocks, 0.02)
    gauge.usual += rate * (tamed - gauge.usual)
    gauge.wobble += rate * (abs(tamed - gauge.usual) - gauge.wobble)
    gauge.usual, gauge.wobble = flush(gauge.usual), flush(gauge.wobble)
    _rank(gauge, peak, longest_run)
    if gauge.blocks >= LEARNING_BLOCKS:
        gauge.record = _record(gauge, leap)
        gauge.room = gauge.record + margin * (gauge.record + WOBBLE * gauge.wobble) + least


@inlined
def move(gauge: Record, distance: float) -> None:
    """Carry all that a gauge knows to another level."""
    gauge.usual += distance
    gauge.peak = LOWEST
    for i in range(PEAKS):
        _peaks(gauge)[i] += distance


@inlined
def accept(gauge: Record, peak: float) -> None:
    """Take a height as normal from now on, as if it had come back many times."""
    for i in range(PEAKS):
        _peaks(gauge)[i] = max(_peaks(gauge)[i], peak)
    gauge.room = max(gauge.room, 2 * (peak - gauge.usual))
