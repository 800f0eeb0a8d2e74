import pytest

from tests.parts.incidents import Shop


@pytest.fixture
def shop(api):
    return Shop(api)
