"""Which series that have stopped are *silent*, which is a fault, and which have merely *ended*.

A series comes from an *instance* of a *service*, both told by its labels. It has ended if its
instance goes on without it, if a new instance has taken its instance's place, or if it came from a
pod that was marked stale while the service goes on.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adesn.service.metrics.samples import Kind
from adesn.service.watches.rows.records import Records
from adesn.service.watches.spec import ENDED_SECONDS, SILENT_SECONDS, WatchSpec

PRESENCE_FIELDS: list[Any] = [
    *[(name, "u8") for name in ("service", "instance", "metric", "kin")],  # As in `Kinship`.
    ("passing", "?"),
    ("unmatched", "?"),  # The selector has changed, and leaves it out.
    # When a change of the selector last left it out or took it back, or may have, for an aggregate.
    ("reselected_at", "f8"),
]
# A series that has been turned away.
NEWCOMER = np.dtype(
    [("service", "u8"), ("instance", "u8"), ("first_time", "f8"), ("sample_time", "f8")]
)
# All that tells whether a series was superseded.
_LIFE = np.dtype([*NEWCOMER.descr, ("interval", "f4"), ("ended", "?"), ("passing", "?")])

DAY = 86_400
LEAST_PATIENCE = 120
FIRST_PATIENCE = 900  # For a second sample, since no interval is known.
OVERLAP_SECONDS = 600  # For which an instance and its successor may both run.
LEFT_OUT_SECONDS = 6 * 3600  # For which a series keeps its slot, in case the selector is a slip.


class Outage(NamedTuple):
    """The latest stretch in which the server may have been unable to take samples."""

    since: float = 0.0
    until: float = 0.0


NO_OUTAGE = Outage()


class Presence(NamedTuple):
    """By slot. A series that has been silent for a day is `ended` too, but not `replaced`."""

    silent: NDArray[np.bool_]
    ended: NDArray[np.bool_]
    replaced: NDArray[np.bool_]


def patience(series: Records, spec: WatchSpec) -> Any:
    """The time without a sample after which each series has stopped."""
    if spec.silent_after_seconds:
        return spec.silent_after_seconds
    least = np.where(series["samples"] < 2, FIRST_PATIENCE, LEAST_PATIENCE)
    pace = np.maximum(np.maximum(series["interval"], series["lull"]), spec.step_seconds)
    return np.maximum(3 * pace, least)


def presence(series: Records, spec: WatchSpec, now: float, outage: Outage = NO_OUTAGE) -> Presence:
    used, missed = series["serial"] > 0, _missed(series, spec, now)
    replaced = used & _left_out(series, spec, now)
    if missed.any():
        replaced |= _superseded(series, used, missed, spec.step_seconds)
    given_up = used & (now - _heard_at(series) > np.maximum(DAY, 7 * patience(series, spec)))
    ended, may_idle = replaced | given_up, (series["kind"] == Kind.DELTA) & ~series["ended"]
    return Presence(_stopped(series, spec, now, outage) & ~ended & ~may_idle, ended, replaced)


def giving_way(
    series: Records, newcomers: Records, spec: WatchSpec, now: float, outage: Outage
) -> NDArray[np.bool_]:
    """Which series of a full watch may be erased: those that would have ended, were there room.

    Each must also have stopped, since a stale marker may stand for one failed scrape.
    """
    stopped = _stopped(series, spec, now, outage)
    if not stopped.any():
        return stopped
    lives, count = np.zeros(len(series) + len(newcomers), _LIFE), len(series)
    for name in _LIFE.names or ():
        lives[name][:count] = series[name]
    for name in NEWCOMER.names or ():
        lives[name][count:] = newcomers[name]
    new = np.ones(len(newcomers), bool)
    used, missed = np.append(series["serial"] > 0, new), np.append(_missed(series, spec, now), ~new)
    ended = _superseded(lives, used, missed, spec.step_seconds)[:count]
    ended |= presence(series, spec, now).ended
    waited = now - np.maximum(_heard_at(series), series["reselected_at"]) > LEFT_OUT_SECONDS
    return np.asarray(stopped & np.where(_left_out(series, spec, now), waited, ended))


def expired(series: Records, spec: WatchSpec, now: float) -> NDArray[np.bool_]:
    """Which series are to be deleted."""
    since = np.maximum(_heard_at(series), series["reselected_at"])
    quiet = np.where(series["serial"] > 0, now - since, 0)
    if spec.drop_after_seconds:
        return np.asarray(quiet > spec.drop_after_seconds)
    old = quiet > max(ENDED_SECONDS, 20 * spec.step_seconds)
    if old.any():
        old &= presence(series, spec, now).replaced | (quiet > SILENT_SECONDS)
    return np.asarray(old)


def _heard_at(series: Records) -> Any:
    return np.maximum(series["seen_at"], series["heard_at"])


def _missed(series: Records, spec: WatchSpec, now: float) -> NDArray[np.bool_]:
    quiet, delta = now - _heard_at(series), series["kind"] == Kind.DELTA
    # A delta is taken for idle before it has stopped, and must not go to zero if it was replaced.
    idle = delta & (quiet > 2 * spec.step_seconds)
    late = series["ended"] | idle | (quiet > patience(series, spec))
    return np.asarray((series["serial"] > 0) & late)


def _stopped(series: Records, spec: WatchSpec, now: float, outage: Outage) -> NDArray[np.bool_]:
    """Which have sent nothing for their patience, at a time when it would have been taken."""
    heard, allowed = np.maximum(_heard_at(series), series["reselected_at"]), patience(series, spec)
    before, after = outage.since - heard, now - np.maximum(heard, outage.until)
    return np.asarray((series["serial"] > 0) & (np.maximum(before, after) > allowed))


def _left_out(series: Records, spec: WatchSpec, now: float) -> NDArray[np.bool_]:
    """An aggregate may lack the labels that would tell, but then it stops with the change."""
    if not spec.aggregate:
        return np.asarray(series["unmatched"])
    seen_at, changed_at = _heard_at(series), series["reselected_at"]
    with_change = (changed_at > 0) & (seen_at < changed_at + patience(series, spec))
    return np.asarray(series["unmatched"] | (with_change & _stopped(series, spec, now, NO_OUTAGE)))


def _superseded(
    series: Records, used: NDArray[np.bool_], missed: NDArray[np.bool_], step: float
) -> NDArray[np.bool_]:
    slots = np.flatnonzero(used & np.isin(series["service"], series["service"][missed]))
    fields = {name: series[name][slots] for name in ("ended", "passing", "sample_time")}
    running, last = ~missed[slots], fields["sample_time"]
    # A whole service that dies has all of its series marked stale within an interval.
    outlived_by = last + 1.5 * np.maximum(series["interval"][slots], step)

    def survives(name: str) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        group = np.unique(series[name][slots], return_inverse=True)[1]
        goes_on = _highest(group, np.where(running, np.inf, last))[group] > outlived_by
        return group, goes_on

    (service, service_goes_on), (instance, instance_goes_on) = map(
        survives, ("service", "instance")
    )
    marked = fields["ended"] & (instance_goes_on | (fields["passing"] & service_goes_on))
    succeeded = _succeeded(
        _highest(instance, service.astype(float)),
        -_highest(instance, -np.nan_to_num(series["first_time"][slots])),
        _highest(instance, last),
        _highest(instance, running.astype(float)) > 0,
        step,
    )
    found = np.zeros(len(series), bool)
    found[slots] = ~running & (marked | succeeded[instance])
    return found


def _highest(group: NDArray[np.intp], values: NDArray[np.float64]) -> NDArray[np.float64]:
    highest = np.full(group.max() + 1, -np.inf)
    np.maximum.at(highest, group, values)
    return highest


def _succeeded(
    service: Records, first: Records, last: Records, running: Records, step: float
) -> NDArray[np.bool_]:
    """By instance. Each new one stands in for one that stopped at about its start, or before."""
    earliest = np.maximum(last - OVERLAP_SECONDS, (first + last) / 2 + step / 4)
    # Going through each service in order of time, a start takes one of the vacancies so far.
    stopped = np.flatnonzero(~running)
    who = np.concatenate([stopped, np.arange(len(first))])
    order = np.lexsort((np.concatenate([earliest[stopped], first]), service[who]))
    succeeded, vacancies, current = np.zeros(len(first), bool), list[int](), None
    for event, one, own in zip(
        order.tolist(), who[order].tolist(), service[who[order]].tolist(), strict=True
    ):
        if own != current:
            vacancies, current = [], own
        if event < len(stopped):
            vacancies.append(one)
        elif vacancies:
            succeeded[vacancies.pop()] = True
    return succeeded
