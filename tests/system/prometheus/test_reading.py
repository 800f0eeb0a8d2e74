"""Selectors, raw samples and the dashboard's annotation, held against a real Prometheus."""

import json
import time

import numpy as np
import pytest

from adesn.service.base.settings import Settings
from adesn.service.metrics import prometheus as queries
from adesn.service.metrics.protocols import remote_write
from adesn.service.metrics.selectors import Selector
from tests.parts.watches import DEPLOY, Prometheus, write_body

NOW = time.time() // 60 * 60
EXTERNAL = {"cluster": "eu", "spot": "no", "prometheus_replica": "a"}
PODS = ["web-1", "web-1-canary", "WEB", "42", "a.b", "axb", "é", "温度", 'a"b\\', "a{", ""]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    config = {"global": {"external_labels": EXTERNAL}}
    with Prometheus(tmp_path_factory.mktemp("prometheus")).running(config) as running:
        store(running, [({"__name__": "m_a", "pod": pod}, NOW, 1) for pod in PODS if pod])
        store(running, [({"__name__": "m_a"}, NOW, 1)])
        yield running


@pytest.fixture
def source(prometheus):
    with queries.client() as http:
        yield queries.Prometheus(Settings(prometheus_url=prometheus.url), http)


def store(prometheus, samples):
    body, headers = write_body(samples), remote_write.HEADERS
    assert prometheus.api.post("/api/v1/write", content=body, headers=headers).is_success


@pytest.mark.parametrize(
    "text",
    [
        'm_a{pod=~"([a-z0-9]+-?)+-canary"}',
        'm_a{pod=~"[^[:digit:]]+"}',
        r'm_a{pod=~"\\pL+"}',
        r"m_a{pod=~`\p{Han}+|\Qa.b\E`}",
        r"m_a{pod=~`\w+`}",
        r"m_a{pod!~`\d*`}",
        'm_a{pod=~"(?i)web.*"}',
        'm_a{pod=~"web|42"}',
        'm_a{pod=~"^.$"}',
        'm_a{pod=~"a{"}',
        'm_a{pod=""}',
        r'm_a{pod="\xc3\xa9"}',
        r"m_a{pod='\u00e9', pod!='\145',}",
        r'm_a{pod="a\"b\\"} # comment',
        '{__name__=~"m_[a-c]", pod=~"web-.*"}',
        'm_a{pod=~"(a"}',
        'm_a{pod=~"a**"}',
        r'm_a{pod="\d"}',
        'm_a{pod=="a"}',
        'm_a{pod="a" pod="b"}',
        '{pod=~".*"}',
    ],
)
def test_a_selector_picks_what_prometheus_picks(prometheus, source, text):
    reply = prometheus.api.get("/api/v1/query", params={"query": text, "time": NOW})
    if not reply.is_success:
        with pytest.raises(ValueError, match=r"selector|expression|escape"):
            Selector(text)
        return
    theirs = {each["metric"].get("pod", "") for each in reply.json()["data"]["result"]}
    selector = Selector(text)
    assert {pod for pod in PODS if selector.matches({"__name__": "m_a", "pod": pod})} == theirs
    assert {own.get("pod", "") for own, _ in source.matching(text, NOW, NOW)} == theirs != set()


def test_raw_samples_come_whole_across_pages(prometheus, source, monkeypatch):
    monkeypatch.setattr(queries, "FIRST_PAGE_OF_ONE", 30)
    monkeypatch.setattr(queries, "SAMPLES_A_PAGE", 20)
    labels, times = {"__name__": "paged", "path": 'a"}\\\n'}, NOW - 1.5 * np.arange(300, 0, -1)
    store(prometheus, [(labels, at, at % 7) for at in times])
    store(prometheus, [({**labels, "extra": "another series"}, at, -1) for at in times])
    found = source.samples(labels | {"cluster": "eu", "spot": "no"}, times[10], times[-10])
    assert found.tolist() == [[at, at % 7] for at in times[10:-9]]


def test_external_labels_are_allowed_for_even_where_a_target_has_them(prometheus, source):
    stored = [{"pod": "a"}, {"pod": "b", "cluster": "eu"}, {"pod": "c", "cluster": "us"}]
    store(prometheus, [({"__name__": "up_a", **own}, NOW, n) for n, own in enumerate(stored)])
    sent = [{"__name__": "up_a", "cluster": "eu", "spot": "no", **own} for own in stored]
    for number, labels in enumerate(sent):
        assert source.samples(labels, 0, NOW).tolist() == [[NOW, number]]
    assert len(source.samples(sent[0] | {"cluster": "us"}, NOW - 60, NOW)) == 0

    for matcher in ('="eu"', '!="us"', '=~"e.|asia"', '!~"us|"', '!=""', '!="eu"', '=""'):
        text = f"up.a{{cluster{matcher}}}"
        found = [labels for labels, _ in source.matching(text, NOW - 60, NOW)]
        expected = list(filter(Selector(text).matches, sent))
        assert sorted(found, key=lambda labels: labels["pod"]) == expected


def test_prometheus_holds_nothing_back(source):
    assert source.held_back() == 0


def test_the_dashboard_marks_an_alert_shorter_than_its_step(prometheus):
    labels = {"__name__": "adesn_alert", "watch": "w"}
    store(prometheus, [(labels, NOW - ago, float(ago == 95)) for ago in range(300, 0, -5)])
    dashboard = json.loads((DEPLOY / "grafana/dashboards/adesn.json").read_text())
    [annotation] = dashboard["annotations"]["list"]
    query = annotation["expr"].replace("$watch", "w").replace("$__interval", "60s")
    asked = {"query": query, "start": NOW - 300, "end": NOW, "step": 60}
    [marked] = prometheus.api.get("/api/v1/query_range", params=asked).json()["data"]["result"]
    assert marked["values"] == [[NOW - 60, "1"]]
