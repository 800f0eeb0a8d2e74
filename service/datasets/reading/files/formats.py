"""Tells a file's format from its content, and hands it to the reader for that format."""

import re
from pathlib import Path

import pyarrow as pa

from adesn.service.base.errors import Invalid, TooLarge
from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.files.delimited import read_delimited
from adesn.service.datasets.reading.files.documents import read_json
from adesn.service.datasets.reading.files.influx import read_influx
from adesn.service.datasets.reading.files.parquet import read_parquet
from adesn.service.datasets.reading.files.source import to_utf8, unpack
from adesn.service.datasets.reading.files.workbook import read_workbook
from adesn.service.datasets.reading.grid import Grid
from adesn.service.datasets.reading.options import ReadOptions

# With the comment or code fence that may precede it, so that the error is about the JSON.
_JSON = re.compile(rb'((//|```).*\n)*\s*(\{|\[\s*([\[{"\]]|(-?[\d.eE+-]+|null|NaN)\s*[,\]]))')
_INFLUX = re.compile(rb"#(group|datatype|default),|,result,table,")


def read_grid(path: Path, options: ReadOptions, limits: Limits) -> Grid:
    size = path.stat().st_size
    if size > limits.upload_bytes:
        raise TooLarge(
            f"The file is larger than {limits.upload_bytes:,} bytes. Upload a part of it."
        )
    with pa.memory_map(str(path)) as file:
        data = unpack(file.read_buffer(), limits)
    if not len(data):
        raise Invalid("The file is empty.")
    if bytes(data[:5]) == b"PAR1\x15":
        return read_parquet(data, limits)
    if bytes(data[:4]) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return read_workbook(data, options, limits)

    data, notes = to_utf8(data, options.encoding, limits)
    start = bytes(data[:4096])
    if re.match(rb"(?i)\s*<(!doctype|html|\?xml)", start):
        raise Invalid("The file is a web page or XML, not a table. Export the data as CSV.")
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", start.rstrip(b"\0"))) > len(start) // 100:
        raise Invalid(
            "The file is not CSV or other delimited text, JSON, Parquet or a workbook. "
            "If it is UTF-16 with no byte order mark, set the option `encoding` to utf-16-le."
        )
    if _JSON.match(start):
        grid = read_json(data, limits)
    elif _INFLUX.match(start):
        grid = read_influx(data, options, limits)
    else:
        grid = read_delimited(data, options, limits)
    grid.notes[:0] = notes
    return grid
