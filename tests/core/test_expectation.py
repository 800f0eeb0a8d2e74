"""The expectation follows trend, day and week, and faults do not spoil it."""

import numpy as np
import pytest

from adesn.core import Series, Spec, fit, time_to_threshold
from adesn.core.detect.lifecycle import SECTIONS
from tests.core.metrics import MINUTES, MONDAY, incidents, noise, pages, traffic, watch, watched


def share_missed(steps, values, rows):
    return np.mean(np.abs(steps.expected[rows, 0] / values[rows] - 1))


@pytest.mark.parametrize("step", [15, 60, 300, 3600])
def test_day_and_week_are_learnt_at_any_step_from_a_model_of_120_rows(step):
    values, time = traffic(21, step, weekend=0.5)
    steps, day = watched(values, time, 120), 86400 // step
    assert share_missed(steps, values, slice(16 * day, 17 * day)) < 0.05
    assert share_missed(steps, values, slice(19 * day, 21 * day)) < 0.07
    assert not steps.alert[14 * day :].any()


def test_the_alert_holds_about_5_kb_a_target():
    state = watch(*traffic(1, 15), 120).state
    assert sum(state[name].nbytes for name in SECTIONS) < 6200


def test_it_does_not_chase_a_fault():
    values, time = traffic(5)
    healthy, outage = values.copy(), slice(4 * MINUTES + 540, 4 * MINUTES + 900)
    values[outage] = 0
    assert share_missed(watched(values, time, 3 * MINUTES), healthy, outage) < 0.05


@pytest.mark.parametrize("day", [0, 1, 2])
def test_an_outage_in_training_is_not_expected_again(day):
    values, time = traffic(11, weekend=1)
    values[day * MINUTES + 600 : day * MINUTES + 780] = 0
    steps = watched(values, time, 3 * MINUTES)
    assert incidents(steps) == []
    for later in (3, day + 7):
        assert (
            share_missed(steps, values, slice(later * MINUTES + 600, later * MINUTES + 780)) < 0.06
        )


def test_training_that_ends_in_an_outage_starts_in_it_and_recovers():
    values, time = traffic(5)
    end = 3 * MINUTES + 720
    values[end - 200 : end + 60] = 0
    [(first, last)] = incidents(watched(values, time, end))
    assert first == end
    assert end + 60 <= last <= end + 80


def test_a_new_model_keeps_the_week():
    values, time = traffic(21, 300, weekend=0.5)
    old, now = watch(values, time, 120), 18 * 288
    old.run(values[120:now], time[120:now])
    recent = slice(now - 500, now)
    model = fit(Spec(targets=["y"]), Series({"y": values[recent]}, time[recent]))
    new = model.take_over(old, values[recent], time[recent])
    later = values[now:], time[now:]
    assert new.run(*later).expected == pytest.approx(old.run(*later).expected, rel=0.01)


def test_healthy_growth_with_lower_weekends_is_quiet():
    day = np.arange(1000)
    values = 100 * 1.004**day * np.where(day % 7 >= 5, 0.8, 1) * noise(1000) / 50
    steps = watched(values, MONDAY + 86400.0 * day, 600)
    assert incidents(steps) == []
    assert share_missed(steps, values, slice(600, None)) < 0.04


def disk(days, scatter=0.01):
    """It grows slowly, and logs are cleared each night."""
    rows = np.arange(days * MINUTES)
    values = 45 + 0.1 * rows / MINUTES + 1.5 * ((rows - 180) % MINUTES) / MINUTES
    return values + scatter * (noise(len(rows)) - 50), MONDAY + 60.0 * rows


def test_a_healthy_disk_is_quiet_and_one_that_fills_pages():
    values, time = disk(12)
    values[-720:] += np.linspace(0, 50, 720)
    steps = watched(values, time, 3 * MINUTES)
    [(first, _)] = incidents(steps)
    assert len(values) - 720 < first < len(values) - 660
    assert pages(steps) == [(first, len(values))]


def test_muted_rows_alert_but_teach_nothing():
    values, time = traffic(8, weekend=1)
    stream = watch(values, time, 3 * MINUTES)
    muted, later = slice(3 * MINUTES, 6 * MINUTES), slice(6 * MINUTES, None)
    assert stream.run(3 * values[muted], time[muted], muted=True).alert.all()
    steps = stream.run(values[later], time[later])
    assert not steps.alert[20:].any()
    assert share_missed(steps, values[later], slice(None)) < 0.04


@pytest.mark.parametrize("scatter", [0.01, 0.2])
def test_the_time_until_a_disk_is_full_is_known_an_hour_into_the_fill(scatter):
    values, time = disk(5, scatter)
    start = 4 * MINUTES + 480
    values[start : start + 720] += np.linspace(0, 100 - values[start + 720], 720)
    stream = watch(values, time, start)
    assert time_to_threshold([stream], 100).earliest[0] > 14 * 86400
    for row in range(start, start + 660, 60):
        stream.run(values[row : row + 60], time[row : row + 60])
        [seconds], [earliest], [latest] = time_to_threshold([stream], 100)
        left = 60 * (start + 720 - row - 60)
        assert seconds == pytest.approx(left, rel=0.2)
        assert earliest <= left <= latest


def test_a_threshold_is_passed_never_reached_or_reached_at_the_long_run_pace():
    values, time = disk(6)
    streams = [watch(values, time, len(values))] * 2
    assert time_to_threshold(streams, [40, 56.9]).seconds == pytest.approx([0, 100 * 86400], 0.2)
    assert time_to_threshold(streams, [40, 50], "down").seconds.tolist() == [np.inf, 0]
    assert np.isnan(time_to_threshold([streams[0].model.stream("cold")], 50)).all()
