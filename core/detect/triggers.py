"""Triggers: each remembers how high one signal has gone, and trips when it goes clearly higher.

The statistic is the block maximum. A trigger keeps an EWMA of it and its few highest values, and
from them derives the height that is *normal* and, above that, the *room* that the signal may use:

    room = normal + margin (normal + WOBBLE wobble) + least
"""

from adesn.core.baseline.trend import BLOCK
from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Pointer, Record
from adesn.core.numeric.scalars import clip, ewma, flush
from adesn.core.state.records import PEAKS

# A signed signal has two triggers, and the second reads its negative.
JUMP, LEVEL, MEAN, SHIFT, SEASONAL = range(0, 10, 2)
SURPRISE, BURST, ERRATIC, QUIET = range(10, 14)

LEARNING_BLOCKS = 4
FADE = 120000.0  # rows in which an old peak loses most of its height
BLOCKS_PER_PEAK = 14.0  # a young trigger has seen too little to ask that a height recur six times
SECOND = 0.39  # the second-highest peak's share in the normal height
WOBBLE = 0.5  # the share of the blocks' own variation in a margin
REARM = 0.36  # the share of the normal height under which a signal has come back
LOWEST = -1e300


@inlined
def reset(trigger: Record, peaks: Pointer) -> None:
    """Make a trigger of zeros one that has seen nothing, and cannot trip."""
    trigger.peak, trigger.room = LOWEST, -LOWEST
    for i in range(PEAKS):
        peaks[i] = LOWEST


@inlined
def read(trigger: Record, signal: float, sensitivity: float) -> bool:
    """Take a reading, and say whether the trigger trips."""
    trigger.peak = max(trigger.peak, signal)
    height = signal - trigger.usual
    if height * sensitivity > trigger.room:
        fresh = not trigger.spent
        trigger.spent = 1
        return fresh
    if height <= REARM * trigger.normal:
        trigger.spent = 0
    return False


@inlined
def _rank(trigger: Record, peaks: Pointer, peak: float, longest_run: int) -> None:
    """Enter a block's peak among the highest. Blocks of one excursion share an entry."""
    at = PEAKS - 1
    for i in range(PEAKS):
        peaks[i] -= (peaks[i] - trigger.usual) * (BLOCK / FADE)
    young = trigger.blocks <= LEARNING_BLOCKS
    if (
        0 < trigger.run < longest_run
        and not young
        and peak > trigger.usual + REARM * trigger.normal
    ):
        at = min(int(trigger.entry), at)
        trigger.run += 1
    else:
        trigger.run = peak > peaks[at]
    if peak > peaks[at]:
        while at > 0 and peaks[at - 1] < peak:
            peaks[at] = peaks[at - 1]
            at -= 1
        peaks[at], trigger.entry = peak, at


@inlined
def _normal_height(trigger: Record, peaks: Pointer, leap: float) -> float:
    """The height that is known to be normal.

    A peak counts as at most `leap` times the one below it. So an incident, however large, lifts
    the result only a little, and a height that keeps coming back lifts it all the way.
    """
    depth = min(PEAKS, 2 + int(trigger.blocks / BLOCKS_PER_PEAK))
    first = second = max(peaks[depth - 1] - trigger.usual, 0.0)
    for i in range(depth - 2, -1, -1):
        second = first
        first = clip(peaks[i] - trigger.usual, 0.0, leap * max(second, trigger.wobble))
    return first + SECOND * (second - first)


@compiled
def close_block(
    trigger: Record, peaks: Pointer, margin: float, least: float, leap: float, longest_run: int
) -> None:
    """Learn from the open block."""
    peak, trigger.peak = trigger.peak, LOWEST
    trigger.blocks = min(trigger.blocks + 1, 10**9)
    tamed = peak
    if trigger.blocks > LEARNING_BLOCKS:
        tamed = clip(peak, trigger.usual - 4 * trigger.room, trigger.usual + trigger.room)
    rate = max(1 / trigger.blocks, 0.02)
    trigger.usual = ewma(trigger.usual, tamed, rate)
    trigger.wobble = ewma(trigger.wobble, abs(tamed - trigger.usual), rate)
    trigger.usual, trigger.wobble = flush(trigger.usual), flush(trigger.wobble)
    _rank(trigger, peaks, peak, longest_run)
    if trigger.blocks >= LEARNING_BLOCKS:
        trigger.normal = _normal_height(trigger, peaks, leap)
        trigger.room = trigger.normal + margin * (trigger.normal + WOBBLE * trigger.wobble) + least


@inlined
def move(trigger: Record, peaks: Pointer, distance: float) -> None:
    """Carry all that a trigger knows to another level."""
    trigger.usual += distance
    trigger.peak = LOWEST
    for i in range(PEAKS):
        peaks[i] += distance


@inlined
def accept(trigger: Record, peaks: Pointer, peak: float) -> None:
    """Take a height as normal from now on, as if it had come back many times."""
    for i in range(PEAKS):
        peaks[i] = max(peaks[i], peak)
    trigger.room = max(trigger.room, 2 * (peak - trigger.usual))
