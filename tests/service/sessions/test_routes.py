import numpy as np

from tests.harness import Api, daily_cycle, problem, unique
from tests.parts.jobs import metric

TIMES, VALUES = daily_cycle(900, Api.TRAINING_ROWS)


def test_a_cold_session_is_not_ready_until_warm(api, model):
    ready = api.steps(api.session(model, start="cold"), VALUES)["ready"]
    assert not ready[0]
    assert ready == sorted(ready)
    assert ready[-1]


def test_reset_starts_again(api, model):
    session = api.session(model)
    first = api.steps(session, VALUES[:300])
    assert api.ok("POST", f"/v1/sessions/{session}/reset")["seq"] == 0
    assert api.ok("GET", f"/v1/sessions/{session}/history")["seq"] == []
    assert api.steps(session, VALUES[:300]) == first
    assert not api.ok("POST", f"/v1/sessions/{session}/reset", {"start": "cold"})["ready"]


def test_an_id_can_be_used_again_after_deletion(api, model):
    session = api.session(model, id=unique())
    first = api.step(session, 50)
    assert "exists" in problem(api.post("/v1/sessions", json={"model": model, "id": session}), 409)
    api.ok("DELETE", f"/v1/sessions/{session}")
    problem(api.get(f"/v1/sessions/{session}"), 404)
    assert api.step(api.session(model, id=session), 50) == first


def test_incidents_are_the_runs_of_alerts_however_rows_are_batched(api, model):
    values = np.array(VALUES[:500])
    values[100:104] += 60
    values[499] -= 200
    listings = []
    for size in (500, 3):
        session, alerts = api.session(model), []
        for at in range(0, 500, size):
            alerts += api.steps(session, values[at : at + size].tolist())["alert"]
        found = api.ok("GET", f"/v1/sessions/{session}/incidents")["items"]
        listings.append([each | dict.fromkeys(("id", "group", "session")) for each in found])
    assert listings[0] == listings[1]
    newest, *_, oldest = listings[0]
    assert (oldest["first_seq"], oldest["ongoing"]) == (101, False)
    assert (newest["first_seq"], newest["ongoing"]) == (500, True)
    assert oldest["reason"]
    covered = {s for each in listings[0] for s in range(each["first_seq"], each["last_seq"] + 1)}
    assert covered == {index + 1 for index, alert in enumerate(alerts) if alert}

    worst = api.ok("GET", "/v1/sessions", params={"model": model, "order": "anomaly"})["items"][0]
    assert worst["alert"]


def test_options_override_the_model_s(api, model):
    values = [*VALUES[:50], VALUES[50] + 60]
    assert api.steps(api.session(model), values)["alert"][-1]
    assert not api.steps(api.session(model, direction="down"), values)["alert"][-1]
    crossed = {"model": model, "valid_min": 5, "valid_max": 1}
    assert "valid_m" in problem(api.post("/v1/sessions", json=crossed), 422)


def test_a_session_shows_its_history_and_recent_error(api, model):
    session = api.session(model)
    reply = api.steps(session, VALUES[:300])
    history = api.ok("GET", f"/v1/sessions/{session}/history?limit=100")
    assert history["values"] == {"cpu": VALUES[200:300]}
    assert history["prediction"]["cpu"]["upper"] == reply["prediction"]["cpu"]["upper"][200:]
    error = api.ok("GET", f"/v1/sessions/{session}")["recent_error"]["cpu"]
    assert error["mae"] < error["last_value_mae"] / 2


def test_a_forecast_follows_the_cycle_and_moves_nothing(api, model):
    session, twin = api.session(model), api.session(model)
    standing = api.step(session, VALUES[0])["prediction"]["cpu"]
    api.step(twin, VALUES[0])
    reply = api.ok("GET", f"/v1/sessions/{session}/forecast?horizon=48&threshold=66")
    assert reply["prediction"]["cpu"]["value"][0] == standing["value"]
    assert np.abs(np.subtract(reply["prediction"]["cpu"]["value"], VALUES[1:49])).mean() < 1.5
    assert reply["time"][0] == "2024-01-26T01:00:00Z"
    assert reply["crossing"]["cpu"]["forecast"] == {"step": 4, "time": "2024-01-26T04:00:00Z"}
    assert api.step(session, VALUES[1]) == api.step(twin, VALUES[1])
    assert "horizon" in problem(api.get(f"/v1/sessions/{session}/forecast?horizon=10000000"), 422)


def test_a_version_forecasts_as_a_new_session_does(api, model):
    fresh = api.ok("GET", f"/v1/sessions/{api.session(model)}/forecast?horizon=5")
    assert api.ok("GET", f"/v1/models/{model}/versions/1/forecast?horizon=5") == fresh


def test_a_forecast_says_how_to_give_the_outside_inputs_that_it_needs(api):
    dataset = api.upload({"u": VALUES[1:], "cpu": VALUES[:-1]})
    path = f"/v1/sessions/{api.session(api.trained_model(dataset, inputs=['u']))}/forecast"
    assert '"future"' in problem(api.get(path, params={"horizon": 3}), 422)
    reply = api.ok("POST", path, {"horizon": 3, "future": {"u": VALUES[:2]}})
    assert len(reply["prediction"]["cpu"]["value"]) == 3


def test_wide_sessions_leave_memory_before_their_count_is_reached(start_service):
    api = start_service({"ADESN_LIMITS__CACHED_SESSIONS": "8"}).api
    names = list("abcdef")
    dataset = api.upload({name: VALUES[at : at + 200] for at, name in enumerate(names)})
    model = api.trained_model(dataset, targets=names, eta=[0])
    paths = [f"/v1/sessions/{api.session(model)}/step" for _ in range(8)]
    for value in (50, 55):
        answers = [api.ok("POST", path, {"values": dict.fromkeys(names, value)}) for path in paths]
        assert answers == answers[:1] * 8
        assert 1 < metric(api, "adesn_sessions_cached") < 8
