"""An incident is an unbroken *run* of rows that alert. This sums one up as its rows come."""

import math
from typing import Any

import numpy as np

from adesn.core import Reason
from adesn.core.numeric.jit import compiled, entry

# A moment of a run. `target` and `reason` are indices, and `seq` is a watched series' row index.
_MOMENT = [("seq", "i8"), ("time", "f8"), ("value", "f8"), ("expected", "f8")]
MOMENT = np.dtype([*_MOMENT, ("target", "i2"), ("reason", "u1")])
MOMENTS = ("first", "peak", "last")
RUN = np.dtype(
    [
        ("severity", "u1"),  # The highest so far; 0 where there is no run.
        ("peak_score", "f8"),
        ("abnormal_time", "f8"),  # Of the last row that was not on its way back.
        *[(name, MOMENT) for name in MOMENTS],
    ]
)


@compiled
def _distance(moment: Any, relative: bool) -> float:
    size = abs(moment["value"]) + abs(moment["expected"]) + 1e-300 if relative else 1.0
    return abs(moment["value"] - moment["expected"]) / size  # type: ignore[no-any-return]


@compiled
def _copy(source: Any, moment: Any) -> None:
    moment["seq"], moment["time"] = source["seq"], source["time"]
    moment["value"], moment["expected"] = source["value"], source["expected"]
    moment["target"], moment["reason"] = source["target"], source["reason"]


@compiled
def move(run: Any, ended: Any) -> None:
    ended["severity"], ended["peak_score"] = run["severity"], run["peak_score"]
    ended["abnormal_time"], run["severity"] = run["abnormal_time"], 0
    _copy(run["first"], ended["first"])
    _copy(run["peak"], ended["peak"])
    _copy(run["last"], ended["last"])


@compiled
def extend(run: Any, seq: int, time: float, reply: Any) -> None:
    """Take a row that alerts, given as a record of `reply_type`."""
    blame, score, last, peak = reply["blame"], reply["verdict"]["score"], run["last"], run["peak"]
    target = int(blame["target"])
    last["seq"], last["time"], last["target"] = seq, time, target
    last["value"], last["expected"] = blame["value"], reply["judged"][target]["expected"]
    last["reason"] = reply["verdict"]["reason"]
    begins, relative = not run["severity"], target != peak["target"]
    if begins:
        _copy(last, run["first"])
        run["peak_score"] = 0.0
    if begins or last["reason"] != Reason.RECOVERING.value:
        run["abnormal_time"] = time
        if begins or not _distance(last, relative) <= _distance(peak, relative):
            _copy(last, peak)
    run["severity"] = max(run["severity"], int(blame["severity"]))
    run["peak_score"] = max(run["peak_score"], 0.0 if math.isnan(score) else score)


@entry
def follow(runs: Any, replies: Any, first_seq: int) -> int:
    """Take one stream's replies. `runs[0]` may be open. Returns how many runs then have ended."""
    ended = 0
    for i in range(len(replies)):
        verdict = replies[i]["verdict"]
        if verdict["alert"]:
            extend(runs[ended], first_seq + i, verdict["time"], replies[i])
        elif runs[ended]["severity"]:
            ended += 1
    return ended
