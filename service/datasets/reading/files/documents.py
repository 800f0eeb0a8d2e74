"""Parses JSON and JSON Lines within the limits."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from adesn.service.base.errors import Invalid, TooLarge, quoted
from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.files.shapes import Columns, find_tables
from adesn.service.datasets.reading.files.source import BLOCK, count_bytes, line_blocks
from adesn.service.datasets.reading.grid import (
    Cells,
    Grid,
    check_size,
    numbered,
    stack,
    unique_names,
)

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def read_json(data: pa.Buffer, limits: Limits) -> Grid:
    notes: list[str] = []
    literal = False
    if re.match(rb"\s*[\[{][^\r\n]*[\]}][ \t]*[\r\n]\s*[\[{]", bytes(data[:BLOCK])):
        # Roughly, before the work: a comma stands between any two cells of a line.
        lines = count_bytes(data, b"\n") - 1
        check_size(lines, 1, limits, cells=lines + count_bytes(data, b","))
        tables = _from_lines(data, notes, limits)
    else:
        document = _parse_document(data, limits)
        literal = isinstance(document, dict) and _is_request(document)
        tables = iter([_from_request(document)]) if literal else find_tables(document, limits)
    parts, rows = [], 0
    for table in tables:
        rows += _length(table)
        check_size(rows, len(table), limits)
        parts.append(dict(zip(unique_names(table), map(_cells, table.values()), strict=True)))
    if not any(parts):
        raise Invalid(
            'The JSON holds no table. Send {"time": [...], "values": {"cpu": [...]}}, a list of '
            "objects, or the reply of a Prometheus range query."
        )
    return Grid(stack(parts, limits), numbered(rows), notes, literal=literal)


def _parse_document(data: pa.Buffer, limits: Limits) -> Any:
    # As Python objects a value takes some four times the memory of a cell, and a container more.
    weight = count_bytes(data, b",:") + 3 * count_bytes(data, b"[{") + len(data) // 32
    if weight > max(limits.cells // 3, BLOCK):
        raise TooLarge("The JSON is too large to read at once. Send CSV, Parquet or JSON Lines.")
    text = bytes(data)
    _check_nesting(text, limits)
    try:
        return from_json(text)
    except ValueError as error:
        raise Invalid(f"The file is not valid JSON: {error}.") from None


def _check_nesting(text: bytes, limits: Limits) -> None:
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    steps = (brackets & 2).astype(np.int8) - 1  # that bit is set in [ and {, and clear in ] and }
    if steps.cumsum(dtype=np.int32).max(initial=0) > limits.nesting:
        raise TooLarge(f"The JSON is nested more than {limits.nesting} levels deep.")


def _from_lines(data: pa.Buffer, notes: list[str], limits: Limits) -> Iterator[Columns]:
    number = 0
    for block in line_blocks(data):
        _check_nesting(block, limits)
        records = []
        for line in block.splitlines(keepends=True):
            number += 1
            try:
                records += [from_json(line)] if line.strip() else []
            except ValueError as error:
                if line.endswith((b"\n", b"\r")):
                    reason = str(error).partition(" at line")[0]
                    raise Invalid(f"Line {number} is not valid JSON: {reason}.") from None
                notes.append(f"Skipped line {number}: the file ends in the middle of it.")
        if records:
            yield from find_tables(records, limits)


def _is_request(document: dict[str, Any]) -> bool:
    values = document.get("values")
    return isinstance(values, dict) and not any(isinstance(v, dict) for v in values.values())


def _from_request(document: dict[str, Any]) -> Columns:
    if unknown := sorted(document.keys() - {"time", "values"}):
        raise Invalid(f"Unknown key {quoted(unknown[0])}: the body takes `time` and `values`.")
    if "time" in map(str.strip, document["values"]):
        raise Invalid("`time` belongs beside `values`, not inside it.")
    time = {} if document.get("time") is None else {"time": document["time"]}
    columns: Columns = time | document["values"]
    for name, column in columns.items():
        if not isinstance(column, list):
            raise Invalid(f"{quoted(name)} must be a list, with one entry for each row.")
    return columns


def _length(table: Columns) -> int:
    lengths = {len(column): name for name, column in reversed(table.items())}
    if len(lengths) > 1:
        found = " and ".join(f"{quoted(name)} has {n:,}" for n, name in sorted(lengths.items())[:3])
        raise Invalid(f"The columns differ in length: {found}.")
    return next(iter(lengths), 0)


def _cells(values: list[Any]) -> Cells:
    types = set(map(type, values)) - {type(None)}
    if types <= {int, float}:
        try:
            return pa.array(np.array(values, dtype=np.float64), from_pandas=True)
        except OverflowError:
            pass  # as text, such an integer is read as infinite and reported
    if types != {str}:
        values = [None if value is None else str(value) for value in values]
    return pa.array(values, pa.string())
