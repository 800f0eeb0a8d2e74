"""The one form of everything that ADESN stores as bytes.

    magic | a line of JSON | the arrays' bytes | CRC-32 of all that

A blob holds a *document*: a dict of plain values, arrays and lists of byte strings. The line has
the format's version, the plain values, and each array's name, type and shape. The type of an array
of records lists its fields, so `fields` can load them by name. Nothing is unpickled.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import orjson
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from adesn.core.numeric.errors import FormatError
from adesn.core.state.fields import Document, flatten

Migration = Callable[[Document], None]
Bytes = bytes | bytearray | memoryview

LONGEST_LINE = 2**21
_SHORT_LINE = 2**13  # Such lines recur, in every stream and slim model of a fleet.
_STRINGS = "bytes"  # in place of a type: each string's length as a uint32, and then the strings
_CHECKSUM = 4


class Envelope:
    """Seals and opens blobs that all have one header, which on a hot path saves all parsing."""

    __slots__ = ("_checksum", "header")

    def __init__(self, header: bytes) -> None:
        self.header, self._checksum = header, zlib.crc32(header)

    def seal(self, body: Bytes) -> bytes:
        checksum = zlib.crc32(body, self._checksum).to_bytes(_CHECKSUM, "little")
        return b"".join((self.header, body, checksum))

    def open(self, blob: bytes) -> memoryview | None:
        """The body. None if the header or the checksum differs, which `Format.load` explains."""
        if not blob.startswith(self.header):
            return None
        body = memoryview(blob)[len(self.header) : -_CHECKSUM]
        sound = zlib.crc32(body, self._checksum) == int.from_bytes(blob[-_CHECKSUM:], "little")
        return body if sound else None


@dataclass(frozen=True, eq=False)
class Format:
    """One kind of blob."""

    name: str
    magic: bytes
    # The first turns a flat document of version 1 into one of version 2, and so on.
    migrations: Sequence[Migration] = ()
    # Reads version 1 where that was not in this form, and gives None for anything else.
    read_first: Callable[..., Document | None] = lambda *_: None

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def envelope(self, **header: Any) -> Envelope:
        """Without `arrays` in the header, `load` gives the bytes that follow it as `body`."""
        return Envelope(self.magic + orjson.dumps({"version": self.version, **header}) + b"\n")

    def dump(self, document: Document) -> bytes:
        plain, arrays, parts = {}, [], list[bytes]()
        for name, value in document.items():
            if isinstance(value, np.ndarray):
                arrays.append(describe_array(name, value.dtype, value.shape))
                parts.append(value.tobytes())
            elif isinstance(value, list) and all(isinstance(each, bytes) for each in value):
                arrays.append([name, _STRINGS, [len(value)]])
                parts += [np.array([len(each) for each in value], "<u4").tobytes(), *value]
            else:
                plain[name] = value
        return self.envelope(**plain, arrays=arrays).seal(b"".join(parts))

    def load(self, blob: bytes, *context: Any) -> Document:
        """A blob of any version, as a document of the current one. Its arrays are read-only.

        `context` is for `read_first`.
        """
        with self.reading():
            if not blob.startswith(self.magic + b'{"'):
                if (first := self.read_first(blob, *context)) is None:
                    raise FormatError(f"This is not an ADESN {self.name}, or it is damaged.")
                return self.upgrade({"version": 1, **first})
            self.verify(blob)
            return self.upgrade(self._parse(blob))

    def verify(self, blob: bytes) -> None:
        if zlib.crc32(memoryview(blob)[:-_CHECKSUM]) != int.from_bytes(blob[-_CHECKSUM:], "little"):
            raise FormatError(f"The {self.name} is damaged or incomplete: its checksum is wrong.")

    def upgrade(self, document: Document) -> Document:
        """Run the migrations that a document lacks. Its old version stays as `stored_version`."""
        version = self.check_version(document.get("version"))
        document = flatten(document) if version < self.version else dict(document)
        for migrate in self.migrations[version - 1 :]:
            migrate(document)
        return document | {"version": self.version, "stored_version": version}

    def check_version(self, version: object) -> int:
        if not isinstance(version, int) or version < 1:
            raise FormatError(f"The {self.name} is damaged: it has no format version.")
        if version > self.version:
            raise FormatError(
                f"The {self.name} has format {version}, from a newer version of ADESN. "
                f"This one reads formats up to {self.version}: upgrade it."
            )
        return version

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Whatever a malformed document makes the block raise becomes a FormatError."""
        try:
            yield
        except FormatError:
            raise
        except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise FormatError(f"The {self.name} is damaged: {error!r:.300}.") from error

    def _parse(self, blob: bytes) -> Document:
        at, end = blob.index(b"\n", 0, LONGEST_LINE) + 1, len(blob) - _CHECKSUM
        line = blob[len(self.magic) : at]
        document = dict(_parse_short(line) if at < _SHORT_LINE else orjson.loads(line))
        self.check_version(document.get("version"))
        if "arrays" not in document:
            return document | {"body": memoryview(blob)[at:end]}
        for name, kind, shape in document.pop("arrays"):
            if len(shape) > 8 or not all(isinstance(size, int) and size >= 0 for size in shape):
                raise ValueError(f"the shape of {name}")
            dtype = _dtype(orjson.dumps("<u4" if kind == _STRINGS else kind))
            array = document[name] = np.ndarray(shape, dtype, blob, at)
            at += array.nbytes
            if kind == _STRINGS:
                edges = list(accumulate(array.tolist(), initial=at))
                document[name], at = [blob[a:b] for a, b in pairwise(edges)], edges[-1]
        if at != end:
            raise ValueError("its arrays do not fill it")
        return document


def describe_array(name: str, dtype: np.dtype[Any], shape: Sequence[int]) -> list[Any]:
    """An entry of a header's `arrays`."""
    return [name, _describe(dtype), shape]


_describe = lru_cache(maxsize=256)(dtype_to_descr)
_parse_short = lru_cache(maxsize=16)(orjson.loads)


@lru_cache(maxsize=256)
def _dtype(described: bytes) -> np.dtype[Any]:
    dtype = descr_to_dtype(orjson.loads(described))
    if any(leaf.dtype.kind not in "fiub" for leaf in flatten({"": np.empty(0, dtype)}).values()):
        raise ValueError("an array holds something other than numbers")
    return dtype


def share_headers(name: str, blobs: Sequence[bytes]) -> Document:
    """Many blobs as part of a document, with each distinct header kept once."""
    headers: dict[bytes, int] = {}
    places, bodies = [], []
    for blob in blobs:
        end = blob.find(b"\n") + 1
        places.append(headers.setdefault(blob[:end], len(headers)))
        bodies.append(blob[end:])
    parts = {"headers": list(headers), "header_of": np.array(places, "<i8"), "bodies": bodies}
    return {f"{name}.{part}": value for part, value in parts.items()}


def shared_blobs(document: Document, name: str) -> list[bytes]:
    """The inverse of `share_headers`."""
    headers, places = document[f"{name}.headers"], document[f"{name}.header_of"].tolist()
    return [headers[at] + body for at, body in zip(places, document[f"{name}.bodies"], strict=True)]
