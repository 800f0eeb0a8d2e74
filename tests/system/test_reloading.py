"""SIGHUP."""

import json
import signal
import subprocess
import sys

import psutil
import yaml

from tests.harness import Api, eventually, problem
from tests.parts.watches import Watched, http_server


def events(log, event):
    lines = [json.loads(line) for line in log.read_text().split("\n")[:-1] if line.startswith("{")]
    return [line for line in lines if line["event"].startswith(event)]


def hang_up(process, log, event):
    """The first line about `event` that the signal causes."""
    before = len(events(log, event))
    process.send_signal(signal.SIGHUP)
    return eventually(lambda: events(log, event)[before:], 30)[0]


def names(api):
    return [watch["name"] for watch in api.ok("GET", "/v1/watches")["items"]]


def test_a_server_and_its_worker_take_the_new_file(tmp_path, start_server):
    config, asked = tmp_path / "adesn.yml", []
    kept, dropped, added = ({"name": name, "selector": name} for name in ("kept", "old", "new"))
    first = {"api_key": "first", "watches": [kept, dropped]}

    def answer(request):
        asked.append((request.path, request.headers["x-scope-orgid"]))
        return 404, {}, b""

    with http_server(answer) as address:
        first["prometheus_url"] = f"http://{address}/old"
        config.write_text(yaml.safe_dump(first))
        server = start_server(args=["--config", str(config)])
        eventually(lambda: events(server.log, "worker started"))
        second = {
            "api_key": "second",
            "prometheus_url": f"http://{address}/new",
            "prometheus_headers": {"X-Scope-OrgID": "shop"},
            "remote_write_url": f"http://{address}/push",
            "watches": [kept, added],
            "limits": {"watches": 3, "body_bytes": 10**6},
            "fsync_steps": False,
        }
        with Api(server.url, "first") as before, Api(server.url, "second") as after:
            for bad, cause in [
                ("watches: [", "not valid YAML"),
                (yaml.safe_dump(second | {"limits": {"watches": 1}}), "limit of 1 watches"),
            ]:
                config.write_text(bad)
                assert cause in hang_up(server.process, server.log, "cannot reload")["cause"]
                assert names(before) == ["kept", "old"]
                assert after.get("/v1/watches").status_code == 401
            before.ok("DELETE", Watched(before).path)

            config.write_text(yaml.safe_dump(second))
            later = hang_up(server.process, server.log, "these settings change only at a restart")
            assert later["settings"] == ["fsync_steps", "limits.body_bytes"]
            assert names(after) == ["kept", "new", "old"]
            assert "config" in after.ok("GET", "/v1/watches/old")["problems"]
            assert before.get("/v1/watches").status_code == 401
            fourth = after.post("/v1/watches", json={"name": "fourth", "selector": "a"})
            assert "limit of 3" in problem(fourth, 409)

            [worker] = psutil.Process(server.process.pid).children()
            worker.send_signal(signal.SIGHUP)
            eventually(lambda: len(events(server.log, "reloaded")) == 2)
            Watched(after, name="new", create=False).send([1.0])
            eventually(lambda: any(path.startswith("/new/") and to for path, to in asked), 60)
            eventually(lambda: any(path == "/push" for path, _ in asked), 60)
    assert len(events(server.log, "worker started")) == 1
    assert not any(path.startswith("/old") for path, _ in asked)
    assert "second" not in server.log.read_text().replace("seconds", "")


def test_with_no_file_a_server_carries_on(sqlite_server):
    said = hang_up(sqlite_server.process, sqlite_server.log, "cannot reload")
    assert "--config" in said["cause"]
    assert sqlite_server.api.get("/readyz").is_success


def test_a_worker_of_its_own_reloads(tmp_path):
    config, log = tmp_path / "adesn.yml", tmp_path / "log"
    config.write_text("log_level: info")
    command = [sys.executable, "-P", "-m", "adesn.service", "worker", "--config", config]
    with (
        log.open("wb") as file,
        subprocess.Popen([*command, "--data-dir", tmp_path / "data"], stderr=file) as worker,
    ):
        try:
            eventually(lambda: events(log, "worker started"))
            config.write_text("log_level: warning\nfsync_steps: false")
            hang_up(worker, log, "these settings")
        finally:
            worker.terminate()
    assert (worker.returncode, events(log, "worker stopped")) == (0, [])
