"""The upkeep of fleets: snapshots, dropping series, ordering trainings and taking in their results.

Every replica plans it from its own memory. A chore checks again under the watch's lock, so what
one replica has done another skips.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from adesn.core import Model
from adesn.service.base.settings import Settings
from adesn.service.jobs.schemas import UNFINISHED
from adesn.service.jobs.store import Jobs, QueueFull, withdraw
from adesn.service.jobs.tables import jobs
from adesn.service.storage.database import Database, Sql
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state import journal
from adesn.service.watches.state.alignment import Records
from adesn.service.watches.state.fleet import CHUNK, Fleet, span
from adesn.service.watches.state.fleets import Fleets
from adesn.service.watches.store import report
from adesn.service.watches.tables import trainings
from adesn.service.watches.upkeep import changes
from adesn.service.watches.upkeep.result import JOB_KIND, TrainingResult

# These bound the log, the rows that wait in memory, and the time that a restart takes.
UNSAVED_SAMPLES_A_SERIES = 24
UNSAVED_SECONDS = 900
# Enough to keep a worker busy, and few enough that a user's job is never far back in the queue.
JOBS_A_WORKER = 2
FAILED_JOB_PAUSE_SECONDS = 300
# After an outage of ADESN's own, senders get this long to show that their series still exist.
GRACE_SECONDS = 600
SLICE_SECONDS = 0.05
# Planning looks at every series, so a large fleet gets it less often.
PLANNING_SHARE = 0.02


def wants_training(series: Records, spec: WatchSpec, backfills: bool, now: float) -> Records:
    """Which series want a backfill, a first model or a challenger."""
    fresh = series["rows"] - series["tried_rows"]
    wanted = (fresh >= spec.min_history) & (series["version"] == 0)
    if backfills:
        wanted |= ~series["backfilled"] & (series["samples"] > 0)
    if spec.retrain_seconds is not None:
        # A young model has seen little, so it is challenged whenever its history has doubled.
        doubled = (fresh >= series["tried_rows"]) & (series["tried_rows"] < spec.history)
        scheduled = series["tried_at"] < now - spec.retrain_seconds
        wanted |= (fresh >= spec.min_history) & (doubled | scheduled | series["drifting"])
    due: Records = wanted & (series["retry_at"] <= now)
    return due


class Tending:
    def __init__(self, database: Database, fleets: Fleets, queue: Jobs, settings: Settings) -> None:
        self._database = database
        self._fleets = fleets
        self._backfills = settings.prometheus_url is not None
        self._jobs = queue
        self._chores: deque[Callable[[], None]] = deque()
        self._up_since = time.time()
        self._plan_at = 0.0

    def work(self) -> bool:
        """Do a slice of the upkeep. Return whether more is waiting."""
        try:
            self._fleets.refresh()
            began = time.monotonic()
            if not self._chores and self._fleets.by_key and began >= self._plan_at:
                spent = time.thread_time()
                self._plan()
                self._plan_at = began + (time.thread_time() - spent) / PLANNING_SHARE
            deadline = time.monotonic() + SLICE_SECONDS
            while self._chores and time.monotonic() < deadline:
                self._chores.popleft()()
        except Exception:
            self._chores.clear()
            self._up_since = time.time()
            raise
        return bool(self._chores)

    def _plan(self) -> None:
        fleets, now = self._fleets.sound(), time.time()
        with self._database.read() as connection:
            orders = connection.execute(_orders()).all()
        room = JOBS_A_WORKER * max(len(self._jobs.live_workers()), 1)
        room -= sum(order.state in UNFINISHED for order in orders)
        busy = {(order.watch, order.chunk) for order in orders}
        wanted = sorted(each for fleet in fleets for each in self._wanted(fleet, now))
        chosen = [(key, chunk) for *_, key, chunk in wanted if (key, chunk) not in busy]
        self._chores += [partial(self._order, *each) for each in chosen[: max(room, 0)]]
        for order in orders:
            if order.state not in UNFINISHED:
                self._chores.append(partial(self._collect, order.watch, order.chunk))
        for fleet in fleets:
            for number in self._untidy(fleet):
                self._chores.append(partial(self._save, fleet.key, number, fleet.seq))

    def _wanted(self, fleet: Fleet, now: float) -> Iterator[tuple[bool, int, int, int]]:
        """Chunks that want training, to be sorted: first models first, then small watches."""
        due = wants_training(fleet.series, fleet.spec, self._backfills, now)
        if due.any():
            first = _by_chunk(due & (fleet.series["version"] == 0))
            for chunk in np.flatnonzero(_by_chunk(due)).tolist():
                yield not first[chunk], len(fleet.slots), fleet.key, chunk

    def _untidy(self, fleet: Fleet) -> list[int]:
        """Chunks that are due a snapshot."""
        series, old = fleet.series, time.monotonic() - UNSAVED_SECONDS
        used = series["serial"] > 0
        gone = used & (series["seen_at"] < self._drop_before(fleet))
        changed = _by_chunk(gone | changes.mistaken_for_counters(series)).tolist()
        counts = used.reshape(-1, CHUNK).sum(axis=1).tolist()
        unsaved = [chunk.unsaved_samples for chunk in fleet.chunks]
        # Saving only the fullest, until the rest fit, spreads the chunks' turns evenly over time.
        excess = sum(unsaved) - UNSAVED_SAMPLES_A_SERIES * len(fleet.slots)
        due = []
        for number in sorted(range(len(unsaved)), key=unsaved.__getitem__, reverse=True):
            chunk = fleet.chunks[number]
            stale = chunk.first_unsaved and chunk.unsaved_since < old
            edited = counts[number] and chunk.revision != fleet.revision
            if excess > 0 or stale or edited or changed[number]:
                due.append(number)
                excess -= unsaved[number]
        return due

    def _drop_before(self, fleet: Fleet) -> float:
        now, after = time.time(), fleet.spec.drop_after
        return now - after if now - self._up_since > min(after, GRACE_SECONDS) else 0

    def _save(self, key: int, number: int, planned_at: int) -> None:
        with self._locked(key, number) as locked:
            if locked and locked.fleet.chunks[number].saved_seq <= planned_at:
                locked.snapshot(self._drop_before(locked.fleet))

    def _order(self, key: int, number: int) -> None:
        with self._locked(key, number) as locked:
            if not locked or locked.connection.execute(_orders().where(*_of(key, number))).first():
                return
            fleet, now = locked.fleet, time.time()
            due = wants_training(fleet.series[span(number)], fleet.spec, self._backfills, now)
            if due.any():
                try:
                    job = self._jobs.submit(JOB_KIND, {}, within=locked.connection).id
                except QueueFull:
                    return  # The series still want it at the next planning.
                locked.snapshot(self._drop_before(fleet))
                slots = (np.flatnonzero(due) + number * CHUNK).tolist()
                locked.connection.execute(
                    trainings.insert().values(watch=key, chunk=number, job=job, slots=slots)
                )

    def _collect(self, key: int, number: int) -> None:
        ended = _orders().add_columns(trainings.c.slots, trainings.c.result, jobs.c.error)
        with self._locked(key, number) as locked:
            order = locked and locked.connection.execute(ended.where(*_of(key, number))).first()
            if not locked or not order or order.state in UNFINISHED:
                return
            fleet, connection, problem = locked.fleet, locked.connection, None
            locked.changed = True
            if order.result is None:
                problem = f"Job {order.job} did not finish. {order.error or 'It was cancelled.'}"
                fleet.series["retry_at"][order.slots] = time.time() + FAILED_JOB_PAUSE_SECONDS
            else:
                changes.fit_to_spec(fleet, number)
                locked.new_models = changes.install(
                    Sql.within(connection), fleet, number, TrainingResult.load(order.result)
                )
                # A fleet's thousands of jobs would bury those that people made.
                withdraw(connection, [order.job])
            report(connection, key, "training", problem)
            connection.execute(trainings.delete().where(*_of(key, number)))
            locked.snapshot(self._drop_before(fleet))

    @contextmanager
    def _locked(self, key: int, number: int) -> Iterator["_LockedChunk | None"]:
        fleet, locked = self._fleets.by_key.get(key), None
        if fleet is None or key in self._fleets.damaged:
            yield None
            return
        try:
            with self._database.write() as connection:
                if journal.lock(Sql.within(connection), fleet):
                    locked = _LockedChunk(connection, fleet, number)
                yield locked
        except BaseException:
            if locked and locked.changed:
                self._fleets.forget(fleet)
            raise
        if locked and locked.seq:
            fleet.chunks[number].mark_saved(locked.seq)
            fleet.seq = locked.seq


class _LockedChunk:
    """One chunk, while this process holds its watch's lock."""

    def __init__(self, connection: sa.Connection, fleet: Fleet, number: int) -> None:
        self.connection = connection
        self.fleet = fleet
        self._number = number
        self.seq = 0
        self.new_models: dict[int, Model] = {}
        # Whether memory is ahead of the database, and so worthless unless the commit succeeds.
        self.changed = False

    def snapshot(self, drop_before: float) -> None:
        fleet, number = self.fleet, self._number
        serials = fleet.series["serial"][span(number)]
        before, edited = serials.copy(), fleet.chunks[number].revision != fleet.revision
        changed, self.changed = self.changed, True
        changes.fit_to_spec(fleet, number)
        changes.review(fleet, number, drop_before)
        self.changed = changed or edited or bool((serials != before).any())
        self.seq = journal.save(Sql.within(self.connection), fleet, number, self.new_models)


def _orders() -> sa.Select[*tuple[int, int, str, str | None]]:
    """Trainings that were ordered. The state is None if the job has been deleted."""
    columns = (trainings.c.watch, trainings.c.chunk, trainings.c.job, jobs.c.state)
    return sa.select(*columns).outerjoin(jobs, jobs.c.id == trainings.c.job)


def _of(key: int, chunk: int) -> tuple[sa.ColumnElement[bool], ...]:
    return trainings.c.watch == key, trainings.c.chunk == chunk


def _by_chunk(flags: Records) -> NDArray[np.bool_]:
    return np.asarray(flags.reshape(-1, CHUNK).any(axis=1))
