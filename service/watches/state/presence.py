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
]

DAY = 86_400
LEAST_PATIENCE = 120
FIRST_PATIENCE = 900  # For a second sample, since no interval is known.
OVERLAP_SECONDS = 600  # For which an instance and its successor may both run.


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


def presence(series: Records, spec: WatchSpec, now: float) -> Presence:
    used, delta = series["serial"] > 0, series["kind"] == Kind.DELTA
    quiet, allowed = now - _heard_at(series), patience(series, spec)
    stopped = used & (quiet > allowed)
    # A delta is taken for idle sooner than that, and must not go to zero if it was replaced.
    missed = stopped | (used & (series["ended"] | (delta & (quiet > 2 * spec.step_seconds))))
    replaced = used & series["unmatched"]
    if missed.any():
        replaced |= _superseded(series, used, missed, spec.step_seconds)
    given_up = used & (quiet > np.maximum(DAY, 7 * allowed))
    ended = replaced | given_up
    return Presence(stopped & ~ended & (series["ended"] | ~delta), ended, replaced)


def expired(series: Records, spec: WatchSpec, now: float) -> NDArray[np.bool_]:
    """Which series are to be deleted."""
    quiet = np.where(series["serial"] > 0, now - _heard_at(series), 0)
    if spec.drop_after_seconds:
        return np.asarray(quiet > spec.drop_after_seconds)
    old = quiet > max(ENDED_SECONDS, 20 * spec.step_seconds)
    if old.any():
        old &= presence(series, spec, now).replaced | (quiet > SILENT_SECONDS)
    return np.asarray(old)


def _heard_at(series: Records) -> Any:
    return np.maximum(series["seen_at"], series["heard_at"])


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
