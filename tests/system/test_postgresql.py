"""Poolers, failovers and frozen replicas."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg

from adesn.service.metrics.protocols import remote_write
from tests.harness import Postgres, daily_cycle, eventually, pooler, problem
from tests.parts.jobs import NO_WORKER, imported_model
from tests.parts.service import Service
from tests.parts.watches import Watched, wave, write, write_body

VALUES = daily_cycle(50, first=600)[1]


def test_servers_and_workers_run_behind_pgbouncer(postgres, start_server):
    with pooler(postgres) as through:
        url = through(postgres.new_database())
        api = start_server({"ADESN_DATABASE_URL": url, "ADESN_WORKERS": "2"}).api
        model = api.trained_model(layers=2, units=8)

        def stream(session):
            return [api.step(session, value)["seq"] for value in VALUES]

        with ThreadPoolExecutor(4) as pool:
            seqs = list(pool.map(stream, [api.session(model) for _ in range(4)]))
        assert seqs == [list(range(1, 51))] * 4
        assert Watched(api, layers=2, units=8).trained().get()["problems"] == {}
        # Whoever shares the pool must find its connections as they were.
        with psycopg.connect(url, autocommit=True) as other:
            assert {other.execute("SHOW lock_timeout").fetchone() for _ in range(4)} == {("0",)}


@contextmanager
def paused(monitor):
    began, resume = threading.Event(), threading.Event()
    monitor.call(lambda: began.set() or resume.wait())
    assert began.wait(60)
    try:
        yield
    finally:
        resume.set()


def test_replicas_agree_after_a_failover_that_loses_commits(tmp_path):
    with Postgres() as cluster:
        env = NO_WORKER | {"ADESN_DATABASE_URL": cluster.new_database()}
        env["ADESN_FILES_URL"] = str(tmp_path / "files")
        with Service(tmp_path / "a", env) as ahead, Service(tmp_path / "b", env) as other:
            model = imported_model(ahead.api)
            session, calm = ahead.api.session(model), ahead.api.session(model)
            watch = Watched(ahead.api, min_history=4000)
            mirror = Watched(other.api, name=watch.name, create=False)
            watch.send([1.0], host="kept")
            ahead.api.steps(session, VALUES[:10])

            cluster.stop()
            subprocess.run(["cp", "-a", "data", "standby"], cwd=cluster.folder, check=True)
            cluster.start()
            eventually(lambda: ahead.api.get("/readyz").is_success)
            ahead.api.step(session, 99)
            watch.send([2.0], host="lost")
            # It sees nothing of the new history until that has grown as long as its own.
            with paused(ahead.services.monitor):
                cluster.stop()
                shutil.rmtree(cluster.folder / "data")
                (cluster.folder / "standby").rename(cluster.folder / "data")
                cluster.start()
                eventually(lambda: other.api.get("/readyz").is_success)
                other.api.step(session, VALUES[10])
                for minute in range(3):
                    mirror.send([3.0], minute, host="new")

            assert ahead.api.step(session, VALUES[11]) == _last(other.api.steps(calm, VALUES[:12]))
            for each in (watch, mirror):
                found = {one["labels"]["host"]: one["rows"] for one in each.series()}
                assert found == {"kept": 1, "new": 3}


def _last(columns):
    if isinstance(columns, list):
        return columns[-1]
    return {name: _last(column) for name, column in columns.items()}


def test_a_watch_that_a_frozen_replica_holds_stalls_no_other(postgres, tmp_path):
    url = postgres.new_database()
    with Service(tmp_path, NO_WORKER | {"ADESN_DATABASE_URL": url}) as service:
        api, held, free = service.api, Watched(service.api), Watched(service.api)
        with psycopg.connect(url) as frozen:
            frozen.execute("SELECT 1 FROM watches WHERE name = %s FOR UPDATE", (held.name,))
            both = write_body(held.samples([1.0]) + free.samples([1.0]))
            reply = api.post(
                "/api/v1/write", content=both, headers=remote_write.HEADERS, timeout=10
            )
            assert held.name in problem(reply, 503)
            free.send(wave(1, 50), 1)
            assert free.one()["rows"] == 51
            assert [list(each.get()["problems"]) for each in (held, free)] == [["lock"], []]
        eventually(lambda: not held.get()["problems"])
        write(api, held.samples([1.0]))
        assert held.one()["rows"] == 1
