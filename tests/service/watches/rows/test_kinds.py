import numpy as np
import pytest

from adesn.service.metrics.samples import Kind
from adesn.service.watches.rows.kinds import IS_COUNTER
from tests.parts.fleets import Fed

NOISE = np.random.default_rng(0)
CRASHING = np.r_[np.tile([60, 120, 180], 7), 60 * np.arange(1, 200)]


def kinds_over_time(values, kind):
    fed = Fed(kind)
    return [
        bool(IS_COUNTER[fed.send(60 * at, value).one["kind"]]) for at, value in enumerate(values)
    ]


@pytest.mark.parametrize("kind", [Kind.LIKELY_COUNTER, Kind.POSSIBLE_COUNTER])
@pytest.mark.parametrize("values", [CRASHING, np.zeros(50), np.cumsum(NOISE.poisson(2, 200))])
def test_a_counter_stays_one(kind, values):
    assert all(kinds_over_time(values, kind))


@pytest.mark.parametrize(
    "values", [np.full(100, 40), NOISE.normal(40, 1, 100), NOISE.integers(0, 2, 100)]
)
def test_a_gauge_is_found_out_and_loses_no_row_of_a_batch(values):
    assert not any(kinds_over_time(values, Kind.POSSIBLE_COUNTER)[80:])
    rows = Fed(Kind.POSSIBLE_COUNTER).send(60 * np.arange(100), values).rows()
    assert list(rows.values()) == values.tolist()


def test_a_wrong_guess_is_corrected_by_later_evidence():
    found = kinds_over_time([30, 25, 40, 35, 33, 50, 41, *range(60, 6000, 60)], Kind.LIKELY_COUNTER)
    assert (found[7], found[-1]) == (False, True)


def test_a_slow_gauge_does_not_change_kind_with_each_swing():
    found = kinds_over_time(100 + 20 * np.sin(np.arange(1500) / 30), Kind.LIKELY_COUNTER)
    assert np.count_nonzero(np.diff(found)) == 1


def test_what_a_sender_says_is_not_doubted():
    assert all(kinds_over_time(NOISE.normal(40, 1, 100), Kind.COUNTER))


def test_a_gauge_that_rose_first_is_found_out_before_it_falls():
    assert not any(kinds_over_time([38, 39, *[40] * 60, 0, 0], Kind.POSSIBLE_COUNTER)[-5:])


def test_a_counter_that_has_counted_may_idle():
    assert all(kinds_over_time([*range(25), *[25] * 500, 0, 1], Kind.POSSIBLE_COUNTER))


def test_an_idle_counter_that_restarts_and_counts_is_one_for_good():
    found = kinds_over_time([38, 39, *[40] * 60, *range(40), *[40] * 300], Kind.POSSIBLE_COUNTER)
    assert not found[61]
    assert all(found[100:])
