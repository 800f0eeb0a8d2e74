"""Clients that stream rows to sessions, by every transport."""

import json
import random
import time
from contextlib import ExitStack

import httpx
import numpy as np
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from tests.harness import Api

LEAVES = ("seq", "time", "accepted", "ready", "anomaly_score", "alert", "reason")


class Interrupted(Exception):
    """The server said 503."""


def _unless_interrupted(reply):
    if reply.get("status") == 503:
        raise Interrupted
    assert "prediction" in reply, reply
    return reply


def rows_of(reply):
    """The answers in a `step` or `steps` reply, as one tuple a row."""
    _unless_interrupted(reply)
    leaves = [*(reply[name] for name in LEAVES), *reply["prediction"]["cpu"].values()]
    return list(zip(*leaves, strict=True)) if isinstance(reply["seq"], list) else [tuple(leaves)]


def by_step(api, session, seq, values):
    body = {"values": {"cpu": values[0]}, "seq": seq}
    return rows_of(api.post(f"/v1/sessions/{session}/step", json=body).json())


def by_batch(api, session, seq, values):
    body = {"values": {"cpu": values}, "seq": seq}
    return rows_of(api.post(f"/v1/sessions/{session}/steps", json=body).json())


def _singles(seq, values):
    return [{"values": {"cpu": value}, "seq": seq + at} for at, value in enumerate(values)]


def by_address(api, session, seq, values):
    steps = [{"session": session, **step} for step in _singles(seq, values)]
    reply = api.post("/v1/steps", json={"steps": steps}).json()
    return [row for result in reply.get("results", [reply]) for row in rows_of(result)]


def by_socket(api, session, seq, values):
    url = api.base_url.copy_with(scheme="ws", path=f"/v1/sessions/{session}/stream")
    with connect(str(url), proxy=None, open_timeout=60) as socket:
        for step in _singles(seq, values):
            socket.send(json.dumps(step))
        return [row for _ in values for row in rows_of(json.loads(socket.recv(60)))]


# Each transport, with the most rows that it sends at once.
TRANSPORTS = ((by_step, 1), (by_batch, 40), (by_address, 10), (by_socket, 20))


class Sender:
    """Streams one session to any replica. Rows have no time, so one applied twice would show."""

    def __init__(self, urls, session, transport, seed):
        self.session = session
        self.values, self.answers = [], []
        self.lost = self.changed = self.unanswered = 0
        self._urls = urls
        self._send, self._most = transport
        self._random = random.Random(seed)

    @property
    def progress(self):
        return len(self.answers)

    def run(self, stop):
        with ExitStack() as stack:
            self._apis = [stack.enter_context(Api(url)) for url in self._urls]
            while not stop.wait(0.002):
                first = len(self.values)
                count = self._random.randint(1, self._most)
                self.values += [self._value(first + at) for at in range(count)]
                self.answers += self._deliver(first)

    def _value(self, row):
        spike = 100 * (self._random.random() < 0.002)
        return float(50 + 20 * np.sin(row * np.pi / 12)) + self._random.gauss(0, 0.5) + spike

    def _deliver(self, first):
        interrupted, deadline = False, time.monotonic() + 600
        while time.monotonic() < deadline:
            api = self._random.choice(self._apis)
            try:
                if interrupted:
                    self._audit(api, first)
                    interrupted = False
                return self._send(api, self.session, first + 1, self.values[first:])
            except (httpx.TransportError, WebSocketException, OSError, Interrupted):
                interrupted = True
                time.sleep(0.05)
        raise TimeoutError("no server came back")

    def _audit(self, api, acknowledged):
        """After a failure: every acknowledged row is there, and the last keeps its answer."""
        stored = _unless_interrupted(api.get(f"/v1/sessions/{self.session}").json())["seq"]
        self.lost += max(0, acknowledged - stored)
        self.unanswered += stored > acknowledged
        if acknowledged:
            again = by_step(api, self.session, acknowledged, self.values[acknowledged - 1 :])
            self.changed += again != self.answers[-1:]

    def check(self, api, tally, model=None):
        """Given the `model`, also compare with a session that nothing disturbed."""
        extra = api.ok("GET", f"/v1/sessions/{self.session}")["seq"] - len(self.values)
        tally.rows += len(self.answers)
        tally.stored_but_unanswered += self.unanswered
        tally.lost += self.lost + max(0, -extra)
        tally.doubled += max(0, extra)
        tally.answers_that_differ += self.changed
        if model:
            calm, expected = api.session(model), []
            for at in range(0, len(self.values), 10_000):
                expected += by_batch(api, calm, at + 1, self.values[at : at + 10_000])
            pairs = zip(self.answers, expected, strict=True)
            tally.answers_that_differ += sum(a != b for a, b in pairs)
            ours, theirs = (_incidents(api, each) for each in (self.session, calm))
            tally.answers_that_differ += ours != theirs


def _incidents(api, session):
    items = api.ok("GET", f"/v1/sessions/{session}/incidents")["items"]
    return [(each["first_seq"], each["last_seq"], each["peak_score"]) for each in items]
