"""Backfill, polling and remote write out."""

import time

import numpy as np
import pytest

from adesn.service.metrics.protocols import remote_write
from tests.harness import Server, eventually
from tests.parts.watches import Prometheus, Watched, http_server, wave, write, write_body

AWKWARD = 'a"} or up{b="\\\n'


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    config = {"global": {"external_labels": {"cluster": "eu"}}}
    with Prometheus(tmp_path_factory.mktemp("prometheus")).running(config) as running:
        yield running


@pytest.fixture(scope="module")
def api(tmp_path_factory, prometheus):
    env = {
        "ADESN_PROMETHEUS_URL": prometheus.url,
        "ADESN_REMOTE_WRITE_URL": f"{prometheus.url}/api/v1/write",
        "ADESN_REMOTE_WRITE_SECONDS": "0.5",
    }
    with Server(tmp_path_factory.mktemp("server"), env) as server:
        yield server.api


def store(prometheus, name, values, interval, **labels):
    """Put samples that end about now into Prometheus. Return the time of the next."""
    end = time.time() // 1 - interval
    times = end - interval * np.arange(len(values), 0, -1)
    samples = [({"__name__": name, **labels}, *pair) for pair in zip(times, values, strict=True)]
    body, headers = write_body(samples), remote_write.HEADERS
    assert prometheus.api.post("/api/v1/write", content=body, headers=headers).is_success
    return end


def test_one_sample_is_enough_where_prometheus_has_the_past(api, prometheus):
    # More steps than Prometheus gives in one call.
    watch = Watched(api, step_seconds=5, history=12_000)
    values = wave(0, 301)
    following = store(prometheus, watch.metric, values[:-1], 5, path=AWKWARD)
    store(prometheus, watch.metric, [0.0] * 300, 5, path=AWKWARD, extra="another series")
    sent = {"__name__": watch.metric, "path": AWKWARD}
    write(api, [({**sent, "cluster": cluster}, following, values[-1]) for cluster in ("eu", "us")])

    ours = watch.until_live().series(state="live")[0]
    assert ours["labels"]["cluster"] == "eu"
    assert watch.about("history", ours)["y"] == values
    assert watch.series(state="collecting")[0]["rows"] == 1


@pytest.mark.parametrize("step", [2, 8])
def test_a_counters_past_comes_as_rates(api, prometheus, step):
    watch = Watched(api, suffix="_total", step_seconds=step)
    following = store(prometheus, watch.metric, np.arange(600) * 6.0, 2)
    write(api, [({"__name__": watch.metric}, following, 3600.0)])
    rates = watch.until_live().about("history", limit=140)["y"]
    assert rates == pytest.approx([3] * len(rates), rel=1e-3)
    assert len(rates) >= 138


def test_a_query_is_backfilled_and_polled(api):
    watch = Watched(api, query="vector(time())", step_seconds=0.5, history=200).until_live()
    eventually(lambda: watch.one()["anomaly_score"] is not None)
    values = watch.about("history")["y"]
    assert set(np.diff(values)) == {0.5}
    assert len(values) == 200


def test_a_bad_query_is_shown(api):
    watch = Watched(api, query="rate(", step_seconds=1)
    assert "parse error" in eventually(lambda: watch.get()["problems"].get("polling"))


def test_output_is_pushed_until_its_series_falls_silent(api, prometheus):
    watch = Watched(api, retrain_seconds=None).trained(Zone="z", watch="theirs")
    watch.send([55.0], 200, Zone="z", watch="theirs")
    own = f'{{watch="{watch.name}", exported_watch="theirs", Zone="z", metric="{watch.metric}"}}'
    [pushed] = eventually(lambda: prometheus.query(f"adesn_yhat{own}"))
    assert float(pushed["value"][1]) == watch.one()["yhat"]

    watch.change(silent_after_seconds=0.1)
    eventually(lambda: prometheus.query(f"adesn_silent{own} == 1"))
    assert prometheus.query(f"adesn_alert{own}") == []


def test_redirects_are_not_followed_and_secrets_not_shown(start_server):
    asked = []

    def answer(request):
        asked.append((request.path, request.headers["authorization"]))
        return 307, {"location": "/elsewhere"}, b"moved"

    with http_server(answer) as address:
        env = {
            "ADESN_PROMETHEUS_URL": f"http://{address}/prefix",
            "ADESN_PROMETHEUS_TOKEN": "hidden",
            "ADESN_REMOTE_WRITE_URL": f"http://me:hidden@{address}/prefix/write",
            "ADESN_REMOTE_WRITE_SECONDS": "0.5",
        }
        server = start_server(env)
        # Its own rows are enough, whatever Prometheus says.
        watch = Watched(server.api).trained()
        eventually(lambda: set(watch.get()["problems"]) == {"backfill", "pushing"})
    assert watch.get()["problems"]["backfill"] == "Prometheus answered 307: moved"
    assert all(path.startswith("/prefix/") for path, _ in asked)
    assert {key for _, key in asked} == {"Bearer hidden", "Basic bWU6aGlkZGVu"}
    assert "hidden" not in server.log.read_text() + str(watch.get())


def test_a_deleted_watchs_output_ends_at_once(api, prometheus):
    watch = Watched(api)
    watch.send([1.0], 楼="1")
    own = f'{{watch="{watch.name}", U___697c_="1"}}'
    eventually(lambda: prometheus.query(f"adesn_y{own}"))
    api.ok("DELETE", watch.path)
    eventually(lambda: prometheus.query(own) == [], 10)


def test_a_series_that_prometheus_refuses_holds_back_no_other(api, prometheus):
    watch = Watched(api)
    # A later sample of this one is there already, so ours are out of order.
    ahead = {"__name__": "adesn_y", "watch": watch.name, "metric": watch.metric, "pod": "0"}
    body, headers = write_body([(ahead, time.time() + 300, 0)]), remote_write.HEADERS
    assert prometheus.api.post("/api/v1/write", content=body, headers=headers).is_success
    write(api, [each for pod in range(300) for each in watch.samples([1.0], pod=str(pod))])
    assert "out of order" in eventually(lambda: watch.get()["problems"].get("pushing"), 30)
    assert len(prometheus.query(f'adesn_y{{watch="{watch.name}"}}')) == 299
    api.ok("DELETE", watch.path)


def test_backfilled_rows_are_those_that_live_samples_give(api, prometheus):
    """A counter that gains 600 at once, every fourth sample."""
    values = 600.0 * (np.arange(801) // 4)
    filled, live = (Watched(api, suffix="_total", step_seconds=8) for _ in range(2))
    following = store(prometheus, filled.metric, values[:-1], 2)
    times = following + 2 * np.arange(-800, 1)
    write(api, [({"__name__": filled.metric}, following, values[-1])])
    write(api, [({"__name__": live.metric}, *pair) for pair in zip(times, values, strict=True)])
    rows = [each.until_live().about("history", limit=160)["y"][:150] for each in (filled, live)]
    assert rows == [[75] * 150] * 2


def test_an_aggregate_is_backfilled(api, prometheus):
    watch = Watched(api, suffix="_total", step_seconds=2, aggregate="sum", without=["pod"])
    last = []
    for pod, rate in (("a", 1), ("b", 4)):
        following = store(prometheus, watch.metric, np.arange(300) * 2.0 * rate, 2, pod=pod)
        labels = {"__name__": watch.metric, "pod": pod, "cluster": "eu"}
        last += [(labels, following + 2 * at, (300 + at) * 2.0 * rate) for at in range(2)]
    write(api, last)
    rows = watch.until_live().about("history")["y"]
    assert (set(rows), len(rows) > 290) == ({5}, True)
