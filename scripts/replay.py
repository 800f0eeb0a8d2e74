"""The alert alone, run over forecasts that were made once, with any weights."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from adesn.core import StreamOptions
from adesn.core.detect import alerts, incidents
from adesn.core.detect.scorer import Kind, shows
from adesn.core.engine.kernel import WARM_ROWS
from adesn.core.state.detection import EXPECTATION, FEATURE_COUNT, INCIDENT, READING, SIGNALS
from adesn.core.state.frames import OBSERVATION
from adesn.core.state.options import OPTIONS, pack_options

_KINDS = len(Kind)


@dataclass
class Forecasted:
    """A series with its one-step forecasts, and what training chose for its alert."""

    values: np.ndarray  # [rows, targets], like the forecasts
    forecasts: np.ndarray
    positions: np.ndarray  # NaN for a row that the stream ignored
    step: float  # NaN without times
    centres: np.ndarray  # [targets], like all that follow
    spreads: np.ndarray
    periods: np.ndarray
    daily: np.ndarray
    partners: np.ndarray
    peers: np.ndarray | None = None  # [rows]: the level of its siblings


class Replay(NamedTuple):
    severity: np.ndarray  # [rows]
    expected: np.ndarray  # [rows, targets]
    rows: np.ndarray  # [scored]: those that reached the scorer, once for each target
    features: np.ndarray  # [scored, features]
    shown: np.ndarray  # [scored, kinds]: whether the row could open an incident of each kind


def blank_state(series: Forecasted) -> tuple[np.ndarray, ...]:
    state = tuple(np.zeros(len(series.centres), each) for each in (EXPECTATION, SIGNALS, INCIDENT))
    state[0]["cycle"]["period"], state[0]["cycle"]["daily"] = series.periods, series.daily
    state[1]["relation"]["partner"] = series.partners
    return state


@numba.njit(error_model="numpy")
def _run(state, scratch, weights, series, out):
    expectations, signals, open_incidents = state
    reading, seen, options = scratch[0][0], scratch[1][0], scratch[2][0]
    values, forecasts, positions, centres, spreads, partners, peers = series
    severity, expected, rows, features, shown = out
    scored, last = 0, np.full(len(centres), math.nan)
    for row in range(len(values)):
        for j in range(len(centres)):
            if not math.isnan(positions[row]):
                seen.actual, seen.forecast = values[row, j], forecasts[row, j]
                seen.position, seen.centre, seen.spread = positions[row], centres[j], spreads[j]
                seen.steps = max(1.0, np.floor(positions[row] - last[j] + 0.25)) if row else 1.0
                seen.ready = row >= WARM_ROWS or expectations[j].rows >= WARM_ROWS
                seen.partner = values[row, int(partners[j]) - 1] if partners[j] else peers[row]
                last[j] = last[j] if row and math.isnan(seen.actual) else positions[row]
                alerts.update(
                    expectations[j], signals[j], open_incidents[j], reading, seen, options, weights
                )
                if reading.scored and scored < len(rows):
                    rows[scored], features[scored] = row, reading.features
                    for kind in range(_KINDS):
                        shown[scored, kind] = shows(signals[j], reading, kind)
                    scored += 1
            severity[row] = max(severity[row], incidents.verdict(open_incidents[j], options)[1])
            expected[row, j] = open_incidents[j].expected
    return scored


def replay(series: Forecasted, weights: np.ndarray, state: tuple | None = None) -> Replay:
    scratch = np.zeros(1, READING), np.zeros(1, OBSERVATION), np.zeros(1, OPTIONS)
    scratch[1]["step_seconds"], scratch[2][0] = series.step, pack_options(StreamOptions())
    size = series.values.size
    out = (
        *(np.zeros(len(series.values), np.int8), np.empty(series.values.shape)),
        *(
            np.empty(size, int),
            np.empty((size, FEATURE_COUNT), "f4"),
            np.empty((size, _KINDS), bool),
        ),
    )
    given = (series.values, series.forecasts, series.positions)
    peers = np.full(len(series.values), np.nan) if series.peers is None else series.peers
    given += (series.centres, series.spreads, series.partners, peers)
    scored = _run(state or blank_state(series), scratch, weights, given, out)
    return Replay(*out[:2], *(part[:scored].copy() for part in out[2:]))
