"""From a dropped file to a forecast."""

from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from tests.harness import START, STEP, daily_cycle, eventually, unique
from tests.system.console.parts import (
    as_csv,
    chart,
    drawn,
    drop,
    on_axis,
    press,
    region,
    until_drawn,
)

MARKUP = """<b>a</b><img src=x onerror="alert(1)"> %{y} 'b' &amp; $x$"""
FORMULA = '=HYPERLINK("x", "<a href=y>z</a>")'


def test_a_dropped_export_becomes_a_backtest_and_a_forecast_in_one_click(visit, api):
    times, values = daily_cycle(600)
    values[400] = 200
    name = unique("load")
    milliseconds = [1000 * time for time in times]
    page = visit("models")
    drop(page, "export.csv", as_csv(["Time", "Limit", name], milliseconds, [64] * 600, values))

    [line] = drawn(region(page, "Values"))
    assert line == list(zip(map(on_axis, times), values, strict=True))
    expect(page.get_by_label("Model name")).to_have_value(name)
    press(page, "Train")

    band, forecast, actual, alerts = drawn(region(page, "Replay"))
    [job] = [each for each in api.ok("GET", f"/v1/jobs?model={name}")["items"] if each["result"]]
    rows = api.ok("GET", f"/v1/datasets/{job['result']['dataset']}/values")["values"]
    assert actual == line
    assert [y for _, y in forecast] == [y for y in rows[f"{name}:forecast"] if y is not None]
    assert {y for _, y in band} == {*rows[f"{name}:lower"], *rows[f"{name}:upper"]} - {None}
    assert (on_axis(times[400]), 200) in alerts
    expect(page.get_by_text(job["result"]["verdict"])).to_be_visible()
    expect(region(page, "Replay")).to_contain_text("Trained on")
    expect(page.locator(".stats")).to_contain_text(f"Incidents{job['result']['incident_count']}")

    spike = on_axis(times[400])
    press(region(page, "Incidents"), spike[:16].replace("T", " "))

    def visible():
        return chart(region(page, "Replay")).evaluate("plot => plot.layout.xaxis.range")

    eventually(lambda: visible()[0] > on_axis(times[300]))
    assert visible()[0] < spike < visible()[1]

    ahead = region(page, "Forecast")
    ahead.get_by_label("Horizon").select_option("24")
    expected = api.ok("GET", f"/v1/models/{name}/versions/1/forecast?horizon=24")["prediction"]
    _, coming, _ = until_drawn(ahead, lambda traces: len(traces[1]) == 24)
    assert [y for _, y in coming] == expected[name]["value"]
    assert coming[0][0] == on_axis(times[-1] + STEP)
    ahead.get_by_label("Threshold").fill("60")
    page.keyboard.press("Enter")
    expect(ahead).to_contain_text("The forecast reaches the threshold at 2024-01-26")

    page.get_by_role("link", name="Version 1 and its report").click()
    report = api.ok("GET", f"/v1/models/{name}/versions/1")

    def heights(title):
        return [[y for _, y in trace] for trace in drawn(region(page, title))]

    search = sorted(report["search"], key=lambda each: each["eta"])
    assert heights("Error against η")[0] == [each["rmse"] for each in search]
    assert heights("Saturated neurons") == [report["saturated_before"], report["saturated_after"]]
    assert heights("Readout weight") == [report["readout_weight"]]


def test_a_backtest_shades_only_the_rows_that_were_trained_on(visit, api, model):
    times, values = daily_cycle(400, first=api.TRAINING_ROWS - 100)
    values[:100] = daily_cycle(api.TRAINING_ROWS)[1][-100:]
    request = {"dataset": api.upload({"cpu": values}, times)}
    job = api.ok("POST", f"/v1/models/{model}/backtest", request)
    page = visit(f"jobs/{job['id']}")
    [shade] = chart(region(page, "Replay")).evaluate("plot => plot.layout.shapes")
    assert (shade["x0"], shade["x1"]) == (on_axis(times[0]), on_axis(times[99]))


def test_a_backtest_outlives_its_replayed_rows(visit, api, model):
    times, values = daily_cycle(200, first=api.TRAINING_ROWS)
    values[150] *= 10
    request = {"dataset": api.upload({"cpu": values}, times)}
    job = api.ok("POST", f"/v1/models/{model}/backtest", request)
    report = api.ok("GET", f"/v1/jobs/{job['id']}?wait=60")["result"]
    api.ok("DELETE", f"/v1/datasets/{report['dataset']}")
    page = visit(f"jobs/{job['id']}")
    expect(page.get_by_text(report["verdict"])).to_be_visible()
    expect(region(page, "Replay")).to_contain_text("have been deleted")
    expect(region(page, "Incidents")).to_contain_text(report["incidents"][0]["reason"])


def test_a_model_with_an_outside_input_is_trained_and_given_a_session(visit, api):
    _, values = daily_cycle(301)
    name = unique()
    page = visit(f"datasets/{api.upload({'y': values[:-1], 'u': values[1:]})}")
    page.get_by_label("Model name").fill(name)
    page.get_by_text("More settings").click()
    page.get_by_role("group", name="Other columns").get_by_role("checkbox", name="u").check()
    page.get_by_label("own past").uncheck()
    press(page, "Train")
    assert [x for x, _ in drawn(region(page, "Forecast"))[1]] == [301]
    assert api.ok("GET", f"/v1/models/{name}")["inputs"] == ["u"]

    page.get_by_role("link", name="Version 1 and its report").click()
    press(page, "Open a session")
    page.get_by_label("Session name").fill(name)
    press(page, "Open")
    expect(page.locator("pre")).to_contain_text('{"values":{"u":42,"y":42}}')
    api.ok("POST", f"/v1/sessions/{name}/step", {"values": {"u": 42, "y": 42}})
    until_drawn(page, lambda traces: [(1, 42)] in traces)
    press(page, "Reset")
    press(page.get_by_role("dialog"), "Reset")
    expect(page.locator(".stats")).to_contain_text("Waiting")


def test_names_stay_text(visit):
    times, values = daily_cycle(300)
    page = visit()
    drop(page, "<i>f</i>.csv", as_csv(["time", MARKUP, FORMULA], times, values, values[::-1]))

    def stays_text(scope, name):
        chart(scope).hover()
        expect(scope.locator(".legend")).to_contain_text(name)
        expect(scope.locator(".tooltip")).to_contain_text(name)
        assert page.locator("main b, main img, main a[href=y]").count() == 0

    expect(page.locator("h1")).to_have_text("<i>f</i>.csv")
    stays_text(region(page, "Values"), MARKUP)
    page.get_by_role("checkbox", name=FORMULA).check()
    expect(region(page, "Values")).to_contain_text(FORMULA)
    with page.expect_download() as saved:
        press(page, "CSV")
    assert ",\"'=HYPERLINK(" in Path(saved.value.path()).read_text(encoding="utf-8-sig")

    page.get_by_label("Model name").fill(unique())
    press(page, "Train")
    stays_text(region(page, "Replay"), MARKUP)
    page.get_by_label("Target", exact=True).select_option(label=FORMULA)
    stays_text(region(page, "Replay"), FORMULA)
    page.get_by_role("link", name="Version 1 and its report").click()
    expect(region(page, "Validation").get_by_role("cell", name=MARKUP)).to_be_visible()


def test_an_ambiguous_date_is_settled_in_the_page(visit):
    days = [f"01/02/2024 {hour:02}:00" for hour in range(12)]
    page = visit()
    drop(page, "days.csv", as_csv(["time", "v"], days, range(12)))
    expect(page.get_by_role("alert")).to_contain_text("date_order")
    press(page, "Use date_order=dmy")
    assert drawn(page)[0][0] == ("2024-02-01T00:00:00.000", 0)

    press(page, "Read differently…")
    page.get_by_label("Date order").select_option("mdy")
    press(page, "Read again")
    page.get_by_role("dialog").wait_for(state="detached")
    assert drawn(page)[0][0] == ("2024-01-02T00:00:00.000", 0)


def test_a_failed_training_says_why_and_can_be_discarded(visit, api):
    name = unique()
    page = visit(f"datasets/{api.upload({name: [1, 2, 4]})}")
    page.get_by_text("More settings").click()
    page.get_by_label("Timezone").fill("Mars")
    press(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text("'Mars' is not a time zone")
    page.get_by_label("Timezone").fill("Europe/Paris")
    press(page, "Train")

    expect(page.locator("h1")).to_have_text(f"Training of {name}")
    assert api.ok("GET", f"/v1/models/{name}")["timezone"] == "Europe/Paris"
    job = api.finished(api.ok("GET", f"/v1/jobs?model={name}")["items"][0])
    expect(page.get_by_role("alert")).to_have_text(job["error"])
    press(page, "Discard the model and go back")
    expect(page.get_by_label("Model name")).to_have_value(name)
    assert api.get(f"/v1/models/{name}").status_code == 404


def test_a_training_can_be_cancelled(visit, api):
    name = api.model(layers=8, units=500)
    dataset = api.upload({"cpu": daily_cycle(100_000)[1]})
    job = api.ok("POST", f"/v1/models/{name}/train", {"dataset": dataset})
    page = visit(f"jobs/{job['id']}")
    expect(page.get_by_role("progressbar")).to_be_visible()
    press(page, "Cancel")
    expect(page.get_by_text("The job was cancelled.")).to_be_visible()
    assert api.finished(job)["state"] == "cancelled"


def test_a_million_rows_show_their_spikes_and_zoom_to_single_rows(visit, api):
    rows, up, down = 1_000_000, 499_999, 999_999
    values = np.arange(rows) % 7
    values[up], values[down] = 90, -40
    dataset = api.upload({"v": values.tolist()}, (START + np.arange(rows)).tolist())
    page = visit(f"datasets/{dataset}")

    line = drawn(page)[0]
    assert len(line) < 3000
    assert {y for _, y in line} == {0, 6, 90, -40}
    low, high = chart(page).evaluate("plot => plot.layout.yaxis.range")
    assert low < -40 < 90 < high

    box = chart(page).locator(".nsewdrag").bounding_box()
    middle, height = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(middle - 10, height)
    page.mouse.down()
    page.mouse.move(middle + 10, height, steps=4)
    page.mouse.up()
    until_drawn(page, lambda traces: len(traces[0]) > len(line) + 1000)
    page.mouse.dblclick(middle, height)
    until_drawn(page, lambda traces: traces[0] == line)
    for _ in range(9):
        press(page, "Zoom in")
    around = {(on_axis(START + row), values[row]) for row in range(up - 20, up + 20)}
    until_drawn(page, lambda traces: around <= set(traces[0]))
    press(page, "Show everything")
    until_drawn(page, lambda traces: traces[0] == line)


def test_a_value_between_missing_ones_gets_a_mark(visit, api):
    page = visit(f"datasets/{api.upload({'v': [1, 2, None, 9, None, 3, 4]})}")
    assert drawn(page)[1] == [(4, 9)]
