"""The settings that differ between the paper's model, metrics and driven systems."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adesn.core.reservoir.saturation import Thresholds
from adesn.core.state.spec import Spec


@dataclass(frozen=True)
class Recipe:
    etas: tuple[float, ...]
    input_scales: tuple[float, ...]  # the first layer's gain before it adapts
    saturation: Thresholds
    adaptation_rows: int
    search_rows: tuple[int, int]  # at most this many to train and to validate each candidate
    memory: float  # layer k of L keeps memory x k / L of its state
    precision: type[np.floating[Any]] = np.float64  # of the sums that a readout is solved from
    ridges: tuple[float, ...] = ()  # the largest first
    direct_ridge: float = math.inf  # the most that the direct features are penalised
    linear_ridge: float = 0.01  # of the readout that has no reservoir
    knee: float = 2.0  # the loss is linear beyond this many mean absolute errors
    search_knee: float = 2.0  # gentler, while the guide is still a poor one
    margin: float = 1.0  # a level is clipped this many ranges outside its training range
    agility: float = 0.05  # how strongly changes drive the reservoir, beside levels
    pull: float = 0.5  # how strongly the time of day does
    shifts: bool = False  # whether the level may move for good
    lags: int = 32
    refits: int = 1


PAPER = Recipe(
    etas=tuple(k / 1000 for k in range(1, 11)),
    input_scales=(1.0,),
    saturation=Thresholds(power=0.1**2, variance=1e-4, variance_share=0.0, least_gain=1e-3),
    adaptation_rows=16_384,
    search_rows=(16_384, 4096),
    memory=1.0,
)

# A system with outside inputs: squared error, and all the precision there is.
DRIVEN = Recipe(
    etas=(0.0, 0.0001, 0.0003, 0.001, 0.003, 0.01),
    input_scales=(0.03, 0.15, 0.6),
    # A bias alone would meet the paper's test.
    saturation=Thresholds(power=0.5**2, variance=math.inf, variance_share=1.0, least_gain=0.1),
    adaptation_rows=1000,
    search_rows=(4096, 2048),
    memory=1.0,
    ridges=tuple(10.0**k for k in range(3, -9, -1)),
)

# Series that predict themselves: absolute error, since spikes and level shifts are the rule.
METRIC = replace(
    DRIVEN,
    input_scales=(0.3, 1.0, 3.0),
    memory=0.5,
    precision=np.float32,
    ridges=tuple(3 * 10.0**k for k in range(3, -4, -1)),
    direct_ridge=10.0,
    linear_ridge=10.0,
    knee=0.05,
    search_knee=0.3,
    margin=0.0,
    agility=1.0,
    pull=0.2,
    shifts=True,
    lags=24,
    refits=2,
)


def recipe_for(spec: Spec, quick: bool = False) -> Recipe:
    """`quick` is for fleets: one candidate unless the spec names more, on fewer rows."""
    if spec.profile == "paper":
        recipe = PAPER
    else:
        recipe = METRIC if set(spec.input_names) == set(spec.targets) else DRIVEN
        if quick:
            recipe = replace(
                recipe,
                etas=(0.001,),
                input_scales=recipe.input_scales[1:2],
                adaptation_rows=250,
                search_rows=(1024, 1024),
                ridges=recipe.ridges[:-1:2],
                refits=1,
            )
    return replace(recipe, etas=tuple(spec.eta)) if spec.eta else recipe
