import pytest

from benchmarks import nab

WINDOWS = [(100, 199), (500, 599)]


def score(detections):
    return nab.standard_score(nab.tally(detections, WINDOWS))


def test_silence_scores_0_and_the_earliest_detections_100():
    assert score([]) == 0
    assert score([100, 150, 500]) == pytest.approx(100)


def test_a_later_detection_earns_less():
    assert nab.tally([150], WINDOWS)[0] + 1 == pytest.approx(0.84828 / 0.98661, abs=1e-4)


def test_a_false_alarm_costs_less_just_after_a_window():
    assert score([50]) == pytest.approx(-100 * 0.11 / 4)
    assert score([50]) < score([210]) < 0
