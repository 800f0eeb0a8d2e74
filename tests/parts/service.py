"""The service in the tests' own process, where it starts in a moment and shares their kernels."""

import os
import socket
import threading
from functools import partial
from unittest import mock

import uvicorn

from adesn.service.app.api import create_app
from adesn.service.app.config import load_settings
from adesn.service.app.handlers import handlers
from adesn.service.app.server import PROTOCOL_OPTIONS
from adesn.service.app.services import Services
from adesn.service.jobs.execute import execute
from adesn.service.storage.migrate import migrate
from tests.harness import Api, eventually, unique


class Service:
    """Stands in for `Server`: the real application on a loopback port, and a thread for its jobs.

    Supervision, the DBOS queue and the log's format belong to processes, and to tests/system.
    """

    api = None

    def __init__(self, folder, env=None):
        self.data_dir, self.env, self.port = folder / "data", dict(env or {}), 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        others = {name: text for name, text in os.environ.items() if not name.startswith("ADESN_")}
        with mock.patch.dict(os.environ, others | self.env, clear=True):
            settings = load_settings(data_dir=self.data_dir)
        self.data_dir.mkdir(parents=True, exist_ok=True)
        self.services = Services(settings)
        migrate(self.services.database)
        config = uvicorn.Config(create_app(self.services), **PROTOCOL_OPTIONS)
        self._server, self._stopping = uvicorn.Server(config), threading.Event()
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        works = [partial(self._server.run, [listener]), *[self._work] * settings.workers]
        self._threads = [threading.Thread(target=work, daemon=True) for work in works]
        for thread in self._threads:
            thread.start()
        self.api = self.api or Api(self.url, self.env.get("ADESN_API_KEY"))
        eventually(lambda: self.api.get("/readyz").is_success, 600)
        return self

    def stop(self):
        self._stopping.set()
        self.services.lifecycle.stopping.set()
        self._server.should_exit = True
        for thread in self._threads:
            thread.join()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self.api.close()

    def _work(self):
        services, worker = self.services, unique("worker")
        while not self._stopping.wait(0.02):
            for job in services.jobs.unfinished()[:1]:
                execute(services.database, handlers(services), job, worker)
