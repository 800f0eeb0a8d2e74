"""Keep sessions and jobs coming and going, and see whether memory and the database level off.

python -m benchmarks.soak [--minutes 10]
"""

import argparse
import itertools
import os
import random
import sys
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import psycopg

from tests.harness import Postgres, Server, daily_cycle

# Retention is shortened so that ten minutes hold many lifetimes. History keeps its default.
SETTINGS = {"ADESN_LIMITS__IDLE_SECONDS": "20", "ADESN_LIMITS__JOB_RETENTION_SECONDS": "30"}
ROUND_SECONDS = 0.2
LASTING, PASSING = 20, 200
PARTS = 5
# The last fifth of the run may exceed the fifth before it by this share, plus these bytes.
GROWTH, NOISE = 0.05, 2**20


class Traffic:
    """Lasting sessions whose logs must be trimmed, and passing ones that go idle and then go."""

    def __init__(self, api):
        self.rows = self.sessions = self.jobs = 0
        self._api = api
        self._random = random.Random(0)
        self._values = daily_cycle(2400)[1]
        self._dataset = api.upload({"cpu": self._values[:600]})
        self._model = api.trained_model(self._dataset)
        self._lasting = [api.session(self._model) for _ in range(LASTING)]
        self._passing = deque()
        self._retrained = None

    def round(self, number):
        api = self._api
        self._passing.append(api.session(self._model))
        self.sessions += 1
        if len(self._passing) > PASSING:
            api.ok("DELETE", f"/v1/sessions/{self._passing.popleft()}")
        for session in (self._passing[-1], self._random.choice(self._lasting)):
            at = self._random.randrange(0, 2000, 24)
            self.rows += len(api.steps(session, self._values[at : at + 312])["seq"])
        steps = [{"session": each, "values": {"cpu": 50}} for each in self._lasting]
        self.rows += len(api.ok("POST", "/v1/steps", {"steps": steps})["results"])
        api.ok("GET", f"/v1/sessions/{self._passing[-1]}/forecast?horizon=24")
        if number % 50 == 0:
            self._run_jobs()

    def _run_jobs(self):
        api, body = self._api, {"dataset": self._dataset}
        if self._retrained:
            api.ok("DELETE", f"/v1/models/{self._retrained}?force=true")
        self._retrained = api.model()
        api.ok("POST", f"/v1/models/{self._retrained}/train", body)
        api.ok("POST", f"/v1/models/{self._model}/backtest", body)
        api.get("/metrics").raise_for_status()
        self.jobs += 2


def sizes(server):
    """Bytes of memory and of storage."""
    process = psutil.Process(server.process.pid)
    (worker,) = process.children()
    on_disk = {"database": 0, "files": 0}
    for folder, _, names in os.walk(server.data_dir):
        for name in names:
            with suppress(FileNotFoundError):
                kind = "database" if name.startswith("adesn.sqlite") else "files"
                on_disk[kind] += Path(folder, name).stat().st_size
    if url := server.env.get("ADESN_DATABASE_URL"):
        with psycopg.connect(url) as connection:
            size = connection.execute("SELECT pg_database_size(current_database())")
            (on_disk["database"],) = size.fetchone()
    memory = {"server memory": process, "worker memory": worker}
    return {name: each.memory_info().rss for name, each in memory.items()} | on_disk


def soak(folder, env, seconds):
    """The traffic that was sent, and each size's mean over each part of the run."""
    with Server(folder, SETTINGS | env) as server:
        traffic, parts = Traffic(server.api), [[] for _ in range(PARTS)]
        began = time.monotonic()
        for number in itertools.count():
            elapsed = time.monotonic() - began
            if elapsed >= seconds:
                break
            traffic.round(number)
            if number % 5 == 0:
                parts[int(elapsed / seconds * PARTS)].append(sizes(server))
            time.sleep(max(0, began + elapsed + ROUND_SECONDS - time.monotonic()))
    return traffic, {
        name: [np.mean([sample[name] for sample in part]) for part in parts] for name in parts[0][0]
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10)
    seconds = 60 * parser.parse_args().minutes

    with tempfile.TemporaryDirectory() as folder, Postgres() as cluster:
        envs = {"sqlite": {}, "postgresql": {"ADESN_DATABASE_URL": cluster.new_database()}}
        with ThreadPoolExecutor() as pool:
            runs = {
                name: pool.submit(soak, Path(folder, name), env, seconds)
                for name, env in envs.items()
            }
    spans = [f"to minute {seconds / 60 * (part + 1) / PARTS:g}" for part in range(PARTS)]
    print("| database | mean MiB of |", " | ".join(spans), "| last change |")
    print("| --- " * (PARTS + 3) + "|")
    growing = False
    for database, run in runs.items():
        for name, means in run.result()[1].items():
            growing |= means[-1] > means[-2] * (1 + GROWTH) + NOISE
            cells = " | ".join(f"{mean / 2**20:.1f}" for mean in means)
            print(f"| {database} | {name} | {cells} | {means[-1] / means[-2] - 1:+.1%} |")
    for database, run in runs.items():
        sent = run.result()[0]
        print(f"\n{database}: {sent.rows:,} rows, {sent.sessions:,} sessions, {sent.jobs} jobs.")
    sys.exit(bool(growing))


if __name__ == "__main__":
    main()
