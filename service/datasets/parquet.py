"""The stored form of a dataset: float64 Parquet columns named by position, and `time`.

Positions keep users' names, which may hold anything, from being read as paths or colliding.
"""

from collections.abc import Mapping, Sequence
from typing import BinaryIO

import numpy as np
import orjson
from numpy.typing import NDArray

from adesn.core import Series
from adesn.service.base.errors import Damaged

FORMAT = 1
GROUP_ROWS = 2**16


def encode(series: Series) -> memoryview:
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = {str(index): column for index, column in enumerate(series.values.values())}
    if series.time is not None:
        columns["time"] = series.time
    about = {"format": FORMAT, "columns": list(series.values), "wall_clock": series.wall_clock}
    table = pa.table(columns, metadata={"adesn": orjson.dumps(about)})
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        row_group_size=GROUP_ROWS,
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    )
    return memoryview(sink.getvalue())


def decode(file: BinaryIO, names: Sequence[str], offset: int, limit: int) -> Series:
    """Read some columns of a range of rows, touching only the row groups that hold them."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        stored = pq.ParquetFile(file, page_checksum_verification=True)
        about = orjson.loads(stored.schema_arrow.metadata[b"adesn"])
        if about["format"] > FORMAT:
            raise Damaged("The dataset was written by a newer ADESN. Upgrade this server.")
        position = {name: str(index) for index, name in enumerate(about["columns"])}
        timed = "time" in stored.schema_arrow.names
        first = offset // GROUP_ROWS
        end = min(stored.num_row_groups, (offset + limit - 1) // GROUP_ROWS + 1)
        wanted = [position[name] for name in names] + ["time"] * timed
        table = stored.read_row_groups(range(first, end), wanted, use_threads=False)
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise Damaged(f"The dataset's file is damaged ({error}). Upload it again.") from error
    table = table.slice(offset - first * GROUP_ROWS, limit)
    values: Mapping[str, NDArray[np.float64]] = {
        name: table[position[name]].to_numpy() for name in names
    }
    return Series(values, table["time"].to_numpy() if timed else None, about["wall_clock"])
