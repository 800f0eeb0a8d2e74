"""A watch's fleet under remote write: training time, samples a second, memory and scrapes.

    python -m benchmarks.fleet [--small 10000] [--large 100000]

The server has its defaults and one core, and every sample is scored and committed. The small
fleet is trained from its first 120 rows. The large one would take too long to train, so it is
made of stored copies of 128 series with a full history; each copy is loaded as a model of its
own. The timing ends once snapshots have caught up. A size of 0 skips that fleet.
"""

import argparse
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cramjam
import numpy as np
import psutil

from adesn.service.metrics.protocols import remote_write
from adesn.service.watches.state.fleet import CHUNK, series_key
from adesn.service.watches.state.journal import Snapshot
from adesn.service.watches.upkeep.tending import UNSAVED_SAMPLES_A_SERIES
from tests.harness import Server, eventually

WATCH, STEP, YOUNG_ROWS, FULL_ROWS = "/v1/watches/fleet", 60, 120, 4320
BEGIN = (int(time.time()) // 86_400 - 10) * 86_400
SAMPLES_A_REQUEST, IN_FLIGHT = 2000, 4
Figures = dict[str, str]


def labels(number: int) -> dict[str, str]:
    return {
        "__name__": "container_memory_working_set_bytes",
        "container": "app",
        "instance": f"node-{number // 100:05}.example.org:10250",
        "job": "kubelet",
        "namespace": f"team-{number % 40:02}",
        "pod": f"service-{number:07}-5d9c7b6f4d",
    }


class Sender:
    """Writes as Prometheus does: one sample of each of many series a request, in no order."""

    def __init__(self, server: Server, count: int) -> None:
        self._api, self.level = server.api, 100
        self._generator = np.random.default_rng(0)
        self._numbers = self._generator.permutation(count)
        encoded = [remote_write.encode_labels(labels(number)) for number in self._numbers.tolist()]
        body = remote_write.encode_request(encoded, [0.0] * count, BEGIN)
        # Series are of one length, and each ends in its value, a tag and a six-byte time.
        raw = np.frombuffer(cramjam.snappy.decompress_raw(body), np.uint8)
        self._messages = raw.reshape(count, -1).copy()

    def send(self, first: int, steps: int) -> None:
        together = max(SAMPLES_A_REQUEST // len(self._numbers), 1)
        with ThreadPoolExecutor(IN_FLIGHT) as pool:
            for start in range(first, first + steps, together):
                indexes = range(start, min(start + together, first + steps))
                messages = np.concatenate([self._at(index) for index in indexes])
                cuts = range(SAMPLES_A_REQUEST, len(messages), SAMPLES_A_REQUEST)
                list(pool.map(self._post, np.split(messages, cuts)))

    def _at(self, index: int) -> np.ndarray:
        daily = np.sin(2 * np.pi * index * STEP / 86_400 + self._numbers % CHUNK)
        values = self.level + 30 * daily + self._generator.normal(size=len(daily))
        milliseconds = (BEGIN + index * STEP) * 1000
        stamp = [milliseconds >> 7 * place & 0x7F | 0x80 * (place < 5) for place in range(6)]
        self._messages[:, -15:-7], self._messages[:, -6:] = values[:, None].view(np.uint8), stamp
        return self._messages.copy()

    def _post(self, messages: np.ndarray) -> None:
        body = bytes(cramjam.snappy.compress_raw(messages.tobytes()))
        reply = self._api.post("/api/v1/write", content=body, headers=remote_write.HEADERS)
        reply.raise_for_status()


def cpu_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def wait_until_live(server: Server, count: int) -> None:
    while (watch := server.api.ok("GET", WATCH))["series"]["live"] < count:
        if watch["problems"]:
            raise RuntimeError(watch["problems"])
        time.sleep(0.25)


def train(server: Server, count: int, rows: int, room: int) -> str:
    spec = {"name": "fleet", "selector": labels(0)["__name__"], "min_history": rows}
    # Nothing is sent while the fleet trains, and its series must not count as silent.
    server.api.ok("POST", "/v1/watches", {**spec, "max_series": room, "silent_after_seconds": 1e5})
    server.api.trained_model()  # The worker has its kernels once this is done.
    sender, workers = Sender(server, count), psutil.Process(server.process.pid).children(True)
    sender.send(0, rows - 1)
    began, spent = time.perf_counter(), cpu_seconds(*workers)
    sender.send(rows - 1, 1)
    wait_until_live(server, count)
    wall, spent = time.perf_counter() - began, cpu_seconds(*workers) - spent
    return f"{wall:.1f} s for {count:,} of {rows:,} rows ({spent:.1f} s of the worker's CPU)"


def multiply(server: Server, count: int) -> None:
    """Copy the stored first chunk, under other labels, until the watch has `count` series."""
    with closing(sqlite3.connect(server.data_dir / "adesn.sqlite")) as database, database:
        [(data,)] = database.execute("SELECT data FROM watch_snapshots")
        snapshot = Snapshot.load(data)
        for chunk in range(1, -(-count // CHUNK)):
            numbers = range(chunk * CHUNK, (chunk + 1) * CHUNK)
            series = snapshot.series.copy()
            series["id"] = numbers
            series[count - numbers.start :] = 0
            keys = [series_key(labels(number)) if number < count else b"" for number in numbers]
            data = replace(snapshot, series=series, keys=keys).dump()
            copy = (
                "INSERT INTO {0} SELECT watch, ?, seq, coalesce(?, data) FROM {0} WHERE chunk = 0"
            )
            database.execute(copy.format("watch_snapshots"), (chunk, data))
            database.execute(copy.format("watch_models"), (chunk, None))


def timed(server: Server, path: str) -> tuple[float, int]:
    began = time.perf_counter()
    with server.api.stream("GET", path) as reply:
        size = sum(map(len, reply.raise_for_status().iter_raw()))
    return time.perf_counter() - began, size


def peak_memory(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def saved_rows(server: Server) -> int:
    with closing(sqlite3.connect(server.data_dir / "adesn.sqlite")) as database:
        return database.execute("SELECT sum(size) FROM watch_history").fetchone()[0]


def measure(server: Server, count: int, first: int) -> Figures:
    process, sender = psutil.Process(server.process.pid), Sender(server, count)
    core = process.cpu_affinity()[-1:]
    for thread in process.threads():
        psutil.Process(thread.id).cpu_affinity(core)
    # Snapshots begin once this many rows are unsaved, and the timing must include them.
    sender.send(first, UNSAVED_SAMPLES_A_SERIES)
    steps = UNSAVED_SAMPLES_A_SERIES
    before, saved = server.api.ok("GET", WATCH)["samples"], saved_rows(server)
    began, spent = time.perf_counter(), cpu_seconds(process)
    sender.send(first + steps, steps)
    eventually(lambda: saved_rows(server) - saved >= 0.95 * count * steps, 600)
    wall, spent = time.perf_counter() - began, cpu_seconds(process) - spent
    watch = server.api.ok("GET", WATCH)
    if (watch["samples"] - before, watch["series"]["live"]) != (count * steps, count):
        raise RuntimeError(f"Not every sample reached a live series: {watch}")

    (cold, size), (warm, _) = timed(server, "/metrics"), timed(server, "/metrics")
    worst = server.api.ok("GET", f"{WATCH}/series?limit=1")["items"][0]
    chart, _ = timed(server, f"{WATCH}/series/{worst['id']}/history")
    return {
        "Samples a second": f"{count * steps / wall:,.0f}",
        "Samples a second of the server's CPU": f"{count * steps / spent:,.0f}",
        "Scrape (the first)": f"{warm:.2f} s ({cold:.2f} s) for {size / 1e6:.0f} MB",
        "The 100 most anomalous": f"{timed(server, f'{WATCH}/series')[0] * 1e3:.0f} ms",
        "One chart": f"{chart * 1e3:.0f} ms",
        "The server's peak memory": f"{peak_memory(process) / 1e9:.2f} GB",
    }


def restart(server: Server) -> str:
    began = time.perf_counter()
    server.start().api.ok("GET", WATCH)
    return f"{time.perf_counter() - began:.1f} s"


def run(count: int, trained: int, rows: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        figures = {"Training": train(server, trained, rows, count)}
        if trained < count:
            server.stop()
            multiply(server, count)
            restart(server)
        figures |= measure(server, count, rows)
        server.stop()
        return figures | {"Restart, until every series is back": restart(server)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=10_000)
    parser.add_argument("--large", type=int, default=100_000)
    options = parser.parse_args()
    plans = [
        (options.small, options.small, YOUNG_ROWS),
        (options.large, CHUNK, FULL_ROWS),
    ]
    columns = {f"{plan[0]:,} live series": run(*plan) for plan in plans if plan[0]}
    print("| | " + " | ".join(columns) + " |\n|" + " --- |" * (len(columns) + 1))
    for name in next(iter(columns.values())):
        print(f"| {name} | " + " | ".join(each[name] for each in columns.values()) + " |")


if __name__ == "__main__":
    main()
