"""Keys, deleting, empty and failed states, themes and small screens."""

from playwright.sync_api import expect

from tests.harness import daily_cycle
from tests.system.console.parts import as_csv, chart, drawn, drop, press

ADMIN, READER = "console-admin-key-0123456789", "console-reader-key-0123456789"


def give_key(page, key):
    page.get_by_label("Key", exact=True).fill(key)
    page.keyboard.press("Enter")


def test_a_new_server_with_keys_that_then_restarts(open_console, start_server):
    server = start_server({"ADESN_API_KEY": ADMIN, "ADESN_READ_KEY": READER})
    page = open_console(server)
    expect(page.get_by_role("dialog")).to_contain_text("needs an API key")
    page.keyboard.press("Escape")
    press(page, "Enter a key")
    give_key(page, "wrong")
    expect(page.get_by_role("dialog")).to_contain_text("did not accept")
    give_key(page, READER)
    expect(page.get_by_text("No datasets yet")).to_be_visible()
    for section in ("Models", "Sessions", "Watches", "Jobs"):
        page.get_by_role("link", name=section, exact=True).click()
        expect(page.get_by_text(f"No {section.lower()}")).to_be_visible()

    server.stop()
    expect(page.get_by_role("status")).to_contain_text("cannot be reached")
    server.start()
    expect(page.get_by_role("status")).to_have_text("Live")

    file = as_csv(["time", "cpu"], *daily_cycle(50))
    drop(page, "cpu.csv", file)
    expect(page.get_by_role("alert")).to_contain_text("needs admin")
    press(page, "API key")
    give_key(page, ADMIN)
    expect(page.get_by_role("alert")).to_have_count(0)
    drop(page, "cpu.csv", file)
    assert len(drawn(page)[0]) == 50
    page.reload()
    assert len(drawn(page)[0]) == 50
    assert ADMIN not in page.url + page.evaluate("JSON.stringify(localStorage)")


def test_deleting_asks_first_and_shows_a_refusal(visit, api):
    name = api.trained_model()
    api.session(name)
    page = visit(f"models/{name}")
    dialog = page.get_by_role("dialog")
    press(page.locator(".heading"), "Delete")
    page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)

    page.keyboard.press("Enter")  # The focus is back on the button.
    press(dialog, "Delete")
    expect(dialog.get_by_role("alert")).to_contain_text("session")
    assert api.get(f"/v1/models/{name}").is_success
    dialog.get_by_role("checkbox").check()
    press(dialog, "Delete")
    expect(page.locator("h1")).to_have_text("Models")
    assert api.get(f"/v1/models/{name}").status_code == 404

    page.evaluate("name => location.hash = `#/models/${name}`", name)
    expect(page.locator("h1")).to_have_text("Not found")
    for address in ("#/constructor", "#/models/%"):
        page.evaluate("address => location.hash = address", address)
        expect(page.locator("h1")).to_have_text("This page cannot be shown")


def test_a_version_is_downloaded_imported_and_rolled_back(visit, api):
    name = api.trained_model()
    page = visit(f"models/{name}")
    with page.expect_download() as saved:
        press(page, "Download")
    page.get_by_role("link", name="Models", exact=True).click()
    press(page, "Import")
    page.get_by_label("File").set_input_files(saved.value.path())
    page.get_by_label("Model name").fill(name)
    press(page.get_by_role("dialog"), "Import")
    press(page, "Roll back")
    press(page, "Make current")
    expect(page.get_by_role("cell", name="Version 1 Current")).to_be_visible()
    assert api.ok("GET", f"/v1/models/{name}")["version"] == 1


def test_a_version_with_another_step_is_promoted_once_that_is_confirmed(visit, api):
    name, (times, values) = api.trained_model(), daily_cycle(300)
    dataset = api.upload({"cpu": values}, [times[0] + 7 * at for at in range(300)])
    job = api.ok("POST", f"/v1/models/{name}/train", {"dataset": dataset})
    assert api.ok("GET", f"/v1/jobs/{job['id']}?wait=60")["state"] == "succeeded"
    api.session(name)
    page = visit(f"models/{name}")
    press(page, "Roll back")
    press(page, "Make current")
    expect(page.get_by_role("dialog")).to_contain_text("Tick the box")
    page.get_by_label("at the new step").check()
    press(page, "Make current")
    expect(page.get_by_role("cell", name="Version 1 Current")).to_be_visible()


def test_a_dark_phone(visit, api, model):
    dataset = api.upload({"long" * 60: daily_cycle(50)[1]})
    page = visit(viewport={"width": 360, "height": 740}, color_scheme="dark")
    for path in (f"datasets/{dataset}", f"models/{model}", f"sessions/{api.session(model)}"):
        page.evaluate("path => location.hash = `#/${path}`", path)
        expect(page.locator(f"nav a[aria-current][href='#/{path.split('/')[0]}']")).to_be_visible()
        drawn(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    paper = chart(page).locator(".main-svg").first
    expect(paper).to_have_css("background-color", "rgb(22, 25, 34)")
    press(page, "Switch between light and dark")
    expect(paper).to_have_css("background-color", "rgb(255, 255, 255)")
