"""One transaction's worth of steps: apply rows to sessions in memory, and log them."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core import Column, advance
from adesn.core.numeric.memory import Floats
from adesn.core.state.witness import unbroken_end
from adesn.service.base.errors import Damaged, ServiceError
from adesn.service.base.limits import Limits
from adesn.service.incidents import writing
from adesn.service.incidents.mutes import Rule
from adesn.service.sessions import journal
from adesn.service.sessions.answers import many_answers, one_answer
from adesn.service.sessions.form import seal
from adesn.service.sessions.incidents import advance_incidents, muted_rows, trim, windows_of
from adesn.service.sessions.journal import Live
from adesn.service.sessions.lateness import CONVINCING_ROWS, LateRun, Timed, find_new_clock
from adesn.service.sessions.repeats import earlier_rows, match_repeats
from adesn.service.sessions.rows import batch_times, batch_values, checked_time, in_order
from adesn.service.sessions.schemas import StepRequest, StepsRequest
from adesn.service.storage.database import Sql

BLOCK_ROWS = 8
SNAPSHOT_ROWS = 256

Answer = dict[str, Any]
Outcome = Answer | ServiceError

_ACCEPTED, _SCORE, _ALERT = int(Column.ACCEPTED), int(Column.SCORE), int(Column.ALERT)


class StepGroup:
    def __init__(
        self,
        sql: Sql,
        lives: Mapping[str, Live | ServiceError],
        rules: Sequence[Rule],
        limits: Limits,
    ) -> None:
        self.rows = 0
        self._sql = sql
        self._lives = lives
        self._rules = rules
        self._incidents: dict[str, writing.Entry] = {}
        self._limits = limits
        self._now = time.time()
        self._latest = self._now + limits.clock_skew_seconds
        # Single steps waiting to share a kernel call: each one's session and its reply to fill in,
        # and in `_cells` its time and values.
        self._held: dict[int, tuple[Live, Answer]] = {}
        self._cells: list[float | None] = []
        self._shape = (0, 0)
        self._blocks: list[tuple[int, int, bytes]] = []
        self._records: dict[int, tuple[int, int, float, float | None, bool, bytes, int]] = {}

    def step(self, session_id: str, request: StepRequest) -> Outcome:
        """One row. The answer is complete once `finish` has run."""
        live = self._lives[session_id]
        if not isinstance(live, Live):
            return live
        form = live.form
        shape = (form.answer_at, form.width)
        if live.key in self._held or shape != self._shape:
            self._advance_held()
            self._shape = shape
        try:
            values = in_order(form, request.values, None)
            when = math.nan
            repeats = request.seq is not None and request.seq != live.seq + 1
            if repeats or (self._rules and windows_of(live, self._rules)):
                return self._unusual_step(live, request)
            if request.time is not None:
                last = live.stream.last_time
                when = checked_time(form, request.time, last, self._latest)
                if when <= last:
                    return self._unusual_step(live, request)
        except ServiceError as error:
            return error
        reply: Answer = {}
        self._held[live.key] = live, reply
        self._cells.append(when)
        self._cells += values
        return reply

    def steps(self, session_id: str, request: StepsRequest, rows: int) -> Outcome:
        """Many rows of one session. If any is refused, none is applied."""
        live = self._lives[session_id]
        if not isinstance(live, Live):
            return live
        try:
            return many_answers(live.form.targets, *self._apply(live, request, rows))
        except ServiceError as error:
            return error

    def finish(self) -> None:
        self._advance_held()
        self._write()

    def _unusual_step(self, live: Live, request: StepRequest) -> Answer:
        """A repeat, a late row or one that may be muted, which is a batch of one."""
        values = {name: [value] for name, value in request.values.items()}
        batch = StepsRequest.model_construct(values=values, time=[request.time], seq=request.seq)
        [seq], [answer] = (part.tolist() for part in self._apply(live, batch, 1))
        return one_answer(live.form.targets, seq, answer)

    def _apply(
        self, live: Live, request: StepsRequest, rows: int
    ) -> tuple[NDArray[np.int64], Floats]:
        """Each row's `seq` and answer."""
        self._advance_held()
        form, first = live.form, request.seq or live.seq + 1
        values, parts = batch_values(form, request, rows), []
        if first == live.seq + 1:
            times = batch_times(form, request, rows, live.stream.last_time, self._latest)
        else:
            self._write()  # The first copy may be in this very transaction.
            earlier = earlier_rows(self._sql, live, first, rows)
            previous = form.answers(earlier)[0, Column.TIME]
            times = batch_times(form, request, rows, previous, self._latest)
            parts.append(match_repeats(live, first, earlier, values, times))
        done = len(parts[0]) if parts else 0
        if done < rows:
            parts += self._take(live, values[done:], times[done:])
        table = np.vstack(parts)
        return first - 1 + np.cumsum(table[:, _ACCEPTED] != 0), table

    def _take(self, live: Live, values: Floats, times: Floats) -> Iterator[Floats]:
        """Run new rows, and follow the sender's clock wherever it has gone back."""
        edges = [0, *(np.flatnonzero(np.diff(times) <= 0) + 1).tolist(), len(times)]
        done = 0
        for start, end in pairwise(edges):
            if start and end - start < CONVINCING_ROWS:
                continue
            if done < start:
                yield self._run(live, values[done:start], times[done:start])
            done = start
            if (
                at := self._new_clock(live, values[start:end], times[start:end], not start)
            ) is None:
                continue
            if at:
                yield self._run(live, values[start : start + at], times[start : start + at])
            yield self._run(live, values[start + at : end], times[start + at : end], trusted=True)
            done = end
        if done < len(times):
            yield self._run(live, values[done:], times[done:])

    def _new_clock(self, live: Live, values: Floats, times: Floats, leading: bool) -> int | None:
        """Where in some rows with rising times the session's clock must be set back."""
        if live.stream.takes(times[0]):
            return None
        last, skew = live.stream.last_time, self._limits.clock_skew_seconds
        columns = [live.form.columns.index(name) for name in live.form.targets]
        late = Timed(times[times <= last], values[times <= last][:, columns])
        overlaps = leading and times[-1] > last
        if overlaps and not live.late and len(late.times) < CONVINCING_ROWS:
            return None
        live.late = live.late or LateRun()
        # Training data that ends in the future may end in a stray row.
        stray = not live.seq and last > self._now
        return find_new_clock(
            live.late,
            live.stream.model,
            late,
            self._known_rows(live, columns),
            self._now,
            overlaps=overlaps,
            present=(self._now - skew, self._latest) if stray else None,
        )

    def _known_rows(self, live: Live, columns: list[int]) -> Timed:
        """The latest rows, those of training included."""
        self._write()
        form, most = live.form, self._limits.history_rows
        with suppress(Damaged):
            rows = journal.between(self._sql, live.key, form, live.seq - most + 1, live.seq)
            times, values = form.answers(rows)[:, Column.TIME], form.values(rows)[:, columns]
            if live.seq > len(rows) or live.start == "cold":
                return Timed(times, values)
            trained = unbroken_end(live.stream.model.witnesses)
            return Timed(np.append(trained["time"], times), np.vstack([trained["value"], values]))
        return Timed(np.empty(0), np.empty((0, len(columns))))

    def _advance_held(self) -> None:
        if not self._held:
            return
        held = list(self._held.values())
        answer_at, width = self._shape
        rows = np.empty((len(held), width), "<f8")
        rows[:, :answer_at] = np.array(self._cells, np.float64).reshape(-1, answer_at)
        self._held, self._cells = {}, []
        streams = [live.stream for live, _ in held]
        rows[:, answer_at:] = table = advance(streams, rows[:, 1:answer_at], rows[:, 0]).table
        data, size = rows.tobytes(), 8 * width
        for index, ((live, reply), answer) in enumerate(zip(held, table.tolist(), strict=True)):
            if answer[_ACCEPTED]:
                if answer[_ALERT] or live.alert:
                    self._note_incidents(live, table[index : index + 1])
                self._log(live, 1, data[index * size : (index + 1) * size], answer)
            reply.update(one_answer(live.form.targets, live.seq, answer))

    def _run(self, live: Live, values: Floats, times: Floats, trusted: bool = False) -> Floats:
        windows = windows_of(live, self._rules)
        muted = muted_rows(live, windows, times) if windows else None
        table = live.stream.run(values, times, trusted, muted).table
        rows = np.column_stack([times, values, table])[table[:, _ACCEPTED] != 0]
        if len(rows):
            answers = live.form.answers(rows)
            if live.alert or answers[:, _ALERT].any():
                self._note_incidents(live, answers)
            self._log(
                live, len(rows), rows.astype("<f8", copy=False).tobytes(), answers[-1].tolist()
            )
        return table

    def _note_incidents(self, live: Live, answers: Floats) -> None:
        self._incidents |= {each.id: each for each in advance_incidents(self._sql, live, answers)}

    def _log(self, live: Live, rows: int, data: bytes, last_answer: list[float]) -> None:
        key, score = live.key, last_answer[_SCORE]
        live.seq += rows
        live.lineage, live.late = journal.extend(live.lineage, data), None
        live.alert = last_answer[_ALERT] != 0
        self.rows += rows
        live.tail += data
        # Offset by the key, so that sessions which move together take turns at the slower work.
        phase = live.seq + key
        if phase % BLOCK_ROWS < rows:
            self._blocks.append((key, live.seq, seal(live.tail)))
            live.tail = b""
        if phase % SNAPSHOT_ROWS < rows:
            self._write_blocks()
            journal.save_snapshot(self._sql, live, self._limits.history_rows)
            trim(self._sql, key, self._limits.incidents)
        known = score if score >= 0 else None
        tail = seal(live.tail)
        self._records[key] = (live.seq, live.lineage, self._now, known, live.alert, tail, key)

    def _write(self) -> None:
        self._write_blocks()
        self._sql.run_many(
            "UPDATE sessions SET seq = ?, lineage = ?, stepped_at = ?, anomaly_score = ?,"
            " alert = ?, tail = ? WHERE key = ?",
            self._records.values(),
        )
        self._records.clear()

    def _write_blocks(self) -> None:
        if self._incidents:
            writing.write(self._sql, self._incidents.values(), self._rules)
            self._incidents.clear()
        if self._blocks:
            self._sql.run_many(
                "INSERT INTO steps (session, seq, data) VALUES (?, ?, ?)", self._blocks
            )
            self._blocks.clear()
