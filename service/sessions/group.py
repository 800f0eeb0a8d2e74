"""One transaction's worth of steps: apply rows to sessions in memory, and log them."""

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from adesn.core import Column, advance
from adesn.core.numeric.memory import Floats
from adesn.service.base.errors import ServiceError
from adesn.service.base.limits import Limits
from adesn.service.incidents.sessions import Answers, alerting_runs, store_run
from adesn.service.sessions import journal
from adesn.service.sessions.answers import many_answers, one_answer
from adesn.service.sessions.form import seal
from adesn.service.sessions.journal import Live
from adesn.service.sessions.repeats import earlier_answers, match_repeats, refuse_skip
from adesn.service.sessions.rows import batch_times, batch_values, checked_time, in_order
from adesn.service.sessions.schemas import StepRequest, StepsRequest
from adesn.service.storage.database import Sql

BLOCK_ROWS = 8
SNAPSHOT_ROWS = 256

Answer = dict[str, Any]
Outcome = Answer | ServiceError

_ACCEPTED, _SCORE, _ALERT = int(Column.ACCEPTED), int(Column.SCORE), int(Column.ALERT)


class StepGroup:
    def __init__(self, sql: Sql, lives: Mapping[str, Live | ServiceError], limits: Limits) -> None:
        self.rows = 0
        self._sql = sql
        self._lives = lives
        self._limits = limits
        self._now = time.time()
        self._latest = self._now + limits.clock_skew_seconds
        # Single steps waiting to share a kernel call: each one's session and its reply to fill in,
        # and in `_cells` its time and values.
        self._held: dict[int, tuple[Live, Answer]] = {}
        self._cells: list[float | None] = []
        self._shape = (0, 0)
        self._blocks: list[tuple[int, int, bytes]] = []
        self._records: dict[int, tuple[int, float, float | None, bool, bytes, int]] = {}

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
            if request.seq is not None and request.seq != live.seq + 1:
                earlier = self._earlier(live, request.seq, 1)
                return one_answer(form.targets, request.seq, earlier[1].tolist())
            when = math.nan
            if request.time is not None:
                when = checked_time(form, request.time, live.stream.last_time, self._latest)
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
        self._advance_held()
        form, first = live.form, request.seq or live.seq + 1
        try:
            values = batch_values(form, request, rows)
            earlier = self._earlier(live, first, rows) if first != live.seq + 1 else None
            previous = live.stream.last_time if earlier is None else earlier[0, Column.TIME]
            times = batch_times(form, request, rows, previous, self._latest)
        except ServiceError as error:
            return error
        parts = [] if earlier is None else [match_repeats(earlier, times)]
        done = len(parts[0]) if parts else 0
        if done < rows:
            parts.append(self._run(live, values[done:], times[done:]))
        table = np.vstack(parts)
        seqs = first - 1 + np.cumsum(table[:, _ACCEPTED] != 0)
        return many_answers(form.targets, seqs, table)

    def finish(self) -> None:
        self._advance_held()
        self._write()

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
                if answer[_ALERT]:
                    self._store_incident(live, 0, [answer])
                self._log(live, 1, data[index * size : (index + 1) * size], answer)
            reply.update(one_answer(live.form.targets, live.seq, answer))

    def _run(self, live: Live, values: Floats, times: Floats) -> Floats:
        table = live.stream.run(values, times).table
        rows = np.column_stack([times, values, table])[table[:, _ACCEPTED] != 0]
        if len(rows):
            answers = live.form.answers(rows)
            for after, run in alerting_runs(answers):
                self._store_incident(live, after, run)
            self._log(
                live, len(rows), rows.astype("<f8", copy=False).tobytes(), answers[-1].tolist()
            )
        return table

    def _store_incident(self, live: Live, after: int, run: Answers) -> None:
        extends = live.alert and not after
        store_run(self._sql, live.key, live.seq + after, run, extends, self._limits.incidents)

    def _log(self, live: Live, rows: int, data: bytes, last_answer: list[float]) -> None:
        key, score = live.key, last_answer[_SCORE]
        live.seq += rows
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
            journal.save_snapshot(self._sql, key, live.seq, live.stream, self._limits.history_rows)
        known = score if score >= 0 else None
        self._records[key] = (live.seq, self._now, known, live.alert, seal(live.tail), key)

    def _earlier(self, live: Live, seq: int, rows: int) -> Floats:
        refuse_skip(live, seq)
        self._write()  # The first copy may be in this very transaction.
        return earlier_answers(self._sql, live, seq, rows)

    def _write(self) -> None:
        self._write_blocks()
        self._sql.run_many(
            "UPDATE sessions SET seq = ?, stepped_at = ?, anomaly_score = ?, alert = ?, tail = ?"
            " WHERE key = ?",
            self._records.values(),
        )
        self._records.clear()

    def _write_blocks(self) -> None:
        if self._blocks:
            self._sql.run_many(
                "INSERT INTO steps (session, seq, data) VALUES (?, ?, ?)", self._blocks
            )
            self._blocks.clear()
