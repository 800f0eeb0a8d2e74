from contextlib import ExitStack

import pytest

from tests.parts.service import Service


@pytest.fixture(scope="session")
def sqlite_server(tmp_path_factory):
    """A shared server for tests that have nothing to do with the database."""
    with Service(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def start_service(tmp_path):
    """Starts services of a test's own. Those given the same `folder` share their data."""
    with ExitStack() as stack:
        yield lambda env=None, folder="server": stack.enter_context(Service(tmp_path / folder, env))
