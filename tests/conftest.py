from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.harness")

from tests.harness import Postgres, Server  # noqa: E402


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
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
                servers[backend] = stack.enter_context(Server(folder, new_database()))
            return servers[backend]

        yield server_on


@pytest.fixture(scope="session")
def server(shared, backend, new_database):
    """A server that tests share, on each database. Use names of your own."""
    return shared(backend, new_database)


@pytest.fixture(scope="session")
def api(server):
    return server.api


@pytest.fixture(scope="session")
def model(api):
    """A trained model of `cpu` on the shared server. Do not change it."""
    return api.trained_model()


@pytest.fixture(scope="session")
def sqlite_server(tmp_path_factory):
    """A shared server for tests that have nothing to do with the database."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def start_server(tmp_path):
    """Starts servers of a test's own. Those given the same `folder` share their data."""
    with ExitStack() as stack:

        def start(env=None, args=(), folder="server"):
            return stack.enter_context(Server(tmp_path / folder, env, args))

        yield start
