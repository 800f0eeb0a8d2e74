"""Remote write 2.0 and InfluxDB 1, over HTTP."""

import gzip
import time

import cramjam
import pytest

from tests.harness import problem
from tests.parts.messages import HEADERS_2, compressed, request, request_2
from tests.parts.watches import BEGIN, Watched


@pytest.fixture
def api(sqlite_server):
    return sqlite_server.api


def written(reply):
    names = ("samples", "histograms", "exemplars")
    return [int(reply.headers[f"x-prometheus-remote-write-{name}-written"]) for name in names]


def test_2_0_is_told_what_was_written(api):
    watch = Watched(api, suffix="_count")
    message = request_2(
        [({"__name__": watch.metric.removesuffix("_count")}, []), ({"a": "b"}, [(BEGIN, 1)])]
    )
    for n in range(3):
        message.timeseries[0].histograms.add(count_int=120 * n, timestamp=(BEGIN + 60 * n) * 1000)
    reply = api.post("/api/v1/write", content=compressed(message), headers=HEADERS_2)
    assert (reply.status_code, written(reply)) == (204, [1, 3, 0])
    assert watch.about("history")["y"] == [2, 2]


def test_2_0_is_told_of_invalid_samples_and_loses_no_other(api):
    watch = Watched(api)
    message = request_2([({"__name__": watch.metric}, [(BEGIN, 5), (time.time() + 86_400, 6)])])
    reply = api.post("/api/v1/write", content=compressed(message), headers=HEADERS_2)
    assert "1 bad_time" in problem(reply, 400)
    assert (written(reply), watch.one()["y"]) == ([1, 0, 0], 5)


def test_vmagents_zstd_is_read(api):
    watch = Watched(api)
    message = request([({"__name__": watch.metric}, [(BEGIN, 5)])]).SerializeToString()
    body, headers = bytes(cramjam.zstd.compress(message)), {"content-encoding": "zstd"}
    assert api.post("/api/v1/write", content=body, headers=headers).status_code == 204
    assert watch.one()["y"] == 5


def test_telegrafs_calls_to_influxdb_1(start_service):
    keys = {"ADESN_API_KEY": "admin", "ADESN_STREAM_KEY": "stream:key", "ADESN_READ_KEY": "read"}
    api = start_service(keys).api
    watch, telegraf = Watched(api), ("telegraf", "stream:key")
    for method in ("GET", "HEAD"):
        reply = api.request(method, "/ping", headers={"authorization": ""})
        assert (reply.status_code, reply.headers["x-influxdb-version"][:2]) == (204, "1.")

    created = api.post("/query", data={"q": 'CREATE DATABASE "telegraf"'}, auth=telegraf)
    assert created.json() == {"results": [{"statement_id": 0}]}
    assert "CREATE DATABASE" in problem(api.post("/query?q=SHOW+DATABASES", auth=telegraf), 400)

    line = gzip.compress(f"{watch.metric} value=7i {BEGIN * 10**9}\n".encode())
    sent = {"url": "/write?db=telegraf", "content": line, "headers": {"content-encoding": "gzip"}}
    for password, status in (("wrong", 401), ("read", 403), ("stream:key", 204)):
        assert api.post(**sent, auth=("telegraf", password)).status_code == status
    assert watch.one()["y"] == 7
    assert api.post("/write", headers={"authorization": "Basic ?a"}).status_code == 401
