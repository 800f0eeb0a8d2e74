"""Time reading a CSV into a table, beside the libraries' bare reads of the same file.

    uv run python -m benchmarks.ingest [--megabytes 100] [--data DATA]

Every reader gets one thread. "Stall" is the longest that another Python thread, such as the one
that serves steps, had to wait during the read. "Upload" is the whole request to a server:
receiving the file, reading it, and storing it as Parquet, synced to disk.
"""

import argparse
import io
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from adesn.service.base.errors import ServiceError
from adesn.service.base.limits import Limits
from adesn.service.datasets.reading import ReadOptions, read_table
from tests.harness import Server

BYTES_PER_ROW = 59


def write_files(folder: Path, rows: int) -> Iterator[tuple[str, Path, dict[str, str]]]:
    """A time and five numbers a row, in several spellings, with what Arrow must be told of each."""
    rng = np.random.default_rng(0)
    epochs = 1_600_000_000 + 10 * np.arange(rows)
    stamps = pa.array(epochs).cast(pa.timestamp("s"))
    numbers = [pa.array(rng.normal(50, 10, rows).round(4)).cast(pa.string()) for _ in range(5)]
    gaps = [pc.if_else(rng.random(rows) < 0.01, "null", column) for column in numbers]
    commas = [pc.replace_substring(column, ".", ",") for column in numbers]
    german = {"delimiter": ";", "decimal": ",", "time": "%d.%m.%Y %H:%M:%S"}
    forms = {
        "ISO times": (stamps, numbers, {}),
        "epoch times, 1% `null`": (epochs * 1000, gaps, {}),
        "day first, decimal commas": (pc.strftime(stamps, german["time"]), commas, german),
    }
    for name, (times, columns, hints) in forms.items():
        options = arrow_csv.WriteOptions(
            delimiter=hints.get("delimiter", ","), quoting_style="none"
        )
        table = pa.table([times, *columns], names=["time", *"abcde"])
        arrow_csv.write_csv(table, path := folder / "export.csv", options)
        yield name, path, hints


def ours(path: Path) -> object:
    return read_table(path, ReadOptions(), Limits())


def upload(server: Server, content: bytes) -> object:
    return server.api.ok("POST", "/v1/datasets", content=io.BytesIO(content))


def with_arrow(path: Path, hints: dict[str, str]) -> object:
    return arrow_csv.read_csv(
        path,
        arrow_csv.ReadOptions(use_threads=False),
        arrow_csv.ParseOptions(delimiter=hints.get("delimiter", ",")),
        arrow_csv.ConvertOptions(
            decimal_point=hints.get("decimal", "."),
            timestamp_parsers=[hints.get("time", arrow_csv.ISO8601)],
        ),
    )


def with_duckdb(path: Path, hints: dict[str, str]) -> object:
    with duckdb.connect(config={"threads": 1}) as database:
        decimal = hints.get("decimal", ".")
        return database.read_csv(str(path), decimal=decimal, na_values=["null"]).fetchnumpy()


def seconds(read: Callable[[], object]) -> float:
    start = time.perf_counter()
    read()
    return time.perf_counter() - start


def longest_stall(read: Callable[[], object]) -> float:
    longest, done = 0.0, threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(read).add_done_callback(lambda _: done.set())
        while not done.is_set():
            longest = max(longest, seconds(partial(done.wait, 0.001)))
    return longest


def compare(megabytes: float) -> None:
    print(
        "| file | rows | MB | ADESN ms | Arrow ms | DuckDB ms | ÷ Arrow | ÷ DuckDB | stall ms |",
        end="",
    )
    print(" upload ms |\n| --- |" + " ---: |" * 9)
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        server.api.trained_model()  # Waits until the worker has started and is idle.
        for rows in 10_000, int(megabytes * 1e6 / BYTES_PER_ROW):
            for name, path, hints in write_files(Path(folder), rows):
                peers = [partial(peer, path, hints) for peer in (with_arrow, with_duckdb)]
                reads = [partial(ours, path), *peers, partial(upload, server, path.read_bytes())]
                rounds = [list(map(seconds, reads)) for _ in range(4)]
                own, arrow, duck, whole = np.min(rounds, axis=0)
                print(
                    f"| {name} | {rows:,} | {path.stat().st_size / 1e6:.1f} | {own * 1e3:.0f} "
                    f"| {arrow * 1e3:.0f} | {duck * 1e3:.0f} | {own / arrow:.2f} "
                    f"| {own / duck:.2f} | {longest_stall(reads[0]) * 1e3:.0f} "
                    f"| {whole * 1e3:.0f} |"
                )


def read_folder(folder: Path) -> None:
    times = []
    for path in sorted(each for each in folder.rglob("*") if each.is_file()):
        try:
            times.append(seconds(partial(ours, path)))
        except ServiceError as error:
            print(f"\nRefused {path.relative_to(folder)}: {error.detail}")
    print(f"\nRead {len(times)} files; the slowest took {max(times, default=0) * 1e3:.0f} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--data", type=Path, help="also read every file under this folder")
    arguments = parser.parse_args()
    compare(arguments.megabytes)
    if arguments.data:
        read_folder(arguments.data)


if __name__ == "__main__":
    main()
