import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.harness import STEP, Api, daily_cycle, problem

TIMES, VALUES = daily_cycle(700, Api.TRAINING_ROWS)


def row_of(batch, index):
    if isinstance(batch, dict):
        return {key: row_of(value, index) for key, value in batch.items()}
    return batch[index]


def rows_of(batch):
    return [row_of(batch, index) for index in range(len(batch["seq"]))]


def test_row_t_gives_the_prediction_for_row_t_plus_one(api, model):
    reply = api.steps(api.session(model), VALUES)
    band = reply["prediction"]["cpu"]
    following = np.array(VALUES[1:])
    assert np.abs(band["value"][:-1] - following).mean() < 0.3 * np.abs(np.diff(VALUES)).mean()
    assert np.mean((band["lower"][:-1] <= following) & (following <= band["upper"][:-1])) > 0.97
    assert reply["seq"] == list(range(1, 701))
    assert reply["time"][0] == "2024-01-26T00:00:00Z"
    assert all(reply["ready"])


def test_every_transport_gives_the_same_answers(api, server, model):
    bodies = [{"values": {"cpu": v}, "time": t} for t, v in zip(TIMES[:40], VALUES, strict=False)]
    bodies[7]["values"]["cpu"] = None
    values = [body["values"]["cpu"] for body in bodies]
    expected = rows_of(api.steps(api.session(model), values, time=TIMES[:40]))

    session = api.session(model)
    assert [api.ok("POST", f"/v1/sessions/{session}/step", body) for body in bodies] == expected

    session = api.session(model)
    many = api.ok("POST", "/v1/steps", {"steps": [{"session": session, **b} for b in bodies]})
    assert many["results"] == [{"session": session, **row} for row in expected]

    with connect(f"ws://127.0.0.1:{server.port}/v1/sessions/{api.session(model)}/stream") as socket:
        for body in bodies:
            socket.send(json.dumps(body))
        assert [json.loads(socket.recv()) for _ in bodies] == expected


def test_concurrent_sessions_do_not_affect_each_other(api, model):
    def stream(shift):
        session = api.session(model)
        return [api.step(session, value + shift) for value in VALUES[:30]]

    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(stream, range(6)))
    for shift, answers in enumerate(together):
        alone = api.steps(api.session(model), [value + shift for value in VALUES[:30]])
        assert answers == rows_of(alone)


def test_a_repeated_seq_gets_its_earlier_answer_and_a_skip_is_refused(api, model):
    session = api.session(model)
    answers = [api.step(session, VALUES[at], seq=at + 1) for at in range(3)]
    assert [api.step(session, VALUES[seq - 1], seq=seq) for seq in (1, 2, 3)] == answers
    skip = api.post(f"/v1/sessions/{session}/step", json={"values": {"cpu": 1}, "seq": 5})
    assert "next row is 4" in problem(skip, 409)
    assert api.ok("GET", f"/v1/sessions/{session}")["prediction"] == answers[-1]["prediction"]


def test_racing_copies_of_a_step_apply_once(api, model):
    session = api.session(model)
    with ThreadPoolExecutor(8) as pool:
        for seq in range(1, 6):
            copies = [pool.submit(api.step, session, VALUES[seq], seq=seq) for _ in range(8)]
            assert all(copy.result() == copies[0].result() for copy in copies)
    assert api.ok("GET", f"/v1/sessions/{session}")["seq"] == 5


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_batches_equal_one_pass(api, model, seed):
    draw = random.Random(seed)
    times = [t - 5 * STEP if draw.random() < 0.1 else t for t in TIMES]
    expected = rows_of(api.steps(api.session(model), VALUES, time=times))
    assert not all(row["accepted"] for row in expected)

    session, sent = api.session(model), 0
    while sent < len(VALUES):
        first = max(0, sent - draw.randrange(40))
        end = min(len(VALUES), first + draw.randrange(1, 90))
        seq = expected[first]["seq"] + (not expected[first]["accepted"])
        reply = api.steps(session, VALUES[first:end], time=times[first:end], seq=seq)
        assert rows_of(reply) == expected[first:end]
        sent = max(sent, end)


def test_a_row_that_is_not_later_moves_nothing(api, model):
    session = api.session(model)
    first = api.step(session, VALUES[0], time=TIMES[0])
    stale = api.step(session, 999, time=TIMES[0])
    assert (stale["accepted"], stale["seq"], stale["anomaly_score"]) == (False, 1, None)
    assert "not later" in stale["reason"]
    assert stale["prediction"] == first["prediction"]


def test_times_without_an_offset_are_in_the_model_s_zone(api):
    session = api.session(api.trained_model(timezone="Europe/Berlin"), start="cold")
    autumn = [f"2024-10-27 {hour}:00" for hour in ("01", "02", "02", "03")]
    reply = api.steps(session, [1, 2, 3, 4], time=autumn)
    assert [moment[11:16] for moment in reply["time"]] == ["23:00", "00:00", "01:00", "02:00"]
    assert api.step(session, 5, time="2024-10-27T08:00:00.25+02:00")["time"].startswith(
        "2024-10-27T06:00:00.25"
    )


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("step", '{"values": {"cpu": "high"}}', 422, "values.cpu"),
        ("step", '{"values": {"cpu": true}}', 422, "values.cpu"),
        ("step", '{"values": {"cpu": Infinity}}', 422, "finite"),
        ("step", '{"values": {"cpu": 1e999}}', 422, "finite"),
        ("step", '{"values": {"cpu": 1, "mem": 2}}', 422, "'mem'"),
        ("step", '{"values": {}}', 422, "'cpu' is absent"),
        ("step", '{"values": {"cpu": 1}, "tme": 5}', 422, "tme: Unknown field"),
        ("step", '{"values": {"cpu": 1}, "time": "noon"}', 422, "RFC 3339"),
        ("step", '{"values": {"cpu": 1}, "time": 1706227200000}', 422, "milliseconds"),
        ("step", '{"values": {"cpu": 1}, "time": "1701011200000"}', 422, "milliseconds"),
        ("step", '{"values": {"cpu": 1}, "time": true}', 422, "time: Send RFC 3339"),
        ("step", '{"values": {"cpu": 1}, "time": "2999-01-01T00:00:00Z"}', 422, "far ahead"),
        ("step", '{"values": {"cpu": 1}, "seq": 0}', 422, "seq"),
        ("step", '{"values": ', 400, "JSON"),
        ("step", "[" * 5000, 400, "JSON"),
        ("steps", '{"values": {"cpu": [1, 2, "x"]}}', 422, "values.cpu[2]"),
        ("steps", '{"values": {"cpu": [1, 2]}, "time": [1]}', 422, "one entry for each row"),
        ("steps", '{"values": {"cpu": []}}', 422, "no rows"),
        ("steps", '{"values": {"cpu": [1, 2]}, "time": [null, 9e9]}', 422, "time[1]"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_names_its_cause_and_changes_nothing(api, model, route, body, status, cause):
    session = api.session(model)
    assert cause in problem(api.post(f"/v1/sessions/{session}/{route}", content=body), status)
    assert api.step(session, 50) == api.step(api.session(model), 50)


def test_a_series_may_run_on_past_the_clock_step_by_step(api, model):
    times = [time.time() + STEP * ahead for ahead in range(10)]
    assert all(api.steps(api.session(model), VALUES[:10], time=times)["accepted"])


def test_an_absurd_value_leaves_every_number_finite(api, model):
    reply = api.steps(api.session(model), [1.7e308, -1.7e308, *VALUES[2:20]])
    assert np.isfinite([*reply["prediction"]["cpu"].values(), reply["anomaly_score"]]).all()


def test_one_bad_entry_does_not_stop_the_others(api, model):
    good, bad = api.session(model), api.session(model)
    entries = [("nope", {"cpu": 1}), (bad, {"mem": 1}), (bad, {"cpu": "x"}), (good, {"cpu": 1})]
    body = {"steps": [{"session": session, "values": values} for session, values in entries]}
    results = api.ok("POST", "/v1/steps", body)["results"]
    assert [each.get("error", {}).get("status") for each in results] == [404, 422, 422, None]
    assert [each["session"] for each in results] == ["nope", bad, bad, good]
    assert "values.cpu" in results[2]["error"]["detail"]
    assert results[3]["seq"] == 1


def test_a_socket_answers_a_bad_message_and_goes_on(api, server, model):
    base = f"ws://127.0.0.1:{server.port}/v1/sessions"
    with connect(f"{base}/{api.session(model)}/stream") as socket:
        for message in ('{"values": {"cpu": 1}}', "junk", '{"values": {"cpu": 2}}'):
            socket.send(message)
        first, bad, second = (json.loads(socket.recv()) for _ in range(3))
    assert (first["seq"], bad["status"], second["seq"]) == (1, 400, 2)
    with pytest.raises(InvalidStatus, match="404"):
        connect(f"{base}/nope/stream")


def test_a_first_batch_can_be_repeated_after_a_promotion(api):
    model = api.trained_model()
    session = api.session(model)
    first = api.steps(session, VALUES[:20], time=TIMES[:20], seq=1)
    times, values = daily_cycle(Api.TRAINING_ROWS + 10)
    api.train(model, api.upload({"cpu": values}, times))
    api.ok("POST", f"/v1/models/{model}/versions/2/promote")
    again = api.steps(session, VALUES[:25], time=TIMES[:25], seq=1)
    assert again["seq"] == list(range(1, 26))
    assert rows_of(again)[:20] == rows_of(first)


def test_a_repeated_batch_knows_its_ignored_row_where_the_model_has_no_time_axis(api):
    session = api.session(api.trained_model(api.upload({"cpu": VALUES})))
    batch = {"values": VALUES[:4], "time": [100, None, 50, 200], "seq": 1}
    first = api.steps(session, **batch)
    assert first["accepted"] == [True, True, False, True]
    assert api.steps(session, **batch) == first


def test_epoch_seconds_may_come_as_text(api, model):
    as_text = api.steps(api.session(model), [1, 2], time=[str(TIMES[0]), f"{TIMES[1]}.5"])
    assert as_text == api.steps(api.session(model), [1, 2], time=[TIMES[0], TIMES[1] + 0.5])
