"""Tables that are not a row for each time and a column for each series, put in long form."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from adesn.service.base.errors import quoted
from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.cells.spelling import Kind, kind
from adesn.service.datasets.reading.cells.units import SCALES
from adesn.service.datasets.reading.grid import Cells, Grid, distinct, stack


def reshape(grid: Grid, kinds: dict[str, Kind], limits: Limits) -> bool:
    """Change the grid if it has such an arrangement, and say whether it did."""
    names, order = list(kinds), list(kinds.values())
    columns, rows = grid.columns, len(grid.rows)
    dated = [name for name in names if kind(name) == "date"]
    if len(names) > 2 and order == ["date", "number"] * (len(names) // 2):
        grid.notes.append("Each column of numbers has its own column of times before it.")
        parts = [
            {"series": pa.repeat(value, rows), names[0]: columns[time], "value": columns[value]}
            for time, value in zip(names[::2], names[1::2], strict=True)
        ]
    elif "date" not in order and len(dated) > max(2, len(names) / 2):
        grid.notes.append("The times run across the header, and each row is a series.")
        labels = [columns[name] for name in names if kinds[name] == "text" and name not in dated]
        series = pc.binary_join_element_wise(
            *labels or [pa.array(grid.rows).cast(pa.string())], " ", null_handling="replace"
        )
        parts = [
            {"series": series, "time": pa.repeat(name, rows), "value": columns[name]}
            for name in dated
        ]
    else:
        return _attach_units(grid, kinds)
    grid.columns, grid.rows = stack(parts, limits), np.tile(grid.rows, len(parts))
    return True


def _attach_units(grid: Grid, kinds: dict[str, Kind]) -> bool:
    """Move a column of units that differ in scale, like MB and GB, into the cells of the values."""
    by_name = {name.lower(): name for name in kinds}
    value, unit = by_name.get("value"), by_name.get("unit") or by_name.get("units")
    if not value or not unit or kinds[unit] != "text":
        return False
    bases = [SCALES[each][0] for each in distinct(grid.columns[unit])[0] if each in SCALES]
    if len(set(bases)) == len(bases):
        return False
    cells: Cells = grid.columns[value].cast(pa.string())
    joined = pc.binary_join_element_wise(cells, grid.columns.pop(unit).fill_null(""), " ")
    grid.columns[value] = pc.if_else(pc.match_substring_regex(cells, r"\d"), joined, cells)
    grid.notes.append(f"The units of {quoted(value)} come from {quoted(unit)}.")
    return True
