"""The upkeep of fleets: snapshots, dropping series, ordering trainings and taking in their results.

Every replica plans it from its own memory. A chore checks again under the watch's lock, so what
one replica has done another skips.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
import structlog
from numpy.typing import NDArray

from adesn.core.numeric.errors import FormatError
from adesn.service.base.errors import Unavailable
from adesn.service.base.settings import Settings
from adesn.service.incidents.mutes import Mutes
from adesn.service.jobs.schemas import UNFINISHED
from adesn.service.jobs.store import Jobs, QueueFull, withdraw
from adesn.service.jobs.tables import jobs
from adesn.service.storage.database import Database
from adesn.service.watches.intake.ingestion import Ingestion, overdue
from adesn.service.watches.rows.records import Records
from adesn.service.watches.spec import ENDED_SECONDS
from adesn.service.watches.state.fleet import CHUNK, Fleet, span
from adesn.service.watches.state.fleets import Fleets
from adesn.service.watches.state.presence import expired
from adesn.service.watches.store import report
from adesn.service.watches.tables import trainings
from adesn.service.watches.upkeep import changes
from adesn.service.watches.upkeep.heirs import find_heirs, inherit
from adesn.service.watches.upkeep.result import JOB_KIND, TrainingResult
from adesn.service.watches.upkeep.saving import Saving
from adesn.service.watches.upkeep.wants import wants_training

log = structlog.get_logger(__name__)

# These bound the log, the rows that wait in memory, and the time that a restart takes.
UNSAVED_SAMPLES_A_SERIES = 24
UNSAVED_SECONDS = 900
# Enough to keep a worker busy, and few enough that a user's job is never far back in the queue.
JOBS_A_WORKER = 2
FAILED_JOB_PAUSE_SECONDS = 300
# After an outage of ADESN's own, senders get this long to show that their series still exist.
GRACE_SECONDS = 600
FAILED_CHORE_PAUSE_SECONDS = 30
SLICE_SECONDS = 0.05
EDITED_AT_ONCE = 100  # chunks
# Planning looks at every series, so a large fleet gets it less often.
PLANNING_SHARE = 0.02
# Likewise for storing incidents, when thousands change with every step.
RECORDING_SHARE = 0.1


_TICKS, _INCIDENTS = -1, -2


class _Chore(NamedTuple):
    watch: int
    chunk: int  # Or one of these two, for the whole watch.
    do: Callable[[Fleet, int], object]


class Tending:
    def __init__(
        self,
        database: Database,
        fleets: Fleets,
        ingestion: Ingestion,
        queue: Jobs,
        mutes: Mutes,
        settings: Settings,
    ) -> None:
        self._database = database
        self._fleets = fleets
        self._ingestion = ingestion
        self._settings = settings
        self._jobs = queue
        self._mutes = mutes
        self._saving = Saving(database, fleets, ingestion, mutes)
        self._record_at = 0.0
        self._chores: deque[_Chore] = deque()
        self._plan_at = 0.0
        # By watch and chunk: why its last chore failed, and when to try again.
        self._failed: dict[tuple[int, int], tuple[str, float]] = {}

    def work(self) -> bool:
        """Do a slice of the upkeep. Return whether more is waiting."""
        try:
            self._fleets.refresh()
            began = time.monotonic()
            if not self._chores and self._fleets.by_key and began >= self._plan_at:
                spent = time.thread_time()
                self._plan()
                self._plan_at = began + (time.thread_time() - spent) / PLANNING_SHARE
            if began >= self._record_at:
                self.record()
            deadline = time.monotonic() + SLICE_SECONDS
            while self._chores and time.monotonic() < deadline:
                self._do(self._chores.popleft())
        except Exception:
            self._chores.clear()
            self._ingestion.listening_since = time.time()
            self._fleets.note_outage()
            raise
        return bool(self._chores)

    @property
    def _backfills(self) -> bool:
        return self._settings.prometheus_url is not None

    def problem(self, key: int) -> str | None:
        return next((why for (watch, _), (why, _) in self._failed.items() if watch == key), None)

    def record(self) -> None:
        """Bring the incident store level with the fleets."""
        began = time.monotonic()
        for fleet in self._fleets.sound():
            if self._saving.is_behind(fleet):
                self._do(_Chore(fleet.key, _INCIDENTS, lambda own, _: self._saving.record(own)))
        self._record_at = began + (time.monotonic() - began) / RECORDING_SHARE

    def apply_edits(self, fleet: Fleet) -> None:
        """Do now for some chunks, first those that alert, what planning would do for all."""
        order = np.argsort(_by_chunk(fleet.series["alert"]) == 0, kind="stable")
        used = _by_chunk(fleet.series["serial"] > 0)[order] > 0
        for number in order[used][:EDITED_AT_ONCE].tolist():
            self._do(_Chore(fleet.key, number, partial(self._save, planned_at=fleet.seq)))

    def delete_series(self, fleet: Fleet, slot: int) -> None:
        serial = fleet.series["serial"][slot]
        with self._saving.locked(fleet, slot // CHUNK) as locked:
            if not locked:
                raise Unavailable("Another server holds the watch. Try again shortly.")
            locked.snapshot([slot] if fleet.series["serial"][slot] == serial else [])

    def _do(self, chore: _Chore) -> None:
        """A chore that fails holds up only its own chunk."""
        place, fleet = (chore.watch, chore.chunk), self._fleets.by_key.get(chore.watch)
        if fleet is None or self._failed.get(place, ("", 0))[1] > time.monotonic():
            return
        try:
            chore.do(fleet, chore.chunk)
            self._failed.pop(place, None)
        except Unavailable:
            raise
        except Exception as error:
            log.exception("a watch's upkeep failed", watch=fleet.spec.name, chunk=chore.chunk)
            why = error if isinstance(error, FormatError) else "The server's log says why."
            problem = f"Some series cannot be saved or trained. {why}"
            self._failed[place] = problem, time.monotonic() + FAILED_CHORE_PAUSE_SECONDS

    def _plan(self) -> None:
        fleets, now, chores = self._fleets.sound(), time.time(), self._chores
        for fleet in fleets:
            if fleet.key in self._fleets.blocked or len(overdue(fleet, now)):
                chores.append(_Chore(fleet.key, _TICKS, lambda own, _: self._ingestion.tick(own)))
            for number in sorted({slot // CHUNK for slot in find_heirs(fleet)}):
                chores.append(_Chore(fleet.key, number, self._inherit))
        with self._database.read() as connection:
            orders = connection.execute(_orders()).all()
        room = JOBS_A_WORKER * max(len(self._jobs.live_workers()), 1)
        room -= sum(order.state in UNFINISHED for order in orders)
        busy = {(order.watch, order.chunk) for order in orders}
        busy |= {place for place, (_, at) in self._failed.items() if at > time.monotonic()}
        free = (fleet for fleet in fleets if fleet.key not in self._fleets.blocked)
        wanted = sorted(each for fleet in free for each in self._wanted(fleet, now))
        chosen = [(key, chunk) for *_, key, chunk in wanted if (key, chunk) not in busy]
        chores += [_Chore(*each, self._order) for each in chosen[: max(room, 0)]]
        ended = (order for order in orders if order.state not in UNFINISHED)
        chores += [_Chore(order.watch, order.chunk, self._collect) for order in ended]
        for fleet in fleets:
            save = partial(self._save, planned_at=fleet.seq)
            chores += [_Chore(fleet.key, number, save) for number in self._untidy(fleet)]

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
        changed = _by_chunk(self._expired(fleet)).tolist()
        counts = used.reshape(-1, CHUNK).sum(axis=1).tolist()
        unsaved = [chunk.unsaved_samples for chunk in fleet.chunks]
        # Saving only the fullest, until the rest fit, spreads the chunks' turns evenly over time.
        excess = sum(unsaved) - UNSAVED_SAMPLES_A_SERIES * (
            len(fleet.slots) + len(fleet.groups.members)
        )
        due = []
        for number in sorted(range(len(unsaved)), key=unsaved.__getitem__, reverse=True):
            chunk = fleet.chunks[number]
            stale = chunk.first_unsaved and chunk.unsaved_since < old
            edited = counts[number] and chunk.revision != fleet.revision
            if excess > 0 or stale or edited or changed[number]:
                due.append(number)
                excess -= unsaved[number]
        return due

    def _expired(self, fleet: Fleet) -> NDArray[np.bool_]:
        now, grace = time.time(), min(fleet.spec.drop_after_seconds or np.inf, GRACE_SECONDS)
        if now - self._ingestion.listening_since <= grace:
            return np.zeros(len(fleet.series), bool)
        return expired(fleet.series, fleet.spec, now)

    def _save(self, fleet: Fleet, number: int, planned_at: int) -> None:
        with self._saving.locked(fleet, number) as locked:
            if locked and fleet.chunks[number].saved_seq <= planned_at:
                slots = fleet.used(number)
                # Most chunks have no series so old, and finding out more looks at the whole fleet.
                age = time.time() - fleet.series["seen_at"][slots]
                if (age > min(fleet.spec.drop_after_seconds or np.inf, ENDED_SECONDS)).any():
                    locked.snapshot(slots[self._expired(fleet)[slots]].tolist())
                else:
                    locked.snapshot()

    def _inherit(self, fleet: Fleet, number: int) -> None:
        with self._saving.locked(fleet, number) as locked:
            if locked:
                locked.changed, rules = True, self._mutes.rules(locked.sql)
                locked.new_models = inherit(locked.sql, fleet, number, rules, locked.lost)
                locked.snapshot()

    def _order(self, fleet: Fleet, number: int) -> None:
        own = _orders().where(*_of(fleet.key, number))
        with self._saving.locked(fleet, number) as locked:
            if not locked or locked.connection.execute(own).first():
                return
            due = wants_training(
                fleet.series[span(number)], fleet.spec, self._backfills, time.time()
            )
            if due.any():
                try:
                    job = self._jobs.submit(JOB_KIND, {}, within=locked.connection).id
                except QueueFull:
                    return  # The series still want it at the next planning.
                locked.snapshot()
                slots = (np.flatnonzero(due) + number * CHUNK).tolist()
                locked.connection.execute(
                    trainings.insert().values(watch=fleet.key, chunk=number, job=job, slots=slots)
                )

    def _collect(self, fleet: Fleet, number: int) -> None:
        own = _of(fleet.key, number)
        ended = _orders().add_columns(trainings.c.slots, trainings.c.result, jobs.c.error)
        with self._saving.locked(fleet, number) as locked:
            order = locked and locked.connection.execute(ended.where(*own)).first()
            if not locked or not order or order.state in UNFINISHED:
                return
            connection, problem, result = locked.connection, None, None
            try:
                result = order.result and TrainingResult.load(order.result)
            except FormatError as error:
                problem = f"The result of job {order.job} cannot be read. {error}"
            locked.changed = True
            if result:
                changes.fit_to_spec(fleet, number)
                locked.new_models = changes.install(locked.sql, fleet, number, result, locked.lost)
                # A fleet's thousands of jobs would bury those that people made.
                withdraw(connection, [order.job])
            else:
                why = order.error or "It was cancelled."
                problem = problem or f"Job {order.job} did not finish. {why}"
                fleet.series["retry_at"][order.slots] = time.time() + FAILED_JOB_PAUSE_SECONDS
            report(connection, fleet.key, "training", problem)
            connection.execute(trainings.delete().where(*own))
            locked.snapshot()


def _orders() -> sa.Select[*tuple[int, int, str, str | None]]:
    """Trainings that were ordered. The state is None if the job has been deleted."""
    columns = (trainings.c.watch, trainings.c.chunk, trainings.c.job, jobs.c.state)
    return sa.select(*columns).outerjoin(jobs, jobs.c.id == trainings.c.job)


def _of(key: int, chunk: int) -> tuple[sa.ColumnElement[bool], ...]:
    return trainings.c.watch == key, trainings.c.chunk == chunk


def _by_chunk(flags: Records) -> NDArray[np.bool_]:
    return np.asarray(flags.reshape(-1, CHUNK).any(axis=1))
