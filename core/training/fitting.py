"""From series to a model."""

from collections.abc import Callable, Sequence

import numpy as np

from adesn.core.detect.incidents import INHERITED
from adesn.core.detect.lifecycle import SECTIONS
from adesn.core.engine.kernel import WARM_ROWS
from adesn.core.model import Model
from adesn.core.numeric.errors import DataError
from adesn.core.numeric.memory import Floats
from adesn.core.state.clock import to_local, zone_table
from adesn.core.state.detection import expectation_cycle
from adesn.core.state.network import Network
from adesn.core.state.records import LARGEST
from adesn.core.state.report import Errors, Report
from adesn.core.state.series import Rows, Series, prepare
from adesn.core.state.spec import Spec
from adesn.core.state.witness import choose_witnesses
from adesn.core.stream import Stream, time_to_threshold
from adesn.core.training.calibrating import calibrate
from adesn.core.training.cycles import choose_cycle, choose_partners
from adesn.core.training.recipe import recipe_for
from adesn.core.training.survey import untrained_network, without_absurd

MIN_ROWS = 30
_CHUNK = 16_384
_FAR_LATER = 1.65  # times the longest other gap

Progress = Callable[[float], None]


def fit(spec: Spec, series: Series | Sequence[Series], progress: Progress | None = None) -> Model:
    """Train one model on one series or several. A trained stream carries on from the last.

    `progress` is called often with the share that is done, and may raise to cancel.
    """
    several = [series] if isinstance(series, Series) else series
    return _train(spec, several, progress or (lambda _: None), quick=False)


def fit_each(spec: Spec, series: Sequence[Series]) -> list[Model | DataError]:
    """Train a model for each series, with a short search. They share their reservoir matrices."""
    models: list[Model | DataError] = []
    for one in series:
        try:
            models.append(_train(spec, [one], lambda _: None, quick=True))
        except DataError as error:
            models.append(error)
    return models


class _Meter:
    """Reports progress over stages, and repeats it during long ones so that a caller can cancel."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._done = progress, 0.0

    def pulse(self) -> None:
        self._progress(self._done)

    def stage(self, start: float, end: float) -> Progress:
        def report(share: float) -> None:
            self._done = start + (end - start) * share
            self.pulse()

        return report


def _train(spec: Spec, given: Sequence[Series], progress: Progress, quick: bool) -> Model:
    from adesn.core.training.search import Tuner  # it imports SciPy, which streaming can do without

    progress(0.0)
    series = [rows for one in given if len((rows := prepare(spec, one)).values)]
    splits = _split(spec, series)
    network = untrained_network(spec, series)
    meter = _Meter(progress)
    sane = [without_absurd(network, rows) for rows in series]
    tuner = Tuner(network, recipe_for(spec, quick), sane, splits, meter.pulse)
    best, search = tuner.tune(meter.stage(0.05, 0.7))
    stream, validation = _rehearse(network, series, splits, meter.stage(0.7, 0.8))
    calibration = calibrate(Model(network, stream.state), series, quick)
    tuner.refit(meter.stage(0.8, 0.99))
    _finish(stream)

    parameters, shape = network.parameters, network.layout.shape
    times = [time for rows in series for time in rows.times[[0, -1]] if not np.isnan(time)]
    report = Report(
        eta=best.candidate.eta,
        search=search,
        gains=parameters["layer"]["gain"].tolist(),
        leak_rates=parameters["layer"]["leak"].tolist(),
        saturated_before=tuner.saturated(tuner.first_gains(best.scale)),
        saturated_after=tuner.saturated(best.gains),
        readout_weight=np.abs(parameters["state_weights"][..., : shape.units])
        .mean((0, 2))
        .tolist(),
        validation=validation,
        rows=sum(len(rows.values) for rows in series),
        validation_rows=sum(len(rows.values) for rows in series) - sum(splits),
        first_time=min(times, default=None),
        last_time=max(times, default=None),
        step_seconds=network.step_seconds,
        seasons=sorted(parameters["season"]["period"].tolist()),
        notes=_notes(spec, series, validation),
    )
    progress(1.0)
    witnesses = None if quick else choose_witnesses(series, shape.target_columns)
    return Model(network, stream.state, report.model_dump_json(), calibration, witnesses)


def _split(spec: Spec, series: Sequence[Rows]) -> list[int]:
    """The first validation row of each series, counting only rows that have a target."""
    for c, name in enumerate(spec.columns):
        counts = [np.count_nonzero(~np.isnan(rows.values[:, c])) for rows in series]
        if max(counts, default=0) < MIN_ROWS:
            raise DataError(
                f"Training needs at least {MIN_ROWS} rows with a value of {name!r}, each at its "
                f"own time, and the {'longest series' if len(series) > 1 else 'data'} has "
                f"{max(counts, default=0)}."
            )
    columns = [spec.columns.index(name) for name in spec.targets]
    splits = []
    for rows in series:
        known = np.flatnonzero(~np.isnan(rows.values[:, columns]).all(axis=1))
        held = max(round(len(known) * spec.validation_fraction), 2)
        splits.append(int(known[-held]) if len(known) >= 2 * held else len(rows.values))
    return splits


def _rehearse(
    network: Network, series: Sequence[Rows], splits: Sequence[int], progress: Progress
) -> tuple[Stream, dict[str, Errors]]:
    """Stream every series, so that the mixer, band and alert are warm, and measure the errors."""
    model = Model(network)
    columns = list(network.layout.shape.target_columns)
    sums = np.zeros((5, len(columns)))
    stream = Stream(model, network.empty_state())
    _choose_cycles(stream, max(series, key=lambda rows: len(rows.values)))
    done, total = 0, sum(len(rows.values) for rows in series)
    for rows, split in zip(series, splits, strict=True):
        earlier, stream = stream, Stream(model, network.empty_state())
        for name in ("band", "baseline", *SECTIONS):
            stream.state[name] = earlier.state[name]
        end = len(rows.values)
        starts = [*range(0, split, _CHUNK), *range(split, end, _CHUNK)]
        for start, stop in zip(starts, [*starts[1:], end], strict=True):
            last = stream.state["outlook"]["last"].copy()
            steps = stream.run(rows.values[start:stop], rows.times[start:stop])
            if start >= split:
                actual = rows.values[start:stop, columns]
                sums += _error_sums(actual, steps.judged_against.value, last)
            done += stop - start
            progress(done / total)
    means = sums[1:] / np.maximum(sums[0], 1)
    return stream, {
        name: Errors(mae=a, rmse=b**0.5, last_value_mae=c, last_value_rmse=d**0.5)
        for name, (a, b, c, d) in zip(network.spec.targets, means.T.tolist(), strict=True)
    }


def _choose_cycles(stream: Stream, rows: Rows) -> None:
    network, step = stream.model.network, stream.model.step_seconds
    local = to_local(rows.times, zone_table(network.spec.timezone))
    seasons = network.parameters["season"]["period"].tolist()
    columns, state = list(network.layout.shape.target_columns), stream.state
    for j, column in enumerate(columns):
        period = choose_cycle(rows.values[:, column], local, step, seasons)
        state["baseline"]["period"][j] = period
        cycle = state["expectation"]["cycle"][j]
        cycle["period"], cycle["daily"] = expectation_cycle(period, step, len(rows.values))
    state["signals"]["relation"]["partner"] = choose_partners(rows.values[:, columns])


def _error_sums(actual: Floats, forecasts: Floats, last: Floats) -> Floats:
    """For each target: rows judged, then absolute and squared errors, and the last value's."""
    actual = np.clip(actual, -LARGEST, LARGEST)
    held = np.vstack([last, actual[:-1]])
    latest = np.maximum.accumulate(np.where(np.isnan(held), 0, np.arange(len(held))[:, None]))
    error, naive = actual - forecasts, actual - np.take_along_axis(held, latest, axis=0)
    judged = ~np.isnan(error + naive)
    parts = [judged, np.abs(error), error**2, np.abs(naive), naive**2]
    return np.asarray(np.where(judged, parts, 0.0).sum(axis=1))


def _finish(stream: Stream) -> None:
    head = stream.state["head"]
    head["age"] = max(head["age"], WARM_ROWS)
    incident = stream.state["incident"]
    incident["calm"][incident["rows"] != 0] = INHERITED


def _notes(spec: Spec, series: Sequence[Rows], validation: dict[str, Errors]) -> list[str]:
    notes = []
    if dropped := sum(rows.dropped for rows in series):
        notes.append(f"{dropped} rows were left out: they repeat an earlier time, or have none.")
    gaps = np.diff(series[-1].times[-1000:])
    if len(gaps) >= MIN_ROWS and gaps[-1] > _FAR_LATER * gaps[:-1].max():
        notes.append("The last row is far later than the others. Check its time.")
    for name, errors in validation.items():
        if not errors.last_value_mae:
            notes.append(f"{name!r} does not change in the validation part.")
        elif errors.mae >= errors.last_value_mae and name in spec.input_names:
            notes.append(f"For {name!r} the model does no better than repeating the last value.")
    return notes


def warm_up(training: bool = False) -> None:
    """Compile the kernels, or load them from the cache, so that no request has to wait for it."""
    values = np.sin(np.arange(64.0))
    if training:
        for profile in ("auto", "paper"):
            spec = Spec(targets=["y"], profile=profile, layers=1, units=4, eta=[0.001])
            fit(spec, Series({"y": values})).stream().forecast(2)
    spec = Spec(targets=["y"], layers=1, units=4)
    network = untrained_network(spec, [prepare(spec, Series({"y": values}))])
    stream = Stream(Model(network), network.empty_state())
    stream.run(values)
    stream.set_options(spec)
    stream.forecast(2)
    stream.feedback("new_normal")
    time_to_threshold([stream], 2.0)
