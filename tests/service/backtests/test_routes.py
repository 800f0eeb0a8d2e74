import numpy as np

from tests.harness import daily_cycle, problem


def test_a_backtest_gives_what_a_session_would(api, model):
    times, values = daily_cycle(400, api.TRAINING_ROWS)
    values[300] += 40
    dataset = api.upload({"cpu": values}, times)
    job = api.finished(api.ok("POST", f"/v1/models/{model}/backtest", {"dataset": dataset}))
    assert job["state"] == "succeeded", job
    assert job["result"]["verdict"]

    rows = api.ok("GET", f"/v1/datasets/{job['result']['dataset']}/values")["values"]
    streamed = api.steps(api.session(model), values, time=times)
    assert rows["cpu:forecast"][1:] == streamed["prediction"]["cpu"]["value"][:-1]
    assert np.flatnonzero(rows["alert"])[0] == streamed["alert"].index(True) == 300

    listed = [each["id"] for each in api.ok("GET", "/v1/datasets")["items"]]
    assert job["result"]["dataset"] not in listed
    api.ok("DELETE", f"/v1/jobs/{job['id']}")
    problem(api.get(f"/v1/datasets/{job['result']['dataset']}"), 404)


def test_a_backtest_needs_a_trained_model_and_its_columns(api, model):
    body = {"dataset": api.upload({"mem": [1, 2, 3]})}
    assert "'cpu'" in problem(api.post(f"/v1/models/{model}/backtest", json=body), 422)
    assert "not trained" in problem(api.post(f"/v1/models/{api.model()}/backtest", json=body), 409)
