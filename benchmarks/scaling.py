"""How the service's other work grows: each at a usual size and at ten times that.

    python -m benchmarks.scaling

Growth of about 10 is in step with the work. It also compares SQLite with PostgreSQL.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.load import drive
from benchmarks.workload import as_csv, clone_session, metric, step_connections, train
from tests.harness import Api, Postgres, Server

# Prepares work of a given size, and returns the call to time.
Case = Callable[[int], Callable[[], object]]


def cases(server: Server) -> Iterator[tuple[str, int, Case]]:
    api: Api = server.api
    model = train(api, as_csv(10_080))

    def upload(content: bytes) -> str:
        return api.ok("POST", "/v1/datasets", content=content)["id"]

    def get(path: str) -> Callable[[], object]:
        return lambda: api.get(path).raise_for_status()

    def with_sessions(path: str, **options) -> Case:
        def prepare(count: int):
            own = train(api, as_csv(600))
            ids = clone_session(server, api.session(own, **options), count)
            if options:
                for value in (50, 51):
                    steps = [{"session": each, "values": {"cpu": value}} for each in ids]
                    api.ok("POST", "/v1/steps", {"steps": steps})
            return get(path.format(model=own, last=count - 100))

        return prepare

    def forecast(horizon: int):
        return get(f"/v1/sessions/{api.session(model)}/forecast?horizon={horizon}")

    def backtest(rows: int):
        body = {"dataset": upload(as_csv(rows))}

        def run():
            job = api.finished(api.ok("POST", f"/v1/models/{model}/backtest", body))
            assert job["state"] == "succeeded", job

        return run

    def batch(rows: int = 1000, columns: int = 1, units: int = 50):
        names = tuple(f"c{index}" for index in range(columns))
        session = api.session(train(api, as_csv(2000, names), targets=names, units=units))
        body = {"values": {name: metric(rows).tolist() for name in names}}
        request = api.build_request("POST", f"/v1/sessions/{session}/steps", json=body)
        return lambda: api.send(request).raise_for_status()

    yield "Scrape; exported sessions", 1000, with_sessions("/metrics", export={})
    listing = "/v1/sessions?model={model}&"
    yield "Last page of a listing; sessions", 10_000, with_sessions(listing + "offset={last}")
    yield "The most anomalous; sessions", 10_000, with_sessions(listing + "order=anomaly")
    yield "Forecast; horizon", 1000, forecast
    yield "Backtest; rows", 50_000, backtest
    yield "`steps`; rows", 10_000, batch
    yield "`steps` of 1,000 rows; columns", 4, lambda columns: batch(columns=columns)
    yield "`steps` of 1,000 rows; units a layer", 20, lambda units: batch(units=units)


def seconds(call: Callable[[], object]) -> float:
    times = []
    while len(times) < 3 or (sum(times) < 0.5 and len(times) < 20):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def stepping(name: str, *servers: Server) -> None:
    api, ports = servers[0].api, [server.port for server in servers]
    ids = clone_session(servers[0], api.session(train(api, as_csv(10_080))), 65)
    rate = drive(step_connections(ports, ids[:64], 32), 3, warm_up=0.5).rate
    latency = drive(step_connections(ports, ids[64:], 1), 1).latency(50)
    print(f"| {name} | {rate:,.0f} | {latency * 1e3:.2f} ms |")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(
            "| Database | `step` a second, 32 connections | One connection |\n| --- | --- | --- |"
        )
        with Postgres() as postgres:
            env = {"ADESN_DATABASE_URL": postgres.new_database()}
            with Server(folder / "shared", env) as first:
                stepping("PostgreSQL, one replica", first)
                with Server(folder / "shared", env, ["--workers", "0"]) as second:
                    stepping("PostgreSQL, two replicas", first, second)
        with Server(folder / "sqlite") as server:
            stepping("SQLite", server)
            print("\n| Work; size | Size | Time | At ten times | Growth |\n" + "| --- " * 5 + "|")
            for work, size, prepare in cases(server):
                usual, large = (seconds(prepare(n)) for n in (size, 10 * size))
                times = f"{usual * 1e3:,.1f} ms | {large * 1e3:,.1f} ms"
                print(f"| {work} | {size:,} | {times} | {large / usual:.1f} |", flush=True)


if __name__ == "__main__":
    main()
