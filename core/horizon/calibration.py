"""How a model blends its paths, and how wide their bands are, at each lead."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adesn.core.horizon.paths import path_count
from adesn.core.numeric.errors import FormatError
from adesn.core.numeric.memory import Floats
from adesn.core.state.network import Network
from adesn.core.state.records import LARGEST

TAILS = np.array([0.25, 0.1, 0.03, 0.01, 0.003])  # the shares of errors beyond each kept quantile
# The same for a Gaussian, over its mean absolute error.
NORMAL_QUANTILES = np.array([0.85, 1.61, 2.36, 2.92, 3.44])


class Calibration(NamedTuple):
    """For T targets, P paths and K groups of leads."""

    leads: Floats  # [K] the middle of each group, in steps after the first
    weights: Floats  # [T, K, P]
    errors: Floats  # [T, K] the blend's mean absolute error
    quantiles: Floats  # [T, 2, TAILS] of errors over their mean, below and above
    gaps: Floats  # [T, P] the furthest that a path began from the one-step forecast
    trend: Floats  # [T] the training rows' slope, if they have a clear one
    noise: Floats  # [T] the mean one-step error that went with `errors`


def calibration_of(network: Network, arrays: Mapping[str, NDArray[Any]]) -> Calibration:
    """A model's calibration. Without one: the closed loop, in a random walk's band."""
    if arrays:
        return Calibration(**{k: np.asarray(v, float) for k, v in arrays.items()})
    shape = network.layout.shape
    targets, paths = len(shape.target_columns), path_count(shape)
    scale = network.parameters["scaling"]["scale"][list(shape.target_columns)]
    return Calibration(
        leads=np.array([1.0, 8.0]),
        weights=np.tile(np.eye(paths)[0], (targets, 2, 1)),
        errors=scale[:, None] * np.sqrt([2.0, 9.0]),
        quantiles=np.tile(NORMAL_QUANTILES, (targets, 2, 1)),
        gaps=np.full((targets, paths), LARGEST),
        trend=np.zeros(targets),
        noise=scale,
    )


def check_calibration(network: Network, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Refuse a stored calibration that training cannot have made."""
    stored, shape = calibration_of(network, arrays), network.layout.shape
    t, k, p = len(shape.target_columns), stored.leads.size, path_count(shape)
    shapes = [(k,), (t, k, p), (t, k), (t, 2, len(TAILS)), (t, p), (t,), (t,)]
    if not (
        [array.shape for array in stored] == shapes
        and all((np.abs(array) <= 1e3 * LARGEST).all() for array in stored)
        and k > 0
        and (np.diff(stored.leads, prepend=0.5) > 0).all()
        and ((stored.weights >= 0) & (stored.weights <= 1)).all()
        and ((stored.quantiles >= 0) & (stored.quantiles <= 1e9)).all()
        and min(stored.errors.min(), stored.noise.min(), stored.gaps.min()) >= 1 / LARGEST
    ):
        raise FormatError("The model is damaged: its horizon calibration is not valid.")
