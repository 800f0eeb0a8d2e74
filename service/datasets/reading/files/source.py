"""The bytes of a file: unpacked within the limits, and as UTF-8 where they are text."""

import gzip
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
from bs4 import UnicodeDammit

from adesn.service.base.errors import Invalid, TooLarge, listed
from adesn.service.base.limits import Limits
from adesn.service.datasets.reading.grid import Cells, check_expanded

BLOCK = 2**20
# In order, for text with no byte order mark. A header is too short to guess a code page by.
ENCODINGS = ["utf-8", "cp1252", "latin-1"]


def blocks(data: pa.Buffer) -> Iterator[bytes]:
    """Working a block at a time bounds memory, and lets other threads take the GIL."""
    return (bytes(data[start : start + BLOCK]) for start in range(0, len(data), BLOCK))


def line_blocks(data: pa.Buffer) -> Iterator[bytes]:
    """Blocks that end where lines do."""
    unfinished = b""
    for block in blocks(data):
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1
        if end:
            yield unfinished + block[:end]
            unfinished = b""
        unfinished += block[end:]
        if len(unfinished) > 16 * BLOCK:
            raise TooLarge(f"A line is longer than {16 * BLOCK:,} bytes.")
    yield unfinished


def count_bytes(data: pa.Buffer, wanted: bytes) -> int:
    view = np.frombuffer(data, np.uint8)
    parts = (view[start : start + BLOCK] for start in range(0, len(view), BLOCK))
    return sum(int(np.count_nonzero(part == byte)) for part in parts for byte in wanted)


def as_string(data: pa.Buffer) -> Cells:
    """The whole buffer as an Arrow array of one string, without a copy."""
    offsets = pa.py_buffer(np.array([0, len(data)], dtype=np.int64))
    return pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, data])


def gather(parts: Iterable[bytes], limits: Limits) -> pa.Buffer:
    result = bytearray()
    for part in parts:
        check_expanded(len(result) + len(part), limits)
        result += part
    return pa.py_buffer(result)


def _drain(stream: IO[bytes] | gzip.GzipFile, limits: Limits) -> pa.Buffer:
    with stream:
        return gather(iter(partial(stream.read, BLOCK), b""), limits)


def unpack(data: pa.Buffer, limits: Limits) -> pa.Buffer:
    """The content of a gzip file, or of a zip archive of one file. A workbook stays as it is."""
    try:
        if bytes(data[:2]) == b"\x1f\x8b":
            data = _drain(gzip.GzipFile(fileobj=pa.BufferReader(data)), limits)
        if bytes(data[:4]) != b"PK\x03\x04":
            return data
        archive = zipfile.ZipFile(pa.BufferReader(data))
        check_expanded(sum(entry.file_size for entry in archive.infolist()), limits)
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if "[Content_Types].xml" in names or "mimetype" in names:
            return data
        if len(names) != 1:
            raise Invalid(f"The archive holds {listed(names) or 'nothing'}. Upload one file.")
        return _drain(archive.open(names[0]), limits)
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile):
        raise Invalid("The compressed file is damaged, cut short or encrypted.") from None


def to_utf8(data: pa.Buffer, encoding: str | None, limits: Limits) -> tuple[pa.Buffer, list[str]]:
    if encoding is None and np.frombuffer(data, np.uint8).max() < 128:
        return data, []  # Copying a large ASCII file twice would hold the GIL for nothing.
    content = bytes(data)
    text = UnicodeDammit(content, [encoding] if encoding else [], user_encodings=ENCODINGS)
    if text.original_encoding == "utf-8":
        return data[len(content) - len(text.markup) :], []  # Less its byte order mark.
    note = f"Read the text as {text.original_encoding}. If names look wrong, set `encoding`."
    return gather([(text.unicode_markup or "").encode()], limits), [note]
