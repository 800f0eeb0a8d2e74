"""The reservoir's fixed random matrices, shared by every model that has the same ones."""

import hashlib
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from adesn.core.state.layout import Shape


class Matrices:
    """For each layer a bias row, then Win and W transposed, each row padded to whole vectors."""

    __slots__ = ("__weakref__", "address", "digest", "padded", "units")

    def __init__(self, shape: Shape, rows: NDArray[Any], digest: str) -> None:
        size = len(rows) * shape.width * rows.itemsize
        memory = np.zeros(size + 64, np.uint8)
        start = -memory.ctypes.data % 64  # a load that straddles two cache lines costs double
        self.padded = memory[start : start + size].view(rows.dtype).reshape(-1, shape.width)
        self.padded[:, : shape.units] = rows
        self.address: int = self.padded.ctypes.data
        self.units = shape.units
        self.digest = digest

    @property
    def rows(self) -> NDArray[Any]:
        return self.padded[:, : self.units]


# Equal matrices are kept once, for as long as any model uses them: a fleet then has one set of
# weights in the processor's cache, however its models were loaded.
_INTERNED: WeakValueDictionary[str, Matrices] = WeakValueDictionary()


def row_count(shape: Shape) -> int:
    return shape.drive + shape.layers * (1 + 2 * shape.units) - shape.units


def intern(shape: Shape, rows: NDArray[Any]) -> Matrices:
    rows = np.ascontiguousarray(rows, shape.real)
    digest = hashlib.sha256(f"{rows.shape}".encode() + rows.tobytes()).hexdigest()[:32]
    return _INTERNED.get(digest) or _INTERNED.setdefault(digest, Matrices(shape, rows, digest))
