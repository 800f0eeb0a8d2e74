"""Least squares over rows that arrive in blocks, in memory that does not grow with the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack, lstsq

from adesn.core.numeric.memory import Floats


class PseudoInverse:
    """The minimum-norm solution. It keeps a QR factor, since squaring would halve the precision."""

    def __init__(self, size: int) -> None:
        self._factor = np.zeros((size + 1, size + 1), order="F")

    def add(self, x: Floats, y: Floats) -> None:
        rows = np.empty((len(x), len(self._factor)), order="F")
        rows[:, :-1], rows[:, -1] = x, y
        panel = min(32, len(self._factor))
        self._factor = lapack.dtpqrt(0, panel, self._factor, rows, overwrite_a=1, overwrite_b=1)[0]

    def solve(self) -> Floats:
        r, y = self._factor[:-1, :-1], self._factor[:-1, -1]
        return np.asarray(lstsq(r, y, 1e-15, check_finite=False, lapack_driver="gelsy")[0])


class Ridge:
    """Penalised solutions. With fewer rows than columns it solves the smaller, dual system."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._rows: list[tuple[NDArray[Any], NDArray[Any]]] = []
        self._gram: Floats | None = None
        self._moments = np.zeros(size)
        self._rounding = 0.0

    def add(self, x: NDArray[Any], y: Floats) -> None:
        self._rounding = 4 * float(np.finfo(x.dtype).eps)
        self._rows.append((x, y.astype(x.dtype)))
        if self._gram is None and sum(len(y) for _, y in self._rows) > 0.7 * self._size:
            self._gram = np.zeros((self._size, self._size))
        while self._gram is not None and self._rows:
            x, y = self._rows.pop()
            self._gram += x.T @ x
            self._moments += y @ x

    def solve(self, penalty: Floats) -> Floats:
        """Minimise |x w - y|^2 + sum(penalty w^2)."""
        if self._gram is not None:
            return self._solve(self._gram, penalty, self._moments)
        if not self._rows:
            return np.zeros(self._size)
        x, y = (np.concatenate(parts) for parts in zip(*self._rows, strict=True))
        shrink = (penalty**-0.5).astype(x.dtype)
        x *= shrink
        dual = self._solve((x @ x.T).astype(np.float64), np.ones(len(y)), y.astype(np.float64))
        return np.asarray(dual @ x * shrink)

    def _solve(self, gram: Floats, penalty: Floats, moments: Floats) -> Floats:
        """Cholesky, with the diagonal lifted clear of the rounding in the sums."""
        lift = self._rounding
        while lift < 1:
            system = gram.copy()
            system.flat[:: len(gram) + 1] += penalty + lift * gram.diagonal()
            _, solution, failed = lapack.dposv(system.T, moments, lower=1, overwrite_a=1)
            if not failed:
                return np.asarray(solution)
            lift *= 30
        return np.zeros(len(moments))
