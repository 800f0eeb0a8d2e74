"""The page at /docs. `open_console` fails a test on a script error or a foreign request."""

import subprocess
import sys

from playwright.sync_api import expect

from tests.harness import unique

KEY = "a-key-for-the-docs"


def try_out(page, operation, body=None):
    """Send an operation's request, and return the row that shows the reply."""
    block = page.locator(f".opblock[id$='-{operation}']")
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Try it out").click()
    if body:
        block.locator("textarea").fill(body)
    block.get_by_role("button", name="Execute").click()
    return block.locator(".live-responses-table .response")


def test_every_operation_is_shown(visit, api):
    page = visit(page_path="/docs")
    paths = api.ok("GET", "/openapi.json")["paths"]
    expect(page.locator(".opblock")).to_have_count(sum(map(len, paths.values())))
    expect(page.locator(".errors-wrapper")).to_have_count(0)
    page.locator(".opblock[id$='-create_watch'] .opblock-summary-control").click()
    page.get_by_role("tab", name="Schema").first.click()
    expect(page.locator(".opblock.is-open")).to_contain_text("min_history")


def test_try_it_out_sends_a_request(visit, api):
    name = unique("model")
    body = f'{{"name": "{name}", "targets": ["cpu"]}}'
    reply = try_out(visit(page_path="/docs"), "create_model", body)
    expect(reply.locator(".response-col_status")).to_have_text("201")
    expect(reply).to_contain_text(name)
    assert api.ok("GET", f"/v1/models/{name}")["name"] == name


def test_the_page_needs_no_key_and_sends_the_one_it_is_given(open_console, start_server):
    server = start_server({"ADESN_API_KEY": KEY, "ADESN_WORKERS": "0"})
    page = open_console(server, page_path="/docs")
    status = try_out(page, "list_models").locator(".response-col_status")
    expect(status).to_contain_text("401")
    page.get_by_role("button", name="Authorize", exact=True).click()
    dialog = page.locator(".modal-ux")
    dialog.locator("input").fill(KEY)
    dialog.locator("button.authorize").click()
    dialog.locator("button.btn-done").click()
    page.get_by_role("button", name="Execute").click()
    expect(status).to_have_text("200")


def test_the_page_allows_no_inline_script_and_its_files_are_cached(api):
    policy = api.get("/docs").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    for name in ("swagger-ui-bundle.js", "swagger-ui.css"):
        first = api.get(f"/console/{name}")
        assert first.headers["content-encoding"] == "gzip"
        cached = {"if-none-match": first.headers["etag"]}
        assert api.get(f"/console/{name}", headers=cached).status_code == 304


def test_swagger_ui_is_found_without_being_imported():
    script = (
        "import sys; from adesn.service.console.routes import _files;"
        "assert _files()['swagger-ui-bundle.js'].exists() and 'fastapi_offline' not in sys.modules"
    )
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
