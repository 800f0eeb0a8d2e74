"""Models and streams saved by earlier releases open, and go on predicting what they did then."""

import pytest

from tests.fixtures.library import FORMS, carry_on
from tests.fixtures.records import STORED, assert_as_recorded, read_record


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "folder",
    sorted(STORED.glob("*/library/*")),
    ids=lambda folder: f"{folder.parents[1].name}-{folder.name}",
)
def test_a_stored_model_and_its_streams_carry_on(folder, form):
    record = read_record(folder)
    assert_as_recorded(carry_on(folder, form, record["given"]), record)
