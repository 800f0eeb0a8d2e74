"""An expectation and habits for a stream of version 1, from what its own alert and seasons knew."""

import numpy as np

from adesn.core.numeric.memory import Floats
from adesn.core.state.clock import DAY
from adesn.core.state.detection import HOURS, RANKS, SLOTS, Signal, expectation_cycle
from adesn.core.state.fields import Document
from adesn.core.state.network import Buffer, Network
from adesn.core.state.reasons import Reason, Severity
from adesn.core.state.records import NODES

_JUMP, _LEVEL = 0, 2  # the triggers for rises; the next one of each is for falls
_READY_BLOCKS, _MOST_BLOCKS = 4, 48
# Each signal's peaks over the error's, roughly, in noise.
_OF_ERROR = {
    Signal.CHANGE: 1.3,
    Signal.ERROR: 1.0,
    Signal.LOCAL: 1.1,
    Signal.HELD: 0.5,
    Signal.STEP: 0.6,
}
_SLOW_TYPICAL, _SLOW_HIGHEST = 1.2, 3.5  # of the signals that version 1 has nothing like
_FURTHEST = 1e24


def rebuild_alert(network: Network, state: Buffer, document: Document) -> None:
    """Fill in the sections that `migrations` left empty."""
    for j, column in enumerate(network.layout.shape.target_columns):
        old = {
            name.removeprefix("released."): value[j]
            for name, value in document.items()
            if name.startswith("released.")
        }
        baseline, expectation = state["baseline"][j], state["expectation"][j]
        chosen = expectation_cycle(baseline["period"], network.step_seconds, baseline["rows"])
        expectation["cycle"]["period"], expectation["cycle"]["daily"] = chosen
        if not baseline["rows"]:
            continue
        scaling = network.parameters["scaling"][column]
        expectation["origin"], expectation["unit"] = scaling["centre"], scaling["spread"]
        expectation["scale"], expectation["rows"] = 1, baseline["rows"]
        expectation["level"] = _standard(expectation, baseline["level"])
        expectation["middle"] = expectation["level"]
        expectation["signed"] = scaling["low"] < 0
        expectation["level_miss"] = expectation["spread"] = baseline["swing"] / expectation["unit"]
        if baseline["slope_rows"] > 0:
            expectation["slope"] = baseline["slope"] / expectation["unit"]
            expectation["level"] = _standard(expectation, baseline["recent"])
        if chosen[0]:
            _rebuild_tables(network, state, j, column)
        _rebuild_habits(state, j, old)
        _rebuild_incident(state, j, old)
    head = state["head"]
    head["severity"] = Severity.CRITICAL if head["reason"] else Severity.NONE
    head["blamed"] = np.argmax(document["released.incident.reported"])


def _standard(expectation: Buffer, values: Floats) -> Floats:
    scaled = (values - expectation["origin"]) / expectation["unit"]
    return np.asarray(np.clip(scaled, -_FURTHEST, _FURTHEST))


def _season(network: Network, state: Buffer, column: int, period: float, count: int) -> Floats:
    """A season's profile as so many means, which is in standard units; NaN where it has none."""
    shape, first = network.layout.shape, 0
    for own, phases in zip(network.parameters["season"]["period"], shape.phases, strict=True):
        if own == period and column < shape.inputs:
            table = state["tables"]["profile"][column, first : first + phases].astype(float)
            known, at = ~np.isnan(table), ((np.arange(phases) + 0.5) * count / phases).astype(int)
            rows = np.bincount(at[known], minlength=count)
            return np.bincount(at[known], table[known], count) / np.where(rows, rows, np.nan)
        first += phases
    return np.full(count, np.nan)


def _rebuild_tables(network: Network, state: Buffer, target: int, column: int) -> None:
    """As after one visit, with two guesses: the season's profile, and the baseline's."""
    baseline, expectation = state["baseline"][target], state["expectation"][target]
    cycle = expectation["cycle"]
    period = float(cycle["period"])
    slots = int(np.clip(period + 1e-6, 1, SLOTS))
    coarse, known = np.full(slots, np.nan), np.flatnonzero(baseline["support"])
    if baseline["period"] == period <= baseline["rows"] and len(known):
        places = (np.arange(slots) + 0.5) * NODES / slots - 0.5 * NODES / period
        profile = _standard(expectation, baseline["profile"][known])
        coarse = np.interp(places, known, profile, period=NODES)
    fine = _season(network, state, column, period, slots)
    if baseline["moved_at"] and baseline["rows"] - baseline["moved_at"] < 5 * period:
        fine = coarse  # a season takes several cycles to believe a level shift
    usual = np.where(np.isnan(fine), coarse, fine)
    if np.isnan(usual).any():
        return
    cycle["usual"][:slots], cycle["latest"][:slots] = (
        usual,
        np.where(np.isnan(coarse), usual, coarse),
    )
    cycle["visits"][:slots], cycle["closed"] = 1, 2 * slots
    cycle["changes"] = slots
    miss = min(baseline["misfit"] or np.inf, baseline["swing"]) / expectation["unit"]
    expectation["cycle_miss"] = expectation["spread"] = miss
    expectation["cycle_rows"] = period
    if cycle["daily"] and slots % (HOURS // 7) == 0:
        week = _season(network, state, column, 7 * DAY / (network.step_seconds or DAY), HOURS)
        if not np.isnan(week).any():
            days = week.reshape(7, -1)
            typical = np.median(days, axis=0)
            mean = usual.reshape(HOURS // 7, -1).mean(axis=1)
            cycle["usual"][:slots] = usual + np.repeat(typical - mean, slots // len(mean))
            cycle["latest"][:slots] = cycle["usual"][:slots]
            cycle["week_usual"], cycle["week_latest"] = (days - typical).ravel(), week
            cycle["week_visits"] = 2


def _rebuild_habits(state: Buffer, target: int, old: Document) -> None:
    baseline, signals = state["baseline"][target], state["signals"][target]
    expectation = state["expectation"][target]
    unit, blocks = expectation["unit"], old["triggers.blocks"][_JUMP]
    noise = baseline["noise"] / unit
    signals["last"] = _standard(expectation, np.nan_to_num(state["outlook"]["last"][target]))
    if blocks < _READY_BLOCKS:
        return
    signals["rows"], signals["blocks"] = baseline["rows"], min(blocks, _MOST_BLOCKS)
    for name in ("movement", "local_miss", "error", "recent_error"):
        signals[name] = noise
    signals["moving"] = old["movement"] > 0.5 * baseline["noise"] > 0
    for falling in (0, 1):
        # A trigger's typical peak, and then its highest ones.
        jumps, heights = (
            np.r_[old["triggers.usual"][at], old["peaks"][at], [-np.inf] * RANKS][: 1 + RANKS]
            for at in (_JUMP + falling, _LEVEL + falling)
        )
        errors = np.maximum(jumps, max(1.5 * jumps[0], 0)) / unit
        errors[0] = max(jumps[0], 0) / unit
        heights = np.maximum(heights, heights[0]) - baseline["level"] * (1 - 2 * falling)
        peaks = np.full((len(Signal), 1 + RANKS), _SLOW_HIGHEST)
        peaks[:, 0] = _SLOW_TYPICAL
        for signal, share in _OF_ERROR.items():
            peaks[signal] = share * errors + 0.3 * noise
        peaks[Signal.HEIGHT] = np.maximum(heights / unit, errors)
        peaks[Signal.SURPRISE] = errors / (noise + 1e-6) + 0.3
        peaks[Signal.DISTANCE] = np.maximum(errors / (expectation["spread"] + 1e-6), peaks[-1] + 1)
        logs, habit = np.log(np.clip(peaks, 1e-6, _FURTHEST)), signals["habit"][falling::2]
        habit["typical"] = habit["recent"] = logs[:, 0]
        habit["energy"], habit["highest"] = logs[:, 0] + 0.1, logs[:, 1:]
        signals["loudest"] = logs[Signal.CHANGE, 0]


def _rebuild_incident(state: Buffer, target: int, old: Document) -> None:
    """One that alerted goes on, and since version 1 paged on every alert it is critical."""
    incident, last = state["incident"][target], np.nan_to_num(state["outlook"]["last"][target])
    incident["value"], incident["expected"] = last, state["baseline"]["level"][target]
    if not (old["incident.rows"] and old["incident.reported"]):
        return
    rising = old["incident.side"] > 0
    incident["rows"] = incident["abnormal"] = incident["critical"] = 1
    incident["reason"] = Reason.STAYED_ABOVE if rising else Reason.STAYED_BELOW
    extent = incident["up" if rising else "down"]
    extent["distance"] = max(old["incident.size"], state["options"]["min_deviation"])
