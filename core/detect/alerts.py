"""One row's way through the alert: expectation, signals, scorer and incident."""

import math

from adesn.core.baseline import expectation as expecting
from adesn.core.baseline import pace
from adesn.core.detect import changes, habits, incidents, scorer
from adesn.core.detect import signals as signalling
from adesn.core.detect.scorer import Kind
from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Pointer, Record
from adesn.core.numeric.scalars import clip
from adesn.core.state.detection import Health, Signal
from adesn.core.state.records import LARGEST

LASTING_CYCLES = 0.75  # an incident that is longer is no event within the cycle
# With no cycle to go by, a series that wanders soon leaves a frozen expectation behind.
WANDER = 6.0  # the spread grows by this x wandering x the time since learning, over the age
SETTLED, MOST_WANDERING = 1.2, 3.0  # in spreads over usual changes
SLIGHT = 0.025  # of the expectation: such a series may creep this far
NEGLIGIBLE = 0.005  # any series may move this far, within its ordinary swing
SCORED_ROWS = 30  # of an incident, after which a row is scored only if it may end it
_QUICK_SIGNALS = (2 << Signal.DISTANCE) - 1
YOUNG_REACH = 30.0  # training spreads, within which values are held until they can be judged


@inlined
def anomaly_score(seen: Record) -> float:
    """0 at the forecast and 1 at the band's edge; NaN without a value or a forecast."""
    error = seen.actual - seen.forecast
    reach = seen.upper - seen.forecast if error > 0 else seen.forecast - seen.lower
    return error if math.isnan(error) else min(abs(error) / max(reach, 1e-9 * seen.scale), 1e9)


@inlined
def _is_confirmed(incident: Record, expectation: Record, reading: Record) -> bool:
    """Whether a departure is as large as one that feedback called real."""
    away = signalling.outside(reading, 0.0) * expectation.unit
    return bool(0 < (incident.up if away > 0 else incident.down).confirmed <= abs(away))


@inlined
def _health(incident: Record, expectation: Record) -> int:
    if not incident.rows:
        return Health.HEALTHY.value
    confirmed = incident.up.confirmed or incident.down.confirmed
    if incident.rows > LASTING_CYCLES * expectation.cycle.period or confirmed:
        return Health.CHANGED.value
    return Health.BROKEN.value if incident.kind == Kind.SUDDEN.value else Health.DRIFTING.value


@inlined
def _wandering(expectation: Record, signals: Record) -> float:
    """0 for noise around a level, and more the further a series strays for its size of move."""
    return clip(expectation.spread / (signals.movement + 1e-100) - SETTLED, 0.0, MOST_WANDERING)


@inlined
def _meets_its_cycle(expectation: Record, signals: Record, reading: Record) -> bool:
    """Whether slow moves may be the cycle, seen for the first time."""
    unknown = expectation.cycle.period > 0 and math.isnan(reading.day)
    return unknown and _wandering(expectation, signals) > 0


@inlined
def _is_wander(expectation: Record, signals: Record, reading: Record, kind: int) -> bool:
    """Whether a departure is only what such a series does."""
    away, size = abs(reading.value - reading.expected), abs(reading.expected - reading.zero)
    if kind == Kind.STUCK.value:
        return False
    if away < min(NEGLIGIBLE * size, expectation.level_miss):
        return True
    if kind == Kind.SUDDEN.value or not _wandering(expectation, signals):
        return False
    slight = away < SLIGHT * size
    first_sight = kind == Kind.SUSTAINED.value and _meets_its_cycle(expectation, signals, reading)
    return bool(slight or first_sight)


@inlined
def _needs_scoring(signals: Record, incident: Record, reading: Record, passed: int) -> bool:
    """`passed` has a bit for each Signal above its gate."""
    if incident.rows > SCORED_ROWS and not incident.calm:
        return False  # its distance alone keeps the incident open
    if passed & _QUICK_SIGNALS:
        return True
    for kind in range(Kind.SUSTAINED.value, Kind.UNRELATED.value + 1):
        if passed and scorer.shows(signals, reading, kind):
            return True
    return False


@inlined
def _idle_share(expectation: Record) -> float:
    return clip((expectation.idle - 1) / (expectation.rows + 1), 0.0, 2.0)


@inlined
def _judge(
    expectation: Record,
    signals: Record,
    incident: Record,
    reading: Record,
    seen: Record,
    options: Record,
    weights: Pointer,
) -> None:
    """Open an incident, go on with it, or end it."""
    kind, least = Kind.SUDDEN.value, math.inf
    teach = not (seen.muted or expectation.warming)
    passed = habits.note(signals, options.sensitivity, teach)
    if seen.ready and _needs_scoring(signals, incident, reading, passed):
        kind, least = scorer.score(signals, expectation, reading, options.sensitivity, weights)
        if _is_wander(expectation, signals, reading, kind):
            least = math.inf
    if least > options.sensitivity and _is_confirmed(incident, expectation, reading):
        kind, least = Kind.SUDDEN.value, 0.0
    tripped = least <= options.sensitivity
    if tripped and not incident.rows:
        incidents.begin(incident, signals, reading, kind)
    elif not incident.rows:
        return
    incident.sensitivity = min(incident.sensitivity, least)
    incidents.pursue(incident, signals, expectation, reading, tripped)
    incident.muted += reading.seconds if seen.muted else 0.0
    incident.expected = incidents.expected_in(incident, reading)
    incident.anchor *= 1 - 1 / incidents.ANCHOR_ROWS
    signals.local *= 1 - 1 / incidents.ANCHOR_ROWS
    changes.follow(incident, reading, options.accept_after_seconds)
    if incidents.is_over(incident, reading):
        incidents.end(incident, signals, expectation)


@compiled
def accept(expectation: Record, signals: Record, incident: Record, options: Record) -> None:
    """End the open incident by taking what it has shown as normal."""
    changes.accept(expectation, signals, incident, options.accept_after_seconds)
    incidents.end(incident, signals, expectation)


@inlined
def _learn(
    expectation: Record, signals: Record, incident: Record, reading: Record, seen: Record
) -> None:
    if not incident.rows:
        signalling.learn(signals, reading, seen, expectation.scale)
    hurried = _meets_its_cycle(expectation, signals, reading)
    drifting = signalling.is_drifting(signals) and not hurried
    expecting.learn(expectation, reading, _health(incident, expectation), drifting, hurried)
    if expectation.cycle_rows == 1:
        habits.forget_first_cycle(signals)
    habits.note_zone(signals, reading.zone)
    habits.end_row(signals, reading.tiny, incident.rows > 0, drifting)


@inlined
def _take(
    expectation: Record,
    signals: Record,
    incident: Record,
    reading: Record,
    seen: Record,
    options: Record,
    weights: Pointer,
) -> None:
    if signals.blocks < habits.READY_BLOCKS or not seen.ready:
        middle = signals.last if signals.rows else 0.0
        reach = YOUNG_REACH * max(signals.movement, 1.0)
        reading.value = clip(reading.value, middle - reach, middle + reach)
    if math.isnan(reading.day):
        reading.spread *= 1 + WANDER * _wandering(expectation, signals) * _idle_share(expectation)
    signalling.measure(signals, expectation, reading, seen)
    _judge(expectation, signals, incident, reading, seen, options, weights)
    if not incident.rows:
        signalling.follow(signals, reading)
    if expectation.warming:
        changes.warm(expectation, signals, reading, not incident.rows)
    elif not seen.muted and not (
        expectation.change.seconds and signals.still and not incident.rows
    ):
        # A change to a constant says nothing of how the series will scatter when it is back.
        _learn(expectation, signals, incident, reading, seen)
    if incident.rows and not seen.muted and changes.is_due(incident, options.accept_after_seconds):
        accept(expectation, signals, incident, options)


@compiled
def update(
    expectation: Record,
    signals: Record,
    incident: Record,
    reading: Record,
    seen: Record,
    options: Record,
    weights: Pointer,
) -> None:
    """Take an OBSERVATION. `incidents.verdict` then says whether it alerts."""
    expecting.read(expectation, reading, seen)
    incident.expected, reading.scored = reading.expected, 0.0
    incident.invalid = seen.actual < options.valid_min or seen.actual > options.valid_max
    if math.isnan(seen.actual):
        incident.expected += incident.anchor if incident.rows else 0.0
    else:
        changed = expectation.change.seconds > 0
        if changed and changes.watch_return(expectation, signals, reading):
            incident.expected, incident.rows = reading.usual, 0.0
            signalling.rest(signals)
        elif changed == (expectation.change.seconds > 0):  # or the reading is out of date
            _take(expectation, signals, incident, reading, seen, options, weights)
        pace.follow(expectation, reading, not (incident.rows or signals.drift_rows))
        incident.value, signals.last = seen.actual, reading.value
    expected = expectation.origin + expectation.unit * incident.expected
    incident.expected = clip(
        clip(expected, -LARGEST, LARGEST), options.valid_min, options.valid_max
    )
