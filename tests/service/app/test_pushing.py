"""Remote write out, to a receiver that drops a whole body for one series, as Prometheus does."""

import math
import time

import pytest

from adesn.service.app.config import load_settings
from adesn.service.app.pushing import MOST_SPLITS, Pusher
from tests.harness import eventually
from tests.parts.messages import parsed
from tests.parts.watches import Watched, http_server, write


class Receiver:
    """Holds the latest `adesn_y` of each pod. A stale marker removes it."""

    def __init__(self):
        self.held, self.requests, self.refused, self.status = {}, [], set(), 204

    def answer(self, request):
        self.requests.append(request.headers)
        sent = {}
        for series in parsed(request.body).timeseries:
            labels = {label.name.decode(): label.value.decode() for label in series.labels}
            if labels["__name__"] == "adesn_y":
                sent[labels["pod"]] = series.samples[0].value
        if self.refused & sent.keys():
            return 400, {}, f"too long, {request.headers['x-key']}".encode()
        if self.status == 204:
            self.held = {pod: y for pod, y in (self.held | sent).items() if not math.isnan(y)}
        return self.status, {}, b""


@pytest.fixture
def receiver():
    receiver = Receiver()
    with http_server(receiver.answer) as receiver.address:
        yield receiver


@pytest.fixture
def service(start_service):
    return start_service({"ADESN_WORKERS": "0"})


@pytest.fixture
def pusher(service, receiver, monkeypatch):
    """One that pushes when the test says so. The service's own has no URL."""
    settings = load_settings(
        remote_write_url=f"http://{receiver.address}",
        remote_write_seconds=1e-6,
        remote_write_headers={"X-Scope-OrgID": "shop", "X-Key": "hunter2"},
    )
    monkeypatch.setattr(service.services, "settings", settings)
    return Pusher(service.services)


def pods(service, names):
    watch = Watched(service.api)
    write(service.api, [sample for name in names for sample in watch.samples([1.0], pod=name)])
    return watch


def test_a_refused_series_holds_back_no_other(service, receiver, pusher):
    names = {str(number) for number in range(1000)}
    troubled, other = pods(service, sorted(names)), pods(service, ["other"])
    receiver.refused = {"300"}
    pusher.push()
    assert receiver.held.keys() == names - {"300"} | {"other"}
    assert troubled.get()["problems"]["pushing"].endswith("400: too long, ***")
    assert other.get()["problems"] == {}
    assert {headers["x-scope-orgid"] for headers in receiver.requests} == {"shop"}

    receiver.requests.clear()
    pusher.push()
    assert len(receiver.requests) == 4 + 1 + 1
    receiver.refused = set()
    pusher.push()
    assert ("300" in receiver.held, troubled.get()["problems"]) == (True, {})


def test_many_refusals_cost_a_bounded_number_of_requests(service, receiver, pusher):
    names = [f"{number:03}" for number in range(250)]
    pods(service, names)
    receiver.refused = set(names[::5])
    for _ in range(3):
        receiver.requests.clear()
        pusher.push()
        assert len(receiver.requests) <= 2 + 2 * MOST_SPLITS
    assert receiver.held.keys() == set(names) - receiver.refused


def test_a_receiver_that_is_overloaded_gets_one_request(service, receiver, pusher):
    watch, receiver.status = pods(service, map(str, range(600))), 503
    pusher.push()
    assert len(receiver.requests) == 1
    assert "503" in watch.get()["problems"]["pushing"]


def test_series_that_vanish_are_marked_stale_even_after_an_outage(service, receiver, pusher):
    kept, deleted = pods(service, "ab"), pods(service, "c")
    pusher.push()
    assert receiver.held.keys() == set("abc")
    kept.change(selector=f'{kept.metric}{{pod="a"}}')
    eventually(lambda: len(kept.series()) == 1)
    service.api.ok("DELETE", deleted.path)
    for receiver.status in (503, 204):
        pusher.push()
    assert receiver.held.keys() == {"a"}


def test_a_replica_ends_its_series_though_another_took_over(service, receiver, pusher):
    pods(service, "a")
    deleted = pods(service, "b")
    pusher.push()
    service.api.ok("DELETE", deleted.path)
    vars(service.services.settings)["remote_write_seconds"] = 0.2
    time.sleep(0.5)
    assert service.services.monitor.watches.claim_push(time.time(), 0.2)
    pusher.push()
    assert receiver.held.keys() == {"a"}
