from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from adesn.core import REASONS, Series, Spec, StreamOptions, fit
from adesn.core.detect.lifecycle import SECTIONS
from adesn.core.state.fields import flatten
from tests.core.cases import predictions
from tests.core.metrics import DAY, clock, cycle, incidents, noise, replay, starts, train

shapes = pytest.mark.parametrize("shape", [noise, cycle])


def reason_at(steps, row):
    return REASONS[steps.reason[row]]


def test_the_score_is_0_at_the_forecast_and_1_at_either_edge():
    stream = train(noise(500)).stream()
    now = stream.latest()
    value, lower, upper = now.value[0, 0], now.lower[0, 0], now.upper[0, 0]
    sent = [value, lower, upper, value + 3 * (upper - value)]
    assert [stream.copy().step(x).anomaly_score for x in sent] == pytest.approx([0, 1, 1, 3])
    assert stream.step(np.nan).anomaly_score is None


@shapes
@pytest.mark.parametrize("rows", [60, 200, 400, 1500])
@pytest.mark.parametrize(("size", "word"), [(12, "above"), (-12, "below")])
def test_an_obvious_anomaly_alerts_on_the_first_row_after_training(shape, rows, size, word):
    values = shape(rows + 1)
    values[-1] += size
    assert word in (reason_at(replay(values, rows), 0) or "")


@shapes
@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("length", [1, 10, 60])
def test_an_alert_lasts_as_long_as_its_incident(shape, timed, length):
    values = shape(2600)
    values[2100 : 2100 + length] += 15
    [(first, end)] = incidents(replay(values, 2000, timed))
    assert first == 100
    assert 0 <= end - (100 + length) <= 15


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("period", [24, 50, 73.3])
def test_an_incident_is_followed_on_a_cycle_that_is_not_the_day(timed, period):
    values = noise(1400) + 20 * np.sin(2 * np.pi * np.arange(1400) / period)
    values[1100:1130] += 15
    [(first, end)] = incidents(replay(values, 1000, timed))
    assert first == 100
    assert 130 <= end <= 145


@shapes
@pytest.mark.parametrize("first_spike", [12, 1000, 1e300])
@pytest.mark.parametrize("pause", [15, 200])
def test_a_second_incident_soon_after_a_spike_is_caught(shape, first_spike, pause):
    values = shape(2800)
    values[2100] += first_spike
    values[2100 + pause] += 12
    assert starts(replay(values, 2000)) == [100, 100 + pause]


@shapes
def test_a_spike_in_training_does_not_hide_a_smaller_one(shape):
    values = shape(2200)
    values[[1200, 2100]] += 500, 12
    assert starts(replay(values, 2000)) == [100]


def test_a_spike_that_comes_every_day_is_normal():
    values = noise(6000)
    values[100::288] += 40
    assert starts(replay(values, 3000)) == []


@pytest.mark.parametrize("level", [0.0, 7.5, 1e12])
def test_flat_is_quiet_and_its_first_move_is_noticed(level):
    values = np.full(6000, level)
    values[5000] += 1 if level < 1e6 else 1e4
    assert starts(replay(values, 300)) == [4700]


@shapes
@pytest.mark.parametrize("size", [15, -15, 1e6])
def test_a_level_shift_alerts_once_and_the_next_spike_is_caught(shape, size):
    values = shape(6000)
    values[2100:] += size
    values[5000] += 16
    [(first, end), (second, _)] = incidents(replay(values, 2000))
    assert (first, second) == (100, 3000)
    assert end - first == DAY


def test_a_small_lasting_shift_is_noticed():
    values = noise(2400)
    values[2100:] += 4
    steps = replay(values, 2000)
    assert 100 <= starts(steps)[0] < 170
    assert "above" in reason_at(steps, starts(steps)[0])


def test_a_noisier_series_alerts_and_becomes_normal():
    values = noise(6000)
    values[2100:] = 50 + 10 * (values[2100:] - 50)
    steps = replay(values, 2000)
    assert 100 <= starts(steps)[0] < 110
    assert len(starts(steps)) <= 2
    assert not steps.alert[500:].any()


def test_a_series_that_has_calmed_down_is_judged_by_its_new_noise():
    values = noise(7000)
    values[2000:] = 50 + 0.1 * (values[2000:] - 50)
    values[6500] += 3
    assert starts(replay(values, 2000))[-1] == 4500


def test_a_series_that_runs_away_stays_in_alert():
    values = noise(300)
    values[200:] += 200 * 1.2 ** np.arange(100)
    assert incidents(replay(values, 50)) == [(150, 250)]


def test_a_short_cycle_is_quiet_after_a_short_training():
    waves = [noise(500, seed) + 20 * np.sin(np.arange(500) * np.pi / 12) for seed in range(10)]
    assert sum(len(starts(replay(values, 200))) for values in waves) <= 1


def test_a_steady_trend_is_quiet():
    assert starts(replay(noise(8000) + 0.05 * np.arange(8000), 2000)) == []


@pytest.mark.parametrize("seed", range(6))
def test_a_stuck_sensor_alerts(seed):
    values = noise(2400, seed)
    values[2100 + 5 * seed :] = 50
    steps = replay(values, 2000)
    [(first, _)] = incidents(steps)
    assert 100 < first < 250
    assert "stopped moving" in reason_at(steps, first)


def test_a_daily_peak_that_does_not_come_alerts():
    values = cycle(3200)
    values[2880:3024] = noise(144, seed=1)
    assert 880 <= starts(replay(values, 2000))[0] < 880 + 72


@shapes
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [100, 500, 900]),
        ({"direction": "up"}, [100, 900]),
        ({"direction": "down"}, [500]),
        ({"min_deviation": 25}, [900]),
        ({"min_deviation": 25, "direction": "down"}, []),
        ({"sensitivity": 0.25}, [900]),
    ],
)
def test_options_choose_among_incidents(shape, options, expected):
    values = shape(3200)
    values[[2100, 2500, 2900]] += 12, -12, 60
    assert starts(replay(values, 2000, **options)) == expected


def test_a_higher_sensitivity_catches_a_smaller_spike():
    values = noise(2101)
    values[2100] = 53.8
    assert not replay(values, 2000).alert[100]
    assert replay(values, 2000, sensitivity=3).alert[100]


def test_a_value_outside_the_valid_range_alerts_whatever_the_other_options():
    values = np.minimum(noise(1100), 51)
    values[1050] = 51.1
    steps = replay(values, 1000, valid_max=51, direction="down", min_deviation=10)
    assert incidents(steps) == [(50, 51)]
    assert "valid range" in reason_at(steps, 50)
    assert steps.upper.max() <= 51


def test_missing_values_neither_end_an_incident_nor_start_one():
    values = cycle(3000)
    values[2100:2130] += 15
    values[2105:2120] = values[2400:2480] = np.nan
    [(first, end)] = incidents(replay(values, 2000))
    assert first == 100
    assert end >= 130


@shapes
def test_a_spike_right_after_missing_values_is_caught(shape):
    values = shape(2200)
    values[2095:2100] = np.nan
    values[2100] -= 12
    assert starts(replay(values, 2000)) == [100]


def test_a_long_gap_in_a_cycle_is_no_incident():
    values, time = cycle(6000), clock(6000)
    kept = np.r_[2000:2380, 4540:6000]  # from a crest to a trough
    assert starts(train(values[:2000]).stream().run(values[kept], time[kept])) == []


@pytest.mark.parametrize("step", [300, 3600])
@pytest.mark.parametrize("change", ["2024-03-31", "2024-10-27"])
def test_clock_changes_cause_no_alerts(step, change):
    zone = ZoneInfo("Europe/Berlin")
    day = datetime.fromisoformat(change).replace(tzinfo=zone).timestamp()
    time = np.arange(day - 21 * 86400, day + 7 * 86400, step)
    local = [datetime.fromtimestamp(t, zone) for t in time]
    hours = np.array([t.hour + t.minute / 60 for t in local])
    values = noise(len(time)) + 30 * ((hours >= 9) & (hours < 17)) + 10 * np.sin(hours / 12 * np.pi)
    split = 19 * 86400 // step
    spec = Spec(targets=["y"], timezone="Europe/Berlin")
    stream = fit(spec, Series({"y": values[:split]}, time[:split])).stream()
    assert starts(stream.run(values[split:], time[split:])) == []


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, n: random.normal(size=n),
        lambda random, n: random.standard_t(3, n),
        lambda random, n: random.poisson(3, n),
        lambda random, n: cycle(n, seed=5),
    ],
    ids=["gaussian", "heavy-tailed", "counts", "cycle"],
)
def test_noise_alerts_at_most_once_in_10000_steps(draw):
    values = draw(np.random.default_rng(5), 102_000).astype(float)
    assert len(starts(replay(values, 2000))) <= 10


def test_a_cold_stream_is_silent_until_ready_and_alert_soon_after():
    values = noise(100, seed=1)
    values[[20, 90]] += 30
    assert starts(train(noise(1000)).stream("cold").run(values)) == [90]


def test_each_target_has_its_own_alert():
    a, b = noise(1200), 1000 * noise(1200, seed=1)
    a[1050] += 12
    b[1150] -= 12_000
    model = fit(Spec(targets=["a", "b"]), Series({"a": a[:1000], "b": b[:1000]}))
    assert starts(model.stream().run(np.column_stack([a, b])[1000:])) == [50, 150]


def test_a_new_model_takes_over_an_open_incident_and_raises_none():
    values, time = cycle(4000), clock(4000)
    values[2990:3020] += 15
    old = train(values[:1000]).stream(options=StreamOptions())
    old.run(values[1000:3000])
    new = train(values[:2800]).take_over(old, values[2700:3000], time[2700:3000])
    [(first, end)] = incidents(new.run(values[3000:]))
    assert first == 0
    assert 20 <= end <= 35


@pytest.mark.parametrize("seed", range(5))
def test_any_finite_values_leave_the_state_finite(seed):
    random = np.random.default_rng(seed)
    pool = [0.0, 1.0, -1e308, 1e308, 5e-324, 1e-200, 1e50, np.nan]
    values = np.repeat(random.choice(pool, 300), random.geometric(0.02, 300))
    stream = train(cycle(700)).stream("cold" if seed % 2 else "trained")
    steps = stream.run(values)
    assert np.isfinite(predictions(steps)).all()
    assert not np.isinf(steps.anomaly_score).any()
    for name, field in flatten(
        {name: stream.state[name] for name in ("band", "baseline", *SECTIONS)}
    ).items():
        assert np.isfinite(field).all(), name
    ahead = stream.forecast(500)
    assert np.isfinite([ahead.lower, ahead.value, ahead.upper]).all()
