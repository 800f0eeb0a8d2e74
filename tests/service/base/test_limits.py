import gzip
import json
import select
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from socket import create_connection

import pytest
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from adesn.service.base.limits import MIB, Limits
from benchmarks import limits as benchmark
from tests.harness import daily_cycle, eventually, problem
from tests.parts.jobs import NO_WORKER, imported_model, metric
from tests.parts.service import Service

SMALL = Limits(
    body_bytes=3 * MIB,
    batch_rows=1000,
    waiting_requests=3,
    upload_bytes=2 * MIB,
    expanded_bytes=2 * MIB,
    rows=5000,
    columns=30,
    cells=20_000,
    queued_jobs=4,
    sessions=30,
    cached_sessions=3,
    idle_seconds=2,
    history_rows=100,
)
ENV = NO_WORKER | {"ADESN_LIMITS": SMALL.model_dump_json()}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("limits"), ENV) as server:
        server.model = imported_model(server.api)
        yield server


def open_database(server):
    return closing(sqlite3.connect(server.data_dir / "adesn.sqlite", timeout=60))


def test_each_limit_is_refused_with_its_reason_and_changes_nothing(start_service):
    server = start_service(ENV)
    api = server.api
    model = imported_model(api)
    session = api.session(model)
    cases = benchmark.request_cases(SMALL, session) + benchmark.upload_cases(SMALL)
    for case in cases + benchmark.model_cases() + benchmark.count_cases(server, SMALL, model):
        case.refusal(api)
    assert api.step(session, 50)["seq"] == 1
    totals = {kind: api.ok("GET", f"/v1/{kind}")["total"] for kind in ("datasets", "models")}
    assert totals == {"datasets": 1, "models": 1}

    api.ok("DELETE", f"/v1/sessions/{session}")
    api.session(model)


def test_what_is_just_within_a_limit_is_taken(small):
    api = small.api
    session = api.session(small.model)
    assert len(api.steps(session, [50] * SMALL.batch_rows)["seq"]) == SMALL.batch_rows
    body = json.dumps({"values": {"cpu": 50}}).ljust(SMALL.body_bytes).encode()
    api.ok("POST", f"/v1/sessions/{session}/step", content=body)
    api.ok(
        "POST", f"/v1/sessions/{session}/step", content=gzip.compress(body), headers=benchmark.GZIP
    )
    api.upload({name: list(range(SMALL.rows)) for name in "abcd"})


def test_a_time_far_ahead_does_not_block_the_rows_after_it(small):
    api, now = small.api, time.time()
    session = api.session(small.model)
    assert api.step(session, 50, time=now)["accepted"]
    leap = {"values": {"cpu": 50}, "time": now + 365 * 86_400}
    assert "far ahead" in problem(api.post(f"/v1/sessions/{session}/step", json=leap), 422)
    assert api.step(session, 50, time=now + 60)["accepted"]


def test_a_huge_socket_message_closes_the_socket_alone(small):
    session = small.api.session(small.model)
    with connect(f"ws://127.0.0.1:{small.port}/v1/sessions/{session}/stream", proxy=None) as socket:
        with suppress(ConnectionClosedError):
            socket.send(" " * (MIB + 1))
        with pytest.raises(ConnectionClosedError):
            socket.recv(60)
    assert small.api.step(session, 50)["seq"] == 1


def test_overload_is_503_and_applies_only_what_it_acknowledges(small):
    api = small.api
    session = api.session(small.model)
    with open_database(small) as database, ThreadPoolExecutor(10) as pool:
        database.execute("BEGIN IMMEDIATE")  # Steps now pile up behind the lock.
        path, body = f"/v1/sessions/{session}/step", {"values": {"cpu": 50}}
        calls = [pool.submit(api.post, path, json=body) for _ in range(10)]
        refused = next(as_completed(calls)).result()
        database.rollback()
    assert "overloaded" in problem(refused, 503)
    assert refused.headers["retry-after"] == "1"
    acknowledged = sum(call.result().is_success for call in calls)
    assert api.ok("GET", f"/v1/sessions/{session}")["seq"] == acknowledged >= 3


def test_long_bodies_share_a_budget_of_memory(small):
    session = small.api.session(small.model)
    path = f"/v1/sessions/{session}/step"
    body = json.dumps({"values": {"cpu": 50}}).ljust(SMALL.body_bytes).encode()
    head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n"
    with ExitStack() as stack:
        unfinished = [
            stack.enter_context(create_connection(("127.0.0.1", small.port), 60)) for _ in range(9)
        ]
        for connection in unfinished:
            connection.sendall(head.encode() + body[:-1])
        (refused, *_), _, _ = select.select(unfinished, [], [], 60)
        assert refused.recv(1000).startswith(b"HTTP/1.1 503")
        assert small.api.step(session, 50)["seq"] == 1
    eventually(lambda: small.api.post(path, content=body).is_success)


def test_sessions_leave_memory_and_come_back_unchanged(small):
    api = small.api
    sessions = [api.session(small.model) for _ in range(5)]
    for session in sessions:
        api.steps(session, [50, 55, 60])
    assert metric(api, "adesn_sessions_cached") <= SMALL.cached_sessions
    expected = api.step(sessions[-1], 65)
    eventually(lambda: metric(api, "adesn_sessions_cached") == 0)
    assert [api.step(session, 65) for session in sessions[:-1]] == [expected] * 4


def test_the_log_is_trimmed_to_the_history(small):
    api = small.api
    session, values = api.session(small.model), daily_cycle(3000, first=600)[1]
    for at in range(0, len(values), 50):
        api.steps(session, values[at : at + 50])
    kept = api.ok("GET", f"/v1/sessions/{session}/history?limit=3000")["values"]["cpu"]
    assert SMALL.history_rows <= len(kept) < 500
    assert kept == values[-len(kept) :]
    repeat = api.post(f"/v1/sessions/{session}/step", json={"values": {"cpu": 1}, "seq": 5})
    assert "too long ago" in problem(repeat, 409)
