"""The layered reservoir.

x_k(t) = (1 - leak_k) x_k(t-1) + leak_k tanh(g_k Win_k in_k(t) + W_k x_k(t-1) + b_k)

in_1 is the drive and in_k is x_(k-1) at the same step.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from adesn.core.numeric.jit import compiled, entry, inlined
from adesn.core.numeric.memory import Pointer, Record, address_of, doubles, like, singles, step_by
from adesn.core.numeric.simd import add, lanes, load, multiply, multiply_add, store, tanh, zeros
from adesn.core.state.access import drives_of, frame_at, layer_of, plan_of

GROUP = 32  # frames that pass through a layer together

Pair = tuple[Any, Any]


@inlined
def _products(a: Pointer, x: Pointer, b: Pointer, y: Pointer, count: int, width: int) -> Any:
    """One vector's worth of a x, and of b y. Two sums at once keep the multipliers busy."""
    first, second = zeros(a), zeros(a)
    for i in range(count):
        first = multiply_add(load(a, i * width), x[i], first)
        second = multiply_add(load(b, i * width), y[i], second)
    return first, second


@inlined
def _from_drive(plan: Record, inward: Pointer, frame: Record) -> Any:
    drive, sums = drives_of(plan, frame), zeros(inward)
    for i in range(plan.drive):
        sums = multiply_add(load(inward, i * plan.width), drive[i], sums)
    return sums


@inlined
def _fire(frame: Record, k: int, inward: Any, rest: Any, old: Pointer, new: Pointer) -> None:
    layer = layer_of(plan_of(frame.stream), k)
    excited = tanh(multiply_add(inward, layer.gain, rest))
    store(new, 0, multiply_add(excited, layer.leak, multiply(load(old, 0), 1 - layer.leak)))


@inlined
def _update_layer(plan: Record, k: int, matrices: Pointer, frames: Pair, rows: Pair) -> None:
    """Move layer k of two frames' streams one step, and leave copies in the frames' rows of states.

    The two share every load of a matrix. They may be one and the same, with the same result.
    """
    units, width, own = plan.units, plan.width, k * plan.width
    bias = step_by(matrices, (plan.drive + k * (1 + 2 * units) - units) * width if k else 0)
    old_a = step_by(like(matrices, _neurons_of(frames[0])), own)
    old_b = step_by(like(matrices, _neurons_of(frames[1])), own)
    new_a, new_b = step_by(like(matrices, rows[0]), own), step_by(like(matrices, rows[1]), own)
    below_a, below_b = step_by(new_a, -width), step_by(new_b, -width)
    alone = rows[0] == rows[1]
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
                in_a = _from_drive(plan, inward, frames[0])
                in_b = _from_drive(plan, inward, frames[1])
        offset = load(bias, at)
        _fire(frames[0], k, in_a, add(back_a, offset), step_by(old_a, at), step_by(new_a, at))
        if not alone:
            _fire(frames[1], k, in_b, add(back_b, offset), step_by(old_b, at), step_by(new_b, at))
    for at in range(0, width, lanes(matrices)):
        store(old_a, at, load(new_a, at))
        store(old_b, at, load(new_b, at))


@inlined
def _neurons_of(frame: Record) -> int:
    return frame.stream + plan_of(frame.stream).neurons  # type: ignore[no-any-return]


@inlined
def _can_pair(a: Record, b: Record) -> bool:
    """Whether two frames belong to different streams of one reservoir."""
    if a.stream == b.stream or not b.accepted:
        return False
    p, q = plan_of(a.stream), plan_of(b.stream)
    return bool(p.matrices == q.matrices and p.layers == q.layers)


@compiled
def excite(frames: int, frame_bytes: int, states: int, state_bytes: int, count: int) -> None:
    """Advance the reservoir of each frame's stream, and write its states to the frame's row.

    The work goes layer by layer, so that a layer's matrices stay in the fastest cache.
    """
    k, layers = 0, 1
    while k < layers:
        i = 0
        while i < count:
            frame, j = frame_at(frames, frame_bytes, i), i
            plan = plan_of(frame.stream)
            layers = max(layers, plan.layers)
            if k < plan.layers and frame.accepted:
                if i + 1 < count and _can_pair(frame, frame_at(frames, frame_bytes, i + 1)):
                    j += 1
                pair = frame, frame_at(frames, frame_bytes, j)
                rows = states + i * state_bytes, states + j * state_bytes
                if plan.paper:
                    _update_layer(plan, k, doubles(plan.matrices), pair, rows)
                else:
                    _update_layer(plan, k, singles(plan.matrices), pair, rows)
            i = j + 1
        k += 1


@inlined
def drive_stream(
    stream: int, frames: NDArray[np.uint8], states: int, state_bytes: int, count: int
) -> None:
    """Advance one stream by the first `count` frames, whichever stream encoded them."""
    for i in range(count):
        frame_at(address_of(frames), frames.shape[1], i).stream = stream
    excite(address_of(frames), frames.shape[1], states, state_bytes, count)


@entry
def harvest(stream: int, frames: NDArray[np.uint8], states: NDArray[np.uint8]) -> None:
    """Drive a stream's reservoir with encoded frames, and keep the states of every step."""
    for i in range(0, len(frames), GROUP):
        drive_stream(
            stream, frames[i:], address_of(states[i]), states.shape[1], min(GROUP, len(frames) - i)
        )
