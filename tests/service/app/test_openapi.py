from tests.harness import Api

# The order in which a new user would press "Try it out".
TOUR = [
    "/v1/datasets",
    "/v1/models",
    "/v1/models/{name}/train",
    "/v1/models/{name}/backtest",
    "/v1/sessions",
    "/v1/sessions/{session_id}/step",
    "/v1/sessions/{session_id}/steps",
    "/v1/steps",
    "/v1/sessions/{session_id}/forecast",
]


def example(document, path):
    content = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]
    if "example" in content:
        return content["example"]
    name = content["schema"]["$ref"].rpartition("/")[2]
    return document["components"]["schemas"][name]["examples"][0]


def test_the_examples_run(start_service):
    api: Api = start_service().api
    document = api.ok("GET", "/openapi.json")
    replies = {}
    for path in TOUR:
        body = example(document, path)
        if "dataset" in body:
            body["dataset"] = replies["/v1/datasets"]["id"]
        replies[path] = reply = api.ok("POST", path.format(name="cpu", session_id="web-1"), body)
        if "state" in reply:
            assert api.finished(reply)["state"] == "succeeded"
    assert replies["/v1/steps"]["results"][0]["seq"] == 4
