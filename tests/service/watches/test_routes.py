import numpy as np
import pytest

from tests.harness import eventually, problem
from tests.parts.watches import Watched, scraped, wave, write


def test_a_series_says_what_it_waits_for_then_goes_live(api):
    watch = Watched(api)
    assert watch.get()["status"] == "Waiting for a sample that matches."
    watch.send(wave(0, 40), host="a")
    series = watch.one()
    assert (series["state"], series["progress"]) == ("collecting", 0.4)
    assert series["waiting_for"] == "60 more rows, about 60 minutes."
    assert "no model yet" in problem(api.get(f"{watch.path}/series/{series['id']}/forecast"), 409)

    watch.send(wave(40, 160), 40, host="a")
    standing = watch.until_live().one()["prediction"]
    watch.send(wave(200, 50), 200, host="a")
    history = watch.about("history")
    assert history["y"] == wave(0, 40) + wave(40, 160) + wave(200, 50)
    assert history["yhat"][199:201] == [None, standing["value"]]
    y, yhat = np.array(history["y"][200:]), np.array(history["yhat"][200:])
    assert np.abs(y - yhat).mean() < 0.5 * np.abs(np.diff(y)).mean()
    assert watch.about("history", limit=5)["y"] == history["y"][-5:]
    assert api.ok("GET", f"{watch.path}/series/{series['id']}")["yhat"] == history["yhat"][-1]

    forecast = watch.about("forecast", horizon=24, threshold=60)
    assert len(forecast["time"]) == len(forecast["prediction"]["y"]["upper"]) == 24
    assert forecast["time"][0] > history["time"][-1]
    assert forecast["crossing"]["y"]["forecast"] is not None


def test_one_selector_covers_a_fleet_and_the_worst_comes_first(api):
    watch = Watched(api, retrain_seconds=None)
    hosts = [f"web-{n}" for n in range(140)]
    write(api, [s for n, h in enumerate(hosts) for s in watch.samples(wave(0, 200, n), host=h)])
    watch.until_live(140)
    spiked = {host: wave(200, 1, n)[0] + 300 * (n == 133) for n, host in enumerate(hosts)}
    write(api, [s for host, y in spiked.items() for s in watch.samples([y], 200, host=host)])

    worst, *others = watch.series()
    assert (worst["labels"], worst["alert"]) == ({"host": "web-133"}, True)
    assert worst["reason"]
    assert len({each["yhat"] for each in others}) == 139
    [incident] = watch.about("incidents", worst)["items"]
    assert (incident["ongoing"], incident["peak_score"]) == (True, worst["anomaly_score"])
    assert scraped(api, "adesn_alert", watch=watch.name, host="web-133")[0].value == 1
    found = watch.series(order="labels", search="WEB-13", offset=1, limit=2)
    assert [each["labels"]["host"] for each in found] == ["web-130", "web-131"]
    assert watch.series(state="collecting") == []


def test_a_second_incident_soon_after_a_spike_is_caught(sqlite_server):
    watch = Watched(sqlite_server.api, retrain_seconds=None).trained(600)
    values = wave(600, 200)
    values[20] += 1000
    values[140] += 150
    watch.send(values, 600)
    alerts = watch.about("history", limit=200)["alert"]
    assert [alerts[row] for row in (19, 20, 139, 140)] == [False, True, False, True]


def test_a_flat_metric_is_quiet_until_it_moves(sqlite_server):
    watch = Watched(sqlite_server.api, retrain_seconds=None)
    watch.send([3.0] * 150)
    watch.until_live().send([3.0] * 300 + [4.0], 150)
    assert watch.about("history", limit=301)["alert"] == [False] * 300 + [True]


def test_changing_alert_options_keeps_the_training(api):
    watch = Watched(api, retrain_seconds=None).trained()
    before = watch.one()
    watch.change(direction="up", coverage=0.8)
    eventually(lambda: watch.one()["prediction"]["upper"] < before["prediction"]["upper"])
    watch.send([-500], 200)
    after = watch.one()
    assert (after["trained_at"], after["alert"]) == (before["trained_at"], False)


def test_other_changes_lose_only_what_they_must(api):
    watch = Watched(api).trained(host="a")
    watch.send([1], host="b")
    before = watch.series()[0]
    watch.change(selector=f'{watch.metric}{{host="a"}}', layers=2, units=8)
    eventually(lambda: watch.series()[0]["trained_at"] not in (None, before["trained_at"]))
    assert watch.one()["rows"] == 200
    erased = api.ok("PUT", f"{watch.path}?erase=true", watch.spec | {"step_seconds": 30})
    assert erased["series"]["total"] == 0


def test_a_series_that_stops_is_visible_and_then_dropped(api):
    watch = Watched(api).trained()
    watch.change(silent_after_seconds=0.05)
    eventually(lambda: watch.one()["state"] == "silent")
    assert scraped(api, "adesn_silent", watch=watch.name)[0].value == 1
    assert scraped(api, "adesn_last_sample_age_seconds", watch=watch.name)[0].value > 0
    assert scraped(api, "adesn_y", watch=watch.name) == []

    watch.change(drop_after_seconds=0.05)
    eventually(lambda: watch.series() == [])
    watch.change(silent_after_seconds=None, drop_after_seconds=None)
    watch.send([7.0], 300)
    assert (watch.one()["state"], watch.about("history")["y"]) == ("collecting", [7.0])


def test_listing_and_deleting(api):
    watch = Watched(api)
    watch.send([1.0])
    assert "exists" in problem(api.post("/v1/watches", json=watch.spec), 409)
    listed = api.ok("GET", "/v1/watches", params={"limit": 1000})["items"]
    assert [each["series"]["collecting"] for each in listed if each["name"] == watch.name] == [1]
    assert "no series" in problem(api.get(f"{watch.path}/series/nothing/history"), 404)
    api.ok("DELETE", watch.path)
    assert "no watch" in problem(api.get(f"{watch.path}/series"), 404)
    assert Watched(api, name=watch.name).series() == []


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({}, "`selector` or `query`"),
        ({"selector": "rate(a[1m])"}, "`query`"),
        ({"selector": 'a{b=~"(?!x).*"}'}, "selector: "),
        ({"selector": "a", "by": ["b"]}, "`aggregate`"),
        ({"selector": "adesn_yhat"}, "own output"),
        ({"selector": "a", "timezone": "Mars"}, "time zone"),
        ({"selector": "a", "min_history": 9000}, "min_history"),
        ({"selector": "a", "prometheus_url": "http://prometheus.invalid"}, "Unknown field"),
        ({"query": "up"}, "prometheus_url"),
    ],
)
def test_a_bad_watch_names_the_cause(sqlite_server, spec, cause):
    assert cause in problem(sqlite_server.api.post("/v1/watches", json={"name": "a", **spec}), 422)
