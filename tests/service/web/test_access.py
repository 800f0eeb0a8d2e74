import json
import re
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from adesn.service.errors import Forbidden, Unauthenticated
from adesn.service.settings import Settings
from adesn.service.web.access import Access
from tests.harness import Api, Server, problem
from tests.service.operations.parts import NO_WORKER, imported_model, records

READ, STREAM, OLD_STREAM = "read-0f3a9c", "stream-77b2e1", "stream-5d10c4"
PUBLIC = {"/healthz", "/readyz"}
# Written out rather than derived, so that a new route is an admin's until it is listed here.
READING_POSTS = {"/v1/sessions/{session_id}/forecast"}
STREAMING_POSTS = {
    "/v1/sessions",
    "/v1/sessions/{session_id}/step",
    "/v1/sessions/{session_id}/steps",
    "/v1/steps",
    "/api/v1/write",
    "/api/v2/write",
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


def step_over_socket(server, session, **options):
    url = f"ws://127.0.0.1:{server.port}/v1/sessions/{session}/stream"
    try:
        with connect(url, proxy=None, **options) as socket:
            socket.send(json.dumps({"values": {"cpu": 50}}))
            assert "prediction" in json.loads(socket.recv(60))
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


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


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "adesn.example", ""])
@pytest.mark.parametrize("key", [None, " , "])
def test_only_loopback_is_open_without_a_key(tmp_path, host, key):
    access = Access(Settings(host=host, api_key=key, data_dir=tmp_path))
    with pytest.raises(Unauthenticated):
        access.check("GET", "/v1/models", {b"host": b"localhost"})


def test_replicas_that_start_together_make_one_key(tmp_path):
    settings = Settings(host="0.0.0.0", data_dir=tmp_path)
    with ThreadPoolExecutor(8) as pool:
        replicas = list(pool.map(Access, [settings] * 8))
    (path,) = tmp_path.iterdir()
    for access in replicas:
        access.check("POST", "/v1/models", {b"authorization": b"Bearer " + path.read_bytes()})


def test_a_key_closes_loopback_too(tmp_path):
    access = Access(Settings(read_key=READ, data_dir=tmp_path))
    with pytest.raises(Unauthenticated):
        access.check("GET", "/v1/models", {})
    with pytest.raises(Forbidden):
        access.check("POST", "/v1/models", {b"authorization": f"Bearer {READ}".encode()})


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"host": "other.example", "origin": "http://other.example"},
        {"host": "127.0.0.1.other.example"},
    ],
)
def test_with_no_key_another_origin_is_refused(sqlite_server, headers):
    api = sqlite_server.api
    problem(api.get("/v1/models", headers=headers), 403)
    reply = api.post("/v1/models", json={"name": "foreign", "targets": ["a"]}, headers=headers)
    problem(reply, 403)
    assert "access-control-allow-origin" not in reply.headers


def test_with_no_key_the_servers_own_pages_work(sqlite_server):
    api = sqlite_server.api
    for host in ("localhost:8000", "127.0.0.1:8000", "[::1]:8000"):
        own = {"host": host, "origin": f"http://{host}", "sec-fetch-site": "same-origin"}
        api.ok("GET", "/v1/models", headers=own)
    session = api.session(imported_model(api))
    assert step_over_socket(sqlite_server, session, origin=sqlite_server.url) == 101
    assert step_over_socket(sqlite_server, session, origin="https://other.example") == 403
