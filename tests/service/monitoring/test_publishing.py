import subprocess

from adesn.service.monitoring.samples import STALE
from tests.harness import program
from tests.service.monitoring.parts import Watched, scraped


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


def test_a_stale_marker_ends_the_output_until_the_next_sample(sqlite_server):
    watch = Watched(sqlite_server.api)
    watch.send([1.0, STALE])
    assert scraped(watch.api, "adesn_y", watch=watch.name) == []
    watch.send([2.0], 2)
    assert scraped(watch.api, "adesn_y", watch=watch.name)[0].value == 2


def test_a_session_is_exported_only_if_asked(api, model):
    shown, hidden = api.session(model, export={"host": "a"}), api.session(model)
    assert scraped(api, "adesn_y", session=shown) == []
    api.step(hidden, 50)
    band = api.step(shown, 50)["prediction"]["cpu"]
    last = api.step(shown, 900)
    expected = {
        "y": 900,
        "yhat": band["value"],
        "yhat_lower": band["lower"],
        "yhat_upper": band["upper"],
        "anomaly_score": last["anomaly_score"],
        "alert": 1,
    }
    for name, value in expected.items():
        [sample] = scraped(api, f"adesn_{name}", session=shown)
        assert sample.labels == {"host": "a", "session": shown, "metric": "cpu"}
        assert sample.value == value
    assert scraped(api, "adesn_y", session=hidden) == []
