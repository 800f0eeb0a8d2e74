"""Changes to a chunk other than by samples. Each is followed by a snapshot."""

import time
import zlib

import numpy as np

from adesn.core import Model, Stream
from adesn.service.metrics.selectors import Selector
from adesn.service.storage.database import Sql
from adesn.service.watches.rows import past
from adesn.service.watches.rows.members import MEMBER_SECONDS
from adesn.service.watches.spec import TARGET
from adesn.service.watches.state import history
from adesn.service.watches.state.fleet import CHUNK, Fleet, for_stepping
from adesn.service.watches.state.presence import patience
from adesn.service.watches.upkeep.result import TrainingResult

# A backfill that fails is tried again, at twice the pause each time.
FIRST_PAUSE, LONGEST_PAUSE = 10, 3600
# Error has drifted once, beside the last-value forecast's, it is this much worse than in training.
DRIFT_FACTOR, DRIFT_ALLOWANCE = 1.25, 0.1


def fit_to_spec(fleet: Fleet, number: int) -> None:
    """Bring a chunk into line with an edited spec. The edit may be a slip, so nothing is lost."""
    chunk, spec = fleet.chunks[number], fleet.spec
    if chunk.revision == fleet.revision:
        return
    _reselect(fleet, number)
    options, outdated = spec.stream_options(), chunk.model_digest != spec.model_digest()
    for slot in fleet.used(number).tolist():
        one, stream = fleet.series[slot], fleet.streams[slot]
        if outdated:
            one["outdated"], one["tried_rows"] = stream is not None, 0
        if stream is not None and stream.options != options:
            stream.set_options(options)
            fleet.serve(slot, stream)
    chunk.revision, chunk.model_digest = fleet.revision, spec.model_digest()


def _reselect(fleet: Fleet, number: int) -> None:
    chunk, spec, now = fleet.chunks[number], fleet.spec, time.time()
    if spec.selector is None:
        return
    series, slots, own = fleet.series, fleet.used(number), zlib.crc32(spec.selector.encode())
    matchers = Selector(spec.selector).matchers
    if spec.aggregate:
        # Only the labels that it keeps can be tested. For the others, it shows by stopping.
        matchers = [each for each in matchers if spec.aggregate_labels({each.label: ""})]
        if chunk.selector_digest not in (0, own):
            running = now - series["seen_at"][slots] <= patience(series[slots], spec)
            series["reselected_at"][slots[running]] = now
    for slot in slots.tolist():
        one, labels = series[slot], fleet.labels(slot)
        unmatched = not all(each.accepts(labels.get(each.label, "")) for each in matchers)
        if unmatched != one["unmatched"]:
            one["unmatched"], one["reselected_at"] = unmatched, now
    chunk.selector_digest = own


def review(fleet: Fleet, number: int, gone: list[int]) -> None:
    """Drop series and members that have gone, and look for drift."""
    fleet.drop(gone)
    if len(members := fleet.groups.members):
        quiet = time.time() - members["seen_at"] > MEMBER_SECONDS + 20 * members["interval"]
        fleet.groups.drop([], quiet & (members["slot"] // CHUNK == number))
    slots = fleet.used(number)
    for slot, stream in zip(slots.tolist(), fleet.streams[slots].tolist(), strict=True):
        if stream is not None:
            expected = DRIFT_FACTOR * fleet.series["skill"][slot] + DRIFT_ALLOWANCE
            fleet.series["drifting"][slot] = _recent_skill(stream) > expected


def install(
    sql: Sql, fleet: Fleet, number: int, result: TrainingResult, lost: history.Lost
) -> dict[int, Model]:
    """Take in what a training job found, if its series are still there. Return the new models."""
    chunk, outcomes, now = fleet.chunks[number], result.outcomes, time.time()
    current = fleet.series["serial"][outcomes["slot"]] == outcomes["serial"]
    backfill, failures = result.backfill, result.failures
    chunk.unsaved_rows += backfill.tobytes()
    applies = result.model_digest == fleet.spec.model_digest()
    winners: dict[int, Model] = {}
    for place in np.flatnonzero(current).tolist():
        outcome, failure = outcomes[place], failures[place]
        slot, serial = int(outcome["slot"]), int(outcome["serial"])
        one = fleet.series[slot]
        fetched = backfill["index"][backfill["serial"] == serial]
        one["rows"] += past.cover(one, fetched, fleet.spec.step_seconds)
        one["backfilled"] |= outcome["backfilled"]
        if not one["backfilled"]:
            one["backfill_pause"] = np.clip(2 * one["backfill_pause"], FIRST_PAUSE, LONGEST_PAUSE)
            one["backfill_at"] = now + one["backfill_pause"]
        if outcome["tried"] and applies:
            one["tried_at"], one["tried_rows"], one["drifting"] = now, one["rows"], False
            one["outdated"] &= result.models[place] is None
            for name in ("challenger_mae", "incumbent_mae"):
                one[name] = outcome[name]
            chunk.failures.pop(serial, None)
            if failure:
                chunk.failures[serial] = failure
            if (model := result.models[place]) is not None:
                winners[slot] = model
            elif (incumbent := fleet.streams[slot]) is not None:
                # No model does better here, so the same drift is no reason to try again.
                one["skill"] = max(one["skill"], _recent_skill(incumbent))
    _start(sql, fleet, number, winners, now, lost)
    return winners


def _start(
    sql: Sql, fleet: Fleet, number: int, models: dict[int, Model], now: float, lost: history.Lost
) -> None:
    """Run each model over the rows since its training, and let it serve."""
    step, options = fleet.spec.step_seconds, fleet.spec.stream_options()
    streams = {slot: model.stream(options=options) for slot, model in models.items()}
    serials = {slot: int(fleet.series["serial"][slot]) for slot in models}
    since = {
        serials[slot]: range(round(each.last_time / step) + 1, int(fleet.series["index"][slot]) + 1)
        for slot, each in streams.items()
    }
    unsaved = bytes(fleet.chunks[number].unsaved_rows)
    later = history.read(sql, fleet.key, number, since, lost, unsaved)
    for slot, stream in streams.items():
        rows, model, old = later[serials[slot]], models[slot], fleet.streams[slot]
        values, times = rows["y"].reshape(-1, 1).copy(), rows["index"] * step
        one = fleet.series[slot]
        if old is not None and not one["relearns"]:
            stream = model.take_over(old, values, times)
        elif len(rows):
            stream.run(values, times, muted=rows["muted"])
        fleet.serve(slot, for_stepping(model).restore(stream.dump()))
        errors = model.report.validation[TARGET]
        one["version"], one["relearns"] = one["version"] + 1, False
        one["trained_at"], one["skill"] = now, _ratio(errors.mae, errors.last_value_mae)


def _recent_skill(stream: Stream) -> float:
    return _ratio(**stream.recent_error()[TARGET])


def _ratio(mae: float | None, last_value_mae: float | None) -> float:
    return mae / last_value_mae if mae is not None and last_value_mae else 1.0
