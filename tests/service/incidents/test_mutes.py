import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from adesn.service.incidents.windows import Window
from tests.harness import daily_cycle, eventually, problem
from tests.parts.incidents import Shop, steady
from tests.parts.watches import BEGIN, Watched, scraped


def mute(api, selector, start, end, **more):
    return api.ok("POST", "/v1/mutes", {"selector": selector, "start": start, "end": end, **more})


def paging(shop):
    found = scraped(shop.api, "adesn_alert", watch=shop.name)
    return {each.labels["service"] for each in found if each.value}


def test_a_muted_incident_is_recorded_pages_no_one_and_teaches_nothing(api):
    shop = Shop(api, "ab", accept_after_seconds=1800)
    mute(api, f'{{watch="{shop.name}", service="a"}}', shop.time(), shop.time(200))
    assert [each["muted"] for each in shop.go(20, all=60).incidents(label="service=a")] == [True]
    assert (paging(shop), len(shop.incidents(muted=False))) == ({"b"}, 1)
    muted, other = shop.go(179, all=60).series(order="labels")
    assert (muted["expected"], other["expected"]) == pytest.approx((100, 160), abs=4)
    # It has outlasted its mute.
    assert paging(shop.go(3, all=60)) == {"a"}
    assert not shop.incidents(state="open")[0]["muted"]


def test_a_mute_silences_an_open_incident_at_once_and_until_it_is_deleted(shop):
    assert paging(shop.go(10, a=60)) == {"a"}
    made = shop.api.ok("POST", "/v1/mutes", {"selector": shop.metric, "end": time.time() + 600})
    assert (made["active"], paging(shop), shop.incidents()[0]["muted"]) == (True, set(), True)
    assert made in shop.api.ok("GET", "/v1/mutes")["items"]
    shop.api.ok("DELETE", f"/v1/mutes/{made['id']}")
    assert (paging(shop), shop.incidents()[0]["muted"]) == ({"a"}, False)


def test_a_mute_of_the_past_takes_an_outage_out_of_training(sqlite_server):
    api = sqlite_server.api
    watch, values = Watched(api, layers=2, units=8, retrain_seconds=None), steady(600, 0)
    values[:450] -= 90
    watch.send(values.tolist())
    watch.until_live()
    mute(api, watch.metric, BEGIN, BEGIN + 60 * 450)
    eventually(lambda: watch.one()["version"] == 2)
    watch.send(steady(5, 1).tolist(), 600)
    assert (watch.one()["alert"], watch.one()["expected"]) == (False, pytest.approx(100, abs=2))


def test_sessions_and_their_training_are_muted_too(api):
    times, values = daily_cycle(700)
    name = api.model(layers=2, units=8)
    mute(api, f'cpu{{model="{name}"}}', times[100], times[200])
    api.train(name, api.upload({"cpu": values[:600]}, times[:600]))
    assert api.ok("GET", f"/v1/models/{name}/versions/1")["rows"] == 500

    session = api.session(name)
    mute(api, f'{{session="{session}"}}', times[601], times[605])
    assert api.steps(session, [values[600], 500, 500])["muted"] == [False, True, True]
    answer = api.step(session, 500, time=times[603])
    assert (answer["alert"], answer["muted"]) == (True, True)
    assert api.ok("GET", f"/v1/sessions/{session}/incidents")["items"][0]["muted"]
    assert api.ok("GET", f"/v1/sessions/{session}")["expected"] == answer["expected"]


@pytest.mark.parametrize(
    ("repeat", "days"),
    [("daily", [28, 29, 30, 31, 32]), ("weekdays", [28, 29, 32]), ("weekly", [28])],
)
def test_a_repeat_keeps_to_the_zones_clock(repeat, days):
    def paris(day, hour):  # Clocks go forward on Sunday 31 March.
        month, day = (3, day) if day < 32 else (4, day - 31)
        return datetime(2024, month, day, hour, tzinfo=ZoneInfo("Europe/Paris")).timestamp()

    window = Window(paris(21, 22), paris(22, 1), repeat, paris(33, 12), "Europe/Paris")
    assert [day for day in range(28, 36) if window.covers([paris(day, 22)])[0]] == days
    assert window.covers([paris(day + 1, 0) for day in days]).all()
    assert not window.covers([paris(day, hour) for day in range(23, 36) for hour in (1, 21)]).any()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"selector": "sum(a)"}, "selector"),
        ({"end": 5}, "later than the start"),
        ({"end": None}, "end"),
        ({"end": 1e6, "repeat": "daily"}, "first window"),
        ({"until": 1e6}, "`repeat`"),
        ({"timezone": "Mars"}, "time zone"),
    ],
)
def test_a_bad_mute_names_the_cause(sqlite_server, body, cause):
    given = {"selector": "a", "start": 10, "end": 20} | body
    assert cause in problem(sqlite_server.api.post("/v1/mutes", json=given), 422)
