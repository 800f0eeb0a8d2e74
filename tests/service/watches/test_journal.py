"""What a watch stores."""

import sqlite3
from contextlib import closing

import cramjam

from tests.harness import eventually, problem
from tests.parts.jobs import NO_WORKER
from tests.parts.watches import Watched, wave, write


def stored(server, statement):
    with (
        closing(sqlite3.connect(server.data_dir / "adesn.sqlite", timeout=60)) as database,
        database,
    ):
        return database.execute(statement).fetchall()


def test_the_log_and_the_history_are_bounded(start_service):
    server = start_service(NO_WORKER)
    watch = Watched(server.api, history=100)
    for start in range(0, 30_000, 3000):
        watch.send(wave(start, 3000), start)
        eventually(lambda: stored(server, "SELECT count(*) FROM watch_log") == [(0,)])
    assert stored(server, "SELECT sum(size) FROM watch_history")[0][0] <= 9000
    assert watch.about("history")["y"] == wave(27_000, 3000)[-100:]


def test_a_damaged_watch_affects_no_other(start_service):
    server = start_service(NO_WORKER)
    damaged = Watched(server.api)
    damaged.send([1.0])
    eventually(lambda: stored(server, "SELECT seq FROM watch_snapshots"))
    stored(server, "UPDATE watch_snapshots SET data = substr(data, 1, 200)")
    sound = Watched(server.api)
    server.stop()
    write(server.start().api, damaged.samples([2.0], 1) + sound.samples([3.0]))
    assert sound.one()["y"] == 3
    assert damaged.get()["discarded"] == {"damaged_watch": 1}
    assert "damaged" in problem(server.api.get(f"{damaged.path}/series"), 409)
    server.api.ok("DELETE", damaged.path)


def test_a_damaged_block_of_history_is_shown_and_stops_nothing(start_service):
    server = start_service(NO_WORKER)
    watch = Watched(server.api, min_history=1000)
    watch.send(wave(0, 50))
    eventually(lambda: stored(server, "SELECT size FROM watch_history") == [(50,)])
    damaged = bytes(cramjam.zstd.compress(b"ADESNh{}")).hex()
    stored(server, f"UPDATE watch_history SET data = x'{damaged}'")
    watch.send(wave(50, 50), 50)
    eventually(lambda: stored(server, "SELECT count(*) FROM watch_history") == [(2,)])
    assert "damaged" in watch.get()["problems"]["history"]
    assert watch.about("history")["y"] == wave(50, 50)


def test_a_watch_that_cannot_be_saved_says_so_and_holds_up_no_other(start_service):
    server = start_service()
    broken = Watched(server.api, layers=2, units=8).trained()
    stored(server, "UPDATE watch_models SET data = substr(data, 1, 200)")
    broken.send(wave(0, 200), host="new")
    assert "checksum" in eventually(lambda: broken.get()["problems"].get("upkeep"))
    assert Watched(server.api, layers=2, units=8).trained().get()["problems"] == {}
