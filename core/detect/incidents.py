"""An incident, from the row that opens it until the series is back at its expectation."""

import math

from adesn.core.baseline import cycle
from adesn.core.detect import changes
from adesn.core.detect import signals as signalling
from adesn.core.detect.scorer import Kind, has_vanished
from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Record, clear
from adesn.core.numeric.scalars import clip, ewma
from adesn.core.state.clock import DAY
from adesn.core.state.reasons import Reason, Severity
from adesn.core.state.records import LARGEST

CALM_ROWS = 5  # normal rows that end an incident,
COARSE_CALM_ROWS, COARSE_STEP = 2, 1800.0  # or fewer, from a step of so many seconds
LONG_ROWS = 10  # an incident with more abnormal rows needs twice as many
# A row is normal within a share of the incident's size, but within these bounds, in spreads.
NEAR_SHARE, NEAREST, FURTHEST = 0.35, 3.0, 9.0
NEAREST_CRITICAL = 2.5
SHIFT_SHARE, NEAREST_SHIFT = 0.45, 1.2  # likewise, on the side to which a series has crept
INHERITED = -1.0  # as `calm`: training ended in the incident, and one normal row ends it
RELAPSE = 3  # calm rows that an abnormal one undoes
LATE = 0.8  # the share of the allowance for timing that an open incident does without
SIZE_ROWS = 30.0
ANCHOR_ROWS = 240.0  # in which what was local at the start fades into the expectation
BETTER_FORECAST = 0.4  # with under this share of local's error, the forecast is the anchor
SURPRISED = 0.25  # if it has missed the row by this share of what local has
BRIEF_HOURS = 6.0  # a sudden incident that is shorter is not taken for a part of the week

# An incident is critical once it has been far away, and by much, for long enough.
FAR = 5.0  # spreads
GRAVE_KEPT = 0.9  # of the rows so far, with each that is not so
MUCH = 0.2  # of the expectation
GRAVE_SECONDS = 300.0
FEWEST_ROWS, MOST_ROWS = 2.0, 20.0  # that this takes; one is enough if it stands for a day
SPARSE_ROWS = 4.0  # more are asked of a series that seldom moves, whose every event looks far
VERY_FAR, LITTLE, LONG_SECONDS = 30.0, 0.03, 3600.0  # or very far, by a little, for long


@inlined
def anchor_for(signals: Record, reading: Record, kind: int) -> float:
    """What was expected of a row that opens an incident, less the expectation."""
    if kind != Kind.SUDDEN.value:
        return 0.0
    # While an event may still be late, the forecast has time to follow its absence.
    away = abs(reading.value - reading.expected - signals.local)
    surprised = abs(reading.value - reading.forecast) > SURPRISED * away
    if surprised and signals.error < BETTER_FORECAST * signals.local_miss:
        return reading.forecast - reading.expected  # type: ignore[no-any-return]
    return signals.local  # type: ignore[no-any-return]


@inlined
def begin(incident: Record, signals: Record, reading: Record, kind: int) -> None:
    incident.kind, incident.anchor = kind, anchor_for(signals, reading, kind)
    incident.sensitivity = LARGEST
    incident.seconds = incident.abnormal = incident.calm = incident.size = incident.muted = 0.0
    incident.grave = incident.critical = 0.0
    incident.up.distance = incident.up.share = incident.down.distance = incident.down.share = 0.0
    clear(incident.course)


@inlined
def is_over(incident: Record, reading: Record) -> bool:
    needed = CALM_ROWS if reading.step < COARSE_STEP else COARSE_CALM_ROWS
    return bool(incident.calm >= (2 * needed if incident.abnormal > LONG_ROWS else needed))


@compiled
def end(incident: Record, signals: Record, expectation: Record) -> None:
    hours = incident.seconds / 3600
    if incident.kind == Kind.SUDDEN.value and hours < BRIEF_HOURS and expectation.cycle.daily:
        cycle.dismiss(expectation.cycle, hours)
    incident.rows = incident.reason = 0.0
    signalling.rest(signals)


@inlined
def expected_in(incident: Record, reading: Record) -> float:
    """The healthy value for a row of an open incident."""
    if incident.kind == Kind.UNRELATED.value and not math.isnan(reading.implied):
        return reading.implied  # type: ignore[no-any-return]
    return reading.expected + incident.anchor  # type: ignore[no-any-return]


@inlined
def _spreads_away(incident: Record, signals: Record, reading: Record) -> float:
    if incident.kind == Kind.UNRELATED.value and not math.isnan(reading.implied):
        return (reading.value - reading.implied) / (signals.relation.residual + reading.tiny)  # type: ignore[no-any-return]
    # An event that may have been late at the start of an incident is by now missing.
    low = reading.low - LATE * reading.timing_low + min(incident.anchor, -reading.leeway, 0.0)
    high = reading.high - LATE * reading.timing_high + max(incident.anchor, -reading.leeway, 0.0)
    return (reading.value - clip(reading.value, low, high)) / reading.spread  # type: ignore[no-any-return]


@inlined
def _is_explained(incident: Record, expectation: Record, reading: Record) -> bool:
    """Whether a departure may well be healthy, however large."""
    if changes.is_between(expectation, reading):
        return True
    if incident.kind != Kind.SUSTAINED.value:
        return False
    tables = expectation.cycle
    if tables.period and math.isnan(reading.day):  # it may be the cycle, seen for the first time
        return bool(abs(reading.value - reading.expected) < 10 * FAR * reading.spread)
    low, high = cycle.week_range(tables)  # or a holiday, which looks like another day of the week
    slack, added = FAR * reading.spread, reading.value - reading.expected + reading.week
    return bool(low - slack < added < high + slack)


@inlined
def _grade(incident: Record, signals: Record, reading: Record, away: float, share: float) -> None:
    fewest = 1 if reading.step >= DAY else FEWEST_ROWS
    needed = clip(GRAVE_SECONDS / reading.step, fewest, MOST_ROWS)
    needed += SPARSE_ROWS * (1 - signals.moving)
    # A job that ends a little early, or a relation alone, leaves the value within its own range.
    within = abs(signalling.beyond(reading)) < NEAREST * reading.spread
    grave = abs(away) >= FAR and share >= MUCH and not within
    grave = grave or has_vanished(signals, reading)
    incident.grave = incident.grave + 1 if grave else incident.grave * GRAVE_KEPT
    lasting = abs(away) >= VERY_FAR and share >= LITTLE and incident.seconds >= LONG_SECONDS
    if incident.grave >= needed - 0.5 or (lasting and incident.abnormal >= needed):
        incident.critical = 1.0


@inlined
def _reason(incident: Record, rising: bool, stuck: bool) -> int:
    if stuck:
        return Reason.STUCK.value
    if incident.kind == Kind.UNRELATED.value:
        return Reason.UNRELATED.value
    both_ways = min(incident.up.distance, incident.down.distance) > 0.5 * max(
        incident.up.distance, incident.down.distance
    )
    if both_ways and incident.abnormal > CALM_ROWS:
        return Reason.ERRATIC.value
    if incident.kind == Kind.SUDDEN.value and (incident.abnormal <= CALM_ROWS or incident.calm):
        return Reason.JUMPED.value if rising else Reason.DROPPED.value
    return Reason.STAYED_ABOVE.value if rising else Reason.STAYED_BELOW.value


@inlined
def _is_far(incident: Record, away: float) -> bool:
    if incident.kind == Kind.SUSTAINED.value:  # it may be a small shift, which single rows hide
        side = 1.0 if incident.up.distance > incident.down.distance else -1.0
        if away * side > clip(SHIFT_SHARE * incident.size, NEAREST_SHIFT, FURTHEST):
            return True
    nearest = NEAREST_CRITICAL if incident.critical else NEAREST
    return abs(away) > clip(NEAR_SHARE * incident.size, nearest, FURTHEST)


@compiled
def pursue(
    incident: Record, signals: Record, expectation: Record, reading: Record, tripped: bool
) -> None:
    """Take a row of an incident, its first included."""
    incident.rows += 1
    incident.seconds += reading.seconds if incident.rows > 1 else 0.0
    away = _spreads_away(incident, signals, reading)
    vanished = has_vanished(signals, reading)
    far = vanished or _is_far(incident, away)
    stuck = incident.kind == Kind.STUCK.value and signals.still > 0
    if not (far or stuck or tripped):
        incident.calm = 2 * CALM_ROWS if incident.calm == INHERITED else incident.calm + 1
        incident.grave *= GRAVE_KEPT
        incident.reason = Reason.RECOVERING.value
        return
    incident.abnormal += 1
    rate = max(1 / incident.abnormal, 1 / SIZE_ROWS)
    incident.size = ewma(incident.size, min(abs(away), FURTHEST / NEAR_SHARE), rate)
    expected = expected_in(incident, reading)
    distance = abs(reading.value - expected)
    share = distance / (abs(expected - reading.zero) + reading.tiny)
    extent = incident.up if reading.value > expected else incident.down
    extent.distance = max(extent.distance, distance * expectation.unit)
    extent.share = max(extent.share, share)
    if not incident.critical and (vanished or not _is_explained(incident, expectation, reading)):
        _grade(incident, signals, reading, away, share)
    incident.reason = _reason(incident, reading.value > expected, stuck)
    incident.calm = 0.0 if tripped else max(incident.calm - RELAPSE, 0.0)


@inlined
def _counts(extent: Record, options: Record) -> bool:
    return (  # type: ignore[no-any-return]
        extent.distance > extent.excused
        and extent.distance >= options.min_deviation
        and 100 * extent.share >= options.min_percent
    )


@inlined
def verdict(incident: Record, options: Record) -> tuple[int, int]:
    """The latest row's Reason and Severity, as far as the options let it alert."""
    if incident.invalid:
        return Reason.INVALID.value, Severity.CRITICAL.value
    if not incident.rows or incident.sensitivity > options.sensitivity:
        return 0, 0
    rose = options.direction >= 0 and _counts(incident.up, options)
    fell = options.direction <= 0 and _counts(incident.down, options)
    if not (rose or fell):
        return 0, 0
    reason = int(clip(incident.reason, Reason.JUMPED.value, Reason.RECOVERING.value))
    return reason, Severity.CRITICAL.value if incident.critical else Severity.WARNING.value


@inlined
def rank(incident: Record, severity: int) -> float:
    """Which target to blame: the most severe, one that departs by itself, and the furthest."""
    present = incident.reason != Reason.RECOVERING.value
    alone = present and incident.kind != Kind.UNRELATED.value
    further = incident.size / (1 + incident.size)
    return 8 * incident.invalid + 4 * severity + present + alone + further  # type: ignore[no-any-return]
