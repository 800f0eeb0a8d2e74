"""A dataset's rows in the forms that clients read: values, a chart's outline, and CSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from adesn.core import Series
from adesn.service.base.clock import moments
from adesn.service.web.replies import encode


def as_values(series: Series) -> dict[str, Any]:
    time = None if series.time is None else moments(series.time)
    return {"time": time, "values": dict(series.values)}


def as_chart(series: Series, offset: int, points: int) -> dict[str, Any]:
    rows = len(next(iter(series.values.values())))
    runs = min(points, rows)
    starts = np.arange(runs) * rows // max(runs, 1)
    return {
        "row": starts + offset,
        "time": None if series.time is None else moments(series.time[starts]),
        "min": {name: np.fmin.reduceat(column, starts) for name, column in series.values.items()},
        "max": {name: np.fmax.reduceat(column, starts) for name, column in series.values.items()},
    }


def as_csv(names: list[str], parts: Iterable[Series]) -> Iterator[bytes]:
    header = io.StringIO()
    csv.writer(header, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(map(_inert, names))
    # The byte order mark is how a spreadsheet knows that the names are UTF-8.
    yield header.getvalue().encode("utf-8-sig")
    for part in parts:
        columns = [_cells(column) for column in part.values.values()]
        if part.time is not None:
            times = _cells(moments(part.time))
            columns.insert(0, [cell.rstrip(b"Z") for cell in times] if part.wall_clock else times)
        # A lone empty cell is quoted, or its row would be a blank line.
        yield b"".join((b",".join(row) or b'""') + b"\n" for row in zip(*columns, strict=True))


def _cells(column: Any) -> list[bytes]:
    return encode(column)[1:-1].replace(b"null", b"").replace(b'"', b"").split(b",")


def _inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
