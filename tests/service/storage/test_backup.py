"""The procedures of docs/backup.md, on servers that are being written to."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from adesn.service.errors import StartupError
from adesn.service.settings import Settings
from adesn.service.storage import backup
from adesn.service.storage.backup import back_up
from tests.harness import daily_cycle, eventually
from tests.service.operations.parts import NO_WORKER, adesn, imported_model, succeeds_once

VALUES = daily_cycle(100_000, first=600)[1]


@contextmanager
def streaming(api, session):
    """Send VALUES while the block runs, and for a little longer. Yields the replies."""
    replies, stop = [], threading.Event()

    def send():
        replies.append(api.step(session, VALUES[len(replies)]))

    def stream():
        while not stop.is_set():
            send()
        send()

    with ThreadPoolExecutor() as pool:
        sender = pool.submit(stream)
        try:
            eventually(lambda: len(replies) > 20 or sender.done())
            yield replies
        finally:
            stop.set()
        sender.result()
    send()


def test_a_backup_of_a_busy_server_restores(request, backend, new_database, start_server, tmp_path):
    env, restored_env = new_database(), new_database()
    server = start_server(env | NO_WORKER)
    api, copy = server.api, tmp_path / "restored" / "data"
    dataset = api.upload({"cpu": VALUES[:600]})
    job = api.ok("POST", f"/v1/models/{api.model()}/train", {"dataset": dataset})
    session = api.session(imported_model(api))

    with streaming(api, session) as replies:
        acknowledged = len(replies)
        if backend == "sqlite":
            assert adesn("backup", copy, "--data-dir", server.data_dir).wait() == 0
        else:
            tools, dump = request.getfixturevalue("postgres").bin, tmp_path / "adesn.dump"
            shutil.copytree(server.data_dir, copy)
            command = ["--format", "custom", "--file", dump, env["ADESN_DATABASE_URL"]]
            subprocess.run([tools / "pg_dump", *command], check=True)
            shutil.copytree(server.data_dir, copy, dirs_exist_ok=True)
            command = ["--no-owner", "--dbname", restored_env["ADESN_DATABASE_URL"], dump]
            subprocess.run([tools / "pg_restore", *command], check=True)
    server.stop()
    shutil.rmtree(server.data_dir)

    api = start_server(restored_env, folder="restored").api
    seq = api.ok("GET", f"/v1/sessions/{session}")["seq"]
    assert seq >= acknowledged
    assert api.step(session, VALUES[seq]) == replies[seq]
    assert api.ok("GET", f"/v1/datasets/{dataset}/values")["values"]["cpu"] == VALUES[:600]
    succeeds_once(api, job)


def test_a_file_deleted_during_a_backup_is_not_taken_for_a_lost_one(
    sqlite_server, tmp_path, monkeypatch
):
    api = sqlite_server.api
    deleted, lost = (api.upload({"cpu": [1, 2, 3]}) for _ in range(2))
    (sqlite_server.data_dir / "datasets" / f"{lost}.parquet").unlink()
    snapshot = backup._snapshot

    def snapshot_then_delete(*paths):
        names = snapshot(*paths)
        api.delete(f"/v1/datasets/{deleted}")
        return names

    monkeypatch.setattr(backup, "_snapshot", snapshot_then_delete)
    missing = back_up(Settings(data_dir=sqlite_server.data_dir), tmp_path)
    api.ok("DELETE", f"/v1/datasets/{lost}")
    assert missing == [f"datasets/{lost}.parquet"]
    assert deleted.encode() not in (tmp_path / "adesn.sqlite").read_bytes()


def test_a_backup_overwrites_nothing_and_needs_a_database(sqlite_server, tmp_path):
    (tmp_path / "precious").touch()
    with pytest.raises(StartupError, match="not empty"):
        back_up(Settings(data_dir=sqlite_server.data_dir), tmp_path)
    with pytest.raises(StartupError, match="no database"):
        back_up(Settings(data_dir=tmp_path), tmp_path / "copy")
    with pytest.raises(StartupError, match="pg_dump"):
        back_up(Settings(database_url="postgresql://adesn@127.0.0.1/adesn"), tmp_path / "copy")
