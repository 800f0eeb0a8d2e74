"""Go past each default limit on a server capped at 1 GB, and time the refusal. Linux only.

python -m benchmarks.limits
"""

import gzip
import json
import re
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import cramjam
import psutil

from adesn.core import MAX_CANDIDATES, MAX_COLUMNS, MAX_HORIZON, MAX_LAYERS, MAX_NEURONS
from adesn.service.base.limits import MIB, Limits
from adesn.service.sessions.schemas import MOST_SESSIONS_A_CALL
from adesn.service.web.bodies import MOST_VALUES
from adesn.service.web.routing import SETTINGS_BODY_BYTES
from tests.harness import Server, daily_cycle, problem
from tests.parts.jobs import NO_WORKER, imported_model

MEMORY_BYTES = 10**9
GZIP = {"content-encoding": "gzip"}


class Case(NamedTuple):
    """A request past a limit, the status that it must get, and words that its reason must hold."""

    name: str
    status: int
    says: str
    path: str
    body: Callable[[], Any] | None
    headers: dict[str, str] | None = None

    def refusal(self, api):
        """Send it, check the refusal, and return the seconds that it took."""
        body = self.body and self.body()
        content = json.dumps(body) if isinstance(body, dict) else body
        method = "POST" if self.body else "GET"
        began = time.perf_counter()
        response = api.request(method, self.path, content=content, headers=self.headers)
        seconds = time.perf_counter() - began
        assert self.says in problem(response, self.status), (self.name, response.text)
        return seconds


def _pieces(size):
    """A body of undeclared length."""
    piece = b"1\n" * (min(size, MIB) // 2)
    return (piece for _ in range(size // len(piece) + 1))


def _bomb(size):
    """Gzip that expands to eight times `size`."""
    return gzip.compress(b"1\n" * (size // 16), 6) * 64


def _snappy(size):
    return bytes(cramjam.snappy.compress_raw(bytes(8 * size)))


def _csv(rows, columns):
    header = ",".join(f"c{number}" for number in range(columns)).encode()
    return header + (b"\n1" + b",2" * (columns - 1)) * rows + b"\n"


def _filled(size, head, item, tail):
    """JSON of nearly `size` bytes, with as many items as fit."""
    return head + b",".join([item] * ((size - len(head) - len(tail)) // (len(item) + 1))) + tail


def _fields(count):
    return b"{" + b",".join(b'"%d":0' % number for number in range(count)) + b"}"


def _nested(depth):
    return b'{"values":' + b"[" * depth + b"]" * depth + b"}"


def request_cases(limits, session):
    step, steps = (f"/v1/sessions/{session}/{leaf}" for leaf in ("step", "steps"))
    size, rows = limits.body_bytes, limits.batch_rows
    batch = (b'{"values":{"cpu":[', b"1", b"]}}")
    addressed = {"session": session, "values": {"cpu": 1}}
    leap = {"values": {"cpu": 1}, "time": time.time() + 2 * limits.clock_skew_seconds}
    return [
        Case("body", 413, f"{size:,} bytes", steps, lambda: b" " * (size + 1)),
        Case("body, length undeclared", 413, f"{size:,} bytes", steps, lambda: _pieces(size)),
        Case("body after gzip", 413, "expands", steps, lambda: _bomb(size // 2), GZIP),
        Case(
            "line protocol after gzip", 413, "expands", "/api/v2/write", lambda: _bomb(size), GZIP
        ),
        Case("remote write after snappy", 413, "expands", "/api/v1/write", lambda: _snappy(size)),
        Case("body of settings", 413, "bytes", "/v1/models", lambda: _pieces(SETTINGS_BODY_BYTES)),
        Case("nesting in a step", 400, "recursion", step, lambda: _nested(10**5)),
        Case("nesting in settings", 400, "recursion", "/v1/models", lambda: _nested(10**5)),
        Case("batch rows", 413, f"{rows:,}", steps, lambda: {"values": {"cpu": [1] * (rows + 1)}}),
        Case("values in a body", 413, "values", steps, lambda: _filled(size, *batch)),
        Case(
            "unknown fields",
            422,
            "unknown",
            steps,
            lambda: _fields(min(size // 12, MOST_VALUES // 3)),
        ),
        Case(
            "steps in a call",
            422,
            str(MOST_SESSIONS_A_CALL),
            "/v1/steps",
            lambda: {"steps": [addressed] * (MOST_SESSIONS_A_CALL + 1)},
        ),
        Case("time ahead of the clock", 422, "far ahead", step, lambda: leap),
        Case(
            "horizon",
            422,
            str(MAX_HORIZON),
            f"/v1/sessions/{session}/forecast?horizon={MAX_HORIZON + 1}",
            None,
        ),
    ]


def upload_cases(limits):
    size, rows, columns = limits.upload_bytes, limits.rows, limits.columns
    bodies = {
        "upload, length undeclared": (f"{size:,} bytes", lambda: _pieces(size)),
        "upload after gzip": ("expands", lambda: _bomb(limits.expanded_bytes)),
        "nesting in an upload": ("nested", lambda: _nested(limits.nesting)),
        "rows": (f"{rows:,} rows", lambda: _csv(rows + 1, 1)),
        "columns": (f"{columns:,} columns", lambda: _csv(3, columns + 1)),
        "cells": (f"{limits.cells:,} cells", lambda: _csv(limits.cells // 20 + 1, 20)),
    }
    imports = "/v1/models/imported/versions"
    declared = {"content-length": str(sum(map(len, _pieces(size))))}
    return [
        Case("upload", 413, f"{size:,} bytes", "/v1/datasets", lambda: _pieces(size), declared),
        *(Case(name, 413, says, "/v1/datasets", body) for name, (says, body) in bodies.items()),
        Case("imported model", 413, f"{size:,} bytes", imports, lambda: _pieces(size)),
    ]


def model_cases():
    def case(name, limit, **spec):
        body = {"name": "large", "targets": ["cpu"], **spec}
        return Case(name, 422, str(limit), "/v1/models", lambda: body)

    return [
        case("neurons", MAX_NEURONS, layers=2, units=MAX_NEURONS // 2 + 1),
        case("layers", MAX_LAYERS, layers=MAX_LAYERS + 1, units=1),
        case("candidates", MAX_CANDIDATES, eta=[0.1] * (MAX_CANDIDATES + 1)),
        case("a model's columns", MAX_COLUMNS, inputs=list(map(str, range(MAX_COLUMNS)))),
    ]


def count_cases(server, limits, model):
    """Fills the queue and the sessions of a SQLite server that has no worker."""
    api, train = server.api, f"/v1/models/{model}/train"
    dataset = {"dataset": api.upload({"cpu": daily_cycle(100)[1]})}
    api.ok("POST", train, dataset)
    _multiply(server, "jobs", limits.queued_jobs)
    _multiply(server, "sessions", limits.sessions)
    return [
        Case("queued jobs", 503, str(limits.queued_jobs), train, lambda: dataset),
        Case("sessions", 409, f"{limits.sessions:,}", "/v1/sessions", lambda: {"model": model}),
    ]


def _multiply(server, table, total):
    """Copy a table's newest record until there are `total`, which takes seconds, not an hour."""
    with closing(sqlite3.connect(server.data_dir / "adesn.sqlite", timeout=60)) as database:
        names = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
        names = ", ".join(name for name in names if name not in ("key", "id"))
        which = "state = 'queued'" if table == "jobs" else "true"
        database.execute(
            f"WITH RECURSIVE n(i) AS (SELECT count(*) FROM {table} WHERE {which}"
            f" UNION ALL SELECT i + 1 FROM n WHERE i < {total})"
            f" INSERT INTO {table} (id, {names}) SELECT 'copy' || i, {names} FROM n,"
            f" (SELECT * FROM {table} ORDER BY created_at DESC LIMIT 1) WHERE i < {total}"
        )
        database.commit()


def main():
    limits = Limits()
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), NO_WORKER) as server:
        model = imported_model(server.api)
        # Counts all private writable memory, used or not, so it is stricter than a cgroup.
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (MEMORY_BYTES,) * 2)
        session = server.api.session(model)
        cases = request_cases(limits, session) + upload_cases(limits) + model_cases()
        cases += count_cases(server, limits, model)
        print("| limit | status | seconds | server's CPU seconds | its peak memory so far, MiB |")
        print("| --- | --- | --- | --- | --- |")
        slowest = 0
        for case in cases:
            before = sum(process.cpu_times()[:2])
            seconds = case.refusal(server.api)
            cpu = sum(process.cpu_times()[:2]) - before
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024
            print(
                f"| {case.name} | {case.status} | {seconds:.3f} | {cpu:.2f} | {peak} |", flush=True
            )
            slowest = max(slowest, seconds)
        assert server.api.step(session, 50)["seq"] == 1
    sys.exit(slowest > 1)


if __name__ == "__main__":
    main()
