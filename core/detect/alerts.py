"""The anomaly score, and the rare signal that is worth waking someone.

An incident opens when a trigger trips. It lasts while the series stays away from where it was
expected before the incident, and ends when the series comes back or the change has become normal.
"""

import math

import numpy as np

from adesn.core.baseline import level, profile
from adesn.core.detect.signals import is_young, settle, start_over, take, trigger_of
from adesn.core.detect.triggers import JUMP, QUIET, SEASONAL, SURPRISE
from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Record
from adesn.core.numeric.scalars import clip
from adesn.core.state.network import Buffer
from adesn.core.state.reasons import REASONS
from adesn.core.state.records import TRIGGERS

SECTIONS = ("baseline", "signals", "incident")  # of a stream, that make up what an alert knows

_CODES = len(REASONS)
_INVALID, _ABOVE, _BELOW = 1, 2, 3
JUMPS = (_ABOVE, _BELOW)
_REASON_OF_TRIGGER = (2, 3, 4, 5, 6, 7, 6, 7, 8, 9, 2, 10, 10, 11)
_SUDDEN = 3 << JUMP | 1 << SURPRISE

CALM_ROWS = 5  # normal rows in a row that end an incident
LONGEST = 120  # rows after which a change is the new normal
PULL_ROWS = 1.8  # for which a forecast is taken to chase an error
_SKIPPED_ROWS = 3  # a stream's first forecasts rest on nothing


def end_training(state: Buffer) -> None:
    """Close incidents that crept up in the training rows, which define what is normal."""
    incident = state["incident"]
    for crept_up in np.flatnonzero(incident["sudden"] == 0):
        incident["rows"][crept_up] = incident["reported"][crept_up] = 0
        state["baseline"]["frozen_rows"][crept_up] = 0
    state["head"]["reason"] *= incident["reported"].any()


def take_over(state: Buffer, old: Buffer) -> None:
    """Carry what was learnt, and any open incident, over to a new model's stream."""
    fresh, live = state["baseline"]["period"], old["baseline"]["period"]
    # A model that has found another cycle keeps what it learnt in training, unless that would
    # drop an incident.
    carried = (np.abs(fresh - live) <= 0.02 * live) | (old["incident"]["rows"] != 0)
    for name in SECTIONS:
        state[name][carried] = old[name][carried]


@inlined
def _allowance(incident: Record, baseline: Record, seen: Record) -> float:
    """How many times larger than usual an error may be, after a gap or a change of the clocks."""
    steps = seen.steps
    if not math.isnan(seen.local_time):
        elapsed = abs(seen.local_time - incident.local_time) / seen.step_seconds
        steps = max(steps, np.floor(elapsed + 0.25)) if incident.local_time else steps
        incident.local_time = seen.local_time
    if steps <= 1:
        return 1.0
    return max(1.0, min(steps, 2 * baseline.swing / (baseline.noise + 1e-100) - 1))


@inlined
def _less_rebound(incident: Record, seen: Record) -> float:
    """The error, less what only undoes the forecast's recent chase after earlier errors."""
    error, pull = seen.actual - seen.forecast, incident.pull
    chase = clip(seen.next_forecast - seen.forecast, min(error, 0.0), max(error, 0.0))
    kept = 1e-150 < abs(pull) < 1e6 * seen.spread
    incident.pull = chase + (pull * (1 - 1 / PULL_ROWS) if kept else 0.0)
    return clip(error + pull, min(error, 0.0), max(error, 0.0))


@inlined
def _telling_error(incident: Record, baseline: Record, seen: Record, usual: float) -> float:
    """The part of a row's error that says something about the series rather than the model."""
    # A model echoes an incident, on the next rows and a season later. Level and profile do not.
    unsure = _less_rebound(incident, seen) / _allowance(incident, baseline, seen)
    cyclic = profile.fits(baseline, usual)
    if is_young(baseline) or not level.is_firm(baseline, cyclic):
        most = max(abs(seen.actual - seen.last), abs(seen.actual - baseline.level), baseline.noise)
        return clip(unsure, -most, most)
    error = seen.actual - seen.forecast
    distance = abs(seen.actual - (usual + baseline.offset if cyclic else baseline.level))
    most = baseline.noise if abs(error) > 2 * distance else max(distance, baseline.noise)
    return clip(error, -most, most)


@inlined
def _open(incident: Record, baseline: Record, seen: Record, usual: float, tripped: int) -> None:
    first = 0
    while not tripped >> first & 1:
        first += 1
    sudden = tripped & _SUDDEN != 0
    seasonal = tripped & 3 << SEASONAL != 0 or profile.fits(baseline, usual)
    incident.reason, incident.cyclic = _REASON_OF_TRIGGER[first], seasonal
    incident.firm = level.is_firm(baseline, seasonal)
    if sudden:
        incident.anchor = seen.forecast - (usual if seasonal else 0.0)
        incident.slack = 1.5 * baseline.noise
    else:
        incident.anchor = 0.0 if seasonal else baseline.level
        incident.slack = 1.5 * max(baseline.noise, baseline.misfit if seasonal else baseline.swing)
    incident.side = 1.0 if seen.actual > seen.forecast else -1.0
    incident.sudden, incident.rows = sudden, 0.0
    incident.returned = incident.size = incident.abnormal = 0.0
    incident.jump = incident.calm = incident.level = incident.noise = 0.0


@inlined
def _measure_change(incident: Record, seen: Record, value: float) -> None:
    """Gather what `settle` needs, in a way that one absurd value cannot sway."""
    error, rows = abs(seen.actual - seen.forecast), incident.rows - LONGEST // 2
    if rows > 0:
        earlier, last = incident.earlier_level, incident.last_level
        middle = clip(value, min(earlier, last), max(earlier, last))  # the median of three
        incident.level += (middle - incident.level) / rows
        # The least of three Gaussian errors is 0.42 of their mean size.
        least = min(error, incident.last_error, incident.earlier_error)
        incident.noise += (least / 0.42 - incident.noise) / rows
    incident.earlier_level, incident.last_level = incident.last_level, value
    incident.earlier_error, incident.last_error = incident.last_error, error


@inlined
def _is_abnormal(incident: Record, baseline: Record, seen: Record, distance: float) -> bool:
    """Whether a row of an open incident is still part of it."""
    size, noise = incident.size, baseline.noise
    error = (seen.actual - seen.forecast) * incident.side
    if incident.abnormal and not incident.firm:
        # A series that wanders will not find the anchor again, but it shows the step back.
        step, jump = (seen.actual - seen.last) * incident.side, max(incident.jump, 3 * noise)
        if abs(step) > 0.5 * jump:
            incident.returned = step < 0
        if incident.returned and abs(error) < max(3 * noise, 0.35 * jump):
            return False
    incident.jump = max(incident.jump, error)
    return abs(distance) > max(0.35 * size, clip(0.6 * size, incident.slack, 2 * incident.slack))


@compiled
def _pursue(
    incident: Record,
    signals: Record,
    baseline: Record,
    seen: Record,
    options: Record,
    usual: float,
    tripped: int,
) -> None:
    """Take a row of an incident, its first included."""
    if not incident.rows or (tripped & _SUDDEN and not incident.sudden):
        _open(incident, baseline, seen, usual, tripped)
    incident.rows += 1
    cycle = 0.0 if not incident.cyclic else baseline.level if math.isnan(usual) else usual
    distance = seen.actual - incident.anchor - cycle
    abnormal = _is_abnormal(incident, baseline, seen, distance) or incident.rows == 1
    if tripped & _SUDDEN and abs(distance) >= incident.size:
        incident.reason = _ABOVE if seen.actual > seen.forecast else _BELOW
    if abnormal:
        incident.abnormal += 1
        incident.size += (abs(distance) - incident.size) / incident.abnormal
        if distance * options.direction >= 0 and abs(distance) >= options.min_deviation:
            incident.reported = max(incident.reported, seen.ready)
    stuck = incident.reason == _REASON_OF_TRIGGER[QUIET] and trigger_of(signals, QUIET).spent
    incident.calm = 0.0 if abnormal or stuck else incident.calm + 1

    _measure_change(
        incident, seen, seen.actual - (cycle - baseline.level if incident.cyclic else 0.0)
    )
    if incident.rows > LONGEST:
        settle(signals, baseline, incident.level, incident.noise)
    if incident.rows > LONGEST or incident.calm >= CALM_ROWS:
        incident.rows = incident.reported = 0.0
        for index in range(TRIGGERS):
            trigger_of(signals, index).spent = 1  # until its signal has rung down


@inlined
def _score(seen: Record) -> float:
    error = seen.actual - seen.forecast
    reach = seen.upper - seen.forecast if error > 0 else seen.forecast - seen.lower
    return min(abs(error) / max(reach, 1e-9 * seen.scale), 1e9)


@compiled
def update(
    incident: Record, signals: Record, baseline: Record, seen: Record, options: Record
) -> tuple[float, int]:
    """Judge an OBSERVATION: its score (NaN for none) and its index in REASONS (0 for no alert)."""
    error = seen.actual - seen.forecast
    if not math.isnan(error) and incident.seen < _SKIPPED_ROWS:
        incident.seen += 1
        start_over(signals, baseline)
    elif not math.isnan(error):
        usual = profile.locate(baseline, seen)
        telling = _telling_error(incident, baseline, seen, usual)
        tripped = take(signals, baseline, seen, telling, usual, options.sensitivity)
        if tripped or incident.rows:
            _pursue(incident, signals, baseline, seen, options, usual, tripped)
        if baseline.rows and (not incident.rows or is_young(baseline)):
            level.learn(baseline, usual)
        baseline.frozen_rows = incident.rows
    reason = int(incident.reason) if incident.reported and 0 < incident.reason < _CODES else 0
    if seen.actual < options.valid_min or seen.actual > options.valid_max:
        reason = _INVALID
    return math.nan if math.isnan(error) else _score(seen), reason
