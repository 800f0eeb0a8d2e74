import json
import time
from datetime import datetime

import pytest
from structlog.testing import capture_logs

from adesn.service.app.config import load_settings
from adesn.service.base.errors import StartupError
from tests.harness import eventually
from tests.parts.incidents import Shop
from tests.parts.watches import http_server, scraped


class Receiver:
    """Stands in for Alertmanager."""

    def __init__(self):
        self.status, self.alerts, self.requests = 200, [], []

    def __call__(self, request):
        self.requests.append((request.path, request.headers.get("authorization")))
        if self.status == 200:
            self.alerts += json.loads(request.body)
        return self.status, {}, b""

    def firing(self):
        latest = {json.dumps(each["labels"]): each for each in self.alerts}
        return [each for each in latest.values() if seconds_left(each) > 0]


def seconds_left(alert):
    return datetime.fromisoformat(alert["endsAt"]).timestamp() - time.time()


@pytest.fixture
def receiver():
    with http_server(made := Receiver()) as made.address:
        made.env = {"ADESN_ALERTMANAGER_URL": f"http://{made.address}"}
        yield made


def test_an_alert_has_its_figures_and_our_labels_and_is_resent(start_service, receiver):
    more = {"ADESN_ALERTMANAGER_SECONDS": "2", "ADESN_EXTERNAL_URL": "https://a.test/adesn/"}
    shop = Shop(start_service(receiver.env | more).api, "ab", label="severity")
    [incident] = shop.go(30, a=60).incidents()
    [alert] = eventually(receiver.firing)
    assert alert["labels"] == {
        "alertname": "AdesnAnomaly",
        "severity": "critical",
        "exported_severity": "a",
        "incident": incident["id"],
        "watch": shop.name,
        "metric": shop.metric,
    }
    told, link = alert["annotations"], f"https://a.test/adesn/#/incidents/{incident['id']}"
    assert (float(told["value"]), float(told["expected"])) == pytest.approx((160, 100), abs=4)
    assert (told["reason"], told["link"], alert["generatorURL"]) == (incident["reason"], link, link)
    assert scraped(shop.api, "adesn_console_info", url="https://a.test/adesn")

    shop.go(5, a=200)
    eventually(lambda: float(receiver.alerts[-1]["annotations"]["value"]) > 290)
    [again] = receiver.firing()
    assert 4 < seconds_left(again) <= 8


def test_each_kind_of_ending_resolves_even_after_a_restart(start_service, receiver):
    service = start_service(receiver.env)
    api, names = service.api, {"heals", "muted", "muted_later", "deleted", "stays"}
    shop = Shop(api, [*sorted(names), "never"])

    def firing():
        return {each["labels"]["service"] for each in receiver.firing()}

    def mute(name, start):
        window = {"start": start, "end": time.time() + 600}
        api.ok("POST", "/v1/mutes", {"selector": f'{{service="{name}"}}', **window})

    mute("never", shop.time())
    shop.go(30, all=60)
    eventually(lambda: firing() == names, 20)
    service.stop()
    service.start()
    eventually(lambda: len(receiver.alerts) == 2 * len(names), 20)

    mute("muted", time.time())
    shop.go(60, all=60, heals=-60)
    mute("muted_later", time.time() + 2)
    [doomed] = shop.incidents(label="service=deleted")
    api.ok("DELETE", f"{shop.path}/series/{doomed['series']}")
    eventually(lambda: firing() == {"stays"}, 20)
    api.ok("DELETE", shop.path)
    eventually(lambda: not firing(), 20)
    assert sorted(each["labels"]["service"] for each in receiver.alerts) == sorted([*names] * 3)


def test_a_session_pages_though_its_rows_have_no_export(start_service, receiver):
    api = start_service(receiver.env).api
    session = api.session(api.trained_model(layers=2, units=8))
    api.steps(session, [5000] * 10)
    [alert] = eventually(receiver.firing, 20)
    assert (alert["labels"]["session"], alert["annotations"]["value"]) == (session, "5000")
    api.ok("DELETE", f"/v1/sessions/{session}")
    eventually(lambda: not receiver.firing(), 20)


def test_one_that_is_down_shows_holds_up_no_other_and_catches_up(start_service, receiver):
    down = Receiver()
    down.status = 503
    with http_server(down) as address, capture_logs() as logs:
        urls = f"http://me:hunter2@{address}/am/, http://{receiver.address}"
        shop = Shop(start_service({"ADESN_ALERTMANAGER_URL": urls}).api).go(30, a=60)

        def failures(name):
            return scraped(shop.api, "adesn_notification_failures_total", alertmanager=name)[
                0
            ].value

        eventually(lambda: receiver.firing() and failures(address), 20)
        down.status = 200
        eventually(down.firing, 20)
    assert (len(receiver.alerts), failures(receiver.address)) == (1, 0)
    assert set(down.requests) == {("/am/api/v2/alerts", "Basic bWU6aHVudGVyMg==")}
    assert "Alertmanager answered 503" in str(logs)
    assert "hunter2" not in str(logs) + shop.api.get("/metrics").text


@pytest.mark.parametrize(
    "line",
    [
        "alertmanager_url: me:hunter2@a.test",
        "alertmanager_url: [http://a.test, 'ftp://me:hunter2@a.test']",
        "external_url: http://me:hunter2@a.test",
    ],
)
def test_a_bad_url_is_refused_and_not_quoted(tmp_path, line):
    (tmp_path / "adesn.yml").write_text(line)
    with pytest.raises(StartupError, match=line.partition(":")[0]) as refusal:
        load_settings(tmp_path / "adesn.yml")
    assert "hunter2" not in str(refusal.value)
