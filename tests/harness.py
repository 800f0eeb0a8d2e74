"""Real parts for tests: server processes, a PostgreSQL cluster, and a client with shortcuts."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import psycopg
import pytest

from adesn.service.cli.local_server import LocalServer

START = 1_704_067_200  # 2024-01-01T00:00:00Z
STEP = 3600


def program(name, *folders):
    """A program's path. Without it the test is skipped, or fails under CI."""
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if found is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def unique(prefix="t"):
    return f"{prefix}-{secrets.token_hex(5)}"


def eventually(check, seconds=120):
    """The first truthy result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.05)
    return result


def daily_cycle(rows, first=0, seed=0):
    """Hourly times and noisy values, from row `first` of an endless series."""
    index = np.arange(first, first + rows)
    noise = np.random.default_rng([seed, first]).normal(0, 0.5, rows)
    return (START + STEP * index).tolist(), (50 + 20 * np.sin(index * np.pi / 12) + noise).tolist()


def problem(response, status):
    """The detail of a problem document with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


class Api(httpx.Client):
    TRAINING_ROWS = 600

    def __init__(self, url, key=None):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=600, trust_env=False)

    def ok(self, method, path, body=None, **options):
        response = self.request(method, path, json=body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def upload(self, values, time=None):
        body = {"values": values} | ({"time": time} if time else {})
        return self.ok("POST", "/v1/datasets", body)["id"]

    def finished(self, job):
        return self.ok("GET", f"/v1/jobs/{job['id']}", params={"wait": 500})

    def train(self, name, dataset):
        return self.finished(self.ok("POST", f"/v1/models/{name}/train", {"dataset": dataset}))

    def model(self, **spec):
        body = {"name": unique("model"), "targets": ["cpu"], **spec}
        return self.ok("POST", "/v1/models", body)["name"]

    def trained_model(self, dataset=None, **spec):
        """A model of `cpu`, by default trained on the first TRAINING_ROWS of `daily_cycle`."""
        times, values = daily_cycle(self.TRAINING_ROWS)
        name = self.model(**spec)
        job = self.train(name, dataset or self.upload({"cpu": values}, times))
        assert job["state"] == "succeeded", job
        return name

    def session(self, model, **options):
        return self.ok("POST", "/v1/sessions", {"model": model, **options})["id"]

    def step(self, session, value, **fields):
        return self.ok("POST", f"/v1/sessions/{session}/step", {"values": {"cpu": value}, **fields})

    def steps(self, session, values, **fields):
        body = {"values": {"cpu": values}, **fields}
        return self.ok("POST", f"/v1/sessions/{session}/steps", body)


class Server(LocalServer):
    """A server process with a client, `api`, that outlives its restarts."""

    api = None

    def start(self):
        super().start()
        self.api = self.api or Api(self.url, self.env.get("ADESN_API_KEY"))
        return self

    def __exit__(self, *_):
        self.stop()
        self.api.close()


class Postgres:
    """A throwaway cluster on a free loopback port."""

    def __enter__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.bin = Path(program("pg_ctl", *debian)).parent
        self.folder = Path(tempfile.mkdtemp(prefix="adesn-postgres-"))
        self.port = free_port()
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "-D", "data", "-U", "adesn", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def run(self, name, *args):
        command = [self.bin / name, *args]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        self.run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def new_database(self):
        """The URL of an empty database."""
        base, name = f"postgresql://adesn@127.0.0.1:{self.port}", f"db_{secrets.token_hex(5)}"
        with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{base}/{name}"


@contextmanager
def pooler(cluster):
    """PgBouncer in transaction mode. Gives a function that points a database's URL at it."""
    port, folder = free_port(), cluster.folder
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={cluster.port} user=adesn\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
    )
    command = [program("pgbouncer", "/usr/sbin"), "--quiet", "pgbouncer.ini"]
    with subprocess.Popen(command, cwd=folder, user=cluster.user) as process:
        try:
            yield lambda url: url.replace(f":{cluster.port}/", f":{port}/")
        finally:
            process.kill()
