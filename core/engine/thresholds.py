"""When each of many streams will reach a threshold, read from their states in one call."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adesn.core.baseline import pace
from adesn.core.baseline.expectation import ROW_SECONDS, standard
from adesn.core.numeric.jit import entry
from adesn.core.numeric.memory import Floats
from adesn.core.state.access import clock_of, expectation_of, plan_of

LEAST_ROWS = 10


class TimeToThreshold(NamedTuple):
    """Seconds from each stream's latest value: 0 if it is there, inf for never, NaN if unknown."""

    seconds: Floats
    earliest: Floats
    latest: Floats


@entry
def fill_times(
    streams: NDArray[np.int64], target: int, thresholds: Floats, sign: float, out: Floats
) -> None:
    """`out` is [3, streams], as in TimeToThreshold."""
    for i in range(len(streams)):
        plan, times = plan_of(streams[i]), (math.nan, math.nan, math.nan)
        if 0 <= target < plan.targets and not math.isnan(thresholds[i]):
            expectation = expectation_of(plan, streams[i], target)
            if expectation.quick.rows >= LEAST_ROWS:
                times = pace.steps_to(expectation, standard(expectation, thresholds[i]), sign)
        for part in range(3):
            out[part, i] = times[part] * (clock_of(plan).step or ROW_SECONDS)
