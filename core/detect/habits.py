"""What is routine for a series: the peaks that each of its signals has reached in blocks of rows.

A block stays open through an incident. So an incident counts once however long it lasts, and does
not raise the bar for itself.
"""

import math

from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Record, address_of, offset_of, record
from adesn.core.numeric.scalars import clip, ewma
from adesn.core.state.detection import HABIT, RANKS, SIDES, SIGNAL_COUNT, SIGNALS, ZONES, Signal

BLOCK = 32  # rows
FIRST_BLOCK, FIRST_BLOCKS = 8, 8  # the first few are shorter, so that a young series is watched
READY_BLOCKS = 3

# Memories, in blocks.
TYPICAL_BLOCKS = 60.0
ENERGY_BLOCKS = 45.0
RECENT_BLOCKS = 6.0
FADE_BLOCKS = 1000.0  # in which a high peak falls by a factor e
YOUNG_FADE = 0.3  # slow signals fade as age^-0.3 too: the first expectations were poor
ZONE_FADE = 0.93  # of a zone's peaks, a visit

CALMER = 0.8  # beyond this fall in the log of the typical change, the highest peaks fall too,
ALWAYS_MOVING = 0.9  # in a series that moves this often
ENERGY_REACH = 4.0  # one block counts as at most e^4 times the root mean square
BLOCKS_A_RANK = 6.0  # a young series has seen too little to ask that a height recur eight times
# A signal is scored above its lowest ranked peak, but within these logs over its typical one.
LOWEST_GATE, HIGHEST_GATE = 0.5, 1.2
LEAST_GATE = 6.0  # floors, for signals that are ratios
LEAST_MOVES = 0.3  # usual changes, under which signals in the target's units are all alike
LEAST_RATIO = 0.3  # the same for signals that are ratios,
LEAST_MEAN = 0.1  # and for their long means

_HABITS_AT = offset_of(SIGNALS, "habit")
_SLOW = sum(1 << s for s in Signal if Signal.HEIGHT <= s <= Signal.RELATION)
_LONG_MEANS = 1 << Signal.MEDIUM | 1 << Signal.LONG
_IN_UNITS = sum(1 << s for s in Signal if s <= Signal.HEIGHT and s != Signal.SURPRISE)


@inlined
def habit_of(signals: Record, side: int) -> Record:
    return record(address_of(signals) + _HABITS_AT, HABIT, side)


@inlined
def floor_of(signals: Record, signal: int, tiny: float) -> float:
    """What is added to a signal before its logarithm is taken."""
    if _IN_UNITS >> signal & 1:
        return LEAST_MOVES * signals.movement + tiny  # type: ignore[no-any-return]
    return LEAST_MEAN if _LONG_MEANS >> signal & 1 else LEAST_RATIO


@inlined
def ranked(signals: Record, habit: Record, rank: int) -> float:
    """A peak by its rank, counted from 0."""
    return float(habit.highest[int(min(rank, max(signals.blocks, 0.0) / BLOCKS_A_RANK))])


@inlined
def note(signals: Record, sensitivity: float, teach: bool) -> int:
    """Count the signals towards the open block, and give a bit for each above its gate."""
    passed = 0
    for signal in range(SIGNAL_COUNT):
        side, size = 2 * signal + (signals.now[signal] < 0), abs(signals.now[signal])
        passed |= int(size * sensitivity > signals.gate[side]) << signal
        if teach:
            signals.peak[side] = max(signals.peak[side], size)
    return passed if signals.blocks >= READY_BLOCKS else 0


@inlined
def note_zone(signals: Record, zone: float) -> None:
    """Keep the two largest changes of each part of the cycle, in which a nightly job shows."""
    if zone != signals.zone:
        at, peak = min(max(int(signals.zone), 0), ZONES - 1), signals.zone_peak
        first, second = ZONE_FADE * signals.zone_peaks[at, 0], ZONE_FADE * signals.zone_peaks[at, 1]
        signals.zone_peaks[at, 0] = max(first, peak, 1e-30)
        signals.zone_peaks[at, 1] = max(second, min(first, peak), 1e-30)
        signals.zone, signals.zone_peak = zone, 0.0
    signals.zone_peak = max(signals.zone_peak, abs(signals.now[Signal.CHANGE.value]))


@inlined
def _enter(habit: Record, peak: float, blocks: float, fade: float) -> None:
    if blocks == 1:
        habit.typical = habit.energy = habit.recent = peak
    habit.typical = ewma(habit.typical, peak, max(1 / blocks, 1 / TYPICAL_BLOCKS))
    square = math.exp(2 * min(peak - habit.energy, ENERGY_REACH))
    habit.energy += math.log(ewma(1.0, square, max(1 / blocks, 1 / ENERGY_BLOCKS))) / 2
    habit.recent = max(peak, ewma(habit.recent, habit.typical, 1 / RECENT_BLOCKS))
    for rank in range(RANKS):
        kept = habit.highest[rank] - fade if rank < blocks - 1 else -100.0
        habit.highest[rank], peak = max(kept, peak), min(kept, peak)


@inlined
def _gate(signals: Record, habit: Record, signal: int) -> float:
    if signal == Signal.HEIGHT.value:
        return math.exp(habit.highest[0])
    rise = clip(ranked(signals, habit, RANKS - 1) - habit.typical, LOWEST_GATE, HIGHEST_GATE)
    least = 0.0 if _IN_UNITS >> signal & 1 else LEAST_GATE * floor_of(signals, signal, 0.0)
    return max(math.exp(habit.typical + rise), least)


@inlined
def _calming(signals: Record) -> float:
    """The log of how much calmer a series has just become, beyond what a night explains."""
    typical = (habit_of(signals, 0).typical + habit_of(signals, 1).typical) / 2
    if signals.blocks <= FIRST_BLOCKS or signals.moving < ALWAYS_MOVING:
        signals.loudest = typical
    calmer = max(signals.loudest - typical - CALMER, 0.0)
    signals.loudest = max(signals.loudest - calmer, typical)
    return float(calmer)


@compiled
def _close_block(signals: Record, tiny: float, drifting: bool) -> None:
    signals.blocks += 1
    signals.block_rows, calmer = 0.0, _calming(signals)
    for side in range(SIDES):
        if drifting and _SLOW >> side // 2 & 1:
            continue
        habit, floor = habit_of(signals, side), floor_of(signals, side // 2, tiny)
        fade = max(1 / FADE_BLOCKS, YOUNG_FADE / signals.blocks if _SLOW >> side // 2 & 1 else 0.0)
        fade += calmer if _IN_UNITS >> side // 2 & 1 else 0.0
        _enter(habit, math.log(signals.peak[side] + floor), signals.blocks, fade)
        signals.gate[side], signals.peak[side] = _gate(signals, habit, side // 2), 0.0


@compiled
def forget_first_cycle(signals: Record) -> None:
    """The largest distances of the first cycle were those of the cycle itself, not yet known."""
    for side in range(2 * Signal.DISTANCE.value, 2 * Signal.ERRATIC.value):
        habit = habit_of(signals, side)
        habit.energy = min(habit.energy, habit.typical + HIGHEST_GATE / 2)
        for rank in range(RANKS):
            habit.highest[rank] = min(habit.highest[rank], habit.typical + HIGHEST_GATE)
        signals.peak[side] = 0.0


@inlined
def end_row(signals: Record, tiny: float, in_incident: bool, drifting: bool) -> None:
    """While the series is `drifting`, the slow signals' block stays open."""
    signals.block_rows += 1
    length = FIRST_BLOCK if signals.blocks < FIRST_BLOCKS else BLOCK
    if signals.block_rows >= length and not in_incident:
        _close_block(signals, tiny, drifting and signals.blocks > FIRST_BLOCKS)
