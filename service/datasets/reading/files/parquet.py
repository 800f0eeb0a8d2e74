"""Reads Parquet, checking its size before and while it expands."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from adesn.service.base.errors import Invalid, quoted
from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.grid import (
    Cells,
    Grid,
    check_expanded,
    check_size,
    numbered,
    unique_names,
)


def read_parquet(data: pa.Buffer, limits: Limits) -> Grid:
    try:
        return _read(data, limits)
    except (pa.ArrowException, OSError, ValueError):
        raise Invalid("The Parquet file is damaged or cut short.") from None


def _read(data: pa.Buffer, limits: Limits) -> Grid:
    metadata = pq.read_metadata(pa.BufferReader(data))
    check_size(metadata.num_rows, metadata.num_columns, limits)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    check_expanded(sum(group.total_byte_size for group in groups), limits)

    schema = metadata.schema.to_arrow_schema()
    usable = [field.name for field in schema if _is_scalar(field.type)]
    # As dictionaries, so that one long text repeated in every row is measured before it is copied.
    file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=usable)
    batches, text_bytes, rows = [], 0, 0
    for batch in file.iter_batches(columns=usable, use_threads=False):
        rows += len(batch)
        text_bytes += sum(map(_text_bytes, batch.columns))
        check_size(rows, len(usable), limits)
        check_expanded(text_bytes, limits)
        batch.validate(full=True)
        batches.append([_plain(cells) for cells in batch.columns])
    columns = map(pa.chunked_array, zip(*batches, strict=True))
    grid = Grid(dict(zip(unique_names(usable), columns, strict=False)), numbered(rows))
    for field in schema:
        if field.name not in usable:
            grid.dropped[field.name] = f"Column {quoted(field.name)} holds {quoted(field.type)}."
    return grid


def _is_scalar(type_: pa.DataType) -> bool:
    if pa.types.is_dictionary(type_):
        return _is_scalar(type_.value_type)
    kinds = "integer floating decimal boolean temporal string large_string string_view"
    return any(getattr(pa.types, f"is_{kind}")(type_) for kind in kinds.split())


def _text_bytes(cells: Cells) -> int:
    if not pa.types.is_dictionary(cells.type):
        return 0
    lengths = pc.binary_length(cells.dictionary.cast(pa.string()))
    return int(pc.sum(lengths.take(cells.indices)).as_py() or 0)


def _plain(cells: Cells) -> Cells:
    if pa.types.is_dictionary(cells.type):
        return cells.dictionary.cast(pa.string()).take(cells.indices)
    if pa.types.is_duration(cells.type):
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit]
        return pc.divide(cells.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    if pa.types.is_decimal(cells.type):
        return cells.cast(pa.string()).cast(pa.float64())  # the direct cast does not round well
    return cells
