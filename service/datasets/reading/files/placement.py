"""Finds the table among a file's first rows: below titles, with or without a header and units."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from adesn.service.base.errors import Invalid, quoted
from adesn.service.datasets.reading.axis import is_word_for_time
from adesn.service.datasets.reading.cells.spelling import Kind, is_time, kind, usual_kind
from adesn.service.datasets.reading.cells.units import looks_like_unit

Row = list[str]


@dataclass
class Placement:
    first: int  # the index of the first row of data
    width: int
    names: Row = field(default_factory=list)  # empty without a header
    units: Row = field(default_factory=list)
    header: int | None = None


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith(("#", "//", "```")) and kind(row[0]) != "missing"


def _body(rows: list[Row]) -> list[Row]:
    """Rows that are most likely data: the later half of those that hold any."""
    filled = [row for row in rows if any(row) and not is_comment(row)]
    data = [row for row in filled if any(kind(c) not in ("text", "missing") for c in row[:20])]
    likely = data or filled
    return likely[len(likely) // 2 :][-40:]


def find_placement(rows: list[Row], header: bool | None) -> Placement:
    typical = _body(rows)
    if not typical:
        raise Invalid("The file has no rows of data.")
    widths = Counter(map(len, typical))
    width = max(widths, key=lambda each: (widths[each], each))
    kinds = [usual_kind([row[i] for row in typical if i < len(row)]) for i in range(width)]
    first = next((i for i, row in enumerate(rows) if _is_data(row, kinds)), None)
    if first is None:  # no column of numbers, which is best reported column by column
        first = next(i for i, row in enumerate(rows) if any(row)) + 1
    while first and _is_damaged_data(rows[first - 1], rows[: first - 1], kinds):
        first -= 1
    above = [(i, row) for i, row in enumerate(rows[:first]) if any(row)]
    if header is False:
        return Placement(first, width)

    placement = _with_header(above, Placement(first, width), kinds)
    if placement.header is None and (header or _is_counting(rows[first], typical)):
        placement = Placement(first + 1, width, rows[first], header=first)
    if placement.header is not None:
        _align(placement, kinds, rows[placement.first : placement.first + 3])
    return placement


def refuse_if_title(rows: list[Row], placement: Placement) -> None:
    """Between spaces, any line of enough words passes for a header."""
    if placement.header is None or placement.width == 1 or is_comment(rows[placement.header]):
        return
    line, cells = " ".join(rows[placement.header]), rows[placement.first]
    over_times = [
        name
        for name, cell in zip(placement.names, cells, strict=False)
        if usual_kind([cell]) in ("date", "clock")
    ]
    if any(map(is_word_for_time, over_times or placement.names[:1])):
        return
    prose = line[0].isupper() and not re.search(r"[_(\[]", line)
    titular = prose and (bool(over_times) or line[1:].islower())
    if titular or line.endswith(":") or not any(rows[placement.header + 1]):
        raise Invalid(
            f"Line {placement.header + 1}, {quoted(line)}, could be a title or the names of the "
            "columns. Set header=true if it is their names, or header=false."
        )


def _is_data(row: Row, kinds: list[Kind]) -> bool:
    if is_comment(row) or not any(row) or (len(row) == 1 < len(kinds) and kind(row[0]) != "number"):
        return False
    pairs = [(usual, usual_kind([cell])) for usual, cell in zip(kinds, row, strict=False)]
    numbers = [found for usual, found in pairs if usual == "number"]
    times = [found for usual, found in pairs if usual in ("date", "clock")]
    if times and times[0] != "missing":
        # sar starts its header with the time of day.
        sar_header = times == ["clock"] and len(numbers) > 1 and set(numbers) == {"text"}
        return times[0] in ("date", "clock") and not sar_header
    filled = all(cell for usual, cell in zip(kinds, row, strict=False) if usual == "number")
    return "text" not in numbers and (
        "number" in numbers or (set(numbers) == {"missing"} and filled)
    )


def _is_damaged_data(row: Row, above: list[Row], kinds: list[Kind]) -> bool:
    """Whether a row with stray text is still data, and not a header with numbers for names."""
    if len(row) != len(kinds) or is_comment(row):
        return False
    numbers = [cell for cell, usual in zip(row, kinds, strict=True) if usual == "number"]
    under_names = (
        bool(above) and sum(map(bool, above[-1])) >= len(kinds) and not is_comment(above[-1])
    )
    if len(row) == 1:
        return under_names and bool(re.search(r"(^| )-?\d+[.,]\d+$", row[0]))
    found = [cell for cell in numbers if kind(cell) == "number"]
    timed = any(usual in ("date", "clock") for usual in kinds)
    if timed:  # with an unreadable time
        return bool(found) and bool(
            re.match(r"\d", row[kinds.index("date" if "date" in kinds else "clock")])
        )
    telling = any(is_time(cell) or re.search(r"[.,]\d", cell) for cell in found)
    return 2 * len(found) >= max(len(numbers), 1) and (under_names or telling)


def _is_counting(row: Row, typical: list[Row]) -> bool:
    """Whether the row is 0, 1, 2, as pandas names columns, above numbers with decimals."""
    names = row if row[0] else row[1:]
    counting = names == [str(i) for i in range(len(names))] and len(row) > 1
    return counting and (not row[0] or all("." in cell for cell in typical[-1]))


def _with_header(
    above: list[tuple[int, Row]], placement: Placement, kinds: list[Kind]
) -> Placement:
    """The header is the row that names the most columns, and the lowest of those."""
    above = [(i, row) for i, row in above if not re.fullmatch(r"[-+=:]*--[-+=:]*", "".join(row))]
    # A lone # may also name a column of row numbers.
    rows = [
        (i, row)
        for i, row in above
        if not is_comment(row)
        or (i, row[0], len(row)) == (placement.first - 1, "#", placement.width)
    ]
    if not rows and above:  # NumPy and sadf write the header as a comment
        index, row = above[-1]
        names = [row[0].lstrip("#/ "), *row[1:]] if row[0].strip("#/ ") else row[1:]
        if len(names) == placement.width and ":" not in names[0] and not row[0].startswith("`"):
            rows = [(index, names)]
    units: Row = []
    for place in range(len(rows) - 1, 0, -1):
        filled = [cell for cell in rows[place][1] if cell]
        under_names = sum(map(bool, rows[place - 1][1])) >= max(len(filled), placement.width - 1)
        if under_names and 2 * sum(map(looks_like_unit, filled)) > len(filled):
            units = rows.pop(place)[1]
    rows = [
        (i, row)
        for i, row in rows
        if placement.width == 1 or any(row[1:]) or i == placement.first - 1
    ]
    if not rows:
        return placement

    def named(row: Row) -> int:
        # One name may stand for a date and its time of day.
        spare = len(row) == placement.width - 1 and ("date", "clock") in pairwise(kinds)
        return sum(map(bool, row[: placement.width])) + spare - any(row[placement.width + 1 :])

    best = max(rows, key=lambda each: (named(each[1]), each[0]))
    placement.header, placement.names = best
    placement.units = [re.sub(r"^[\[(]|[\])]$|^-$", "", unit) for unit in units]
    _add_groups(placement, dict(above).get(best[0] - 1, []))
    return placement


def _add_groups(placement: Placement, groups: Row) -> None:
    """Tell equal names apart by the merged cells of the row above them."""
    counts, group = Counter(placement.names), ""
    if len(groups) == len(placement.names) and not is_comment(groups):
        for i, name in enumerate(placement.names):
            group = groups[i] or group
            if name and counts[name] > 1:
                placement.names[i] = f"{group} {name}"


def _align(placement: Placement, kinds: list[Kind], data: list[Row]) -> None:
    """Make up for the names that a header leaves out before its last."""
    names = placement.names
    if kind(names[0]) == "clock" == kinds[0]:
        names[0] = "time"
    if len(names) < placement.width and all(row[-1:] != [""] for row in data):
        if "date" in kinds and kinds[kinds.index("date") + 1 :][:1] == ["clock"]:
            names.insert(kinds.index("date") + 1, "time of day")  # split at the space in a time
        elif [row[:1] for row in data] == [["1"], ["2"], ["3"]]:
            names.insert(0, "")  # R's row names
