"""Algorithm 3 of the paper: the search for η, and the fitting around it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.memory import Floats
from adesn.core.reservoir.saturation import suppress_saturation
from adesn.core.reservoir.simulator import bounds_of
from adesn.core.state.network import Network, address
from adesn.core.state.report import Candidate
from adesn.core.state.series import Rows
from adesn.core.training.design import Block, encode_blocks, raw, sample_blocks
from adesn.core.training.readout import Fit, Readout, train_readout
from adesn.core.training.recipe import Recipe
from adesn.core.training.simulation import fit_simulator

JUDGES = 4  # targets that take part in the search

Progress = Callable[[float], None]


class Attempt(NamedTuple):
    """The outcome of one input scale and one η."""

    scale: float
    gains: Floats
    fits: list[Fit]
    candidate: Candidate


def search_eta(
    tuner: "Tuner", etas: Iterable[float], scale: float, ridges: Sequence[Sequence[float]]
) -> tuple[Attempt, list[Attempt]]:
    """Algorithm 3: for each η adapt the gains, train the readout, and keep the best.

        η* = argmin RMSE(validation rows)

    Returns the best attempt, and all of them. `scale` is the first layer's gain to start from.
    """
    attempts = []
    for eta in etas:
        saturated = tuner.adapt_gains(scale, eta)  # algorithm 2
        fits = tuner.train_readouts(ridges)  # algorithm 1
        attempts.append(tuner.measure(scale, eta, saturated, fits))
    return min(attempts, key=lambda attempt: attempt.candidate.rmse), attempts


def _counting(etas: Sequence[float], progress: Progress) -> Iterator[float]:
    for done, eta in enumerate(etas, 1):
        yield eta
        progress(done / len(etas))


class Tuner:
    """Fits a network's gains and readouts. Candidates are compared on a sample of bounded size."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        series: Sequence[Rows],
        splits: Sequence[int],
        pulse: Callable[[], None],
    ) -> None:
        """`pulse` is called between blocks of work."""
        self.network, self.recipe = network, recipe
        self._series, self._splits, self._pulse = series, splits, pulse
        shape = network.layout.shape
        self._gains = network.parameters["layer"]["gain"]
        self._sample = self._draw_sample()
        if shape.tracked > shape.inputs:
            self._fit_simulators()
            self._sample = self._draw_sample()
        training = [raw(block.frames) for block in self._sample if not block.held_out]
        self._drive = np.concatenate(training)[-recipe.adaptation_rows :]
        self._readouts = []
        for target in range(len(shape.target_columns)):
            self._readouts.append(Readout(network, recipe, target, self._sample))
            pulse()
        self._judges = self._readouts[:: -(-len(self._readouts) // JUDGES)]
        self._ridges: list[float] = []

    def tune(self, progress: Progress) -> tuple[Attempt, list[Candidate]]:
        """Leave the best gains in the network, and readouts that never saw held-out rows."""
        recipe = self.recipe
        scale, ridges = recipe.input_scales[0], [recipe.ridges] * len(self._judges)
        nearby: list[Sequence[float]] = list(ridges)
        if len(recipe.input_scales) > 1:
            eta = sorted(recipe.etas)[(len(recipe.etas) - 1) // 3]
            attempts = [search_eta(self, [eta], scale, nearby)[0] for scale in recipe.input_scales]
            first = min(attempts, key=self._loss)
            scale, nearby = first.scale, [(fit.ridge, fit.ridge / 10) for fit in first.fits]
        progress(0.25)
        etas = _counting(recipe.etas, lambda share: progress(0.25 + 0.6 * share))
        best, attempts = search_eta(self, etas, scale, nearby)
        self._gains[:] = best.gains
        for readout in self._readouts:
            if readout in self._judges:
                fit = best.fits[self._judges.index(readout)]
            else:
                fit = train_readout(readout, self._paced(self._sample), recipe.ridges)
            readout.install(fit)
            self._ridges.append(fit.ridge)
            progress(0.85 + 0.15 * len(self._ridges) / len(self._readouts))
        return best, [attempt.candidate for attempt in attempts]

    def refit(self, progress: Progress) -> None:
        """Fit the readouts to all rows; in the paper's model, to all of the training part."""
        paper = self.network.layout.shape.paper
        if paper and self._complete:
            return
        for done, (readout, ridge) in enumerate(zip(self._readouts, self._ridges, strict=True)):
            if not paper:
                readout.fit_linear(self._sample)
            for _ in range(self.recipe.refits):
                blocks = self._paced(self._sample) if self._complete else self._all_blocks()
                chosen = (b._replace(held_out=False) for b in blocks if not (paper and b.held_out))
                readout.install(train_readout(readout, chosen, [ridge]))
            progress((done + 1) / len(self._readouts))

    def saturated(self, gains: Floats) -> list[int]:
        """Saturated neurons in each layer when the gains are held at these."""
        kept = self._gains.copy()
        self._gains[:] = gains
        counts = self._adapt(0.0, self._drive[-1000:])
        self._gains[:] = kept
        return counts

    def first_gains(self, scale: float) -> Floats:
        return np.array([scale] + [1.0] * (len(self._gains) - 1))

    def adapt_gains(self, scale: float, eta: float) -> int:
        """Start the gains afresh and adapt them. Returns the neurons that are left saturated."""
        self._gains[:] = self.first_gains(scale)
        return sum(self._adapt(eta, self._drive))

    def train_readouts(self, ridges: Sequence[Sequence[float]]) -> list[Fit]:
        """Those of the targets that take part in the search, each with its own ridges."""
        return [
            train_readout(readout, self._paced(self._sample), own)
            for readout, own in zip(self._judges, ridges, strict=True)
        ]

    def measure(self, scale: float, eta: float, saturated: int, fits: list[Fit]) -> Attempt:
        units = self._units()
        rmse = float(np.sqrt(np.mean((units * [fit.rmse for fit in fits]) ** 2)))
        mae = float(np.mean(units * [fit.mae for fit in fits]))
        candidate = Candidate(eta=eta, rmse=rmse, mae=mae, saturated=saturated)
        return Attempt(scale, self._gains.copy(), fits, candidate)

    def _adapt(self, eta: float, drive: NDArray[np.uint8]) -> list[int]:
        state = self.network.empty_state()
        stream, thresholds = address(state), self.recipe.saturation
        first = int(not self.network.layout.shape.paper)  # auto tunes the first gain directly
        counts = suppress_saturation(stream, drive, state["neurons"], eta, thresholds, first)
        return [int(count) for count in counts]

    def _loss(self, attempt: Attempt) -> float:
        return attempt.candidate.mae if self.recipe.knee < 1 else attempt.candidate.rmse

    def _units(self) -> Floats:
        """What turns each judge's errors into the first target's units."""
        shape = self.network.layout.shape
        if shape.paper:
            return np.ones(len(self._judges))
        columns = [shape.target_columns[readout.target] for readout in self._judges]
        scaling = self.network.parameters["scaling"][columns]
        return np.asarray(scaling["scale"] / scaling["spread"] * scaling["spread"][0])

    def _paced(self, blocks: Sequence[Block] | Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            self._pulse()
            yield block

    def _all_blocks(self) -> Iterator[Block]:
        return self._paced(encode_blocks(self.network, self._series, self._splits))

    def _draw_sample(self) -> list[Block]:
        columns = list(self.network.layout.shape.target_columns)
        counts = np.zeros((2, len(columns)), int)
        for rows, split in zip(self._series, self._splits, strict=True):
            known = ~np.isnan(rows.values)[:, columns]
            counts += [known[:split].sum(axis=0), known[split:].sum(axis=0)]
        totals, limits = counts.max(axis=1).tolist(), self.recipe.search_rows
        self._complete = totals[0] <= limits[0] and totals[1] <= limits[1]
        return sample_blocks(self._all_blocks(), totals, limits)

    def _fit_simulators(self) -> None:
        shape, parameters = self.network.layout.shape, self.network.parameters
        features = np.concatenate([b.frames["features"][:, : shape.inputs] for b in self._sample])
        held_out = np.concatenate([np.full(len(b.goals), b.held_out) for b in self._sample])
        for target, column in enumerate(shape.target_columns):
            if column < shape.inputs:
                continue
            scaling = parameters["scaling"][column]
            centre, spread, scale = (float(scaling[name]) for name in ("centre", "spread", "scale"))
            # With no simulator yet, a goal is the next value less the centre.
            goal = np.concatenate([b.goals[:, target] for b in self._sample]) * scale / spread
            low, high = bounds_of(float(scaling["low"]), float(scaling["high"]))
            bounds = (low - centre) / spread, (high - centre) / spread
            terms, weights = fit_simulator(
                features.astype(np.float64), goal, held_out, bounds, shape.lags
            )
            parameters["simulator_terms"][column - shape.inputs] = terms
            parameters["simulator_weights"][column - shape.inputs] = weights
            self._pulse()
