from contextlib import ExitStack

import pytest

from tests.harness import Server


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
