"""Starting, and starting again."""

import signal
import subprocess

from tests.harness import Api, daily_cycle, eventually, problem
from tests.parts.jobs import adesn


def test_a_file_that_is_no_database_stops_the_server_with_a_reason(tmp_path):
    path, content = tmp_path / "adesn.sqlite", b"something else\n" * 100
    path.write_bytes(content)
    server = adesn("serve", "--port", 0, "--data-dir", tmp_path, stderr=subprocess.PIPE)
    _, errors = server.communicate(timeout=600)
    assert server.returncode != 0
    assert "not a database" in errors
    assert "Traceback" not in errors
    assert path.read_bytes() == content


TIMES, VALUES = daily_cycle(900, Api.TRAINING_ROWS)


def test_everything_is_there_after_a_restart(start_server, new_database):
    limits = {"ADESN_LIMITS__HISTORY_ROWS": "20", "ADESN_LIMITS__CACHED_SESSIONS": "1"}
    server = start_server(new_database() | limits)
    api = server.api
    model = api.trained_model()
    expected = api.steps(api.session(model), VALUES)["prediction"]["cpu"]["value"]
    session, other, predictions = api.session(model), api.session(model), []
    for first, how in ((0, signal.SIGTERM), (300, signal.SIGKILL), (600, None)):
        for at in range(first, first + 300, 10):
            predictions += api.steps(session, VALUES[at : at + 10])["prediction"]["cpu"]["value"]
            api.step(other, 1)  # Pushes the first session out of memory.
        if how:
            records = [api.ok("GET", f"/v1/{kind}") for kind in ("datasets", "models", "jobs")]
            server.stop(how)
            server.start()
            assert [api.ok("GET", f"/v1/{k}") for k in ("datasets", "models", "jobs")] == records
    assert predictions == expected
    trimmed = api.post(f"/v1/sessions/{session}/step", json={"values": {"cpu": 1}, "seq": 5})
    assert "too long ago" in problem(trimmed, 409)


def test_old_jobs_go_with_their_rows_and_leave_their_versions(start_server):
    server = start_server({"ADESN_LIMITS__JOB_RETENTION_SECONDS": "2"})
    api = server.api
    dataset = api.upload({"cpu": daily_cycle(600)[1]})
    model = api.trained_model(dataset)
    job = api.finished(api.ok("POST", f"/v1/models/{model}/backtest", {"dataset": dataset}))
    eventually(lambda: api.ok("GET", "/v1/jobs")["total"] == 0)
    problem(api.get(f"/v1/datasets/{job['result']['dataset']}"), 404)
    assert [path.stem for path in server.data_dir.glob("datasets/*")] == [dataset]
    assert api.step(api.session(model), 50)["seq"] == 1
