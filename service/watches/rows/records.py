"""The records of samples, of rows, and of a series as far as making its rows goes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adesn.core.state.fields import blank_record

Records = NDArray[Any]

# A sample with no time is a *tick*: it says only that time has passed for its series.
SAMPLE = np.dtype(
    [
        ("slot", "i4"),
        ("held", "i4"),  # 1 once it has had to wait.
        ("time", "f8"),
        ("value", "f8"),
        ("span", "f8"),  # The seconds that a delta covers; NaN if it does not say.
        ("member", "u8"),  # Which of an aggregate's sources sent it.
        ("arrived_at", "f8"),
    ]
)
BLANK_SAMPLE = blank_record(SAMPLE, ["span"])
# A row's `index` counts steps from the epoch.
ROW = np.dtype([("slot", "i8"), ("index", "i8"), ("y", "f8")])

FIELDS: list[Any] = [
    ("kind", "u1"),
    ("ended", "?"),  # By a stale marker.
    ("samples", "i8"),
    ("seen_at", "f8"),  # When the last sample arrived, whatever its own time says.
    ("heard_at", "f8"),  # The same of the last NaN, which shows that its sender is there.
    ("first_time", "f8"),
    ("first_value", "f8"),
    ("sample_time", "f8"),
    ("sample_value", "f8"),
    # The open step.
    ("phase", "f8"),
    ("index", "i8"),  # Of the last step that was closed.
    ("mean", "f8"),
    ("weight", "f8"),
    ("rate", "f8"),  # A counter's latest.
    ("covered", "f8"),  # The time up to which a delta's idleness has been counted.
    ("span", "f8"),  # That of a delta's last sample; 0 if it did not say.
    # Its pace: the latest gaps between sample times, and between arrivals.
    ("gaps", "f4", 3),
    ("lulls", "f4", 3),
    ("interval", "f4"),  # The medians of each; 0 until there is one.
    ("lull", "f4"),
    # For telling a wrong time from a right one.
    ("heard_time", "f8"),  # The latest time of anything, NaN and stale markers included.
    ("before_leap", "f8"),  # The time before the last sample's, if that one leapt ahead.
    ("low", "f8"),  # Of all its values.
    ("high", "f8"),
    ("strays", "i4"),  # Samples in a row, and in order, that were off its clock,
    ("novelties", "i4"),  # the latest of them that were outside `low` and `high`,
    ("strays_from", "f8"),  # the first one's time and arrival,
    ("strays_at", "f8"),
    ("stray_time", "f8"),  # and the last one's time.
    # For a kind that was guessed.
    ("evidence", "f4"),  # Positive for a counter.
    ("weighed", "i8"),  # Changes of value, zero included.
    ("fell_at", "i8"),  # Which of them was the last fall that no restart explains.
    ("rises", "i8"),
    ("moved", "?"),
    ("only_rose", "?"),
]
_UNKNOWN = ("phase", "first_time", "first_value", "before_leap", "rate")


class Rules(NamedTuple):
    step: float
    now: float
    # Before this arrival time nobody may have been listening, so silence proves no idleness.
    listening_since: float = 0.0
    most_idle: int = 0  # zero rows for one idle stretch of a delta
    # Whether samples come in their final order, so that none waits and none is late.
    ordered: bool = False
    # Whether a counter's reset repeats its last rate, where it would otherwise leave a gap.
    bridges: bool = False
    most_spread: int = 0  # Earlier steps that each get a row of a delta that spans them.
    # Whether a counter's samples are rates already, as an aggregate's are.
    rates: bool = False


def blank_series(dtype: np.dtype[np.void], unknown: tuple[str, ...] = ()) -> Records:
    """A record with FIELDS among its own, for a series that has had no sample."""
    blank = blank_record(dtype, (*_UNKNOWN, *unknown))
    blank["low"], blank["high"] = -np.inf, np.inf
    return blank


def new_samples(count: int) -> Records:
    samples = np.zeros(count, SAMPLE)
    samples["span"] = np.nan
    return samples
