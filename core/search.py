"""Algorithm 3: the search for η."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from adesn.core.network import Network, address
from adesn.core.readout import designs, encode_blocks, install, raw
from adesn.core.report import Candidate
from adesn.core.reservoir import suppress_saturation
from adesn.core.series import Rows


@dataclass
class Tuning:
    eta: float
    search: list[Candidate]
    saturated_before: list[int]
    saturated_after: list[int]
    refit: Callable[[Callable[[float], None]], None]


def tune(
    network: Network,
    series: Sequence[Rows],
    splits: Sequence[int],
    progress: Callable[[float], None],
    quick: bool,
) -> Tuning:
    """Leave the best gains in the network, with a readout that has not seen the validation part."""
    shape, gains = network.layout.shape, network.parameters["layer"]["gain"]
    blocks = list(encode_blocks(network, series, splits))
    blocks = blocks if len(blocks) <= 8 else blocks[:4] + blocks[-4:]
    goals = np.concatenate([block.goals for block in blocks])
    held = np.concatenate([block.held_out for block in blocks])
    slots = raw(blocks[0].slots[~blocks[0].held_out])

    def adapt(eta: float) -> list[int]:
        state = network.empty_state()
        counts = suppress_saturation(
            address(state), slots, state["neurons"], eta, (0.1, 1e-4, 0.05)
        )
        return [int(count) for count in counts]

    def evaluate(eta: float) -> Candidate:
        gains[:] = 1
        gains[0] = 1 if shape.paper else 0.2
        saturated = sum(adapt(eta))
        design = np.concatenate([design for _, design in designs(network, blocks)])
        errors = []
        for j, goal in enumerate(goals.T):
            known = ~np.isnan(goal)
            x, y = design[known & ~held], goal[known & ~held]
            gram = x.T @ x + (1e-8 if shape.paper else 1.0) * np.eye(x.shape[1])
            full = np.linalg.solve(gram, x.T @ y)
            own = slice(-shape.direct, None)
            install(network, j, full, np.linalg.solve(gram[own, own], x[:, own].T @ y))
            errors.append(design[known & held] @ full - goal[known & held])
        error = np.concatenate(errors)
        rmse, mae = np.sqrt(np.mean(error**2)), np.abs(error).mean()
        return Candidate(eta=eta, rmse=rmse, mae=mae, saturated=saturated)

    etas = network.spec.eta or ([0.0] if quick else [0.0, 0.001, 0.003, 0.01])
    before = adapt(0.0)
    search = []
    for eta in etas:
        search.append(evaluate(eta))
        progress(len(search) / len(etas))
    best = min(search, key=lambda candidate: candidate.rmse).eta
    if best != etas[-1]:
        evaluate(best)
    return Tuning(best, search, before, adapt(0.0), lambda report: report(1.0))
