"""Check a client's rows against a session, and put them in the order that its model takes."""

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from adesn.core.numeric.memory import Floats
from adesn.service.base.clock import leaps_ahead, moment, parse_time
from adesn.service.base.errors import Invalid, listed, quoted
from adesn.service.sessions.form import RowForm
from adesn.service.sessions.schemas import StepsRequest

Cell = TypeVar("Cell")


def in_order(form: RowForm, values: Mapping[str, Cell], absent: Cell) -> list[Cell]:
    """Every input must be named, so that a slip of spelling is never taken for a gap."""
    columns = form.columns
    if len(values) == len(columns):
        try:
            return [values[name] for name in columns]
        except KeyError:
            pass
    for name in values:
        if name not in columns:
            raise Invalid(
                f"values: the model has no column {quoted(name)}. It takes {listed(columns)}."
            )
    for name in form.inputs:
        if name not in values:
            raise Invalid(
                f"values: the input {quoted(name)} is absent. Send null if it is missing."
            )
    return [values.get(name, absent) for name in columns]


def checked_time(form: RowForm, given: float | str | None, previous: float, latest: float) -> float:
    """A row's time in epoch seconds, refused if it leaps past `latest`."""
    time = parse_time(given, form.zone, previous + (form.step or 0))
    if time > latest and leaps_ahead(time, previous, form.step, latest):
        raise Invalid(
            f"time: {moment(time)} is far ahead of the server's clock, and would hide the rows "
            "after it. Check the sender's clock and the time's offset."
        )
    return time


def count_rows(request: StepsRequest) -> int:
    lengths = {f"values.{name}": len(column) for name, column in request.values.items()}
    if request.time is not None:
        lengths["time"] = len(request.time)
    first, rows = next(iter(lengths.items()), ("values", 0))
    for field, length in lengths.items():
        if length != rows:
            raise Invalid(
                f"{quoted(field)} has {length} entries and {quoted(first)} has {rows}. "
                "Every list needs one entry for each row."
            )
    if not rows:
        raise Invalid("values: there are no rows. Send at least one.")
    return rows


def batch_values(form: RowForm, request: StepsRequest, rows: int) -> Floats:
    columns = in_order(form, request.values, [None] * rows)
    return np.ascontiguousarray(np.array(columns, np.float64).T)


def batch_times(
    form: RowForm, request: StepsRequest, rows: int, previous: float, latest: float
) -> Floats:
    if request.time is None:
        return np.full(rows, math.nan)
    times = []
    for index, given in enumerate(request.time):
        try:
            time = checked_time(form, given, previous, latest)
        except Invalid as error:
            field = f"time[{index}]" if rows > 1 else "time"
            raise Invalid(error.detail.replace("time", field, 1)) from None
        times.append(time)
        if given is None:
            previous += form.step or 0
        elif not time <= previous:
            previous = time
    return np.array(times)
