"""Answer tables as the JSON that clients read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core import REASONS, Column
from adesn.core.engine.replies import JUDGED_WIDTH, PREDICTION_WIDTH, VERDICT_WIDTH
from adesn.core.numeric.memory import Floats
from adesn.service.base.clock import moment, moments
from adesn.service.forecasts.replies import by_target

IGNORED = "The row's time is not later than the last row's, so it was ignored."


def one_answer(targets: Sequence[str], seq: int, answer: Sequence[float]) -> dict[str, Any]:
    accepted, time, ready, score, alert, reason = answer[:VERDICT_WIDTH]
    prediction, judged = {}, {}
    at, back = VERDICT_WIDTH, VERDICT_WIDTH + PREDICTION_WIDTH * len(targets)
    for name in targets:
        prediction[name] = {"value": answer[at], "lower": answer[at + 1], "upper": answer[at + 2]}
        judged[name] = {"value": answer[back], "lower": answer[back + 1], "upper": answer[back + 2]}
        at, back = at + PREDICTION_WIDTH, back + JUDGED_WIDTH
    return {
        "seq": seq,
        "time": moment(time),
        "accepted": accepted != 0,
        "ready": ready != 0,
        "prediction": prediction,
        "judged_against": judged,
        "anomaly_score": score,
        "alert": alert != 0,
        "reason": REASONS[int(reason)] if accepted else IGNORED,
    }


def many_answers(targets: Sequence[str], seqs: NDArray[np.int64], table: Floats) -> dict[str, Any]:
    columns = np.ascontiguousarray(table.T)
    accepted = columns[Column.ACCEPTED] != 0
    codes = np.where(accepted, columns[Column.REASON], len(REASONS)).astype(np.intp)
    split = VERDICT_WIDTH + PREDICTION_WIDTH * len(targets)
    bands = columns[VERDICT_WIDTH:split].reshape(len(targets), PREDICTION_WIDTH, len(table))
    judged = columns[split:].reshape(len(targets), JUDGED_WIDTH, len(table))
    return {
        "seq": seqs,
        "time": moments(columns[Column.TIME]),
        "accepted": accepted,
        "ready": columns[Column.READY] != 0,
        "prediction": by_target(targets, bands),
        "judged_against": by_target(targets, judged),
        "anomaly_score": columns[Column.SCORE],
        "alert": columns[Column.ALERT] != 0,
        "reason": np.array([*REASONS, IGNORED], object)[codes].tolist(),
    }
