import numpy as np
import pytest

from adesn.service.metrics.samples import STALE, Kind
from tests.parts.fleets import Fed

START = 60_000.0


def play(fed, events, live=True):
    """(time, value, member) in order of time, each arriving when it was taken."""
    for time, value, member in sorted(events):
        if live:
            fed.wait(time - fed.now)
        fed.send(time, value, member=member)
    return fed.wait().rows()


def pod(member, first, last, value, interval=15, stale=True):
    times = START + np.arange(60 * first + 7 * member % interval, 60 * last, interval)
    marker = [(times[-1] + interval, STALE, member)] * stale
    return [(time, value(time - times[0]), member) for time in times] + marker


@pytest.mark.parametrize("interval", [15, 60])
@pytest.mark.parametrize("stale", [True, False])
def test_a_sum_of_counters_is_level_across_resets_and_new_pods(interval, stale):
    events = [
        *pod(1, 0, 60, lambda age: 5 * (age % 1000) + 1e6 * (age < 1000), interval),
        *pod(2, 0, 30, lambda age: 1e7 + 3 * age, interval, stale),
        *pod(3, 30, 60, lambda age: 3 * age, interval),
    ]
    rows = play(Fed(Kind.COUNTER, START, aggregate="sum"), events)
    assert list(rows.values()) == pytest.approx([8] * len(rows))
    assert len(rows) >= 55


@pytest.mark.parametrize(("how", "expected"), [("sum", 9), ("mean", 3), ("max", 6)])
def test_gauges_that_come_a_member_at_a_time(how, expected):
    fed, times = Fed(aggregate=how), START + 60 * np.arange(50)
    for member, value in enumerate((1, 2, 6), 1):
        fed.send(times + 11 * member, value, member=member)
    assert list(fed.wait().rows().values()) == [expected] * 50


def test_a_missed_scrape_is_a_gap_and_a_lost_member_shows_after_it():
    gone = pod(2, 0, 20, lambda _: 1, 60, stale=False)
    del gone[10]
    rows = play(Fed(now=START, aggregate="sum"), [*pod(1, 0, 30, lambda _: 1, 60), *gone])
    assert [rows.get(1000 + at) for at in (9, 10, 11, 19, 20, 21, 29)] == [
        2,
        None,
        2,
        2,
        None,
        1,
        1,
    ]


def test_a_slow_member_stands_between_its_samples():
    events = [*pod(1, 0, 40, lambda _: 1, 60), *pod(2, 0, 40, lambda _: 10, 300)]
    rows = play(Fed(now=START, aggregate="sum"), events)
    assert [rows[index] for index in range(1007, 1040)] == [11] * 33


def test_one_members_stray_time_blinds_nothing():
    fed = Fed(aggregate="sum")
    for minute in range(40):
        fed.send([START + 60 * minute] * 2, 1, member=[1, 2]).wait()
        if minute == 10:
            fed.send(START + 60 * 68, 1, member=2).wait(200)
    assert [fed.rows().get(index) for index in range(1012, 1040)] == [2] * 28


def test_deltas_add_up_and_idle_members_count_for_nothing():
    fed = Fed(Kind.DELTA, aggregate="sum")
    fed.send(START + np.array([0, 60, 300, 60]), 60, span=60, member=[1, 1, 1, 2])
    assert list(fed.wait().wait(110).rows().values()) == [1, 2, 0, 0, 0, 1]
