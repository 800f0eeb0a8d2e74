"""A stream recovers from what its training never showed."""

import numpy as np
import pytest

from tests.core.cases import forecasts, mae, trained

T = np.arange(3000)
NOISE = np.random.default_rng(0).normal(size=3000)
CYCLE = 50 + 10 * np.sin(2 * np.pi * T / 48) + NOISE
AFTER = T >= 1500


@pytest.fixture(scope="module")
def model():
    return trained(CYCLE[:1200])


@pytest.mark.parametrize(
    ("changed", "scale", "rows"),
    [
        (CYCLE + 100 * AFTER, 1, 500),
        (CYCLE + 1e7 * AFTER, 1, 600),
        (CYCLE + 0.5 * (T - 1500) * AFTER, 1, 500),
        (np.where(AFTER, 1000 * CYCLE, CYCLE), 1000, 300),
        (np.where(AFTER, CYCLE / 100, CYCLE), 0.01, 1200),
        (np.where(T == 1500, 1e308, CYCLE), 1, 2),
        (np.where(abs(T - 1501) < 2, -1e308, CYCLE), 1, 8),
    ],
    ids=["shift", "huge shift", "trend", "larger", "smaller", "absurd value", "absurd run"],
)
def test_it_falls_back_on_the_last_value_and_then_beats_it_again(model, changed, scale, rows):
    errors = (forecasts(model, changed[1200:]) - changed[1200:])[300:]
    naive = scale * mae(np.diff(CYCLE))
    assert mae(errors[8:108]) < 1.2 * naive
    assert mae(errors[rows : rows + 300]) < naive


def test_a_steady_ramp_is_followed():
    y = 3.0 * T + 0.1 * NOISE
    assert mae(forecasts(trained(y[:500]), y[500:]) - y[500:]) < 0.2


def test_a_flat_series_that_starts_to_move_is_followed():
    errors = forecasts(trained(np.zeros(200)), CYCLE) - CYCLE
    assert mae(errors[100:]) < 1.05 * mae(np.diff(CYCLE))


def test_a_million_flat_rows_leave_it_finite_and_able(model):
    stream = model.stream()
    size = len(stream.dump())
    assert stream.run(np.full(1_000_000, 50.0)).value[-1, 0] == pytest.approx(50)
    steps = stream.run(CYCLE)
    assert np.isfinite([steps.value, steps.lower, steps.upper, steps.expected]).all()
    assert mae(steps.value[500:-1, 0] - CYCLE[501:]) < mae(np.diff(CYCLE))
    assert len(stream.dump()) == size


def test_a_nightly_spike_is_not_taken_for_a_wild_value():
    t = np.arange(6 * 288)
    y = 5 + 0.1 * NOISE[: len(t)] + 100 * (t % 288 == 36)
    predicted = forecasts(trained(y[:-288], 1.7e9 + 300.0 * t[:-288]), y[-288:])
    assert predicted[36] == pytest.approx(105, rel=0.1)
