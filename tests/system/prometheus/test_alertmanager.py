"""From an exporter, through Prometheus, ADESN and Alertmanager, to a webhook."""

import json
import random
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
import yaml

from tests.harness import eventually, free_port, program
from tests.parts.watches import DEPLOY, Prometheus, Watched, http_server, shipped_config


@contextmanager
def alertmanager(folder, webhook):
    """Debian's, with the shipped file made quick and given a webhook. Gives its client."""
    config = yaml.safe_load((DEPLOY / "alertmanager/alertmanager.yml").read_text())
    config["route"] |= {"group_wait": "100ms", "group_interval": "500ms"}
    config["receivers"][0]["webhook_configs"] = [{"url": f"http://{webhook}"}]
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus-alertmanager"),
        "--config.file=alertmanager.yml",
        "--storage.path=alertmanager",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]

    def ready():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return api.get("/-/ready").is_success

    with (
        subprocess.Popen(command, cwd=folder) as process,
        httpx.Client(base_url=f"http://{address}", trust_env=False) as api,
    ):
        try:
            eventually(ready)
            yield api
        finally:
            process.kill()


def test_a_fault_pages_once_outlives_a_kill_and_resolves_once(tmp_path, start_server):
    surge, generator, told = [0], random.Random(0), []

    def export(_):
        lines = (f'depth{{queue="{q}"}} {generator.gauss(50 + surge[0], 1)}\n' for q in "ab")
        return 200, {"content-type": "text/plain; version=0.0.4"}, "".join(lines).encode()

    def hear(request):
        alerts = json.loads(request.body)["alerts"]
        told.extend(each for each in alerts if each["labels"]["alertname"] == "AdesnAnomaly")
        return 200, {}, b""

    def held():
        return manager.get("/api/v2/alerts", params={"filter": "alertname=AdesnAnomaly"}).json()

    spec = {"selector": "depth", "step_seconds": 0.2, "min_history": 50, "min_deviation": 20}
    (tmp_path / "key").write_text("any\n")
    prometheus = Prometheus(tmp_path / "prometheus")
    with (
        http_server(export) as exporter,
        http_server(hear) as webhook,
        alertmanager(tmp_path, webhook) as manager,
    ):
        server = start_server(
            {"ADESN_ALERTMANAGER_URL": str(manager.base_url), "ADESN_EXTERNAL_URL": "http://a.test"}
        )
        api, address = server.api, manager.base_url.netloc.decode()
        watch = Watched(api, name="queues", layers=2, units=8, **spec)
        with prometheus.running(shipped_config(exporter, server, tmp_path / "key", address)):
            watch.until_live(2)
            api.ok("POST", "/v1/mutes", {"selector": '{queue="b"}', "end": time.time() + 3600})
            surge[0] = 200
            [page] = eventually(lambda: list(told))
            [incident] = api.ok("GET", "/v1/incidents?state=open&muted=false")["items"]
            assert {"queue": "a", "incident": incident["id"]}.items() <= page["labels"].items()
            figures = [float(page["annotations"][name]) for name in ("value", "expected")]
            assert figures == pytest.approx([250, 50], abs=10)
            assert "above the expected" in page["annotations"]["reason"]
            assert page["generatorURL"] == f"http://a.test/#/incidents/{incident['id']}"

            [before] = held()
            server.stop(signal.SIGKILL)
            server.start()
            eventually(lambda: held()[0]["updatedAt"] != before["updatedAt"])
            rows = watch.series()[0]["rows"]
            eventually(lambda: watch.series()[0]["rows"] > rows + 15)
            assert ([each["labels"] for each in held()], told) == ([page["labels"]], [page])
            assert api.ok("GET", "/v1/incidents?state=open&severity=critical&muted=true")["total"]

            surge[0] = 0
            eventually(lambda: len(told) > 1)
            time.sleep(2)
    assert [(each["status"], each["labels"]) for each in told] == [
        ("firing", page["labels"]),
        ("resolved", page["labels"]),
    ]
