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


@pytest.mark.parametrize(("seed", "trained"), [(0, 4000), (1, 0)])
def test_a_model_that_keeps_no_rows_goes_by_its_last(seed, trained):
    whole = model()
    bare = Model(whole.network, whole.stream().state, whole.report.model_dump_json())
    assert (
        backtest(bare, Series({"y": host(seed, 0.05 + seed)}, TIME)).report.trained_rows == trained
    )


def test_the_verdict_on_training_rows_is_that_of_the_held_out_ones():
    walk = np.cumsum(np.random.default_rng(3).normal(size=150))
    values = np.append(host(0)[:450], host(0)[449] + walk)
    flattered = train(values, TIME[:600])
    report = backtest(flattered, Series({"y": values}, TIME[:600])).report
    own, held_out = report.targets["y"], flattered.report.validation["y"]
    assert own.mae < 0.9 * own.last_value_mae
    assert held_out.mae > held_out.last_value_mae
    assert (report.helps, report.validation) == (False, {"y": held_out})
