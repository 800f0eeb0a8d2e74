"""Gaps, wrong times, and backtests that must not flatter a model."""

from functools import cache

import numpy as np
import pytest

from adesn.core import Model, Series, Spec, backtest, fit

TIME = 1_700_000_000 + 60.0 * np.arange(6000)


def host(seed, noise=0.05):
    return (
        50 + 20 * np.sin(np.arange(6000) / 20) + np.random.default_rng(seed).normal(0, noise, 6000)
    )


def train(values, time=None):
    return fit(Spec(targets=["y"], layers=2, units=8), Series({"y": values}, time))


@cache
def model(timed=True):
    return train(host(0)[:4000], TIME[:4000] if timed else None)


def test_a_row_after_a_gap_is_reported_beside_what_it_was_judged_against():
    kept = np.flatnonzero(np.arange(6000) % 10)[3600:]
    result = backtest(model(), Series({"y": host(0)[kept]}, TIME[kept]))
    rows = result.series.values
    outside = (rows["y"] < rows["y:lower"]) | (rows["y"] > rows["y:upper"])
    assert outside.tolist() == (rows["anomaly_score"] > 1).tolist()
    assert result.report.targets["y"].coverage > 0.97


def test_a_row_far_ahead_hides_none_after_it():
    stream, values = model().stream(), host(0)
    stream.step(values[4000], TIME[4058])
    steps = stream.run(10 * values[4000:4055], TIME[4000:4055])
    assert steps.accepted.all()
    assert steps.alert[:5].any()
    assert not stream.step(50.0, TIME[4020]).accepted


def test_a_stray_last_row_in_training_hides_nothing():
    stray = train(host(0)[:4001], np.append(TIME[:4000], TIME[4000] + 86_400))
    assert "far later" in stray.report.notes[0]
    assert stray.stream().run(host(0)[4000:], TIME[4000:]).accepted.all()
    report = backtest(stray, Series({"y": host(0)[4000:]}, TIME[4000:])).report
    assert (report.start, report.rows, report.trained_rows) == ("trained", 2000, 0)


@pytest.mark.parametrize(
    ("values", "rows", "trained"),
    [
        (host(0), slice(None), 4000),
        (host(0).round(2), slice(1000, 5000), 3000),
        (host(0), np.flatnonzero(np.arange(6000) % 10), 3600),
        (host(1, noise=1), slice(None), 0),
        (host(1), slice(500, 2500), 0),
    ],
)
def test_training_rows_are_known_by_their_values(values, rows, trained):
    loaded = Model.from_export(model().export())
    assert backtest(loaded, Series({"y": values[rows]}, TIME[rows])).report.trained_rows == trained


@pytest.mark.parametrize(("seed", "first", "trained"), [(0, 0, 4000), (0, 1500, 2500), (1, 0, 0)])
def test_so_are_those_without_times(seed, first, trained):
    assert backtest(model(False), Series({"y": host(seed)[first:]})).report.trained_rows == trained


@pytest.mark.parametrize("shift", [0, 0.123, 3600, -3600, 10**7])
@pytest.mark.parametrize(
    "written",
    [np.asarray, np.float32, lambda y: y.round(1), lambda y: [float(f"{v:.4g}") for v in y]],
)
def test_other_times_and_fewer_digits_do_not_make_rows_unseen(shift, written):
    series = Series({"y": written(host(0)[:4000])}, TIME[:4000] + shift)
    report = backtest(model(), series).report
    assert (report.trained_rows, report.validation) == (4000, model().report.validation)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("rows", [550, 3500])
def test_each_stretch_is_judged_by_itself(timed, rows):
    values = np.append(host(1, noise=1)[:rows], host(0)[rows:4000])
    report = backtest(model(timed), Series({"y": values}, TIME[:4000] if timed else None)).report
    [(first, last)] = report.trained_spans
    assert (first, last) == (pytest.approx(rows, abs=4), 3999)
    assert report.validation is None
    assert report.unseen["y"].mae > 0.7


def spikes(seed):
    random = np.random.default_rng(seed)
    return random.integers(1, 9, 6000) * (random.random(6000) < 0.03)


@pytest.mark.parametrize("shared", [host(7), np.zeros(6000)])
@pytest.mark.parametrize("own", [host, spikes])
def test_a_target_that_two_hosts_share_does_not_make_them_one(shared, own):
    def series(seed):
        return Series({"shared": shared[:1500], "y": own(seed)[:1500]}, TIME[:1500])

    both = fit(Spec(targets=["shared", "y"], layers=2, units=8), series(0))
    both = Model.from_export(both.export())
    assert backtest(both, series(0)).report.trained_rows == 1500
    other = backtest(both, series(1)).report
    assert (other.trained_rows, other.doubtful_rows, other.validation) == (0, 0, None)


def test_a_pure_cycle_that_goes_on_is_unseen():
    values = np.tile(host(0)[:24], 50)
    report = backtest(train(values[:600], TIME[:600]), Series({"y": values[600:]}, TIME[600:1200]))
    assert (report.report.trained_rows, report.report.doubtful_rows) == (0, 0)


def bare(whole):
    return Model(whole.network, whole.stream().state, whole.report.model_dump_json())


@pytest.mark.parametrize(
    ("seed", "rows", "doubtful"), [(0, 6000, 4000), (0, 4000, 4000), (1, 3990, 3990), (1, 4000, 0)]
)
def test_a_model_that_keeps_no_rows_says_when_it_cannot_tell(seed, rows, doubtful):
    series = Series({"y": host(seed, 0.05 + seed)[:rows]}, TIME[:rows])
    report = backtest(bare(model()), series).report
    assert (report.trained_rows, report.doubtful_rows, report.validation) == (0, doubtful, None)
    assert ("cannot be told" in report.verdict) == (doubtful == rows)
    assert ("may have been trained on" in report.verdict) == (0 < doubtful < rows)


def test_the_verdict_on_training_rows_is_that_of_the_held_out_ones():
    walk = np.cumsum(np.random.default_rng(3).normal(size=150))
    values = np.append(host(0)[:450], host(0)[449] + walk)
    flattered = train(values, TIME[:600])
    report = backtest(flattered, Series({"y": values}, TIME[:600])).report
    own, held_out = report.targets["y"], flattered.report.validation["y"]
    assert own.mae < 0.9 * own.last_value_mae
    assert held_out.mae > held_out.last_value_mae
    assert (report.helps, report.validation) == (False, {"y": held_out})
    unsure = backtest(bare(flattered), Series({"y": values}, TIME[:600])).report
    assert (unsure.helps, unsure.validation) == (False, None)
    assert "may not help" in unsure.verdict
