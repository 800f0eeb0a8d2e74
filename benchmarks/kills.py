"""Kill servers at random while clients stream, then compare with a run that nothing disturbed.

python -m benchmarks.kills [--kills 50] [--database sqlite|postgresql]
"""

import argparse
import json
import random
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import psutil
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from tests.harness import Api, Postgres, Server, eventually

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

    def stream(self, stop):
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


@dataclass
class Tally:
    acknowledged: int = 0
    stored_but_unanswered: int = 0
    lost: int = 0
    applied_twice: int = 0
    repeats_answered_differently: int = 0
    answers_that_differ: int = 0
    incident_lists_that_differ: int = 0

    @property
    def faults(self):
        return sum(list(vars(self).values())[2:])


def trial(folder, env, replicas, kills, seed=0):
    chance = random.Random(seed)
    env = {**env, "ADESN_FILES_URL": str(folder / "files")}
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(folder / f"{n}", env)) for n in range(replicas)]
        api, urls = servers[0].api, [server.url for server in servers]
        model = api.trained_model()
        senders = [
            Sender(urls, api.session(model), transport, chance.random())
            for transport in TRANSPORTS * 2
        ]
        stop = threading.Event()
        with ThreadPoolExecutor(len(senders)) as pool:
            streams = [pool.submit(sender.stream, stop) for sender in senders]
            try:
                for _ in range(kills):
                    _await_progress(senders, streams)
                    time.sleep(chance.uniform(0, 0.5))
                    _kill_and_restart(chance.choice(servers))
                _await_progress(senders, streams)
            finally:
                stop.set()
        for stream in streams:
            stream.result()
        return _compare(api, model, senders)


def _await_progress(senders, streams):
    for sender, stream in zip(senders, streams, strict=True):
        before = len(sender.answers)
        eventually(lambda: len(sender.answers) > before or stream.done())  # noqa: B023
        if stream.done():
            stream.result()


def _kill_and_restart(server):
    workers = psutil.Process(server.process.pid).children()
    server.stop(signal.SIGKILL)
    server.start()
    eventually(lambda: not any(map(is_alive, workers)), seconds=30)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _compare(api, model, senders):
    tally = Tally()
    for sender in senders:
        calm, expected = api.session(model), []
        for at in range(0, len(sender.values), 10_000):
            expected += by_batch(api, calm, at + 1, sender.values[at : at + 10_000])
        extra = api.ok("GET", f"/v1/sessions/{sender.session}")["seq"] - len(expected)
        incidents = [
            api.ok("GET", f"/v1/sessions/{each}/incidents") for each in (calm, sender.session)
        ]
        tally.acknowledged += len(sender.answers)
        tally.stored_but_unanswered += sender.unanswered
        tally.lost += sender.lost + max(0, -extra)
        tally.applied_twice += max(0, extra)
        tally.repeats_answered_differently += sender.changed
        tally.answers_that_differ += sum(
            a != b for a, b in zip(sender.answers, expected, strict=True)
        )
        tally.incident_lists_that_differ += incidents[0] != incidents[1]
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], action="append")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    names = [name.replace("_", " ") for name in vars(Tally())]
    print("| database | replicas | kills |", " | ".join(names), "|")
    print("| --- " * (3 + len(names)) + "|", flush=True)
    faults = 0
    for database in options.database or ["sqlite", "postgresql"]:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            env, replicas = {}, 1
            if database == "postgresql":
                env = {"ADESN_DATABASE_URL": stack.enter_context(Postgres()).new_database()}
                replicas = 2
            tally = trial(folder, env, replicas, options.kills, options.seed)
        cells = [replicas, options.kills, *vars(tally).values()]
        print(f"| {database} |", " | ".join(f"{cell:,}" for cell in cells), "|", flush=True)
        faults += tally.faults
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
