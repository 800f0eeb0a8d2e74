"""Schemathesis against every operation. Set FUZZ_EXAMPLES for a longer run."""

import os
import random

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.harness import daily_cycle, unique
from tests.parts.jobs import exported_model, imported_model, records
from tests.parts.watches import Watched

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 3))
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
# Random bytes are never a valid body for these. Their own tests cover the replies to good ones.
BINARY = {"POST /api/v1/write", "POST /otlp/v1/metrics", "POST /query"}
MUTE = {"selector": "other", "start": 0, "end": 60}

schemathesis.serializer.alias("application/x-protobuf", "application/octet-stream")


class Things:
    """Real ids for generated requests, without which nearly all would end at a 404."""

    def __init__(self, api):
        self._api = api
        times, values = daily_cycle(600)
        self.dataset = api.upload({"cpu": values}, times)
        self.model = api.trained_model(self.dataset)
        self.session = api.session(self.model)
        api.steps(self.session, [*daily_cycle(100, first=600)[1], 1e4, None, 50])
        self.job = api.finished(self._backtest())["id"]
        self.watch = Watched(api).trained()
        self.series = self.watch.one()["id"]
        api.steps(faulty := api.session(self.model), [1e4])
        self.incident = api.ok("GET", f"/v1/sessions/{faulty}/incidents")["items"][0]
        self.mute = self._expendable("mutes")

    def _backtest(self):
        return self._api.ok("POST", f"/v1/models/{self.model}/backtest", {"dataset": self.dataset})

    def in_path(self, case):
        watching = case.path.startswith("/v1/watches")
        real = {
            "dataset_id": self.dataset,
            "name": self.watch.name if watching else self.model,
            "version": 1,
            "job_id": self.job,
            "session_id": self.session,
            "series_id": self.series,
            "incident_id": self.incident["id"],
            "group_id": self.incident["group"],
            "mute_id": self.mute,
        }
        if case.method == "DELETE" and case.path.endswith("{series_id}"):
            doomed = Watched(self._api)
            doomed.send([1.0])
            real |= {"name": doomed.name, "series_id": doomed.one()["id"]}
        elif case.method in ("DELETE", "PUT", "PATCH"):
            name = next(iter(case.operation.path_parameters)).name
            real[name] = self._expendable(case.path.split("/")[2])
        return {each.name: real[each.name] for each in case.operation.path_parameters}

    def _expendable(self, kind):
        api = self._api
        return {
            "datasets": lambda: api.upload({"cpu": [1, 2, 3]}),
            "models": lambda: imported_model(api),
            "jobs": lambda: api.ok("POST", f"/v1/jobs/{self._backtest()['id']}/cancel")["id"],
            "sessions": lambda: api.session(self.model),
            "watches": lambda: Watched(api).name,
            "mutes": lambda: api.ok("POST", "/v1/mutes", MUTE)["id"],
        }[kind]()

    def in_body(self, body, path_parameters):
        """The body, with real names where it refers to something."""
        if isinstance(body, list):
            return [self.in_body(each, path_parameters) for each in body]
        if not isinstance(body, dict):
            return body
        real = {"dataset": self.dataset, "model": self.model, "session": self.session}
        real["name"] = path_parameters.get("name") or unique()
        if isinstance(values := body.get("values"), dict) and values:
            real["values"] = {"cpu": next(iter(values.values()))}
        return {key: real.get(key, self.in_body(value, {})) for key, value in body.items()}


def generated(operation, mode):
    cases = []

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode))
    def collect(case):
        cases.append(case)

    collect()
    return cases


def documented(operation, document):
    """The plainest request that the document suggests: its example, and no options."""
    content = operation.definition.raw.get("requestBody", {}).get("content", {})
    if operation.label == "POST /v1/models/{name}/versions":
        return operation.Case(body=exported_model(), media_type="application/octet-stream")
    if "application/json" not in content:
        return operation.Case()
    entry = content["application/json"]
    name = entry["schema"].get("$ref", "").rpartition("/")[2]
    examples = document["components"]["schemas"].get(name, {}).get("examples", [{}])
    return operation.Case(body=entry.get("example", examples[0]), media_type="application/json")


@pytest.fixture(scope="session")
def cases(sqlite_server):
    """Each operation's requests. Generating them takes longer than sending, so it is done once."""
    schema = schemathesis.openapi.from_url(f"{sqlite_server.url}/openapi.json")
    found = {}
    for operation in (result.ok() for result in schema.get_all_operations()):
        each = found[operation.label] = [documented(operation, schema.raw_schema)]
        each += generated(operation, GenerationMode.POSITIVE)
        if operation.query or "$ref" in str(operation.definition.raw.get("requestBody")):
            each += generated(operation, GenerationMode.NEGATIVE)
    return found


def test_no_request_gets_a_server_error_or_a_reply_off_its_schema(
    cases, start_server, new_database
):
    server = start_server(new_database())
    things, chance = Things(server.api), random.Random(0)
    succeeded, failures = set(), []
    for label, each in cases.items():
        for number, case in enumerate(each):
            if number == 0 or chance.random() < 0.8:
                case.path_parameters = things.in_path(case)
                case.body = things.in_body(case.body, case.path_parameters)
            response = case.call(base_url=server.url, timeout=120)
            if response.status_code < 300:
                succeeded.add(label)
            try:
                case.validate_response(response, checks=CHECKS)
            except BaseExceptionGroup as found:
                failures.append(f"{label}: {found.exceptions}\n{found.message}")

    assert not failures, "\n\n".join(failures[:10])
    assert cases.keys() - succeeded <= BINARY
    assert [line for line in records(server.log) if line["level"] == "error"] == []
