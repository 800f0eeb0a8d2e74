import gzip
import itertools
import time

import pytest
from google.rpc.status_pb2 import Status
from influxdb_client import InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.metrics import Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource

from adesn.service.metrics.samples import STALE
from tests.harness import eventually, problem
from tests.parts.watches import BEGIN, Watched, scraped, wave, write, write_body


@pytest.fixture
def api(sqlite_server):
    return sqlite_server.api


def test_bad_samples_are_counted_and_lose_no_other(api):
    watch = Watched(api, max_series=2)
    named = {"__name__": watch.metric}
    write(
        api,
        [
            *watch.samples([1.0, float("nan"), STALE, float("inf"), 5.0], host="a"),
            ({**named, "host": "a"}, time.time() + 86_400, 9.0),
            *watch.samples([STALE], host="never"),
            *watch.samples([1.0], host="b"),
            *watch.samples([1.0], host="one too many"),
            *watch.samples([1.0], host="not UTF-8: \udcff"),
        ],
    )
    watch.send([6.0], 5, host="a")
    assert watch.about("history", watch.series(order="labels")[0])["y"] == [1, 5, 6]
    found = watch.get()
    reasons = {"not_a_number": 2, "stale_marker": 2, "bad_time": 1, "series_limit": 1}
    assert (found["samples"], found["discarded"]) == (4, reasons)
    assert "max_series" in found["problems"]["series"]
    counted = scraped(api, "adesn_samples_discarded_total", watch=watch.name)
    assert {each.labels["reason"]: each.value for each in counted if each.value} == reasons
    assert scraped(api, "adesn_samples_discarded_total", watch="", reason="bad_labels")[0].value


def test_retries_and_replica_pairs_advance_it_once(api):
    watch = Watched(api)
    for replica in ("a", "a", "b"):
        watch.send([1.0, 2.0, 3.0], prometheus_replica=replica)
    assert (watch.one()["labels"], watch.about("history")["y"]) == ({}, [1, 2, 3])
    assert watch.get()["discarded"] == {"duplicate": 2, "out_of_order": 4}


def test_a_series_feeds_every_watch_that_matches(api):
    first = Watched(api, suffix="_total")
    second = Watched(api, selector=first.metric, kind="gauge")
    first.send([600, 720, 840, 0, 120])
    assert first.about("history")["y"] == [2, 2, 2]
    assert second.about("history")["y"] == [600, 720, 840, 0, 120]


def test_a_gauge_named_like_a_counter_is_found_out(api):
    watch = Watched(api, "_count")
    watch.send([*wave(0, 50), 5, 4])
    assert (watch.one()["kind"], watch.about("history")["y"]) == ("gauge", [*wave(0, 50), 5, 4])


def test_its_own_output_is_never_watched(api):
    watch = Watched(api, selector='{team="loop"}')
    watch.send([1.0], team="loop")
    [output] = scraped(api, "adesn_y", watch=watch.name)
    write(api, [({"__name__": output.name, **output.labels}, BEGIN, output.value)])
    assert watch.one()["metric"] == watch.metric


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"not snappy", {}, 400),
        (b"\x03\x08abc", {}, 400),
        (b"\xff\xff\xff\xff\x07", {}, 413),
        (write_body([]), {"content-encoding": "gzip"}, 415),
        (write_body([]), {"content-type": "x;proto=io.prometheus.write.v3.Request"}, 415),
    ],
)
def test_remote_write_refusals_are_never_5xx(api, body, headers, status):
    assert problem(api.post("/api/v1/write", content=body, headers=headers), status)


def test_influx_lines_may_come_newest_first(api):
    watch = Watched(api)
    lines = "\n".join(f"{watch.metric} value={n} {BEGIN + 60 * n}" for n in (2, 1, 0))
    body, headers = gzip.compress(lines.encode()), {"content-encoding": "gzip"}
    assert api.post("/api/v2/write?precision=s", content=body, headers=headers).status_code == 204
    assert watch.about("history")["y"] == [0, 1, 2]


def test_otlp_replies_are_in_its_own_forms(api):
    watch = Watched(api)
    points = [{"timeUnixNano": str(BEGIN * 10**9), "asDouble": 1}, {"asDouble": 2}]
    metrics = [{"name": watch.metric, "gauge": {"dataPoints": points}}]
    body = {"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}
    partial = {"rejectedDataPoints": "1", "errorMessage": "Discarded: 1 bad_time."}
    assert api.ok("POST", "/otlp/v1/metrics", body) == {"partialSuccess": partial}
    assert watch.one()["y"] == 1

    protobuf = {"content-type": "application/x-protobuf"}
    reply = api.post("/otlp/v1/metrics", content=b"\xff", headers=protobuf)
    assert reply.status_code == 400
    assert "not an OTLP" in Status.FromString(reply.content).message


@pytest.fixture
def keyed(start_service):
    return start_service({"ADESN_API_KEY": "admin-key", "ADESN_STREAM_KEY": "stream-key"})


def test_the_official_clients_each_feed_a_watch(keyed):
    influx = Watched(keyed.api, selector='room_heat{site="a b"}')
    points = [
        Point("room").tag("site", "a b").field("heat", value).time((BEGIN + 60 * n) * 10**9)
        for n, value in enumerate(wave(0, 150))
    ]
    with InfluxDBClient(keyed.url, token="stream-key", org="o", enable_gzip=True) as client:
        client.write_api(write_options=SYNCHRONOUS).write("bucket", record=points)

    otel = Watched(keyed.api, selector='queue.depth{job="shop"}', step_seconds=0.1, min_history=30)
    values = itertools.cycle(wave(0, 240))
    exporter = OTLPMetricExporter(
        f"{keyed.url}/otlp/v1/metrics",
        headers={"authorization": "Bearer stream-key"},
        compression=Compression.Gzip,
    )
    reader = PeriodicExportingMetricReader(exporter, export_interval_millis=50)
    provider = MeterProvider([reader], Resource.create({"service.name": "shop"}))
    try:
        observe = [lambda _: [Observation(next(values))]]
        provider.get_meter("test").create_observable_gauge("queue.depth", observe)
        otel.until_live()
        eventually(lambda: otel.one()["anomaly_score"] is not None)
    finally:
        provider.shutdown()
    assert influx.until_live().about("history")["y"] == wave(0, 150)
