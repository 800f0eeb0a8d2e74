"""Where everything lies in a model's buffer, a stream's buffer and a slot.

A model's parameters are one contiguous record and a stream's state is another, which starts with
the model's address, so one number tells a kernel all about a stream. A *slot* is the scratch
record in which one step of one stream passes from stage to stage.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from adesn.core import alerts, bands
from adesn.core.clock import CLOCK
from adesn.core.numeric.memory import float_fields
from adesn.core.numeric.simd import VECTOR_BYTES
from adesn.core.observation import OBSERVATION
from adesn.core.options import OPTIONS

MAX_LAGS = 32
MAX_SEASONS = 3
MAX_PHASES = 10080
LARGEST = 1e100  # values are clipped to this, so that even their squares are finite

# Each column has one vector of features, which the readout sees beside the reservoir's states.
CONSTANT = 0
LEVEL = 1
LAGS = 2  # earlier values less the latest, like the smoothers
SMOOTHERS = LAGS + MAX_LAGS
SMOOTHER_COUNT = 6
LIMITED = SMOOTHERS + SMOOTHER_COUNT  # the smoothers and two lags again, clipped
SEASONAL = LIMITED + SMOOTHER_COUNT + 2
SEASON_FEATURES = 4
FEATURES = VECTOR_BYTES // 4

DRIVES = 3  # what the reservoir sees of each column
GUESSES = 2 + MAX_SEASONS  # forecasts that need no training
EXPERTS = 3 + GUESSES  # with the readout, its online correction and its linear part alone
ECHOES = 4  # a simulator's own past outputs that it feeds back

LAYER = float_fields("gain", "leak")
SCALING = float_fields("centre", "spread", "scale", "low", "high", "reach", "agility")
SEASON = float_fields("period", "pull")  # in steps; how strongly its phase drives the reservoir

HEAD = float_fields(
    "last_time",
    "time",  # of the latest row; NaN if it had none, even when an earlier row had
    "position",
    "age",  # steps taken
    "reason",
    "score",
    "in_sample",
)
TRACK = float_fields(  # one input's recent past
    "value",  # the latest, with wild values tamed and missing ones filled
    "seen",
    "wild",
    "scale",
    "fast",
    "slow",
    "quick_median",
    "median",
)
OUTLOOK = float_fields(  # one target's standing forecast and recent record
    "forecast", "lower", "upper", "last", "steps", "judged", "error", "last_value_error"
)
MIXER = np.dtype(
    [
        ("forecasts", "f8", EXPERTS),
        ("losses", "f8", EXPERTS),
        ("regrets", "f8", EXPERTS),
        ("blend", "f8"),  # the standing one, before any doubt
        ("blend_loss", "f8"),
        ("last_value_loss", "f8"),
        ("miss", "f8"),  # the correction's usual error
        ("energy", "f8"),  # the usual squared length of its features
        ("weights", "f4", FEATURES),
        ("features", "f4", FEATURES),  # behind the standing forecast
    ],
    align=True,
)
SLOT = np.dtype(
    [
        ("stream", "i8"),
        ("row", "i8"),  # in the reply; -1 for a step that fills a gap
        *[(name, "f8") for name in ("accepted", "time", "local_time", "steps", "ready")],
    ],
    align=True,
)
CELL = np.dtype(  # one column within a slot
    [
        ("actual", "f8"),
        ("tamed", "f8"),  # NaN where the value is missing
        ("base", "f8"),  # a forecast is base + unit x the readout's output
        ("unit", "f8"),
        ("reach", "f8"),  # the largest change that is not wild
        ("guesses", "f8", GUESSES),
    ],
    align=True,
)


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
        return self.inputs if self.paper else DRIVES * self.columns + 2

    @property
    def simulator_terms(self) -> int:
        """A simulator's echoes, its square and cube, and two products for each input."""
        return ECHOES + 2 + 2 * self.inputs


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
        ("history", "f8", (shape.tracked, shape.lags)),  # newest first
        # For each season and table: its entry for the next row, and the series' lead over it.
        ("expected", "f8", (shape.tracked, len(shape.phases), 2, 2)),
        ("outlook", OUTLOOK, (targets,)),
        ("mixer", MIXER, (targets,)),
        ("band", "f8", (targets, bands.STATE_SIZE)),
        ("alert", "f8", (targets, alerts.STATE_SIZE)),
        ("neurons", shape.real, (shape.layers, shape.width)),
        ("tables", "f4", (shape.tracked, sum(shape.phases), 2)),  # latest value, running profile
    ]


def _slot(shape: Shape) -> list[Any]:
    return [
        ("slot", SLOT),
        ("observation", OBSERVATION),
        ("cell", CELL, (shape.columns,)),
        ("drives", "f8", (shape.drive,)),
        ("features", shape.real, (shape.tracked, shape.lanes)),
    ]


_SMALLEST = Shape(False, 1, 1, 1, 1, (0,), 1, ())
_SIZES = ("paper", "layers", "units", "width", "inputs", "columns", "lags", "drive", "tracked")
_SECTIONS = [field[0] for part in (_parameters, _state, _slot) for field in part(_SMALLEST)]

# The start of a model's buffer: its sizes, the addresses of what it shares with other models, and
# under each section's name that section's offset within the buffer that holds it.
PLAN = np.dtype(
    [
        *[(name, "i8") for name in ("matrices", "zone")],
        *[(name, "i4") for name in (*_SIZES, *_SECTIONS)],
        *[(name, "i4") for name in ("zone_rows", "targets", "target_columns", "seasons")],
        *[(name, "i4") for name in ("slot_bytes", "neuron_bytes", "all_phases", "mixing")],
        ("phases", "i4", MAX_SEASONS),
    ],
    align=True,
)


class Layout(NamedTuple):
    shape: Shape
    parameters: np.dtype[np.void]
    state: np.dtype[np.void]
    slot: np.dtype[np.void]
    blank: bytes  # a model's buffer with only its sizes and offsets filled in


@lru_cache(maxsize=256)
def layout_of(shape: Shape) -> Layout:
    targets = len(shape.target_columns)
    fixed = [("plan", PLAN), ("target_columns", "i8", (targets,))]
    parameters = np.dtype([*fixed, *_parameters(shape)], align=True)
    state = np.dtype([("model", "i8"), *_state(shape)], align=True)
    slot = np.dtype(_slot(shape), align=True)

    blank = np.zeros((), parameters)
    blank["target_columns"] = shape.target_columns
    plan = blank["plan"]
    for name in _SIZES:
        plan[name] = getattr(shape, name)
    for dtype in (parameters, state, slot):
        for name, field in (dtype.fields or {}).items():
            if name in (*_SECTIONS, "target_columns"):
                plan[name] = field[1]
    plan["targets"], plan["seasons"] = targets, len(shape.phases)
    plan["phases"][: len(shape.phases)] = shape.phases
    plan["all_phases"] = sum(shape.phases)
    plan["slot_bytes"], plan["neuron_bytes"] = slot.itemsize, state["neurons"].itemsize
    return Layout(shape, parameters, state, slot, blank.tobytes())
