import numpy as np
import pytest

from adesn.service.metrics.samples import STALE, Discard, Kind
from adesn.service.watches.state.presence import presence
from tests.parts.fleets import Fed


def aligned(times, values, kind=Kind.GAUGE, **options):
    return Fed(kind).send(times, values, **options).wait().rows()


@pytest.mark.parametrize("phase", [0, 0.01, 30, 59.99])
def test_jittery_scrapes_give_a_row_each_at_once(phase):
    times = 600 + phase + 60 * np.arange(500) + np.random.default_rng(0).uniform(-6, 6, 500)
    rows = Fed().send(times, np.arange(500)).rows()
    assert list(rows.values()) == list(range(500))
    assert max(rows) - min(rows) == 499


def test_a_row_is_the_mean_of_its_step():
    assert aligned(np.arange(9) * 15, [1, 2, 2, 4, 4, 0, 0, 0, 8]) == {0: 1, 1: 3, 2: 2}


def test_samples_from_before_a_gap_stay_before_it():
    assert aligned([0, 15, 6000], [1, 2, 3]) == {0: 1, 1: 2, 100: 3}


def test_a_flat_series_stays_exactly_flat():
    assert set(aligned(np.arange(700) * 7, np.full(700, 0.1)).values()) == {0.1}


@pytest.mark.parametrize("interval", [15, 60])
def test_a_counter_reset_is_no_spike(interval):
    times = np.arange(80) * interval
    rows = aligned(times, np.where(times < 41 * interval, 1e9, -200) + 5 * times, Kind.COUNTER)
    assert list(rows.values()) == pytest.approx([5] * len(rows))
    assert len(rows) >= times[-1] // 60 - 1


def test_two_replicas_advance_it_once_a_step():
    times = np.sort(np.concatenate([np.arange(50) * 60, np.arange(50) * 60 + 23]))
    rows = aligned(times, times * 2.0, Kind.COUNTER)
    assert rows == pytest.approx(dict.fromkeys(range(1, 50), 2))


def test_each_unused_sample_has_a_reason():
    fed = Fed().each([0, 60, 60, 30, 120, 130, 140, 180], [0, 1, 2, 3, np.nan, np.inf, STALE, 4])
    assert fed.rows() == {0: 0, 1: 1, 3: 4}
    assert fed.discarded == {
        Discard.DUPLICATE: 1,
        Discard.OUT_OF_ORDER: 1,
        Discard.NOT_A_NUMBER: 2,
        Discard.STALE_MARKER: 1,
    }


@pytest.mark.parametrize("kind", [Kind.GAUGE, Kind.COUNTER, Kind.DELTA])
def test_rows_are_finite_and_do_not_depend_on_batching(kind):
    generator = np.random.default_rng(kind)
    times = np.cumsum(generator.choice([0, 0.001, 15, 60, 500], 2000)) + 1000
    values = generator.choice([0, 1, 7, 1.7e308, -1.7e308, np.nan], 2000)
    whole, pieces = Fed(kind).send(times, values).wait(), Fed(kind)
    for part in np.array_split(np.arange(2000), 37):
        pieces.send(times[part], values[part])
    assert np.isfinite(list(whole.rows().values())).all()
    assert (pieces.wait().rows(), pieces.discarded) == (whole.rows(), whole.discarded)


def test_deltas_without_spans_become_a_rate():
    assert aligned([0, 30, 60, 120], [9, 30, 90, 6], Kind.DELTA) == {1: 2, 2: 0.1}


@pytest.mark.parametrize("offset", [0, 20, 40])
def test_a_delta_is_a_rate_over_its_own_span_and_idle_steps_are_zero(offset):
    rows = aligned([60, 120, 3780 + offset], [60, 60, 3600], Kind.DELTA, span=60)
    assert list(rows.values()) == [1, 1, *[0] * (len(rows) - 3), 60]
    assert list(rows) == list(range(1, len(rows) + 1))


def test_a_delta_that_sends_nothing_gets_zeros_as_time_passes():
    fed = Fed(Kind.DELTA).send([60, 70, 80], [5, 30, 30], span=10)
    assert fed.wait(100).rows() == {1: 0.5}
    assert fed.wait(300).rows() == pytest.approx({1: 0.5, 2: 1, 3: 0, 4: 0, 5: 0})
    assert fed.send(480, 120, span=10).wait().rows()[8] == pytest.approx(2)


def test_the_servers_own_outage_is_no_idleness():
    fed = Fed(Kind.DELTA).send([60, 120], [60, 60], span=60)
    fed.listening_since = fed.now + 600
    assert fed.wait(600).send(780, 60, span=60).wait().rows() == {1: 1, 2: 1, 13: 1}


def test_a_slow_delta_is_not_idle_between_its_points():
    fed = Fed(Kind.DELTA, step_seconds=1)
    for time in (30, 60, 90):
        fed.send(time, 300, span=30).wait(4).wait(26)
    assert fed.rows() == {30: 10, 60: 10, 90: 10}
    assert fed.wait(45).rows()[91] == 0


@pytest.mark.parametrize("aggregate", [None, "sum"])
def test_a_series_that_sends_nan_is_not_silent(aggregate):
    fed = Fed(aggregate=aggregate).each(60 * np.arange(1, 30), [1] * 5 + [np.nan] * 24, apart=60)
    silent = [presence(fed.fleet.series, fed.fleet.spec, fed.now + t).silent[0] for t in (60, 900)]
    assert silent == [False, True]
