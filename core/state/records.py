"""The records that a model's parameters and a stream's state are made of.

They are stored, and load by name. docs/architecture.md says what to do when one changes.
An EWMA is an exponentially weighted moving average.
"""

import numpy as np

from adesn.core.numeric.memory import float_fields
from adesn.core.numeric.simd import VECTOR_BYTES

LARGEST = 1e100  # values are clipped to this, so that even their squares are finite
MIN_LAGS, MAX_LAGS = 4, 32
MAX_SEASONS = 3
MAX_PHASES = 10080
FEATURES = VECTOR_BYTES // 4  # of each column: one vector of float32

# A model's parameters.

LAYER = float_fields("gain", "leak")
SCALING = float_fields(  # of one column, from the training data
    "centre",  # the median
    "spread",  # the standard deviation, wild values aside; tiny but positive for a constant
    "scale",  # the mean absolute change in a step; likewise positive
    "low",  # the range within which the reservoir sees a level
    "high",
    "reach",  # the largest change that is not wild
    "agility",  # how strongly changes drive the reservoir, beside levels
)
SEASON = float_fields(
    "period",  # in steps
    "pull",  # how strongly its phase drives the reservoir
)
TARGET_COLUMN = np.dtype([("column", "i8")], align=True)

# A stream, and each of its columns.

HEAD = float_fields(
    "last_time",  # of the latest row that had one
    "before_leap",  # the time before that one, if it leapt ahead and may yet prove wrong; else NaN
    "time",  # of the latest row; NaN if it had none
    "position",  # of the latest row: local time in steps, or a count without times
    "age",  # steps taken
    "reason",  # why the latest row alerts, as an index into REASONS
    "score",  # its anomaly score
    "severity",  # its Severity
    "blamed",  # the target that the reason is about
)
TRACK = float_fields(
    "value",  # the latest, with wild values tamed and missing ones filled
    "seen",  # 1 once there has been a value
    "wild",  # 1 while a wild change waits for the next value to confirm it
    "scale",  # EWMA of the absolute change
    "fast",  # EWMAs of the value
    "slow",
    "quick_median",  # running medians: EWMAs whose steps are bounded
    "median",
)
# One phase of a season's table, in standard units.
PHASE = np.dtype([("latest", "f4"), ("profile", "f4")], align=True)
_FORESIGHT = float_fields(
    "coming",  # the table's value for the next row
    "lead",  # EWMA of the series less the table
)
SEASON_AHEAD = np.dtype([("latest", _FORESIGHT), ("profile", _FORESIGHT)], align=True)

# Each target of a stream.

OUTLOOK = float_fields(
    "forecast",  # for the next row, with its band; NaN before the first row
    "lower",
    "upper",
    "last",  # the latest value that was not missing
    "steps",  # since then
    "judged",  # rows behind the two errors
    "error",  # EWMA of the absolute error
    "last_value_error",  # the same for repeating the last value
)

# The mixer's experts. After the readouts come the guesses, which need no training.
CORRECTED, FULL, LINEAR, FIRST_GUESS = range(4)
LAST_VALUE, RUNNING_MEDIAN, FIRST_SEASON = range(3)
GUESSES = FIRST_SEASON + MAX_SEASONS
EXPERTS = FIRST_GUESS + GUESSES
MIXER = np.dtype(
    [
        ("forecasts", "f8", EXPERTS),
        ("losses", "f8", EXPERTS),  # EWMAs of the absolute errors
        ("regrets", "f8", EXPERTS),  # slower EWMAs of the errors far beyond the best expert's
        ("blend", "f8"),  # for the next row, before it is shrunk towards the last value
        ("blend_loss", "f8"),
        ("last_value_loss", "f8"),
        ("miss", "f8"),  # EWMA of the corrected readout's absolute error, in its units
        ("energy", "f8"),  # EWMA of the features' squared length
        ("weights", "f4", FEATURES),  # of the correction
        ("features", "f4", FEATURES),  # behind the standing forecast
    ],
    align=True,
)

BINS = 40
_SIDE = np.dtype(
    [
        ("quantile", "f8"),  # of error / scale
        ("stretch", "f8"),  # the conformal correction
        ("largest", "f8"),  # error, fading
        ("counts", "f4", BINS),  # a fading histogram of error / scale
    ],
    align=True,
)
BAND = np.dtype(
    [
        *float_fields(
            "rows",
            "total",  # of both histograms
            "coverage",  # for which the quantiles were read
            "fast",  # EWMAs of the absolute error
            "medium",
            "slow",
        ).descr,
        ("above", _SIDE),
        ("below", _SIDE),
    ],
    align=True,
)

NODES = 48  # of the baseline's profile, which is linear between them
BASELINE = np.dtype(
    [
        *float_fields(
            "period",  # of the profile's cycle, in steps; 0 for none
            "position",  # of the latest value: local time in steps, or a count without times
            "rows",
            "skipped",  # before the first of them
            "profile_rows",  # those of them that had a profile
            "frozen_rows",  # for which an open incident has kept it from learning
            *("new_level", "last_value", "earlier_value"),  # of that incident
            "shifted",  # 1 once it has moved to that level
            "latest",  # the latest value, winsorised
            "level",  # a slow EWMA of healthy values
            "recent",  # a faster one of all values
            "offset",  # EWMA of a healthy value less the profile
            "noise",  # EWMAs of the absolute distance from the forecast,
            "swing",  # from the level,
            "misfit",  # and from the profile
            "forecasts",  # their sum over the open block of rows,
            "earlier_forecasts",  # and over the one before
            "slope",  # EWMA of their change a row,
            "slope_wobble",  # its mean absolute deviation,
            "slope_rows",  # and the rows for which it has kept its sign
            "moved_at",  # the row of the latest level shift; 0 for none
        ).descr,
        ("profile", "f8", NODES),
        ("support", "f4", NODES),  # rows behind each node
    ],
    align=True,
)
