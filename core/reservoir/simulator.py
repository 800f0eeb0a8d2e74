"""Output feedback for a target that is not an input.

A reservoir forgets too fast to ring like a resonant plant, and the true output may not be used.
So a small recurrence, driven by the inputs alone, simulates the target in standard units:

    s(t+1) = w . features(t) + sum_k a_k s(t-k) + b s(t)^2 + c s(t)^3
             + sum_i u_i(t) (d_i s(t) + e_i u_i(t))

The reservoir then sees s as one more input, and the readout learns what s gets wrong.
"""

from adesn.core.numeric.jit import compiled, inlined
from adesn.core.numeric.memory import Pointer, Record, address_of, doubles, singles, step_by
from adesn.core.numeric.scalars import clip
from adesn.core.numeric.simd import dot
from adesn.core.state.access import features_at, scaling_of
from adesn.core.state.frames import LEVEL
from adesn.core.state.layout import CUBE, ECHOES, PRODUCTS, SQUARE
from adesn.core.state.records import FEATURES


@inlined
def own_part(terms: Pointer, s: float) -> float:
    return s * s * (terms[SQUARE] + terms[CUBE] * s)  # type: ignore[no-any-return]


@inlined
def input_part(terms: Pointer, i: int, u: float, s: float) -> float:
    at = PRODUCTS + 2 * i
    return u * (terms[at] * s + terms[at + 1] * u)  # type: ignore[no-any-return]


@inlined
def bounds_of(low: float, high: float) -> tuple[float, float]:
    """A simulation stays near the training range, the middle third of a driven column's range."""
    return low + 0.3 * (high - low), high - 0.3 * (high - low)


@compiled
def simulate(plan: Record, frame: Record, column: int, recent: Pointer) -> float:
    """A column's next simulated value, from its earlier ones and the inputs encoded in a frame."""
    model, index = address_of(plan), column - plan.inputs
    scaling = scaling_of(plan, column)
    terms = step_by(doubles(model + plan.simulator_terms), index * (PRODUCTS + 2 * plan.inputs))
    weights = step_by(singles(model + plan.simulator_weights), index * plan.inputs * FEATURES)
    features = singles(features_at(plan, frame, 0))
    s = (recent[0] - scaling.centre) / scaling.spread
    following = dot(weights, features, plan.inputs * FEATURES) + own_part(terms, s)
    for k in range(ECHOES):
        following += terms[k] * (recent[k] - scaling.centre) / scaling.spread
    for i in range(plan.inputs):
        following += input_part(terms, i, features[i * FEATURES + LEVEL], s)
    low, high = bounds_of(scaling.low, scaling.high)
    return clip(scaling.centre + scaling.spread * following, low, high)
