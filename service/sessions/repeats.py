"""A client's `seq`: a repeat is answered from the log, and a skip is refused."""

import math

import numpy as np

from adesn.core import Column
from adesn.core.numeric.memory import Floats
from adesn.service.base.errors import Conflict
from adesn.service.sessions import journal
from adesn.service.sessions.journal import Live
from adesn.service.storage.database import Sql


def refuse_skip(live: Live, seq: int) -> None:
    if seq > live.seq + 1:
        raise Conflict(
            f"seq: {seq} skips rows. The session's next row is {live.seq + 1}.",
            expected_seq=live.seq + 1,
        )


def earlier_answers(sql: Sql, live: Live, seq: int, rows: int) -> Floats:
    """The logged answers for up to `rows` rows from `seq`, after the one that stood before them."""
    first, last = max(seq - 1, 1), min(seq + rows - 1, live.seq)
    logged = live.form.answers(journal.between(sql, live.key, live.form, first, last))
    if len(logged) <= last - first:
        raise Conflict(
            f"seq: row {seq} was applied, but too long ago for its answer to be kept. "
            f"The session's next row is {live.seq + 1}.",
            expected_seq=live.seq + 1,
        )
    if seq > 1:
        return logged
    start = live.stream.model.stream(live.start).latest().table
    # A version that was promoted since may have been trained on these very rows.
    if start[0, Column.TIME] >= (first_time := logged[0, Column.TIME]):
        start[0, Column.TIME] = np.nextafter(first_time, -math.inf)
    return np.vstack([start, logged])


def match_repeats(earlier: Floats, times: Floats) -> Floats:
    """The answers that the leading rows of a repeated batch got, ignored rows among them.

    An ignored row has no `seq` and is not in the log, so it is known again by its time.
    """
    taken, fresh = [], []
    at = 0
    logged_times = np.fmax.accumulate(earlier[:, Column.TIME]).tolist()
    for time in times.tolist():
        if at == len(earlier) - 1:
            break
        ignored = time <= logged_times[at]
        at += not ignored
        taken.append(at)
        fresh.append(not ignored)
    answers = earlier[taken]
    answers[:, Column.ACCEPTED] = fresh
    stale = np.flatnonzero(np.logical_not(fresh))
    answers[stale, Column.SCORE] = math.nan
    answers[stale, Column.TIME] = times[stale]
    return answers
