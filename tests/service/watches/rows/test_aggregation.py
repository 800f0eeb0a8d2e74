import numpy as np
import pytest

from adesn.service.metrics.samples import STALE, Discard, Kind
from adesn.service.watches.intake.tally import Tally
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


def minutes(fed, count, members):
    """Each minute, `members(minute)` gives the seconds by which each member's clock is ahead."""
    for minute in range(count):
        fed.wait(START + 60 * minute - fed.now)
        for member, lead in members(minute).items():
            fed.send(fed.now + lead, 10, span=60, member=member)
    return fed.wait(110).rows()


@pytest.mark.parametrize(("kind", "level"), [(Kind.GAUGE, 90), (Kind.DELTA, 1.5)])
@pytest.mark.parametrize("fast", [range(10, 14), range(10, 70), range(70)])
def test_a_member_with_a_fast_clock_is_left_out(kind, level, fast):
    fed, nine = Fed(kind, START, aggregate="sum"), dict.fromkeys(range(1, 10), 0)
    rows = minutes(fed, 70, lambda minute: nine | ({10: 3000} if minute in fast else {}))
    assert rows == pytest.approx(dict.fromkeys(range(1000, 1070), level))
    assert fed.discarded == {Discard.OUT_OF_STEP: len(fast)}


def test_a_member_a_little_ahead_waits_for_the_others():
    fed = Fed(now=START, aggregate="sum", step_seconds=2)
    for _ in range(60):
        fed.send(fed.now + np.array([0, 0, 30]), 10, member=[1, 2, 3]).wait(2)
    assert list(fed.rows().values()) == [20] * 16 + [30] * 44
    assert not fed.discarded


def test_a_fast_member_that_came_first_gives_way():
    fed = Fed(now=START, aggregate="sum")
    rows = minutes(fed, 20, lambda minute: {1: 3000} if minute < 4 else {2: 0, 3: 0})
    assert [rows[index] for index in range(1005, 1020)] == [20] * 15


def test_members_that_are_all_ahead_are_believed():
    rows = minutes(Fed(now=START, aggregate="sum"), 20, lambda _: {1: 3000, 2: 3000})
    assert rows == dict.fromkeys(range(1050, 1070), 20)


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("interval", [60, 90, 300])
@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("kind", [Kind.GAUGE, Kind.COUNTER, Kind.DELTA])
def test_staggered_members_add_up_from_the_first_row(kind, count, interval, live):
    fed = Fed(kind, START if live else 1e9, aggregate="sum")
    turns = np.arange(20 * count)
    times = START + 25 + turns * interval / count
    values = {Kind.GAUGE: 10, Kind.COUNTER: 10 * times, Kind.DELTA: 10 * interval}[kind]
    for time, value, turn in np.broadcast(times, values, turns):
        if live:
            while fed.now < time:
                fed.wait(min(time - fed.now, 20))
        fed.send(time, value, span=interval if kind == Kind.DELTA else np.nan, member=turn % count)
    rows = fed.wait().rows()
    assert rows == pytest.approx(dict.fromkeys(range(min(rows), max(rows) + 1), 10 * count))
    assert len(rows) >= 16 * interval / 60
    assert not fed.discarded


def test_a_delta_that_wakes_is_waited_for():
    fed = Fed(Kind.DELTA, START, aggregate="sum")
    for minute in range(20):
        fed.wait(START + 60 * minute - fed.now).send(fed.now, 60, span=60, member=1)
        if minute in (0, 10):
            fed.wait(40).send(fed.now, 600, span=60, member=2)
    assert {index: y for index, y in fed.wait().rows().items() if y != 1} == {1000: 11, 1010: 11}


def test_a_mean_of_deltas_counts_idle_members():
    fed = Fed(Kind.DELTA, aggregate="mean")
    for member in range(4):
        busy = np.r_[:10, 20:30] if member else np.arange(30)
        fed.send(START + 60 * busy, 600, span=60, member=member)
    assert list(fed.wait().rows().values()) == [10] * 10 + [2.5] * 10 + [10] * 10


@pytest.mark.parametrize("live", [True, False])
def test_a_summed_gauge_counts_a_replaced_pod_once(live):
    events = []
    for place in range(3):
        change = 620 + 190 * place
        old, new = np.arange(5 * place, change, 15), np.arange(change + 5 * place, 1800, 15)
        events += [(START + time, 10, place) for time in old]
        events += [(START + old[-1] + 15, STALE, place)]
        events += [(START + time, 10, place + 3) for time in new]
    rows = play(Fed(now=START if live else 1e9, aggregate="sum"), events, live)
    assert list(rows.values()) == [30] * 30


def test_an_aggregate_ends_with_its_last_member():
    fed = Fed(now=START, aggregate="sum")
    minutes(fed, 5, lambda _: {1: 0, 2: 0})
    assert not fed.send(START + 300, STALE, member=1).one["ended"]
    assert fed.send(START + 300, STALE, member=2).wait(600).one["ended"]
    assert not fed.send(fed.now, 1, member=3).one["ended"]


@pytest.mark.parametrize(("kind", "level"), [(Kind.GAUGE, 2), (Kind.COUNTER, 0)])
def test_history_is_taken_after_the_members_first_samples(kind, level):
    fed = Fed(kind, START, aggregate="sum").send([START] * 2, 1, member=[1, 2]).wait(30)
    for piece in np.split(START + 60 * np.arange(-200, 0), 2):
        fed.send(np.tile(piece, 2), 1, member=np.repeat([1, 2], 100)).wait()
    rows = fed.wait(22).send([START + 60] * 2, 1, member=[1, 2]).wait().rows()
    assert (set(rows.values()), min(rows), max(rows)) == ({level}, 800 + (not level), 1001)
    assert len(rows) >= 200
    assert not fed.discarded


def test_history_for_closed_steps_is_a_problem():
    fed, tally = Fed(now=START, aggregate="sum"), Tally()
    minutes(fed, 5, lambda _: {1: 0, 2: 0})
    fed.send(START - 60 * np.arange(1, 11), 10, member=1)
    assert fed.discarded == {Discard.OUT_OF_STEP: 10}
    tally.count(100, fed.discarded, 1)
    assert "out_of_step" in tally.problems(fed.fleet)["samples"]


@pytest.mark.parametrize(
    ("others", "kind"),
    [
        ([40 + np.arange(200) % 3, 100 - np.arange(200) % 5], Kind.LIKELY_GAUGE),
        ([np.full(200, 40)], Kind.LIKELY_GAUGE),
        ([np.full(200, 40), np.full(200, 7), np.arange(200)], Kind.POSSIBLE_COUNTER),
    ],
)
def test_a_member_at_zero_has_no_say_in_the_kind(others, kind):
    fed, values = Fed(Kind.POSSIBLE_COUNTER, aggregate="sum"), np.array([np.zeros(200), *others])
    for at in range(200):
        fed.send([START + 60 * at] * len(values), values[:, at], member=range(len(values)))
    assert fed.one["kind"] == kind


@pytest.mark.parametrize("lead", [0, 30, 3000])
def test_a_lost_member_stalls_nothing_whatever_the_clocks(lead):
    fed = Fed(now=START, aggregate="sum", step_seconds=2)
    for turn in range(80):
        members = [1, 2] if turn < 20 else [1]
        fed.send([fed.now + lead] * len(members), 10, member=members).wait(2)
    assert list(fed.rows().values()) == [20] * 20 + [10] * 59
