"""The result of reading a file."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


@dataclass
class Table:
    """Columns of equal length, oldest row first. NaN is a missing value; none is infinite.

    `time` is in epoch seconds. With `wall_clock` the file gave no offsets: times are stored as if
    UTC, and step back only where an hour repeats because the clocks did.
    """

    time: Floats | None
    wall_clock: bool
    time_column: str | None
    step_seconds: float | None
    values: dict[str, Floats]
    units: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)  # column name -> why
    notes: list[str] = field(default_factory=list)
