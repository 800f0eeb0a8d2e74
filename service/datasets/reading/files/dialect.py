"""Chooses the delimiter: the one that leaves numbers and times in the cells."""

import csv
import io
import re

import numpy as np

from adesn.service.base.errors import Invalid
from adesn.service.datasets.reading.cells.spelling import kind
from adesn.service.datasets.reading.files.placement import Row, is_comment

ONE_COLUMN = "\x1f"  # a delimiter that no file holds


def squeeze(lines: bytes) -> bytes:
    """Leave one space between the cells of an aligned table, and none at the ends of a line."""
    codes = np.frombuffer(b"\n" + lines.replace(b"\t", b" ") + b"\n", np.uint8)
    codes = codes[np.append((codes[:-1] != 32) | (codes[1:] > 32), True)]  # a run's last space
    codes = codes[1:-1][(codes[1:-1] != 32) | (codes[:-2] > 32)]  # unless it starts a line
    lines = codes.tobytes()
    return re.sub(rb"(?<=:\d\d) (?=[AP]M)", b"", lines) if b"M" in lines else lines


def split_rows(text: str, delimiter: str) -> list[Row]:
    if delimiter == " ":
        text = squeeze(text.encode()).decode()
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        return [[cell.strip() for cell in row] for row in reader]
    except csv.Error:
        raise Invalid(
            f"Line {reader.line_num} starts a cell too long for a table. Is a quote left open?"
        ) from None


def find_delimiter(head: str) -> str:
    if hint := re.match(r'(?i)"?sep=([\t;|, :])"?[,;]*[\r\n]', head):
        return hint[1]
    shares = {mark: share for mark in "\t;|, " if (share := _text_share(head, mark)) is not None}
    if shares.keys() & set("\t;|"):
        shares.pop(" ", None)  # it would win by cutting the numbers out of labels
    best = min(shares, key=shares.__getitem__, default=",")  # among equals, the first
    return ONE_COLUMN if best in ", " and _is_one_column(head) else best


def _text_share(head: str, delimiter: str) -> float | None:
    """The share of characters left in cells of text, or None if rows do not split into data."""
    if delimiter not in head:
        return None
    try:
        rows = [row for row in split_rows(head, delimiter) if any(row) and not is_comment(row)]
    except Invalid:
        return None
    rows, split, text = rows[len(rows) // 2 :][-40:], 0, 0
    for row in rows:
        kinds = [kind(cell) for cell in row[:50]]
        split += len(row) > 1 and bool(set(kinds) - {"text", "missing"})
        text += sum(len(cell) + 1 for cell, each in zip(row, kinds, strict=False) if each == "text")
    total = sum(len(cell) + 1 for row in rows for cell in row[:50])
    return text / total if split > len(rows) / 3 else None


def _is_one_column(head: str) -> bool:
    """Whether lines like `1,5` or `12 ms` are one number each, and not two cells."""
    lines = [line.strip().strip('"') for line in head.splitlines() if line.strip()]
    later = lines[len(lines) // 2 :]
    if sum(kind(line) in ("number", "missing") for line in later) < 0.9 * len(later):
        return False
    mark = "," if any("," in line for line in later) else " "
    # With a header, it has the delimiter too. Without, every line has.
    header = [line for line in lines[: len(lines) // 2] if kind(line) == "text"][-1:]
    units = mark == " " and any(re.search(r" [^\d\s]", line) for line in later)
    return units or not all(mark in line for line in header or later[:-1] or later)
