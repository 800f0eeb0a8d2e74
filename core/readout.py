"""Algorithm 1: the readout, fitted to the reservoir's states by least squares."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adesn.core.jit import Floats
from adesn.core.kernel import WARM_ROWS, encode_rows
from adesn.core.network import Network, address
from adesn.core.reservoir import harvest
from adesn.core.series import Rows

BLOCK = 2048


class Block(NamedTuple):
    """Consecutive encoded steps, and what each should predict, in the readout's units."""

    slots: NDArray[Any]
    goals: Floats  # [n, targets]; NaN where the next value is missing or the step is a warm-up
    held_out: NDArray[np.bool_]
    fresh: bool  # whether the reservoir starts again here


def raw(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.view(np.uint8).reshape(len(array), -1)


def encode_blocks(
    network: Network, series: Sequence[Rows], splits: Sequence[int]
) -> Iterator[Block]:
    columns = list(network.layout.shape.target_columns)
    for rows, split in zip(series, splits, strict=True):
        state = network.empty_state()
        washout = min(WARM_ROWS, split // 5)
        carried = np.zeros(0, network.layout.slot)
        at = 0
        while at < len(rows.values):
            slots = np.zeros(min(BLOCK, 2 * len(rows.values) + 16), network.layout.slot)
            start = len(carried)
            slots[:start] = carried
            read, count = encode_rows(
                address(state), rows.values[at:], rows.times[at:], raw(slots)[start:]
            )
            slots = slots[: start + count]
            cells, following = slots["cell"][:-1], slots["slot"]["row"][1:] + at
            goals = ((slots["cell"]["tamed"][1:] - cells["base"]) / cells["unit"])[:, columns]
            goals[following <= washout] = np.nan
            if len(goals):
                yield Block(slots[:-1], goals, following >= split, not at)
            carried, at = slots[-1:], at + read


def designs(network: Network, blocks: Iterable[Block]) -> Iterator[tuple[Block, Floats]]:
    """Each block with what the readout sees at its steps: the states, then the direct features."""
    shape = network.layout.shape
    state = network.empty_state()
    for block in blocks:
        if block.fresh:
            state["neurons"] = 0
        count = len(block.slots)
        states = np.empty((count, shape.layers, shape.width), shape.real)
        harvest(address(state), raw(block.slots), raw(states))
        design = np.empty((count, shape.layers * shape.units + shape.direct))
        design[:, : -shape.direct] = states[:, :, : shape.units].reshape(count, -1)
        design[:, -shape.direct :] = block.slots["features"]
        yield block, design


def install(network: Network, target: int, full: Floats, linear: Floats) -> None:
    shape, parameters = network.layout.shape, network.parameters
    states = full[: -shape.direct].reshape(shape.layers, shape.units)
    parameters["state_weights"][target, :, : shape.units] = states
    parameters["direct_weights"][target] = full[-shape.direct :], linear
