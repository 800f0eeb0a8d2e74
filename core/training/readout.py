"""Algorithm 1 of the paper: the readout, fitted to the reservoir's states by least squares."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.memory import Floats
from adesn.core.state.frames import LEVEL
from adesn.core.state.network import Network
from adesn.core.training.design import Block, designs, feature_mask
from adesn.core.training.recipe import Recipe
from adesn.core.training.solvers import PseudoInverse, Ridge

OVERFITTED = 1.1  # ridges are tried until the error is this many times the least so far
LEAST_TRIES = 4


class Fit(NamedTuple):
    """A readout, and its errors on held-out steps in the readout's units."""

    weights: Floats  # on the states, then on the direct features
    ridge: float
    rmse: float
    mae: float


def train_readout(readout: "Readout", blocks: Iterable[Block], ridges: Sequence[float]) -> Fit:
    """Algorithm 1: run the reservoir, drop its first WASHOUT states, and solve for the weights.

    Wout = Y pinv(X)                  the paper; column t of X is [x_1(t); ...; x_L(t); u(t)]
    Wout = Y X' (X X' + ridge I)^-1   `auto`, on reweighted rows, with the best of `ridges`
    """
    solver, held_out = readout.solver(), []
    for block, x, y in designs(readout.network, blocks, readout.target, readout.recipe.precision):
        if block.held_out:
            held_out.append((x, y))
        else:
            solver.add(*readout.reweighted(x, y))
    fits: list[Fit] = []
    for weights, ridge in readout.solutions(solver, ridges):
        fits.append(_judge(weights, ridge, held_out))
        losses = [readout.loss(fit) for fit in fits]
        if len(fits) >= LEAST_TRIES and losses[-1] > OVERFITTED * min(losses):
            break
    return min(fits, key=readout.loss)


class Readout:
    """One target's readout while it is trained.

    `auto` minimises a loss that grows linearly with large errors. It does so by iteratively
    reweighted least squares: a row's weight comes from its error under a *guide*, an earlier
    readout, at first the one with no reservoir.
    """

    def __init__(
        self, network: Network, recipe: Recipe, target: int, sample: Sequence[Block]
    ) -> None:
        self.network, self.recipe, self.target = network, recipe, target
        shape = network.layout.shape
        self._mask = feature_mask(shape, target)
        self._neurons = shape.layers * shape.units
        self._size = self._neurons + int(self._mask.sum())
        self._usual = 1.0
        self._knee = recipe.knee
        self.guide = np.zeros(self._size)
        if not shape.paper:
            self.fit_linear([block for block in sample if not block.held_out])
            self.guide[self._neurons :] = network.parameters["linear_weights"][target][self._mask]
        self._knee = recipe.search_knee

    def solver(self) -> PseudoInverse | Ridge:
        return PseudoInverse(self._size) if self.network.layout.shape.paper else Ridge(self._size)

    def reweighted(self, x: NDArray[Any], y: Floats) -> tuple[NDArray[Any], Floats]:
        return (x, y) if self.network.layout.shape.paper else self._weighted(x, y, self.guide)

    def solutions(
        self, solver: PseudoInverse | Ridge, ridges: Sequence[float]
    ) -> Iterable[tuple[Floats, float]]:
        """Weights, each with its ridge. They are solved for only as they are asked for."""
        if isinstance(solver, PseudoInverse):
            return [(solver.solve(), 0.0)]
        return ((solver.solve(self._penalty(ridge)), ridge) for ridge in ridges)

    def loss(self, fit: Fit) -> float:
        return fit.mae if self.recipe.knee < 1 else fit.rmse

    def fit_linear(self, blocks: Sequence[Block]) -> None:
        """Fit and install the readout that has no reservoir and, where levels shift, no level."""
        mask = self._mask.copy()
        mask[:, LEVEL] = not self.recipe.shifts
        size = int(mask.sum())
        y = np.concatenate([block.goals[:, self.target] for block in blocks] or [np.empty(0)])
        weights, known = np.zeros(size), ~np.isnan(y)
        if not known.any():
            return
        x = np.concatenate([block.frames["features"][:, mask] for block in blocks])
        x, y = x[known].astype(self.recipe.precision, order="C"), y[known]
        for _ in range(8 if self.recipe.knee < 1 else 3):
            self._usual = float(np.abs(y - x @ weights.astype(x.dtype)).mean()) + 1e-6
            solver = Ridge(size)
            solver.add(*self._weighted(x.copy(), y, weights))
            weights = solver.solve(np.full(size, self.recipe.linear_ridge))
        self.network.parameters["linear_weights"][self.target][mask] = weights

    def install(self, fit: Fit) -> None:
        """Put a readout in the network, and let it guide the next."""
        shape, parameters = self.network.layout.shape, self.network.parameters
        states = fit.weights[: self._neurons].reshape(shape.layers, shape.units)
        parameters["state_weights"][self.target, :, : shape.units] = states
        parameters["direct_weights"][self.target][self._mask] = fit.weights[self._neurons :]
        self.guide, self._knee = fit.weights, self.recipe.knee

    def _weighted(self, x: NDArray[Any], y: Floats, guide: Floats) -> tuple[NDArray[Any], Floats]:
        """Scale rows, `x` in place, by the roots of their Huber weights, 1 / max(|error|, knee)."""
        knee = self._knee * self._usual
        errors = np.abs(y - x @ guide.astype(x.dtype))
        roots = np.sqrt(max(self._usual, knee) / np.maximum(errors, knee))
        x *= roots.astype(x.dtype)[:, None]
        return x, y * roots

    def _penalty(self, ridge: float) -> Floats:
        penalty = np.full(self._size, ridge)
        penalty[self._neurons :] = min(ridge, self.recipe.direct_ridge)
        return penalty


def _judge(weights: Floats, ridge: float, held_out: list[tuple[NDArray[Any], Floats]]) -> Fit:
    if not held_out:
        return Fit(weights, ridge, 0.0, 0.0)
    errors = np.concatenate([y - x @ weights.astype(x.dtype) for x, y in held_out])
    errors = np.abs(errors).clip(max=1e100)
    return Fit(weights, ridge, float(np.sqrt(np.mean(errors**2))), float(errors.mean()))
