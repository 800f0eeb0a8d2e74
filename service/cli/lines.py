"""Lines of standard input as step bodies: JSON objects, or CSV with or without a header."""

import csv
import json
import math
from collections.abc import Sequence

from adesn.service.cli.client import Document

TIME_NAMES = ("time", "timestamp", "date", "datetime", "_time")
MISSING = ("", "null", "none", "na", "n/a", "nan")


class LineReader:
    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = list(columns)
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
        if len(cells) == len(self._columns):
            return self._columns
        # A short number in front is more likely an index, or half of a decimal, than a time.
        if len(cells) == len(self._columns) + 1 and len(cells[0]) >= len("2026-03-01"):
            return ["time", *self._columns]
        raise ValueError(f"expected a header that names {self._columns}, or just those values")

    def _row(self, record: Document) -> Document:
        values = {name: _number(name, record[name]) for name in self._columns if name in record}
        time = next((record[key] for key in record if key.lower() in TIME_NAMES), None)
        if isinstance(time, str) and time.replace(".", "", 1).isdecimal():
            time = float(time)
        return {"values": values, "time": None if time == "" else time}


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
