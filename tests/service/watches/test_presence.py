"""Series that come and go."""

import time

import pytest

from adesn.service.metrics.samples import STALE
from tests.harness import eventually, problem
from tests.parts.watches import Watched, scraped, write

API, WEB = {"job": "api"}, {"job": "web"}
OTEL = {"job": "api", "service_name": "api"}


def life(watch, labels, first, last, stale=False):
    watch.send([1.0] * (last - first) + [STALE] * stale, first, **labels)


def outwait(watch):
    """Let every series stop."""
    watch.change(silent_after_seconds=0.05)
    eventually(lambda: not watch.get()["series"]["collecting"])


@pytest.mark.parametrize(
    ("old", "stale", "other", "born", "state"),
    [
        (API | {"pod": "api-1"}, True, API | {"pod": "api-2"}, 30, "ended"),
        (API | {"pod": "api-1"}, True, API | {"pod": "api-2"}, 0, "ended"),
        (API | {"instance": "a"}, True, API | {"instance": "b"}, 28, "ended"),
        (
            OTEL | {"service_instance_id": "a"},
            False,
            OTEL | {"service_instance_id": "b"},
            31,
            "ended",
        ),
        (OTEL | {"process_pid": "7"}, False, OTEL | {"process_pid": "8"}, 31, "ended"),
        (OTEL | {"process_pid": "7"}, False, OTEL | {"process_pid": "8"}, 0, "silent"),
        ({"instance": "a", "disk": "x"}, True, {"instance": "a", "disk": "y"}, 0, "ended"),
        (API | {"pod": "api-1", "code": "500"}, True, API | {"pod": "api-2"}, 30, "ended"),
        (API | {"pod": "api-1"}, True, WEB | {"pod": "web-1"}, 30, "silent"),
        ({"pod": "api-1"}, True, {"pod": "web-1"}, 30, "silent"),
        (API | {"instance": "a"}, True, API | {"instance": "b"}, 0, "silent"),
        ({"host": "a"}, False, {"host": "b"}, 0, "silent"),
        ({"room": "a"}, False, {"room": "b"}, 30, "silent"),
    ],
)
def test_a_series_that_stops_has_ended_or_is_silent(sqlite_server, old, stale, other, born, state):
    watch = Watched(sqlite_server.api, silent_after_seconds=0.05)
    life(watch, old, 0, 30, stale)
    life(watch, other, born, 60)
    eventually(lambda: not watch.get()["series"]["collecting"])
    states = {str(each["labels"]): each["state"] for each in watch.series()}
    assert states.pop(str(dict(sorted(old.items())))) == state
    assert list(states.values()) == ["silent"]  # The last of a service has no successor.
    assert len(scraped(watch.api, "adesn_silent", watch=watch.name)) == 1 + (state == "silent")


def test_one_new_instance_stands_in_for_one_old(sqlite_server):
    watch = Watched(sqlite_server.api, silent_after_seconds=0.05)
    for name, first in (("a", 0), ("b", 0), ("c", 30)):
        life(watch, API | {"instance": name}, first, first + 30)
    counts = eventually(lambda: (found := watch.get()["series"])["silent"] == 2 and found)
    assert counts["ended"] == 1


def test_ended_series_give_way_in_a_full_watch(start_service):
    service = start_service()
    watch = Watched(service.api, max_series=300)

    def pods(names, values, first):
        write(watch.api, [s for n in names for s in watch.samples(values, first, pod=f"api-{n}")])

    pods(range(300), [1.0, 2.0], 0)
    pods(range(100, 300), [STALE], 2)
    pods([*range(100), *range(300, 350)], [3.0], 2)
    assert "turned away" in watch.get()["problems"]["series"]
    outwait(watch)
    for minute in range(3, 40):
        pods([*range(100), *range(300, 350)], [4.0], minute)
    eventually(lambda: sum(each["y"] == 4 for each in watch.series()) == 150)
    assert watch.get()["problems"] == {}
    before = [(each["id"], each["rows"]) for each in watch.series(order="labels")]
    service.stop()
    service.start()
    assert [(each["id"], each["rows"]) for each in watch.series(order="labels")] == before
    assert len(before) == 300


@pytest.mark.parametrize("label", ["instance", "pod"])
def test_one_failed_scrape_loses_no_place(sqlite_server, label):
    watch = Watched(sqlite_server.api, max_series=1)
    life(watch, API | {label: "a"}, 0, 30, stale=True)
    life(watch, API | {label: "c"}, 30, 34)
    life(watch, API | {label: "a"}, 31, 32)
    eventually(lambda: (watch.one()["labels"][label], watch.one()["rows"]) == ("a", 31))


@pytest.mark.parametrize(
    ("other", "refused_from", "kept"),
    [(OTEL, 31, "new"), (OTEL, 0, "old"), (WEB, 31, "old")],
    ids=["a successor", "one that ran beside it", "another service"],
)
def test_a_series_that_is_turned_away_can_succeed_a_silent_one(
    sqlite_server, other, refused_from, kept
):
    watch = Watched(sqlite_server.api, max_series=2)
    for route in "ab":
        life(watch, OTEL | {"service_instance_id": "old", "route": route}, 0, 30)
    for route in "ab":
        life(watch, other | {"service_instance_id": "new", "route": route}, refused_from, 33)
    outwait(watch)
    for route in "ab":
        life(watch, other | {"service_instance_id": "new", "route": route}, 33, 35)
    assert [each["labels"]["service_instance_id"] for each in watch.series()] == [kept] * 2


@pytest.mark.parametrize(("narrower", "states"), [('route="a"', []), ('zone="a"', ["ended"])])
def test_an_aggregate_that_the_selector_leaves_out_is_not_silent(sqlite_server, narrower, states):
    watch = Watched(sqlite_server.api, aggregate="sum", by=["route"], step_seconds=0.1)
    watch.change(silent_after_seconds=2)

    def sent_until(routes, done):
        labels = [{"__name__": watch.metric, "route": each, "zone": each} for each in routes]
        write(watch.api, [(each, time.time(), 1.0) for each in labels])
        return done()

    eventually(lambda: sent_until("ab", lambda: all(each["rows"] for each in watch.series())))
    watch.change(selector=f"{watch.metric}{{{narrower}}}")
    eventually(lambda: sent_until("ab", lambda: not watch.series(search='"b"', state="collecting")))
    assert [each["state"] for each in watch.series(search='"b"')] == states
    eventually(lambda: sent_until("a", lambda: watch.series()[0]["rows"] > 60), 30)
    eventually(lambda: watch.get()["series"]["silent"] == 1)


def test_the_servers_own_outage_makes_no_series_silent(start_service):
    service = start_service()
    watch = Watched(service.api, silent_after_seconds=2)

    def silent():
        found = scraped(watch.api, "adesn_silent", watch=watch.name)
        return [each.labels["host"] for each in found if each.value]

    watch.send([1.0], host="dead")
    eventually(silent)
    watch.send([1.0], host="well")
    service.stop()
    time.sleep(2)
    service.start()
    assert silent() == ["dead"]
    eventually(lambda: len(silent()) == 2)


def test_a_series_can_be_deleted(api):
    watch = Watched(api)
    for host in "ab":
        watch.send([1.0], host=host)
    first, second = watch.series(order="labels")
    api.ok("DELETE", f"{watch.path}/series/{first['id']}")
    assert watch.one()["id"] == second["id"]
    assert "no series" in problem(api.delete(f"{watch.path}/series/{first['id']}"), 404)
