"""Bands, horizons and alerts at default settings: `python -m benchmarks.alerts DATA`."""

import argparse
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from adesn.core import Series, Spec, fit
from benchmarks import data, labelled, nab
from benchmarks.tables import table

SPEC = Spec(targets=["y"])
DAY = 86400
WINDOWS = (100, 250, 500, 1000)  # of the rolling quantiles; each series gets its best
ORIGINS = 40
FIT_PARTS = ("fitted on", "held out")
NOISE_TRAINING, NOISE_ROWS, NOISE_SEEDS = 2000, 20_000, range(100, 110)


def interval_score(actual, lower, upper):
    """Gneiting and Raftery's, at 99%: the width, plus 200 times the distance of a miss."""
    outside = np.maximum(lower - actual, 0) + np.maximum(actual - upper, 0)
    return np.mean(upper - lower + 200 * outside)


def rolling_score(values, split, window):
    """The score of the last value plus quantiles of its own latest errors."""
    window = min(window, split - 1)
    errors = sliding_window_view(np.diff(values)[split - 1 - window : -1], window)
    lower, upper = values[split - 1 : -1] + np.quantile(errors, [0.005, 0.995], axis=1)
    return interval_score(values[split:], lower, upper)


def band(metric, model):
    """Coverage, and the interval score over the rolling quantiles'."""
    stream, actual = model.stream(), metric.values[metric.split :]
    first, steps = stream.latest(), stream.run(actual, metric.test_time)
    lower = np.append(first.lower[0], steps.lower[:-1])
    upper = np.append(first.upper[0], steps.upper[:-1])
    peer = min(rolling_score(metric.values, metric.split, window) for window in WINDOWS)
    covered = np.mean((lower <= actual) & (actual <= upper))
    return covered, interval_score(actual, lower, upper) / peer


def values_at(metric, times, step):
    """The values within half a step of some times; NaN where there is none."""
    rows = np.minimum(np.searchsorted(metric.time, times - step / 2), len(metric.time) - 1)
    return np.where(np.abs(metric.time[rows] - times) <= step / 2, metric.values[rows], np.nan)


def is_seasonal(metric, step):
    """Whether, in training, a value is clearly nearer that of a day before than of half a day."""
    if not step or step > DAY / 4:
        return False
    time, values = metric.time[: metric.split], metric.values[: metric.split]
    day, half = (np.abs(values - values_at(metric, time - lag, step)) for lag in (DAY, DAY / 2))
    return np.nanmean(day) < 0.9 * np.nanmean(half)


def day_ahead(metric, model):
    """MAE over seasonal-naive's for the whole next day and for its last twelfth, and coverage."""
    step, stream, done = model.step_seconds, model.stream(), metric.split
    horizon, rows = round(DAY / step), []
    spread = np.random.default_rng(0).integers(done, len(metric.values) - horizon, ORIGINS)
    for origin in np.unique(spread):
        stream.run(metric.values[done:origin], metric.time[done:origin])
        done, ahead = origin, stream.forecast(horizon)
        actual, naive = (values_at(metric, ahead.time - lag, step) for lag in (0, DAY))
        inside = (ahead.lower[:, 0] <= actual) & (actual <= ahead.upper[:, 0])
        row = [np.abs(actual - ahead.value[:, 0]), np.abs(actual - naive), inside]
        rows.append(np.where(np.isnan(actual + naive), np.nan, row))
    ours, naive, inside = np.moveaxis(rows, 1, 0)
    last = np.s_[:, -horizon // 12 :]
    return (
        np.nanmean(ours) / np.nanmean(naive),
        np.nanmean(ours[last]) / np.nanmean(naive[last]),
        np.nanmean(inside),
    )


def nab_tally(file):
    """Train on the probation rows alone, and stream the rest as they are."""
    split = nab.probation(len(file.values))
    stream = fit(SPEC, Series({"y": file.values[:split]}, file.time[:split])).stream()
    alert = stream.run(file.values[split:], file.time[split:]).alert
    return nab.tally(split + nab.onsets(alert), file.windows)


def noises(random, time):
    rows, cycle = len(time), np.sin(2 * np.pi * time / DAY)
    return {
        "Gaussian": random.normal(50, 1, rows),
        "Student's t, 3 degrees": random.standard_t(3, rows),
        "log-normal": random.lognormal(0, 1, rows),
        "counts, mean 3": random.poisson(3, rows),
        "counts, mean 0.05": random.poisson(0.05, rows),
        "autoregressive, 0.9": lfilter([1], [1, -0.9], random.normal(size=rows)),
        "daily cycle with Gaussian noise": random.normal(50 + 10 * cycle, 1),
        "cycle of 24 rows with Gaussian noise": random.normal(
            10 * np.sin(np.arange(rows) * np.pi / 12), 0.5
        ),
        "daily cycle of counts": random.poisson(30 + 25 * cycle),
    }


def noise_table():
    time, counts = 1.7e9 + 300.0 * np.arange(NOISE_TRAINING + NOISE_ROWS), {}
    for seed in NOISE_SEEDS:
        for name, values in noises(np.random.default_rng(seed), time).items():
            train = Series({"y": values[:NOISE_TRAINING]}, time[:NOISE_TRAINING])
            steps = fit(SPEC, train).stream().run(values[NOISE_TRAINING:], time[NOISE_TRAINING:])
            counts.setdefault(name, []).append(len(nab.onsets(steps.alert)) * 1e4 / NOISE_ROWS)
    rows = [(name, f"{np.mean(c):.2f}", f"{max(c):.1f}") for name, c in counts.items()]
    return table(("alerts in 10,000 steps", "mean", "worst seed"), rows)


def geometric(values):
    return np.exp(np.mean(np.log(values)))


def halves(title, results, figures, names=("tuning half", "other half")):
    """A table of figures over (tuning, result) pairs: for each half, and for all."""
    parts = [
        np.array([result for tuning, result in results if tuning in wanted])
        for wanted in ([True], [False], [True, False])
    ]
    rows = [(name, *(figure(part) for part in parts)) for name, figure in figures.items()]
    return table((title, *names, "all"), rows)


def forecast_tables(folder):
    bands, days = [], []
    for metric in data.metrics(folder):
        model = fit(SPEC, metric.train)
        bands.append((metric.tuning, band(metric, model)))
        if is_seasonal(metric, model.step_seconds):
            days.append((metric.tuning, day_ahead(metric, model)))
    band_figures = {
        "lowest coverage": lambda r: f"{r[:, 0].min():.1%}",
        "mean coverage": lambda r: f"{r[:, 0].mean():.1%}",
        "interval score over rolling quantiles'": lambda r: f"{geometric(r[:, 1]):.3f}",
        "series with the better score": lambda r: f"{(r[:, 1] < 1).sum()} of {len(r)}",
    }
    day_figures = {
        "series": lambda r: str(len(r)),
        "MAE over seasonal-naive's": lambda r: f"{geometric(r[:, 0]):.3f}",
        "the same, last two hours alone": lambda r: f"{geometric(r[:, 1]):.3f}",
        "worst series": lambda r: f"{r[:, 0].max():.3f}",
        "mean coverage of the 99% band": lambda r: f"{r[:, 2].mean():.1%}",
        "lowest coverage": lambda r: f"{r[:, 2].min():.1%}",
    }
    return f"{halves('99% band', bands, band_figures)}\n\n{halves('day ahead', days, day_figures)}"


def nab_table(folder):
    results = [(fitted, nab_tally(file)) for fitted, file in data.nab_for_alerts(folder)]
    figures = {
        "standard score": lambda r: f"{nab.standard_score(r.sum(axis=0)):.1f}",
        "windows hit": lambda r: f"{r[:, 2].sum():.0f} of {r[:, 1].sum():.0f}",
        "false alarms": lambda r: f"{r[:, 3].sum():.0f}",
    }
    return halves("NAB", results, figures, FIT_PARTS)


def labelled_tally(one):
    names = [f"y{j}" for j in range(one.values.shape[1])]
    before, after = (None, None) if one.time is None else np.split(one.time, [one.split])
    training = Series(dict(zip(names, one.values[: one.split].T, strict=True)), before)
    alert = fit(Spec(targets=names), training).stream().run(one.values[one.split :], after).alert
    tally = labelled.row_tally if one.time is None else labelled.event_tally
    return tally(alert, one.label[one.split :])


def labelled_tables(folder):
    figures = {
        "F1": lambda r: f"{labelled.f1(r.sum(axis=0)):.3f}",
        "caught": lambda r: f"{r[:, 1].sum()} of {r[:, 0].sum()}",
        "healthy rows in alert": lambda r: f"{r[:, 3].sum() / r[:, 4].sum():.1%}",
    }
    tables = []
    for source in ("wsd", "aiops", "skab"):
        results = [(one.fitted, labelled_tally(one)) for one in labelled.recordings(folder, source)]
        tables.append(halves(source, results, figures, FIT_PARTS))
    return "\n\n".join(tables)


PARTS = {
    "forecasts": forecast_tables,
    "labelled": labelled_tables,
    "nab": nab_table,
    "noise": lambda _: noise_table(),
}


def report(data_dir: Path, parts=tuple(PARTS)) -> str:
    """Markdown tables."""
    return "\n\n".join(PARTS[part](data_dir) for part in parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=PARTS)
    arguments = parser.parse_args()
    print(report(arguments.data, [arguments.only] if arguments.only else PARTS))
