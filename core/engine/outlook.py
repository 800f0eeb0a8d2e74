"""What a stream's state says of the rows to come. Nothing here moves it."""

import math

import numpy as np

from adesn.core.engine.kernel import CLOSED_LOOP, NO_CONTEXT, WARM_ROWS, advance_rows, refusal
from adesn.core.engine.replies import VERDICT, Steps, reply_width
from adesn.core.numeric.memory import Floats
from adesn.core.state.network import Buffer, Network, address, copy_of


def standing(network: Network, state: Buffer) -> Steps:
    """The standing prediction and the latest row's verdict."""
    head = state["head"][()]
    verdict = {
        "accepted": 1.0,
        "time": head["last_time"],
        "ready": head["age"] >= WARM_ROWS,
        "score": head["score"],
        "alert": head["reason"] != 0,
        "reason": head["reason"],
    }
    row = [verdict[name] for name in VERDICT.names or ()]
    for j, outlook in enumerate(state["outlook"]):
        band = outlook["forecast"], outlook["lower"], outlook["upper"]
        row += _prior(network, state, j) if math.isnan(outlook["forecast"]) else band
    incident, judged = state["incident"], state["expectation"]["unit"] > 0
    for expected in np.where(judged, incident["expected"], math.nan):
        row += [math.nan, math.nan, math.nan, expected]
    blamed = min(max(int(head["blamed"]), 0), len(incident) - 1)
    row += [head["severity"], blamed, incident["value"][blamed] if head["reason"] else math.nan, 0]
    return Steps(np.array([row], np.float64))


def _prior(network: Network, state: Buffer, target: int) -> list[float]:
    """What can be said before the first row: the training data's middle and range."""
    scaling = network.parameters["scaling"][network.layout.shape.target_columns[target]]
    guess = [scaling["centre"], scaling["low"], scaling["high"]]
    return list(np.clip(guess, state["options"]["valid_min"], state["options"]["valid_max"]))


def roll_out(network: Network, state: Buffer, rows: Floats) -> Steps:
    """Feed a copy of a stream its own forecasts, for as many steps as there are `rows`.

    `rows` [n, columns] supplies the inputs that are not targets. Reply i has the time of row
    t + 1 + i and the value of row t + 2 + i; its band means nothing.
    """
    copy, rows = copy_of(state), np.array(rows, order="C")
    table = np.empty((len(rows), reply_width(len(network.spec.targets))))
    times = np.full(len(rows), np.nan)
    bad = advance_rows(np.array([address(copy)]), rows, times, NO_CONTEXT, table, CLOSED_LOOP)
    if bad >= 0:
        raise refusal(network, rows[bad], math.nan, bad)
    return Steps(table)
