"""Queries, against a stand-in that answers `time()` as Thanos or a cluster might."""

import json
import threading
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

from tests.harness import eventually
from tests.parts.watches import Watched, http_server


class Source:
    def __init__(self):
        # Added to each answer. While it says that a store is missing, the values are wrong.
        self.remark, self.wrong = {}, False
        self.results = [{}]
        self.asked, self.free = [], threading.Event()

    def answer(self, request):
        asked = dict(parse_qsl(urlsplit(request.path).query))
        self.asked.append((asked, request.headers))
        remark, wrong = self.remark, self.wrong
        if asked["query"] == "slow":
            self.free.wait()
        if "time" in asked:
            series, remark = {"value": [0, asked["time"]]}, {}
        else:
            start, end, step = (float(asked[name]) for name in ("start", "end", "step"))
            times = np.arange(start, end + step / 2, step).tolist()
            series = {"values": [[at, str(0 if wrong else at)] for at in times]}
        body = {"data": {"result": [{"metric": each, **series} for each in self.results]}, **remark}
        return 200, {}, json.dumps(body).encode()


@pytest.fixture
def source():
    source = Source()
    with http_server(source.answer) as source.address:
        yield source
        source.free.set()


@pytest.fixture
def api(start_service, source):
    env = {
        "ADESN_PROMETHEUS_URL": f"http://{source.address}",
        "ADESN_PROMETHEUS_HEADERS": '{"X-Scope-OrgID": "shop"}',
        "ADESN_WORKERS": "0",
    }
    return start_service(env).api


def until_rows(watch, count):
    eventually(lambda: [each for each in watch.series() if each["rows"] >= count], 30)
    return watch.about("history")["y"]


@pytest.mark.parametrize("remark", [{"warnings": ["store 2 is away"]}, {"isPartial": True}])
def test_a_partial_answer_is_not_stored_and_is_asked_for_again(api, source, remark):
    watch = Watched(api, query="time()", step_seconds=0.25)
    before = len(until_rows(watch, 1))
    source.remark, source.wrong = remark, True
    assert "only part" in eventually(lambda: watch.get()["problems"].get("polling"), 30)
    source.wrong, source.remark = False, {"warnings": ["PromQL info: this might be no counter"]}
    eventually(lambda: not watch.get()["problems"], 30)
    assert set(np.diff(until_rows(watch, before + 3))) == {0.25}
    asked, headers = source.asked[-1]
    assert (asked["partial_response"], asked["deny_partial_response"]) == ("false", "1")
    assert headers["x-scope-orgid"] == "shop"


def test_a_long_step_is_asked_for_again_before_the_next(api, source, monkeypatch):
    monkeypatch.setattr("adesn.service.watches.polling.RETRY_SECONDS", 0.1)
    source.remark = {"isPartial": True}
    watch = Watched(api, query="time()", step_seconds=86_400)
    eventually(lambda: watch.get()["problems"], 30)
    source.remark = {}
    assert until_rows(watch, 1)[0] % 86_400 == 0


def test_the_result_of_a_pod_that_has_gone_has_ended(api, source):
    source.results = [{"job": "api", "pod": f"api-{name}"} for name in "ab"]
    watch = Watched(api, query="time()", step_seconds=0.25)
    eventually(lambda: [each for each in watch.series() if each["rows"] > 1], 30)
    source.results = source.results[:1]
    [gone] = eventually(lambda: watch.series(state="ended"), 30)
    assert gone["labels"]["pod"] == "api-b"
    assert watch.get()["discarded"]["stale_marker"] == 1


def test_a_slow_query_holds_up_no_other(api, source):
    Watched(api, name="a-slow-one", query="slow", step_seconds=0.25)
    eventually(lambda: [asked for asked, _ in source.asked if asked["query"] == "slow"], 30)
    until_rows(Watched(api, query="time()", step_seconds=0.25), 3)
    assert [asked["query"] for asked, _ in source.asked].count("slow") == 1
