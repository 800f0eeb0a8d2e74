"""The generated metric, and the records, that the service's benchmarks work on."""

import io

import numpy as np
import sqlalchemy as sa

from adesn.service.base.settings import Settings
from adesn.service.cli.local_server import LocalServer
from adesn.service.sessions.tables import sessions
from adesn.service.storage.database import Database
from benchmarks.load import Http
from tests.harness import Api

STEP = 300


def metric(rows: int, seed: int = 0) -> np.ndarray:
    """A daily cycle at five-minute steps, with a slow wander and noise."""
    rng = np.random.default_rng(seed)
    wander = np.convolve(rng.normal(size=rows + 49), np.ones(50) / 7, "valid")
    cycle = 20 * np.sin(2 * np.pi * np.arange(rows) / 288)
    return np.round(50 + cycle + wander + rng.normal(size=rows), 3)


def as_csv(rows: int, columns: tuple[str, ...] = ("cpu",)) -> bytes:
    times = 1_700_000_100 + STEP * np.arange(-rows, 0)
    table = np.column_stack([times, *(metric(rows, seed) for seed in range(len(columns)))])
    text = io.BytesIO()
    np.savetxt(text, table, "%.13g", ",", header=",".join(["time", *columns]), comments="")
    return text.getvalue()


def train(api: Api, content: bytes, **spec) -> str:
    """Upload a file and train a new model on it."""
    return api.trained_model(api.ok("POST", "/v1/datasets", content=content)["id"], **spec)


def step_bodies(count: int, seed: int = 1) -> list[dict]:
    return [{"values": {"cpu": value}} for value in metric(count, seed).tolist()]


def step_connections(ports: list[int], ids: list[str], count: int) -> list[Http]:
    """Connections that share out the sessions, and the servers, between them."""
    return [
        Http(
            ports[index % len(ports)],
            [
                (f"/v1/sessions/{session}/step", body)
                for body in step_bodies(288 * 4, index)
                for session in ids[index::count]
            ],
        )
        for index in range(count)
    ]


def clone_session(server: LocalServer, original: str, count: int) -> list[str]:
    """Store many copies of a fresh session at once, which over HTTP would take minutes."""
    url = server.env.get("ADESN_DATABASE_URL")
    database = Database(Settings(data_dir=server.data_dir, database_url=url))
    ids = [f"{original}-{index}" for index in range(count)]
    with database.write() as connection:
        query = sa.select(*sessions.c[1:]).where(sessions.c.id == original)
        record = connection.execute(query).mappings().one()
        connection.execute(sessions.insert(), [{**record, "id": each} for each in ids])
    database.engine.dispose()
    return ids
