"""Accessors: how a kernel finds each section of a model, a stream and a frame.

A model is given as its PLAN, a stream as its address, and a frame as its FRAME.
"""

from adesn.core.numeric.jit import inlined
from adesn.core.numeric.memory import Pointer, Record, address_of, doubles, record, singles, step_by
from adesn.core.numeric.simd import VECTOR_BYTES
from adesn.core.state.clock import CLOCK
from adesn.core.state.detection import EXPECTATION, INCIDENT, READING, SIGNALS
from adesn.core.state.frames import (
    CELL,
    DRIVE,
    FRAME,
    OBSERVATION,
    PHASE_DRIVE,
    SEASON_FEATURES,
    SEASONAL,
)
from adesn.core.state.layout import ADDRESS, PLAN
from adesn.core.state.options import OPTIONS
from adesn.core.state.records import (
    BAND,
    BASELINE,
    HEAD,
    LAYER,
    MIXER,
    OUTLOOK,
    PHASE,
    SCALING,
    SEASON,
    SEASON_AHEAD,
    TARGET_COLUMN,
    TRACK,
)


@inlined
def plan_of(stream: int) -> Record:
    return record(record(stream, ADDRESS, 0).model, PLAN, 0)


# A model.


@inlined
def clock_of(plan: Record) -> Record:
    return record(address_of(plan) + plan.clock, CLOCK, 0)


@inlined
def layer_of(plan: Record, layer: int) -> Record:
    return record(address_of(plan) + plan.layer, LAYER, layer)


@inlined
def scaling_of(plan: Record, column: int) -> Record:
    return record(address_of(plan) + plan.scaling, SCALING, column)


@inlined
def season_of(plan: Record, season: int) -> Record:
    return record(address_of(plan) + plan.season, SEASON, season)


@inlined
def column_of(plan: Record, target: int) -> int:
    found: int = record(address_of(plan) + plan.target_columns, TARGET_COLUMN, target).column
    return found


# A stream.


@inlined
def head_of(plan: Record, stream: int) -> Record:
    return record(stream + plan.head, HEAD, 0)


@inlined
def options_of(plan: Record, stream: int) -> Record:
    return record(stream + plan.options, OPTIONS, 0)


@inlined
def track_of(plan: Record, stream: int, column: int) -> Record:
    return record(stream + plan.track, TRACK, column)


@inlined
def outlook_of(plan: Record, stream: int, target: int) -> Record:
    return record(stream + plan.outlook, OUTLOOK, target)


@inlined
def mixer_of(plan: Record, stream: int, target: int) -> Record:
    return record(stream + plan.mixer, MIXER, target)


@inlined
def band_of(plan: Record, stream: int, target: int) -> Record:
    return record(stream + plan.band, BAND, target)


@inlined
def baseline_of(plan: Record, stream: int, target: int) -> Record:
    return record(stream + plan.baseline, BASELINE, target)


@inlined
def incident_of(plan: Record, stream: int, target: int) -> Record:
    return record(stream + plan.incident, INCIDENT, target)


@inlined
def signals_of(plan: Record, stream: int, target: int) -> Record:
    return record(stream + plan.signals, SIGNALS, target)


@inlined
def expectation_of(plan: Record, stream: int, target: int) -> Record:
    return record(stream + plan.expectation, EXPECTATION, target)


@inlined
def recent_of(plan: Record, stream: int, column: int) -> Pointer:
    """A column's earlier values, newest first."""
    return step_by(doubles(stream + plan.recent), column * plan.lags)


@inlined
def season_ahead_of(plan: Record, stream: int, column: int, season: int) -> Record:
    return record(stream + plan.season_ahead, SEASON_AHEAD, column * plan.seasons + season)


@inlined
def phase_of(plan: Record, stream: int, column: int, index: int) -> Record:
    """`index` counts through the tables of all the column's seasons."""
    return record(stream + plan.tables, PHASE, column * plan.all_phases + index)


# A frame.


@inlined
def frame_at(frames: int, frame_bytes: int, index: int) -> Record:
    return record(frames + index * frame_bytes, FRAME, 0)


@inlined
def cell_of(plan: Record, frame: Record, column: int) -> Record:
    return record(address_of(frame) + plan.cell, CELL, column)


@inlined
def observation_of(plan: Record, frame: Record) -> Record:
    return record(address_of(frame) + plan.observation, OBSERVATION, 0)


@inlined
def reading_of(plan: Record, frame: Record) -> Record:
    return record(address_of(frame) + plan.reading, READING, 0)


@inlined
def drive_of(plan: Record, frame: Record, column: int) -> Record:
    return record(address_of(frame) + plan.drives, DRIVE, column)


@inlined
def phase_drive_of(plan: Record, frame: Record) -> Record:
    return record(address_of(drive_of(plan, frame, plan.columns)), PHASE_DRIVE, 0)


@inlined
def drives_of(plan: Record, frame: Record) -> Pointer:
    """All that goes into the first layer, as one vector."""
    return doubles(address_of(frame) + plan.drives)


@inlined
def features_at(plan: Record, frame: Record, column: int) -> int:
    """The address of a column's features: float64 in the paper's model, and float32 otherwise."""
    return address_of(frame) + plan.features + column * VECTOR_BYTES  # type: ignore[no-any-return]


@inlined
def season_features_of(plan: Record, frame: Record, column: int, season: int) -> Record:
    first = step_by(singles(features_at(plan, frame, column)), SEASONAL)
    return record(address_of(first), SEASON_FEATURES, season)
