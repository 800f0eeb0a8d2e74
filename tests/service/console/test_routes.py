import re
import subprocess
import sys

from adesn.service.console.routes import STATIC
from tests.harness import problem


def test_the_page_forbids_foreign_content_and_framing(api):
    page = api.get("/")
    assert page.headers["content-type"].startswith("text/html")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_a_file_is_compressed_and_sent_only_once(api):
    first = api.get("/console/plotly.min.js")
    assert first.headers["content-encoding"] == "gzip"
    plain = api.get("/console/plotly.min.js", headers={"accept-encoding": "identity"})
    assert "content-encoding" not in plain.headers
    assert plain.content == first.content
    cached = {"if-none-match": first.headers["etag"]}
    assert api.get("/console/plotly.min.js", headers=cached).status_code == 304
    assert api.get("/console/main.js", headers=cached).status_code == 200


def test_only_the_static_files_are_served(api):
    for name in ("routes.py", "..%2Froutes.py", "pages", "%00"):
        assert "no file" in problem(api.get(f"/console/{name}"), 404)


def test_the_chart_library_is_found_without_being_imported():
    script = (
        "import sys; from adesn.service.console.routes import _files;"
        "assert _files()['plotly.min.js'].exists() and 'plotly' not in sys.modules"
    )
    subprocess.run([sys.executable, "-P", "-c", script], check=True)


def test_no_script_parses_text_as_markup():
    scripts = list(STATIC.rglob("*.js"))
    assert scripts
    for script in scripts:
        assert not re.search(r"HTML\s*\+?=(?!=)|HTML\(|document\.write", script.read_text()), script
