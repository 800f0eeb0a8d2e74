"""Reads a column of cells as numbers, trying the cheapest reading first."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from adesn.service.base.errors import Invalid, listed, quoted
from adesn.service.datasets.reading.cells.spelling import BOOLEANS, MISSING, NUMBER, PRINTED_NAN
from adesn.service.datasets.reading.cells.units import common_unit
from adesn.service.datasets.reading.grid import (
    Cells,
    chunks,
    distinct,
    floats,
    is_text,
    matching,
    sample,
    some_rows,
    where,
)
from adesn.service.datasets.reading.options import ReadOptions
from adesn.service.datasets.reading.table import Floats, Mask

OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '\u2019\u00a0\u202f"
# Spellings that only one decimal mark explains. 1,234 and 1.234 are not among them.
PROOF = {
    mark: rf"^[^\d.,]*(?:(?:0?|\d{{4,}})[{mark}]\d+"
    rf"|\d+[{mark}](?:\d\d?|\d{{4,}}|\d+[eE][-+]?\d+)"
    rf"|\d+(?:[{other}{_SPACERS}]\d+)+[{mark}]\d+"
    rf"|\d{{1,3}}(?:[{other}]\d\d\d){{2,}})(?:$|[^\d.,])"
    for mark, other in OTHER_MARK.items()
}
INFINITIES = {"inf": np.inf, "+inf": np.inf, "-inf": np.inf, "infinity": np.inf, "∞": np.inf}
MAX_UNITS = 50


class NotNumbers(Invalid):
    """This column is unusable, though others may be fine."""


@dataclass
class Numbers:
    values: Floats
    unit: str = ""
    notes: list[str] = field(default_factory=list)


class NumberReader:
    """Holds what the columns of one file share: its decimal mark and its marks for no value."""

    def __init__(self, options: ReadOptions, delimiter: str, samples: Iterable[list[str]]) -> None:
        self.given_mark = options.decimal
        self.delimiter = delimiter
        self.extra = {mark.strip().lower() for mark in (options.missing or "").split("|")}
        self.missing = MISSING | self.extra
        proven = {_proven_mark(texts) for texts in samples} - {None}
        self.file_mark = proven.pop() if len(proven) == 1 else None
        self.marks_seen: dict[str, None] = {}
        self.remarks: dict[str, None] = {}

    def notes(self) -> list[str]:
        seen = [f"Read {listed(list(self.marks_seen))} as missing."] if self.marks_seen else []
        return [*self.remarks, *seen]

    def read(self, name: str, cells: Cells, rows: NDArray[np.int32]) -> Numbers:
        numbers = self._parse(name, cells, rows) if is_text(cells) else Numbers(floats(cells))
        if (infinite := np.isinf(numbers.values)).any():
            numbers.values[infinite] = np.nan
            place = some_rows(int(infinite.sum()), rows[infinite.argmax()])
            numbers.notes.append(f"Column {quoted(name)} is infinite in {place}; read as missing.")
        for mark in self.extra:
            with suppress(ValueError):
                numbers.values[numbers.values == float(mark.replace(",", "."))] = np.nan
        return numbers

    def _parse(self, name: str, cells: Cells, rows: NDArray[np.int32]) -> Numbers:
        texts = sample(cells)
        mark = self.given_mark or _proven_mark(texts)
        if mark is None and (self.delimiter, self.file_mark) != (",", ","):
            mark = self.file_mark
        # 1.234 may be grouped in a file with semicolons, or in a column that also holds 987.
        mixed = self.delimiter != "," and any(map(str.isdigit, texts)) and "." in "".join(texts)
        doubtful = mark is None and (self.delimiter == ";" or self.file_mark == "," or mixed)
        marks = sorted({text for text in texts if text.lower() in self.missing})
        self.marks_seen |= dict.fromkeys(marks)
        if not doubtful:
            with suppress(pa.ArrowInvalid):
                return Numbers(floats(self._with_points(_without(cells, marks), mark)))

        cells = _without(pc.utf8_trim_whitespace(cells), [*marks, ""])
        mark = mark or self._settle_mark(name, cells, rows, doubtful)
        plain = self._with_points(cells, mark)
        with suppress(pa.ArrowInvalid):
            return Numbers(floats(plain))

        simple = pc.match_substring_regex(plain, r"^-?\d+(\.\d+)?$")
        values = floats(pc.if_else(simple, plain, None))
        rest = where(pc.invert(simple))
        return self._parse_rest(name, cells.filter(rest), rows[rest], mark, values, rest)

    def _with_points(self, cells: Cells, mark: str | None) -> Cells:
        if mark != ",":
            return cells
        self.remarks["Read commas in numbers as decimal marks."] = None
        return pa.chunked_array(map(_swap_marks, chunks(cells)), pa.string())

    def _settle_mark(self, name: str, cells: Cells, rows: NDArray[np.int32], doubtful: bool) -> str:
        """The decimal mark of a column whose sample proved none."""
        unsure = matching(cells, r"\d[.,]\d" if doubtful else r"\d,\d")
        if not unsure.any():
            return "."
        for mark, proof in PROOF.items():
            if matching(cells, proof).any():
                return mark
        # Beside a whole 987, "12,974" is in thousands. A 0 or a logger's -999 says nothing.
        whole = r"^[^,\d-]*[1-9]\d{0,2}([^,\d][^,]*)?$"
        if self.delimiter == "," and not doubtful and matching(cells, whole).any():
            return "."
        first = int(unsure.argmax())
        raise Invalid(
            f"Column {quoted(name)} has {quoted(cells[first])} in row {rows[first]}, where the "
            "mark could be for decimals or for thousands. Set decimal=. or decimal=, to say which "
            "is the decimal mark."
        )

    def _parse_rest(
        self, name: str, cells: Cells, rows: NDArray[np.int32], mark: str, into: Floats, rest: Mask
    ) -> Numbers:
        """Fill in the cells that are not plain: words, grouped digits, odd signs and units."""
        values, printed = np.full(len(cells), np.nan), matching(cells, PRINTED_NAN)
        unit_cells: list[Cells] = []
        known = np.zeros(len(cells), dtype=bool)
        for start in range(0, len(cells), 50_000):  # in parts, to stop early at stray text
            part = slice(start, start + 50_000)
            values[part], known[part], written = self._parse_spelled(cells[part], mark)
            unit_cells += chunks(written)
            printed[part] &= ~(known[part] & np.isnan(values[part]))
            known[part] |= printed[part]
            if not known[part].all():
                first = start + int(known[part].argmin())
                raise _stray(name, cells[first], rows[first])

        values[printed] = np.nan
        units, codes = distinct(pa.chunked_array(unit_cells, pa.string()))
        bare = int((np.abs(into[~rest]) > 0).sum())  # neither zero nor a gap needs a unit
        used = np.unique(codes[(values != 0) & ~np.isnan(values)])[:MAX_UNITS]
        present = list(dict.fromkeys([units[code] for code in used] + [""] * bool(bare)))
        common = common_unit(present or [max(units, key=len, default="")], name)
        if common is None:
            raise _odd_unit(name, cells, rows, units, codes, bare)
        unit, factors = common
        factor = dict(zip(present, factors, strict=False))
        with np.errstate(over="ignore"):
            into[rest] = values * np.array([factor.get(each, 1) for each in units])[codes]
        numbers = Numbers(into, unit)
        if printed.any():
            first = int(printed.argmax())
            place = some_rows(int(printed.sum()), rows[first])
            numbers.notes.append(
                f"Column {quoted(name)} has {quoted(cells[first])} in {place}; read as missing."
            )
        if set(factors) != {1}:
            converted = listed([each for each in present if each != unit])
            target = quoted(unit) if unit else "plain numbers"
            numbers.notes.append(f"Converted {converted} to {target} in column {quoted(name)}.")
        return numbers

    def _parse_spelled(self, cells: Cells, mark: str) -> tuple[Floats, Mask, Cells]:
        """Each cell's value, whether it was understood, and its unit."""
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2019", "'")
        parts = pc.extract_regex(cells, NUMBER)
        before, digits, exponent, after, unit = (pc.struct_field(parts, [i]) for i in range(5))
        group = f"[{OTHER_MARK[mark]} ']"
        whole = rf"\d*|[1-9]\d{{0,2}}(?:{group}\d\d\d)+|[1-9]\d?(?:,\d\d)+,\d\d\d"  # last: lakhs
        valid = pc.match_substring_regex(digits, rf"^(?:{whole})(?:[{mark}]\d*)?$")
        if mark == ",":
            valid = pc.and_(valid, pc.less(pc.count_substring(digits, ","), 2))
        valid = pc.and_(valid, pc.equal(pc.starts_with(before, "("), pc.equal(after, ")")))
        if matching(digits.filter(valid), group).any():
            self.remarks[f"Read digits as grouped in thousands, as in 1{OTHER_MARK[mark]}234."] = (
                None
            )
        digits = pc.replace_substring(pc.replace_substring_regex(digits, group, ""), ",", ".")
        joined = pc.binary_join_element_wise(digits, pc.replace_substring(exponent, "−", "-"), "")
        values = floats(pc.if_else(valid, joined, None))
        values[matching(before, "[-−(]") | matching(after, "-")] *= -1

        words = {**dict.fromkeys(self.missing, np.nan), **BOOLEANS, **INFINITIES}
        index = pc.index_in(pc.utf8_lower(cells), pa.array(list(words)))
        is_word = where(pc.is_valid(index))
        values[is_word] = np.array(list(words.values()))[np.asarray(index.drop_null())]
        marks = pc.unique(cells.filter(is_word & np.isnan(values))).to_pylist()
        self.marks_seen |= dict.fromkeys(marks)
        currency = pc.utf8_trim(before, "-+−( ")
        return values, where(valid) | is_word, pc.binary_join_element_wise(currency, unit, "")


def _swap_marks(chunk: Cells) -> Cells:
    """Commas for points and points for commas, which differ in one bit."""
    valid, offsets, data = chunk.buffers()
    codes = np.frombuffer(data or b"", np.uint8)
    swapped = codes ^ (((codes | 2) == ord(".")) * np.uint8(2))
    buffers = [valid, offsets, pa.py_buffer(swapped)]
    return pa.Array.from_buffers(pa.string(), len(chunk), buffers, offset=chunk.offset)


def _without(cells: Cells, marks: list[str]) -> Cells:
    """Null for these marks. Those too rare to be in the sample are found on the slow path."""
    if not marks:
        return cells
    return pc.if_else(reduce(pc.or_, (pc.equal(cells, mark) for mark in marks)), None, cells)


def _proven_mark(texts: list[str]) -> str | None:
    texts = [text for text in texts if "." in text or "," in text][:40]
    counts = {mark: sum(map(bool, map(re.compile(PROOF[mark]).match, texts))) for mark in PROOF}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def _stray(name: str, cell: object, row: int) -> NotNumbers:
    return NotNumbers(
        f"Column {quoted(name)} has {quoted(cell)} in row {row}, which is not a number. Correct "
        "the cell or, if it stands for no value, give it in the option `missing`."
    )


def _odd_unit(
    name: str,
    cells: Cells,
    rows: NDArray[np.int32],
    units: list[str],
    codes: NDArray[np.int32],
    bare: int,
) -> NotNumbers:
    """Blame the first cell whose unit does not go with the commonest one."""
    counts = np.bincount(codes)
    usual = units[counts.argmax()] if counts.max() > bare else ""
    odd = (code for code, unit in enumerate(units) if unit and not common_unit([usual, unit], name))
    first = int((codes == next(odd, counts.argmax())).argmax())
    return NotNumbers(
        f"Column {quoted(name)} has {quoted(cells[first])} in row {rows[first]}, but other cells "
        "have no unit or one that does not convert to it. Write them all in one unit."
    )
