"""Reads cells as epoch seconds: timestamps, written dates and times, and counts since an epoch."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adesn.service.base.errors import Invalid, quoted
from adesn.service.datasets.reading.cells.dates import read_days
from adesn.service.datasets.reading.cells.spelling import AFTERNOON, BEFORE_CLOCK, CLOCK, MORNING
from adesn.service.datasets.reading.grid import Cells, chunks, floats, matching
from adesn.service.datasets.reading.options import DateOrder, TimeUnit
from adesn.service.datasets.reading.table import Floats, Indices, Mask

DAY = 86_400
BATCH = 1_000_000
MAX_DATES = 200_000  # five centuries of days

_STAMP = (
    rf"^(?P<date>.*?)(?:{BEFORE_CLOCK}{CLOCK} ?"
    r"(?P<zone>[A-Za-z]+/[\w/]+|[A-Za-z]{0,5} ?(?:[-+]\d\d?:?(?:\d\d)?)?)"
    r"(?: [A-Z]{3,5}| \(.*\)|\[.*\]| - \d.*)?(?P<year> \d{4})?)?$"
)
_ELAPSED = r"^\s*(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:\.\d+)?)\s*$"
# Hours east of UTC. Abbreviations with several meanings (CST, IST, BST) are left out.
_ZONES = {
    **dict.fromkeys(("Z", "UT", "UTC", "GMT", "WET"), 0),
    **{"WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3},
    **{"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
_PER_SECOND: dict[TimeUnit, float] = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SECONDS_IN = {"min": 60, "h": 3600, "d": DAY}
_UNIT_WORDS = {
    **{"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"},
    **{"min": "minutes", "h": "hours", "d": "days"},
}


@dataclass
class Times:
    seconds: Floats  # NaN where a cell is no time
    wall_clock: bool
    notes: list[str] = field(default_factory=list)


def from_timestamps(cells: Cells) -> Times:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    zone = cells.type.tz
    micros = pc.cast(cells, pa.timestamp("us", zone), safe=False).cast(pa.int64())
    seconds = floats(micros)
    seconds /= 1e6
    return Times(seconds, wall_clock=zone is None)


def from_text(name: str, cells: Cells, order: DateOrder | None) -> Times:
    """ISO 8601 goes through Arrow's own parser; only the parts that it rejects take ours."""
    parts = [part for part in chunks(cells) if len(part)]
    parsed = [_from_iso(chunk) for chunk in parts]
    seconds = np.concatenate(
        [p.seconds if p else np.full(len(c), np.nan) for p, c in zip(parsed, parts, strict=True)]
    )
    sizes = [len(chunk) for chunk in parts]
    zoned = np.repeat([bool(p and not p.wall_clock) for p in parsed], sizes)
    notes: list[str] = []
    if not all(parsed):
        rest = np.repeat([p is None for p in parsed], sizes)
        others = [chunk for p, chunk in zip(parsed, parts, strict=True) if p is None]
        seconds[rest], zoned[rest], notes = _from_spelled(name, pa.chunked_array(others), order)
    known = ~np.isnan(seconds)
    with_zone, without = known & zoned, known & ~zoned
    if with_zone.any() and without.any():
        raise Invalid(
            f"Column {quoted(name)} has times with an offset, like "
            f"{quoted(cells[int(with_zone.argmax())])}, and without, like "
            f"{quoted(cells[int(without.argmax())])}. Write them all in one way."
        )
    return Times(seconds, not with_zone.any(), notes)


def _from_iso(chunk: Cells) -> Times | None:
    for unit, zone in ("us", None), ("us", "UTC"), ("ns", None), ("ns", "UTC"):
        with suppress(pa.ArrowInvalid):
            chunk[:3].cast(pa.timestamp(unit, zone))  # a cast that fails on every cell is slow
            return from_timestamps(chunk.cast(pa.timestamp(unit, zone)))
    return None


def _from_spelled(
    name: str, cells: Cells, order: DateOrder | None
) -> tuple[Floats, Mask, list[str]]:
    batches = (cells[i : i + BATCH].combine_chunks() for i in range(0, len(cells), BATCH))
    parts = (_split_at_space(batch) or _split(batch) for batch in batches)
    dates, clocks, zones = zip(*parts, strict=True)
    date_cells, zone_cells = pa.chunked_array(dates), pa.chunked_array(zones)
    texts, codes = _few(name, date_cells)
    days, notes = read_days(name, texts, order)
    seconds = days[codes] * DAY + np.concatenate(clocks)

    names, codes = _few(name, zone_cells)
    offsets = np.array([_offset(each) for each in names])
    if unknown := [n for n, offset in zip(names, offsets, strict=True) if n and np.isnan(offset)]:
        notes.append(f"Ignored the zone {quoted(unknown[0])}, which names no single offset.")
        offsets[:] = np.nan
    return seconds - np.nan_to_num(offsets)[codes], ~np.isnan(offsets)[codes], notes


def _few(name: str, cells: Cells) -> tuple[list[str], Indices]:
    """The different texts of dictionary arrays, and which of them each cell holds."""
    unified = cells.unify_dictionaries().combine_chunks()
    if len(unified.dictionary) > MAX_DATES:
        raise Invalid(f"The times in column {quoted(name)} are in an unknown form. Use ISO 8601.")
    return unified.dictionary.to_pylist(), np.asarray(unified.indices)


def time_of_day(name: str, cells: Cells) -> Times:
    """Clock times as moments of 1970-01-01, so that they can be added to dates."""
    clocks = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    clocks = pc.if_else(pc.equal(clocks, ""), None, clocks)
    return from_text(name, pc.binary_join_element_wise("1970-01-01", clocks, " "), None)


def from_clock(name: str, cells: Cells) -> Times:
    """Clock times with no date: hours that count past 24, or each within 12 of the one before."""
    seconds = time_of_day(name, cells).seconds
    if (unread := np.isnan(seconds)).any():
        parts = pc.extract_regex(cells.filter(unread).cast(pa.string()), _ELAPSED)
        h, m, s = (floats(pc.struct_field(parts, [i])) for i in range(3))
        seconds[unread] = h * 3600 + m * 60 + s
    if (known := ~np.isnan(seconds)).any() and seconds[known].max() <= DAY:
        unwrapped = np.unwrap(seconds[known], period=DAY)
        seconds[known] = unwrapped - unwrapped.min() // DAY * DAY
    return Times(seconds, True, ["The times have no date, so they start on 1970-01-01."])


def _split_at_space(cells: Cells) -> tuple[Cells, Floats, Cells] | None:
    """`_split` for cells like `31.01.2024 13:00`, which parses each different clock time once."""
    halves = pc.split_pattern(pc.fill_null(cells, " "), " ", max_splits=1)
    if len(halves.values) != 2 * len(cells):
        return None
    dates, clocks = (pc.list_element(halves, i).dictionary_encode() for i in (0, 1))
    rest, seconds, zones = _split(pc.binary_join_element_wise("date", clocks.dictionary, " "))
    if rest.dictionary.to_pylist() != ["date"]:
        return None
    return dates, seconds[np.asarray(clocks.indices)], zones.take(clocks.indices)


def _split(cells: Cells) -> tuple[Cells, Floats, Cells]:
    """Each cell's date, its seconds since midnight, and its zone; the texts as dictionaries."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.utf8_normalize(cells, "NFKC")
        for words, half in (MORNING, "AM"), (AFTERNOON, "PM"):
            cells = pc.replace_substring_regex(cells, rf"(?:{words}) ?([\d:.]+)", rf"\1 {half}")
    cells = pc.utf8_trim_whitespace(pc.fill_null(cells, ""))
    if matching(cells[:20], r"^\d{8}[T _-]?\d\d(\d\d|$)").any():
        cells = pc.replace_substring_regex(cells, r"^\d{8}[T _-]?\d\d$", r"\000")
        compact = r"^(\d{8})[T _-]?(\d\d)(\d\d)(\d\d)?"
        cells = pc.replace_substring_regex(cells, compact, r"\1 \2:\3:\4")
        cells = pc.replace_substring_regex(cells, r":($|\D)", r"\1")
    parts = pc.extract_regex(cells, _STAMP)
    date, hour, minute, second, half, zone, year = (pc.struct_field(parts, [i]) for i in range(7))
    h, m, s = (
        floats(pc.utf8_lpad(part, 1, "0"))
        for part in (
            hour,
            minute,
            pc.replace_substring(pc.replace_substring(second, ",", "."), ":", "."),
        )
    )
    if (twelve_hour := floats(pc.binary_length(half)) > 0).any():
        h = np.where(twelve_hour & (h <= 12), h % 12 + 12 * matching(half, "^[Pp]"), h)
    seconds = h * 3600 + m * 60 + s
    seconds[(seconds > DAY) | (m > 59) | (s >= 61)] = np.nan
    date = pc.binary_join_element_wise(date, year, "")
    return date.fill_null("").dictionary_encode(), seconds, zone.fill_null("").dictionary_encode()


def _offset(zone: str) -> float:
    if numeric := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone):
        sign, hours, minutes = numeric.groups("0")
        return int(sign + hours) * 3600 + int(sign + minutes) * 60
    return _ZONES.get(zone.strip().upper(), np.nan) * 3600


def epoch_unit(typical: float) -> TimeUnit | None:
    """The one unit, if any, in which a count since 1970 falls between 1973 and 2128."""
    return next((unit for unit, n in _PER_SECOND.items() if 1e8 <= typical / n < 5e9), None)


def from_count(name: str, counts: Floats, unit: TimeUnit) -> Times:
    with np.errstate(over="ignore", invalid="ignore"):
        if unit == "excel":
            seconds = (counts - 25_569) * DAY
            # Day numbers are saved with few decimals, which blurs whole seconds.
            blur = np.fmax.reduce(np.abs(seconds - seconds.round()))
            coarse = not (np.diff(seconds.round()) == 0).any() or blur < 0.05
            note = f"Read {quoted(name)} as a spreadsheet's day numbers."
            return Times(seconds.round(0 if coarse else 3), True, [note])
        seconds = counts / _PER_SECOND[unit] if unit in _PER_SECOND else counts * _SECONDS_IN[unit]
    return Times(seconds, False, [f"Read {quoted(name)} as {_UNIT_WORDS[unit]} since 1970."])
