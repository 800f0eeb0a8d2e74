"""The readout: y(t+1) = Wout [x_1(t); ...; x_L(t); u(t)].

In `auto`, u is the features, y is the change from the latest value, and the mixer follows.
"""

from adesn.core.numeric.jit import inlined
from adesn.core.numeric.memory import Record, address_of, doubles, singles
from adesn.core.numeric.simd import VECTOR_BYTES, dot, lanes
from adesn.core.reservoir.mixer import mix
from adesn.core.state.access import cell_of, column_of, features_at, mixer_of
from adesn.core.state.records import FEATURES


@inlined
def predict(plan: Record, frame: Record, states: int, target: int, learn: bool) -> float:
    """A target's next value, from a frame and the address of the states that it led to."""
    model, features, column = address_of(plan), features_at(plan, frame, 0), column_of(plan, target)
    on_states = model + plan.state_weights + target * plan.neuron_bytes
    own, neurons = target * plan.tracked * VECTOR_BYTES, plan.layers * plan.width
    on_features = model + plan.direct_weights + own
    if plan.paper:
        count = plan.tracked * lanes(doubles(features))
        direct = dot(doubles(on_features), doubles(features), count)
        return direct + dot(doubles(on_states), doubles(states), neurons)
    cell, count = cell_of(plan, frame, column), plan.tracked * FEATURES
    full = 0.0 + dot(singles(on_features), singles(features), count)  # in float64 from here on
    full += dot(singles(on_states), singles(states), neurons)
    if not plan.mixing or column >= plan.inputs:
        return cell.base + cell.unit * full  # type: ignore[no-any-return]
    linear = dot(singles(model + plan.linear_weights + own), singles(features), count)
    mixer = mixer_of(plan, frame.stream, target)
    return mix(mixer, cell, singles(features_at(plan, frame, column)), full, linear, learn)
