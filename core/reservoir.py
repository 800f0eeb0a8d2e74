"""The layered reservoir, and the suppression of its saturation.

x_k(t) = (1 - leak_k) x_k(t-1) + leak_k tanh(g_k Win_k in_k(t) + W_k x_k(t-1) + b_k)

in_1 is the drive and in_k is x_(k-1) at the same step.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.layout import LAYER, PLAN, SLOT
from adesn.core.numeric.jit import compiled, entry, inlined
from adesn.core.numeric.memory import (
    Floats,
    Pointer,
    Record,
    address_of,
    doubles,
    like,
    record,
    singles,
    step_by,
)
from adesn.core.numeric.simd import add, lanes, load, multiply, multiply_add, store, tanh, zeros

ADAPTATION_INTERVAL = 5

Pair = tuple[int, int]


@inlined
def plan_of(stream: int) -> Record:
    """The plan of a stream's model. A stream starts with its model's address, as a slot does with
    its stream's."""
    return record(record(stream, SLOT, 0).stream, PLAN, 0)


@inlined
def _products(a: Pointer, x: Pointer, b: Pointer, y: Pointer, count: int, width: int) -> Any:
    """One vector's worth of a x, and of b y. Two sums at once keep the multipliers busy."""
    first, second = zeros(a), zeros(a)
    for i in range(count):
        first = multiply_add(load(a, i * width), x[i], first)
        second = multiply_add(load(b, i * width), y[i], second)
    return first, second


@inlined
def _from_drive(plan: Record, inward: Pointer, slot: int) -> Any:
    drive, sums = doubles(slot + plan.drives), zeros(inward)
    for i in range(plan.drive):
        sums = multiply_add(load(inward, i * plan.width), drive[i], sums)
    return sums


@inlined
def _fire(slot: int, k: int, inward: Any, rest: Any, old: Pointer, new: Pointer) -> None:
    plan = plan_of(record(slot, SLOT, 0).stream)
    layer = record(address_of(plan) + plan.layer, LAYER, k)
    excited = tanh(multiply_add(inward, layer.gain, rest))
    store(new, 0, multiply_add(excited, layer.leak, multiply(load(old, 0), 1 - layer.leak)))


@inlined
def _update_layer(plan: Record, k: int, matrices: Pointer, slots: Pair, rows: Pair) -> None:
    """Move layer k of two slots' streams one step, and leave copies in the slots' rows of states.

    The two share every load of a matrix. They may be one and the same, with the same result.
    """
    units, width, own = plan.units, plan.width, k * plan.width
    bias = step_by(matrices, (plan.drive + k * (1 + 2 * units) - units) * width if k else 0)
    old_a = step_by(like(matrices, _neurons_of(slots[0])), own)
    old_b = step_by(like(matrices, _neurons_of(slots[1])), own)
    new_a, new_b = step_by(like(matrices, rows[0]), own), step_by(like(matrices, rows[1]), own)
    below_a, below_b = step_by(new_a, -width), step_by(new_b, -width)
    alone = slots[0] == slots[1]
    for at in range(0, width, lanes(matrices)):
        inward = step_by(bias, width + at)
        recurrent = step_by(inward, (units if k else plan.drive) * width)
        if alone and k:
            in_a, back_a = in_b, back_b = _products(inward, below_a, recurrent, old_a, units, width)
        else:
            back_a, back_b = _products(recurrent, old_a, recurrent, old_b, units, width)
            if k:
                in_a, in_b = _products(inward, below_a, inward, below_b, units, width)
            else:
                in_a = _from_drive(plan, inward, slots[0])
                in_b = _from_drive(plan, inward, slots[1])
        offset = load(bias, at)
        _fire(slots[0], k, in_a, add(back_a, offset), step_by(old_a, at), step_by(new_a, at))
        if not alone:
            _fire(slots[1], k, in_b, add(back_b, offset), step_by(old_b, at), step_by(new_b, at))
    for at in range(0, width, lanes(matrices)):
        store(old_a, at, load(new_a, at))
        store(old_b, at, load(new_b, at))


@inlined
def _neurons_of(slot: int) -> int:
    stream = record(slot, SLOT, 0).stream
    return stream + plan_of(stream).neurons  # type: ignore[no-any-return]


@inlined
def _can_pair(a: Record, b: Record) -> bool:
    """Whether two slots belong to different streams of one reservoir."""
    if a.stream == b.stream or not b.accepted:
        return False
    p, q = plan_of(a.stream), plan_of(b.stream)
    return bool(p.matrices == q.matrices and p.layers == q.layers)


@compiled
def excite(slots: int, slot_bytes: int, states: int, state_bytes: int, count: int) -> None:
    """Advance the reservoir of each slot's stream, and write its states to the slot's row.

    The work goes layer by layer, so that a layer's matrices stay in the fastest cache.
    """
    k, layers = 0, 1
    while k < layers:
        i = 0
        while i < count:
            slot, j = record(slots + i * slot_bytes, SLOT, 0), i
            plan = plan_of(slot.stream)
            layers = max(layers, plan.layers)
            if k < plan.layers and slot.accepted:
                if i + 1 < count and _can_pair(
                    slot, record(address_of(slot) + slot_bytes, SLOT, 0)
                ):
                    j += 1
                pair = address_of(slot), slots + j * slot_bytes
                rows = states + i * state_bytes, states + j * state_bytes
                if plan.paper:
                    _update_layer(plan, k, doubles(plan.matrices), pair, rows)
                else:
                    _update_layer(plan, k, singles(plan.matrices), pair, rows)
            i = j + 1
        k += 1


@inlined
def _drive(
    stream: int, slots: NDArray[np.uint8], states: int, state_bytes: int, count: int
) -> None:
    for i in range(count):
        record(address_of(slots) + i * slots.shape[1], SLOT, 0).stream = stream
    excite(address_of(slots), slots.shape[1], states, state_bytes, count)


@entry
def harvest(stream: int, slots: NDArray[np.uint8], states: NDArray[np.uint8]) -> None:
    """Drive a stream's reservoir with encoded slots, and keep the states of every step."""
    for i in range(0, len(slots), 32):
        _drive(stream, slots[i:], address_of(states[i]), states.shape[1], min(32, len(slots) - i))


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
    states = np.empty((ADAPTATION_INTERVAL, *neurons.shape), neurons.dtype)
    saturated = np.zeros(len(neurons))
    for start in range(0, len(slots) - ADAPTATION_INTERVAL + 1, ADAPTATION_INTERVAL):
        _drive(stream, slots[start:], address_of(states), neurons.nbytes, ADAPTATION_INTERVAL)
        for k in range(len(neurons)):
            m, d = mean[k], variance[k]
            for t in range(ADAPTATION_INTERVAL):
                w = neurons.dtype.type(max(1 / (start + t + 1), 0.01))
                for i in range(len(m)):
                    change = states[t, k, i] - m[i]
                    m[i] += w * change
                    d[i] = (neurons.dtype.type(1) - w) * (d[i] + w * change * change)
            n = 0
            for i in range(len(m)):
                n += (m[i] * m[i] + share * d[i] > power) & (d[i] < stillness)
            saturated[k] = n
            if k >= first_layer:
                layer = record(address_of(plan) + plan.layer, LAYER, k)
                layer.gain = max(layer.gain * max(1 - eta * n, 0.1), least_gain)
    return saturated
