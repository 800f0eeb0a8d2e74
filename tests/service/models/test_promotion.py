"""A promotion happens wholly or not at all."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from adesn.service.base.errors import Unavailable
from adesn.service.sessions.dependants import SessionsOfModels
from tests.harness import daily_cycle, problem
from tests.parts.watches import scraped

SMALL = {"layers": 2, "units": 8}
VALUES = daily_cycle(60, first=600)[1]


def two_versions(api, sessions):
    name = api.trained_model(**SMALL)
    ids = [api.session(name) for _ in range(sessions)]
    for each in ids:
        api.steps(each, VALUES[:40])
    times, values = daily_cycle(600, seed=1)
    api.train(name, api.upload({"cpu": values}, times))
    return name, ids


def promote(api, name, version, **query):
    return api.post(f"/v1/models/{name}/versions/{version}/promote", params=query)


def versions_in_use(api, name):
    return {each["version"] for each in api.ok("GET", f"/v1/sessions?model={name}")["items"]}


def test_racing_promotions_and_deletions_never_split_sessions(api):
    name, _ = two_versions(api, 45)
    with ThreadPoolExecutor(3) as pool:
        for _ in range(4):
            assert all(
                each.is_success for each in pool.map(lambda n: promote(api, name, n), (2, 1))
            )
            assert versions_in_use(api, name) == {api.ok("GET", f"/v1/models/{name}")["version"]}
        promote(api, name, 1)
        racing = [
            pool.submit(promote, api, name, 2),
            pool.submit(api.delete, f"/v1/models/{name}/versions/2"),
        ]
        assert [each.result().status_code for each in racing] in ([200, 409], [404, 204])


def test_a_promotion_that_is_cut_short_gives_the_same_answers(sqlite_server, monkeypatch):
    api = sqlite_server.api
    (whole, [first]), (cut, [stepped, idle]) = two_versions(api, 1), two_versions(api, 2)
    promote(api, whole, 2)

    def fail(*_):
        raise Unavailable("The database is away.")

    monkeypatch.setattr(SessionsOfModels, "settle", fail)
    assert promote(api, cut, 2).json()["sessions_moved"] == 2
    expected = api.steps(first, VALUES[40:])
    assert api.steps(stepped, VALUES[40:]) == expected
    api.ok("DELETE", f"/v1/models/{cut}/versions/1")
    assert api.steps(idle, VALUES[40:]) == expected


def test_a_damaged_session_holds_up_no_other(start_service):
    service = start_service()
    api = service.api
    name, [damaged, sound] = two_versions(api, 2)
    with closing(sqlite3.connect(service.data_dir / "adesn.sqlite")) as database, database:
        database.execute("UPDATE sessions SET tail = x'00' WHERE id = ?", (damaged,))
    assert promote(api, name, 2).json()["sessions_moved"] == 2
    assert api.step(sound, 50)["seq"] == 41
    assert "Reset" in problem(api.get(f"/v1/sessions/{damaged}"), 409)
    assert api.ok("POST", f"/v1/sessions/{damaged}/reset")["version"] == 2


def test_a_version_with_another_step_needs_force(api):
    name = api.trained_model(**SMALL)
    api.session(name)
    times, values = daily_cycle(600)
    api.train(name, api.upload({"cpu": values[::2]}, times[::2]))
    assert "every 7200 s" in problem(promote(api, name, 2), 409)
    assert versions_in_use(api, name) == {1}
    assert promote(api, name, 2, force=True).json()["sessions_moved"] == 1


def test_a_reused_name_inherits_no_jobs_and_a_version_remembers_its_data(api):
    times, values = daily_cycle(300)
    dataset = api.upload({"cpu": values}, times)
    name = api.trained_model(dataset, **SMALL)
    old = api.finished(api.ok("POST", f"/v1/models/{name}/backtest", {"dataset": dataset}))
    api.ok("DELETE", f"/v1/datasets/{dataset}")
    [source] = api.ok("GET", f"/v1/models/{name}/versions/1")["trained_on"]
    assert (source["id"], source["rows"]) == (dataset, 300)

    api.ok("DELETE", f"/v1/models/{name}")
    api.trained_model(name=name, **SMALL)
    assert api.ok("GET", f"/v1/jobs/{old['id']}") == old | {"model_deleted": True}
    assert [job["kind"] for job in api.ok("GET", f"/v1/jobs?model={name}")["items"]] == ["train"]


def test_models_in_memory_are_bounded_by_their_bytes(start_service):
    service = start_service({"ADESN_LIMITS__CACHED_MODEL_BYTES": "80000"})
    api = service.api
    for _ in range(4):
        api.step(api.session(api.trained_model(**SMALL)), 50)
    assert 1 <= len(service.services.models.load.cache) < 4
    assert 1 <= scraped(api, "adesn_sessions_cached")[0].value < 4
