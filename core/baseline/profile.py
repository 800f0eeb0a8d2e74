"""The baseline's coarse profile of one cycle. It ignores incidents and follows level shifts."""

import math

import numpy as np

from adesn.core.numeric.jit import inlined
from adesn.core.numeric.memory import Floats, Record
from adesn.core.numeric.scalars import clip, ewma
from adesn.core.state.records import NODES

CYCLES = 2.6  # the memory of a node's EWMA
BETTER = 0.7  # the profile counts where its misfit is under this share of the level's
LEAST_ROWS = 8  # on which that is judged


@inlined
def _place(baseline: Record) -> tuple[int, int, float]:
    """The nodes on either side of the latest position, and the share of the later one."""
    cycles = baseline.position / baseline.period
    place = clip((cycles - np.floor(cycles)) * NODES + 1e-4, 0.0, NODES - 1e-9)
    node = int(place)
    return node, (node + 1) % NODES, place - node if place - node > 1e-3 else 0.0


@inlined
def locate(baseline: Record, seen: Record) -> float:
    """Find a row's place in the cycle, and return the profile there; NaN in the first cycle."""
    timed = not math.isnan(seen.local_time)
    baseline.position = (
        seen.local_time / seen.step_seconds if timed else baseline.position + seen.steps
    )
    if not 0 < baseline.period <= baseline.rows:
        return math.nan
    early, late, share = _place(baseline)
    if not (baseline.support[early] and (baseline.support[late] or not share)):
        return math.nan
    first, second = baseline.profile[early], baseline.profile[late]
    return first + share * (second - first)  # type: ignore[no-any-return]


@inlined
def fits(baseline: Record, usual: float) -> bool:
    """Whether the series follows the profile, whose value at this row is `usual`."""
    return (
        baseline.misfit < BETTER * baseline.swing
        and baseline.profile_rows > LEAST_ROWS
        and not math.isnan(usual)
    )


@inlined
def learn(baseline: Record) -> None:
    """Move the two nodes around the latest value towards it, each by its share."""
    early, late, share = _place(baseline)
    most = CYCLES * max(baseline.period / NODES, 1.0)
    for node, weight in ((early, 1 - share), (late, share)):
        if weight:
            support = min(baseline.support[node] + weight, most)
            baseline.profile[node] = ewma(baseline.profile[node], baseline.latest, weight / support)
            baseline.support[node] = support


def profile_path(baseline: Record, positions: Floats) -> Floats:
    """The profile at these positions, or the level until a whole cycle has been seen."""
    known = np.flatnonzero(baseline["support"])
    if not 0 < baseline["period"] <= baseline["rows"] or not len(known):
        return np.full(len(positions), baseline["level"])
    nodes = np.concatenate([known - NODES, known, known + NODES])
    profile = np.concatenate([baseline["profile"][known]] * 3)
    return np.asarray(np.interp(positions / baseline["period"] % 1 * NODES, nodes, profile))
