"""The shipped files, with only addresses and intervals changed, against a real Prometheus."""

import itertools
import json
import random
import subprocess
from collections import defaultdict

import numpy as np
import pytest
import yaml

from adesn.service.app.config import load_settings
from tests.harness import eventually, program
from tests.parts.watches import DEPLOY, Prometheus, Watched, http_server, shipped_config


def test_the_rules_pass_their_own_tests():
    command = [program("promtool"), "test", "rules", DEPLOY / "prometheus/alerts_test.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_shipped_settings_load():
    assert load_settings(DEPLOY / "adesn.yml").watches


def dashboard_queries(watch):
    dashboard = json.loads((DEPLOY / "grafana/dashboards/adesn.json").read_text())
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    for target in targets + dashboard["annotations"]["list"]:
        query = target["expr"].replace("$watch", watch).replace("$__interval", "10s")
        yield query.replace("$__range", "10m").replace("$__rate_interval", "1m")


def test_a_misbehaving_exporter_fires_the_shipped_rule(tmp_path, start_server):
    surge, generator = [0], random.Random(0)

    def export(_):
        depths = {'a"\\\n': 50 + surge[0], "b": 50}
        lines = (
            f"depth{{queue={json.dumps(q)}}} {generator.gauss(y, 1)}\n" for q, y in depths.items()
        )
        return 200, {"content-type": "text/plain; version=0.0.4"}, "".join(lines).encode()

    spec = {"selector": "depth", "step_seconds": 0.2, "min_history": 50, "min_deviation": 20}
    (tmp_path / "adesn.yml").write_text(yaml.safe_dump({"watches": [{"name": "queues", **spec}]}))
    (tmp_path / "key").write_text("stream-key\n")
    prometheus = Prometheus(tmp_path / "prometheus")
    keys = {"ADESN_API_KEY": "admin-key", "ADESN_STREAM_KEY": "stream-key"}
    server = start_server(keys, ["--config", str(tmp_path / "adesn.yml")])
    firing = 'ALERTS{alertname="AdesnAnomaly", alertstate="firing"}'

    with (
        http_server(export) as exporter,
        prometheus.running(shipped_config(exporter, server, tmp_path / "key")),
    ):
        watch = Watched(server.api, name="queues", create=False).until_live(2)
        eventually(lambda: len(prometheus.query("adesn_anomaly_score")) == 2)
        assert prometheus.query(firing) == []

        surge[0] = 200
        [alert] = eventually(lambda: prometheus.query(firing))
        source = {"metric": "depth", "queue": 'a"\\\n', "job": "node", "instance": exporter}
        assert source.items() <= alert["metric"].items()
        [told] = prometheus.api.get("/api/v1/alerts").json()["data"]["alerts"]
        [incident] = server.api.ok("GET", "/v1/incidents?state=open&severity=critical")["items"]
        figures = [float(told["annotations"][name]) for name in ("value", "expected")]
        assert figures == pytest.approx([250, 50], abs=10)
        assert told["annotations"]["summary"].startswith("depth: The value ")
        assert told["annotations"]["link"].endswith(f"/#/incidents/{incident['id']}")
        for query in dashboard_queries("queues"):
            eventually(lambda query=query: prometheus.query(query), 30)
        assert watch.get()["series"]["total"] == 2


def test_replaced_pods_fire_nothing_and_a_vanished_service_does(tmp_path, start_server):
    pods, scrapes = {"api-0": 10**6, "api-1": 10**6}, defaultdict(itertools.count)

    def export(_):
        lines = ["# TYPE served counter\n"]
        for pod, count in list(pods.items()):
            lines.append(f'served{{pod="{pod}"}} {count + 200 * next(scrapes[pod])}\n')
        return 200, {"content-type": "text/plain; version=0.0.4"}, "".join(lines).encode()

    spec = {"selector": "served", "step_seconds": 0.2, "silent_after_seconds": 2, "min_history": 30}
    # On a busy machine scrapes are late or missed, and the rate with them.
    each = {"name": "pods", "min_deviation": 5000, **spec}
    watches = [each, each | {"name": "service", "aggregate": "sum", "by": ["job"]}]
    (tmp_path / "adesn.yml").write_text(yaml.safe_dump({"watches": watches}))
    (tmp_path / "key").write_text("any\n")
    prometheus = Prometheus(tmp_path / "prometheus")
    server = start_server(args=["--config", str(tmp_path / "adesn.yml")])
    with http_server(export) as exporter:
        config = shipped_config(exporter, server, tmp_path / "key")
        config["remote_write"][0]["metadata_config"] = {"send_interval": "1s"}
        with prometheus.running(config):
            by_pod, service = (Watched(server.api, name=w["name"], create=False) for w in watches)
            eventually(lambda: {one["kind"] for one in service.series(state="live")} == {"counter"})
            for number in range(4):
                pods[f"api-{number + 2}"] = 0
                del pods[f"api-{number}"]
                eventually(lambda: by_pod.get()["series"]["ended"] > number)  # noqa: B023
            rows = service.one()["rows"]
            eventually(lambda: service.one()["rows"] > rows + 20)
            assert (
                prometheus.query('max_over_time(ALERTS{alertname=~"Adesn(Anomaly|Ser.*)"}[1h])')
                == []
            )
            assert np.median(service.about("history", limit=30)["y"]) == pytest.approx(
                2000, rel=0.05
            )

            pods.clear()
            silent = 'count by (watch) (ALERTS{alertname="AdesnSeriesSilent"})'
            eventually(
                lambda: sorted(each["value"][1] for each in prometheus.query(silent)) == ["1", "2"]
            )
