"""A client's `seq`: a repeat is answered from the log, and any other reuse, or a skip, refused."""

import math

import numpy as np

from adesn.core import Column, Steps
from adesn.core.numeric.memory import Floats
from adesn.service.base.errors import Conflict
from adesn.service.sessions import journal
from adesn.service.sessions.form import RowForm
from adesn.service.sessions.journal import Live
from adesn.service.storage.database import Sql


def earlier_rows(sql: Sql, live: Live, seq: int, rows: int) -> Floats:
    """Up to `rows` logged rows from `seq`, after one with the answer that stood before them."""
    if seq > live.seq + 1:
        raise _refusal(live, f"{seq} skips rows.")
    first, last = max(seq - 1, 1), min(seq + rows - 1, live.seq)
    logged = journal.between(sql, live.key, live.form, first, last)
    if len(logged) <= last - first:
        raise _refusal(live, f"row {seq} was applied, but too long ago for its answer to be kept.")
    if seq > 1:
        return logged
    before = np.full((1, live.form.width), math.nan)
    start = live.form.answers(before)
    start[:] = live.stream.model.stream(live.start).latest().table
    return np.vstack([before, logged])


def match_repeats(live: Live, seq: int, earlier: Floats, values: Floats, times: Floats) -> Floats:
    """The answers that the leading rows of a repeated batch got, ignored rows among them.

    An ignored row has no `seq` and is not in the log, so it is known again by its time.
    """
    form, taken, fresh, at = live.form, [], [], 0
    logged_times = form.answers(earlier)[:, Column.TIME].tolist()
    last = logged_times[0]
    logged_values = _comparable(form.values(earlier))
    for row, time in zip(_comparable(values), times.tolist(), strict=True):
        if at == len(earlier) - 1:
            break
        same_time = math.isnan(time) or time == logged_times[at + 1]
        repeated = same_time and row == logged_values[at + 1]
        # A row that was ignored is followed by the one that took its number.
        if not repeated and (same_time or not time <= last):
            raise _other_row(live, seq + at, same_time)
        at += repeated
        last = last if math.isnan(logged_times[at]) else logged_times[at]
        taken.append(at)
        fresh.append(repeated)
    if not at:
        raise _other_row(live, seq, same_time=False)
    return _as_answered(form, earlier[taken], np.logical_not(fresh), times)


def _comparable(values: Floats) -> list[list[float]]:
    """With a missing value as infinity, which no row holds and which equals itself."""
    rows: list[list[float]] = np.where(np.isnan(values), np.inf, values).tolist()
    return rows


def _as_answered(form: RowForm, rows: Floats, ignored: Floats, times: Floats) -> Floats:
    answers = Steps(form.answers(rows))
    answers.table[:, Column.ACCEPTED] = ~ignored.astype(bool)
    stale = np.flatnonzero(ignored)
    answers.time[stale] = times[stale]
    for part in (answers.anomaly_score, answers.expected, *answers.judged_against):
        part[stale] = math.nan
    return answers.table


def _other_row(live: Live, seq: int, same_time: bool) -> Conflict:
    what = "other values" if same_time else "another time"
    return _refusal(live, f"row {seq} was applied with {what}, so this is no repeat of it.")


def _refusal(live: Live, why: str) -> Conflict:
    following = live.seq + 1
    return Conflict(f"seq: {why} The session's next row is {following}.", expected_seq=following)
