"""Answer tables as the JSON that clients read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core import SEVERITIES, Column, Step, Steps
from adesn.core.engine.replies import BLAME_WIDTH, JUDGED_WIDTH, PREDICTION_WIDTH, VERDICT_WIDTH
from adesn.core.numeric.memory import Floats
from adesn.service.base.clock import moment, moments
from adesn.service.forecasts.replies import by_target

IGNORED = "The row's time is not later than the last row's, so it was ignored."


def one_answer(targets: Sequence[str], seq: int, answer: list[float]) -> dict[str, Any]:
    accepted, time, ready, score, alert, _ = answer[:VERDICT_WIDTH]
    severity, *_, muted = answer[-BLAME_WIDTH:]
    prediction, judged, expected = {}, {}, {}
    at, back = VERDICT_WIDTH, VERDICT_WIDTH + PREDICTION_WIDTH * len(targets)
    for name in targets:
        prediction[name] = {"value": answer[at], "lower": answer[at + 1], "upper": answer[at + 2]}
        value, lower, upper, expected[name] = answer[back : back + JUDGED_WIDTH]
        judged[name] = {"value": value, "lower": lower, "upper": upper}
        at, back = at + PREDICTION_WIDTH, back + JUDGED_WIDTH
    return {
        "seq": seq,
        "time": moment(time),
        "accepted": accepted != 0,
        "ready": ready != 0,
        "prediction": prediction,
        "judged_against": judged,
        "expected": expected,
        "anomaly_score": score,
        "alert": alert != 0,
        "severity": SEVERITIES[int(severity)],
        "muted": muted != 0,
        "reason": IGNORED if not accepted else Step(answer, targets).reason if alert else None,
    }


def many_answers(targets: Sequence[str], seqs: NDArray[np.int64], table: Floats) -> dict[str, Any]:
    columns, steps = np.ascontiguousarray(table.T), Steps(table)
    accepted, alert = columns[Column.ACCEPTED] != 0, columns[Column.ALERT] != 0
    split = VERDICT_WIDTH + PREDICTION_WIDTH * len(targets)
    bands = columns[VERDICT_WIDTH:split].reshape(len(targets), PREDICTION_WIDTH, len(table))
    judged = columns[split:-BLAME_WIDTH].reshape(len(targets), JUDGED_WIDTH, len(table))
    reasons: list[str | None] = [None] * len(table)
    for row in np.flatnonzero(alert | ~accepted).tolist():
        reasons[row] = steps.explain(row, targets) if accepted[row] else IGNORED
    return {
        "seq": seqs,
        "time": moments(columns[Column.TIME]),
        "accepted": accepted,
        "ready": columns[Column.READY] != 0,
        "prediction": by_target(targets, bands),
        "judged_against": by_target(targets, judged[:, :PREDICTION_WIDTH]),
        "expected": dict(zip(targets, judged[:, PREDICTION_WIDTH], strict=True)),
        "anomaly_score": columns[Column.SCORE],
        "alert": alert,
        "severity": np.array(SEVERITIES, object)[steps.severity].tolist(),
        "muted": steps.muted,
        "reason": reasons,
    }
