"""The procedures of docs/backup.md, on servers that are being written to."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.harness import daily_cycle, eventually
from tests.parts.jobs import NO_WORKER, adesn, imported_model, succeeds_once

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
