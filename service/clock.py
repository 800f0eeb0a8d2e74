"""Times as clients send and read them. Inside, a time is epoch seconds, and NaN means none."""

import math
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.service.errors import Invalid, quoted

# Years 1 to 9999, which RFC 3339 can write, with room for a zone's offset.
EARLIEST, LATEST = -62_135_500_000, 253_402_200_000
# A row this few steps after the one before continues a series, wherever the clock stands.
CONTINUING_STEPS = 3

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_time(given: float | str | None, zone: tzinfo, expected: float) -> float:
    """Epoch seconds. In an hour that a clock change repeats, the reading nearer `expected`."""
    if given is None:
        return math.nan
    if isinstance(given, str):
        try:
            moment = datetime.fromisoformat(given.upper())
        except ValueError:
            raise Invalid(
                f"time: {quoted(given)} is not a time. Send RFC 3339 text, such as "
                "2026-03-01T12:00:00Z, or a number of epoch seconds."
            ) from None
        if moment.tzinfo is None:
            first, second = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
            seconds = second if abs(second - expected) < abs(first - expected) else first
        else:
            seconds = moment.timestamp()
    else:
        seconds = given
    if not EARLIEST <= seconds <= LATEST:
        raise Invalid(
            f"time: {given} is outside the years 1 to 9999. "
            "A number is read as epoch seconds, not milliseconds."
        )
    return seconds


def leaps_ahead(time: Any, previous: Any, step: float | None, latest: float) -> Any:
    """Whether a row jumps past `latest`, where it would hide the true rows after it."""
    return (time > latest) & np.logical_not(time - previous <= CONTINUING_STEPS * (step or 0))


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
