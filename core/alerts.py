"""The anomaly score, and the rare signal that is worth waking someone.

An incident opens when a gauge trips. It lasts while the series stays away from where it was
expected before the incident, and ends when the series comes back or the change has become normal.
"""

import math

import numpy as np

from adesn.core import signals
from adesn.core.gauges import COUNT, JUMP, QUIET, SEASONAL, SURPRISE
from adesn.core.numeric.jit import clip, compiled, inlined
from adesn.core.numeric.memory import Floats, Record, address_of, float_fields, record
from adesn.core.signals import SIGNALS, gauge_of

# The codes are stored: add to the end only.
REASONS: tuple[str | None, ...] = (
    None,
    "The value is outside the valid range.",
    "The value is far above its forecast.",
    "The value is far below its forecast.",
    "The value is at a new high.",
    "The value is at a new low.",
    "The series has stayed unusually high.",
    "The series has stayed unusually low.",
    "The series is unusually high for this point in its cycle.",
    "The series is unusually low for this point in its cycle.",
    "The series is unusually erratic.",
    "The series has almost stopped moving.",
)
_CODES = len(REASONS)
_INVALID, _ABOVE, _BELOW = 1, 2, 3
JUMPS = (_ABOVE, _BELOW)
_REASON_OF_GAUGE = (2, 3, 4, 5, 6, 7, 6, 7, 8, 9, 2, 10, 10, 11)
_SUDDEN = 3 << JUMP | 1 << SURPRISE

CALM_ROWS = 5  # normal rows in a row that end an incident
LONGEST = 120  # rows after which a change is the new normal
PULL_ROWS = 1.8  # for which a forecast is taken to chase an error
_SKIPPED_ROWS = 3  # a stream's first forecasts rest on nothing

_INCIDENT = float_fields(
    "seen",  # rows, up to _SKIPPED_ROWS
    "local_time",  # of the latest
    "pull",  # how far recent errors have drawn the forecast
    "rows",  # of the open incident; 0 if there is none
    "reason",
    "sudden",  # whether a single row opened it; such a row reopens one that crept up
    "reported",  # whether the options let it alert
    "anchor",  # the value expected before it, less the profile if `cyclic`
    "cyclic",
    "firm",  # whether a normal series would stay near the anchor
    "slack",  # a distance from the anchor that is never abnormal
    "side",  # +1 if it began upward, -1 if downward
    "jump",  # the largest error that way
    "returned",  # the series has jumped back
    "size",  # the mean distance from the anchor of its abnormal rows
    "abnormal",  # their number
    "calm",
    "level",  # the series' level over the incident's second half,
    "noise",  # and the size of its errors
    *("last_level", "earlier_level", "last_error", "earlier_error"),
)
_SIGNALS_AT = _INCIDENT.itemsize
STATE_SIZE = (_SIGNALS_AT + signals.SIZE) // 8


def initialise(state: Floats, scale: float) -> None:
    """Fill the state of an alert that has seen nothing."""
    state[:] = 0


def set_cycle(state: Floats, period: float) -> None:
    """Give an alert that has seen nothing the period, in steps, of the profile that it keeps."""
    signals_of(state)["period"] = period


def end_training(state: Floats) -> bool:
    """Close an incident that crept up in the training rows, which define what is normal.

    Returns whether the alert is still on, as it is after a sudden one.
    """
    incident = state[: _SIGNALS_AT // 8].view(_INCIDENT)[0]
    if not incident["sudden"]:
        incident["rows"] = incident["reported"] = 0
    return bool(incident["reported"])


def take_over(state: Floats, old: Floats) -> None:
    """Carry what was learnt, and any open incident, over to a new model's stream."""
    fresh, live = signals_of(state), signals_of(old)
    # A model that has found another cycle keeps what it learnt in training, unless that would
    # drop an incident.
    if abs(fresh["period"] - live["period"]) <= 0.02 * live["period"] or incident_rows(old):
        state[:] = old


def incident_rows(state: Floats) -> float:
    """How long the open incident has lasted, even if the options keep it from alerting."""
    return float(state[: _SIGNALS_AT // 8].view(_INCIDENT)["rows"][0])


def signals_of(state: Floats) -> Record:
    """A view of the running statistics within a state."""
    return state[_SIGNALS_AT // 8 :][: SIGNALS.itemsize // 8].view(SIGNALS)[0]


@inlined
def _allowance(incident: Record, watch: Record, seen: Record) -> float:
    """How many times larger than usual an error may be, after a gap or a change of the clocks."""
    steps = seen.steps
    if not math.isnan(seen.local_time):
        elapsed = abs(seen.local_time - incident.local_time) / seen.step_seconds
        steps = max(steps, np.floor(elapsed + 0.25)) if incident.local_time else steps
        incident.local_time = seen.local_time
    if steps <= 1:
        return 1.0
    return max(1.0, min(steps, 2 * watch.swing / (watch.noise + 1e-100) - 1))


@inlined
def _less_rebound(incident: Record, seen: Record) -> float:
    """The error, less what only undoes the forecast's recent chase after earlier errors."""
    error, pull = seen.actual - seen.forecast, incident.pull
    chase = clip(seen.next_forecast - seen.forecast, min(error, 0.0), max(error, 0.0))
    kept = 1e-150 < abs(pull) < 1e6 * seen.spread
    incident.pull = chase + (pull * (1 - 1 / PULL_ROWS) if kept else 0.0)
    return clip(error + pull, min(error, 0.0), max(error, 0.0))


@inlined
def _telling_error(incident: Record, watch: Record, seen: Record, usual: float) -> float:
    """The part of a row's error that says something about the series rather than the model."""
    # A model echoes an incident, on the next rows and a season later. Base and profile do not.
    unsure = _less_rebound(incident, seen) / _allowance(incident, watch, seen)
    cyclic = signals.follows_profile(watch, usual)
    if signals.is_young(watch) or not signals.is_firm(watch, cyclic):
        most = max(abs(seen.actual - seen.last), abs(seen.actual - watch.base), watch.noise)
        return clip(unsure, -most, most)
    error = seen.actual - seen.forecast
    distance = abs(seen.actual - (usual + watch.offset if cyclic else watch.base))
    most = watch.noise if abs(error) > 2 * distance else max(distance, watch.noise)
    return clip(error, -most, most)


@inlined
def _open(incident: Record, watch: Record, seen: Record, usual: float, tripped: int) -> None:
    first = 0
    while not tripped >> first & 1:
        first += 1
    sudden = tripped & _SUDDEN != 0
    seasonal = tripped & 3 << SEASONAL != 0 or signals.follows_profile(watch, usual)
    incident.reason, incident.cyclic = _REASON_OF_GAUGE[first], seasonal
    incident.firm = signals.is_firm(watch, seasonal)
    if sudden:
        incident.anchor = seen.forecast - (usual if seasonal else 0.0)
        incident.slack = 1.5 * watch.noise
    else:
        incident.anchor = 0.0 if seasonal else watch.base
        incident.slack = 1.5 * max(watch.noise, watch.misfit if seasonal else watch.swing)
    incident.side = 1.0 if seen.actual > seen.forecast else -1.0
    incident.sudden, incident.rows = sudden, 0.0
    incident.returned = incident.size = incident.abnormal = 0.0
    incident.jump = incident.calm = incident.level = incident.noise = 0.0


@inlined
def _measure_change(incident: Record, seen: Record, level: float) -> None:
    """Gather what `settle` needs, in a way that one absurd value cannot sway."""
    error, rows = abs(seen.actual - seen.forecast), incident.rows - LONGEST // 2
    if rows > 0:
        earlier, last = incident.earlier_level, incident.last_level
        middle = clip(level, min(earlier, last), max(earlier, last))
        incident.level += (middle - incident.level) / rows
        # The least of three Gaussian errors is 0.42 of their mean size.
        least = min(error, incident.last_error, incident.earlier_error)
        incident.noise += (least / 0.42 - incident.noise) / rows
    incident.earlier_level, incident.last_level = incident.last_level, level
    incident.earlier_error, incident.last_error = incident.last_error, error


@inlined
def _is_abnormal(incident: Record, watch: Record, seen: Record, distance: float) -> bool:
    """Whether a row of an open incident is still part of it."""
    size, noise = incident.size, watch.noise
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
    incident: Record, watch: Record, seen: Record, options: Record, usual: float, tripped: int
) -> None:
    """Take a row of an incident, its first included."""
    if not incident.rows or (tripped & _SUDDEN and not incident.sudden):
        _open(incident, watch, seen, usual, tripped)
    incident.rows += 1
    cycle = 0.0 if not incident.cyclic else watch.base if math.isnan(usual) else usual
    distance = seen.actual - incident.anchor - cycle
    abnormal = _is_abnormal(incident, watch, seen, distance) or incident.rows == 1
    if tripped & _SUDDEN and abs(distance) >= incident.size:
        incident.reason = _ABOVE if seen.actual > seen.forecast else _BELOW
    if abnormal:
        incident.abnormal += 1
        incident.size += (abs(distance) - incident.size) / incident.abnormal
        if distance * options.direction >= 0 and abs(distance) >= options.min_deviation:
            incident.reported = max(incident.reported, seen.ready)
    stuck = incident.reason == _REASON_OF_GAUGE[QUIET] and gauge_of(watch, QUIET).spent
    incident.calm = 0.0 if abnormal or stuck else incident.calm + 1

    _measure_change(incident, seen, seen.actual - (cycle - watch.base if incident.cyclic else 0.0))
    if incident.rows > LONGEST:
        signals.settle(watch, incident.level, incident.noise)
    if incident.rows > LONGEST or incident.calm >= CALM_ROWS:
        incident.rows = incident.reported = 0.0
        for index in range(COUNT):
            gauge_of(watch, index).spent = 1  # until its signal has rung down


@inlined
def _score(seen: Record) -> float:
    error = seen.actual - seen.forecast
    reach = seen.upper - seen.forecast if error > 0 else seen.forecast - seen.lower
    return min(abs(error) / max(reach, 1e-9 * seen.scale), 1e9)


@compiled
def update(state: Floats, seen: Record, options: Record) -> tuple[float, int]:
    """Judge an OBSERVATION: its score (NaN for none) and its index in REASONS (0 for no alert)."""
    incident = record(address_of(state), _INCIDENT, 0)
    watch = record(address_of(state) + _SIGNALS_AT, SIGNALS, 0)
    error = seen.actual - seen.forecast
    if not math.isnan(error) and incident.seen < _SKIPPED_ROWS:
        incident.seen += 1
        signals.start_over(watch)
    elif not math.isnan(error):
        usual = signals.locate(watch, seen)
        telling = _telling_error(incident, watch, seen, usual)
        tripped = signals.take(watch, seen, telling, usual, options.sensitivity)
        if tripped or incident.rows:
            _pursue(incident, watch, seen, options, usual, tripped)
        if watch.rows and (not incident.rows or signals.is_young(watch)):
            signals.learn_normal(watch, usual)
    reason = int(incident.reason) if incident.reported and 0 < incident.reason < _CODES else 0
    if seen.actual < options.valid_min or seen.actual > options.valid_max:
        reason = _INVALID
    return math.nan if math.isnan(error) else _score(seen), reason
