"""Algorithm 2 of the paper: the suppression of saturation."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.jit import entry, inlined
from adesn.core.numeric.memory import Floats, address_of
from adesn.core.reservoir.layers import drive_stream
from adesn.core.state.access import layer_of, plan_of

INTERVAL = 5  # steps between adaptations
LEAST_RATE = 0.01  # of the EWMAs of a neuron's mean and variance
LARGEST_CUT = 0.1  # one adaptation leaves at least this share of a gain


class Thresholds(NamedTuple):
    """A neuron with running mean m and variance D is saturated when

    m^2 + variance_share D > power   and   D < variance.
    """

    power: float
    variance: float
    variance_share: float
    least_gain: float  # below which no gain falls


@entry
def suppress_saturation(
    stream: int,
    frames: NDArray[np.uint8],
    neurons: NDArray[Any],
    eta: float,
    thresholds: Thresholds,
    first_layer: int,
) -> Floats:
    """Algorithm 2: shrink the input of each layer k in proportion to its n_k saturated neurons.

        g_k <- g_k (1 - eta n_k)

    `neurons` is the stream's reservoir, and the gains from `first_layer` on change in its model.
    Returns each layer's last n_k.
    """
    means, variances = np.zeros_like(neurons), np.zeros_like(neurons)
    states = np.empty((INTERVAL, *neurons.shape), neurons.dtype)  # [steps, layers, units]
    saturated = np.zeros(len(neurons))
    for start in range(0, len(frames) - INTERVAL + 1, INTERVAL):
        drive_stream(stream, frames[start:], address_of(states), neurons.nbytes, INTERVAL)
        for k in range(len(neurons)):
            for t in range(INTERVAL):
                _follow_moments(means[k], variances[k], states[t, k], start + t + 1)
            saturated[k] = _count_saturated(means[k], variances[k], thresholds)
            if k >= first_layer:
                layer, cut = layer_of(plan_of(stream), k), max(1 - eta * saturated[k], LARGEST_CUT)
                layer.gain = max(layer.gain * cut, thresholds.least_gain)
    return saturated


@inlined
def _follow_moments(m: NDArray[Any], variance: NDArray[Any], x: NDArray[Any], t: int) -> None:
    """d = x - m;  m += w d;  D = (1 - w)(D + w d^2);  w = max(1 / t, LEAST_RATE)."""
    w = x.dtype.type(max(1 / t, LEAST_RATE))
    for i in range(len(x)):
        d = x[i] - m[i]
        m[i] += w * d
        variance[i] = (x.dtype.type(1) - w) * (variance[i] + w * d * d)


@inlined
def _count_saturated(m: NDArray[Any], variance: NDArray[Any], thresholds: Thresholds) -> int:
    n = 0
    for i in range(len(m)):
        power = m[i] * m[i] + thresholds.variance_share * variance[i]
        n += (power > thresholds.power) & (variance[i] < thresholds.variance)
    return n
