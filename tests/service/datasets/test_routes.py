import csv
import io

import numpy as np

from tests.harness import START, problem

CSV = b"""timestamp,cpu,mem
2024-01-01 00:00:00,1.5,10
2024-01-01 00:05:00,,11
2024-01-01 00:10:00,3,12
"""
TIMES = ["2024-01-01T00:00:00Z", "2024-01-01T00:05:00Z", "2024-01-01T00:10:00Z"]
VALUES = {"cpu": [1.5, None, 3], "mem": [10, 11, 12]}


def test_raw_multipart_and_json_uploads_give_the_same_rows(api):
    for body in (
        {"content": CSV},
        {"content": CSV, "headers": {"content-type": "application/x-www-form-urlencoded"}},
        {"files": {"file": ("load.csv", CSV)}},
        {"json": {"time": TIMES, "values": VALUES}},
    ):
        response = api.post("/v1/datasets", **body)
        assert response.status_code == 201, response.text
        dataset = api.ok("GET", response.headers["location"])
        assert (dataset["rows"], dataset["step_seconds"]) == (3, 300)
        assert [(c["name"], c["missing"], c["max"]) for c in dataset["columns"]] == [
            ("cpu", 1, 3),
            ("mem", 0, 12),
        ]
        rows = api.ok("GET", f"/v1/datasets/{dataset['id']}/values")
        assert (rows["time"], rows["values"]) == (TIMES, VALUES)


def test_values_are_paged_across_row_groups(api):
    dataset = api.upload({"a": list(range(140_000)), "b": [0.5] * 140_000})
    for offset, limit in ((0, 3), (65_530, 12), (131_071, 2), (139_998, 10), (500_000, 5)):
        query = {"offset": offset, "limit": limit, "column": "a"}
        page = api.ok("GET", f"/v1/datasets/{dataset}/values", params=query)
        assert page["values"] == {"a": list(range(140_000))[offset : offset + limit]}
        assert page["next_offset"] == (offset + limit if offset + limit < 140_000 else None)


def test_a_chart_keeps_every_spike(api):
    values = np.zeros(50_000)
    values[[123, 40_001]] = 9, -7
    dataset = api.upload({"v": values.tolist()})
    chart = api.ok("GET", f"/v1/datasets/{dataset}/chart", params={"points": 100})
    assert len(chart["row"]) == 100
    assert (chart["max"]["v"][0], chart["min"]["v"][80]) == (9, -7)
    assert api.ok("GET", f"/v1/datasets/{dataset}/chart?offset=60000")["row"] == []


def test_names_stay_text_in_a_csv_download(api):
    names = ["=cmd|' /C calc'!A0", 'say "hi", <b>', "@sum", "a.b"]
    dataset = api.upload({name: [1.25, None] for name in names}, [START, START + 60])
    text = api.get(f"/v1/datasets/{dataset}/csv").content.decode("utf-8-sig")
    assert list(csv.reader(io.StringIO(text))) == [
        ["time", "'" + names[0], names[1], "'@sum", "a.b"],
        ["2024-01-01T00:00:00Z", *["1.25"] * 4],
        ["2024-01-01T00:01:00Z", *[""] * 4],
    ]


def test_listing_and_deleting(api):
    older, newer = (api.upload({"v": [1, 2, 3]}) for _ in range(2))
    page = api.ok("GET", "/v1/datasets?limit=1")
    assert (page["items"][0]["id"], page["next_offset"]) == (newer, 1)
    api.ok("DELETE", f"/v1/datasets/{newer}")
    assert newer in problem(api.get(f"/v1/datasets/{newer}"), 404)
    assert api.ok("GET", "/v1/datasets?limit=1")["items"][0]["id"] == older


def test_bad_uploads_name_their_cause(api):
    assert "2099" in problem(
        api.post("/v1/datasets", content=CSV + b"2099-01-01 00:00:00,1,1\n"), 422
    )
    two = {"files": {"file": ("a.csv", CSV)}, "data": {"decimal": ","}}
    assert "query string" in problem(api.post("/v1/datasets", **two), 422)
    assert "colour" in problem(api.post("/v1/datasets?colour=red", content=CSV), 422)
    dataset = api.upload({"v": [1, 2, 3]})
    assert "'nope'" in problem(api.get(f"/v1/datasets/{dataset}/values?column=nope"), 422)
