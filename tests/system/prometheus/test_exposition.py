"""The page that Prometheus scrapes."""

import subprocess

from tests.harness import program
from tests.parts.watches import Watched, scraped


def test_labels_stay_text_and_the_page_is_valid(sqlite_server):
    api, awkward = sqlite_server.api, 'a"} 1\nadesn_alert{b="\\é'
    watch = Watched(api, selector='{__name__=~"twin_.*"}')
    for name in ("twin_a", "twin_b"):
        watch.send([1e-7], __name__=name, path=awkward, metric="theirs")
    own = {"watch": watch.name, "path": awkward, "exported_metric": "theirs"}
    found = [(each.labels, each.value) for each in scraped(api, "adesn_y", watch=watch.name)]
    assert found == [({**own, "metric": name}, 1e-7) for name in ("twin_a", "twin_b")]
    assert "adesn_y{" not in api.get("/metrics?forecasts=false").text

    command, page = [program("promtool"), "check", "metrics"], api.get("/metrics").content
    checked = subprocess.run(command, input=page, capture_output=True)
    assert checked.returncode == 0, checked.stderr
