import numpy as np
import pytest

from adesn.service.metrics.samples import STALE, Discard, Kind
from adesn.service.watches.state.alignment import FIELDS, SAMPLE, align


def aligned(times, values, kind=Kind.GAUGE, step=60.0, pieces=1):
    """Rows by index, and what was discarded."""
    series, samples = np.zeros(1, FIELDS), np.zeros(len(times), SAMPLE)
    series["kind"], samples["time"], samples["value"] = kind, times, values
    results = [align(series, part, step, 0.0) for part in np.array_split(samples, pieces)]
    rows = np.concatenate([rows for rows, _ in results])
    assert (np.diff(rows["index"]) > 0).all()
    counts = zip(Discard, sum(counts for _, counts in results), strict=True)
    return dict(rows[["index", "y"]].tolist()), {why: count for why, count in counts if count}


@pytest.mark.parametrize("phase", [0, 0.01, 30, 59.99])
def test_jittery_scrapes_give_a_row_each_at_once(phase):
    times = 600 + phase + 60 * np.arange(500) + np.random.default_rng(0).uniform(-8, 8, 500)
    rows, _ = aligned(times, np.arange(500))
    assert list(rows.values()) == list(range(500))
    assert max(rows) - min(rows) == 499


def test_a_row_is_the_mean_of_its_step():
    assert aligned(np.arange(9) * 15, [1, 2, 2, 4, 4, 0, 0, 0, 8])[0] == {0: 1, 1: 3, 2: 2}


def test_samples_from_before_a_gap_stay_before_it():
    assert aligned([0, 15, 6000], [1, 2, 3])[0] == {0: 1, 1: 2, 100: 3}


def test_a_flat_series_stays_exactly_flat():
    assert set(aligned(np.arange(700) * 7, np.full(700, 0.1))[0].values()) == {0.1}


@pytest.mark.parametrize("interval", [15, 60])
def test_a_counter_reset_is_no_spike(interval):
    times = np.arange(80) * interval
    rows, _ = aligned(times, np.where(times < 41 * interval, 1e9, -200) + 5 * times, Kind.COUNTER)
    assert list(rows.values()) == pytest.approx([5] * len(rows))
    assert len(rows) >= times[-1] // 60 - 1


def test_deltas_become_a_rate():
    assert aligned([0, 30, 60, 120], [9, 30, 90, 6], Kind.DELTA)[0] == {1: 2, 2: 0.1}


def test_two_replicas_advance_it_once_a_step():
    times = np.sort(np.concatenate([np.arange(50) * 60, np.arange(50) * 60 + 23]))
    rows, _ = aligned(times, times * 2.0, Kind.COUNTER)
    assert rows == pytest.approx(dict.fromkeys(range(1, 50), 2))


def test_each_unused_sample_has_a_reason():
    rows, discarded = aligned([60, 60, 0, 120, 130, 140, 180], [1, 2, 3, np.nan, np.inf, STALE, 4])
    assert rows == {1: 1, 3: 4}
    assert discarded == {
        Discard.DUPLICATE: 1,
        Discard.OUT_OF_ORDER: 1,
        Discard.NOT_A_NUMBER: 2,
        Discard.STALE_MARKER: 1,
    }


@pytest.mark.parametrize("kind", Kind)
def test_rows_are_finite_and_do_not_depend_on_batching(kind):
    generator = np.random.default_rng(kind)
    times = np.cumsum(generator.choice([-20, 0, 0.001, 15, 60, 500], 2000)) + 1000
    values = generator.choice([0, 1, 7, 1.7e308, -1.7e308, np.nan], 2000)
    rows, discarded = aligned(times, values, kind)
    assert np.isfinite(list(rows.values())).all()
    assert aligned(times, values, kind, pieces=37) == (rows, discarded)
