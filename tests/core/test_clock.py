"""Time axes as they really are."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from adesn.core import Series, Spec, fit
from adesn.core.state.clock import from_wall_clock, infer_clock, to_local, zone_table
from adesn.core.training.periods import find_periods
from tests.core.cases import START, STEP, columns, forecasts, mae, model_of, same, trained

PARIS = ZoneInfo("Europe/Paris")


def dates(*texts):
    return np.array(texts, "datetime64[s]").astype(float)


@pytest.mark.parametrize("step", [0.1, 15.0, 300.0, 86400.0, 7 * 86400.0, 30 * 86400.0])
@pytest.mark.parametrize("jitter", [0, 0.05])
def test_the_step_is_found_through_jitter_and_gaps(step, jitter):
    random = np.random.default_rng(0)
    places = np.flatnonzero(random.random(600) < 0.8)
    times = START + step * (
        places + random.uniform(-1, 1, len(places)) * jitter * min(1, 1e5 / step)
    )
    assert infer_clock([times], zone_table("UTC"), None)[:2] == (step, 0)


def test_order_and_repeats_do_not_change_the_model():
    y, times = columns(300)["a"], START + STEP * np.arange(300)
    order = np.random.default_rng(0).permutation(300)
    messy = trained(np.r_[y[order], y[:9] + 5, 0], np.r_[times[order], times[:9], np.nan], eta=[0])
    assert messy.stream().dump() == trained(y, times, eta=[0]).stream().dump()
    assert "10 rows were left out" in messy.report.notes[0]


@pytest.mark.parametrize("targets", [["a"], ["b"], ["a", "b"], ["c", "a", "b"]])
@pytest.mark.parametrize("offsets", [(0, 7, 130), (0, 0, 0)])
def test_series_sampled_at_different_moments_keep_their_own_step(targets, offsets):
    made, times = columns(400), START + 300.0 * np.arange(400)
    table = {name: np.full((400, 3), np.nan) for name in made}
    for c, name in enumerate(made):
        table[name][:, c] = made[name]
    moments = (times[:, None] + offsets).ravel()
    spec = Spec(targets=targets, eta=[0], layers=2)
    staggered = fit(spec, Series({name: cells.ravel() for name, cells in table.items()}, moments))
    assert (staggered.step_seconds, staggered.report.rows) == (300, 400)
    for name, errors in fit(spec, Series(made, times)).report.validation.items():
        assert staggered.report.validation[name].mae == pytest.approx(errors.mae, rel=0.02)


def test_a_short_gap_equals_null_rows():
    model, y = model_of("metric"), columns(40)["a"]
    times = model.stream().last_time + STEP * np.arange(1, 41)
    y[10:15] = np.nan
    sent = ~np.isnan(y)
    assert same(
        model.stream().run(y[sent], times[sent]).table, model.stream().run(y, times).table[sent]
    )


def test_a_gap_of_centuries_is_bounded_work_and_keeps_the_season():
    hours = np.arange(24 * 21)
    y = 10.0 * (hours % 24 == 9) + 0.1 * np.random.default_rng(0).normal(size=len(hours))
    stream = trained(y, START + 3600.0 * hours).stream()
    age = stream.state["head"]["age"].item()
    steps = stream.run(y[5:29], START + 3600.0 * (hours[5:29] + 168 * 50_000))
    assert stream.state["head"]["age"] - age < 40
    assert np.argmax(steps.value[:, 0]) == 3


@pytest.mark.parametrize("change", ["2024-03-31", "2024-10-27"])
def test_seasons_follow_local_time_across_a_clock_change(change):
    times = dates(change) + 3600.0 * np.arange(-24 * 30, 24 * 3)
    busy = np.array([8 <= datetime.fromtimestamp(t, PARIS).hour < 17 for t in times])
    y = 10.0 * busy + 0.1 * np.random.default_rng(0).normal(size=len(times))
    model = trained(y[:-96], times[:-96], timezone="Europe/Paris")
    assert np.abs(forecasts(model, y[-96:], times[-96:]) - y[-96:]).max() < 2.5


@pytest.mark.parametrize("name", ["Europe/Paris", "Australia/Lord_Howe", "Asia/Kolkata"])
def test_offsets_equal_the_standard_librarys(name):
    times = np.random.default_rng(0).integers(0, 4e9, 2000).astype(float)
    offsets = [datetime.fromtimestamp(t, ZoneInfo(name)).utcoffset().total_seconds() for t in times]
    assert same(to_local(times, zone_table(name)) - times, offsets)


@pytest.mark.parametrize("step", [600.0, 3600.0])
@pytest.mark.parametrize("order", [1, -1])
def test_clock_readings_are_unfolded_in_the_repeated_hour(step, order):
    zone = zone_table("Europe/Paris")
    times = np.arange(*dates("2023-01-01", "2025-01-01"), step)[::order]
    assert same(from_wall_clock(to_local(times, zone), zone), times)


def test_days_keep_their_local_midnight():
    days = [datetime(2024, 1, 1) + timedelta(days=n) for n in range(120)]
    readings = np.array([day.replace(tzinfo=UTC).timestamp() for day in days])
    series = Series({"y": columns(80)["a"]}, readings[:80], wall_clock=True)
    stream = fit(Spec(targets=["y"], timezone="Europe/Paris", eta=[0]), series).stream()
    midnights = [day.replace(tzinfo=PARIS).timestamp() for day in days[80:]]
    assert same(stream.run(np.zeros(40)).time, midnights)


@pytest.mark.parametrize(("months", "day"), [(1, 0), (1, 14), (1, -1), (3, 0), (12, 0)])
def test_calendar_months(months, day):
    starts = np.datetime64("1890-01") + months * np.arange(160)
    times = (starts.astype("datetime64[D]") + day).astype("datetime64[s]").astype(float)
    y = 5.0 * (np.arange(160) * months % 12 == 6) + 0.1 * np.random.default_rng(0).normal(size=160)
    model = trained(y[:100], times[:100])
    assert same(model.stream().run(y[100:]).time, times[100:])
    assert mae(forecasts(model, y[100:], times[100:]) - y[100:]) < 0.2


@pytest.mark.parametrize("period", [7, 48, 100, 37.5])
def test_a_period_is_found_without_a_time_axis(period):
    y = np.sin(2 * np.pi * np.arange(3000) / period) + np.random.default_rng(0).normal(0, 0.4, 3000)
    assert find_periods(y)[0] == pytest.approx(period, abs=0.1)


def test_noise_and_random_walks_have_no_period():
    random = np.random.default_rng(0)
    assert not any(find_periods(random.normal(size=1000)) for _ in range(20))
    assert sum(bool(find_periods(random.normal(size=1000).cumsum())) for _ in range(40)) <= 4
