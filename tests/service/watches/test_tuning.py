"""PATCH, presets, previews, thresholds, and what a series has from its siblings."""

import numpy as np
import pytest

from adesn.service.metrics.samples import STALE
from tests.harness import eventually, problem
from tests.parts.incidents import SMALL, Shop, steady
from tests.parts.watches import Watched, scraped, write


def test_patch_changes_only_what_it_names_and_acts_on_open_incidents(api):
    shop = Shop(api, sensitivity=1.5, history=700).go(10, a=30)
    before = shop.get()["spec"]
    changed = api.ok("PATCH", shop.path, {"min_deviation": "50%"})
    assert changed["spec"] == before | {"min_deviation": "50%"}
    assert (shop.one()["alert"], shop.incidents(state="open")) == (False, [])
    api.ok("PATCH", shop.path, {"min_deviation": 5})
    assert len(shop.incidents(state="open")) == 1
    assert "erase" in problem(api.patch(shop.path, json={"step_seconds": 30}), 409)
    assert "min_history" in problem(api.patch(shop.path, json={"history": 50}), 422)
    assert "Unknown" in problem(api.patch(shop.path, json={"sensitive": 1}), 422)


def test_a_preset_gives_the_options_that_are_not_named(sqlite_server):
    watch = Watched(sqlite_server.api, preset="latency", min_deviation=0.1)

    def options(spec):
        return spec["spec"]["direction"], spec["spec"]["min_deviation"]

    assert options(watch.get()) == ("up", 0.1)
    assert options(watch.api.ok("PATCH", watch.path, {"sensitivity": 2})) == ("up", 0.1)
    assert options(watch.api.ok("PATCH", watch.path, {"preset": "traffic"})) == ("down", "20%")
    assert options(watch.api.ok("PATCH", watch.path, {"preset": None})) == ("both", 0)


def test_a_preview_says_which_incidents_would_come_and_go(api):
    shop = Shop(api, direction="up").go(10, a=60).go(200).go(10, a=-60).go(50)
    preview = api.ok("POST", f"{shop.path}/preview", {"direction": "down"})
    [added], [removed], [real] = preview["added"], preview["removed"], shop.incidents()
    assert (preview["incidents"], added["value"] < 50) == ([added], True)
    assert removed["first_time"] == real["first_time"]
    assert shop.get()["spec"]["direction"] == "up"


def test_a_preview_starts_from_the_true_past_though_the_history_is_too_short_to_give_it(api):
    shop = Shop(api, history=1500, direction="down")
    job = 60.0 * (np.arange(1440) // 30 == 20)
    for _ in range(4):
        shop.go(1440, a=job)
    shop.go(10, a=-40).go(50)
    real = shop.incidents(order="latest")[0]

    def preview(**options):
        found = api.ok("POST", f"{shop.path}/preview", options)
        return [[i["first_time"] for i in found[k]] for k in ("incidents", "added", "removed")]

    assert preview() == preview(direction="both") == [[real["first_time"]], [], []]
    assert preview(min_deviation="50%") == [[], [], [real["first_time"]]]


def test_a_filling_disk_says_how_long_is_left(sqlite_server):
    shop = Shop(sqlite_server.api, "ab", threshold=1000)
    shop.go(90, a=1.25 * np.arange(90))  # It is full in 12 hours.
    filling, flat = (one["time_to_threshold"] for one in shop.series(order="labels"))
    left = 60 * (720 - 89)
    assert filling["seconds"] == pytest.approx(left, rel=0.2)
    assert filling["earliest"] <= left <= filling["latest"]
    published = scraped(shop.api, "adesn_time_to_threshold_seconds", watch=shop.name)
    assert [each.value for each in published] == [filling["seconds"], flat["seconds"] or np.inf]
    assert published[1].value > 10 * left
    crossing = shop.about("forecast", shop.series(order="labels")[0], threshold=1000)["crossing"]
    assert crossing["y"]["pace"] == filling


@pytest.mark.parametrize(("factor", "severity"), [(1, None), (3, "critical")])
def test_a_new_pod_is_judged_by_what_its_siblings_know(sqlite_server, factor, severity):
    shop = Shop(sqlite_server.api, ["api-5d9c7-aaaaa"], "pod")
    warming = factor * (steady(40, 1) - 25 * np.exp(-np.arange(40) / 15))
    new = shop.samples(warming.tolist(), shop.row, pod="api-7f8b2-bbbbb")
    write(shop.api, shop.samples([STALE], shop.row, pod=shop.names[0]) + new)
    one = eventually(lambda: [s for s in shop.series(search="bbbbb") if s["version"]])[0]
    assert (one["rows"], one["severity"]) == (40, severity)
    assert [each["severity"] for each in shop.incidents()] == [severity] * bool(severity)


def test_one_host_that_drifts_from_its_siblings_is_caught_sooner(sqlite_server):
    api, draw = sqlite_server.api, np.random.default_rng(0)
    shared = 50 + np.convolve(draw.normal(0, 1, 2499), 0.98 ** np.arange(100), "valid")
    hosts = shared + draw.normal(0, 0.5, (20, 2400))
    hosts[0, 2100:] += np.arange(300) * 0.1
    together = Watched(api, **SMALL)
    alone = Watched(api, selector=f'{together.metric}{{host="h0"}}', **SMALL)
    for first, last in ((0, 1000), (1000, 2400)):
        each = enumerate(hosts[:, first:last].tolist())
        write(api, [s for n, values in each for s in together.samples(values, first, host=f"h{n}")])
        together.until_live(20)
        alone.until_live()

    def rows_to_alert(watch):
        alerts = watch.about("history", watch.series(search='"h0"')[0], limit=300)["alert"]
        return [*alerts, True].index(True)

    assert 0 < rows_to_alert(together) < 0.6 * rows_to_alert(alone)
