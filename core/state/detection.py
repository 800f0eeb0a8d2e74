"""The records behind a target's alert: its expectation, its signals and its incident.

They are stored, like those of `records`. Values are in *standard units*, (value - origin) / unit,
so that tables fit single precision. No size here depends on the step.
"""

from enum import IntEnum

import numpy as np

from adesn.core.numeric.memory import float_fields
from adesn.core.state.clock import DAY

SLOTS = 144  # of the cycle's table: ten minutes each, if the cycle is the day
HOURS = 168  # of the week's table
ZONES = 48  # parts of the cycle that each have their own spread
_KNOWN_DAYS = 2  # of training, from which another cycle than the day is believed

_PASSAGE = float_fields(  # through the open entry of a table
    "index",  # of that entry, counted without wrapping round
    "before",  # what the table says of the entry before it, of it, and of the next
    "here",
    "after",
    "total",  # of its rows' values
    "rows",
    "health",  # the worst Health among them
)
CYCLE = np.dtype(
    [
        *float_fields(
            "period",  # in steps; 0 for none
            "daily",  # 1 if it is the day, and then the week is learnt too
            "closed",  # slots learnt from
            "changes",  # behind the next three
            "change",  # EWMA of a slot's change from one cycle to the next,
            "wobble",  # and of its absolute deviation
            "growth",  # the steady part of that change
            "week_total",  # of the open hour's distances from the day's table
            "day_echo",  # positive while the series is nearer to `latest` after one visit,
            "week_echo",  # and to `once`
        ).descr,
        ("slot", _PASSAGE),
        ("hour", _PASSAGE),
        ("once", _PASSAGE),  # the same hours, as a single earlier week showed them
        ("usual", "f4", SLOTS),  # the healthy value, as of the slot's latest visit
        ("latest", "f4", SLOTS),  # the value at that visit, healthy or not
        ("week_usual", "f4", HOURS),  # the healthy distance from the day's table
        ("week_latest", "f4", HOURS),  # the value a week ago
        ("visits", "u1", SLOTS),  # counted up to two
        ("streak", "u1", SLOTS),  # visits in a row that agreed on another value
        ("week_visits", "u1", HOURS),
    ],
    align=True,
)
_CHANGE = float_fields(  # a lasting change that was accepted: value = shift + gain x former value
    "seconds",  # for which the former normal is still remembered; 0 if there is none
    "shift",
    "gain",
    "scale",  # as they formerly were
    "moving",
    "back",  # recent rows at the former normal
)
_LINE = float_fields(  # through the latest values, healthy or not
    "rows",
    "level",
    "slope",  # a step
    "residual",  # EWMA of a value's absolute distance from the line
    "wobble",  # EWMA of a healthy slope's absolute distance from the long-run one
)
EXPECTATION = np.dtype(
    [
        *float_fields(
            "origin",
            "unit",  # 0 before the first row
            "rows",  # learnt from
            "idle",  # recent steps that were not
            "level",  # Holt's level and slope a step
            "slope",
            "middle",  # a much slower EWMA of the value
            "signed",  # 1 once a value has been negative
            "offset",  # EWMA of the distance from the cycle's tables
            "level_miss",  # EWMAs of the absolute distance from the level,
            "cycle_miss",  # from the tables,
            "cycle_rows",  # (over this many rows)
            "spread",  # and from the expectation
            "scale",  # how many times noisier accepted changes have made the series
            "zone",  # of the latest row
            "ahead",  # of the stream's position, after a change of model without times
            "warming",  # seconds for which a successor may still be warming up
            "warmed",  # EWMA of its distance from the expectation meanwhile
        ).descr,
        ("change", _CHANGE),
        ("quick", _LINE),
        ("slow", _LINE),
        ("cycle", CYCLE),
        ("zone_spread", "f4", ZONES),  # over `spread`, less 1
    ],
    align=True,
)


class Health(IntEnum):
    """What a row may teach."""

    HEALTHY = 0
    DRIFTING = 1  # in an incident that crept up
    BROKEN = 2  # in one that began at once
    CHANGED = 3  # in one that has lasted for most of a cycle, or after that was accepted


class Signal(IntEnum):
    """What the scorer reads. *Local* is the expectation plus the recent distance from it."""

    CHANGE = 0  # from the last value
    ERROR = 1  # of the forecast
    SURPRISE = 2  # that error over its recent size
    LOCAL = 3  # the distance from local
    HELD = 4  # the least of three such distances in a row
    STEP = 5  # their EWMA over a few rows
    HEIGHT = 6  # the distance from the long-run middle
    DISTANCE = 7  # from the expectation, in spreads
    SHORT = 8  # its EWMAs over 10, 60 and 360 rows
    MEDIUM = 9
    LONG = 10
    ERRATIC = 11  # EWMA of the absolute error, over its usual size
    STUCK = 12  # rows without a move, weighted by how often it moves
    RELATION = 13  # EWMA of the distance from what a partner implies, over its usual size


SIGNAL_COUNT = len(Signal)
SIDES = 2 * SIGNAL_COUNT  # signal i has a habit for rises at 2i, and one for falls at 2i + 1
RANKS = 8
HABIT = np.dtype(  # logarithms of the peaks that a signal has reached in blocks of rows
    [
        ("typical", "f4"),  # their EWMA
        ("energy", "f4"),  # their root mean square
        ("recent", "f4"),  # their maximum, fading within a few blocks
        ("highest", "f4", RANKS),  # in falling order, fading over weeks
    ],
    align=True,
)
_RELATION = float_fields(
    "partner",  # 1 + the target that moves most like this one; 0 for none
    "rows",
    *("mean", "partner_mean", "variance", "partner_variance", "covariance"),  # EWMAs
    "residual",  # EWMA of the regression's absolute error
)
SIGNALS = np.dtype(
    [
        *float_fields(
            "rows",
            "last",  # value
            "local",  # EWMA of the distance from the expectation
            "lagging",  # EWMA of that, which a ramp leaves further behind
            "cyclic",  # 1 if the cycle's table knew the latest row
            "last_local",  # the LOCAL signal one row ago, and two
            "earlier_local",
            "movement",  # EWMAs of the absolute change,
            "moving",  # of whether there is one,
            "local_miss",  # of the absolute distance from local,
            "error",  # and of the absolute error, slowly
            "recent_error",  # and quickly
            "still",  # rows without a move
            "drift_rows",  # for which a slow signal has been high
            "block_rows",
            "blocks",
            "loudest",  # the log of the typical CHANGE that the highest peaks belong with
            "zone",  # of the latest row,
            "zone_peak",  # and the largest CHANGE since it was entered
        ).descr,
        ("relation", _RELATION),
        ("now", "f4", SIGNAL_COUNT),
        ("peak", "f4", SIDES),  # of the open block
        ("gate", "f4", SIDES),  # the height under which a signal is not worth scoring
        ("habit", HABIT, SIDES),
        ("zone_peaks", "f4", (ZONES, 2)),  # the two largest changes in each zone, fading
    ],
    align=True,
)

_COURSE = float_fields(  # of an incident, from which a lasting change is accepted
    *("last", "earlier"),  # values, for a median of three
    *("value", "usual"),  # EWMAs of that median and of the former expectation,
    *("slow_value", "slow_usual"),  # and slower ones
    *("shift_miss", "gain_miss"),  # EWMAs of the absolute error of adding, and of multiplying
    "movement",  # EWMA of the absolute change
    *("furthest", "furthest_share"),  # the largest smoothed distance, and that over the expectation
    "steady",  # seconds since both last grew
)
_EXTENT = float_fields(  # of departures to one side, in the target's units
    "distance",  # the largest in the latest incident
    "share",  # the same over the expectation
    "excused",  # feedback: smaller ones were false alarms,
    "confirmed",  # and larger ones were real; 0 for no feedback
)
INCIDENT = np.dtype(
    [
        *float_fields(
            "value",  # of the latest row that had one, in the target's units
            "expected",  # for the latest row, likewise
            "reason",  # of the latest row, whatever the options; 0 with no open incident
            "invalid",  # 1 if its value is outside the valid range
            "rows",  # of the open incident; 0 if there is none
            "seconds",
            "kind",  # the Kind that opened it
            "anchor",  # what was expected of its first row, less the expectation
            "sensitivity",  # the least at which it would have opened
            "muted",  # seconds of it, which bring its acceptance no nearer
            "abnormal",  # rows
            "calm",  # normal rows in a row
            "size",  # EWMA of its abnormal rows' distance in spreads
            "grave",  # its rows that were far enough away to be critical
            "critical",
        ).descr,
        ("up", _EXTENT),
        ("down", _EXTENT),
        ("course", _COURSE),
    ],
    align=True,
)

# Scratch, within a frame.

REFERENCES = ("typical", "energy", "recent", "first", "third", "eighth")
CONTEXT = (
    "zone_first",
    "zone_second",
    "share",
    "swing",
    "falling",
    "youth",
    "sparse",
    "coarse",
    "smooth",
    "acyclic",
    "constant",
)
FEATURE_COUNT = SIGNAL_COUNT * len(REFERENCES) + len(CONTEXT)
UNITS = 32  # of the scorer's hidden layer
READING = np.dtype(  # one row beside its expectation, in standard units
    [
        *float_fields(
            "value",
            "former",  # what it would be, were it not for an accepted change
            "zero",  # where the target's own zero lies
            "step",  # in seconds
            "seconds",  # since the row before
            "zone",
            "day",  # what the cycle's table says; NaN if it does not know
            "week",  # what the week adds
            "offset",  # and what the recent distance from both does
            "zone_ratio",  # the spread here over the whole cycle's
            "usual",  # the expectation, were it not for an accepted change
            "expected",
            "low",  # the range of what may be expected, given the tables' doubts
            "high",
            "leeway",  # the offset, which may be what a quiet day left behind
            "timing_low",  # the part of each edge that allows for an early or late event
            "timing_high",
            "spread",  # the usual distance from the expectation, at this point of the cycle
            "tiny",  # a smaller distance is rounding
            "forecast",
            "implied",  # by the partner; NaN if it says nothing
            "scored",  # 1 if `features` were worked out
        ).descr,
        ("features", "f4", FEATURE_COUNT),
        ("hidden", "f4", UNITS),  # before the activation
        ("steepness", "f4", UNITS),  # of those in log(sensitivity)
    ],
    align=True,
)


def expectation_cycle(period: float, step: float | None, rows: float) -> tuple[float, bool]:
    """The expectation's period in steps, and whether it is the day, given the baseline's.

    Where rows have times it is the calendar's, which the stream goes on to learn, unless training
    has seen enough days to know better.
    """
    if not step:
        return period, False
    day = DAY / step
    if step > DAY / 4:
        return period or (7 * day if step <= DAY else 0.0), False
    own = period not in (0, day, 7 * day) and rows >= _KNOWN_DAYS * day
    return (period, False) if own else (day, True)
