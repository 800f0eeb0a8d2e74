import numpy as np
import pytest

from adesn.core import Series, Spec, fit
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.state import history
from adesn.service.watches.state.series import SERIES
from adesn.service.watches.upkeep.training import trial, wins
from adesn.service.watches.upkeep.wants import wants_training
from tests.harness import eventually, unique
from tests.parts.jobs import NO_WORKER
from tests.parts.watches import Watched, wave


def chaos(count, start=0.3):
    """Looks like noise to a model that has not been trained on it."""
    values = [start]
    while len(values) < count:
        values.append(3.9 * values[-1] * (1 - values[-1]))
    return [30 + 40 * value for value in values]


def test_drift_brings_a_challenger_that_takes_over_quietly(api):
    watch = Watched(api, history=400).trained(400)
    watch.change(retrain_seconds=None)
    values = chaos(1600)
    watch.send(values[:1500], 400)
    before = watch.one()
    assert (before["version"], before["alert"]) == (1, False)

    watch.change(retrain_seconds=86_400)
    result = eventually(lambda: watch.one()["trial"])
    assert result["replaced"]
    assert result["challenger_mae"] < result["incumbent_mae"]
    watch.change(retrain_seconds=None)
    watch.send(values[1500:], 1900)
    after = watch.about("history", limit=100)
    assert watch.one()["version"] == 2
    assert not any(after["alert"])
    assert np.abs(np.subtract(after["y"], after["yhat"])).mean() < before["recent_error"]["mae"]


def test_a_challenger_that_is_no_better_is_turned_away(api):
    watch = Watched(api, history=100, retrain_seconds=1)
    watch.send([5.0] * 100)
    before = watch.until_live().one()
    watch.send([5.0] * 100, 100)
    assert not eventually(lambda: watch.one()["trial"])["replaced"]
    assert (watch.one()["version"], watch.one()["trained_at"]) == (1, before["trained_at"])


def test_the_trial_is_on_later_rows_against_what_was_served():
    values = np.array(wave(0, 300))
    model = fit(Spec(targets=["y"]), Series({"y": values[:200]}, np.arange(200) * 60.0))
    rows = history.unanswered(100)
    rows["index"], rows["y"] = np.arange(200, 300), values[200:]
    for miss, won in ((0.01, False), (3, True)):
        rows["yhat"] = rows["y"] + miss
        errors = trial(model, rows, 60)
        assert errors[1] == pytest.approx(miss)
        assert 0.3 < errors[0] < 3  # No forecast can beat the noise.
        assert wins(*errors) is won


@pytest.mark.parametrize(
    ("state", "wanted"),
    [
        ({"rows": 119, "tried_rows": 0, "version": 0}, False),
        ({"rows": 120, "tried_rows": 0, "version": 0}, True),
        ({}, False),
        ({"tried_at": 0}, True),
        ({"tried_at": 0, "rows": 5001}, False),
        ({"drifting": True}, True),
        ({"drifting": True, "retry_at": 2e6}, False),
        ({"rows": 1000, "tried_rows": 500}, True),
    ],
)
def test_when_a_series_wants_training(state, wanted):
    series = np.zeros(1, SERIES)
    usual = {"rows": 20_000, "tried_rows": 5000, "version": 1, "tried_at": 1e6}
    for name, value in (usual | state).items():
        series[name] = value
    assert wants_training(series, WatchSpec(name="a", selector="a"), False, 1e6)[0] == wanted


def test_a_fleet_leaves_room_in_the_queue_and_survives_a_cancelled_job(start_service):
    api = start_service(NO_WORKER).api
    watches = [Watched(api, name=unique("w")) for _ in range(4)]
    for watch in watches:
        watch.send(wave(0, 100))

    def queued():
        return api.ok("GET", "/v1/jobs", params={"state": "queued"})["items"]

    eventually(lambda: len(queued()) >= 2)
    assert watches[0].one()["waiting_for"] == "A worker to train its model."
    [job, _] = queued()
    api.ok("POST", f"/v1/jobs/{job['id']}/cancel")
    eventually(lambda: any(job["id"] in str(watch.get()["problems"]) for watch in watches))
    eventually(lambda: len(queued()) == 2)


def test_a_watchs_trainings_count_against_the_queues_limit(start_service):
    api = start_service(NO_WORKER | {"ADESN_LIMITS__QUEUED_JOBS": "1"}).api
    watches = [Watched(api, drop_after_seconds=drop) for drop in (None, None, 0.5)]
    for watch in watches:
        watch.send(wave(0, 100))
    eventually(lambda: watches[-1].series() == [])  # The rest of the upkeep goes on.
    assert api.ok("GET", "/v1/jobs", params={"state": "queued"})["total"] == 1
