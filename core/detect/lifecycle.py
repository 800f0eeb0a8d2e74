"""How what an alert knows passes from one stream to another."""

import numpy as np

from adesn.core.baseline.expectation import WARMING_SECONDS
from adesn.core.state.network import Buffer

SECTIONS = ("expectation", "signals", "incident")  # of a stream, that make up what an alert knows


def copy_choices(state: Buffer, trained: Buffer) -> None:
    """Give an empty stream the cycles and partners that training chose."""
    state["baseline"]["period"] = trained["baseline"]["period"]
    for name in ("period", "daily"):
        state["expectation"]["cycle"][name] = trained["expectation"]["cycle"][name]
    state["signals"]["relation"]["partner"] = trained["signals"]["relation"]["partner"]


def take_over(state: Buffer, old: Buffer) -> None:
    """Carry what was learnt, and any open incident, over to a new model's stream."""
    alerting = old["incident"]["rows"] != 0
    fresh, live = state["expectation"]["cycle"], old["expectation"]["cycle"]
    # A model that has found another cycle keeps what it learnt in training, unless that would
    # drop an incident, or a day and a week for a cycle that may be chance.
    own = (live["daily"] != 0) | (fresh["period"] == 0) | _alike(fresh["period"], live["period"])
    carried = (own & (old["expectation"]["rows"] > 0)) | alerting
    for name in SECTIONS:
        state[name][carried] = old[name][carried]
    if np.isnan(old["head"]["last_time"]):
        # Without times the two streams count their rows from different starts.
        state["expectation"]["ahead"][carried] += (
            old["head"]["position"] - state["head"]["position"]
        )
    carried = _alike(state["baseline"]["period"], old["baseline"]["period"]) | alerting
    state["baseline"][carried] = old["baseline"][carried]


def _alike(period: Buffer, other: Buffer) -> Buffer:
    return np.asarray(np.abs(period - other) <= 0.02 * other)


def succeed(state: Buffer) -> None:
    """Make a copy of a sibling's stream that of a new series."""
    head, incident, signals = state["head"], state["incident"], state["signals"]
    head["last_time"] = head["before_leap"] = head["time"] = head["score"] = np.nan
    head["reason"] = head["severity"] = head["blamed"] = 0
    for name in ("rows", "reason", "invalid", "value"):
        incident[name] = 0
    for name in ("now", "peak", "local", "lagging", "last_local", "earlier_local", "still"):
        signals[name] = 0
    signals["relation"]["rows"] = 0
    state["baseline"]["frozen_rows"] = state["outlook"]["judged"] = 0
    expectation = state["expectation"]
    expectation["warming"], expectation["warmed"] = WARMING_SECONDS, 0
    expectation["quick"] = expectation["slow"] = 0
