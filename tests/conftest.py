"""Tests marked `system` need other processes: all in system/, and any that runs on PostgreSQL."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

# Tests run side by side, and BLAS threads that wait for a core spin. Set before NumPy is loaded.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
pytest.register_assert_rewrite("tests.harness", "tests.parts")

from tests.harness import Postgres, Server  # noqa: E402
from tests.parts.service import Service  # noqa: E402

SYSTEM = Path(__file__).parent / "system"


def pytest_ignore_collect(collection_path, config):
    """Spares the first tier the time to import the second."""
    return (collection_path == SYSTEM and config.option.markexpr == "not system") or None


def pytest_itemcollected(item):
    if SYSTEM in item.path.parents:
        item.add_marker("system")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(
    scope="session", params=["sqlite", pytest.param("postgresql", marks=pytest.mark.system)]
)
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def new_database(request, backend):
    """Makes the variables that point a server at an empty database of each kind."""
    if backend == "sqlite":
        return dict
    cluster = request.getfixturevalue("postgres")
    return lambda: {"ADESN_DATABASE_URL": cluster.new_database()}


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """Servers by database. pytest alone would restart them whenever `backend` changes."""
    with ExitStack() as stack:
        servers = {}

        def server_on(backend, new_database):
            if backend not in servers:
                folder = tmp_path_factory.mktemp("server")
                kind = Service if backend == "sqlite" else Server
                servers[backend] = stack.enter_context(kind(folder, new_database()))
            return servers[backend]

        yield server_on


@pytest.fixture(scope="session")
def server(shared, backend, new_database):
    """Shared by tests: in process on SQLite, and a process on PostgreSQL. Use names of your own."""
    return shared(backend, new_database)


@pytest.fixture(scope="session")
def api(server):
    return server.api


@pytest.fixture(scope="session")
def model(api):
    """A trained model of `cpu` on the shared server. Do not change it."""
    return api.trained_model()
