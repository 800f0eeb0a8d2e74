import io
import pickle

import joblib
import numpy as np
import pytest

from tests.harness import daily_cycle, problem, unique


def test_the_report_tells_what_training_found(api):
    name = api.trained_model(eta=[0, 0.002, 0.01], layers=4, units=30)
    report = api.ok("GET", f"/v1/models/{name}/versions/1")
    errors = {entry["eta"]: entry["rmse"] for entry in report["search"]}
    assert set(errors) == {0, 0.002, 0.01}
    assert errors[report["eta"]] == min(errors.values())
    assert len(report["gains"]) == len(report["saturated_before"]) == 4
    assert report["validation"]["cpu"]["mae"] < report["validation"]["cpu"]["last_value_mae"] / 2


def test_versions_are_numbered_and_numbers_are_never_reused(api):
    name, dataset = api.model(), api.upload({"cpu": daily_cycle(300)[1]})
    assert [api.train(name, dataset)["version"] for _ in range(2)] == [1, 2]
    assert "current" in problem(api.delete(f"/v1/models/{name}/versions/2"), 409)
    api.ok("POST", f"/v1/models/{name}/versions/1/promote")
    api.ok("DELETE", f"/v1/models/{name}/versions/2")
    assert api.ok("GET", f"/v1/models/{name}")["version"] == 1
    assert api.train(name, dataset)["version"] == 3
    listed = api.ok("GET", f"/v1/models/{name}/versions")["items"]
    assert [each["version"] for each in listed] == [1, 3]


def test_several_series_train_one_model_of_outside_inputs(api):
    def plant(rows, seed):
        u = np.random.default_rng(seed).uniform(size=rows)
        return {"u": u.tolist(), "y": (2 * np.roll(u, 3)).tolist()}

    name = api.model(inputs=["u"], targets=["y"])
    datasets = [api.upload(plant(rows, rows)) for rows in (700, 400)]
    job = api.finished(api.ok("POST", f"/v1/models/{name}/train", {"datasets": datasets}))
    assert job["state"] == "succeeded", job
    fresh, path = plant(200, 1), f"/v1/sessions/{api.session(name, start='cold')}"
    reply = api.ok("POST", f"{path}/steps", {"values": {"u": fresh["u"]}})
    assert np.allclose(reply["prediction"]["y"]["value"][100:-1], fresh["y"][101:], atol=0.05)
    assert set(reply["anomaly_score"]) == {None}

    assert "'u'" in problem(api.get(f"{path}/forecast?horizon=5"), 422)
    ahead = api.ok("POST", f"{path}/forecast", {"horizon": 6, "future": {"u": [0.1, 0.9] * 3}})
    assert np.allclose(ahead["prediction"]["y"]["value"][3:], [0.2, 1.8, 0.2], atol=0.05)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"targets": []}, "targets"),
        ({"name": "a/b"}, "name"),
        ({"layer": 3}, "layer: Unknown field"),
        ({"units": 10**6}, "units"),
        ({"eta": [-1]}, "eta"),
        ({"timezone": "Mars/Olympus"}, "timezone"),
    ],
)
def test_bad_settings_are_named(api, change, cause):
    body = {"name": unique(), "targets": ["cpu"], **change}
    assert cause in problem(api.post("/v1/models", json=body), 422)


def test_bad_training_requests_are_named(api):
    name, dataset = api.model(), api.upload({"mem": [1, 2, 3]})
    train = f"/v1/models/{name}/train"
    detail = problem(api.post(train, json={"dataset": dataset}), 422)
    assert "'cpu'" in detail
    assert "'mem'" in detail
    assert "no dataset" in problem(api.post(train, json={"dataset": "nope"}), 404)
    assert "either" in problem(api.post(train, json={}), 422)
    assert "not trained" in problem(api.post("/v1/sessions", json={"model": name}), 409)
    assert "exists" in problem(api.post("/v1/models", json={"name": name, "targets": ["a"]}), 409)


def test_a_constant_series_trains_and_predicts_itself(api):
    session = api.session(api.trained_model(api.upload({"cpu": [7.0] * 300})))
    reply = api.step(session, 7)
    assert reply["prediction"]["cpu"]["value"] == pytest.approx(7)
    assert not reply["alert"]


def test_what_is_in_use_is_deleted_only_by_force(api, server):
    files = set(server.data_dir.glob("models/*"))
    name = api.trained_model()
    session = api.session(name)
    assert session in problem(api.delete(f"/v1/models/{name}"), 409)
    assert session in problem(api.delete(f"/v1/models/{name}/versions/1"), 409)
    api.step(session, 50)
    api.ok("DELETE", f"/v1/models/{name}?force=true")
    problem(api.post(f"/v1/sessions/{session}/step", json={"values": {"cpu": 1}}), 404)
    assert set(server.data_dir.glob("models/*")) == files


def test_a_downloaded_version_predicts_the_same_when_imported(api, model):
    copy = unique()
    portable = api.get(f"/v1/models/{model}/versions/1/file").content
    assert api.ok("POST", f"/v1/models/{copy}/versions", content=portable)["version"] == 1
    values = daily_cycle(50, api.TRAINING_ROWS)[1]
    assert api.steps(api.session(copy), values) == api.steps(api.session(model), values)

    other = api.model(targets=["mem"])
    refusal = api.post(f"/v1/models/{other}/versions", content=portable)
    assert "other inputs or targets" in problem(refusal, 409)


@pytest.mark.parametrize(("setting", "value"), [("timezone", "Asia/Tokyo"), ("coverage", 0.8)])
def test_an_import_changes_no_setting_that_sessions_go_by(api, model, setting, value):
    other, portable = api.model(**{setting: value}), api.get(f"/v1/models/{model}/versions/1/file")
    refusal = api.post(f"/v1/models/{other}/versions", content=portable.content)
    assert f"{setting} {value!r}" in problem(refusal, 409)
    assert api.ok("GET", f"/v1/models/{other}")["version"] is None


def test_a_client_s_bytes_are_never_unpickled(api, model, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    stored = api.get(f"/v1/models/{model}/versions/1/file?format=joblib").content
    assert isinstance(joblib.load(io.BytesIO(stored)), dict)
    for content in (stored, pickle.dumps(Marker()), b""):
        problem(api.post(f"/v1/models/{unique()}/versions", content=content), 422)
    assert not (tmp_path / "unpickled").exists()


def test_promotion_and_rollback_move_sessions_warm(api):
    name = api.trained_model()
    following, pinned = api.session(name), api.session(name, version=1)
    times, values = daily_cycle(700, seed=1)
    api.train(name, api.upload({"cpu": values}, times))
    assert api.ok("GET", f"/v1/sessions/{following}")["version"] == 1

    times, values = daily_cycle(450, api.TRAINING_ROWS)
    api.steps(following, values[:150], time=times[:150])
    for at, version in ((150, 2), (300, 1)):
        promotion = api.ok("POST", f"/v1/models/{name}/versions/{version}/promote")
        assert promotion["sessions_moved"] == 1
        assert api.ok("GET", f"/v1/sessions/{following}")["version"] == version
        reply = api.steps(following, values[at : at + 150], time=times[at : at + 150])
        assert reply["seq"][0] == at + 1
        assert all(reply["ready"])
        assert not any(reply["alert"])
        assert max(reply["anomaly_score"][:5]) < 2
    assert api.ok("GET", f"/v1/sessions/{pinned}")["version"] == 1
