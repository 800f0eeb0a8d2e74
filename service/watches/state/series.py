"""The record of a watched series, and how the kernel's replies are noted in it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.engine.replies import reply_type
from adesn.core.numeric.jit import compiled, entry
from adesn.service.incidents.runs import RUN, extend, move
from adesn.service.watches.rows.aggregation import GROUP_FIELDS
from adesn.service.watches.rows.past import PAST_FIELDS
from adesn.service.watches.rows.records import FIELDS, Records, blank_series
from adesn.service.watches.state import history
from adesn.service.watches.state.presence import PRESENCE_FIELDS

NEXT = ["next_yhat", "next_lower", "next_upper"]
SERIES = np.dtype(
    [
        *FIELDS,
        *GROUP_FIELDS,
        *PAST_FIELDS,
        *PRESENCE_FIELDS,
        # The latest row, and the forecast that stands for the next.
        ("rows", "i8"),
        ("row_index", "i8"),
        *[(name, "f8") for name in history.ANSWER],
        ("alert", "?"),
        ("reason", "u1"),
        ("severity", "u1"),
        ("run", RUN),  # Its open incident.
        *[(name, "f8") for name in NEXT],
        # Never given twice, so a slot's new series inherits nothing. 0 marks a free slot.
        ("serial", "i8"),
        ("id", "u8"),
        ("version", "i4"),  # Counts the models that have served.
        ("outdated", "?"),  # The model's options have changed since it was trained.
        ("relearns", "?"),  # Its next model takes nothing over.
        ("inherited_rows", "i8"),  # Those behind the stream that it took from a sibling.
        ("backfilled", "?"),
        ("backfill_at", "f8"),  # After a failure: when to ask again, and how long that was.
        ("backfill_pause", "f8"),
        ("skill", "f8"),  # The model's error over the last-value forecast's, in validation.
        ("drifting", "?"),
        ("retry_at", "f8"),
        # The last training, whatever came of it.
        ("tried_at", "f8"),
        ("tried_rows", "i8"),
        ("trained_at", "f8"),
        ("challenger_mae", "f8"),
        ("incumbent_mae", "f8"),
    ]
)
_UNKNOWN = (*history.ANSWER, *NEXT, "challenger_mae", "incumbent_mae")
BLANK_SERIES = blank_series(SERIES, _UNKNOWN)
REPLY = reply_type(1)
ENDED = np.dtype([("slot", "i8"), ("run", RUN)])


@compiled
def _note_verdict(one: Any, reply: Any, step: float) -> bool:
    """Return whether it ends the series' incident."""
    one["alert"], one["reason"] = reply["verdict"]["alert"] > 0, reply["verdict"]["reason"]
    one["severity"] = reply["blame"]["severity"]
    if one["alert"]:
        extend(one["run"], one["row_index"], one["row_index"] * step, reply)
    return one["run"]["severity"] > 0 and not one["alert"]


@entry
def note_standing(series: Records, slot: int, replies: Records, step: float) -> bool:
    return _note_verdict(series[slot], replies[0], step)


@entry
def note_rows(
    series: Records,
    rows: Records,
    replies: Records,
    step: float,
    past: Records,
    ended: Records,
    unrecorded: NDArray[np.bool_],
) -> int:
    """Note each row in its series and in `past`. `replies` has one for each row that is live.

    Returns the number of incidents that have `ended`.
    """
    answered = count = 0
    for i in range(len(rows)):
        slot = rows[i]["slot"]
        one, row = series[slot], past[i]
        one["rows"] += 1
        one["row_index"], one["y"] = rows[i]["index"], rows[i]["y"]
        if one["version"] > 0:
            reply = replies[answered]
            answered += 1
            judged, coming = reply["judged"][0], reply["prediction"][0]
            one["score"], one["expected"] = reply["verdict"]["score"], judged["expected"]
            one["yhat"], one["next_yhat"] = judged["value"], coming["value"]
            one["lower"], one["next_lower"] = judged["lower"], coming["lower"]
            one["upper"], one["next_upper"] = judged["upper"], coming["upper"]
            if _note_verdict(one, reply, step):
                ended[count]["slot"] = slot
                move(one["run"], ended[count]["run"])
                count += 1
            unrecorded[slot] |= one["alert"]
        row["serial"], row["index"], row["y"] = one["serial"], one["row_index"], one["y"]
        row["yhat"], row["lower"], row["upper"] = one["yhat"], one["lower"], one["upper"]
        row["score"], row["alert"], row["reason"] = one["score"], one["alert"], one["reason"]
        row["expected"], row["severity"] = one["expected"], one["severity"]
    return count
