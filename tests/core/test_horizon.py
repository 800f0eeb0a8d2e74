import numpy as np
import pytest

from adesn.core import (
    MAX_HORIZON,
    AdesnError,
    DataError,
    FormatError,
    Model,
    Series,
    Spec,
    StreamOptions,
    fit,
    fit_each,
)
from tests.core.metrics import DAY, STEP, clock, cycle, noise, train


@pytest.fixture(scope="module")
def daily():
    return train(cycle(3000))


@pytest.fixture(scope="module")
def plant():
    """y answers u one row later, and the model sees u alone."""
    u = np.random.default_rng(0).uniform(size=1500)
    y = np.r_[0, 3 * u[:-1]]
    return fit(Spec(inputs=["u"], targets=["y"]), Series({"u": u, "y": y}))


def trials(stream, values, horizon, every=97):
    """Errors [origins, horizon] of forecasts along a series, and whether their bands held."""
    errors, inside = [], []
    for at in range(0, len(values) - horizon, every):
        ahead, actual = stream.forecast(horizon), values[at : at + horizon]
        errors.append(actual - ahead.value[:, 0])
        inside.append((ahead.lower[:, 0] <= actual) & (actual <= ahead.upper[:, 0]))
        stream.run(values[at : at + every])
    return np.array(errors), np.array(inside)


def test_a_forecast_starts_at_the_standing_prediction_and_moves_nothing(daily):
    stream = daily.stream()
    before, now, ahead = stream.dump(), stream.latest(), stream.forecast(50)
    assert stream.dump() == before
    assert [ahead.value[0], ahead.lower[0], ahead.upper[0]] == [now.value, now.lower, now.upper]
    assert ahead.time.tolist() == clock(3050)[3000:].tolist()


@pytest.mark.parametrize("horizon", [1, 2, 30])
def test_a_short_forecast_is_the_start_of_a_long_one(daily, horizon):
    short, long = daily.stream().forecast(horizon), daily.stream().forecast(500)
    np.testing.assert_allclose(short.value, long.value[:horizon], rtol=1e-12)
    np.testing.assert_allclose(short.upper, long.upper[:horizon], rtol=1e-12)


def test_a_day_ahead_beats_repeating_yesterday(daily):
    errors, _ = trials(daily.stream(), cycle(7000)[3000:], DAY)
    yesterday = 2 / np.sqrt(np.pi)  # the mean distance between two draws of the noise
    assert np.abs(errors[:, -24:]).mean() < 0.85 * yesterday


def test_a_fleets_model_forecasts_a_day_ahead_too():
    [model] = fit_each(Spec(targets=["y"]), [Series({"y": cycle(1500)}, clock(1500))])
    errors, inside = trials(model.stream(), cycle(4000)[1500:], DAY)
    assert np.abs(errors).mean() < 1.1
    assert inside.mean() > 0.97


@pytest.mark.parametrize(("coverage", "low", "high"), [(0.8, 0.75, 0.94), (0.99, 0.975, 1)])
@pytest.mark.parametrize("shape", ["noise", "cycle", "walk"])
def test_bands_hold_at_every_lead(shape, coverage, low, high):
    values = cycle(20_000) if shape == "cycle" else noise(20_000)
    if shape == "walk":
        values = (values - 50).cumsum()
    stream = train(values[:4000]).stream(options=StreamOptions(coverage=coverage))
    _, inside = trials(stream, values[4000:], 200)
    for leads in (slice(1, 10), slice(10, 50), slice(50, 200)):
        assert low <= inside[:, leads].mean() <= high


@pytest.mark.parametrize("profile", ["auto", "paper"])
@pytest.mark.parametrize("seed", range(3))
def test_values_do_not_run_away(profile, seed):
    values = np.random.default_rng(seed).normal(size=400).cumsum() ** 2
    ahead = train(values, timed=False, profile=profile).stream().forecast(MAX_HORIZON)
    assert np.abs(ahead.value).max() < abs(ahead.value[0, 0]) + 30 * values.max()
    assert ((ahead.lower <= ahead.value) & (ahead.value <= ahead.upper)).all()


def test_the_longest_forecast_of_a_cycle_is_still_the_cycle(daily):
    ahead = daily.stream().forecast(MAX_HORIZON)
    assert np.abs(ahead.value[:, 0] - cycle(3000 + MAX_HORIZON)[3000:]).mean() < 1.2


def test_an_oscillation_without_times_is_continued():
    values = np.sin(np.arange(1700) / 5.3) + 0.02 * (noise(1700) - 50)
    ahead = train(values[:1500], timed=False).stream().forecast(200)
    assert np.abs(ahead.value[:, 0] - values[1500:]).mean() < 0.15
    assert np.isnan(ahead.time).all()


@pytest.mark.parametrize("rows", [60, 400])
def test_a_forecast_follows_a_level_shift(daily, rows):
    values = cycle(3000 + rows + DAY) + 100
    stream = daily.stream()
    stream.run(values[3000:-DAY])
    assert np.abs(stream.forecast(DAY).value[:, 0] - values[-DAY:]).mean() < 10


def test_faults_in_training_do_not_widen_the_band():
    values = cycle(1152)
    values[700:704] += 30
    values[1000:1003] += 40
    ahead = train(values).stream().forecast(DAY)
    assert (ahead.upper - ahead.lower).max() < 15


def test_in_a_spike_the_band_allows_for_a_return(daily):
    values, stream = cycle(3003 + DAY), daily.stream()
    stream.run(values[3000:3003] + 60)
    assert (stream.forecast(DAY).lower[12:, 0] < values[3015:]).mean() > 0.95


@pytest.mark.parametrize("shape", [noise, cycle])
def test_a_trend_is_carried_on(shape):
    values = shape(4000) + 0.05 * np.arange(4000)
    ahead = train(values[:3000]).stream().forecast(1000)
    assert np.abs(ahead.value[:, 0] - values[3000:])[-DAY:].mean() < 5


@pytest.mark.parametrize("begins", [0, 2000], ids=["in training", "after training"])
def test_a_filling_disk_is_given_its_time(begins):
    values = 0.1 * noise(3000) + 0.02 * np.maximum(np.arange(3000) - begins, 0)
    stream = train(values[:2000]).stream()
    stream.run(values[2000:])
    crossing = stream.forecast(2000).crossing("y", values[-1] + 10)
    assert crossing.direction == "up"
    assert crossing.forecast.step == pytest.approx(500, rel=0.15)
    assert crossing.band.step < crossing.forecast.step
    assert crossing.forecast.time == stream.last_time + STEP * crossing.forecast.step


def test_a_crossing_may_be_downward_or_never_come(daily):
    ahead = daily.stream().forecast(DAY)
    down, never = ahead.crossing("y", 45), ahead.crossing("y", 100)
    assert down.direction == "down"
    assert down.forecast.step == pytest.approx(48, abs=6)
    assert (never.direction, never.forecast, never.band) == ("up", None, None)
    with pytest.raises(AdesnError, match="not a target"):
        ahead.crossing("z", 1)


def test_the_valid_range_bounds_values_and_bands(daily):
    ahead = daily.stream(options=StreamOptions(valid_min=45, valid_max=58)).forecast(DAY)
    assert (ahead.lower.min(), ahead.upper.max()) == (45, 58)


@pytest.mark.parametrize("rows", [30, 31, 100])
def test_little_or_flat_data_and_an_empty_stream_still_forecast(rows):
    for values in (noise(rows), np.full(rows, 50.0)):
        for start in ("trained", "cold"):
            ahead = train(values).stream(start).forecast(300)
            assert np.abs(ahead.value - 50).max() < 5
            assert np.isfinite([ahead.lower, ahead.upper]).all()


def test_outside_inputs_drive_the_forecast(plant):
    u = np.linspace(0.1, 0.9, 49)
    np.testing.assert_allclose(plant.stream().forecast(50, {"u": u}).value[1:, 0], 3 * u, atol=0.05)


@pytest.mark.parametrize(
    ("horizon", "future", "message"),
    [
        (5, None, "next 4 values of the input 'u'"),
        (5, {"u": [1, 2]}, "2 were given"),
        (2, {"u": [1], "y": [1]}, "'y' takes no future values"),
        (2, {"u": [np.inf]}, "infinite"),
    ],
)
def test_bad_future_values_are_named(plant, horizon, future, message):
    with pytest.raises(DataError, match=message):
        plant.stream().forecast(horizon, future)


@pytest.mark.parametrize("horizon", [0, MAX_HORIZON + 1])
def test_the_horizon_is_limited(daily, horizon):
    with pytest.raises(AdesnError, match="horizon"):
        daily.stream().forecast(horizon)


def test_an_exported_model_forecasts_the_same(daily):
    copy = Model.from_export(daily.export())
    np.testing.assert_array_equal(
        copy.stream().forecast(99).upper, daily.stream().forecast(99).upper
    )


@pytest.mark.parametrize("name", ["leads", "weights", "errors", "quantiles", "gaps", "noise"])
@pytest.mark.parametrize("damage", [np.negative, lambda a: a * np.nan, lambda a: a[..., 1:]])
def test_a_damaged_calibration_is_refused(daily, name, damage):
    copy = Model.from_export(daily.export())
    copy.calibration[name] = damage(copy.calibration[name])
    with pytest.raises(FormatError, match="damaged"):
        Model.from_export(copy.export())
