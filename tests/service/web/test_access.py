from concurrent.futures import ThreadPoolExecutor

import pytest

from adesn.service.base.errors import Forbidden, Unauthenticated
from adesn.service.base.settings import Settings
from adesn.service.web.access import Access
from tests.harness import problem
from tests.parts.incidents import Shop
from tests.parts.jobs import imported_model
from tests.parts.sockets import step_over_socket

READ = "read-0f3a9c"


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


def test_a_stream_key_sees_incidents_and_can_neither_mute_nor_give_feedback(start_service):
    api = start_service({"ADESN_API_KEY": "admin-5d10c4", "ADESN_STREAM_KEY": "stream-77b2e1"}).api
    shop, stream = Shop(api).go(20, a=60), {"authorization": "Bearer stream-77b2e1"}
    [incident] = api.ok("GET", "/v1/incidents", headers=stream)["items"]
    mute = api.ok("POST", "/v1/mutes", {"selector": "other", "end": 4e9})
    for method, path, body in (
        ("POST", "/v1/mutes", {"selector": shop.metric, "end": 4e9}),
        ("DELETE", f"/v1/mutes/{mute['id']}", None),
        ("POST", f"/v1/incidents/{incident['id']}/feedback", {"verdict": "new_normal"}),
    ):
        assert "needs admin" in problem(api.request(method, path, json=body, headers=stream), 403)
    assert (shop.incidents(), api.ok("GET", "/v1/mutes")["items"]) == ([incident], [mute])
