"""Answer tables as the JSON that clients read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core import REASONS, Column
from adesn.core.engine.replies import PREDICTION_WIDTH
from adesn.core.numeric.memory import Floats
from adesn.service.base.clock import moment, moments
from adesn.service.forecasts.replies import by_target

IGNORED = "The row's time is not later than the last row's, so it was ignored."

_FIRST_TARGET = int(Column.PREDICTION)


def one_answer(targets: Sequence[str], seq: int, answer: Sequence[float]) -> dict[str, Any]:
    accepted, time, ready, score, alert, reason = answer[:_FIRST_TARGET]
    prediction = {}
    at = _FIRST_TARGET
    for name in targets:
        value, lower, upper = answer[at : at + PREDICTION_WIDTH]
        prediction[name] = {"value": value, "lower": lower, "upper": upper}
        at += PREDICTION_WIDTH
    return {
        "seq": seq,
        "time": moment(time),
        "accepted": accepted != 0,
        "ready": ready != 0,
        "prediction": prediction,
        "anomaly_score": score,
        "alert": alert != 0,
        "reason": REASONS[int(reason)] if accepted else IGNORED,
    }


def many_answers(targets: Sequence[str], seqs: NDArray[np.int64], table: Floats) -> dict[str, Any]:
    columns = np.ascontiguousarray(table.T)
    accepted = columns[Column.ACCEPTED] != 0
    codes = np.where(accepted, columns[Column.REASON], len(REASONS)).astype(np.intp)
    bands = columns[_FIRST_TARGET:].reshape(len(targets), PREDICTION_WIDTH, len(table))
    return {
        "seq": seqs,
        "time": moments(columns[Column.TIME]),
        "accepted": accepted,
        "ready": columns[Column.READY] != 0,
        "prediction": by_target(targets, bands),
        "anomaly_score": columns[Column.SCORE],
        "alert": columns[Column.ALERT] != 0,
        "reason": np.array([*REASONS, IGNORED], object)[codes].tolist(),
    }
