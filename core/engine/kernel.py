"""The one kernel behind training, single steps, batches, fleets and forecasts.

Rows become frames, and frames pass in small groups through three stages: `encode`, `excite` and
`conclude`. No stage reads what a later one writes, so the grouping never changes a result.
"""

import math

import numpy as np
from numpy.typing import NDArray

from adesn.core.baseline import seasons
from adesn.core.engine.concluding import (
    blame,
    conclude,
    draw_band,
    note_judged,
    observe,
    write_reply,
)
from adesn.core.engine.replies import (
    FIXED_WIDTH,
    TARGET_WIDTH,
)
from adesn.core.numeric.errors import DataError
from adesn.core.numeric.jit import compiled, entry, inlined
from adesn.core.numeric.memory import (
    Floats,
    Record,
    address_of,
    doubles,
    float_fields,
    offset_of,
    record,
)
from adesn.core.numeric.scalars import clip
from adesn.core.numeric.simd import prefetch
from adesn.core.reservoir.features import encode
from adesn.core.reservoir.layers import GROUP, excite
from adesn.core.state.access import (
    cell_of,
    clock_of,
    column_of,
    expectation_of,
    frame_at,
    head_of,
    incident_of,
    options_of,
    outlook_of,
    phase_of,
    plan_of,
    season_of,
)
from adesn.core.state.clock import MAX_TIME, offset_at, position, shift
from adesn.core.state.detection import CYCLE, EXPECTATION
from adesn.core.state.frames import FRAME
from adesn.core.state.network import Network
from adesn.core.state.records import LARGEST

MAX_FILL = 8  # missing steps that are played out in a gap, however long it is
LEAP = 3  # a row that skips this many steps may have a wrong time, until the next one follows it
WARM_ROWS = 50
PREFETCHED, CACHE_LINE = 16_384, 64  # bytes
_HOT_BYTES = offset_of(EXPECTATION, "cycle") + offset_of(CYCLE, "usual")  # that every row reads

# What a row is judged in the light of.
CONTEXT = float_fields(
    "muted",  # 1 if it is judged as usual, but teaches the expectation nothing
    "peers",  # the level of the series' like siblings; NaN for none
)
NO_CONTEXT = np.empty((0, 2))

# How `advance_rows` takes its rows.
LIVE = 0
TRUSTED = 1  # none is ignored: a time that is not later than the last sets the clock back
CLOSED_LOOP = 2  # a target that is an input takes its own forecast, and nothing is judged


@compiled
def _open_frame(stream: int, frame: Record, values: int, time: float, steps: float) -> None:
    """Encode one step. `values` is the address of its row, or 0 if every value is missing."""
    plan = plan_of(stream)
    clock = clock_of(plan)
    head = head_of(plan, stream)
    head.age += 1
    frame.stream, frame.row, frame.accepted = stream, -1, 1.0
    frame.muted, frame.peers = 0.0, math.nan
    frame.time, frame.steps, frame.ready = time, steps, head.age >= WARM_ROWS
    if clock.step and not math.isnan(time):
        frame.local_time = time + offset_at(plan, time)
        coming = shift(plan, clock, time, 1.0)
        head.position = position(clock, frame.local_time)
        ahead = position(clock, coming + offset_at(plan, coming))
    else:
        frame.local_time = math.nan
        head.position += 1
        ahead = head.position + 1
    frame.position = head.position
    for c in range(plan.columns):
        value = doubles(values)[c] if values else math.nan
        actual = value if math.isnan(value) else clip(value, -LARGEST, LARGEST)
        cell_of(plan, frame, c).actual = actual
    encode(plan, frame, head.position, ahead)


@compiled
def _admit(
    stream: int, values: int, time: float, trusted: bool, row: int, frames: int, frame_bytes: int
) -> int:
    """Apply the time rules to a row, and encode it after any steps that it skipped.

    Setting the clock back is played out like a gap, which brings the seasons to the new time.
    Returns the number of frames written, at most MAX_FILL + 1.
    """
    plan = plan_of(stream)
    clock = clock_of(plan)
    head = head_of(plan, stream)
    if time <= head.last_time and not (trusted or head.before_leap < time < head.last_time):
        frame = frame_at(frames, frame_bytes, 0)
        frame.stream, frame.row, frame.accepted, frame.time = stream, row, 0.0, time
        frame.ready, frame.muted = head.age >= WARM_ROWS, 0.0
        return 1
    missed = 0.0
    if clock.step and not math.isnan(head.last_time):
        if math.isnan(time):
            time = shift(plan, clock, head.last_time, 1.0)
        else:
            missed = max(np.floor(abs(time - head.last_time) / clock.step + 0.25) - 1, 0.0)
    head.before_leap = head.last_time if missed >= LEAP and time > head.last_time else math.nan
    fills = int(clip(missed, 0.0, MAX_FILL))
    for i in range(fills + 1):
        when = shift(plan, clock, time, float(i - fills)) if i < fills else time
        steps = 1.0 if i else 1 + missed - fills
        frame = frame_at(frames, frame_bytes, i)
        _open_frame(stream, frame, 0 if i < fills else values, when, steps)
    frame_at(frames, frame_bytes, fills).row = row
    if not math.isnan(time):
        head.last_time = time
    return fills + 1


@inlined
def _fetch(stream: int, earlier: int) -> None:
    """Start loading a stream and its model, which in a fleet have long left the nearer caches."""
    plan = plan_of(stream)
    for at in range(0, min(plan.expectation + _HOT_BYTES, PREFETCHED), CACHE_LINE):
        prefetch(stream + at)
    first, coming = 0, head_of(plan, stream).position + 2
    for s in range(plan.seasons):
        at = first + seasons.phase_at(coming, season_of(plan, s).period, plan.phases[s])
        prefetch(address_of(phase_of(plan, stream, 0, at)))
        first += plan.phases[s]
    if address_of(plan) != address_of(plan_of(earlier)):
        for at in range(0, min(plan.state_weights + plan.neuron_bytes, PREFETCHED), CACHE_LINE):
            prefetch(address_of(plan) + at)


@entry
def advance_rows(
    streams: NDArray[np.int64],
    values: Floats,
    times: Floats,
    context: Floats,
    table: Floats,
    mode: int,
) -> int:
    """Give row i to stream i, or every row to the only stream, and write the replies to `table`.

    `context` has a CONTEXT for each row, or is empty. Returns -1, or before anything moves the
    first row that is unusable.
    """
    closed_loop, trusted = mode == CLOSED_LOOP, mode == TRUSTED
    rows, columns = values.shape
    row_bytes, reply_bytes = columns * values.itemsize, table.shape[1] * table.itemsize
    frame_bytes = state_bytes = 0
    for i in range(len(streams)):
        plan = plan_of(streams[i])
        if plan.columns != columns or FIXED_WIDTH + TARGET_WIDTH * plan.targets != table.shape[1]:
            return i
        frame_bytes = max(frame_bytes, plan.frame_bytes)
        state_bytes = max(state_bytes, plan.neuron_bytes)
    for i in range(rows):
        for c in range(columns):
            if math.isinf(values[i, c]) or abs(times[i]) > MAX_TIME:
                return i

    group = 1 if closed_loop else min(rows, GROUP)
    scratch = np.empty((group + MAX_FILL) * (frame_bytes + state_bytes) + CACHE_LINE, np.uint8)
    states = (address_of(scratch) + CACHE_LINE - 1) & -CACHE_LINE
    frames = states + (group + MAX_FILL) * state_bytes
    count = 0
    for i in range(rows):
        stream = streams[i if len(streams) > 1 else 0]
        if i + 2 < len(streams):
            _fetch(streams[i + 2], stream)
        if closed_loop:
            plan = plan_of(stream)
            for j in range(plan.targets):
                column = column_of(plan, j)
                values[i, column] = outlook_of(plan, stream, j).forecast
        row = address_of(values) + i * row_bytes
        free = frames + count * frame_bytes
        count += _admit(stream, row, times[i], trusted, i, free, frame_bytes)
        if len(context):
            frame, given = (
                frame_at(frames, frame_bytes, count - 1),
                record(address_of(context), CONTEXT, i),
            )
            frame.muted, frame.peers = given.muted, given.peers
        if count < group and i < rows - 1:
            continue
        excite(frames, frame_bytes, states, state_bytes, count)
        for s in range(count):
            frame = frame_at(frames, frame_bytes, s)
            reply = address_of(table) + frame.row * reply_bytes
            if frame.row >= 0:
                note_judged(frame, reply)
            if frame.accepted:
                conclude(frame, states + s * state_bytes, not closed_loop)
            if frame.row >= 0:
                write_reply(frame, reply)
        count = 0
    scratch[0] = 0  # only addresses were used above, and this keeps the memory alive until here
    return -1


@entry
def encode_rows(
    stream: int, values: Floats, times: Floats, frames: NDArray[np.uint8]
) -> tuple[int, int]:
    """The first stage alone, until the rows end or `frames` is full: rows read, frames written."""
    row = count = 0
    trusted = bool(row)  # A literal would have `_admit` compiled a second time.
    while row < len(values) and count + MAX_FILL < len(frames):
        given, start = address_of(values[row]), address_of(frames[count])
        count += _admit(stream, given, times[row], trusted, row, start, frames.shape[1])
        row += 1
    return row, count


@entry
def redraw(stream: int) -> None:
    """Fit the standing forecast, its band and the alert to options that have just changed."""
    plan = plan_of(stream)
    head, options = head_of(plan, stream), options_of(plan, stream)
    scratch = np.zeros(plan.frame_bytes, np.uint8)
    frame = record(address_of(scratch), FRAME, 0)
    frame.stream, frame.ready = stream, head.age >= WARM_ROWS
    frame.local_time = head.time + offset_at(plan, head.time)
    for j in range(plan.targets):
        column = column_of(plan, j)
        outlook = outlook_of(plan, stream, j)
        if not math.isnan(outlook.forecast):
            cell_of(plan, frame, column).actual = math.nan
            seen = observe(plan, frame, outlook, column)
            outlook.forecast = clip(outlook.forecast, options.valid_min, options.valid_max)
            seen.next_forecast = outlook.forecast
            draw_band(plan, stream, j, seen)
            incident = incident_of(plan, stream, j)
            if not expectation_of(plan, stream, j).unit:
                continue
            incident.invalid = not options.valid_min <= incident.value <= options.valid_max
    blame(plan, stream)
    scratch[0] = 0  # keeps the memory alive until here


def refusal(network: Network, row: Floats, time: float, index: int) -> DataError:
    """Why `advance_rows` found a row unusable."""
    if abs(time) > MAX_TIME:
        return DataError(f"The time of row {index + 1} is out of range. Use seconds since 1970.")
    name = network.spec.columns[int(np.argmax(np.isinf(row)))]
    return DataError(f"The column {name!r} is infinite in row {index + 1}. Send a number or null.")
