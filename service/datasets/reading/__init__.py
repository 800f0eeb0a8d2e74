"""Turns an uploaded file, as its owner saved it, into columns of numbers on a time axis."""

from pathlib import Path

from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.options import ReadOptions
from adesn.service.datasets.reading.table import Table

__all__ = ["ReadOptions", "Table", "read_table"]


def read_table(path: Path, options: ReadOptions, limits: Limits) -> Table:
    """Read a file of any supported format, or raise `Invalid` or `TooLarge`. Blocks."""
    # Imported here so that a server that receives no file never loads Arrow's kernels.
    import pyarrow as pa

    from adesn.service.datasets.reading.assemble import assemble
    from adesn.service.datasets.reading.files.formats import read_grid

    try:
        return assemble(read_grid(path, options, limits), options, limits)
    finally:
        pa.default_memory_pool().release_unused()
