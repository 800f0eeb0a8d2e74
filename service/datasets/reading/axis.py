"""Finds the column, or columns, that say when each row was measured."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adesn.service.base.errors import Invalid, listed, quoted
from adesn.service.datasets.reading.cells import times
from adesn.service.datasets.reading.cells.spelling import Kind
from adesn.service.datasets.reading.cells.times import DAY, Times
from adesn.service.datasets.reading.grid import Cells, Grid, floats, is_text, sample
from adesn.service.datasets.reading.options import ReadOptions, TimeUnit
from adesn.service.datasets.reading.table import Floats

_DATE_WORDS = "date|datetime|date[ _/]time|datum|fecha|data|ds|day|month|period|日期"
_TIME_WORDS = "time|time[ _]?stamp|zeit|zeitstempel|temps|tiempo|elapsed(?:[ _]time)?|时间|時間"
_TIME_NAME = re.compile(rf"_?@?(?:({_DATE_WORDS})|{_TIME_WORDS})(?:[ _(\[/]+(\w+)[)\]]?)?")
_CLOCK_NAME = "time|zeit|uhrzeit|hhmm(ss)?|hrmn"
_EPOCH_NAME = re.compile(
    r"time|date|datum|stamp|epoch|unix|clock|(^|_)(ts|t|dt|at)$|^(column_\d+|index|x)$"
)
# 202401, 20240131, and so on to the second. Ten digits from 16 to 18 are epoch seconds.
_COMPACT = re.compile(
    r"(?!1[678]\d{8}$)(1[6-9]|20)\d\d(0[1-9]|1[0-2])([0-3]\d(([01]\d|2[0-4])([0-5]\d){0,2})?)?"
)
_NAMED_UNITS: dict[str | None, TimeUnit] = {
    **dict.fromkeys((None, "s", "sec", "seconds"), "s"),
    **{"ms": "ms", "us": "us", "ns": "ns", "min": "min", "minutes": "min"},
    **{"h": "h", "hours": "h", "d": "d", "days": "d"},
}
_PARTS = {
    "year": "year|yr|yyyy|yy|jahr|año|année|年",
    "month": "month|mon|mo|monat|mes|mois|月",
    "day": "day|dy|dd|tag|día|jour|日",
    "hour": "hour|hr|hh|hour[ _]ending|stunde|hora|heure|时",
    "minute": "minute|mn|mi",
    "second": "second|ss",
}
_HALVES = ({"am"}, {"pm"}, {"am", "pm"})
_EARLIEST, _LATEST = -30_610_224_000, 253_402_300_799  # the years 1000 and 9999


def is_word_for_time(name: str) -> bool:
    words = "|".join([_TIME_NAME.pattern, _CLOCK_NAME, *_PARTS.values(), "ts|t|dt|epoch|when"])
    return bool(re.fullmatch(words, name.lower()))


@dataclass
class Axis:
    columns: list[str]  # the first gives the axis its name
    times: Times


def find_axis(grid: Grid, kinds: dict[str, Kind], options: ReadOptions) -> Axis | None:
    wanted = options.time_column or ("time" if grid.literal and "time" in grid.columns else None)
    if wanted is None:
        candidates = [] if grid.literal else _candidates(grid, kinds)
    elif wanted.lower() == "none" and wanted not in grid.columns:
        return None
    else:
        candidates = [column_named(grid, wanted, "time_column")]
    for name in candidates:
        if axis := _read(grid, name, kinds, options, chosen=wanted is not None):
            seconds = axis.times.seconds
            seconds[(seconds < _EARLIEST) | (seconds > _LATEST)] = np.nan
            if wanted or kinds[name] == "date" or not np.isnan(seconds).all():
                return axis
    return None


def column_named(grid: Grid, wanted: str, option: str) -> str:
    if wanted in grid.columns:
        return wanted
    for name in grid.columns:
        if name.casefold() == wanted.strip().casefold():
            return name
    known = listed(list(grid.columns))
    raise Invalid(f"{option} is {quoted(wanted)}, but the columns are {known}.")


def _candidates(grid: Grid, kinds: dict[str, Kind]) -> list[str]:
    """Best first: dates, then numbers with a telling name, then times of day."""

    def rank(name: str) -> tuple[bool, bool, bool]:
        constant = len(set(sample(grid.columns[name]))) == 1 and "clock" not in kinds.values()
        named = _TIME_NAME.fullmatch(name.lower())
        return constant, kinds[name] != "date", not named

    dates = [name for name, kind in kinds.items() if kind == "date"]
    numbers = [
        name
        for name, kind in kinds.items()
        if kind == "number"
        and (_TIME_NAME.fullmatch(name.lower()) or _EPOCH_NAME.search(name.lower()))
    ]
    year = _part(kinds, "year")
    clocks = [
        name
        for position, (name, kind) in enumerate(kinds.items())
        if kind == "clock" and (position == 0 or _TIME_NAME.fullmatch(name.lower()))
    ]
    return sorted(dates + numbers, key=rank) + ([year] if year else []) + clocks


def _part(kinds: dict[str, Kind], part: str) -> str | None:
    pattern = _PARTS[part] + {"month": "|mm", "minute": "|min|mm_2", "second": "|sec"}.get(part, "")
    usable = ("number", "text") if part == "month" else ("number",)
    return next((n for n in kinds if kinds[n] in usable and re.fullmatch(pattern, n.lower())), None)


def _read(
    grid: Grid, name: str, kinds: dict[str, Kind], options: ReadOptions, chosen: bool
) -> Axis | None:
    cells = grid.columns[name]
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        axis = Axis([name], times.from_timestamps(cells))
    elif kinds[name] == "clock":
        return Axis([name], times.from_clock(name, cells))
    elif name == _part(kinds, "year") and not options.time_unit:
        if (dated := _from_parts(grid, name, kinds)) is None:
            return None
        axis = dated
    elif kinds[name] == "number" and grid.literal and not options.time_unit:
        counts = _counts(cells)
        unit = times.epoch_unit(counts[0]) or "s"
        axis = Axis([name], times.from_count(name, counts, unit))
    elif kinds[name] == "number":
        if (counted := _from_numbers(name, cells, options.time_unit, chosen)) is None:
            return None
        axis = Axis([name], counted)
    else:
        axis = Axis([name], times.from_text(name, cells.cast(pa.string()), options.date_order))
    return axis if grid.literal else _with_time_of_day(grid, axis, kinds)


def _counts(cells: Cells) -> Floats:
    """Plain numbers, with NaN for any other cell."""
    try:
        counts = floats(cells)
    except pa.ArrowInvalid:
        text = pc.utf8_trim_whitespace(cells)
        grouped = pc.match_substring_regex(text, r"^\d{1,3}(\D\d{3}){3,}$")
        text = pc.if_else(grouped, pc.replace_substring_regex(text, r"\D", ""), text)
        text = pc.replace_substring(text, ",", ".")
        plain = pc.match_substring_regex(text, r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$")
        counts = floats(pc.if_else(plain, text, None))
    counts[(counts > 1e20) | (counts < -1e20)] = np.nan
    return counts


def _from_numbers(name: str, cells: Cells, unit: TimeUnit | None, chosen: bool) -> Times | None:
    counts = _counts(cells)
    if unit:
        return times.from_count(name, counts, unit)
    some = counts[:: len(counts) // 1000 + 1]
    some = some[~np.isnan(some)]
    if not len(some):
        return Times(np.full(len(counts), np.nan), False) if chosen else None
    low, typical, high = some.min(), float(np.median(some)), some.max()
    named = _TIME_NAME.fullmatch(name.lower())
    steps = np.diff(counts[:1000])
    ordered = max((steps >= 0).sum(), (steps <= 0).sum()) >= 0.9 * len(steps) and low < high

    digits = [text.removesuffix(".0") for text in sample(cells)[:50]]
    compact = sum(bool(_COMPACT.fullmatch(text)) for text in digits) > 0.9 * len(digits)
    if compact and (named or chosen or (ordered and typical > 1e7)):
        whole = pa.array(counts, mask=~(np.abs(counts) < 1e15)).cast(pa.int64(), safe=False)
        return times.from_text(name, whole.cast(pa.string()), None)
    if epoch := times.epoch_unit(typical):
        if (steps == 0).any() and all(re.fullmatch(r"1[.,]?\d{0,5}E\+\d\d", t) for t in digits):
            raise Invalid(
                f"Column {quoted(name)} has times like {quoted(digits[0])}, which a spreadsheet "
                "has rounded. Upload the original export, or set time_column=none."
            )
        # A byte counter can be as large as a time, but seldom stays within a fifth of its size.
        plausible = (
            named or chosen or (ordered and high < 1.2 * low and 9e8 < _leading(typical) < 2.3e9)
        )
        return _from_epoch(name, counts, epoch) if plausible else None
    if named and low > 20_000 and high < 80_000:
        if named[1] or (some.round(3) != some).any():
            return times.from_count(name, counts, "excel")
        if ordered and not chosen and named[2] is None:
            raise Invalid(
                f"Column {quoted(name)} has times like {typical:g}, which could be seconds or a "
                "spreadsheet's day numbers. Set time_unit=s or time_unit=excel."
            )
    if chosen or (named and not named[1] and named[2] in _NAMED_UNITS and ordered):
        return times.from_count(name, counts, _NAMED_UNITS.get(named[2] if named else None, "s"))
    return None


def _leading(count: float) -> float:
    """The seconds in a count of seconds, milliseconds, microseconds or nanoseconds."""
    return _leading(count / 1000) if count >= 1e11 else count


def _from_epoch(name: str, counts: Floats, unit: TimeUnit) -> Times:
    result = times.from_count(name, counts, unit)
    # A count in another unit, or a cut one, is no time at all.
    result.seconds[(result.seconds < 1e7) & (np.nanmedian(result.seconds[:1000]) > 9e8)] = np.nan
    return result


def _from_parts(grid: Grid, year: str, kinds: dict[str, Kind]) -> Axis | None:
    """A date whose year, month and day have a column each."""
    years = _counts(grid.columns[year])
    if ((years >= 1000) & (years <= 2200) & (years.round() == years)).mean() < 0.5:
        return None
    month = _part(kinds, "month")
    names = [name for name in (year, month, month and _part(kinds, "day")) if name]
    if not month and len(np.unique(years)) < len(years) and "text" not in kinds.values():
        return None  # something else tells the rows of a year apart
    parts = [
        pc.replace_substring_regex(grid.columns[name].cast(pa.string()), r"\.0$", "")
        for name in names
    ]
    joined = pc.binary_join_element_wise(*parts, *["1"] * (3 - len(parts)), "/")
    return Axis(names, times.from_text(year, joined, "ymd"))


def _with_time_of_day(grid: Grid, axis: Axis, kinds: dict[str, Kind]) -> Axis:
    """Add the time of day to bare dates, from a column of clock times or of hours."""
    days = axis.times.seconds
    if (days[:1000] % DAY > 0).any() or not axis.times.wall_clock:
        return axis
    names = list(kinds)
    after = names.index(axis.columns[0])
    clock = next((n for n in names[after:] + names[:after] if kinds[n] == "clock"), None)
    repeated = (np.diff(days) == 0).any()
    if clock and (repeated or _TIME_NAME.fullmatch(clock.lower())):
        cells, used = grid.columns[clock].cast(pa.string()), [clock]
        for half in names[names.index(clock) + 1 :][:1]:
            if {text.lower() for text in sample(grid.columns[half])} in _HALVES:
                cells = pc.binary_join_element_wise(cells, grid.columns[half], " ")
                used.append(half)
        of_day = times.time_of_day(clock, cells)
        axis.times.wall_clock = of_day.wall_clock
        days += of_day.seconds
        axis.columns += used
    elif repeated and (packed := _packed_clock(grid, kinds, axis.columns)):
        days += packed[1]
        axis.columns.append(packed[0])
    elif repeated:
        for part, seconds, most in ("hour", 3600, 24), ("minute", 60, 59), ("second", 1, 60):
            name = _part(kinds, part)
            if name is None or ((counts := _counts(grid.columns[name])) > most).any():
                break
            days += counts * seconds
            axis.columns.append(name)
    return axis


def _packed_clock(grid: Grid, kinds: dict[str, Kind], used: list[str]) -> tuple[str, Floats] | None:
    """A column named `time` that holds HH, HHMM or HHMMSS, and its seconds since midnight."""
    for name in kinds:
        if kinds[name] == "number" and name not in used and re.fullmatch(_CLOCK_NAME, name.lower()):
            counts = _counts(grid.columns[name]).clip(-1, 1e6)
            most = np.fmax.reduce(counts)
            digits = counts * (10_000 if most <= 24 else 100 if most <= 2400 else 1)
            h, m, s = digits // 10_000, digits // 100 % 100, digits % 100
            if not ((h < 0) | (h > 24) | (m > 59) | (s > 59) | (counts % 1 > 0)).any():
                return name, h * 3600 + m * 60 + s
    return None


def typed_kind(cells: Cells) -> Kind | None:
    """The kind of a column whose format gives it a type other than text."""
    if is_text(cells):
        return None
    if pa.types.is_time(cells.type):
        return "clock"
    return "date" if pa.types.is_temporal(cells.type) else "number"
