"""What a person says of an incident, and what the series makes of it."""

from typing import Literal, get_args

from adesn.core.detect import alerts
from adesn.core.numeric.errors import AdesnError
from adesn.core.numeric.jit import entry
from adesn.core.state.access import expectation_of, incident_of, options_of, plan_of, signals_of
from adesn.core.state.network import Buffer, address
from adesn.core.state.reasons import Reason

Verdict = Literal["false_alarm", "real", "new_normal"]

EXCUSED = 1.3  # times a false alarm's distance, up to which later departures that way are quiet
CONFIRMED = 0.8  # times a real incident's distance, from which they always alert


def give_feedback(
    state: Buffer, verdict: Verdict, target: int | None, departure: float | None, is_open: bool
) -> None:
    """Apply a verdict to a target. With none: to those in an incident, or else to all.

    `departure` is the incident's peak less what was expected; by default that of the latest.
    """
    if verdict not in get_args(Verdict):
        raise AdesnError(f"The verdict must be one of {list(get_args(Verdict))}, not {verdict!r}.")
    incidents = state["incident"]
    everyone = range(len(incidents))
    targets = [j for j in everyone if incidents["rows"][j]] or everyone
    for j in targets if target is None else [target]:
        up, down = incidents[j]["up"], incidents[j]["down"]
        rise, fall = (up["distance"], down["distance"]) if is_open else (0.0, 0.0)
        if departure is not None:
            rise, fall = max(rise, departure), max(fall, -departure)
        if verdict == "new_normal" and is_open:
            accept_now(address(state), j)
        for extent, distance in ((up, rise), (down, fall)):
            confirmed = extent["confirmed"]
            if verdict == "false_alarm" and distance:
                extent["excused"] = max(extent["excused"], EXCUSED * distance)
                extent["confirmed"] = confirmed and max(confirmed, extent["excused"])
            elif verdict == "real" and distance and distance >= max(rise, fall):
                extent["confirmed"] = min(confirmed or distance, CONFIRMED * distance)
                extent["excused"] = min(extent["excused"], extent["confirmed"])


@entry
def accept_now(stream: int, target: int) -> None:
    plan = plan_of(stream)
    incident, signals = incident_of(plan, stream, target), signals_of(plan, stream, target)
    if incident.rows and incident.reason != Reason.RECOVERING.value:
        expectation = expectation_of(plan, stream, target)
        alerts.accept(expectation, signals, incident, options_of(plan, stream))
