"""What a stream answers."""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.memory import Floats, float_fields, offset_of
from adesn.core.state.reasons import REASONS, SEVERITIES, explain

Numbers = TypeVar("Numbers")


class Column(IntEnum):
    """The first columns of `Steps.table`. Target j has value, lower, upper at PREDICTION + 3j."""

    ACCEPTED = 0
    TIME = 1
    READY = 2
    SCORE = 3
    ALERT = 4
    REASON = 5
    PREDICTION = 6


# A row of the table is a VERDICT, a PREDICTION for each target, a JUDGED for each, and a BLAME.
VERDICT = float_fields(*(column.name.lower() for column in Column if column < Column.PREDICTION))
PREDICTION = float_fields("value", "lower", "upper")
JUDGED = float_fields("value", "lower", "upper", "expected")
BLAME = float_fields(
    "severity",  # an index into SEVERITIES
    "target",  # that the reason is about; 0 with no alert
    "value",  # its latest that was not missing; NaN with no alert
    "muted",  # as it was given
)
VERDICT_WIDTH, PREDICTION_WIDTH, JUDGED_WIDTH, BLAME_WIDTH = (
    len(each.names or ()) for each in (VERDICT, PREDICTION, JUDGED, BLAME)
)
FIXED_WIDTH, TARGET_WIDTH = VERDICT_WIDTH + BLAME_WIDTH, PREDICTION_WIDTH + JUDGED_WIDTH
_SEVERITY, _BLAMED, _BLAMED_VALUE, _MUTED = range(-BLAME_WIDTH, 0)


def reply_width(targets: int) -> int:
    return FIXED_WIDTH + TARGET_WIDTH * targets


@cache
def reply_type(targets: int) -> np.dtype[np.void]:
    """A row of the table, with names."""
    each = (targets,)
    parts = [("prediction", PREDICTION, each), ("judged", JUDGED, each)]
    return np.dtype([("verdict", VERDICT), *parts, ("blame", BLAME)])


@cache
def _columns(width: int, part: str, name: str) -> slice:
    """Where one field lies for every target, in a row of this width."""
    row = reply_type((width - FIXED_WIDTH) // TARGET_WIDTH)
    start, one = offset_of(row, part), row[part].base
    return slice(
        (start + offset_of(one, name)) // 8, (start + row[part].itemsize) // 8, one.itemsize // 8
    )


class Band(NamedTuple, Generic[Numbers]):
    value: Numbers
    lower: Numbers
    upper: Numbers


class Steps:
    """The replies to n rows: each row's verdict, and the prediction for the row after it."""

    __slots__ = ("table",)

    def __init__(self, table: Floats) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table)

    @property
    def accepted(self) -> NDArray[np.bool_]:
        """False where a row was ignored for its time, and moved nothing."""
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
    def severity(self) -> NDArray[np.int64]:
        """Indices into SEVERITIES: 0 for no alert, 1 for a warning and 2 for critical."""
        return self.table[:, _SEVERITY].astype(np.int64)

    @property
    def blamed(self) -> NDArray[np.int64]:
        """The index of the target that each reason is about."""
        return self.table[:, _BLAMED].astype(np.int64)

    @property
    def muted(self) -> NDArray[np.bool_]:
        return self.table[:, _MUTED].astype(bool)

    def explain(self, row: int, targets: Sequence[str]) -> str | None:
        """A row's reason as a sentence, given the targets' names."""
        return Step(self.table[row].tolist(), targets).reason

    @property
    def expected(self) -> Floats:
        """[n, targets], like all that follow: the healthy value for each row itself."""
        return self._each("judged", "expected")

    @property
    def value(self) -> Floats:
        return self._each("prediction", "value")

    @property
    def lower(self) -> Floats:
        return self._each("prediction", "lower")

    @property
    def upper(self) -> Floats:
        return self._each("prediction", "upper")

    @property
    def judged_against(self) -> Band[Floats]:
        """The forecast of each row itself. After a gap it is not the row before's prediction."""
        return Band(*(self._each("judged", name) for name in Band._fields))

    def _each(self, part: str, name: str) -> Floats:
        return self.table[:, _columns(self.table.shape[1], part, name)]


class Step:
    """The reply to one row, in plain Python values. A prediction has an entry for each target."""

    __slots__ = ("row", "targets")

    def __init__(self, row: list[float], targets: Sequence[str] = ()) -> None:
        self.row = row
        self.targets = targets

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
        reason, at = int(self.row[Column.REASON]), int(self.row[_BLAMED])
        if not self.targets:
            return REASONS[reason]
        return explain(reason, self.targets[at], self.row[_BLAMED_VALUE], self.expected[at])

    @property
    def severity(self) -> str | None:
        return SEVERITIES[int(self.row[_SEVERITY])]

    @property
    def target(self) -> str | None:
        """The target that the reason is about."""
        return self.targets[int(self.row[_BLAMED])] if self.alert and self.targets else None

    @property
    def expected(self) -> list[float]:
        """The healthy value for the row that was sent."""
        return self._each("judged", "expected")

    @property
    def value(self) -> list[float]:
        return self._each("prediction", "value")

    @property
    def lower(self) -> list[float]:
        return self._each("prediction", "lower")

    @property
    def upper(self) -> list[float]:
        return self._each("prediction", "upper")

    @property
    def judged_against(self) -> Band[list[float]]:
        return Band(*(self._each("judged", name) for name in Band._fields))

    def _each(self, part: str, name: str) -> list[float]:
        return self.row[_columns(len(self.row), part, name)]


def true_runs(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """[runs, 2]: where each unbroken run of true flags begins, and one past its end."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _or_none(number: float) -> float | None:
    return None if math.isnan(number) else number
