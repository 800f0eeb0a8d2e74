"""How long incidents last, how severe they are, and what they say."""

import numpy as np
import pytest
from pydantic import ValidationError

from adesn.core import (
    REASONS,
    AdesnError,
    Reason,
    Series,
    Spec,
    StreamOptions,
    backtest,
    explain,
    fit,
)
from tests.core.metrics import (
    MINUTES,
    MONDAY,
    incidents,
    noise,
    pages,
    starts,
    traffic,
    train,
    watch,
    watched,
)

TRAINING = 3 * MINUTES
NOON = 3 * MINUTES + 720


def test_a_long_outage_pages_until_it_is_over_and_not_on_recovery():
    values, time = traffic(5)
    values[NOON : NOON + 900] = 0  # through the night, when little is expected anyway
    steps = watched(values, time, TRAINING)
    [(first, end)] = incidents(steps)
    assert first == NOON
    assert 900 <= end - NOON <= 920
    assert (steps.severity[NOON + 5 : end] == 2).all()


@pytest.mark.parametrize("pause", [200, MINUTES, 7 * MINUTES])
def test_a_second_outage_is_caught_like_the_first(pause):
    values, time = traffic(12, weekend=1)
    values[NOON : NOON + 60] = values[NOON + pause : NOON + pause + 60] = 0
    assert [first for first, _ in pages(watched(values, time, TRAINING))] == [NOON, NOON + pause]


def test_a_slow_sag_pages_before_it_is_complete():
    values, time = traffic(5)
    values[NOON : NOON + 300] *= 1 - 0.6 * np.minimum(np.arange(300) / 180, 1)
    [(first, end)] = pages(watched(values, time, TRAINING))
    assert NOON < first < NOON + 150
    assert NOON + 300 <= end <= NOON + 320


def test_a_leak_is_not_accepted_while_it_grows():
    rows = np.arange(9 * MINUTES)
    values = noise(len(rows)) + 10 * np.maximum(rows / MINUTES - 4, 0)
    [(first, end)] = pages(watched(values, MONDAY + 60.0 * rows, TRAINING))
    assert first < 5.5 * MINUTES
    assert end == len(rows)


def with_nightly_job(days):
    values, time = traffic(days, weekend=1)
    return values, time, 60.0 * (np.abs(np.arange(len(values)) % MINUTES - 140) < 20)


def test_a_nightly_job_is_quiet_and_a_missed_one_pages():
    values, time, job = with_nightly_job(9)
    job[8 * MINUTES :] = 0
    steps = watched(values + job, time, TRAINING)
    [(first, end)] = incidents(steps)
    assert 120 <= first - 8 * MINUTES < 145 < 160 <= end - 8 * MINUTES
    assert pages(steps)


def test_a_new_nightly_job_becomes_routine():
    values, time, job = with_nightly_job(14)
    job[: 4 * MINUTES] = 0
    found = starts(watched(values + job, time, TRAINING))
    assert [row // MINUTES for row in found[:2]] == [4, 5]
    assert found[-1] < 8 * MINUTES


@pytest.mark.parametrize(("gain", "shift"), [(2, 0), (1, 50), (0, 0)])
@pytest.mark.parametrize("hours", [24, 8])
def test_a_lasting_change_is_accepted_and_going_back_alerts_no_one(gain, shift, hours):
    values, time = traffic(9, weekend=1)
    changed = slice(NOON, NOON + 3 * MINUTES)
    values[changed] = gain * values[changed] + shift
    values[-100:] = 0
    options = {} if hours == 24 else {"accept_after_seconds": 3600 * hours}
    found = incidents(watched(values, time, TRAINING, **options))
    assert found == [
        (NOON, NOON + 60 * hours),
        (pytest.approx(len(values) - 100, abs=2), len(values)),
    ]


def test_without_times_a_row_counts_as_a_minute():
    stream = train(noise(1000), timed=False, accept_after_seconds=6000).stream()
    assert incidents(stream.run(noise(300) + 30)) == [(0, 100)]


@pytest.mark.parametrize(
    ("level", "rows", "severity"), [(50, 2, "warning"), (5000, 30, "warning"), (50, 30, "critical")]
)
def test_only_what_lasts_and_is_large_is_critical(level, rows, severity):
    values = noise(2000 + rows) - 50 + level
    values[2000:] += 30
    stream = watch(values, MONDAY + 60.0 * np.arange(len(values)), 2000)
    assert [stream.step(value) for value in values[2000:]][-1].severity == severity


def test_one_failed_request_pages_no_one_and_many_do():
    values = np.zeros(5 * MINUTES)
    values[[NOON, NOON + 300, NOON + 301]] = 0.05
    values[-30:] = np.random.default_rng(0).binomial(100, 0.05, 30) / 100
    [(first, _)] = pages(watched(values, MONDAY + 60.0 * np.arange(len(values)), TRAINING))
    assert first >= len(values) - 30


def test_a_reason_names_the_target_and_gives_its_figures():
    model = fit(Spec(targets=["a", "b"]), Series({"a": noise(1000), "b": noise(1000, 1)}))
    stream = model.stream()
    assert (stream.step([50, 50]).reason, stream.step([50, 50]).severity) == (None, None)
    step = stream.step([50, 12.5])
    assert step.target == "b"
    assert step.expected == pytest.approx([50, 50], abs=0.5)
    assert step.reason == f"b dropped to 12.5, below the expected {step.expected[1]:.4g}."
    assert stream.latest().explain(0, ["a", "b"]) == step.reason
    assert stream.step([50, np.nan]).reason.startswith("b dropped to 12.5")
    assert stream.step([50, 50]).reason.startswith("b is 50, back near")


def test_every_reason_is_true_of_its_row():
    values = noise(6000)
    values[2100:2140] += 15 * np.sign(np.sin(np.arange(40) / 3))
    values[3000:3200] -= 9
    values[4000:4200] = 50.5
    steps = train(values[:2000]).stream().run(values[2000:])
    away = values[2000:] - steps.expected[:, 0]
    rose = np.isin(steps.reason, [Reason.JUMPED, Reason.STAYED_ABOVE])
    fell = np.isin(steps.reason, [Reason.DROPPED, Reason.STAYED_BELOW])
    assert away[rose].min() > 0 > away[fell].max()
    assert set(values[2000:][steps.reason == Reason.STUCK]) == {50.5}


def test_figures_have_the_digits_that_tell_them_apart_and_stored_reasons_keep_their_text():
    sentence = explain(Reason.JUMPED, "disk", 45.1234, 45.1201)
    assert sentence == "disk jumped to 45.123, above the expected 45.12."
    assert explain(4, "disk", 1, 2) == REASONS[4] == "The value is at a new high."
    assert explain(Reason.JUMPED, "disk", np.nan, 2) == REASONS[Reason.JUMPED]


def test_a_broken_relation_alerts_though_each_target_looks_normal():
    cause = np.convolve(noise(3030) - 50, np.hanning(31) / 3.4, "valid")
    a, b = (20 + cause + 0.05 * (noise(3000, seed) - 50) for seed in (1, 2))
    b[2500:] -= np.minimum(np.arange(500) / 100, 1) * (cause[2500:] - cause[500:1000])
    model = fit(Spec(targets=["a", "b"]), Series({"a": a[:2000], "b": b[:2000]}))
    steps = model.stream().run(np.column_stack([a, b])[2000:])
    assert 500 < starts(steps)[0] < 600
    assert Reason.UNRELATED in steps.reason
    assert not train(b[:2000], timed=False).stream().run(b[2000:]).alert.any()


def test_a_host_that_drifts_from_its_peers_is_caught_sooner_than_alone():
    common, time = traffic(5, weekend=1)
    common *= 1 + 0.5 * np.convolve(noise(len(time) + 199) - 50, np.ones(200) / 100, "valid")
    values = common + noise(len(time), 1) - 50
    values[-600:] += np.linspace(0, 40, 600)
    alone, among = (watch(values, time, 120) for _ in range(2))
    first = np.append(alone.run(values[120:], time[120:]).alert[-600:], True).argmax()
    steps = among.run(values[120:], time[120:], peers=common[120:])
    [*_, sooner] = starts(steps)
    assert 0 < sooner - (len(steps) - 600) < min(first - 60, 120)
    assert steps.explain(sooner, ["cpu"]).endswith("that related series imply.")
    assert steps.expected[sooner, 0] == pytest.approx(common[120 + sooner], abs=1)


@pytest.mark.parametrize(
    ("options", "alerts"),
    [
        ({"min_deviation": "50%"}, True),
        ({"min_deviation": "70%"}, False),
        ({"min_deviation": 35}, False),
        ({"direction": "down"}, False),
        ({"sensitivity": 0.1}, False),
        ({"direction": "down", "valid_max": 70}, True),
    ],
)
def test_a_changed_option_applies_to_the_open_incident_at_once(options, alerts):
    stream = train(2 * noise(1000) - 50).stream()
    assert stream.step(80.0).alert
    stream.set_options(StreamOptions(**options))
    assert stream.options == StreamOptions(**options)
    assert stream.latest().alert[0] == alerts == (stream.latest().severity[0] > 0)
    stream.set_options(StreamOptions())
    assert stream.latest().alert[0]


@pytest.mark.parametrize("least", ["twenty", "-5%", "%", "1e3%", -1])
def test_a_malformed_min_deviation_is_refused(least):
    with pytest.raises(ValidationError):
        StreamOptions(min_deviation=least)


@pytest.mark.parametrize(("times", "paged"), [(1, False), (1.1, False), (3, True)])
def test_a_successor_may_warm_up_but_not_use_three_times_the_memory(times, paged):
    time = MONDAY + 60.0 * np.arange(TRAINING)
    sibling = watch(8 * noise(TRAINING) / 2 + 200, time, TRAINING)
    sibling.run(np.full(20, 900.0))
    pod = sibling.successor()
    assert not pod.latest().alert[0]
    memory = times * (4 * noise(600, 1) + 200 - 150 * np.exp(-np.arange(600) / 20))
    steps = pod.run(memory, time[-600:])
    assert steps.accepted.all()
    assert pages(steps) == incidents(steps) == ([(0, 600)] if paged else [])


def spiked(stream, size):
    """Whether a spike alerts, with quiet rows after it."""
    return stream.run(np.r_[50 + size, noise(100, 1)]).alert[0]


def test_a_false_alarm_quiets_its_like_but_not_a_larger_one():
    stream = train(noise(2000)).stream()
    assert stream.step(70.0).alert
    stream.feedback("false_alarm")
    assert not stream.latest().alert[0]
    stream.run(noise(100))
    assert [spiked(stream, size) for size in (22, -20, 40)] == [False, True, True]


def test_a_series_does_not_get_used_to_what_was_real():
    told, untold = (train(noise(2000)).stream() for _ in range(2))
    assert spiked(told, 12)
    told.feedback("real")
    assert all(spiked(told, 12) for _ in range(30))
    assert not all(spiked(untold, 12) for _ in range(30))


def test_a_new_normal_is_accepted_at_once():
    stream = train(noise(2000)).stream()
    assert stream.run(noise(30) + 40).alert.all()
    stream.feedback("new_normal")
    assert not stream.latest().alert[0]
    steps = stream.run(noise(500, 1) + 40)
    assert not steps.alert.any()
    assert steps.expected == pytest.approx(90, abs=2)
    with pytest.raises(AdesnError, match="verdict"):
        stream.feedback("maybe")


def test_a_backtest_has_the_expectation_and_the_severity():
    values, time = traffic(4)
    values[NOON : NOON + 30] = 0
    model = watch(values, time, TRAINING).model
    result = backtest(model, Series({"y": values[TRAINING:]}, time[TRAINING:]))
    [incident] = result.report.incidents
    assert (incident.severity, incident.target) == ("critical", "y")
    assert incident.reason.startswith("y dropped to 0, below the expected")
    assert result.series.values["y:expected"][735] == pytest.approx(100, rel=0.05)
    assert result.series.values["severity"][[700, 720, 735]].tolist() == [0, 1, 2]
