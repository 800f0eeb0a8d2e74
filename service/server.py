"""`adesn serve`: the API process, with the workers it supervises."""

import asyncio
import socket
from types import FrameType

import structlog
import uvicorn

from adesn.service.app import create_app
from adesn.service.errors import StartupError
from adesn.service.jobs.supervisor import Supervisor
from adesn.service.services import Services
from adesn.service.settings import Settings
from adesn.service.startup import open_services

log = structlog.get_logger(__name__)

DRAIN_SECONDS = 8


class _Server(uvicorn.Server):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._supervisors = [Supervisor(services) for _ in range(services.settings.workers)]
        config = uvicorn.Config(
            create_app(services),
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="on",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=DRAIN_SECONDS,
            ws_max_size=2**20,
            ws_per_message_deflate=False,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for supervisor in self._supervisors:
            supervisor.start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._services.stopping.set()
        workers = (supervisor.stop() for supervisor in self._supervisors)
        await asyncio.gather(super().shutdown(sockets), *workers)
        log.info("stopped")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Unlike uvicorn's, this does not raise the signal again: a drained server exits with 0.
        self.force_exit = self.should_exit
        self.should_exit = True


def serve(settings: Settings) -> None:
    server = _Server(open_services(settings))
    listener = _listen(settings)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    log.info("listening", url=f"http://{host}:{listener.getsockname()[1]}")
    server.run([listener])


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise StartupError(
            f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. "
            "Choose another with --host or --port."
        ) from None
