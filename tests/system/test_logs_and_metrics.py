import subprocess

from tests.harness import eventually, program, unique
from tests.parts.jobs import imported_model, metric, records


def lines_of(server, request_id):
    return eventually(
        lambda: [line for line in records(server.log) if line.get("request_id") == request_id]
    )


def test_a_request_is_found_in_the_log_by_the_id_in_its_reply(sqlite_server):
    api = sqlite_server.api
    first, second = (api.get("/v1/models/absent").headers["x-request-id"] for _ in range(2))
    assert first != second
    (line,) = lines_of(sqlite_server, first)
    assert (line["method"], line["path"], line["status"]) == ("GET", "/v1/models/absent", 404)
    assert "no model" in line["detail"]
    assert {"time", "level", "seconds"} <= line.keys()


def test_a_callers_request_id_is_kept_only_if_it_is_plain(sqlite_server):
    api, given = sqlite_server.api, unique()
    reply = api.post("/v1/sessions/absent/step", json={}, headers={"x-request-id": given})
    assert reply.headers["x-request-id"] == given
    assert lines_of(sqlite_server, given)[0]["status"] == 422
    odd = '"}, {"level": "error'
    assert api.get("/v1/models", headers={"x-request-id": odd}).headers["x-request-id"] != odd


def test_a_line_break_in_a_path_stays_inside_its_log_line(sqlite_server):
    reply = sqlite_server.api.get("/v1/models/a%0Ab")
    (line,) = lines_of(sqlite_server, reply.headers["x-request-id"])
    assert line["path"] == "/v1/models/a\nb"


def test_metrics_count_what_happens_and_hold_no_names(sqlite_server):
    api = sqlite_server.api
    session = api.session(imported_model(api))
    api.steps(session, [50])
    requests = (
        "adesn_http_request_duration_seconds_count"
        '{method="POST",route="/v1/sessions/{session_id}/steps",status="200"}'
    )
    names = ("adesn_session_rows_total", requests, "adesn_sessions")
    before = [metric(api, name) for name in names]
    api.steps(session, [50, 51, 52])
    api.ok("DELETE", f"/v1/sessions/{session}")
    api.get(f"/{session}")
    assert [metric(api, name) - old for name, old in zip(names, before, strict=True)] == [3, 1, -1]
    assert session not in api.get("/metrics").text
    eventually(lambda: metric(api, "adesn_workers") == 1)


def test_promtool_accepts_the_metrics(sqlite_server):
    command = [program("promtool"), "check", "metrics"]
    checked = subprocess.run(
        command, input=sqlite_server.api.get("/metrics").text, capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stderr
