"""Watches and their series as the API shows them."""

import math
import re
import time
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from adesn.core import SEVERITIES, explain, time_to_threshold
from adesn.service.base.clock import moment, moments
from adesn.service.base.errors import NotFound, quoted
from adesn.service.base.schemas import Item, Page, Paging
from adesn.service.forecasts.replies import time_left
from adesn.service.forecasts.schemas import Band
from adesn.service.incidents.mutes import Rule, is_muted
from adesn.service.metrics.exposition import Readings, incident_key
from adesn.service.metrics.labels import NAME
from adesn.service.metrics.samples import Kind
from adesn.service.watches.intake.tally import Tally
from adesn.service.watches.rows.kinds import IS_COUNTER
from adesn.service.watches.rows.records import Records
from adesn.service.watches.schemas import Counts, SeriesQuery, State, Trial, Watch, WatchedSeries
from adesn.service.watches.spec import TARGET
from adesn.service.watches.state.fleet import CHUNK, Fleet
from adesn.service.watches.state.presence import presence
from adesn.service.watches.state.series import NEXT
from adesn.service.watches.upkeep.recording import incident_id
from adesn.service.watches.upkeep.training import wins

STATES: tuple[State, ...] = get_args(State)
COLLECTING, TRAINING, LIVE, SILENT, ENDED = range(len(STATES))
_PUBLISHED = {
    "y": "y",
    "expected": "expected",
    "yhat": "yhat",
    "lower": "yhat_lower",
    "upper": "yhat_upper",
    "score": "anomaly_score",
}


def states(fleet: Fleet, now: float) -> NDArray[np.int64]:
    """Each slot's place in `STATES`, or -1 if it is free or no longer selected."""
    series = fleet.series
    enough = series["rows"] - series["tried_rows"] >= fleet.spec.min_history
    silent, ended, _ = presence(series, fleet.spec, now, fleet.outage)
    hidden, live = (series["serial"] == 0) | series["unmatched"], series["version"] > 0
    # One that was marked stale is not trained.
    tests = [hidden, ended, silent, live, enough & ~series["ended"]]
    return np.select(tests, [-1, ENDED, SILENT, LIVE, TRAINING], COLLECTING)


def count(fleet: Fleet) -> Counts:
    found = states(fleet, time.time())
    counts = np.bincount(found[found >= 0], minlength=len(STATES)).tolist()
    alerting = int(np.count_nonzero(fleet.series["alert"] & (found == LIVE)))
    return Counts(total=sum(counts), alerting=alerting, **dict(zip(STATES, counts, strict=True)))


def describe_watch(
    fleet: Fleet, record: sa.RowMapping, tally: Tally, problems: dict[str, str]
) -> Watch:
    counts = count(fleet)
    return Watch(
        name=fleet.spec.name,
        spec=fleet.spec,
        configured=record["configured"],
        created_at=record["created_at"],
        series=counts,
        status=problems.get("storage") or _status(fleet, counts),
        problems=problems,
        samples=tally.accepted,
        discarded={why.name.lower(): number for why, number in tally.discarded.items()},
    )


def _status(fleet: Fleet, counts: Counts) -> str:
    if not counts.total:
        awaited = "the query to return a series" if fleet.spec.query else "a sample that matches"
        return f"Waiting for {awaited}."
    numbers = counts.model_dump(exclude={"total"})
    parts = ", ".join(f"{number:,} {state}" for state, number in numbers.items() if number)
    return f"{counts.total:,} series: {parts}."


def find(fleet: Fleet, series_id: str) -> int:
    if re.fullmatch(r"[0-9a-f]{16}", series_id):
        slots = fleet.used()
        for slot in slots[fleet.series["id"][slots] == np.uint64(int(series_id, 16))]:
            return int(slot)
    raise NotFound(f"The watch has no series {quoted(series_id)}. Silent ones are dropped in time.")


def page_series(fleet: Fleet, query: SeriesQuery, rules: Sequence[Rule]) -> Page[WatchedSeries]:
    now = time.time()
    found = states(fleet, now)
    slots = np.flatnonzero(found == STATES.index(query.state) if query.state else found >= 0)
    if query.search:
        text = query.search.lower()
        slots = slots[[text in key.decode().lower() for key in fleet.keys[slots].tolist()]]
    if query.order == "labels":
        slots = slots[np.argsort(fleet.keys[slots])]
    else:
        live = found[slots] == LIVE
        scores = np.where(live, np.nan_to_num(fleet.series["score"][slots], nan=-1), -2)
        slots = slots[np.lexsort((-scores, -(fleet.series["severity"][slots] * live).astype(int)))]
    items = [
        _describe(fleet, slot, found[slot], now, rules) for slot in slots[query.window].tolist()
    ]
    return query.page_of(items, len(slots))


def describe_series(fleet: Fleet, slot: int, rules: Sequence[Rule]) -> WatchedSeries:
    now = time.time()
    return _describe(fleet, slot, states(fleet, now)[slot], now, rules)


def _describe(
    fleet: Fleet, slot: int, state: int, now: float, rules: Sequence[Rule]
) -> WatchedSeries:
    one, stream, labels = fleet.series[slot], fleet.streams[slot], fleet.labels(slot)
    latest = {name: _number(one[name]) for name in ("y", "expected", "yhat", "lower", "upper")}
    value, lower, upper = (float(one[name]) for name in NEXT)
    alert, spec = bool(one["alert"]) and state == LIVE, fleet.spec
    target, waits = labels.get(NAME, spec.name), spec.threshold is None or state != LIVE
    return WatchedSeries(
        id=f"{one['id']:016x}",
        metric=labels.pop(NAME, None),
        labels=labels,
        kind="counter" if IS_COUNTER[one["kind"]] or one["kind"] == Kind.DELTA else "gauge",
        state=STATES[state],
        waiting_for=_waiting_for(fleet, slot, state, now),
        rows=int(one["rows"]),
        progress=min(int(one["rows"]) / fleet.spec.min_history, 1),
        last_sample_age_seconds=max(now - (one["sample_time"] or one["seen_at"]), 0),
        time=None if latest["y"] is None else moment(one["row_index"] * fleet.spec.step_seconds),
        **latest,
        anomaly_score=_number(one["score"]),
        alert=alert,
        severity=SEVERITIES[one["severity"] * alert],
        muted=_is_muted(fleet, slot, rules),
        incident=incident_id(fleet, slot, int(one["serial"]), one["run"].item()) if alert else None,
        reason=explain(one["reason"] * alert, target, latest["y"], latest["expected"]),
        time_to_threshold=None if waits else time_left(stream, spec.threshold or 0, spec.approach),
        prediction=None if stream is None else Band(value=value, lower=lower, upper=upper),
        recent_error=None if stream is None else stream.recent_error()[TARGET],
        version=int(one["version"]),
        trained_at=None if stream is None else moment(float(one["trained_at"])),
        trial=_trial(one),
    )


def _is_muted(fleet: Fleet, slot: int, rules: Sequence[Rule]) -> bool:
    one = fleet.series[slot]
    times = [one["row_index"] * fleet.spec.step_seconds + one["phase"]]
    times += [one["run"]["abnormal_time"]] * bool(one["alert"])
    return bool(rules) and is_muted(rules, fleet.seen_as(fleet.keys[slot]), True, times)


def _trial(one: Any) -> Trial | None:
    errors = {name: float(one[name]) for name in ("challenger_mae", "incumbent_mae")}
    if not all(map(math.isfinite, errors.values())):
        return None
    return Trial.model_validate({"time": one["tried_at"], "replaced": wins(**errors), **errors})


def _waiting_for(fleet: Fleet, slot: int, state: int, now: float) -> str | None:
    one, spec = fleet.series[slot], fleet.spec
    if state == LIVE:
        return None
    if state in (SILENT, ENDED):
        ended = " Its sender marked it stale." if one["ended"] else ""
        return f"A sample. None has come for {_duration(now - one['seen_at'])}.{ended}"
    if state == TRAINING:
        return "A worker to train its model."
    needed = max(spec.min_history - int(one["rows"] - one["tried_rows"]), 1)
    failure = fleet.chunks[slot // CHUNK].failures.get(int(one["serial"]))
    before = f" Training has failed: {failure}" if failure else ""
    pace = max(spec.step_seconds, one["interval"])
    return f"{needed} more rows, about {_duration(needed * pace)}.{before}"


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def chart(rows: Records, step: float) -> dict[str, Any]:
    names = ("y", "expected", "yhat", "lower", "upper", "alert", "muted")
    return {
        "time": moments(rows["index"] * step),
        "anomaly_score": rows["score"].copy(),
        "severity": np.array(SEVERITIES, object)[rows["severity"]].tolist(),
        **{name: rows[name].copy() for name in names},
    }


def page(items: list[Item], paging: Paging) -> Page[Item]:
    return paging.page_of(items[paging.window], len(items))


def read_fleet(fleet: Fleet, rules: Sequence[Rule]) -> Readings:
    now, spec = time.time(), fleet.spec
    silent, ended, _ = presence(fleet.series, spec, now, fleet.outage)
    slots = np.flatnonzero((fleet.series["serial"] > 0) & ~ended)

    def column(name: str) -> Records:
        return np.asarray(fleet.series[name][slots])

    # The last thing that a stopped series said must not pass for the present.
    running = ~(silent[slots] | column("ended"))
    live = running & (column("version") > 0)
    severity = np.where(live, column("severity"), np.nan)
    keys, alerting = fleet.keys[slots].tolist(), np.flatnonzero(severity > 0)
    for place, one in zip(alerting.tolist(), fleet.series.take(slots[alerting]), strict=True):
        incident = incident_id(fleet, int(slots[place]), int(one["serial"]), one["run"].item())
        keys.append(incident_key(keys[place], incident, one["reason"]))
        severity[place] *= not _is_muted(fleet, slots[place], rules)
    sampled_at = np.where(column("samples") > 0, column("sample_time"), column("seen_at"))
    outputs = {
        **{out: np.where(running, column(name), np.nan) for name, out in _PUBLISHED.items()},
        "alert": np.minimum(severity, 1),
        "severity": severity,
        "incident_info": np.append(np.full(len(slots), np.nan), np.ones(len(alerting))),
        "last_sample_age_seconds": np.round(np.maximum(now - sampled_at, 0), 3),
        "silent": silent[slots],
    }
    for place in np.flatnonzero(silent[slots]).tolist() if rules else ():
        outputs["silent"][place] = not _is_muted(fleet, slots[place], rules)
    if spec.threshold is not None:
        left = outputs["time_to_threshold_seconds"] = np.full(len(slots), np.nan)
        streams = fleet.streams[slots[live]].tolist()
        left[live] = time_to_threshold(streams, spec.threshold, spec.approach).seconds
        for place in np.flatnonzero(np.isfinite(left)).tolist() if rules else ():
            left[place] = np.nan if _is_muted(fleet, slots[place], rules) else left[place]
    return Readings.of({"watch": spec.name}, keys, outputs)
