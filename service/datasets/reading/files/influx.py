"""InfluxDB's annotated CSV: several tables in one file, each with a header of its own."""

import re
from itertools import pairwise

import numpy as np
import pyarrow as pa

from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.files.delimited import read_delimited
from adesn.service.datasets.reading.files.source import count_bytes
from adesn.service.datasets.reading.grid import Grid, check_size, stack
from adesn.service.datasets.reading.options import ReadOptions

_BOOKKEEPING = ("result", "table", "_start", "_stop")


def read_influx(data: pa.Buffer, options: ReadOptions, limits: Limits) -> Grid:
    check_size(count_bytes(data, b"\n") - 5 * limits.columns, 1, limits)
    starts = [0]
    for found in re.finditer(rb"\n\r?\n(?=#|,result,)", memoryview(data)):
        starts.append(found.end())
        check_size(0, len(starts), limits)  # each table is at least one series
    options = options.model_copy(update={"delimiter": ","})
    parts, rows, notes, lines = [], [], [], 0
    for start, end in pairwise([*starts, len(data)]):
        grid = read_delimited(data[start:end], options, limits)
        parts.append({n: cells for n, cells in grid.columns.items() if n not in _BOOKKEEPING})
        rows.append(grid.rows + lines)
        notes += [note for note in grid.notes if "above the data" not in note]
        lines += count_bytes(data[start:end], b"\n")
        check_size(sum(map(len, rows)), len(grid.columns), limits)
    columns = stack(parts, limits)
    return Grid(columns, np.concatenate(rows), ["Read as InfluxDB's annotated CSV.", *notes])
