"""A client's wrong numbers and wrong clocks."""

import time

import numpy as np
import pytest

from adesn.core import Model, Series, Spec, fit
from tests.harness import STEP, daily_cycle, problem, unique
from tests.parts.watches import scraped

TIMES, VALUES = daily_cycle(200, first=600)


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"values": {"cpu": [1.0] * 20}}, "other values"),
        ({"values": {"cpu": [*VALUES[:9], None, *VALUES[10:20]]}}, "row 10 was applied with other"),
        ({"time": TIMES[20:40]}, "another time"),
        ({"time": [each - 900 * STEP for each in TIMES[:20]]}, "another time"),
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


@pytest.mark.parametrize("decimals", [3, 1, 0])
def test_nor_do_they_with_fewer_digits(api, model, decimals):
    session, rounded = api.session(model), [round(value, decimals) for value in VALUES[:60]]
    api.steps(session, VALUES[:60], time=[each + 0.25 for each in TIMES[:60]])
    assert not any(api.steps(session, rounded, time=TIMES[:60])["accepted"])
    assert not any(api.step(session, rounded[at], time=TIMES[at])["accepted"] for at in range(9))


def test_nor_do_a_few_that_fill_an_old_gap(api, model):
    session = api.session(model)
    api.steps(session, VALUES[:20] + VALUES[25:60], time=TIMES[:20] + TIMES[25:60])
    assert (
        api.steps(session, VALUES[:70], time=TIMES[:70])["accepted"] == [False] * 60 + [True] * 10
    )


@pytest.mark.parametrize("strays", [2, 5])
def test_a_batch_that_passes_stray_rows_loses_none_of_its_own(api, model, strays):
    session = api.session(model)
    api.steps(session, VALUES[: 10 + strays], time=TIMES[:10] + TIMES[68 : 68 + strays])
    assert all(api.steps(session, VALUES[12:80], time=TIMES[12:80])["accepted"])


@pytest.mark.parametrize("size", [3, 10])
@pytest.mark.parametrize(("step", "followed"), [(0.001, True), (STEP, False)])
def test_batches_from_before_the_history_count_at_their_own_pace(api, model, size, step, followed):
    session, times = api.session(model), [TIMES[0] - 900 * STEP + step * at for at in range(20)]
    assert not any(api.steps(session, VALUES[:size], time=times[:size])["accepted"])
    time.sleep(0.02)
    second = api.steps(session, VALUES[:size], time=times[size : 2 * size])
    assert second["accepted"] == [followed] * size


def test_a_stray_training_row_hides_nothing_from_a_model_that_keeps_no_rows(api):
    name, now = unique(), time.time()
    times = np.append(now - 60 * np.arange(199, 0, -1), now + 80_000)
    whole = fit(Spec(targets=["cpu"], layers=2, units=8), Series({"cpu": VALUES}, times))
    state = whole.stream().state
    state["head"]["before_leap"] = np.nan  # as release 0.1.0 left it
    bare = Model(whole.network, state, whole.report.model_dump_json())
    api.ok("POST", f"/v1/models/{name}/versions", content=bare.export())
    session, true = api.session(name), [now + 60 * at for at in range(6)]
    assert not any(api.steps(session, VALUES[:50], time=times[:50].tolist())["accepted"])
    assert all(api.steps(session, VALUES[:6], time=true)["accepted"])
    session = api.session(name)
    assert [api.step(session, 500, time=at)["accepted"] for at in true] == [False] * 2 + [True] * 4


def test_history_and_exports_show_what_a_row_was_judged_against(api, model):
    session = api.session(model, export={"team": "a"})
    before = api.step(session, VALUES[0], time=TIMES[0])["prediction"]["cpu"]
    judged = api.step(session, VALUES[5], time=TIMES[5])["judged_against"]["cpu"]
    assert abs(judged["value"] - VALUES[5]) < abs(before["value"] - VALUES[5]) / 3
    history = api.ok("GET", f"/v1/sessions/{session}/history")["judged_against"]["cpu"]
    assert {name: column[-1] for name, column in history.items()} == judged
    assert scraped(api, "adesn_yhat", session=session)[0].value == judged["value"]
