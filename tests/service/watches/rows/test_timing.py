from itertools import permutations

import numpy as np
import pytest

from adesn.service.metrics.samples import Discard, Kind
from adesn.service.watches.rows import past
from tests.parts.fleets import Fed

MINUTES = 60.0 * np.arange(1000, 1400)


@pytest.mark.parametrize("kind", [Kind.GAUGE, Kind.COUNTER])
@pytest.mark.parametrize("seed", range(4))
def test_samples_a_little_out_of_order_give_the_rows_of_ordered_ones(kind, seed):
    draw = np.random.default_rng(seed)
    values = np.cumsum(draw.integers(1, 100, 200))
    blocks = np.array_split(np.arange(3, 200), [197, 60, 20, 4][seed])
    fed = Fed(kind).send(MINUTES[:3], values[:3])
    for at in np.argsort(np.arange(len(blocks)) + draw.uniform(0, 3, len(blocks))):
        fed.send(MINUTES[blocks[at]], values[blocks[at]])
    assert fed.rows() == Fed(kind).send(MINUTES[:200], values).rows()
    assert not fed.discarded


def test_a_sample_after_a_real_gap_waits_only_a_moment():
    fed = Fed().send(MINUTES[:5], 1).send(MINUTES[7], 2)
    assert fed.one["y"] == 1
    assert fed.wait().one["y"] == 2


@pytest.mark.parametrize("kind", [Kind.GAUGE, Kind.COUNTER])
def test_one_sample_ahead_of_the_clock_is_discarded(kind):
    fed = Fed(kind, now=MINUTES[0] - 60).each(MINUTES[:10], MINUTES[:10], apart=60)
    fed.send(MINUTES[68], MINUTES[9] + 1).wait(5).each(MINUTES[10:20], MINUTES[10:20], apart=60)
    assert fed.rows() == Fed(kind).send(MINUTES[:20], MINUTES[:20]).rows()
    assert fed.discarded == {Discard.BAD_TIME: 1}


@pytest.mark.parametrize("pause", [0, 10])
def test_one_leap_in_back_dated_samples_hides_none_after_it(pause):
    fed = Fed().send(MINUTES[:10], 1).send(MINUTES[68], 1).wait(pause).each(MINUTES[10:30], 2)
    assert list(fed.rows().values()) == [1] * 10 + [2] * 20


@pytest.mark.parametrize(
    ("shift", "apart", "value"), [(-58, 60, 1), (-58, 0, 10), (-900, 60, 1), (40, 60, 1)]
)
def test_a_clock_that_was_set_is_followed_from_its_third_sample(shift, apart, value):
    fed = Fed(now=MINUTES[0] - 60).each(MINUTES[:100], 1, apart=60)
    fed.each(MINUTES[100:110] + 60 * shift, value, apart=apart)
    assert fed.one["samples"] == 108
    assert fed.one["row_index"] == 1109 + shift


def test_retries_and_a_replica_that_catches_up_set_no_clock():
    values = np.random.default_rng(0).normal(size=100)
    fed = Fed().send(MINUTES[:100], values)
    for _ in range(3):
        fed.wait(600).send(MINUTES[50:100], values[50:])
    fed.each(MINUTES[20:90] + 7, values[20:90] * 0.99, apart=0.1)
    assert list(fed.rows().values()) == values.tolist()


@pytest.mark.parametrize("kind", [Kind.GAUGE, Kind.COUNTER])
@pytest.mark.parametrize("interval", [15, 60])
@pytest.mark.parametrize("order", [*permutations(range(4)), [0, 0, 1, 3, 2, 1]])
def test_history_is_taken_after_a_live_sample_in_any_order(kind, interval, order):
    times = np.arange(MINUTES[0], MINUTES[300] + 1, interval)
    values = 5 * times if kind == Kind.COUNTER else np.full(len(times), 5)
    fed, pieces = Fed(kind).send(times[-1], values[-1]), np.array_split(range(len(times) - 1), 4)
    for part in order:
        fed.send(times[pieces[part]], values[pieces[part]])
    assert fed.rows() == pytest.approx(Fed(kind).send(times, values).rows())
    assert len(fed.rows()) == fed.one["rows"]


def test_history_that_is_both_fetched_and_sent_counts_once():
    fed = Fed().send(MINUTES[100], 1).send(MINUTES[80:100], 1)
    assert past.cover(fed.one, np.arange(1050, 1100), 60) == 30
    assert fed.send(MINUTES[:100], 1).one["rows"] == 1 + 20 + 50


def test_a_series_with_a_whole_history_takes_no_more():
    fed = Fed(history=120).send(MINUTES[200:], 1).send(MINUTES[:200], 1)
    assert (fed.one["rows"], fed.discarded) == (200, {Discard.OUT_OF_ORDER: 200})
