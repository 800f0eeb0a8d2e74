"""The reservoir's fixed random matrices, shared by every model that has the same ones."""

import hashlib
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from adesn.core.layout import DRIVES, Shape
from adesn.core.numeric.memory import Floats

RADIUS = 0.6
BIAS = 0.1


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


def draw(shape: Shape, seed: int) -> Matrices:
    """The matrices that a seed stands for."""
    return _draw(shape._replace(target_columns=(), lags=0, phases=()), seed)


@lru_cache(maxsize=4)
def _draw(shape: Shape, seed: int) -> Matrices:
    random = np.random.default_rng(seed)
    layer = _paper_layer if shape.paper else _orthogonal_layer
    layers = [layer(random, shape.units, None if k else shape.drive) for k in range(shape.layers)]
    return intern(shape, np.vstack(layers))


def _paper_layer(random: np.random.Generator, units: int, drive: int | None) -> Floats:
    inward = random.uniform(-1, 1, (drive or units, units))
    recurrent = random.uniform(-1, 1, (units, units))
    return np.vstack([np.zeros(units), inward, recurrent / np.linalg.norm(recurrent, 2)])


def _orthogonal_layer(random: np.random.Generator, units: int, drive: int | None) -> Floats:
    """Orthogonal matrices forget every direction at one rate, which keeps memory readable."""

    def rotation() -> Floats:
        q, r = np.linalg.qr(random.standard_normal((units, units)))
        return np.asarray(q * np.sign(np.diag(r)))

    inward = (
        random.uniform(-1, 1, (drive, units)) / np.sqrt(drive // DRIVES) if drive else rotation()
    )
    return np.vstack([random.uniform(-BIAS, BIAS, units), inward, RADIUS * rotation()])
