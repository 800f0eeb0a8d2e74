"""Every source that the scorer is fitted on, in one form."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adesn.core import Series, Spec, fit, fit_each
from benchmarks import data, labelled, nab
from scripts import services
from scripts.replay import Forecasted

GENERATED = 780  # series
AFTERMATH = 30  # rows after a generated fault in which an alert is not false


@dataclass
class Case:
    source: str
    series: Forecasted
    events: list[slice]  # for each, the rows on which an alert catches it
    healthy: np.ndarray  # the rows on which an alert is false


def forecasted(values: np.ndarray, time: np.ndarray | None, split: int, quick: bool) -> Forecasted:
    names = [f"y{j}" for j in range(values.shape[1])]
    parts = [(values[p], None if time is None else time[p]) for p in np.s_[:split, split:]]
    spec = Spec(targets=names)
    training = Series(dict(zip(names, parts[0][0].T, strict=True)), parts[0][1])
    model = fit_each(spec, [training])[0] if quick else fit(spec, training)
    steps = model.stream("cold").run(*parts[0]), model.stream().run(*parts[1])
    step, state = model.step_seconds or np.nan, model.stream().state
    positions = np.arange(len(values)) if time is None else time / step
    positions = positions - model.network.parameters["clock"]["origin"]
    scaling, cycle = model.network.parameters["scaling"], state["expectation"]["cycle"]
    chosen = (scaling["centre"], scaling["spread"], cycle["period"], cycle["daily"])
    return Forecasted(
        np.ascontiguousarray(values),
        np.vstack([part.judged_against.value for part in steps]),
        np.where(np.concatenate([part.accepted for part in steps]), positions, np.nan),
        step,
        *(each.copy() for each in (*chosen, state["signals"]["relation"]["partner"])),
    )


def from_labels(source: str, series: Forecasted, label: np.ndarray, split: int) -> Case:
    streamed = np.arange(len(label)) >= split
    found = [event for event in labelled.events(label) if event[0] >= split]
    if source == "skab":  # its faults build up, and each row counts
        windows = [slice(start, (2 * start + end) // 3) for start, end in found]
        return Case(source, series, windows, ~labelled.near(label))
    windows = [labelled.in_time(*event) for event in found]
    return Case(source, series, windows, streamed & ~labelled.near(label))


def from_windows(series: Forecasted, windows: list[tuple[int, int]]) -> Case:
    healthy = np.arange(len(series.values)) >= nab.probation(len(series.values))
    for first, last in windows:
        healthy[first : last + 1] = False
    return Case("nab", series, [slice(first, last + 1) for first, last in windows], healthy)


def from_faults(series: Forecasted, faults: list[tuple[int, int, int]], split: int) -> Case:
    rows = np.arange(len(series.values))
    days, (saturday, monday) = rows * series.step / services.DAY, services.FIRST_WEEKEND
    healthy = (rows >= split) & ((days < saturday) | (days > monday) | np.isnan(days))
    for first, _, end in faults:
        healthy[first : end + AFTERMATH] = False
    return Case("generated", series, [slice(first, by) for first, by, _ in faults], healthy)


def fitted_cases(folder: Path) -> Iterator[Case]:
    """Two thirds of each public source, and the generated services."""
    for source in ("wsd", "aiops", "skab"):
        for one in labelled.recordings(folder, source):
            if one.fitted:
                series = forecasted(one.values, one.time, one.split, quick=False)
                yield from_labels(source, series, one.label, one.split)
    for fitted, file in data.nab_for_alerts(folder):
        if fitted:
            split = nab.probation(len(file.values))
            series = forecasted(file.values[:, None], file.time, split, quick=False)
            yield from_windows(series, file.windows)
    for seed in range(GENERATED):
        service = services.generate(seed)
        time = service.time if service.timed else None
        series = forecasted(service.values, time, service.split, quick=True)
        series.peers = service.peers
        yield from_faults(series, service.faults, service.split)
