"""A full disk, and stored things that are no longer as they were written."""

import sqlite3
from contextlib import closing, contextmanager

import psutil
import pytest

from tests.harness import Server, daily_cycle, problem
from tests.parts.jobs import imported_model, slow_job, succeeds_once, worker_of


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("damage")) as server:
        yield server


@contextmanager
def no_room(*processes):
    """Make every write to a file fail, which unlike a small file system needs no root."""
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        pytest.skip("needs Linux")
    before = [process.rlimit(psutil.RLIMIT_FSIZE) for process in processes]
    for process, (_, hard) in zip(processes, before, strict=True):
        process.rlimit(psutil.RLIMIT_FSIZE, (0, hard))
    try:
        yield
    finally:
        for process, limits in zip(processes, before, strict=True):
            process.rlimit(psutil.RLIMIT_FSIZE, limits)


def execute(server, statement, *parameters):
    with closing(sqlite3.connect(server.data_dir / "adesn.sqlite", timeout=60)) as database:
        rows = database.execute(statement, parameters).fetchall()
        database.commit()
    return rows


def test_a_full_disk_is_503_until_there_is_room(own):
    api = own.api
    model = api.trained_model()
    session, calm = api.session(model), api.session(model)
    assert api.step(session, 50) == api.step(calm, 50)
    job = slow_job(api)
    with no_room(psutil.Process(own.process.pid), worker_of(own)):
        for response in (
            api.post(f"/v1/sessions/{session}/step", json={"values": {"cpu": 999}}),
            api.post(f"/v1/sessions/{session}/steps", json={"values": {"cpu": [999] * 5000}}),
            api.post("/v1/sessions", json={"model": model}),
            api.post("/v1/datasets", json={"values": {"cpu": [1, 2, 3]}}),
            api.post("/v1/datasets", files={"file": b"cpu\n" + b"1\n" * 2**20}),
        ):
            problem(response, 503)
            assert response.headers["retry-after"]
        assert api.ok("GET", f"/v1/sessions/{session}")["seq"] == 1
        api.ok("GET", f"/v1/jobs/{job['id']}?wait=2")  # Long enough for the worker to meet it too.
    assert api.step(session, 55) == api.step(calm, 55)
    succeeds_once(api, job)


def test_a_damaged_model_affects_only_itself_and_can_be_replaced(own):
    api = own.api
    damaged, missing, sound = models = [imported_model(api) for _ in range(3)]
    sessions = [api.session(model) for model in models]
    for session in sessions:
        api.steps(session, daily_cycle(300, first=600)[1])
    files = dict(execute(own, "SELECT model, file FROM versions"))
    own.stop()
    path = own.data_dir / files[damaged]
    original = path.read_bytes()
    path.write_bytes(original[:5000] + bytes([original[5000] ^ 1]) + original[5001:])
    (own.data_dir / files[missing]).unlink()
    own.start()

    steps = [{"session": session, "values": {"cpu": 50}} for session in sessions]
    first, second, third = api.ok("POST", "/v1/steps", {"steps": steps})["results"]
    assert "checksum" in first["error"]["detail"]
    assert "missing" in second["error"]["detail"]
    assert third["seq"] == 301
    assert "damaged" in problem(api.post("/v1/sessions", json={"model": damaged}), 409)
    assert api.get("/metrics").is_success
    assert api.ok("GET", "/v1/sessions", params={"model": damaged})["total"] == 1

    path.write_bytes(original)
    assert api.step(sessions[0], 50)["prediction"] == third["prediction"]

    replacement = api.get(f"/v1/models/{sound}/versions/1/file").content
    api.ok("POST", f"/v1/models/{missing}/versions", content=replacement)
    assert api.ok("POST", f"/v1/models/{missing}/versions/2/promote")["sessions_moved"] == 1
    assert api.step(sessions[1], 50)["seq"] == 301


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE snapshots SET state = substr(state, 1, 100) WHERE session = ?",
        "UPDATE sessions SET tail = substr(tail, 1, 30) WHERE key = ?",
        "DELETE FROM snapshots WHERE session = ?",
    ],
)
def test_a_damaged_session_affects_only_itself_and_can_be_reset(own, damage):
    api = own.api
    model = imported_model(api)
    session, sound = api.session(model), api.session(model)
    api.steps(session, daily_cycle(3000, first=600)[1])
    api.steps(session, daily_cycle(3000, first=3600)[1])
    api.step(session, 50)
    ((key,),) = execute(own, "SELECT key FROM sessions WHERE id = ?", session)
    execute(own, damage, key)
    execute(own, "UPDATE sessions SET lineage = 0 WHERE key = ?", key)  # Voids the cached state.

    steps = [{"session": each, "values": {"cpu": 50}} for each in (session, sound)]
    first, second = api.ok("POST", "/v1/steps", {"steps": steps})["results"]
    assert "Reset it" in first["error"]["detail"]
    api.ok("POST", f"/v1/sessions/{session}/reset")
    assert api.step(session, 50)["prediction"] == second["prediction"]


def test_a_damaged_dataset_is_named_by_reads_and_by_jobs(own):
    api = own.api
    dataset = api.upload({"cpu": daily_cycle(600)[1]})
    path = own.data_dir / "datasets" / f"{dataset}.parquet"
    content = path.read_bytes()
    path.write_bytes(content[:1000] + bytes(8) + content[1008:])
    assert "damaged" in problem(api.get(f"/v1/datasets/{dataset}/values"), 409)
    assert "damaged" in api.train(api.model(), dataset)["error"]
    api.ok("DELETE", f"/v1/datasets/{dataset}")
