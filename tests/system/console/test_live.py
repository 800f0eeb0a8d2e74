"""Sessions and watches."""

from playwright.sync_api import expect

from tests.harness import daily_cycle, unique
from tests.parts.incidents import Shop
from tests.parts.watches import Watched, wave
from tests.system.console.parts import drawn, on_axis, press, region, until_drawn

LABEL = """<b>x</b><img src=x> "%{y}" =1+1"""


def test_sessions_are_ranked_and_followed_live(visit, api):
    model = api.trained_model()
    times, values = daily_cycle(61, first=api.TRAINING_ROWS)
    calm, wild = (api.session(model, id=unique(prefix)) for prefix in "az")
    api.steps(calm, values)
    answers = api.steps(wild, values[:60])
    page = visit(f"sessions?model={model}")
    expect(page.locator("tbody tr")).to_have_count(2)

    api.step(wild, 500)
    expect(page.locator("tbody tr").first).to_contain_text(f"{wild}Alert")
    until_drawn(
        page.locator(".spot").first, lambda traces: traces[-1] == [(on_axis(times[60]), 500)]
    )

    page.locator("tbody").get_by_role("link", name=wild).click()
    expect(region(page, "Incidents")).to_contain_text("Ongoing")
    forecast = dict(drawn(region(page, "Latest rows and forecast"))[1])
    assert [forecast[on_axis(time)] for time in times[1:]] == answers["prediction"]["cpu"]["value"]
    api.step(wild, 51.25)
    until_drawn(page, lambda traces: traces[2][-1][1] == 51.25)


def test_a_page_that_was_left_stops_asking(visit, api, model):
    session = api.session(model)
    page = visit(f"sessions/{session}")
    with page.expect_request(f"**/v1/sessions/{session}"):
        expect(page.locator(".stats")).to_contain_text("Waiting")
    page.get_by_role("link", name="Jobs", exact=True).click()
    expect(page.locator("h1")).to_have_text("Jobs")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    for _ in range(2):  # Two rounds of this page span a whole round of the other.
        page.wait_for_event("request", lambda request: "/v1/jobs" in request.url)
    assert not [url for url in asked if session in url]


def test_a_watch_is_made_and_shows_its_worst_series_first(visit, api):
    watch = Watched(api, create=False)
    page = visit("watches")
    press(page, "New watch")
    page.get_by_label("Name", exact=True).fill(watch.name)
    page.get_by_label("Selector").fill(watch.metric)
    page.get_by_label("Min deviation").fill("20%")
    press(page, "Create")
    expect(page.get_by_text("Waiting for a sample that matches.")).to_be_visible()
    assert watch.get()["spec"]["min_deviation"] == "20%"

    for host in ("!calm", LABEL):
        watch.send(wave(0, 200), host=host)
    watch.until_live(2)
    watch.send(wave(200, 22), first=200, host="!calm")
    watch.send([*wave(200, 20), 500, 900], first=200, host=LABEL)
    first = page.locator("tbody tr").first
    expect(first).to_contain_text(f"host={LABEL}Alert")
    assert page.locator("main b, main img").count() == 0

    first.get_by_role("link").click()
    expect(page.locator(".labels")).to_have_text(f'host="{LABEL}"')
    history = watch.about("history", watch.series()[0])
    _, forecast, actual, alerts = drawn(page)
    assert [y for _, y in actual] == history["y"]
    assert forecast[-1][0] > actual[-1][0]
    assert 500 in [y for _, y in alerts]
    assert page.locator("main b, main img").count() == 0


def test_an_alerts_link_shows_its_incident_until_it_closes(visit, api):
    shop = Shop(api, [LABEL])
    [incident] = shop.go(20, all=60).incidents()
    page = visit(f"incidents/{incident['id']}")
    expect(page.get_by_text(incident["reason"])).to_be_visible()
    expect(page.locator(".labels")).to_have_text(f'service="{LABEL}"')
    figures = f"Value{incident['value']:.4g}expected {incident['expected']:.4g}"
    start = on_axis(shop.time(-20))[:16].replace("T", " ")
    expect(page.locator(".stat")).to_contain_text(["Opencritical", figures, "Peak", start])
    rows = api.ok("GET", f"/v1/incidents/{incident['id']}/rows")
    expected, values, alerts = ([y for _, y in trace] for trace in drawn(page))
    assert (values, alerts) == (rows["value"], rows["value"][-20:])
    assert expected[-20:] == rows["expected"][-20:]

    shop.go(60)
    expect(page.locator(".stats")).to_contain_text("Closed")
    page.get_by_role("link", name="Its series").click()
    region(page, "Incidents").get_by_role("link", name=start).click()
    expect(page.locator("h1")).to_have_text(f"Incident in {shop.metric}")
