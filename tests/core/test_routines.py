"""Growth, nightly jobs and small counts: what is routine, and what is its absence."""

import numpy as np
import pytest

from adesn.core import Reason
from tests.core.metrics import MINUTES, MONDAY, incidents, noise, pages, traffic, watched

ROW = np.arange(6 * MINUTES)
TIME = MONDAY + 60.0 * ROW
FAULT = 5 * MINUTES + 120


def nightly_job():
    return noise(len(ROW)) - 30 + 200 * ((ROW - 120) % MINUTES < 45)


@pytest.mark.parametrize(("daily", "scatter"), [(0.3, 0.002), (1, 0.05), (5, 0.01), (-1, 0.01)])
def test_growth_in_a_straight_line_is_quiet_however_little_noise_it_has(daily, scatter):
    values = 40 + daily * ROW / MINUTES + scatter * (noise(len(ROW)) - 50)
    assert incidents(watched(values, TIME, 240)) == []


def test_a_job_does_not_page_on_its_second_night():
    assert pages(watched(nightly_job(), TIME, 240)) == []


def test_a_missed_job_is_told_as_a_fall_from_its_usual_height():
    values = nightly_job()
    values[FAULT : FAULT + 45] -= 200
    steps = watched(values, TIME, 3 * MINUTES)
    [(first, _)] = pages(steps)
    during = slice(first, FAULT + 35)
    assert steps.expected[during, 0] == pytest.approx(220, abs=10)
    assert set(steps.reason[during]) <= {Reason.DROPPED, Reason.STAYED_BELOW}


@pytest.mark.parametrize("mean", [4, 8, 14])
def test_a_small_count_that_stays_at_zero_pages(mean):
    values = np.random.default_rng(mean).poisson(mean, len(ROW)).astype(float)
    values[FAULT : FAULT + 180] = 0
    steps = watched(values, TIME, 240)
    [(_, end)] = pages(steps)
    assert (steps.severity[FAULT + 25 : FAULT + 180] == 2).all()
    assert end < FAULT + 200


@pytest.mark.parametrize("recovered", [True, False])
def test_an_outage_that_training_ends_in_goes_on_only_if_the_rows_do(recovered):
    values, time = traffic(4)
    split = 3 * MINUTES + 720
    values[split - 100 : split if recovered else split + 30] = 0
    assert list(watched(values, time, split).alert[split : split + 30]) == [not recovered] * 30
