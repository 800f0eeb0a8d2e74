"""What a stream answers."""

import math
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.memory import Floats, float_fields, offset_of
from adesn.core.state.reasons import REASONS


class Column(IntEnum):
    """The columns of `Steps.table`. Target j has value, lower and upper at PREDICTION + 3j."""

    ACCEPTED = 0
    TIME = 1
    READY = 2
    SCORE = 3
    ALERT = 4
    REASON = 5
    PREDICTION = 6


# A row of the table is a VERDICT, and then a PREDICTION for each target.
VERDICT = float_fields(*(column.name.lower() for column in Column if column < Column.PREDICTION))
PREDICTION = float_fields("value", "lower", "upper")
VERDICT_WIDTH, PREDICTION_WIDTH = VERDICT.itemsize // 8, PREDICTION.itemsize // 8
_VALUE, _LOWER, _UPPER = (
    slice(VERDICT_WIDTH + offset_of(PREDICTION, name) // 8, None, PREDICTION_WIDTH)
    for name in ("value", "lower", "upper")
)


def reply_width(targets: int) -> int:
    return VERDICT_WIDTH + PREDICTION_WIDTH * targets


class Steps:
    """The replies to n rows: each row's verdict, and the prediction for the row after it."""

    __slots__ = ("table",)

    def __init__(self, table: Floats) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table)

    @property
    def accepted(self) -> NDArray[np.bool_]:
        """False where a row was not later than the last, and moved nothing."""
        return self.table[:, Column.ACCEPTED].astype(bool)

    @property
    def time(self) -> Floats:
        return self.table[:, Column.TIME]

    @property
    def ready(self) -> NDArray[np.bool_]:
        return self.table[:, Column.READY].astype(bool)

    @property
    def anomaly_score(self) -> Floats:
        return self.table[:, Column.SCORE]

    @property
    def alert(self) -> NDArray[np.bool_]:
        return self.table[:, Column.ALERT].astype(bool)

    @property
    def reason(self) -> NDArray[np.int64]:
        """Indices into REASONS."""
        return self.table[:, Column.REASON].astype(np.int64)

    @property
    def value(self) -> Floats:
        """[n, targets], like `lower` and `upper`."""
        return self.table[:, _VALUE]

    @property
    def lower(self) -> Floats:
        return self.table[:, _LOWER]

    @property
    def upper(self) -> Floats:
        return self.table[:, _UPPER]


class Step:
    """The reply to one row, in plain Python values. A prediction has an entry for each target."""

    __slots__ = ("row",)

    def __init__(self, row: list[float]) -> None:
        self.row = row

    def __repr__(self) -> str:
        names = ("value", "lower", "upper", "anomaly_score", "alert", "accepted")
        return f"Step({', '.join(f'{name}={getattr(self, name)}' for name in names)})"

    @property
    def accepted(self) -> bool:
        return bool(self.row[Column.ACCEPTED])

    @property
    def time(self) -> float | None:
        return _or_none(self.row[Column.TIME])

    @property
    def ready(self) -> bool:
        return bool(self.row[Column.READY])

    @property
    def anomaly_score(self) -> float | None:
        return _or_none(self.row[Column.SCORE])

    @property
    def alert(self) -> bool:
        return bool(self.row[Column.ALERT])

    @property
    def reason(self) -> str | None:
        return REASONS[int(self.row[Column.REASON])]

    @property
    def value(self) -> list[float]:
        return self.row[_VALUE]

    @property
    def lower(self) -> list[float]:
        return self.row[_LOWER]

    @property
    def upper(self) -> list[float]:
        return self.row[_UPPER]


def true_runs(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """[runs, 2]: where each unbroken run of true flags begins, and one past its end."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _or_none(number: float) -> float | None:
    return None if math.isnan(number) else number
