"""The service's speed through each interface, beside ReservoirPy behind FastAPI.

    python -m benchmarks.serving [--seconds 2] [--rounds 3]

ADESN runs with its defaults: bands, alerts, and every row committed before its answer. The two
servers take turns, and each figure is the median of the rounds.
"""

import argparse
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.load import Http, WebSocket, drive
from benchmarks.peers import reservoirpy_stack
from benchmarks.workload import as_csv, clone_session, metric, step_bodies, step_connections, train
from tests.harness import Server, eventually, free_port

TEN_ETAS = [round(0.001 * n, 3) for n in range(10)]
WARM_UP = 0.5
Figures = dict[str, list[float]]


@contextmanager
def peer_server() -> Iterator[int]:
    port = free_port()

    def listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, "-m", "benchmarks.peer_server", str(port)]) as process:
        try:
            eventually(listening)
            yield port
        finally:
            process.terminate()


def time_steps(server: Server, peer: int, model: str, seconds: float, figures: Figures) -> None:
    # Each measurement has sessions of its own, whose rows carry on from the training data.
    ids = clone_session(server, server.api.session(model), 1100)
    for name, port in (("peer", peer), ("adesn", server.port)):
        names = ids[:65] if name == "adesn" else [f"s{index}" for index in range(65)]
        together = drive(step_connections([port], names[:64], 32), seconds, WARM_UP)
        figures[f"{name} rate"].append(together.rate)
        alone = drive(step_connections([port], names[64:], 1), seconds, WARM_UP)
        figures[f"{name} median"].append(alone.latency(50))
        figures[f"{name} p99"].append(alone.latency(99))

    port, bodies = server.port, step_bodies(288 * 4)
    sockets = [WebSocket(port, f"/v1/sessions/{each}/stream", bodies) for each in ids[65:97]]
    figures["sockets"].append(drive(sockets, seconds, WARM_UP).rate)

    batches = [{"values": {"cpu": part.tolist()}} for part in metric(36_000).reshape(-1, 1000)]
    calls = [(f"/v1/sessions/{ids[99]}/steps", batch) for batch in batches]
    figures["steps"].append(1000 * drive([Http(port, calls)], seconds, WARM_UP).rate)

    calls = [
        ("/v1/steps", {"steps": [{"session": each, **body} for each in ids[100:]]})
        for body in bodies[:288]
    ]
    figures["many"].append(1000 * drive([Http(port, calls)], seconds, WARM_UP).rate)


def time_steps_while_training(server: Server, model: str, seconds: float, figures: Figures) -> None:
    api = server.api
    dataset = api.ok("POST", "/v1/datasets", content=as_csv(300_000))["id"]
    job = api.ok("POST", f"/v1/models/{api.model(units=200)}/train", {"dataset": dataset})
    eventually(lambda: api.ok("GET", f"/v1/jobs/{job['id']}")["state"] == "running")
    result = drive(step_connections([server.port], [api.session(model)], 1), seconds, WARM_UP)
    if api.ok("POST", f"/v1/jobs/{job['id']}/cancel")["state"] != "cancelled":
        raise RuntimeError("The job ended before the measurement did.")
    figures["training p99"].append(result.latency(99))
    api.trained_model()  # Waits until the worker is idle again.


def time_training(server: Server, figures: Figures) -> None:
    content, series = as_csv(10_000), metric(10_001)[:, None] / 100
    began = time.perf_counter()
    train(server.api, content, eta=TEN_ETAS)
    figures["adesn training"].append(time.perf_counter() - began)
    began = time.perf_counter()
    for _ in TEN_ETAS:
        reservoirpy_stack().fit(series[:-1], series[1:])
    figures["peer training"].append(time.perf_counter() - began)


def time_start(server: Server, session: str, figures: Figures) -> None:
    server.stop()
    began = time.perf_counter()
    server.start().api.step(session, 50)
    figures["start"].append(time.perf_counter() - began)


def report(figures: Figures) -> None:
    at = {name: float(np.median(values)) for name, values in figures.items()}
    print("| Work | ADESN | Beside | Ratio |\n| --- | --- | --- | --- |")

    def row(work: str, ours: str, theirs: str, ratio: float) -> None:
        print(f"| {work} | {ours} | {theirs} | {ratio:.2f} |")

    peer = at["peer rate"]
    for work, name in (
        ("`step`, 32 connections, 64 sessions", "adesn rate"),
        ("WebSocket steps, 32 connections", "sockets"),
        ("`steps`, 1,000 rows a call", "steps"),
        ("`/v1/steps`, 1,000 sessions a call", "many"),
    ):
        row(work, f"{at[name]:,.0f} rows/s", f"{peer:,.0f} rows/s", at[name] / peer)
    for work, ours, theirs, beside in (
        ("`step`, one connection: median", "adesn median", "peer median", ""),
        ("`step`, one connection: p99", "adesn p99", "peer p99", ""),
        ("The same p99 while a job trains", "training p99", "adesn p99", ", ADESN idle"),
    ):
        cells = f"{at[ours] * 1e6:.0f} µs", f"{at[theirs] * 1e6:.0f} µs{beside}"
        row(work, *cells, at[ours] / at[theirs])
    ours, theirs = at["adesn training"], at["peer training"]
    work = "Upload, ten-η search and save, 10,000 rows"
    row(work, f"{ours:.2f} s", f"{theirs:.2f} s, ten fits", theirs / ours)
    print(f"| Start to first prediction, 100,000 sessions stored | {at['start']:.2f} s | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="of each measurement")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    figures: Figures = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        model = train(server.api, as_csv(10_080))
        with peer_server() as peer:
            for _ in range(options.rounds):
                time_steps(server, peer, model, options.seconds, figures)
                time_steps_while_training(server, model, options.seconds, figures)
                time_training(server, figures)
        session = clone_session(server, server.api.session(model), 100_000)[-1]
        server.api.steps(session, metric(300).tolist())
        for _ in range(options.rounds):
            time_start(server, session, figures)
    report(figures)


if __name__ == "__main__":
    main()
