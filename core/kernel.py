"""The one kernel behind training, single steps, batches, fleets and forecasts.

Rows become slots, and slots pass in small groups through three stages: `encode`, `excite` and
`conclude`. No stage reads what a later one writes, so the grouping never changes a result.
"""

import math

import numpy as np
from numpy.typing import NDArray

from adesn.core import alerts, bands
from adesn.core.clock import CLOCK, MAX_TIME, offset_at, position, shift
from adesn.core.features import encode, phase_of
from adesn.core.layout import CELL, FEATURES, HEAD, LARGEST, MIXER, OUTLOOK, SCALING, SEASON, SLOT
from adesn.core.mixer import mix
from adesn.core.numeric.jit import clip, compiled, entry, inlined
from adesn.core.numeric.memory import (
    Floats,
    Pointer,
    Record,
    address_of,
    doubles,
    floats,
    record,
    singles,
)
from adesn.core.numeric.simd import VECTOR_BYTES, dot, prefetch
from adesn.core.observation import OBSERVATION
from adesn.core.options import OPTIONS
from adesn.core.reservoir import excite, plan_of

MAX_FILL = 8  # missing steps that are played out in a gap, however long it is
WARM_ROWS = 50
GROUP = 32
PREFETCHED = 16_384  # bytes
RECENT_ROWS = 200  # the memory of a stream's recent error

_INDEX = np.dtype([("value", "i8")], align=True)


@compiled
def _open_slot(stream: int, address: int, values: int, time: float, steps: float) -> None:
    """Encode one step. `values` is the address of its row, or 0 if every value is missing."""
    plan = plan_of(stream)
    clock = record(address_of(plan) + plan.clock, CLOCK, 0)
    head, slot = record(stream + plan.head, HEAD, 0), record(address, SLOT, 0)
    head.age += 1
    slot.stream, slot.row, slot.accepted = stream, -1, 1.0
    slot.time, slot.steps, slot.ready = time, steps, head.age >= WARM_ROWS
    if clock.step and not math.isnan(time):
        slot.local_time = time + offset_at(plan, time)
        coming = shift(plan, clock, time, 1.0)
        head.position = position(clock, slot.local_time)
        ahead = position(clock, coming + offset_at(plan, coming))
    else:
        slot.local_time = math.nan
        head.position += 1
        ahead = head.position + 1
    for c in range(plan.columns):
        value = doubles(values)[c] if values else math.nan
        actual = value if math.isnan(value) else clip(value, -LARGEST, LARGEST)
        record(address + plan.cell, CELL, c).actual = actual
    encode(plan, stream, address, head.position, ahead)


@compiled
def _admit(stream: int, values: int, time: float, row: int, slots: int, slot_bytes: int) -> int:
    """Apply the time rules to a row, and encode it after any steps that it skipped.

    Returns the number of slots written, at most MAX_FILL + 1.
    """
    plan = plan_of(stream)
    clock = record(address_of(plan) + plan.clock, CLOCK, 0)
    head = record(stream + plan.head, HEAD, 0)
    if time <= head.last_time:
        slot = record(slots, SLOT, 0)
        slot.stream, slot.row, slot.accepted, slot.time = stream, row, 0.0, time
        slot.ready = head.age >= WARM_ROWS
        return 1
    missed = 0.0
    if clock.step and not math.isnan(head.last_time):
        if math.isnan(time):
            time = shift(plan, clock, head.last_time, 1.0)
        else:
            missed = max(np.floor((time - head.last_time) / clock.step + 0.25) - 1, 0.0)
    fills = int(clip(missed, 0.0, MAX_FILL))
    for i in range(fills + 1):
        when = shift(plan, clock, time, float(i - fills)) if i < fills else time
        steps = 1.0 if i else 1 + missed - fills
        _open_slot(stream, slots + i * slot_bytes, 0 if i < fills else values, when, steps)
    record(slots + fills * slot_bytes, SLOT, 0).row = row
    if not math.isnan(time):
        head.last_time = time
    return fills + 1


@inlined
def _predict(
    plan: Record, slot: Record, states: int, target: int, column: int, learn: bool
) -> float:
    model, features = address_of(plan), address_of(slot) + plan.features
    on_states = model + plan.state_weights + target * plan.neuron_bytes
    offset, neurons = target * plan.tracked * VECTOR_BYTES, plan.layers * plan.width
    on_features = model + plan.direct_weights + offset
    if plan.paper:
        direct = dot(doubles(on_features), doubles(features), plan.tracked * VECTOR_BYTES // 8)
        return direct + dot(doubles(on_states), doubles(states), neurons)
    cell, count = record(address_of(slot) + plan.cell, CELL, column), plan.tracked * FEATURES
    full = 0.0 + dot(singles(on_features), singles(features), count)
    full += dot(singles(on_states), singles(states), neurons)
    if not plan.mixing or column >= plan.inputs:
        return cell.base + cell.unit * full  # type: ignore[no-any-return]
    linear = dot(singles(model + plan.linear_weights + offset), singles(features), count)
    mixer = record(slot.stream + plan.mixer, MIXER, target)
    return mix(mixer, cell, singles(features + column * VECTOR_BYTES), full, linear, learn)


@inlined
def _observe(plan: Record, slot: Record, outlook: Record, column: int) -> Record:
    """Describe a target's step for its band and its alert, and update its recent errors."""
    seen = record(address_of(slot) + plan.observation, OBSERVATION, 0)
    scaling = record(address_of(plan) + plan.scaling, SCALING, column)
    step = record(address_of(plan) + plan.clock, CLOCK, 0).step
    outlook.steps += slot.steps
    seen.actual = record(address_of(slot) + plan.cell, CELL, column).actual
    seen.forecast, seen.lower, seen.upper = outlook.forecast, outlook.lower, outlook.upper
    seen.last, seen.steps = outlook.last, outlook.steps
    seen.local_time, seen.step_seconds = slot.local_time, step if step else math.nan
    seen.centre, seen.spread, seen.scale = scaling.centre, scaling.spread, scaling.scale
    seen.ready, seen.in_sample = slot.ready, record(slot.stream + plan.head, HEAD, 0).in_sample
    if not math.isnan(seen.actual + seen.forecast + seen.last):
        outlook.judged = min(outlook.judged + 1, RECENT_ROWS)
        ceiling = 1e3 * max(scaling.spread, outlook.last_value_error)  # so 1e100 is soon forgotten
        error, naive = abs(seen.actual - seen.forecast), abs(seen.actual - seen.last)
        outlook.error += (min(error, ceiling) - outlook.error) / outlook.judged
        outlook.last_value_error += (
            min(naive, ceiling) - outlook.last_value_error
        ) / outlook.judged
    if not math.isnan(seen.actual):
        outlook.last, outlook.steps = seen.actual, 0.0
    return seen


@inlined
def _draw_band(plan: Record, stream: int, target: int, seen: Record) -> None:
    options = record(stream + plan.options, OPTIONS, 0)
    outlook = record(stream + plan.outlook, OUTLOOK, target)
    band = floats(stream + plan.band + 8 * target * bands.STATE_SIZE, bands.STATE_SIZE)
    lower, upper = bands.update(band, seen, options)
    middle = seen.next_forecast
    outlook.lower = clip(lower, min(max(options.valid_min, -2 * LARGEST), middle), middle)
    outlook.upper = clip(upper, middle, max(min(options.valid_max, 2 * LARGEST), middle))


@compiled
def _conclude(slot: Record, states: int, learn: bool) -> None:
    """Forecast the next row. If `learn`, also judge this one and move the bands."""
    stream = slot.stream
    plan = plan_of(stream)
    head, options = record(stream + plan.head, HEAD, 0), record(stream + plan.options, OPTIONS, 0)
    head.time, head.score, head.reason = slot.time, math.nan, 0.0
    for j in range(plan.targets):
        column = record(address_of(plan) + plan.target_columns, _INDEX, j).value
        outlook = record(stream + plan.outlook, OUTLOOK, j)
        forecast = clip(_predict(plan, slot, states, j, column, learn), -LARGEST, LARGEST)
        forecast = clip(forecast, options.valid_min, options.valid_max)
        if learn:
            seen = _observe(plan, slot, outlook, column)
            seen.next_forecast = forecast
            alert = floats(stream + plan.alert + 8 * j * alerts.STATE_SIZE, alerts.STATE_SIZE)
            score, reason = alerts.update(alert, seen, options)
            if score > head.score or math.isnan(head.score):
                head.score = score if math.isnan(score) else min(score, LARGEST)
            head.reason = head.reason or float(reason)
            _draw_band(plan, stream, j, seen)
        outlook.forecast = forecast


@inlined
def _reply(slot: Record, out: Pointer) -> None:
    """Write a row of a `Steps` table."""
    plan = plan_of(slot.stream)
    head = record(slot.stream + plan.head, HEAD, 0)
    out[0], out[1], out[2] = slot.accepted, slot.time, slot.ready
    out[3] = head.score if slot.accepted else math.nan
    out[4], out[5] = head.reason != 0, head.reason
    for j in range(plan.targets):
        outlook = record(slot.stream + plan.outlook, OUTLOOK, j)
        out[6 + 3 * j], out[7 + 3 * j], out[8 + 3 * j] = (
            outlook.forecast,
            outlook.lower,
            outlook.upper,
        )


@inlined
def _fetch(stream: int, earlier: int) -> None:
    """Start loading a stream and its model, which in a fleet have long left the nearer caches."""
    plan = plan_of(stream)
    for at in range(0, min(plan.tables, PREFETCHED), 64):
        prefetch(stream + at)
    entries, coming = stream + plan.tables, record(stream + plan.head, HEAD, 0).position + 2
    for s in range(plan.seasons):
        period = record(address_of(plan) + plan.season, SEASON, s).period
        prefetch(entries + 8 * phase_of(coming, period, plan.phases[s]))
        entries += 8 * plan.phases[s]
    if address_of(plan) != address_of(plan_of(earlier)):
        for at in range(0, min(plan.state_weights + plan.neuron_bytes, PREFETCHED), 64):
            prefetch(address_of(plan) + at)


@entry
def advance_rows(
    streams: NDArray[np.int64], values: Floats, times: Floats, table: Floats, closed_loop: bool
) -> int:
    """Give row i to stream i, or every row to the only stream, and write the replies to `table`.

    In a closed loop each target that is an input takes its own forecast as its value, and nothing
    is judged or calibrated. Returns -1, or before anything moves the first row that is unusable.
    """
    rows, columns = values.shape
    slot_bytes = state_bytes = 0
    for i in range(len(streams)):
        plan = plan_of(streams[i])
        if plan.columns != columns or 6 + 3 * plan.targets != table.shape[1]:
            return i
        slot_bytes = max(slot_bytes, plan.slot_bytes)
        state_bytes = max(state_bytes, plan.neuron_bytes)
    for i in range(rows):
        for c in range(columns):
            if math.isinf(values[i, c]) or abs(times[i]) > MAX_TIME:
                return i

    group = 1 if closed_loop else min(rows, GROUP)
    scratch = np.empty((group + MAX_FILL) * (slot_bytes + state_bytes) + 64, np.uint8)
    states = (address_of(scratch) + 63) & -64
    slots = states + (group + MAX_FILL) * state_bytes
    count = 0
    for i in range(rows):
        stream = streams[i if len(streams) > 1 else 0]
        if i + 2 < len(streams):
            _fetch(streams[i + 2], stream)
        if closed_loop:
            plan = plan_of(stream)
            for j in range(plan.targets):
                column = record(address_of(plan) + plan.target_columns, _INDEX, j).value
                values[i, column] = record(stream + plan.outlook, OUTLOOK, j).forecast
        row = address_of(values) + 8 * i * columns
        count += _admit(stream, row, times[i], i, slots + count * slot_bytes, slot_bytes)
        if count < group and i < rows - 1:
            continue
        excite(slots, slot_bytes, states, state_bytes, count)
        for s in range(count):
            slot = record(slots + s * slot_bytes, SLOT, 0)
            if slot.accepted:
                _conclude(slot, states + s * state_bytes, not closed_loop)
            if slot.row >= 0:
                _reply(slot, doubles(address_of(table) + 8 * slot.row * table.shape[1]))
        count = 0
    scratch[0] = 0  # only addresses were used above, and this keeps the memory alive until here
    return -1


@entry
def encode_rows(
    stream: int, values: Floats, times: Floats, slots: NDArray[np.uint8]
) -> tuple[int, int]:
    """The first stage alone, until the rows end or `slots` is full: rows read, slots written."""
    row = count = 0
    while row < len(values) and count + MAX_FILL < len(slots):
        start = address_of(slots[count])
        count += _admit(stream, address_of(values[row]), times[row], row, start, slots.shape[1])
        row += 1
    return row, count


@entry
def redraw(stream: int) -> None:
    """Fit the standing forecast and its band to options that have just changed."""
    plan = plan_of(stream)
    head, options = record(stream + plan.head, HEAD, 0), record(stream + plan.options, OPTIONS, 0)
    scratch = np.zeros(plan.slot_bytes, np.uint8)
    slot = record(address_of(scratch), SLOT, 0)
    slot.stream, slot.ready = stream, head.age >= WARM_ROWS
    slot.local_time = head.time + offset_at(plan, head.time)
    for j in range(plan.targets):
        column = record(address_of(plan) + plan.target_columns, _INDEX, j).value
        outlook = record(stream + plan.outlook, OUTLOOK, j)
        if not math.isnan(outlook.forecast):
            record(address_of(slot) + plan.cell, CELL, column).actual = math.nan
            seen = _observe(plan, slot, outlook, column)
            outlook.forecast = clip(outlook.forecast, options.valid_min, options.valid_max)
            seen.next_forecast = outlook.forecast
            _draw_band(plan, stream, j, seen)
    scratch[0] = 0  # keeps the memory alive until here
