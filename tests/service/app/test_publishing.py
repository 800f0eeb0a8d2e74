from adesn.service.metrics.samples import STALE
from tests.parts.watches import Watched, scraped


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
