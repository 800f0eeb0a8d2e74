"""Ingestion while a whole fleet alerts, and the list of incidents once many are stored.

    python -m benchmarks.incidents [--series 10000] [--stored 100000]

The same server takes as many healthy rows as faulty ones. Its incidents are then copied, as closed
ones of earlier days, until the store is full.
"""

import argparse
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.fleet import YOUNG_ROWS, Sender, timed, train
from tests.harness import Server

STEPS = 60
QUERIES = [
    "",
    "state=open&severity=critical",
    "state=closed&order=earliest",
    "watch=fleet&order=latest",
    "label=namespace=team-07",
    'selector={namespace=~"team-0.*"}',
]


def rate(server: Server, sender: Sender, first: int, count: int) -> tuple[float, int]:
    """Samples a second, until their incidents are stored, and how many are open."""
    began = time.perf_counter()
    sender.send(first, STEPS)
    opened = server.api.ok("GET", "/v1/incidents?state=open&limit=1")["total"]
    return count * STEPS / (time.perf_counter() - began), opened


def fill(server: Server, wanted: int) -> None:
    with closing(sqlite3.connect(server.data_dir / "adesn.sqlite")) as database, database:
        database.execute("CREATE TEMP TABLE i AS SELECT * FROM incidents")
        database.execute("CREATE TEMP TABLE n AS SELECT * FROM incident_notes")
        while database.execute("SELECT count(*) FROM incidents").fetchone()[0] < wanted:
            database.execute("UPDATE i SET id = id || 'x', open = 0, began = began - 86400")
            database.execute(
                """UPDATE n SET incident = incident || 'x', "group" = "group" || 'x'"""
            )
            database.execute("INSERT INTO incidents SELECT * FROM i")
            database.execute("INSERT INTO incident_notes SELECT * FROM n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=10_000)
    parser.add_argument("--stored", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        train(server, options.series, YOUNG_ROWS, options.series)
        sender = Sender(server, options.series)
        sender.send(YOUNG_ROWS, STEPS)
        for turn, sender.level in enumerate((100, 1000), 1):
            speed, opened = rate(server, sender, YOUNG_ROWS + turn * STEPS, options.series)
            print(f"{speed:,.0f} samples a second, with {opened:,} incidents open")
        server.stop()
        fill(server, options.stored)
        print(f"{server.start().api.ok('GET', '/v1/incidents')['total']:,} stored")
        time.sleep(5)
        for path in (*(f"/v1/incidents?{each}" for each in QUERIES), "/v1/incident-groups"):
            median = statistics.median(timed(server, path)[0] for _ in range(9))
            print(f"{median * 1e3:5.0f} ms  {path}")


if __name__ == "__main__":
    main()
