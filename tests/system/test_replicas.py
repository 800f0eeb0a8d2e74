"""Two servers and separate workers on one PostgreSQL and one S3 bucket."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from types import SimpleNamespace

import httpx
import psycopg
import pytest
from moto.server import ThreadedMotoServer

from tests.harness import Postgres, Server, daily_cycle, eventually, problem, unique
from tests.parts.jobs import (
    NO_WORKER,
    Worker,
    imported_model,
    logged,
    metric,
    slow_job,
    starts,
    succeeds_once,
)

SECRET = "not-for-the-logs"


class S3:
    """moto on a loopback port. Its objects outlast a restart."""

    port = 0

    def start(self):
        self._server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self._server.start()
        _, self.port = self._server.get_host_and_port()

    def stop(self):
        self._server.stop()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    with ExitStack() as stack:
        cluster = stack.enter_context(Postgres())
        s3 = S3()
        s3.start()
        stack.callback(s3.stop)
        endpoint = f"http://127.0.0.1:{s3.port}"
        httpx.put(f"{endpoint}/bucket", trust_env=False).raise_for_status()
        url = cluster.new_database()
        env = {
            "ADESN_DATABASE_URL": url.replace("adesn@", f"adesn:{SECRET}@"),
            "ADESN_FILES_URL": "s3://bucket/adesn",
            "ADESN_WORKER_TIMEOUT_SECONDS": "4",
            "ADESN_LOG_LEVEL": "debug",
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        # The workers connect through the socket, as those of docker-compose.yml do.
        address = f"host={cluster.folder}&port={cluster.port}"
        by_socket = {"ADESN_DATABASE_URL": f"postgresql://adesn@/{url.split('/')[-1]}?{address}"}

        def add_worker():
            return stack.enter_context(Worker(folder / unique("worker"), env | by_socket))

        # All four meet an empty database together.
        workers = [add_worker(), add_worker()]
        servers = [Server(folder / name, env | NO_WORKER) for name in "ab"]
        with ThreadPoolExecutor() as pool:
            list(pool.map(stack.enter_context, servers))
        yield SimpleNamespace(
            a=servers[0].api,
            b=servers[1].api,
            servers=servers,
            workers=workers,
            add_worker=add_worker,
            cluster=cluster,
            s3=s3,
            url=url,
            stored=lambda: httpx.get(f"{endpoint}/bucket", trust_env=False).text,
        )


def test_any_replica_takes_any_request(site):
    a, b = site.a, site.b
    times, values = daily_cycle(600)
    dataset = a.upload({"cpu": values}, times)
    assert b.ok("GET", f"/v1/datasets/{dataset}/values")["values"]["cpu"] == values
    model = b.trained_model(dataset)
    assert f"adesn/datasets/{dataset}.parquet" in site.stored()
    assert not any(list(server.data_dir.iterdir()) for server in site.servers)

    shared, alone = a.session(model), a.session(model)
    values = daily_cycle(6000, first=600)[1]
    # The long batch trims the log past the state that the other replica holds.
    cuts = [0, 1, 2, 5, 3000, 3001, 5999, 6000]
    for turn, (first, end) in enumerate(pairwise(cuts)):
        assert (a, b)[turn % 2].steps(shared, values[first:end]) == a.steps(
            alone, values[first:end]
        )

    b.ok("DELETE", f"/v1/datasets/{dataset}")
    assert dataset not in site.stored()


@pytest.mark.parametrize("how", ["reset", "recreate"])
def test_a_replica_drops_its_state_when_another_starts_the_session_afresh(site, how):
    a, b = site.a, site.b
    model = imported_model(a)
    session, calm = a.session(model), a.session(model)
    b.step(session, 90)
    if how == "reset":
        a.ok("POST", f"/v1/sessions/{session}/reset")
    else:
        a.ok("DELETE", f"/v1/sessions/{session}")
        a.session(model, id=session)
    # Both replicas now hold a state at seq 1, and only one of them is true.
    assert a.step(session, 10) == a.step(calm, 10)
    assert b.step(session, 50) == a.step(calm, 50)


def test_replicas_racing_for_one_session_apply_each_row_once(site):
    model = imported_model(site.a)
    session, values = site.a.session(model), daily_cycle(60, first=600)[1]

    def send(api):
        return [api.step(session, value, seq=seq) for seq, value in enumerate(values, 1)]

    with ThreadPoolExecutor() as pool:
        first, *others = pool.map(send, [site.a, site.b] * 2)
    assert others == [first] * 3
    calm = site.a.steps(site.a.session(model), values)
    assert [each["prediction"]["cpu"]["value"] for each in first] == (
        calm["prediction"]["cpu"]["value"]
    )
    assert site.b.ok("GET", f"/v1/sessions/{session}")["seq"] == len(values)


def running_job(site):
    """A job, and the worker that has begun it."""
    eventually(lambda: metric(site.a, "adesn_workers") == 2)
    job = slow_job(site.a)
    return job, *eventually(lambda: [each for each in site.workers if starts(each.log, job)])


def test_a_dead_workers_job_moves_to_another(site):
    job, holder = running_job(site)
    holder.process.kill()
    site.workers.remove(holder)
    succeeds_once(site.b, job)
    assert starts(site.workers[0].log, job) == 1
    site.workers.append(site.add_worker())


def test_a_worker_that_was_only_frozen_adds_no_second_version(site):
    job, holder = running_job(site)
    holder.process.send_signal(signal.SIGSTOP)
    try:
        # A lock that it froze with would last until PostgreSQL's timeout of a minute.
        with psycopg.connect(site.url) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE state = 'idle in transaction' AND client_addr IS NULL"
            )
        succeeds_once(site.b, job)
    finally:
        holder.process.send_signal(signal.SIGCONT)
    eventually(lambda: logged(holder.log, "job withdrawn", job))
    succeeds_once(site.a, job)


def test_an_absent_database_is_503_until_it_returns(site):
    a, b = site.a, site.b
    model = imported_model(a)
    session, calm = a.session(model), a.session(model)
    assert a.step(session, 50) == a.step(calm, 50)
    job, _ = running_job(site)
    files = site.stored()

    site.cluster.stop()
    try:
        for response in (
            a.post(f"/v1/sessions/{session}/step", json={"values": {"cpu": 999}}),
            b.post(f"/v1/sessions/{session}/step", json={"values": {"cpu": 999}}),
            a.post("/v1/datasets", json={"values": {"cpu": [1, 2, 3]}}),
            a.get("/v1/models"),
            a.get("/readyz"),
        ):
            assert "database is unavailable" in problem(response, 503)
            assert response.headers["retry-after"]
        assert a.get("/healthz").is_success
        assert metric(a, "adesn_database_up") == 0
        assert site.stored().count(".parquet") == files.count(".parquet")
    finally:
        site.cluster.start()

    assert a.step(session, 55) == b.step(calm, 55)
    succeeds_once(b, job)
    b.trained_model()
    for process in site.servers + site.workers:
        assert SECRET not in process.log.read_text()


def test_an_absent_file_store_stops_only_what_needs_it(site):
    a, b = site.a, site.b
    warm, cold = (a.session(imported_model(a)) for _ in range(2))
    b.step(warm, 50)
    steps = [{"session": session, "values": {"cpu": 50}} for session in (warm, cold)]
    site.s3.stop()
    try:
        first, second = b.ok("POST", "/v1/steps", {"steps": steps})["results"]
        upload = b.post("/v1/datasets", json={"values": {"cpu": [1, 2, 3]}})
    finally:
        site.s3.start()
    assert (first["seq"], second["error"]["status"]) == (2, 503)
    assert "file store" in problem(upload, 503)
    eventually(lambda: b.post(f"/v1/sessions/{cold}/step", json={"values": {"cpu": 50}}).is_success)
    assert b.ok("GET", f"/v1/sessions/{cold}")["seq"] == 1


def test_a_read_only_database_is_503(site):
    session = site.a.session(imported_model(site.a))
    site.a.step(session, 50)
    with psycopg.connect(site.url, autocommit=True) as connection:
        connection.execute("SET default_transaction_read_only = off")

        def set_read_only(value):
            connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            connection.execute("SELECT pg_reload_conf()")

        def step():
            body = {"values": {"cpu": 50}}
            return site.a.post(f"/v1/sessions/{session}/step", json=body).status_code

        set_read_only("on")
        try:
            assert eventually(lambda: {step()} - {200}) == {503}
            problem(site.a.delete(f"/v1/sessions/{session}"), 503)
        finally:
            set_read_only("off")
    eventually(lambda: step() == 200)
