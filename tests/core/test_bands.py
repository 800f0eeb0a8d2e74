import numpy as np
import pytest

from adesn.core import StreamOptions
from tests.core.metrics import cycle, held, noise, replay, train


def widths(steps):
    return (steps.upper - steps.lower)[:, 0]


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.95, 0.99, 0.999])
@pytest.mark.parametrize("law", ["normal", "standard_cauchy", "lognormal"])
def test_the_band_holds_the_share_that_was_asked_for(law, coverage):
    values = getattr(np.random.default_rng(0), law)(size=41_000)
    missed = 1 - held(replay(values, 1000, coverage=coverage), values[1000:]).mean()
    assert missed == pytest.approx(1 - coverage, rel=0.25, abs=5e-4)


def test_the_band_is_about_as_narrow_as_it_can_be():
    assert widths(replay(noise(6000), 2000)).mean() == pytest.approx(2 * 2.576, rel=0.15)


@pytest.mark.parametrize("rows", [40, 150, 400])
def test_the_band_holds_right_after_a_short_training(rows):
    series = [noise(rows + 100, seed) for seed in range(10)]
    assert np.mean([held(replay(values, rows), values[rows:]) for values in series]) > 0.975


def test_skewed_errors_get_a_skewed_band():
    steps = replay(np.random.default_rng(0).lognormal(size=5000), 2000)
    assert np.median((steps.upper - steps.value) / (steps.value - steps.lower)) > 4


@pytest.mark.parametrize("factor", [0.05, 20])
def test_the_band_follows_a_change_of_scale(factor):
    values = noise(7000)
    values[2000:] = 50 + factor * (values[2000:] - 50)
    steps = replay(values, 2000)
    assert held(steps, values[2000:])[50:].mean() > 0.98
    assert widths(steps)[3000:].mean() == pytest.approx(5.15 * factor, rel=0.3)


@pytest.mark.parametrize("absurd", [1e6, -1e300])
def test_one_absurd_value_does_not_blow_up_the_band(absurd):
    values = cycle(2500)
    values[2100] = absurd
    width = widths(replay(values, 2000))
    usual = width[:100].mean()
    assert width.max() < 20 * usual
    assert width[150:].mean() < 1.5 * usual


def test_a_dip_does_not_make_the_band_far_wider_than_itself():
    values = noise(300)
    values[[100, 200, 201]] -= 400
    assert replay(values, 180).lower.min() > -1000


def test_a_flat_series_has_a_thin_band_that_opens_when_it_moves():
    values = np.r_[np.full(5000, 50.0), noise(1000)]
    steps = replay(values, 300)
    inside = held(steps, values[300:])
    assert inside[:4690].all()
    assert widths(steps)[4000] < 1e-3
    assert inside[4750:].mean() > 0.97


def test_missing_values_widen_the_band_of_a_series_that_wanders():
    values = np.random.default_rng(0).normal(size=2010).cumsum()
    values[2001:] = np.nan
    width = widths(replay(values, 2000))
    assert width[-1] == pytest.approx(10**0.5 * width[0], rel=0.1)


def test_a_change_of_coverage_redraws_the_standing_band():
    model = train(noise(2000))
    options = [StreamOptions(coverage=c) for c in (0.5, 0.9, 0.99, 0.9999)]
    found = [widths(model.stream(options=o).latest())[0] for o in options]
    assert (np.diff(found) > 0.5).all()
