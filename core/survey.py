"""What is read off the data before any training: its clock, scales and seasons."""

from collections.abc import Sequence

import numpy as np

from adesn.core.clock import DAY, infer_clock, zone_table
from adesn.core.jit import Floats
from adesn.core.layout import LARGEST, MAX_PHASES, layout_of
from adesn.core.matrices import draw
from adesn.core.network import Network
from adesn.core.series import Rows
from adesn.core.spec import Spec
from adesn.core.storage import MIN_LAGS, shape_of


def has_outside_inputs(spec: Spec) -> bool:
    """Whether the model describes a driven system, rather than series that predict themselves."""
    return set(spec.input_names) != set(spec.targets)


def untrained_network(spec: Spec, series: Sequence[Rows]) -> Network:
    """A network that suits the data, with gains of 1 and no readout yet."""
    clock = infer_clock(
        [rows.times for rows in series], zone_table(spec.timezone), spec.step_seconds
    )
    paper = spec.profile == "paper"
    longest = max(series, key=lambda rows: len(rows.values))
    periods = [] if paper else _seasons(longest, *clock[:2])
    lags = min(24, 192 // len(spec.input_names), len(longest.values) // 12)
    shape = shape_of(spec, MIN_LAGS if paper else max(lags, MIN_LAGS), tuple(map(round, periods)))
    network = Network(spec, layout_of(shape), draw(shape, spec.seed))
    parameters = network.parameters
    parameters["clock"] = clock
    parameters["season"]["period"] = periods
    parameters["layer"]["gain"] = 1
    parameters["layer"]["leak"] = spec.leak_rates or _leak_rates(shape.layers, paper)
    margin = 1.0 if has_outside_inputs(spec) else 0.0
    for c in range(shape.columns):
        parameters["scaling"][c] = _scaling([rows.values[:, c] for rows in series], margin)
    return network


def _leak_rates(layers: int, paper: bool) -> Floats:
    if paper and layers == 1:
        return np.array([0.3])
    return 1 - np.arange(layers) / layers * (1.0 if paper else 0.5)


def _scaling(pieces: list[Floats], margin: float) -> tuple[float, ...]:
    """The fields of a SCALING. `margin` widens the range by that share of itself on each side."""
    values = np.clip(np.concatenate(pieces), -LARGEST, LARGEST)
    values = values[~np.isnan(values)]
    low, centre, high = np.quantile(values, [0.01, 0.5, 0.99], method="nearest")
    if high > low:
        values = np.clip(values, low - 3 * (high - low), high + 3 * (high - low))
    least = (
        max(1e-9 * abs(centre), 1 / LARGEST) if np.ptp(values) else max(1e-6 * abs(centre), 1e-9)
    )
    spread = max(values.std(), least)
    scale = max(np.abs(np.diff(values)).mean(), 1e-6 * spread, least)
    room = margin * np.ptp(values)
    return centre, spread, scale, values.min() - room, values.max() + room


def _seasons(rows: Rows, step: float, months: float) -> list[float]:
    """The periods, in steps, of the calendar's cycles that the rows cover at least twice."""
    if not step:
        return []
    span = len(rows.times) if np.isnan(rows.times[0]) else np.ptp(rows.times) / step
    periods = [12 / months] if months else [DAY / step, 7 * DAY / step]
    return [p for p in periods if 2 <= p <= min(MAX_PHASES, span / 2, len(rows.times))]
