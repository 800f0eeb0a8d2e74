"""Models and streams saved by earlier releases open, and go on predicting what they did then."""

import numpy as np
import pytest

from tests.fixtures.library import FORMS, carry_on, open_form
from tests.fixtures.records import AFTER_INCIDENTS, STORED, assert_as_recorded, read_record

each_kind = pytest.mark.parametrize(
    "folder",
    sorted(STORED.glob("*/library/*")),
    ids=lambda folder: f"{folder.parents[1].name}-{folder.name}",
)


@pytest.mark.parametrize("form", FORMS)
@each_kind
def test_a_stored_model_and_its_streams_carry_on(folder, form):
    record = read_record(folder)
    assert_as_recorded(carry_on(folder, form, record["given"]), record)


@each_kind
def test_long_forecasts_after_further_incidents_stay_near_the_recorded_ones(folder):
    """The noise is 0.5, and one stream's series has shifted by 60."""
    record = read_record(folder)
    found = carry_on(folder, "whole", record["given"])["forecasts"]["restored"]
    for name, most in {"trained": 0.05, "shifted": 0.05, "options": 0.05, "incident": 2}.items():
        recorded = record["forecasts"]["restored"][name][AFTER_INCIDENTS]["value"]
        assert np.abs(np.subtract(found[name][AFTER_INCIDENTS]["value"], recorded)).max() < most


@each_kind
def test_an_upgraded_stream_keeps_its_incident_pages_for_no_other_and_sees_a_fault(folder):
    model, given = open_form(folder, "whole"), read_record(folder)["given"]["trained"]["further"]
    incident = model.restore((folder / "incident.dump").read_bytes())
    assert incident.latest().severity[0] == 2
    stream = model.restore((folder / "trained.dump").read_bytes())
    values = np.array(given["values"][:90], float)
    if model.spec.profile == "auto":  # the paper's first errors were so wide that it is long deaf
        assert stream.copy().run(values[:1] + 500).alert[0]
    assert stream.run(values, given["times"] and given["times"][:90]).severity.max() < 2
