"""The layered reservoir, and the suppression of its saturation.

x_k(t) = (1 - leak_k) x_k(t-1) + leak_k tanh(g_k Win_k in_k(t) + W_k x_k(t-1) + b_k)

in_1 is the drive and in_k is x_(k-1) at the same step.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.jit import (
    Floats,
    Pointer,
    Record,
    address_of,
    compiled,
    doubles,
    entry,
    inlined,
    record,
    singles,
)
from adesn.core.layout import LAYER, PLAN, SLOT
from adesn.core.simd import lanes, load, multiply, multiply_add, store, tanh, zeros

ADAPTATION_INTERVAL = 5


@inlined
def plan_of(stream: int) -> Record:
    """The plan of a stream's model. A stream starts with its model's address, as a slot does with
    its stream's."""
    return record(record(stream, SLOT, 0).stream, PLAN, 0)


@inlined
def _product(matrix: Pointer, at: int, width: int, vector: Pointer, count: int, sums: Any) -> Any:
    for i in range(count):
        sums = multiply_add(load(matrix, at + i * width), vector[i], sums)
    return sums


@inlined
def _update_layer(
    plan: Record, k: int, matrix: Pointer, drive: Pointer, neurons: Pointer, states: Pointer
) -> None:
    """Move layer k of `neurons` one step, and leave a copy in `states` for the next stages."""
    units, width = plan.units, plan.width
    layer = record(address_of(plan) + plan.layer, LAYER, k)
    sources = units if k else plan.drive
    bias = (plan.drive + k * (1 + 2 * units) - units) * width if k else 0
    own = k * width
    for block in range(0, width, lanes(matrix)):
        inward, recurrent = zeros(matrix), load(matrix, bias + block)
        at = bias + width + block
        back = at + sources * width
        if k:
            # Two independent sums in one loop keep the processor's multipliers busy.
            for i in range(units):
                inward = multiply_add(load(matrix, at + i * width), states[own - width + i], inward)
                recurrent = multiply_add(
                    load(matrix, back + i * width), neurons[own + i], recurrent
                )
        else:
            inward = _product(matrix, at, width, drive, sources, inward)
            recurrent = _product(matrix, back, width, neurons, units, recurrent)
        excited = tanh(multiply_add(inward, layer.gain, recurrent))
        kept = multiply(load(neurons, own + block), 1 - layer.leak)
        store(states, own + block, multiply_add(excited, layer.leak, kept))
    for block in range(own, own + width, lanes(matrix)):
        store(neurons, block, load(states, block))


@compiled
def excite(slots: int, slot_bytes: int, states: int, state_bytes: int, count: int) -> None:
    """Advance the reservoir of each slot's stream, and write its states to the slot's row.

    The work goes layer by layer, so that a layer's matrices stay in the fastest cache.
    """
    k, layers = 0, 1
    while k < layers:
        for i in range(count):
            slot = record(slots + i * slot_bytes, SLOT, 0)
            plan = plan_of(slot.stream)
            layers = max(layers, plan.layers)
            if k >= plan.layers or not slot.accepted:
                continue
            drive = doubles(address_of(slot) + plan.drives)
            neurons, row = slot.stream + plan.neurons, states + i * state_bytes
            if plan.paper:
                _update_layer(
                    plan, k, doubles(plan.matrices), drive, doubles(neurons), doubles(row)
                )
            else:
                _update_layer(
                    plan, k, singles(plan.matrices), drive, singles(neurons), singles(row)
                )
        k += 1


@entry
def harvest(stream: int, slots: NDArray[np.uint8], states: NDArray[np.uint8]) -> None:
    """Drive a stream's reservoir with encoded slots, and keep the states of every step."""
    for i in range(len(slots)):
        record(address_of(slots[i]), SLOT, 0).stream = stream
    for i in range(0, len(slots), 32):
        count = min(32, len(slots) - i)
        excite(address_of(slots[i]), slots.shape[1], address_of(states[i]), states.shape[1], count)


@entry
def suppress_saturation(
    stream: int,
    slots: NDArray[np.uint8],
    neurons: NDArray[Any],
    eta: float,
    limits: tuple[float, float, float, float],
    first_layer: int,
) -> Floats:
    """Algorithm 2: shrink the input of each layer in proportion to its saturated neurons.

    A neuron with running mean m and variance D is saturated when m^2 + share D > power and
    D < stillness; `limits` are share, power, stillness and the least gain. `neurons` is the
    stream's reservoir, and the gains from `first_layer` on change in its model. Returns each
    layer's last count.
    """
    plan = plan_of(stream)
    share, power, stillness, least_gain = limits
    mean, variance = np.zeros_like(neurons), np.zeros_like(neurons)
    states, saturated = np.empty_like(neurons), np.zeros(len(neurons))
    for t in range(1, len(slots) + 1):
        record(address_of(slots[t - 1]), SLOT, 0).stream = stream
        excite(address_of(slots[t - 1]), slots.shape[1], address_of(states), states.nbytes, 1)
        w = neurons.dtype.type(max(1 / t, 0.01))
        keep = neurons.dtype.type(1 - w)
        for k in range(len(neurons)):
            for i in range(neurons.shape[1]):
                d = neurons[k, i] - mean[k, i]
                mean[k, i] += w * d
                variance[k, i] = keep * (variance[k, i] + w * d * d)
            if t % ADAPTATION_INTERVAL == 0:
                n = 0
                for i in range(neurons.shape[1]):
                    n += (mean[k, i] ** 2 + share * variance[k, i] > power) & (
                        variance[k, i] < stillness
                    )
                layer = record(address_of(plan) + plan.layer, LAYER, k)
                if k >= first_layer:
                    layer.gain = max(layer.gain * max(1 - eta * n, 0.1), least_gain)
                saturated[k] = n
    return saturated
