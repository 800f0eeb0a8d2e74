"""Each column's seasonal tables: for every phase, the latest value and a robust running profile."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adesn.core.numeric.jit import inlined
from adesn.core.numeric.memory import Floats, Record
from adesn.core.numeric.scalars import clip, median3
from adesn.core.state.network import Buffer, Network

LEAD_RATE = 0.05  # of the EWMA of the series less a table
LEAD_REACH = 3.0  # one row moves that by at most this many usual changes, times the rate
LONE_RATE = 0.1  # of the profile, towards what only one cycle shows
LONE_REACH = 2.0  # in usual changes
AGREED_DAMPING = 0.7  # of a move of under a spread, towards what two cycles agree on
ODD_CYCLE = 3.0  # spreads within which the latest value is held to the profile


class SeasonPaths(NamedTuple):
    """What one season says of the coming rows. NaN where it knows nothing."""

    period: float
    latest: Floats
    profile: Floats
    smooth: Floats  # a moving average of the profile


@inlined
def phase_at(position: float, period: float, phases: int) -> int:
    """The entry of a season's table that a position falls in."""
    cycles = (position + 0.5) / period
    return int(clip((cycles - np.floor(cycles)) * phases, 0.0, phases - 1.0))


@inlined
def learn(phase: Record, level: float, to_changes: float) -> None:
    """Take a value in standard units, which times `to_changes` is in usual changes.

    The profile moves to the median of this cycle, the last and itself, at once if that is far
    away, and by a Huber step towards this cycle alone.
    """
    profile = phase.profile
    agreed = median3(level, phase.latest, profile) - profile
    agreed -= AGREED_DAMPING * clip(agreed, -1.0, 1.0)
    alone = clip(level - profile, -LONE_REACH / to_changes, LONE_REACH / to_changes)
    phase.profile = level if math.isnan(profile) else profile + agreed + LONE_RATE * alone
    phase.latest = level


@inlined
def foresee(
    foresight: Record, entry: float, profile: float, level: float, reach: float
) -> tuple[float, float]:
    """Move on to a table's `entry` for the next row. `level` is NaN if this row is missing.

    Returns what the table expects of the next row, and its own change. Either may be NaN.
    """
    coming = median3(entry, profile - ODD_CYCLE, profile + ODD_CYCLE)
    current, foresight.coming = foresight.coming, coming
    if not (math.isnan(level) or math.isnan(current)):
        foresight.lead += LEAD_RATE * clip(level - current - foresight.lead, -reach, reach)
    return coming + foresight.lead, coming - current


def season_paths(
    network: Network, state: Buffer, column: int, local: Floats
) -> Iterator[SeasonPaths]:
    """For each season of a column, at the coming rows' local times."""
    clock, scaling = network.parameters["clock"], network.parameters["scaling"][column]
    if clock["step"] and not clock["months"] and not np.isnan(local[0]):
        positions = local / clock["step"] - clock["origin"]
    else:
        positions = state["head"]["position"] + 1 + np.arange(len(local))
    periods, first = network.parameters["season"]["period"].tolist(), 0
    for period, phases in zip(periods, network.layout.shape.phases, strict=True):
        table = state["tables"][column, first : first + phases]
        first += phases
        reach = int(phases**0.5 / 3)
        at = ((positions + 0.5) / period % 1 * phases).astype(int)
        at = np.concatenate([at[0] + np.arange(-reach, 0), at, at[-1] + np.arange(1, reach + 1)])
        latest, profile = (
            scaling["centre"] + scaling["spread"] * table[name][at % phases].astype(float)
            for name in ("latest", "profile")
        )
        known, window = ~np.isnan(profile), np.ones(2 * reach + 1)
        sums, counts = (
            np.convolve(x, window, "valid") for x in (np.where(known, profile, 0), known)
        )
        own = slice(reach, reach + len(local))
        yield SeasonPaths(
            period, latest[own], profile[own], sums / np.where(counts, counts, np.nan)
        )
