"""Reads calendar dates. A column has few different ones, so each is parsed once."""

import re
from datetime import date
from itertools import pairwise

import numpy as np

from adesn.service.base.errors import Invalid, quoted
from adesn.service.datasets.reading.cells.spelling import BARE_DATE, MONTHS
from adesn.service.datasets.reading.options import DateOrder
from adesn.service.datasets.reading.table import Floats

_EPOCH = date(1970, 1, 1).toordinal()
_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def read_days(name: str, texts: list[str], order: DateOrder | None) -> tuple[Floats, list[str]]:
    """Days since 1970 for each of a column's different dates (NaN if it is none), and notes."""
    fields = [_fields(text.lower()) for text in texts]
    if _lacks_year(fields):
        raise Invalid(
            f"Column {quoted(name)} has dates like {quoted(texts[0])}, with no year. Add it, or "
            "set time_column=none to take the rows in file order."
        )
    if all(len(numbers[0]) == 4 for _, numbers in fields if numbers):
        return np.array([_day(each, "ymd") for each in fields]), []
    readings = {each: np.array([_day(f, each) for f in fields]) for each in _ORDERS}
    if all(np.array_equal(readings["dmy"], days, equal_nan=True) for days in readings.values()):
        return readings["dmy"], []
    order = order or _settle(name, texts, readings)
    return readings[order], [f"Read the dates of {quoted(name)} {_WORDS[order]}."]


def _settle(name: str, texts: list[str], readings: dict[DateOrder, Floats]) -> DateOrder:
    valid = {order: int(np.isfinite(days).sum()) for order, days in readings.items()}
    orders = [order for order in _ORDERS if valid[order] == max(valid.values())]
    if "ymd" in orders and len(orders) > 1:
        # 24-01-15 or 15-01-24: the year is the end that changes least.
        span = {o: np.nanmax(readings[o]) - np.nanmin(readings[o]) for o in orders}
        orders = ["ymd"] if all(span["ymd"] < span[o] for o in orders[:-1]) else orders[:-1]
    first, last = readings[orders[0]], readings[orders[-1]]
    differing = np.flatnonzero((first != last) & np.isfinite(first))
    if len(differing) and not re.match(r"\d\d?\. ?\d", texts[differing[0]]):  # dots: day first
        raise Invalid(
            f"Column {quoted(name)} has dates like {quoted(texts[differing[0]])}, and none of them "
            "shows whether the day or the month comes first. Set date_order=dmy or date_order=mdy."
        )
    return orders[0]


def _lacks_year(fields: list[tuple[str, list[str]]]) -> bool:
    """Jan-20, Feb-20 are months of 2020, but Jan-20, Jan-21 are days of an unknown year."""
    named = [numbers for form, numbers in fields[:50] if form == "named" and len(numbers) == 2]
    months = [month for month, other in named if len(other) <= 2]
    return 2 * len(months) > len(fields[:50]) and (
        2 * sum(a == b for a, b in pairwise(months)) >= len(months) - 1
    )


def _fields(text: str) -> tuple[str, list[str]]:
    """The form of a date and its numbers. A month's name becomes the first number."""
    if len(text) > 60 or not BARE_DATE.fullmatch(text := " ".join(text.split())):
        return "plain", []
    numbers = re.findall(r"[0-9]+", text)
    if named := [MONTHS[word] for word in re.findall(r"[^\W\d]+", text) if word in MONTHS]:
        return "named", [str(named[-1]), *numbers]  # the last, since `mar` is also a Tuesday
    if len(numbers) == 1 and len(digits := numbers[0]) in (6, 8):
        return "plain", [digits[:4], digits[4:6], digits[6:] or "1"]
    if len(numbers) == 2 and (period := re.search(r"[qw](?=\d)", text)):
        return period[0], numbers
    return "plain", numbers


def _day(fields: tuple[str, list[str]], order: DateOrder) -> float:
    form, numbers = fields
    try:
        if form in "qw":
            period, year = sorted(map(int, numbers))
            weekly = form == "w"
            day = date.fromisocalendar(year, period, 1) if weekly else date(year, 3 * period - 2, 1)
            return day.toordinal() - _EPOCH
        y, m, d = _arrange(form, numbers, order)
        if len(y) not in (2, 4):
            return np.nan
        year = int(y) if len(y) == 4 else (int(y) + 31) % 100 + 1969
        return date(year, int(m), int(d)).toordinal() - _EPOCH
    except (ValueError, OverflowError):
        return np.nan


def _arrange(form: str, numbers: list[str], order: DateOrder) -> tuple[str, str, str]:
    """Year, month and day. Raises ValueError if the numbers are too few or too many."""
    if len(numbers) == 2:
        month, year = sorted(numbers, key=len)
        if form == "plain" and len(year) != 4:
            raise ValueError
        return year, month, "1"
    a, b, c = numbers
    if form == "named":
        return (b, a, c) if len(b) == 4 or (order == "ymd" and len(c) != 4) else (c, a, b)
    if len(a) == 4 or order == "ymd":
        return a, b, c
    return (c, b, a) if order == "dmy" else (c, a, b)
