"""The one way that rows reach sessions, whatever the transport.

Each transaction locks its sessions' records, and brings any state that another replica has moved
up to date before it adds rows. So memory is only ever a cache, and any replica can take any step.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from adesn.service.errors import ServiceError, TooLarge
from adesn.service.health.metrics import Metrics
from adesn.service.models.store import Models
from adesn.service.sessions import journal
from adesn.service.sessions.journal import Live
from adesn.service.sessions.rows import count_rows
from adesn.service.sessions.schemas import AddressedStep, StepRequest, StepsRequest
from adesn.service.sessions.turn import Answer, Outcome, Turn
from adesn.service.settings import Settings
from adesn.service.storage.database import Database, Sql
from adesn.service.storage.group_commit import GroupCommit

# The cache's room for each of `cached_sessions`. One target takes about 10 KB, and 64 a megabyte.
BYTES_A_SESSION = 16 * 2**10


class _Work(NamedTuple):
    sessions: Sequence[str]
    apply: Callable[[Turn], Any]


class Stepper:
    def __init__(
        self,
        database: Database,
        models: Models,
        metrics: Metrics,
        settings: Settings,
        warm: asyncio.Event,
    ) -> None:
        self._database = database
        self._models = models
        self._metrics = metrics
        self._limits = settings.limits
        self._warm = warm
        # Least recently used first. Only `write` and `discard` change it or the state in it.
        self._cache: OrderedDict[str, Live] = OrderedDict()
        self._cached_bytes = 0
        self._commits = GroupCommit(
            database, self, most_waiting=self._limits.waiting_requests, fsync=settings.fsync_steps
        )
        metrics.cached_sessions.set_function(lambda: len(self._cache))

    async def prepare(self, session_ids: Iterable[str]) -> None:
        """Fetch what cold sessions need, so that a slow file store holds up no other session."""
        cold = [each for each in session_ids if each not in self._cache]
        if cold:
            await self._warm.wait()
            await asyncio.to_thread(self._fetch_models, cold)

    def step(self, session_id: str, request: StepRequest) -> asyncio.Future[Answer]:
        work = _Work((session_id,), lambda turn: turn.step(session_id, request))
        return self._commits.submit(work, rows=1)

    def steps(self, session_id: str, request: StepsRequest) -> asyncio.Future[Answer]:
        rows = count_rows(request)
        if rows > self._limits.batch_rows:
            limit = self._limits.batch_rows
            raise TooLarge(f"The batch has {rows:,} rows; the limit is {limit:,}. Split it.")
        work = _Work((session_id,), lambda turn: turn.steps(session_id, request, rows))
        return self._commits.submit(work, rows)

    def step_each(self, steps: Sequence[AddressedStep]) -> asyncio.Future[list[Outcome]]:
        ids = [each.session for each in steps]
        work = _Work(ids, lambda turn: list(map(turn.step, ids, steps)))
        return self._commits.submit(work, len(steps))

    async def drop_idle(self) -> None:
        if self._cache:
            await self._commits.submit(_Work((), lambda _: None), rows=0)

    async def close(self) -> None:
        await self._commits.close()

    def write(self, sql: Sql, group: Sequence[_Work]) -> list[Any]:
        lives = self._lock(sql, {each for work in group for each in work.sessions})
        turn = Turn(sql, lives, self._limits)
        results = [work.apply(turn) for work in group]
        turn.finish()
        self._metrics.rows.inc(turn.rows)
        self._evict()
        return results

    def discard(self, group: Sequence[_Work]) -> None:
        for work in group:
            for session_id in work.sessions:
                self._forget(session_id)

    def _lock(self, sql: Sql, ids: set[str]) -> dict[str, Live | ServiceError]:
        """Each session's current state, or why it cannot be had."""
        lives: dict[str, Live | ServiceError] = {}
        cache, now, era = self._cache, time.monotonic(), sql.era()
        doubtful = []
        for session_id in ids:
            live = cache.get(session_id)
            if live is not None and live.checked is era:
                cache.move_to_end(session_id)
                live.used_at = now
                lives[session_id] = live
            else:
                doubtful.append(session_id)
        if not doubtful:
            return lives
        # Locking in one order everywhere rules out deadlock between replicas.
        query = "SELECT id, lineage, seq FROM sessions WHERE {} ORDER BY key" + sql.for_update
        for session_id, lineage, seq in sql.rows_among(query, "id", doubtful):
            try:
                live = self._current(sql, session_id, lineage, seq)
                live.used_at, live.checked = now, era
                lives[session_id] = live
            except ServiceError as error:
                lives[session_id] = error
        for session_id in ids - lives.keys():
            self._forget(session_id)
            lives[session_id] = journal.missing(session_id)
        return lives

    def _current(self, sql: Sql, session_id: str, lineage: int, seq: int) -> Live:
        live = self._cache.get(session_id)
        if (
            live
            and live.lineage == lineage
            and (live.seq == seq or journal.catch_up(sql, live, seq))
        ):
            self._cache.move_to_end(session_id)
            return live
        self._forget(session_id)
        live = self._cache[session_id] = journal.load(sql, self._models, session_id)
        self._cached_bytes += live.stream.state.nbytes
        return live

    def _forget(self, session_id: str) -> None:
        if live := self._cache.pop(session_id, None):
            self._cached_bytes -= live.stream.state.nbytes

    def _evict(self) -> None:
        cache, cutoff = self._cache, time.monotonic() - self._limits.idle_seconds
        most = self._limits.cached_sessions
        while cache and (
            len(cache) > most
            or (self._cached_bytes > most * BYTES_A_SESSION and len(cache) > 1)
            or next(iter(cache.values())).used_at < cutoff
        ):
            self._forget(next(iter(cache)))

    def _fetch_models(self, ids: list[str]) -> None:
        with self._database.read() as connection:
            files = journal.model_files(Sql.within(connection), ids)
        for file in files:
            with suppress(ServiceError):  # It is raised again for the sessions that it concerns.
                self._models.load(file)
