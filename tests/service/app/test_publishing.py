import threading

from adesn.service.app import errands, publishing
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


def test_labels_outside_ascii_are_published_apart(sqlite_server):
    watch = Watched(sqlite_server.api)
    watch.send([1.0], 楼="1", 层="2")
    [sample] = scraped(watch.api, "adesn_y", watch=watch.name)
    assert {"U___697c_": "1", "U___5c42_": "2"}.items() <= sample.labels.items()


def test_a_watchs_problems_are_published_while_they_last(sqlite_server):
    watch, watches = Watched(sqlite_server.api), sqlite_server.services.monitor.watches
    [key] = [record["key"] for record in watches.records() if record["name"] == watch.name]
    watches.report(key, "polling", "Prometheus is away.")
    [sample] = scraped(watch.api, "adesn_watch_problem", watch=watch.name)
    assert (sample.labels["activity"], sample.value) == ("polling", 1)
    watches.report(key, "polling", None)
    assert scraped(watch.api, "adesn_watch_problem", watch=watch.name) == []


def test_a_scrape_waits_for_neither_the_watches_nor_the_database(sqlite_server, monkeypatch):
    watch, services, free = Watched(sqlite_server.api), sqlite_server.services, threading.Event()
    watch.send([1.0])
    before = scraped(watch.api, "adesn_y", watch=watch.name)
    monkeypatch.setattr(publishing, "PATIENCE_SECONDS", 0.1)
    counts = []
    monkeypatch.setattr(services.sessions, "count", lambda: counts.append(1) or free.wait())
    services.monitor.call(free.wait)
    try:
        assert scraped(watch.api, "adesn_y", watch=watch.name) == before != []
        assert scraped(watch.api, "adesn_database_up")[0].value == 0
        monkeypatch.setattr(errands, "OLDEST_ANSWER_SECONDS", 0)
        assert scraped(watch.api, "adesn_y") == []
        assert scraped(watch.api, "adesn_watches_up")[0].value == 0
        assert len(counts) == 1
    finally:
        free.set()
    monkeypatch.undo()
    assert scraped(watch.api, "adesn_watches_up")[0].value == 1
