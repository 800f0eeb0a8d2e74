"""Times as clients send and read them. Inside, a time is epoch seconds, and NaN means none."""

import functools
import math
import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.service.base.errors import Invalid, quoted

# Years 1 to 9999, which RFC 3339 can write, with room for a zone's offset.
EARLIEST, LATEST = -62_135_500_000, 253_402_200_000
# A row this few steps after the one before continues a series, wherever the clock stands.
CONTINUING_STEPS = 3
HOW_TO_SEND = "Send RFC 3339 text, such as 2026-03-01T12:00:00Z, or a number of epoch seconds"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_time(
    given: float | str | None, zone: tzinfo, expected: float, field: str = "time"
) -> float:
    """Epoch seconds. In an hour that a clock change repeats, the reading nearer `expected`."""
    if given is None:
        return math.nan
    if isinstance(given, str):
        try:
            moment = datetime.fromisoformat(given.upper())
        except ValueError:
            moment = None
        if moment is not None and moment.tzinfo is not None:
            seconds = moment.timestamp()
        elif moment is None or (given.isdecimal() and len(given) > len("20260301")):
            seconds = _count(given, field)  # Python would take 1701011200000 for a day of 1701.
        else:
            first = moment.replace(tzinfo=zone).timestamp()
            second = moment.replace(tzinfo=zone, fold=1).timestamp()
            seconds = second if abs(second - expected) < abs(first - expected) else first
    else:
        seconds = given
    if not EARLIEST <= seconds <= LATEST:
        raise Invalid(
            f"{field}: {given} is outside the years 1 to 9999. "
            "A number is read as epoch seconds, not milliseconds."
        )
    return seconds


def _count(text: str, field: str) -> float:
    if not re.fullmatch(r"[0-9]{9,}(\.[0-9]+)?", text):
        raise Invalid(f"{field}: {quoted(text)} is not a time. {HOW_TO_SEND}.")
    return float(text)


def leaps_ahead(time: Any, previous: Any, step: float | None, latest: float) -> Any:
    """Whether a row jumps past `latest`, where it would hide the true rows after it."""
    return (time > latest) & np.logical_not(time - previous <= CONTINUING_STEPS * (step or 0))


@functools.lru_cache(64)  # Sessions that are stepped together mostly share their times.
def moment(seconds: float | None) -> datetime | None:
    if seconds is None or not EARLIEST <= seconds <= LATEST:
        return None
    return _EPOCH + timedelta(seconds=seconds)


def moments(seconds: NDArray[np.float64]) -> NDArray[np.datetime64] | list[datetime | None]:
    """Times in a form that `replies.encode` writes as RFC 3339."""
    if not ((seconds >= EARLIEST) & (seconds <= LATEST)).all():
        return [moment(each) for each in seconds.tolist()]
    whole = np.floor(seconds)
    micros = whole.astype(np.int64) * 10**6 + np.rint((seconds - whole) * 1e6).astype(np.int64)
    return micros.view("datetime64[us]")
