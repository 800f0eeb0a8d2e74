"""A load generator light enough to share a small machine with the server that it measures.

Each connection sends a request encoded beforehand, waits for the reply, and sends the next.
"""

import itertools
import json
import select
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass
class Result:
    seconds: float
    latencies: np.ndarray

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def latency(self, percentile: float) -> float:
        return float(np.percentile(self.latencies, percentile))


class Http:
    def __init__(self, port: int, calls: Sequence[tuple[str, object]]) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.requests = itertools.cycle([self.encode(*call) for call in calls])

    def encode(self, path: str, body: object) -> bytes:
        content = json.dumps(body).encode()
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        return f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content

    def complete(self, reply: bytes) -> bool:
        head, gap, body = reply.partition(b"\r\n\r\n")
        if not gap or len(body) < int(head.partition(b"content-length: ")[2].split(b"\r")[0]):
            return False
        if not head.startswith(b"HTTP/1.1 200") or b'"error"' in body:
            raise RuntimeError(f"A request failed: {reply[:500]!r}")
        return True


class WebSocket(Http):
    def __init__(self, port: int, path: str, bodies: Sequence[object]) -> None:
        super().__init__(port, [(path, body) for body in bodies])
        self.socket.sendall(
            f"GET {path} HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n"
            "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
        )
        if not (reply := self.socket.recv(4096)).startswith(b"HTTP/1.1 101"):
            raise RuntimeError(f"The handshake failed: {reply!r}")

    def encode(self, path: str, body: object) -> bytes:
        content = json.dumps(body).encode()  # A short text frame, under a mask of zeros.
        return bytes([0x81, 0x80 | len(content), 0, 0, 0, 0]) + content

    def complete(self, reply: bytes) -> bool:
        if len(reply) < 4 + int.from_bytes(reply[2:4]):
            return False
        if b'"accepted":true' not in reply:
            raise RuntimeError(f"A step failed: {reply[:500]!r}")
        return True


def drive(connections: Sequence[Http], seconds: float, warm_up: float = 0) -> Result:
    """Keep every connection busy for `warm_up` and then `seconds`, and close them."""
    poll, clock = select.poll(), time.perf_counter
    waiting, latencies = {}, []
    began = clock() + warm_up
    for connection in connections:
        connection.socket.settimeout(None)
        poll.register(connection.socket, select.POLLIN)
        waiting[connection.socket.fileno()] = connection, clock(), b""
        connection.socket.sendall(next(connection.requests))
    while waiting:
        if not (events := poll.poll(120_000)):
            raise TimeoutError("The server stopped answering.")
        for number, _ in events:
            connection, sent, reply = waiting.pop(number)
            if not (more := connection.socket.recv(2**16)):
                raise ConnectionError("The server closed a connection.")
            reply += more
            if not connection.complete(reply):
                waiting[number] = connection, sent, reply
                continue
            now = clock()
            if now > began:
                latencies.append(now - sent)
            if now - began < seconds:
                waiting[number] = connection, now, b""
                connection.socket.sendall(next(connection.requests))
    elapsed = clock() - began
    for connection in connections:
        connection.socket.close()
    return Result(elapsed, np.array(latencies))
