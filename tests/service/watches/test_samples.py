"""What senders do, through the running service."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from adesn.service.metrics.samples import Kind
from adesn.service.watches.spec import WatchSpec
from adesn.service.watches.upkeep import backfill, changes
from tests.harness import eventually
from tests.parts.fleets import Fed
from tests.parts.messages import WriteRequest, compressed
from tests.parts.watches import BEGIN, Watched, http_server, scraped, wave, write

SMALL = {"layers": 2, "units": 8, "retrain_seconds": None}


def test_a_slow_series_is_shown_beside_what_it_was_judged_against(sqlite_server):
    watch = Watched(sqlite_server.api, **SMALL)
    values = 50 + 20 * np.sin(np.arange(700) / 20) + np.random.default_rng(0).normal(0, 0.02, 700)
    watch.send(values[:400].tolist(), step=300)
    watch.until_live().send(values[400:].tolist(), 400, step=300)
    past = {name: np.array(column) for name, column in watch.about("history", limit=1400).items()}
    outside = (past["y"] < past["lower"]) | (past["y"] > past["upper"])
    assert outside.tolist() == (past["anomaly_score"] > 1).tolist()
    assert outside.mean() < 0.05


def test_one_bad_time_hides_no_fault(sqlite_server):
    for stray in ([(258, 50.0)], []):
        watch = Watched(sqlite_server.api, **SMALL).trained()
        for minute, value in stray:
            watch.send([value], minute)
            eventually(lambda: watch.one()["rows"] == 201)  # noqa: B023
        for minute in range(5):  # Without the stray, the sender's clock has gone back.
            watch.send([500.0 + minute], (200 if stray else 142) + minute)
        assert watch.one()["alert"]


def test_much_discarded_input_is_a_problem_until_it_is_mended(api):
    watch = Watched(api)
    watch.send([1.0] * 60)
    watch.send([1.0] * 40)
    assert "out_of_order" in watch.get()["problems"]["samples"]
    watch.send([1.0] * 39, 60)
    assert watch.get()["problems"] == {}


@pytest.mark.parametrize(("fields", "problems"), [("used=3,", []), ("", ["samples"])])
def test_text_fields_are_a_problem_only_without_numbers(api, fields, problems):
    watch = Watched(api)
    watch.change(selector=f'{{__name__=~"{watch.metric}_.*"}}')
    lines = [f'{watch.metric} {fields}state="up",os="x" {BEGIN + 60 * at}' for at in range(60)]
    assert api.post("/write?precision=s", content="\n".join(lines)).status_code == 204
    assert watch.get()["discarded"] == {"not_a_number": 120}
    assert list(watch.get()["problems"]) == problems


def test_history_after_a_live_sample_trains_the_series(api):
    watch = Watched(api, **SMALL)
    watch.send([50.0], 200)
    watch.send(wave(0, 200))
    assert watch.until_live().about("history")["y"] == [*wave(0, 200), 50]


def test_a_flat_gauge_named_count_alerts_when_it_falls_to_zero(sqlite_server):
    watch = Watched(sqlite_server.api, "_count", **SMALL)
    watch.send([40.0] * 400)
    watch.until_live().send([0.0] * 3, 400)
    assert (watch.one()["kind"], watch.one()["alert"]) == ("gauge", True)


def test_an_idle_histograms_count_is_known_by_its_sum(sqlite_server):
    watch = Watched(sqlite_server.api, "_count")
    total = {"__name__": watch.metric.replace("_count", "_sum")}
    write(watch.api, [*watch.samples([40.0] * 50), (total, BEGIN, 1.0)])
    assert watch.one()["kind"] == "counter"


def test_an_aggregate_is_one_series_for_each_service_and_survives_a_restart(start_service):
    service = start_service()
    watch = Watched(service.api, "_total", aggregate="sum", by=["service"], **SMALL)

    def send(first, last):
        pods = {"a-1": 1, "a-2": 2, "b-1": 4}
        counts = {
            pod: (60.0 * rate * np.arange(first, last)).tolist() for pod, rate in pods.items()
        }
        write(
            watch.api,
            [s for p in pods for s in watch.samples(counts[p], first, pod=p, service=p[0])],
        )

    send(0, 150)
    watch.until_live(2)
    send(150, 155)
    service.stop()
    service.start()
    send(155, 160)
    found = watch.series(order="labels")
    assert [(one["labels"], one["rows"]) for one in found] == [({"service": s}, 159) for s in "ab"]
    assert [set(watch.about("history", one)["y"]) for one in found] == [{3}, {4}]
    assert len(scraped(watch.api, "adesn_y", watch=watch.name)) == 2


def test_a_senders_metadata_overrules_a_name(sqlite_server):
    api = sqlite_server.api
    gauge, counter = Watched(api, "_total"), Watched(api)
    for watch in (gauge, counter):
        watch.send([60.0, 120.0])
    told = WriteRequest()
    told.metadata.add(type=2, metric_family_name=gauge.metric)
    told.metadata.add(type=1, metric_family_name=counter.metric)
    assert api.post("/api/v1/write", content=compressed(told)).status_code == 204
    for watch in (gauge, counter):
        watch.send([180.0, 240.0], 2)
    assert [watch.about("history")["y"] for watch in (gauge, counter)] == [[180, 240], [1]]


def test_a_backfill_that_failed_is_tried_again(start_service, monkeypatch):
    monkeypatch.setattr(changes, "FIRST_PAUSE", 0.2)
    down, past = [True], [[BEGIN + 60 * at, str(y)] for at, y in enumerate(wave(0, 300), -300)]

    def answer(request):
        result = [{"metric": {"__name__": watch.metric}, "values": past}]
        body = {"status": "success", "data": {"resultType": "matrix", "result": result}}
        status = 503 if down[0] else 200 if "/query" in request.path else 404
        return status, {}, json.dumps(body).encode()

    with http_server(answer) as address:
        watch = Watched(start_service({"ADESN_PROMETHEUS_URL": f"http://{address}"}).api, **SMALL)
        assert "503" in watch.trained().get()["problems"]["backfill"]
        down[0] = False
        eventually(lambda: watch.one()["rows"] == 500, 30)
    assert watch.get()["problems"] == {}


@pytest.mark.parametrize(
    ("past", "rates"), [(40 + np.arange(50) % 3, set()), (60 * np.arange(50), {1})]
)
def test_a_past_that_is_no_counters_gives_no_rates(past, rates):
    state = Fed(Kind.POSSIBLE_COUNTER).send(3000, 40).one
    source = SimpleNamespace(samples=lambda *_: np.column_stack([60.0 * np.arange(50), past]))
    spec, wanted = WatchSpec(name="a", selector="a"), backfill.Wanted(b"{}", state, 0, 50)
    [rows] = backfill._raw(source, spec, [wanted])
    assert set(rows["y"]) == rates
