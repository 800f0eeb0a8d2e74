"""Replay a series through the streaming path, and say how the model did."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel

from adesn.core.alerts import REASONS
from adesn.core.errors import DataError
from adesn.core.model import Model
from adesn.core.options import StreamOptions
from adesn.core.series import Series, prepare
from adesn.core.steps import Steps

_CHUNK = 50_000


class TargetResult(BaseModel):
    mae: float
    rmse: float
    last_value_mae: float
    seasonal_mae: float | None
    coverage: float


class Incident(BaseModel):
    first_row: int
    last_row: int
    start: float | None
    end: float | None
    reason: str | None


class BacktestReport(BaseModel):
    rows: int
    trained_rows: int
    start: Literal["trained", "cold"]
    targets: dict[str, TargetResult]
    incidents: list[Incident]
    verdict: str


@dataclass(frozen=True)
class Backtest:
    report: BacktestReport
    series: Series


def backtest(
    model: Model,
    series: Series,
    start: Literal["trained", "cold", "auto"] = "auto",
    options: StreamOptions | None = None,
    progress: Callable[[float], None] | None = None,
) -> Backtest:
    values, times, _ = prepare(model.spec, series)
    trained_until = model.stream().last_time
    trained_rows = int((times <= trained_until).sum())
    if start == "auto":
        start = "trained" if len(times) and times[0] > trained_until else "cold"
    if start == "trained":
        values, times, trained_rows = values[trained_rows:], times[trained_rows:], 0
    stream = model.stream(start, options)
    tables = [stream.latest().table]
    for at in range(0, len(values), _CHUNK):
        tables.append(stream.run(values[at : at + _CHUNK], times[at : at + _CHUNK]).table)
        if progress:
            progress(min(1, (at + _CHUNK) / len(values)))
    table = np.vstack(tables)
    before, after = Steps(table[:-1]), Steps(table[1:])
    columns = {"anomaly_score": after.anomaly_score, "alert": after.alert.astype(float)}
    results, period = {}, round(max(model.report.seasons, default=0))
    for j, name in enumerate(model.spec.targets):
        actual = columns[name] = values[:, model.column_names.index(name)]
        actual = np.clip(actual, -1e100, 1e100)
        columns[f"{name}:forecast"] = before.value[:, j]
        columns[f"{name}:lower"], columns[f"{name}:upper"] = before.lower[:, j], before.upper[:, j]
        known = ~np.isnan(actual)
        if known.sum() < 2:
            raise DataError(f"A backtest needs at least 2 new values of {name!r}.")
        error = (actual - before.value[:, j])[known][1:]
        seasonal = np.abs(actual[period:] - actual[:-period]) if period else np.empty(0)
        results[name] = TargetResult(
            mae=np.abs(error).mean(),
            rmse=np.sqrt(np.mean(error**2)),
            last_value_mae=np.abs(np.diff(actual[known])).mean(),
            seasonal_mae=np.nanmean(seasonal) if np.isfinite(seasonal).any() else None,
            coverage=((before.lower[:, j] <= actual) & (actual <= before.upper[:, j]))[
                known
            ].mean(),
        )
    timed = not np.isnan(times[0])
    edges = np.flatnonzero(np.diff(after.alert, prepend=False, append=False)).reshape(-1, 2)
    incidents = [
        Incident(
            first_row=first,
            last_row=end - 1,
            start=times[first] if timed else None,
            end=times[end - 1] if timed else None,
            reason=REASONS[after.reason[first]],
        )
        for first, end in edges
    ]
    helps = all(result.mae < result.last_value_mae for result in results.values())
    verdict = f"ADESN {'beats' if helps else 'does not beat'} repeating the last value."
    report = BacktestReport(
        rows=len(values),
        trained_rows=trained_rows,
        start=start,
        targets=results,
        incidents=incidents,
        verdict=verdict,
    )
    return Backtest(report, Series(columns, times if timed else None))
