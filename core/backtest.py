"""Replay a series through the streaming path, and say how the model did."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from adesn.core.engine.replies import Steps, true_runs
from adesn.core.model import Model
from adesn.core.numeric.errors import AdesnError, DataError
from adesn.core.numeric.memory import Floats
from adesn.core.state.clock import DAY, to_local, zone_table
from adesn.core.state.options import StreamOptions
from adesn.core.state.reasons import SEVERITIES
from adesn.core.state.records import LARGEST
from adesn.core.state.report import Errors, Report
from adesn.core.state.series import Series, prepare
from adesn.core.state.witness import DOUBTFUL, TRAINED, find_trained
from adesn.core.stream import Stream

MAX_INCIDENTS = 1000
_CHUNK = 16_384
_MOST_SPANS = 100
_ENOUGH_ROWS = 30
_MOSTLY = 0.8  # with this share of training rows, a series is the training data
_CLEAR_GAIN = 0.98  # an error above this share of the naive one is no better than it


class TargetResult(BaseModel):
    """One-step errors, over the rows that had a value and a forecast."""

    rows: int
    mae: float
    rmse: float
    last_value_mae: float
    last_value_rmse: float
    seasonal_mae: float | None = Field(description="Of repeating the value a season earlier.")
    season: float | None = Field(description="In steps: the season that did best.")
    coverage: float = Field(description="The share of values inside the band.")


class Incident(BaseModel):
    """A run of rows on which `alert` was true. Rows count from 0, in the replayed series."""

    first_row: int
    last_row: int
    start: float | None
    end: float | None
    reason: str | None
    severity: str | None = Field(default=None, description="The worst: `warning` or `critical`.")
    target: str | None = Field(default=None, description="The one that the reason is about.")
    peak_score: float | None


class BacktestReport(BaseModel):
    rows: int
    trained_rows: int = Field(description="Rows that the model was trained on.")
    trained_spans: list[tuple[int, int]] = Field(
        description=f"The first and last row of each stretch of those, up to {_MOST_SPANS}."
    )
    doubtful_rows: int = Field(
        default=0, description="Rows of which it cannot be told whether it was trained on them."
    )
    start: Literal["trained", "cold"]
    targets: dict[str, TargetResult]
    unseen: dict[str, TargetResult] | None = Field(
        description="The same without trained and doubtful rows, if enough others remain."
    )
    validation: dict[str, Errors] | None = Field(
        description="Training's errors on held-out rows, if nearly all of these are training rows."
    )
    incident_count: int
    incidents: list[Incident] = Field(description=f"The first {MAX_INCIDENTS}.")
    helps: bool = Field(
        description="Whether it beats the naive forecasts of every target, on rows it has not seen."
    )
    verdict: str


@dataclass(frozen=True)
class Backtest:
    """The report, and for each replayed row its value, forecast, band, expectation and alert."""

    report: BacktestReport
    series: Series


class _Replay(NamedTuple):
    """One target's rows, and what each was judged against."""

    actual: Floats
    forecast: Floats
    lower: Floats
    upper: Floats


def backtest(
    model: Model,
    series: Series,
    start: Literal["trained", "cold", "auto"] = "auto",
    options: StreamOptions | None = None,
    progress: Callable[[float], None] | None = None,
) -> Backtest:
    """Stream a series as a session would.

    `trained` replays only the rows that follow the training data, and `cold` replays all of them
    from an empty state. `auto` is `trained` if the whole series follows the training data.
    """
    if start not in ("trained", "cold", "auto"):
        raise AdesnError(f"start must be 'trained', 'cold' or 'auto', not {start!r}.")
    values, times, _ = prepare(model.spec, series)
    if start != "cold":
        following = _first_following(model.stream(), times)
        start = (
            "trained"
            if start == "trained" or (not following and _is_timed(model, times))
            else "cold"
        )
        if start == "trained":
            values, times = values[following:], times[following:]
    for name in model.spec.targets:
        if np.count_nonzero(~np.isnan(values[:, model.column_names.index(name)])) < 2:
            where = " after the training data's last row" if start == "trained" else ""
            raise DataError(f"A backtest needs at least 2 values of {name!r}{where}.")

    stream = model.stream(start, options)
    warm = stream.latest().ready
    after = Steps(np.empty((len(values), model.reply_width)))
    for at in range(0, len(values), _CHUNK):
        chunk = slice(at, at + _CHUNK)
        after.table[chunk] = stream.run(values[chunk], times[chunk]).table
        if progress:
            progress(min(1.0, chunk.stop / len(values)))

    replays = {}
    columns: dict[str, Floats] = {}
    for j, name in enumerate(model.spec.targets):
        actual = values[:, model.column_names.index(name)]
        replays[name] = _Replay(actual, *(part[:, j] for part in after.judged_against))
        names = (name, f"{name}:forecast", f"{name}:lower", f"{name}:upper")
        columns.update(zip(names, replays[name], strict=True))
        columns[f"{name}:expected"] = after.expected[:, j]
    for name in ("anomaly_score", "alert", "severity"):
        column = getattr(after, name)
        while name in columns:  # a target has the name
            name += ":row"
        columns[name] = column.astype(float)
    report = _report(model, start, replays, times, np.append(warm, after.ready[:-1]), after)
    return Backtest(report, Series(columns, None if np.isnan(times[0]) else times))


def _is_timed(model: Model, times: Floats) -> bool:
    return model.report.last_time is not None and bool(len(times)) and not np.isnan(times[0])


def _first_following(trained: Stream, times: Floats) -> int:
    """The first row that carries on from the training data, whose last time may be a stray."""
    earlier = times[times < trained.last_time].tolist()
    first = bisect_left(earlier, True, key=trained.takes)
    return first if first < len(earlier) else int(np.count_nonzero(times <= trained.last_time))


def _report(
    model: Model,
    start: Literal["trained", "cold"],
    replays: dict[str, _Replay],
    times: Floats,
    ready: NDArray[np.bool_],
    after: Steps,
) -> BacktestReport:
    network = model.network
    spread = network.parameters["scaling"]["spread"][list(network.layout.shape.target_columns)]
    actual = np.column_stack([replay.actual for replay in replays.values()])
    findings = find_trained(model.witnesses, actual, times, spread, model.step_seconds or 0.0)
    trained, doubtful = findings == TRAINED, findings == DOUBTFUL
    earlier = _rows_a_season_earlier(model, times)

    def results(rows: NDArray[np.bool_]) -> dict[str, TargetResult]:
        return {name: _result(replay, rows, earlier) for name, replay in replays.items()}

    fresh = ready & ~trained & ~doubtful
    enough = all((fresh & ~np.isnan(r.actual)).sum() >= _ENOUGH_ROWS for r in replays.values())
    targets, unseen, validation = results(ready), None, None
    basis, caveats = targets, []
    suspect = trained.any() or doubtful.any()
    if suspect and enough:
        basis = unseen = results(fresh)
        kinds = {"was": trained.sum(), "may have been": doubtful.sum()}
        parts = (f"{count} rows that it {was} trained on" for was, count in kinds.items() if count)
        caveats.append(f"The errors leave out {', and '.join(parts)}.")
    elif trained.mean() > _MOSTLY:
        validation = model.report.validation
        basis = _held_out(model.report, targets, results, trained)
        caveats.append(
            "It was trained on these rows, so the errors are those of training's held-out part."
        )
    elif suspect:
        caveats.append(
            "It cannot be told whether it was trained on these rows. If so, the errors flatter it."
        )
    # Errors that may be in-sample prove nothing, unless training's held-out part bears them out.
    checks = model.report.validation if suspect and basis is targets else {}
    judged = [
        _judge(name, each, name in model.spec.input_names, checks.get(name))
        for name, each in basis.items()
    ]
    runs = true_runs(after.alert)
    alerts = f"There {'was 1 alert' if len(runs) == 1 else f'were {len(runs)} alerts'}."
    return BacktestReport(
        rows=len(times),
        trained_rows=trained.sum(),
        trained_spans=(true_runs(trained)[:_MOST_SPANS] - [0, 1]).tolist(),
        doubtful_rows=doubtful.sum(),
        start=start,
        targets=targets,
        unseen=unseen,
        validation=validation,
        incident_count=len(runs),
        incidents=[
            _incident(first, end, times, after, list(replays))
            for first, end in runs[:MAX_INCIDENTS]
        ],
        helps=all(helps for helps, _ in judged),
        verdict=" ".join([*(sentence for _, sentence in judged), alerts, *caveats]),
    )


def _held_out(
    training: Report,
    targets: dict[str, TargetResult],
    results: Callable[[NDArray[np.bool_]], dict[str, TargetResult]],
    trained: NDArray[np.bool_],
) -> dict[str, TargetResult]:
    """Training's validation errors, beside the seasonal forecast's if those rows are here."""
    whole = trained.sum() == training.rows
    rivals = results(trained & (np.cumsum(trained) > training.rows - training.validation_rows))
    return {
        name: result.model_copy(
            update=training.validation[name].model_dump()
            | {"seasonal_mae": rivals[name].seasonal_mae if whole else None}
            | {"season": rivals[name].season}
        )
        for name, result in targets.items()
    }


def _rows_a_season_earlier(model: Model, times: Floats) -> dict[float, NDArray[np.intp]]:
    """For each season in steps, the row that lies so far before each row, or -1."""
    step, positions = model.step_seconds, np.arange(len(times), dtype=float)
    seasons = set(model.report.seasons)
    if step and not np.isnan(times[0]):
        local = to_local(times, zone_table(model.spec.timezone))
        positions = np.maximum.accumulate(local) / step
        seasons |= {DAY / step} if step <= DAY / 2 else set()
    found = {}
    for season in sorted(seasons):
        rows = np.searchsorted(positions, positions - season - 0.5)
        found[season] = np.where(positions[rows] < positions - season + 0.5, rows, -1)
    return found


def _result(
    replay: _Replay, wanted: NDArray[np.bool_], earlier: dict[float, NDArray[np.intp]]
) -> TargetResult:
    actual = np.clip(replay.actual, -LARGEST, LARGEST)
    known = np.flatnonzero(~np.isnan(actual))
    rows, previous = known[1:], known[:-1]
    if wanted[rows].any():  # else the series is too short to warm a stream, and all of it counts
        rows, previous = rows[wanted[rows]], previous[wanted[rows]]
    error, naive = actual[rows] - replay.forecast[rows], actual[rows] - actual[previous]
    seasonal = []
    for season, source in earlier.items():
        misses = np.where(source[rows] < 0, np.nan, actual[rows] - actual[source[rows]])
        if np.mean(~np.isnan(misses)) >= 0.5:
            seasonal.append((float(np.nanmean(np.abs(misses))), season))
    seasonal_mae, best_season = min(seasonal, default=(None, None))
    return TargetResult(
        rows=len(rows),
        mae=np.abs(error).mean(),
        rmse=np.sqrt(np.mean(error**2)),
        last_value_mae=np.abs(naive).mean(),
        last_value_rmse=np.sqrt(np.mean(naive**2)),
        seasonal_mae=seasonal_mae,
        season=best_season,
        coverage=((replay.lower <= actual) & (actual <= replay.upper))[rows].mean(),
    )


def _judge(
    name: str, result: TargetResult, is_input: bool, check: Errors | None
) -> tuple[bool, str]:
    """Whether the model helps with a target, and that in words."""
    naive, rival = result.last_value_mae, "repeating the last value"
    if result.seasonal_mae is not None and result.seasonal_mae < naive:
        naive, rival = result.seasonal_mae, f"repeating the value {result.season:g} steps earlier"
    helps = result.mae < _CLEAR_GAIN * naive
    if helps and check and check.mae >= _CLEAR_GAIN * check.last_value_mae:
        helps = False
        text = (
            f"ADESN may not help with {name!r}: it beats {rival} on these rows, "
            "but did not on training's held-out part."
        )
    elif helps:
        gain = 1 - result.mae / naive
        text = f"ADESN helps with {name!r}: its error is {gain:.0%} below that of {rival}."
    else:
        errors = f"its error is {result.mae:.4g}, and that of {rival} is {naive:.4g}"
        text = f"ADESN does not help with {name!r}: {errors}."
    if not is_input:
        text += " That forecast sees the target's past, which the model does not."
    return helps, f"{text} The band held {result.coverage:.1%} of its values."


def _incident(first: int, end: int, times: Floats, after: Steps, targets: list[str]) -> Incident:
    rows, timed = Steps(after.table[first:end]), not np.isnan(times[first])
    peak = np.fmax.reduce(rows.anomaly_score)
    return Incident(
        first_row=first,
        last_row=end - 1,
        start=times[first] if timed else None,
        end=times[end - 1] if timed else None,
        reason=rows.explain(0, targets),
        severity=SEVERITIES[rows.severity.max()],
        target=targets[rows.blamed[0]],
        peak_score=None if np.isnan(peak) else peak,
    )
