"""Why a row alerts, and how badly."""

import math
from enum import IntEnum

# The codes are stored: add to the end only. Codes 2 to 11 are found in stored histories alone.
REASONS: tuple[str | None, ...] = (
    None,
    "The value is outside the valid range.",
    "The value is far above its forecast.",
    "The value is far below its forecast.",
    "The value is at a new high.",
    "The value is at a new low.",
    "The series has stayed unusually high.",
    "The series has stayed unusually low.",
    "The series is unusually high for this point in its cycle.",
    "The series is unusually low for this point in its cycle.",
    "The series is unusually erratic.",
    "The series has almost stopped moving.",
    "The value has jumped above what was expected.",
    "The value has dropped below what was expected.",
    "The value has stayed above what was expected.",
    "The value has stayed below what was expected.",
    "The value is moving more erratically than usual.",
    "The value has stopped moving.",
    "The value is out of line with related series.",
    "The value is back near what was expected.",
)
SEVERITIES: tuple[str | None, ...] = (None, "warning", "critical")


class Reason(IntEnum):
    """Indices into REASONS."""

    NONE = 0
    INVALID = 1
    JUMPED = 12
    DROPPED = 13
    STAYED_ABOVE = 14
    STAYED_BELOW = 15
    ERRATIC = 16
    STUCK = 17
    UNRELATED = 18
    RECOVERING = 19


class Severity(IntEnum):
    """Indices into SEVERITIES."""

    NONE = 0
    WARNING = 1
    CRITICAL = 2


_SENTENCES: dict[int, str] = {
    Reason.INVALID: "{name} is {value}, outside the valid range and {side} {expected}.",
    Reason.JUMPED: "{name} jumped to {value}, {side} {expected}.",
    Reason.DROPPED: "{name} dropped to {value}, {side} {expected}.",
    Reason.STAYED_ABOVE: "{name} is {value}, and has stayed {side} {expected}.",
    Reason.STAYED_BELOW: "{name} is {value}, and has stayed {side} {expected}.",
    Reason.ERRATIC: "{name} is moving erratically, and is {value}, {side} {expected}.",
    Reason.STUCK: "{name} has stopped moving at {value}, {side} {expected}.",
    Reason.UNRELATED: "{name} is {value}, {side} {expected} that related series imply.",
    Reason.RECOVERING: "{name} is {value}, back near {expected}.",
}


def explain(reason: int, target: str, value: float | None, expected: float | None) -> str | None:
    """A reason as a sentence with its figures, or as it is in REASONS if they are not known."""
    if reason not in _SENTENCES or value is None or expected is None:
        return REASONS[reason]
    if math.isnan(value - expected):
        return REASONS[reason]
    digits = next((n for n in range(4, 18) if f"{value:.{n}g}" != f"{expected:.{n}g}"), 4)
    return _SENTENCES[reason].format(
        name=target,
        value=_figure(value, digits),
        side="above" if value > expected else "below" if value < expected else "at",
        expected=f"the expected {_figure(expected, digits)}",
    )


def _figure(number: float, digits: int) -> str:
    whole = 10 ** (digits - 1) <= abs(number) < 1e15
    return f"{number:,.0f}" if whole else f"{number + 0.0:.{digits}g}"
