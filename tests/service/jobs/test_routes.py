import json

import pytest

from tests.harness import daily_cycle, eventually, problem


@pytest.fixture(scope="module")
def long_dataset(api):
    return api.upload({"cpu": daily_cycle(200_000)[1]})


def submit(api, dataset, **spec):
    return api.ok("POST", f"/v1/models/{api.model(**spec)}/train", {"dataset": dataset})


def test_events_follow_a_job_to_its_end(api):
    dataset = api.upload({"cpu": daily_cycle(20_000)[1]})
    response = api.post(f"/v1/models/{api.model()}/train", json={"dataset": dataset})
    assert response.status_code == 202
    with api.stream("GET", response.headers["location"] + "/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        events = [json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:")]
    progress = [event["progress"] for event in events]
    assert progress == sorted(progress)
    assert (events[-1]["state"], events[-1]["version"], progress[-1]) == ("succeeded", 1, 1)
    assert len(events) > 1


def test_a_failed_job_says_why(api):
    job = api.train(api.model(), api.upload({"cpu": [1, 2, 3]}))
    assert (job["state"], job["version"]) == ("failed", None)
    assert "rows" in job["error"]
    api.ok("DELETE", f"/v1/jobs/{job['id']}")
    problem(api.get(f"/v1/jobs/{job['id']}"), 404)


def test_cancelled_jobs_add_nothing_and_free_the_worker(api, long_dataset):
    running, waiting = (submit(api, long_dataset, layers=20, units=100) for _ in range(2))
    eventually(lambda: api.ok("GET", f"/v1/jobs/{running['id']}")["state"] == "running")
    assert api.ok("GET", f"/v1/jobs/{waiting['id']}?wait=0.1")["state"] == "queued"
    assert "needs this dataset" in problem(api.delete(f"/v1/datasets/{long_dataset}"), 409)
    assert running["id"] in problem(api.delete(f"/v1/models/{running['model']}"), 409)
    assert "cancel" in problem(api.delete(f"/v1/jobs/{running['id']}"), 409)

    for job in (waiting, running):
        assert api.ok("POST", f"/v1/jobs/{job['id']}/cancel")["state"] == "cancelled"
    api.trained_model()
    for job in (waiting, running):
        assert api.ok("GET", f"/v1/models/{job['model']}/versions")["total"] == 0
        listed = api.ok("GET", "/v1/jobs", params={"model": job["model"], "state": "cancelled"})
        assert [each["id"] for each in listed["items"]] == [job["id"]]


def test_cancelling_a_finished_job_changes_nothing(api, model):
    (job,) = api.ok("GET", "/v1/jobs", params={"model": model, "state": "succeeded"})["items"][-1:]
    assert api.ok("POST", f"/v1/jobs/{job['id']}/cancel") == job


def test_the_events_of_an_unknown_job_are_refused_before_they_begin(api):
    assert "no job" in problem(api.get("/v1/jobs/nope/events"), 404)
