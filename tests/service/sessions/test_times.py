"""A client's wrong numbers and wrong clocks."""

import pytest

from tests.harness import STEP, daily_cycle, problem
from tests.parts.watches import scraped

TIMES, VALUES = daily_cycle(200, first=600)


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"values": {"cpu": [1.0] * 20}}, "other values"),
        ({"values": {"cpu": [*VALUES[:9], None, *VALUES[10:20]]}}, "row 10 was applied with other"),
        ({"time": TIMES[20:40]}, "another time"),
        ({"time": [time - 900 * STEP for time in TIMES[:20]]}, "another time"),
    ],
)
def test_a_seq_that_is_used_for_another_row_is_refused(api, model, change, what):
    session, body = (
        api.session(model),
        {"values": {"cpu": VALUES[:20]}, "time": TIMES[:20], "seq": 1},
    )
    path = f"/v1/sessions/{session}"
    api.steps(session, VALUES[:15], time=TIMES[:15])
    refused = api.post(f"{path}/steps", json=body | change)
    assert what in problem(refused, 409)
    assert refused.json()["expected_seq"] == 16
    single = {"values": {"cpu": 1.0}, "time": TIMES[2], "seq": 3}
    assert "other values" in problem(api.post(f"{path}/step", json=single), 409)
    assert api.ok("POST", f"{path}/steps", body)["seq"][-1] == 20


@pytest.mark.parametrize("rows", [10, 100])
def test_a_clock_that_steps_back_is_followed_from_its_third_row(api, model, rows):
    session = api.session(model)
    api.steps(session, VALUES[:rows], time=TIMES[:rows])
    answers = [
        api.step(session, 10 * VALUES[at], time=TIMES[at] - 58 * STEP)
        for at in range(rows, rows + 6)
    ]
    assert [answer["accepted"] for answer in answers] == [False] * 2 + [True] * 4
    assert answers[-1]["alert"]
    assert api.ok("GET", f"/v1/sessions/{session}")["prediction"] == answers[-1]["prediction"]


def test_a_batch_in_which_the_clock_steps_back_loses_no_row_and_can_be_repeated(api, model):
    session, times = api.session(model), [*TIMES[:100], *TIMES[70:170]]
    first = api.steps(session, VALUES, time=times, seq=1)
    assert all(first["accepted"])
    assert api.steps(session, VALUES, time=times, seq=1) == first


def test_old_rows_that_are_sent_again_set_no_clock(api, model):
    session, (trained_times, trained) = api.session(model), daily_cycle(600)
    assert not any(api.steps(session, trained[:-5], time=trained_times[:-5])["accepted"])
    api.steps(session, VALUES[:100], time=TIMES[:100])
    assert not any(
        api.step(session, VALUES[at], time=TIMES[at])["accepted"] for at in range(50, 60)
    )
    revised = api.steps(session, [value + 0.1 for value in VALUES[90:110]], time=TIMES[90:110])
    assert revised["accepted"] == [False] * 10 + [True] * 10


def test_history_and_exports_show_what_a_row_was_judged_against(api, model):
    session = api.session(model, export={"team": "a"})
    before = api.step(session, VALUES[0], time=TIMES[0])["prediction"]["cpu"]
    judged = api.step(session, VALUES[5], time=TIMES[5])["judged_against"]["cpu"]
    assert abs(judged["value"] - VALUES[5]) < abs(before["value"] - VALUES[5]) / 3
    history = api.ok("GET", f"/v1/sessions/{session}/history")["judged_against"]["cpu"]
    assert {name: column[-1] for name, column in history.items()} == judged
    assert scraped(api, "adesn_yhat", session=session)[0].value == judged["value"]
