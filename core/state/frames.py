"""A *frame* is the scratch record in which one step of one stream passes from stage to stage.

Frames are never stored.
"""

import numpy as np

from adesn.core.numeric.memory import float_fields
from adesn.core.state.records import GUESSES, MAX_LAGS

# Where things lie in a column's vector of features, which the readout sees beside the states.
CONSTANT = 0
LEVEL = 1
LAGS = 2  # earlier values less the latest, like the smoothers
SMOOTHERS = LAGS + MAX_LAGS
SMOOTHER_COUNT = 6
LIMITED = SMOOTHERS + SMOOTHER_COUNT  # the smoothers and two lags again, clipped
LIMITED_LAGS = LIMITED + SMOOTHER_COUNT
SEASONAL = LIMITED_LAGS + 2

_TABLE_FEATURES = np.dtype(
    [
        ("gap", "f4"),  # from the latest value to what the table expects next
        ("change", "f4"),  # in the table from this row to the next
    ],
    align=True,
)
SEASON_FEATURES = np.dtype([("latest", _TABLE_FEATURES), ("profile", _TABLE_FEATURES)], align=True)
FEATURES_A_SEASON = SEASON_FEATURES.itemsize // 4

# What the reservoir sees: a DRIVE for each column, then one PHASE_DRIVE.
DRIVE = float_fields("level", "change", "deviation")
PHASE_DRIVE = float_fields("sine", "cosine")
DRIVES, PHASE_DRIVES = DRIVE.itemsize // 8, PHASE_DRIVE.itemsize // 8

FRAME = np.dtype(
    [
        ("stream", "i8"),
        ("row", "i8"),  # in the reply; -1 for a step that fills a gap
        *float_fields(
            "accepted", "time", "local_time", "position", "steps", "ready", "muted", "peers"
        ).descr,
    ],
    align=True,
)
CELL = np.dtype(  # one column within a frame
    [
        ("actual", "f8"),
        ("tamed", "f8"),  # NaN where the value is missing
        ("base", "f8"),  # a forecast is base + unit x the readout's output
        ("unit", "f8"),
        ("reach", "f8"),  # the largest change that is not wild
        ("guesses", "f8", GUESSES),
    ],
    align=True,
)
OBSERVATION = float_fields(  # what the baseline, the band and the alert are told about one target
    "actual",  # the value that arrived, within ±1e100; NaN if it is missing
    "forecast",  # what was predicted for it; NaN, like the edges, on a stream's first row
    "lower",
    "upper",
    "last",  # the latest earlier value that was not missing; NaN if there is none
    "steps",  # steps since `last`: 1 when nothing was missed
    "local_time",  # epoch seconds plus the zone's offset; NaN without a time axis
    "step_seconds",  # NaN without a time axis
    "next_forecast",  # the prediction just made for the next row
    "position",  # local time in steps, or a count without times
    "centre",  # from the column's SCALING
    "spread",
    "scale",
    "ready",  # 0 while a cold stream warms up
    "muted",
    "partner",  # the value of the target that moves most like this one; NaN for none
)
