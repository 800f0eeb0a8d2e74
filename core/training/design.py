"""Training rows as a readout sees them, a block at a time, so that memory stays bounded."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adesn.core.engine.kernel import MAX_FILL, WARM_ROWS, encode_rows
from adesn.core.numeric.memory import Floats
from adesn.core.reservoir.layers import harvest
from adesn.core.state.frames import CONSTANT, FEATURES_A_SEASON, LAGS, LEVEL, SEASONAL, SMOOTHERS
from adesn.core.state.layout import Shape
from adesn.core.state.network import Network, address
from adesn.core.state.series import Rows

BLOCK_STEPS = 1024
WASHOUT = WARM_ROWS  # first states, which still remember how the reservoir began
SHARED_FEATURES = 192  # that a target's readout takes from all other columns together


class Block(NamedTuple):
    """Consecutive encoded steps, and what each should predict, in the readout's units."""

    frames: NDArray[Any]
    goals: Floats  # [n, targets]; NaN where the next value is missing or the step is a warm-up
    held_out: bool
    fresh: bool  # whether the reservoir starts again here


def raw(array: NDArray[Any]) -> NDArray[np.uint8]:
    """An array's rows as bytes."""
    return array.view(np.uint8).reshape(len(array), -1)


def encode_blocks(
    network: Network, series: Sequence[Rows], splits: Sequence[int]
) -> Iterator[Block]:
    """Every step of every series. Rows from a series' split on are held out."""
    columns = list(network.layout.shape.target_columns)
    for rows, split in zip(series, splits, strict=True):
        state = network.empty_state()
        first_known = int(np.argmin(np.isnan(rows.values[:, columns]).all(axis=1)))
        washout = min(WASHOUT, first_known + (split - first_known) // 5)
        carried, at = np.zeros(0, network.layout.frame), 0
        while at < len(rows.values):
            end = split if at < split else len(rows.values)
            frames = np.zeros(min(BLOCK_STEPS, 2 * (end - at)) + MAX_FILL + 2, network.layout.frame)
            start = len(carried)
            frames[:start] = carried
            values, times = rows.values[at:end], rows.times[at:end]
            read, count = encode_rows(address(state), values, times, raw(frames)[start:])
            frames = frames[: start + count]
            cells = frames["cell"]
            goals = ((cells["tamed"][1:] - cells["base"][:-1]) / cells["unit"][:-1])[:, columns]
            goals[frames["frame"]["row"][1:] + at <= washout] = np.nan
            if len(goals):
                yield Block(frames[:-1], goals, at >= split, not at)
            carried, at = frames[-1:], at + read


def sample_blocks(
    blocks: Iterable[Block], totals: Sequence[int], limits: Sequence[int]
) -> list[Block]:
    """Blocks spread evenly over the training part and the held-out part, to about the limits.

    `totals` counts each part's known goals of whichever target has the fewest.
    """
    kept: list[Block] = []
    owed, follows = [BLOCK_STEPS / 2] * 2, False
    for block in blocks:
        part = int(block.held_out)
        size = int(np.count_nonzero(~np.isnan(block.goals), axis=0).max())
        owed[part] += size * min(limits[part] / max(totals[part], 1), 1)
        keep = owed[part] >= size > 0 or totals[part] <= limits[part]
        if keep:
            owed[part] -= size
            if not (follows or block.fresh):
                block.goals[: min(WASHOUT, len(block.goals) // 5)] = np.nan
            kept.append(block._replace(fresh=block.fresh or not follows))
        follows = keep
    return kept


def feature_mask(shape: Shape, target: int) -> NDArray[np.bool_]:
    """The direct features [columns, lanes] that a target's readout uses."""
    mask = np.zeros((shape.tracked, shape.lanes), bool)
    mask[:, LEVEL] = True
    if not shape.paper:
        seasons_end = SEASONAL + FEATURES_A_SEASON * len(shape.phases)
        every = [*range(LAGS, LAGS + shape.lags), *range(SMOOTHERS, seasons_end)]
        mask[:, every[: SHARED_FEATURES // max(shape.tracked - 1, 1)]] = True
        mask[shape.target_columns[target], [CONSTANT, *every]] = True
    return mask


def designs(
    network: Network, blocks: Iterable[Block], target: int, precision: type[np.floating[Any]]
) -> Iterator[tuple[Block, NDArray[Any], Floats]]:
    """For each block, the steps that have a goal: [states, direct features], and the goals."""
    shape = network.layout.shape
    mask, size = feature_mask(shape, target), shape.layers * shape.units
    state = network.empty_state()
    for block in blocks:
        if block.fresh:
            state["neurons"] = 0
        known = ~np.isnan(block.goals[:, target])
        design = np.empty((np.count_nonzero(known), size + mask.sum()), precision)
        states = np.empty((len(known), shape.layers, shape.width), shape.real)
        harvest(address(state), raw(block.frames), raw(states))
        if len(design):
            rows = slice(None) if len(design) == len(known) else known
            neurons = design[:, :size].reshape(-1, shape.layers, shape.units, copy=False)
            neurons[...] = states[rows, :, : shape.units]
            design[:, size:] = block.frames["features"][:, mask][rows]
            yield block, design, block.goals[rows, target]
