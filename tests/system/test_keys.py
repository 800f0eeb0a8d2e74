"""A server that listens on every address."""

import re
import stat

import pytest

from tests.harness import Api, Server, problem
from tests.parts.jobs import NO_WORKER, imported_model, records
from tests.parts.sockets import step_over_socket

READ, STREAM, OLD_STREAM = "read-0f3a9c", "stream-77b2e1", "stream-5d10c4"


PUBLIC = {"/healthz", "/readyz", "/ping"}

# Written out rather than derived, so that a new route is an admin's until it is listed here.
READING_POSTS = {"/v1/sessions/{session_id}/forecast", "/v1/watches/{name}/preview"}

STREAMING_POSTS = {
    "/v1/sessions",
    "/v1/sessions/{session_id}/step",
    "/v1/sessions/{session_id}/steps",
    "/v1/steps",
    "/api/v1/write",
    "/api/v2/write",
    "/write",
    "/query",
    "/otlp/v1/metrics",
}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    """A server that listens on every address, and was given no admin key."""
    env = {
        "ADESN_READ_KEY": READ,
        "ADESN_STREAM_KEY": f"{OLD_STREAM}, {STREAM}",
        "ADESN_LOG_LEVEL": "debug",
    }
    folder = tmp_path_factory.mktemp("keyed")
    with Server(folder, env | NO_WORKER, ["--host", "0.0.0.0"]) as server:
        server.key = (server.data_dir / "api-key").read_text().strip()
        with Api(server.url, server.key) as server.admin:
            server.model = imported_model(server.admin)
            yield server


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_every_route_needs_its_scope(keyed):
    ladder = [None, "wrong", READ, STREAM, keyed.key]
    paths = keyed.api.ok("GET", "/openapi.json")["paths"]
    assert len(paths) > 20
    for path, operations in paths.items():
        for method in operations:
            if path in PUBLIC:
                refusals = []
            elif method == "get" or path in READING_POSTS:
                refusals = [401, 401]
            elif method == "post" and path in STREAMING_POSTS:
                refusals = [401, 401, 403]
            else:
                refusals = [401, 401, 403, 403]
            url = re.sub(r"\{\w+\}", "1", path)
            replies = [
                keyed.api.request(method, url, headers=key and bearer(key)) for key in ladder
            ]
            statuses = [reply.status_code for reply in replies]
            assert statuses[: len(refusals)] == refusals, (method, path)
            assert not {401, 403} & set(statuses[len(refusals) :]), (method, path)


def test_a_refusal_says_what_is_needed(keyed):
    reply = keyed.api.get("/v1/models")
    assert "Bearer" in problem(reply, 401)
    assert reply.headers["www-authenticate"] == "Bearer"
    assert "needs admin" in problem(keyed.api.delete("/v1/models/m", headers=bearer(STREAM)), 403)


def test_each_key_of_a_list_works(keyed):
    for key in (OLD_STREAM, STREAM):
        keyed.api.ok("POST", "/v1/sessions", {"model": keyed.model}, headers=bearer(key))
    problem(keyed.api.get("/v1/models", headers={"authorization": "Bearer"}), 401)


def test_sockets_need_the_stream_scope(keyed):
    session = keyed.admin.session(keyed.model)
    assert step_over_socket(keyed, session) == 401
    for key, status in {"wrong": 401, READ: 403, STREAM: 101}.items():
        assert step_over_socket(keyed, session, additional_headers=bearer(key)) == status
        assert step_over_socket(keyed, session, subprotocols=["bearer", key]) == status
    assert keyed.admin.ok("GET", f"/v1/sessions/{session}")["seq"] == 2


def test_no_key_reaches_the_log_or_a_reply(keyed):
    session = keyed.admin.session(keyed.model)
    step_over_socket(keyed, session, subprotocols=["bearer", STREAM])
    step_over_socket(keyed, f"{session}/stream?key={STREAM}&", subprotocols=["bearer", READ])
    replies = [
        keyed.api.get(f"/v1/models?api_key={keyed.key}"),
        keyed.api.get("/v1/models", headers={"authorization": f"Basic {READ}"}),
        keyed.api.get(f"/v1/models?api_key={READ}", headers=bearer(READ)),
        keyed.api.delete("/v1/models/m", headers=bearer(STREAM)),
        keyed.admin.get("/metrics"),
    ]
    seen = keyed.log.read_text() + "".join(reply.text for reply in replies)
    assert not [key for key in (READ, STREAM, keyed.key) if key in seen]


def test_a_made_key_is_private_and_announced(keyed):
    path = keyed.data_dir / "api-key"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert len(keyed.key) >= 40
    assert any(line.get("file") == str(path) for line in records(keyed.log))
