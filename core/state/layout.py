"""Where everything lies in a model's buffer, a stream's buffer and a frame.

A model's parameters are one contiguous record and a stream's state is another, which starts with
the model's address, so one number tells a kernel all about a stream.
Kernels find each section through `access`.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from adesn.core.numeric.simd import VECTOR_BYTES
from adesn.core.state.clock import CLOCK
from adesn.core.state.detection import EXPECTATION, INCIDENT, READING, SIGNALS
from adesn.core.state.frames import CELL, DRIVES, FRAME, OBSERVATION, PHASE_DRIVES
from adesn.core.state.options import OPTIONS
from adesn.core.state.records import (
    BAND,
    BASELINE,
    FEATURES,
    HEAD,
    LAYER,
    MAX_SEASONS,
    MIXER,
    OUTLOOK,
    PHASE,
    SCALING,
    SEASON,
    SEASON_AHEAD,
    TARGET_COLUMN,
    TRACK,
)
from adesn.core.state.spec import Spec

# A simulator's terms: its own earlier outputs, its square and cube, and two products an input.
ECHOES = 4
SQUARE, CUBE, PRODUCTS = range(ECHOES, ECHOES + 3)


class Shape(NamedTuple):
    """The sizes that decide a layout."""

    paper: bool
    layers: int
    units: int
    inputs: int
    columns: int
    target_columns: tuple[int, ...]
    lags: int
    phases: tuple[int, ...]  # entries in each season's table

    @property
    def real(self) -> type[np.floating[Any]]:
        return np.float64 if self.paper else np.float32

    @property
    def lanes(self) -> int:
        return VECTOR_BYTES // (8 if self.paper else 4)

    @property
    def width(self) -> int:
        """A layer's units, padded to whole vectors."""
        return -(-self.units // self.lanes) * self.lanes

    @property
    def tracked(self) -> int:
        """Columns that have features: the inputs, and in `auto` a simulation of each other one."""
        return self.inputs if self.paper else self.columns

    @property
    def drive(self) -> int:
        """Numbers that go into the first layer."""
        return self.inputs if self.paper else DRIVES * self.columns + PHASE_DRIVES

    @property
    def simulator_terms(self) -> int:
        return PRODUCTS + 2 * self.inputs


def _parameters(shape: Shape) -> list[Any]:
    targets = len(shape.target_columns)
    return [
        ("clock", CLOCK),
        ("layer", LAYER, (shape.layers,)),
        ("scaling", SCALING, (shape.columns,)),
        ("season", SEASON, (len(shape.phases),)),
        ("simulator_terms", "f8", (shape.tracked - shape.inputs, shape.simulator_terms)),
        ("simulator_weights", "f4", (shape.tracked - shape.inputs, shape.inputs, FEATURES)),
        ("direct_weights", shape.real, (targets, shape.tracked, shape.lanes)),
        ("linear_weights", shape.real, (targets, shape.tracked, shape.lanes)),  # with no reservoir
        ("state_weights", shape.real, (targets, shape.layers, shape.width)),
    ]


def _state(shape: Shape) -> list[Any]:
    targets = len(shape.target_columns)
    return [
        ("head", HEAD),
        ("options", OPTIONS),
        ("track", TRACK, (shape.tracked,)),
        ("recent", "f8", (shape.tracked, shape.lags)),  # newest first
        ("season_ahead", SEASON_AHEAD, (shape.tracked, len(shape.phases))),
        ("outlook", OUTLOOK, (targets,)),
        ("mixer", MIXER, (targets,)),
        ("band", BAND, (targets,)),
        ("baseline", BASELINE, (targets,)),
        ("neurons", shape.real, (shape.layers, shape.width)),
        ("incident", INCIDENT, (targets,)),
        ("signals", SIGNALS, (targets,)),
        ("expectation", EXPECTATION, (targets,)),
        ("tables", PHASE, (shape.tracked, sum(shape.phases))),  # a season after another
    ]


def _frame(shape: Shape) -> list[Any]:
    return [
        ("frame", FRAME),
        ("observation", OBSERVATION),
        ("reading", READING),
        ("cell", CELL, (shape.columns,)),
        ("drives", "f8", (shape.drive,)),
        ("features", shape.real, (shape.tracked, shape.lanes)),
    ]


ADDRESS = np.dtype([("model", "i8")], align=True)  # the start of a stream's buffer

_SMALLEST = Shape(False, 1, 1, 1, 1, (0,), 1, ())
_SIZES = ("paper", "layers", "units", "width", "inputs", "columns", "lags", "drive", "tracked")
_SECTIONS = [field[0] for part in (_parameters, _state, _frame) for field in part(_SMALLEST)]
PARAMETERS: list[str] = [field[0] for field in _parameters(_SMALLEST)]

# The start of a model's buffer: its sizes, the addresses of what it shares with other models, and
# under each section's name that section's offset within the buffer that holds it.
PLAN = np.dtype(
    [
        *[(name, "i8") for name in ("matrices", "zone")],
        *[(name, "i4") for name in (*_SIZES, *_SECTIONS)],
        *[(name, "i4") for name in ("zone_rows", "targets", "target_columns", "seasons")],
        *[(name, "i4") for name in ("frame_bytes", "neuron_bytes", "all_phases", "mixing")],
        ("phases", "i4", MAX_SEASONS),
    ],
    align=True,
)


class Layout(NamedTuple):
    shape: Shape
    parameters: np.dtype[np.void]
    state: np.dtype[np.void]
    stored: np.dtype[np.void]  # the state without its leading address
    frame: np.dtype[np.void]
    blank: bytes  # a model's buffer with only its sizes and offsets filled in


@lru_cache(maxsize=256)
def layout_of(shape: Shape) -> Layout:
    targets = len(shape.target_columns)
    fixed = [("plan", PLAN), ("target_columns", TARGET_COLUMN, (targets,))]
    parameters = np.dtype([*fixed, *_parameters(shape)], align=True)
    state = np.dtype([*ADDRESS.descr, *_state(shape)], align=True)
    frame = np.dtype(_frame(shape), align=True)

    blank = np.zeros((), parameters)
    blank["target_columns"]["column"] = shape.target_columns
    plan = blank["plan"]
    for name in _SIZES:
        plan[name] = getattr(shape, name)
    for dtype in (parameters, state, frame):
        for name, field in (dtype.fields or {}).items():
            if name in (*_SECTIONS, "target_columns"):
                plan[name] = field[1]
    plan["targets"], plan["seasons"] = targets, len(shape.phases)
    plan["phases"][: len(shape.phases)] = shape.phases
    plan["all_phases"] = sum(shape.phases)
    plan["frame_bytes"], plan["neuron_bytes"] = frame.itemsize, state["neurons"].itemsize
    stored = np.dtype(_state(shape), align=True)
    return Layout(shape, parameters, state, stored, frame, blank.tobytes())


def shape_of(spec: Spec, lags: int, phases: tuple[int, ...]) -> Shape:
    columns = spec.columns
    targets = tuple(columns.index(name) for name in spec.targets)
    inputs = len(spec.input_names)
    paper = spec.profile == "paper"
    return Shape(paper, *spec.reservoir_shape, inputs, len(columns), targets, lags, phases)
