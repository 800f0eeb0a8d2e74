"""How the reservoir's random matrices are drawn."""

from functools import lru_cache

import numpy as np

from adesn.core.numeric.memory import Floats
from adesn.core.state.frames import DRIVES
from adesn.core.state.layout import Shape
from adesn.core.state.matrices import Matrices, intern

RADIUS = 0.6  # the spectral radius of W in `auto`
BIAS = 0.1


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
