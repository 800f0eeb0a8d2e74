"""What is read off the data before any training: its clock, scales and seasons."""

from collections.abc import Sequence

import numpy as np

from adesn.core.numeric.memory import Floats
from adesn.core.reservoir.drawing import draw
from adesn.core.reservoir.features import WILD
from adesn.core.state.clock import DAY, infer_clock, zone_table
from adesn.core.state.layout import layout_of, shape_of
from adesn.core.state.network import Network
from adesn.core.state.records import LARGEST, MAX_PHASES, MAX_SEASONS, MIN_LAGS
from adesn.core.state.series import Rows
from adesn.core.state.spec import Spec
from adesn.core.training.periods import find_periods
from adesn.core.training.recipe import Recipe, recipe_for

ABSURD = 1e4  # spreads from the centre


def without_absurd(network: Network, rows: Rows) -> Rows:
    """The rows that a readout is fitted to: a marker such as 1e30 counts as missing."""
    scaling = network.parameters["scaling"]
    room = ABSURD * scaling["spread"]
    absurd = (rows.values < scaling["centre"] - room) | (rows.values > scaling["centre"] + room)
    if network.layout.shape.paper or not absurd.any():
        return rows
    return rows._replace(values=np.where(absurd, np.nan, rows.values))


def untrained_network(spec: Spec, series: Sequence[Rows]) -> Network:
    """A network that suits the data, with gains of 1 and no readout yet."""
    clock = infer_clock(
        [rows.times for rows in series], zone_table(spec.timezone), spec.step_seconds
    )
    paper, recipe = spec.profile == "paper", recipe_for(spec)
    longest = max(series, key=lambda rows: len(rows.values))
    periods = [] if paper else _seasons(spec, longest, clock.step, clock.months)
    lags = min(recipe.lags, len(longest.values) // 12)
    shape = shape_of(spec, MIN_LAGS if paper else max(lags, MIN_LAGS), tuple(map(round, periods)))
    network = Network(spec, layout_of(shape), draw(shape, spec.seed))
    parameters = network.parameters
    for name, value in clock._asdict().items():
        parameters["clock"][name] = value
    parameters["season"]["period"] = periods
    parameters["layer"]["gain"] = 1
    if periods and clock.step and periods[0] in _calendar(clock.step, clock.months):
        parameters["season"]["pull"][0] = recipe.pull
    rates = 1 - recipe.memory * np.arange(shape.layers) / shape.layers
    parameters["layer"]["leak"] = spec.leak_rates or (0.3 if paper and shape.layers == 1 else rates)
    for c in range(shape.columns):
        for name, value in _scaling([rows.values[:, c] for rows in series], recipe).items():
            parameters["scaling"][name][c] = value
    return network


def _scaling(pieces: list[Floats], recipe: Recipe) -> dict[str, float]:
    """The fields of a SCALING. A few wild values do not change them."""
    values = np.clip(np.concatenate(pieces), -LARGEST, LARGEST)
    values = values[~np.isnan(values)]
    ordered, tail = np.sort(values), max(len(values) // 100, 1)
    centre = ordered[len(values) // 2]
    for rank in (tail, 1, 0):  # a series that is mostly flat has to be judged by its extremes
        low, high = ordered[rank], ordered[-1 - rank]
        if high > low:
            break
    values = np.clip(values, low - 3 * (high - low), high + 3 * (high - low))
    least = max(1e-15 * abs(centre), 1 / LARGEST) if high > low else max(1e-6 * abs(centre), 1e-9)
    spread = max(values.std(), least)
    scale = max(np.abs(np.diff(values)).mean(), 1e-6 * spread, least)
    sane = ordered[np.abs(ordered - centre) <= ABSURD * spread]
    recurring = sane[-2] - sane[1] if len(sane) > 3 else 0.0  # such as a nightly job's spike
    reach = max(1.5 * recurring, WILD * spread)
    room = recipe.margin * np.ptp(values)
    return {
        "centre": centre,
        "spread": spread,
        "scale": scale,
        "low": values.min() - room,
        "high": values.max() + room,
        "reach": reach,
        "agility": recipe.agility,
    }


def _calendar(step: float, months: float) -> list[float]:
    """The periods, in steps, of a year of months or of a day and a week."""
    return [12 / months] if months else [DAY / step, 7 * DAY / step] if step else []


def _seasons(spec: Spec, rows: Rows, step: float, months: float) -> list[float]:
    """Periods in steps: the calendar's cycles that the rows cover twice, then any others seen."""
    timed = bool(step) and not np.isnan(rows.times[0])
    places = np.round((rows.times - rows.times[0]) / step) if timed else np.arange(len(rows.times))
    longest = min(MAX_PHASES, (places[-1] + 1) / 2, len(places))
    periods = [period for period in _calendar(step, months) if 2 <= period <= longest]

    hour = [3600 / step] if step and 4 <= 3600 / step <= 60 else []  # when scheduled jobs run
    recent = places > places[-1] - 4 * MAX_PHASES
    grid = np.full(int(places[-1] - places[recent][0]) + 1, np.nan)
    column = spec.columns.index(spec.targets[0])
    grid[(places[recent] - places[recent][0]).astype(int)] = rows.values[recent, column]
    for period in [*find_periods(grid), *hour]:
        known = period in periods or any(
            abs(period / p - max(round(period / p), 1)) < 0.03 for p in _calendar(step, months)[:1]
        )
        if not known and period <= longest:
            periods.append(period)
    return periods[:MAX_SEASONS]
