"""Nothing but an explicit request erases a watch's history and models."""

import json

import numpy as np
import pytest

from adesn.service.watches.state.presence import expired, presence
from tests.harness import eventually, problem
from tests.parts.fleets import Fed
from tests.parts.watches import Watched, wave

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
