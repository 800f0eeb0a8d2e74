import socket
from contextlib import ExitStack

import pytest

from tests.harness import eventually, problem
from tests.parts.jobs import NO_WORKER


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"])
def test_a_forwarded_request_needs_a_key(sqlite_server, header):
    api, forwarded = sqlite_server.api, {header: "192.0.2.1"}
    assert "ADESN_API_KEY" in problem(api.get("/v1/models", headers=forwarded), 403)
    assert api.get("/healthz", headers=forwarded).is_success


def test_so_does_one_from_a_bare_nginx(sqlite_server):
    with socket.create_connection(("127.0.0.1", sqlite_server.port)) as proxy:
        proxy.sendall(b"GET /v1/models HTTP/1.0\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")
        assert b" 403 " in proxy.recv(100)


@pytest.mark.parametrize(
    ("path", "status"), [("/v1/steps", 408), ("/api/v2/write", 503), ("/v1/datasets", 408)]
)
def test_stalled_bodies_are_timed_out_and_free_their_room(start_service, path, status):
    limits = {"ADESN_LIMITS__BODY_BYTES": "200000", "ADESN_LIMITS__STALL_SECONDS": "0.2"}
    service = start_service(NO_WORKER | limits)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 200000\r\n\r\n".encode()
    with ExitStack() as stack:
        address = ("127.0.0.1", service.port)
        stalled = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(8)]
        for each in stalled:
            each.sendall(head + b" " * 199_999)
        assert {int(each.recv(100).split()[1]) for each in stalled} == {status}
        long = b'{"steps": []}'.ljust(150_000)
        eventually(lambda: service.api.post("/v1/steps", content=long).is_success, 5)
