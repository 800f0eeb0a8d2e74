"""The kernel's last stage: forecast, alert, band, and the reply that holds them."""

import math

from adesn.core.baseline import follow
from adesn.core.detect import alerts, bands, incidents
from adesn.core.detect.scorer import WEIGHTS
from adesn.core.engine.replies import (
    BLAME,
    JUDGED,
    PREDICTION,
    PREDICTION_WIDTH,
    VERDICT,
    VERDICT_WIDTH,
)
from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Record, address_of, record
from adesn.core.numeric.scalars import clip
from adesn.core.reservoir.readout import predict
from adesn.core.state.access import (
    band_of,
    baseline_of,
    cell_of,
    clock_of,
    column_of,
    expectation_of,
    head_of,
    incident_of,
    observation_of,
    options_of,
    outlook_of,
    plan_of,
    reading_of,
    scaling_of,
    signals_of,
)
from adesn.core.state.records import LARGEST

RECENT_ROWS = 200  # the memory of a stream's recent error


@inlined
def observe(plan: Record, frame: Record, outlook: Record, column: int) -> Record:
    """Describe a target's step for its band and its alert, and update its recent errors."""
    seen = observation_of(plan, frame)
    scaling = scaling_of(plan, column)
    step = clock_of(plan).step
    outlook.steps += frame.steps
    seen.actual = cell_of(plan, frame, column).actual
    seen.forecast, seen.lower, seen.upper = outlook.forecast, outlook.lower, outlook.upper
    seen.last, seen.steps = outlook.last, outlook.steps
    seen.local_time, seen.step_seconds = frame.local_time, step if step else math.nan
    seen.centre, seen.spread, seen.scale = scaling.centre, scaling.spread, scaling.scale
    seen.position, seen.ready = frame.position, frame.ready
    if not math.isnan(seen.actual + seen.forecast + seen.last):
        outlook.judged = min(outlook.judged + 1, RECENT_ROWS)
        ceiling = 1e3 * max(scaling.spread, outlook.last_value_error)  # so 1e100 is soon forgotten
        error, naive = abs(seen.actual - seen.forecast), abs(seen.actual - seen.last)
        outlook.error += (min(error, ceiling) - outlook.error) / outlook.judged
        outlook.last_value_error += (
            min(naive, ceiling) - outlook.last_value_error
        ) / outlook.judged
    if not math.isnan(seen.actual):
        outlook.last, outlook.steps = seen.actual, 0.0
    return seen


@inlined
def draw_band(plan: Record, stream: int, target: int, seen: Record) -> None:
    options = options_of(plan, stream)
    outlook = outlook_of(plan, stream, target)
    lower, upper = bands.update(band_of(plan, stream, target), seen, options)
    middle = seen.next_forecast
    outlook.lower = clip(lower, min(max(options.valid_min, -2 * LARGEST), middle), middle)
    outlook.upper = clip(upper, middle, max(min(options.valid_max, 2 * LARGEST), middle))


@inlined
def _judge(plan: Record, frame: Record, target: int, seen: Record) -> None:
    stream = frame.stream
    incident, signals = incident_of(plan, stream, target), signals_of(plan, stream, target)
    partner = signals.relation.partner
    seen.muted, seen.partner = frame.muted, frame.peers
    if 1 <= partner <= plan.targets:
        seen.partner = cell_of(plan, frame, column_of(plan, int(partner) - 1)).actual
    expectation, reading = expectation_of(plan, stream, target), reading_of(plan, frame)
    alerts.update(expectation, signals, incident, reading, seen, options_of(plan, stream), WEIGHTS)
    departed = incident.rows > 0 or expectation.change.seconds > 0
    follow.update(baseline_of(plan, stream, target), seen, departed)


@inlined
def blame(plan: Record, stream: int) -> None:
    """Give the stream the verdict of its worst target."""
    head, worst = head_of(plan, stream), 0.0
    head.reason = head.severity = head.blamed = 0.0
    for j in range(plan.targets):
        incident = incident_of(plan, stream, j)
        reason, severity = incidents.verdict(incident, options_of(plan, stream))
        rank = incidents.rank(incident, severity)
        if severity and rank > worst:
            head.reason, head.severity, head.blamed, worst = reason, severity, j, rank


@compiled
def conclude(frame: Record, states: int, learn: bool) -> None:
    """Forecast the next row. If `learn`, also judge this one and move the bands."""
    stream = frame.stream
    plan = plan_of(stream)
    head, options = head_of(plan, stream), options_of(plan, stream)
    head.time, head.score = frame.time, math.nan
    for j in range(plan.targets):
        column = column_of(plan, j)
        outlook = outlook_of(plan, stream, j)
        forecast = clip(predict(plan, frame, states, j, learn), -LARGEST, LARGEST)
        forecast = clip(forecast, options.valid_min, options.valid_max)
        if learn:
            seen = observe(plan, frame, outlook, column)
            seen.next_forecast = forecast
            _judge(plan, frame, j, seen)
            score = alerts.anomaly_score(seen)
            if score > head.score or math.isnan(head.score):
                head.score = score if math.isnan(score) else min(score, LARGEST)
            draw_band(plan, stream, j, seen)
        outlook.forecast = forecast
    if learn:
        blame(plan, stream)


@inlined
def _predictions_in(reply: int) -> int:
    return reply + 8 * VERDICT_WIDTH


@inlined
def _judged_in(plan: Record, reply: int) -> int:
    return int(_predictions_in(reply) + 8 * PREDICTION_WIDTH * plan.targets)


@inlined
def note_judged(frame: Record, reply: int) -> None:
    """Before a row is concluded, write what it is about to be judged against."""
    plan = plan_of(frame.stream)
    judged = _judged_in(plan, reply)
    for j in range(plan.targets):
        outlook, out = outlook_of(plan, frame.stream, j), record(judged, JUDGED, j)
        out.value, out.lower, out.upper = outlook.forecast, outlook.lower, outlook.upper
        if not frame.accepted:
            out.value = out.lower = out.upper = math.nan


@inlined
def write_reply(frame: Record, reply: int) -> None:
    """Write the rest of a row of a `Steps` table."""
    plan = plan_of(frame.stream)
    head, verdict = head_of(plan, frame.stream), record(reply, VERDICT, 0)
    verdict.accepted, verdict.time, verdict.ready = frame.accepted, frame.time, frame.ready
    verdict.score = head.score if frame.accepted else math.nan
    verdict.alert, verdict.reason = head.reason != 0, head.reason
    for j in range(plan.targets):
        outlook = outlook_of(plan, frame.stream, j)
        out = record(_predictions_in(reply), PREDICTION, j)
        out.value, out.lower, out.upper = outlook.forecast, outlook.lower, outlook.upper
        expected = incident_of(plan, frame.stream, j).expected
        known = frame.accepted and expectation_of(plan, frame.stream, j).unit
        record(_judged_in(plan, reply), JUDGED, j).expected = expected if known else math.nan
    blamed = record(address_of(record(_judged_in(plan, reply), JUDGED, plan.targets)), BLAME, 0)
    target = int(clip(head.blamed, 0.0, plan.targets - 1.0))
    blamed.severity, blamed.target, blamed.muted = head.severity, target, frame.muted
    blamed.value = incident_of(plan, frame.stream, target).value if head.reason else math.nan
