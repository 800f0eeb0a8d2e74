"""Lines of standard input as step bodies: JSON objects, or CSV with or without a header."""

import csv
import json
import math
from collections.abc import Sequence

from adesn.service.cli.client import Document
from adesn.service.datasets.reading.cells.spelling import MISSING, is_time, kind

TIME_NAMES = ("time", "timestamp", "date", "datetime", "_time")


class LineReader:
    def __init__(self, inputs: Sequence[str], targets: Sequence[str]) -> None:
        self._inputs = list(inputs)
        self._columns = list(dict.fromkeys([*inputs, *targets]))
        self._header: list[str] | None = None
        self._delimiter = ","

    def read(self, line: str) -> Document | None:
        """The line's `values` and `time`; None for a header or a blank. Raises ValueError."""
        if not line.strip():
            return None
        if line.lstrip().startswith("{"):
            record = json.loads(line)
            nested = record.get("values")
            return self._row({**record, **nested} if isinstance(nested, dict) else record)
        if self._header is None:
            self._delimiter = next((mark for mark in "\t;" if mark in line), ",")
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=self._delimiter))]
        if self._header is None:
            self._header = self._header_from(cells)
        if cells == self._header:
            return None
        if len(cells) != len(self._header):
            raise ValueError(f"it has {len(cells)} cells, and the first line {len(self._header)}")
        return self._row(dict(zip(self._header, cells, strict=True)))

    def _header_from(self, cells: list[str]) -> list[str]:
        if any(name in cells for name in self._columns):
            return cells
        # The names that an upload gives to the columns of a file with no header.
        numbered = [f"column_{place}" for place in range(1, len(cells) + 1)]
        if set(self._columns) <= set(numbered):
            timed = numbered[0] not in self._columns and is_time(cells[0])
            return ["time", *numbered[1:]] if timed else numbered
        # A short number in front is more likely an index, or half of a decimal, than a time.
        leading = ["time"] if len(cells) > 1 and is_time(cells[0]) else []
        for names in self._columns, self._inputs:
            if len(cells) == len(leading) + len(names):
                return [*leading, *names]
        if len(cells) == len(self._columns):  # the first value only looked like a time
            return self._columns
        raise ValueError(f"expected a header that names {self._columns}, or just those values")

    def _row(self, record: Document) -> Document:
        values = {name: _number(name, record[name]) for name in self._columns if name in record}
        others = {name: cell for name, cell in record.items() if name not in self._columns}
        return {"values": values, "time": _time(others)}


def _time(cells: Document) -> object:
    """A date, with a time of day if that stands apart, or else the cell with a time's name."""
    named = [cell for name, cell in cells.items() if name.lower() in TIME_NAMES]
    texts = [cell for cell in (*named, *cells.values()) if isinstance(cell, str)]
    date = next((text for text in texts if kind(text) == "date"), None)
    if date and ":" not in date:
        return " ".join([date, *[text for text in texts if kind(text) == "clock"][:1]])
    time = named[0] if named else date
    if isinstance(time, str) and time.replace(".", "", 1).isdecimal():
        return float(time)
    return None if time == "" else time


def _number(name: str, cell: object) -> float | None:
    if str(cell).lower() in MISSING:
        return None
    try:
        number = float(str(cell))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{name} is {cell!r}, which is not a finite number")
    return number
