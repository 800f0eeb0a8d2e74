"""What the band and the alert are told about one target at one step."""

from adesn.core.numeric.memory import float_fields

OBSERVATION = float_fields(
    "actual",  # the value that arrived, within ±1e100; NaN if it is missing
    "forecast",  # what was predicted for it; NaN, like the edges, on a stream's first row
    "lower",
    "upper",
    "last",  # the latest earlier value that was not missing; NaN if there is none
    "steps",  # steps since `last`: 1 when nothing was missed
    "local_time",  # epoch seconds plus the zone's offset; NaN without a time axis
    "step_seconds",  # NaN without a time axis
    "next_forecast",  # the prediction just made for the next row
    "centre",  # the training data's median
    "spread",  # its standard deviation, wild values aside; tiny but positive for a constant
    "scale",  # its mean absolute change in a step; likewise positive
    "ready",  # 0 while a cold stream warms up
    "in_sample",  # 1 during training, on rows that the readout was fitted to
)
