"""Nothing but an explicit request erases a watch's history and models."""

import json

import numpy as np
import pytest

from adesn.service.watches.state.presence import NEWCOMER, NO_OUTAGE, expired, giving_way, presence
from tests.harness import eventually, problem
from tests.parts.fleets import Fed
from tests.parts.watches import BEGIN, Watched, wave, write

SMALL = {"layers": 2, "units": 8, "retrain_seconds": None}
HOUR, DAY = 3600, 86_400


def learnt(watch):
    one = watch.one()
    return one["state"], one["rows"], one["trained_at"]


def test_a_put_keeps_what_it_leaves_out_and_refuses_to_erase_unasked(api):
    watch = Watched(api, step_seconds=30, kind="gauge", history=9000, **SMALL)
    watch.send(wave(0, 200), step=30)
    before = learnt(watch.until_live())
    short = {"name": watch.name, "selector": watch.metric, "sensitivity": 2, **SMALL}
    spec = api.ok("PUT", watch.path, short)["spec"]
    assert [spec[name] for name in ("step_seconds", "kind", "history")] == [30, "gauge", 9000]
    for change in ({"step_seconds": 60}, {"kind": "counter"}, {"aggregate": "sum"}):
        assert "erase=true" in problem(api.put(watch.path, json=short | change), 409)
    assert learnt(watch) == before


def test_a_typo_in_the_selector_loses_nothing(api):
    watch = Watched(api, **SMALL).trained()
    before = learnt(watch)
    watch.change(selector=f"{watch.metric}x")
    eventually(lambda: watch.series() == [])
    watch.change(selector=watch.metric)
    eventually(watch.series)
    assert learnt(watch) == before


def test_a_typo_that_matches_other_series_takes_no_place_in_a_full_watch(api):
    watch = Watched(api, max_series=1, silent_after_seconds=0.05)
    watch.send([1.0] * 30, host="a")
    eventually(lambda: watch.one()["state"] == "silent")
    watch.change(selector=f"{watch.metric}x")
    eventually(lambda: watch.series() == [])
    write(api, [({"__name__": f"{watch.metric}x", "host": "b"}, BEGIN + 1800, 1.0)])
    assert "To make room at once" in watch.get()["problems"]["series"]
    watch.change(selector=watch.metric)
    assert [(one["labels"], one["rows"]) for one in eventually(watch.series)] == [
        ({"host": "a"}, 30)
    ]


@pytest.mark.parametrize(
    ("later", "gives_way", "deleted"),
    [(5 * HOUR, False, False), (7 * HOUR, True, False), (4 * DAY, True, True)],
)
def test_a_hidden_series_is_kept_from_when_the_selector_changed(later, gives_way, deleted):
    fleet = Fed(now=0).send([60, 120], 1).fleet
    fleet.series["unmatched"][0], fleet.series["reselected_at"][0] = True, 5 * DAY
    now, nobody = 5 * DAY + later, np.empty(0, NEWCOMER)
    assert giving_way(fleet.series, nobody, fleet.spec, now, NO_OUTAGE)[0] == gives_way
    assert expired(fleet.series, fleet.spec, now)[0] == deleted


def test_a_put_is_checked_together_with_what_it_keeps(api):
    watch = Watched(api, history=10_000, min_history=5000, aggregate="sum", by=["job"])
    short = {"name": watch.name, "selector": watch.metric, "min_history": 5000, "by": ["job"]}
    spec = api.ok("PUT", watch.path, short)["spec"]
    assert (spec["history"], spec["aggregate"]) == (10_000, "sum")
    too_many = short | {"min_history": 20_000, "aggregate": "sum"}
    assert "min_history" in problem(api.put(watch.path, json=too_many), 422)
    new = {"name": f"{watch.name}x"}
    assert "selector" in problem(api.put(f"{watch.path}x", json=new), 422)


def test_the_old_model_serves_until_one_with_new_options_is_trained(start_service):
    service = start_service()
    watch = Watched(service.api, **SMALL).trained()
    before = learnt(watch)
    service.stop()
    service.env["ADESN_WORKERS"] = "0"
    service.start()
    watch.change(units=9)
    eventually(lambda: watch.api.ok("GET", "/v1/jobs?state=queued")["total"])
    assert learnt(watch) == before


@pytest.mark.parametrize(
    ("other", "why"), [([], "no longer in the config"), ([{"step_seconds": 15}], "step_seconds")]
)
def test_another_config_file_erases_nothing(start_service, other, why):
    spec = {"name": "a", "selector": "a", "min_history": 100, **SMALL}
    service = start_service({"ADESN_WATCHES": json.dumps([spec])})
    watch = Watched(service.api, name="a", create=False).trained()
    before = learnt(watch)
    for specs, problems in (([spec | change for change in other], why), ([spec], "{}")):
        service.stop()
        service.env["ADESN_WATCHES"] = json.dumps(specs)
        service.start()
        assert learnt(watch) == before
        assert problems in str(watch.get()["problems"])


@pytest.mark.parametrize(
    ("interval", "quiet", "state"),
    [
        (60, 170, None),
        (60, 190, "silent"),
        (300, 600, None),
        (300, 1000, "silent"),
        (60, 25 * HOUR, "ended"),
        (60, 29 * DAY, "ended"),
        (60, 31 * DAY, "deleted"),
    ],
)
def test_silence_goes_by_a_series_own_interval_and_deletes_only_after_a_month(
    interval, quiet, state
):
    fed = Fed(now=0).each(interval * np.arange(1, 6), 1, apart=interval).wait()
    given = fed.fleet.series, fed.fleet.spec, fed.now + quiet
    silent, ended, _ = presence(*given)
    found = {"deleted": expired(*given), "ended": ended, "silent": silent}
    assert next((name for name, flags in found.items() if flags[0]), None) == state
