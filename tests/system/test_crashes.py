import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.kills import trial as kills
from tests.harness import Server, eventually
from tests.parts.jobs import imported_model, records, slow_job, starts, succeeds_once, worker_of


def test_random_kills_change_no_answer(tmp_path, backend, new_database):
    replicas = 1 if backend == "sqlite" else 2
    tally = kills.trial(tmp_path, new_database(), replicas, kills=2)
    assert min(tally.rows, tally.samples, tally.promotions, tally.trainings) > 0
    assert tally.faults == 0, tally


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    env = {"ADESN_WORKER_TIMEOUT_SECONDS": "3"}
    with Server(tmp_path_factory.mktemp("crashes"), env) as server:
        yield server


def test_no_worker_outlives_its_server_and_its_job_finishes_after_a_restart(own):
    job = slow_job(own.api)
    eventually(lambda: starts(own.log, job))
    worker = worker_of(own)
    own.stop(signal.SIGKILL)
    eventually(lambda: not kills.is_alive(worker), seconds=30)

    own.start()
    eventually(lambda: starts(own.log, job) == 2)
    # Now both at once, as when a machine is lost, so that nobody hands the job back.
    worker_of(own).kill()
    own.stop(signal.SIGKILL)

    own.start()
    succeeds_once(own.api, job)
    assert starts(own.log, job) == 3


def test_a_job_that_keeps_killing_its_worker_fails_and_frees_the_queue(own):
    job = slow_job(own.api)
    for attempt in (1, 2, 3):
        eventually(lambda attempt=attempt: starts(own.log, job) == attempt)
        worker_of(own).kill()
    failed = own.api.finished(job)
    assert failed["state"] == "failed"
    assert "died 3 times" in failed["error"]
    own.api.trained_model()


def test_sigterm_answers_what_has_begun_and_hands_the_job_back(own):
    api = own.api
    session, job = api.session(imported_model(api)), slow_job(api)
    eventually(lambda: starts(own.log, job))
    worker = worker_of(own)
    body = json.dumps({"values": {"cpu": 50}})
    head = (
        f"POST /v1/sessions/{session}/step HTTP/1.1\r\nhost: localhost\r\n"
        f"expect: 100-continue\r\ncontent-length: {len(body)}\r\n\r\n"
    )
    with (
        socket.create_connection(("127.0.0.1", own.port), timeout=60) as half_sent,
        api.stream("GET", f"/v1/jobs/{job['id']}/events") as events,
        ThreadPoolExecutor() as pool,
    ):
        half_sent.sendall(head.encode())
        assert b"100 Continue" in half_sent.recv(1000)
        stopping = pool.submit(own.stop)
        assert b"succeeded" not in events.read()  # A long wait ends cleanly, and early.
        half_sent.sendall(body.encode())
        assert half_sent.recv(1000).startswith(b"HTTP/1.1 200")
        assert stopping.result() == 0
    assert not kills.is_alive(worker)

    own.start()
    assert api.ok("GET", f"/v1/sessions/{session}")["seq"] == 1
    succeeds_once(api, job)
    attempts = [line.get("attempt") for line in records(own.log) if line.get("job") == job["id"]]
    assert set(attempts) == {1, None}
