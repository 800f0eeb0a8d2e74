"""Watches through crashes, on replicas, and in the config file."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from adesn.service.base.errors import StartupError
from tests.harness import Server, problem
from tests.parts.watches import Watched, wave, write

HOSTS = 131  # More than one chunk.


def rows(watch, first, count):
    fleet = (watch.samples(wave(first, count, n), first, host=str(n)) for n in range(HOSTS))
    return [sample for samples in fleet for sample in samples]


def standing(watch):
    shown = ("id", "rows", "y", "yhat", "anomaly_score", "alert", "prediction", "recent_error")
    return [{name: each[name] for name in shown} for each in watch.series(order="labels")]


def test_replicas_and_a_killed_server_agree_with_an_undisturbed_watch(start_server, new_database):
    env = new_database()
    first, second = start_server(env), start_server(env, ["--workers", "0"])
    options = {"layers": 2, "units": 10, "retrain_seconds": None, "min_history": 40}
    watch = Watched(first.api, **options)
    write(second.api, rows(watch, 0, 40))
    watch.until_live(HOSTS)
    mirror = Watched(second.api, name=watch.name, create=False)

    with ThreadPoolExecutor(2) as pool:
        for start in range(40, 200, 10):
            # As a pair of senders would: each row goes to both replicas at once.
            both = [rows(watch, start, 10)] * 2
            list(pool.map(write, [first.api, second.api], both))
    assert standing(watch) == standing(mirror)
    write(first.api, rows(watch, 200, 5))
    first.stop(signal.SIGKILL)
    second.stop(signal.SIGKILL)
    write(first.start().api, rows(watch, 205, 5))

    calm = Watched(first.api, selector=watch.metric, **options)
    write(first.api, rows(watch, 0, 40))
    calm.until_live(HOSTS)
    for start, count in [*((start, 10) for start in range(40, 200, 10)), (200, 5), (205, 5)]:
        write(first.api, rows(watch, start, count))
    assert standing(watch) == standing(calm)
    last = watch.series(order="labels")[-1]
    assert watch.about("history", last) == calm.about("history", last)
    assert watch.about("forecast", last, horizon=9) == calm.about("forecast", last, horizon=9)
    assert len(watch.about("history", last)["y"]) == 210


def test_the_config_file_owns_its_watches(tmp_path, start_server):
    config = tmp_path / "adesn.yml"

    def configure(*watches):
        config.write_text(yaml.safe_dump({"watches": list(watches)}))

    kept, removed = ({"name": name, "selector": name} for name in ("kept", "removed"))
    configure(kept, removed)
    server = start_server(args=["--config", str(config), "--workers", "0"])
    Watched(server.api, name="made")
    watch = Watched(server.api, name="kept", create=False)
    watch.send([1.0])
    assert "config file" in problem(server.api.put(watch.path, json=kept), 409)

    server.stop()
    configure({**kept, "direction": "up"})
    listed = server.start().api.ok("GET", "/v1/watches")["items"]
    assert [(each["name"], each["configured"]) for each in listed] == [
        ("kept", True),
        ("made", False),
        ("removed", False),
    ]
    assert (watch.get()["spec"]["direction"], watch.one()["y"]) == ("up", 1)

    configure({"name": "kept", "selector": "a{"})
    with pytest.raises(StartupError, match=r"watches\[0\]: cannot read .* A selector is"):
        Server(tmp_path / "other", args=["--config", str(config)]).start()
