"""`adesn serve`: the API process, with the workers it supervises."""

import asyncio
import socket
from types import FrameType
from typing import Any

import structlog
import uvicorn

from adesn.service.app import reloading
from adesn.service.app.api import create_app
from adesn.service.app.config import Config
from adesn.service.app.services import Services
from adesn.service.app.startup import open_services
from adesn.service.app.supervisor import Supervisor
from adesn.service.base.errors import StartupError
from adesn.service.web.access import Access

log = structlog.get_logger(__name__)

DRAIN_SECONDS = 8
PROTOCOL_OPTIONS: dict[str, Any] = {
    "log_config": None,
    "access_log": False,
    "server_header": False,
    "proxy_headers": False,
    "lifespan": "on",
    "timeout_keep_alive": 75,
    "timeout_graceful_shutdown": DRAIN_SECONDS,
    "ws_max_size": 2**20,
    "ws_per_message_deflate": False,
}


class _Server(uvicorn.Server):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._gate = create_app(services)
        self._supervisors = [Supervisor(services) for _ in range(services.settings.workers)]
        super().__init__(uvicorn.Config(self._gate, **PROTOCOL_OPTIONS))

    def apply_settings(self) -> None:
        """After a reload. What can fail comes first, so that a failure changes nothing."""
        settings = self._services.settings
        access = Access(settings)
        self._services.monitor.watches.configure(settings.watches)
        self._gate.access = access
        for supervisor in self._supervisors:
            supervisor.send_settings()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for supervisor in self._supervisors:
            supervisor.start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._services.lifecycle.stopping.set()
        workers = (supervisor.stop() for supervisor in self._supervisors)
        await asyncio.gather(super().shutdown(sockets), *workers)
        log.info("stopped")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Unlike uvicorn's, this does not raise the signal again: a drained server exits with 0.
        self.force_exit = self.should_exit
        self.should_exit = True


def serve(settings: Config, rereads: reloading.Rereads) -> None:
    server = _Server(open_services(settings))
    listener = _listen(settings)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    log.info("listening", url=f"http://{host}:{listener.getsockname()[1]}")
    reloading.follow(settings, rereads, server.apply_settings)
    server.run([listener])


def _listen(settings: Config) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise StartupError(
            f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. "
            "Choose another with --host or --port."
        ) from None
