import json

import numpy as np
import pytest

from adesn.core import DataError, Series, Spec, StreamOptions, backtest, fit
from tests.core.metrics import DAY, clock, cycle, noise, train

VALUES, TIME = cycle(3000), clock(3000)


@pytest.fixture(scope="module")
def model():
    return train(VALUES[:2000])


def later(values=VALUES):
    return Series({"y": values[2000:]}, TIME[2000:])


def test_a_backtest_is_what_a_stream_would_have_said(model):
    outcome = backtest(model, later())
    stream, columns = model.stream(), outcome.series.values
    first, steps = stream.latest(), stream.run(VALUES[2000:], TIME[2000:])
    np.testing.assert_array_equal(columns["y:forecast"], np.append(first.value, steps.value[:-1]))
    np.testing.assert_array_equal(columns["y:upper"][1:], steps.upper[:-1, 0])
    np.testing.assert_array_equal(columns["anomaly_score"], steps.anomaly_score)
    assert (outcome.report.start, outcome.report.trained_rows) == ("trained", 0)


def test_errors_stand_beside_the_naive_ones(model):
    outcome, y = backtest(model, later()), VALUES[2000:]
    result = outcome.report.targets["y"]
    assert result.mae == pytest.approx(np.abs(y - outcome.series.values["y:forecast"])[1:].mean())
    assert result.last_value_mae == pytest.approx(np.abs(np.diff(y)).mean())
    assert result.seasonal_mae == pytest.approx(np.abs(y[DAY:] - y[:-DAY]).mean())
    assert 0.975 < result.coverage < 1
    assert outcome.report.helps
    assert "ADESN helps with 'y'" in outcome.report.verdict


def test_the_seasonal_forecast_goes_by_time_across_gaps(model):
    kept = np.r_[2000:2300, 2370:3000]
    report = backtest(model, Series({"y": VALUES[kept]}, TIME[kept])).report
    assert report.targets["y"].seasonal_mae == pytest.approx(1.13, abs=0.1)


def test_it_says_when_the_model_does_not_help():
    walk = (noise(3000) - 50).cumsum()
    report = backtest(train(walk[:2000]), later(walk)).report
    assert not report.helps
    assert "does not help" in report.verdict


def test_training_rows_are_named_and_kept_out_of_the_verdict(model):
    whole = backtest(model, Series({"y": VALUES}, TIME)).report
    assert (whole.start, whole.rows, whole.trained_rows) == ("cold", 3000, 2000)
    assert whole.unseen["y"].rows == 1000
    assert "leave out 2000 rows" in whole.verdict
    seen = backtest(model, Series({"y": VALUES[:2000]}, TIME[:2000])).report
    assert seen.unseen is None
    assert "trained on these rows" in seen.verdict
    assert backtest(model, Series({"y": VALUES}, TIME), "trained").report.rows == 1000


def test_incidents_are_listed_and_follow_the_options(model):
    values = VALUES.copy()
    values[2500:2510] += 20
    [incident] = backtest(model, later(values)).report.incidents
    assert (incident.first_row, incident.start) == (500, TIME[2500])
    assert incident.end == TIME[2000 + incident.last_row] >= TIME[2509]
    assert "above" in incident.reason
    assert incident.peak_score > 4
    down = backtest(model, later(values), options=StreamOptions(direction="down"))
    assert down.report.incident_count == 0


@pytest.mark.parametrize("values", [[1, 2], [1e308, np.nan, -1e308, 0], [5.0] * 100])
def test_odd_series_give_a_report_that_is_plain_json(model, values):
    report = backtest(model, Series({"y": np.array(values, float)})).report
    assert json.loads(json.dumps(report.model_dump(), allow_nan=False))["rows"] == len(values)


def test_nothing_new_to_replay_is_refused(model):
    with pytest.raises(DataError, match="after the training data"):
        backtest(model, Series({"y": VALUES[:2000]}, TIME[:2000]), "trained")


def test_a_target_named_alert_keeps_its_column():
    series = Series({"alert": noise(200)})
    columns = backtest(fit(Spec(targets=["alert"]), series), series).series.values
    np.testing.assert_array_equal(columns["alert"], noise(200))
    assert set(columns["alert:row"]) <= {0, 1}


def test_progress_rises_to_1(model):
    shares = []
    backtest(model, Series({"y": cycle(40_000)}), progress=shares.append)
    assert len(shares) > 1
    assert shares == sorted(shares)
    assert shares[-1] == 1
