"""Reads CSV and its relatives with Arrow, as text, and accounts for every line."""

import csv
import io
import re
from itertools import pairwise, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from adesn.service.base.errors import Invalid, TooLarge, quoted
from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.cells.spelling import is_time, kind
from adesn.service.datasets.reading.files.dialect import (
    ONE_COLUMN,
    find_delimiter,
    split_rows,
    squeeze,
)
from adesn.service.datasets.reading.files.placement import (
    Placement,
    Row,
    find_placement,
    is_comment,
    refuse_if_title,
)
from adesn.service.datasets.reading.files.source import as_string, count_bytes, gather, line_blocks
from adesn.service.datasets.reading.grid import (
    Cells,
    Grid,
    check_size,
    matching,
    numbered,
    some_rows,
    unique_names,
    where,
)
from adesn.service.datasets.reading.options import DELIMITERS, ReadOptions

HEAD_BYTES = 2**19
HEAD_LINES = 300
MAX_UNEVEN = 200_000  # rows of another length than the rest, each of which costs a Python call


def read_delimited(data: pa.Buffer, options: ReadOptions, limits: Limits) -> Grid:
    head = _head(data)
    given = options.delimiter
    delimiter = DELIMITERS.get(given, given) if given else find_delimiter(head)
    rows = split_rows(head, delimiter)
    check_size(0, max(map(len, rows), default=0) - 1, limits)  # less a trailing delimiter
    placement = find_placement(rows, options.header)
    if placement.first >= len(rows):
        raise Invalid("The file has no rows of data.")
    if delimiter == " " and options.header is None:
        refuse_if_title(rows, placement)

    lines = count_bytes(data, b"\n" if "\n" in head else b"\r")
    check_size(lines - placement.first - 1, placement.width - 1, limits)  # roughly, before the work
    if delimiter == " ":
        data = gather(map(squeeze, line_blocks(data)), limits)
    start = _offset(data, delimiter, placement.first)
    grid = _read_body(data[start:], delimiter, placement)
    if len(grid.rows) + placement.first < lines:
        _check_quotes(grid)
    if bytes(data[-1:]) not in b"\r\n":
        _skip_cut_number(grid)
    _skip_filler(grid, placement)
    _name_columns(grid, placement)
    check_size(len(grid.rows), len(grid.columns), limits)
    grid.notes[:0] = _placement_notes(rows, placement, delimiter)
    return grid


def _head(data: pa.Buffer) -> str:
    lines = bytes(data[:HEAD_BYTES]).splitlines(keepends=True)
    if len(data) > HEAD_BYTES:
        lines.pop()
        if not lines:
            raise TooLarge(f"The first line is longer than {HEAD_BYTES:,} bytes.")
    return b"".join(lines[:HEAD_LINES]).decode()


def _offset(data: pa.Buffer, delimiter: str, rows: int) -> int:
    """Where the row after the first `rows` starts. A quoted name can span lines."""
    head = _head(data)
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True)
    for _ in range(rows):
        next(reader)
    return sum(map(len, head.encode().splitlines(keepends=True)[: reader.line_num]))


def _read_body(data: pa.Buffer, delimiter: str, placement: Placement) -> Grid:
    uneven: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        uneven[row.number - 1] = row.text
        return "skip" if len(uneven) <= MAX_UNEVEN else "error"

    if delimiter != " " and f'{delimiter} "'.encode() in bytes(data[:HEAD_BYTES]):
        data = pc.replace_substring(as_string(data), f'{delimiter} "', f'{delimiter}"')[
            0
        ].as_buffer()
    block = max(2**20, 2**14 * placement.width)  # enough rows to be worth a call for each column
    keys = [str(i) for i in range(placement.width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            # One thread, which leaves the other cores to serving, and makes row numbers known.
            arrow_csv.ReadOptions(use_threads=False, column_names=keys, block_size=block),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=placement.width > 1,  # alone, "" is a missing value
            ),
        )
    except pa.ArrowInvalid:
        if len(uneven) > MAX_UNEVEN:
            place = some_rows(len(uneven), min(uneven) + placement.first + 1)
            raise Invalid(f"Most rows have {placement.width} cells, but not {place}.") from None
        raise Invalid("A row is too long for a table. Is a quote left open?") from None
    rows = numbered(len(table) + len(uneven), placement.first + 1)
    grid = Grid(dict(zip(keys, table.columns, strict=True)), rows, delimiter=delimiter)
    if uneven:
        _put_back(grid, uneven, placement, ends_whole=bytes(data[-1:]) in b"\r\n")
    return grid


def _put_back(grid: Grid, uneven: dict[int, str], placement: Placement, ends_whole: bool) -> None:
    """Pad short rows, and skip comments and a cut last line. Cells with no column are an error."""
    width = max(placement.width, len(placement.names))
    skipped = np.zeros(len(grid.rows), dtype=bool)
    kept: dict[int, Row] = {}
    short = []
    named = max((i for i, name in enumerate(placement.names, 1) if name), default=placement.width)
    for index, text in uneven.items():
        row = next(iter(split_rows(text, grid.delimiter)), [])
        last = index == len(grid.rows) - 1
        has_data = any(kind(cell) not in ("text", "missing") for cell in row)
        if is_comment(row) or (
            last and len(row) < placement.width and not (ends_whole and has_data)
        ):
            skipped[index] = True
        elif not has_data and (len(row) == 1 or len(row) > width or grid.delimiter == " "):
            skipped[index] = any(row)
        elif any(row[width:]) or (grid.delimiter == " " and not last) or "\n" in text:
            raise Invalid(
                f"Row {grid.rows[index]} has {len(row)} cells where others have {placement.width}: "
                f"{quoted(text)}. Check its quotes and delimiters, or set the option `delimiter`."
            )
        elif len(row) < placement.width and (len(row) < named or not row[named - 1]) and any(row):
            short.append(index)
        kept[index] = [] if skipped[index] else row
    if short:
        grid.notes.append(_mend_short_rows(grid, kept, short, named))

    even = len(grid.rows) - len(kept)
    for i in range(width):
        cells = grid.columns.get(str(i), pa.chunked_array([pa.nulls(even, pa.string())]))
        extra = pa.array([(row[i:] or [""])[0] or None for row in kept.values()], pa.string())
        grid.columns[str(i)] = _insert(cells, list(kept), extra)
    if skipped.any():
        grid.skip(skipped, f"{quoted(uneven[int(skipped.argmax())])} is not a whole row of data")


def _mend_short_rows(grid: Grid, rows: dict[int, Row], short: list[int], width: int) -> str:
    """Some writers leave out a row's last empty cells. A rare short row could have lost any."""
    place = some_rows(len(short), grid.rows[short[0]])
    if len(short) > max(2, len(grid.rows) // 100):
        return f"Too few cells in {place}; the last columns are read as missing there."
    for index in short:
        time = list(takewhile(is_time, rows[index]))
        rows[index] = time + ["NaN"] * (width - len(time))
    return f"Too few cells in {place}; their columns are unknown, so they are read as missing."


def _insert(cells: Cells, places: list[int], extra: Cells) -> Cells:
    """`cells` with `extra` at the given places of the result."""
    if len(places) > 1000:
        inserted = np.zeros(len(cells) + len(extra), dtype=bool)
        inserted[places] = True
        order = np.where(inserted, len(cells) + inserted.cumsum(), (~inserted).cumsum()) - 1
        return pa.chunked_array([*cells.chunks, extra]).take(order)
    cuts = [0, *(place - i for i, place in enumerate(places)), len(cells)]
    pieces = [[*cells[a:b].chunks, extra[i : i + 1]] for i, (a, b) in enumerate(pairwise(cuts))]
    return pa.chunked_array(
        [chunk for piece in pieces for chunk in piece if len(chunk)], pa.string()
    )


def _check_quotes(grid: Grid) -> None:
    """A quote left open swallows the rows after it without any error from the parser."""
    mark = re.escape(grid.delimiter)
    whole_row = rf"[\r\n]([^\r\n]*{mark}){{{min(len(grid.columns) - 1, 20)}}}"
    for cells in grid.columns.values():
        if (swallowed := matching(cells, whole_row) & matching(cells, r"[\r\n].*\d")).any():
            raise Invalid(f"Row {grid.rows[swallowed.argmax()]} opens a quote and leaves it open.")


def _skip_cut_number(grid: Grid) -> None:
    """A file that stops within its last cell shows it only if the cells above have one format."""
    *above, last = [cell or "" for cell in list(grid.columns.values())[-1][-30:].to_pylist()] or [
        ""
    ]
    shapes = {re.sub(r"\d", "0", re.sub(r"^\s*-?\d+", "0", cell)) for cell in above}
    if len(above) >= 5 and len(shapes) == 1 and last:
        usual, shape = shapes.pop(), re.sub(r"\d", "0", re.sub(r"^\s*-?\d+", "0", last))
        if usual != shape and usual.startswith(shape):
            grid.skip(grid.rows == grid.rows[-1], f"the file ends in the middle of {quoted(last)}")


def _skip_filler(grid: Grid, placement: Placement) -> None:
    """Skip empty rows, comments, and the header where joined exports repeat it."""
    columns = list(grid.columns.values())
    if all(cells.null_count for cells in columns[1:]):
        empty = where(pc.is_null(columns[0])) | where(pc.utf8_is_space(columns[0]))
        for cells in columns[1:]:
            if empty.any():
                empty &= where(pc.is_null(cells)) | where(pc.utf8_is_space(cells))
        if empty[: len(empty) - empty[::-1].argmin()].any():
            grid.skip(empty, "empty")
        else:
            grid.keep(~empty)
    grid.skip(where(pc.starts_with(grid.columns["0"], "# ")), "a comment")
    named = [(str(i), name) for i, name in enumerate(placement.names[: placement.width]) if name]
    if named and kind(named[-1][1]) == "text":
        repeated = where(pc.equal(grid.columns[named[-1][0]], named[-1][1]))
        for key, name in named[1:-1] or named[:1]:
            if repeated.any():
                repeated &= where(pc.equal(pc.utf8_trim(grid.columns[key], " \ufeff"), name))
        grid.skip(repeated, "the header again")


def _name_columns(grid: Grid, placement: Placement) -> None:
    written = placement.names + [""] * (len(grid.columns) - len(placement.names))
    names = unique_names(written)
    columns = {}
    for i, cells in enumerate(grid.columns.values()):
        if not written[i] and not matching(cells.drop_null()[:1000], r"\S").any():
            continue  # the trace of a leading or trailing delimiter
        if placement.names and i >= len(placement.names):
            raise Invalid(
                f"The header in row {(placement.header or 0) + 1} names "
                f"{len(placement.names)} columns, "
                f"but the rows have {len(grid.columns)} cells. If numbers hold commas, put them "
                "in quotes; if that row is no header, set header=false."
            )
        columns[names[i]] = cells
    if not columns:
        raise Invalid("The file has no rows of data.")
    grid.columns, grid.has_header = columns, bool(placement.names)
    grid.units = {name: unit for name, unit in zip(names, placement.units, strict=False) if unit}


def _placement_notes(rows: list[Row], placement: Placement, delimiter: str) -> list[str]:
    word = next((word for word, mark in DELIMITERS.items() if mark == delimiter), quoted(delimiter))
    notes = [] if delimiter in (",", ONE_COLUMN) else [f"Read as {word}-separated text."]
    if placement.header is None:
        notes.append("No header: the columns are named column_1, column_2 and so on.")
    others = [
        i for i, row in enumerate(rows[: placement.first]) if any(row) and i != placement.header
    ]
    if others:
        place, text = some_rows(len(others), others[0] + 1), " ".join(rows[others[0]]).strip()
        notes.append(f"Skipped {place}, above the data: {quoted(text)}.")
    return notes
