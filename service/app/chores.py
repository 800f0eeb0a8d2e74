"""The chores that a server does unasked."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

import anyio.to_thread
import structlog

from adesn.core import warm_up
from adesn.service.app.services import Services
from adesn.service.app.sweeping import sweep
from adesn.service.base.errors import Unavailable
from adesn.service.incidents.grouping import form_groups
from adesn.service.storage.files import STRAY_SECONDS
from adesn.service.watches.intake.ingestion import warm_up_intake

log = structlog.get_logger(__name__)

TICK_SECONDS = 0.25


def chores(services: Services) -> list[Coroutine[Any, Any, None]]:
    """Each runs until it is cancelled."""
    settings, retention = services.settings, services.limits.incident_retention_seconds

    # These three are imported once their URL is set, since their HTTP client is slow to import.
    def poller() -> Callable[[], Awaitable[None]]:
        from adesn.service.watches.polling import Poller

        return Poller(services.monitor, settings).poll

    def pusher() -> Callable[[], Awaitable[None]]:
        from adesn.service.app.pushing import Pusher

        return partial(in_thread, Pusher(services).push)

    def notifier() -> Callable[[], Awaitable[None]]:
        from adesn.service.incidents.notifying import Notifier

        parts = services.database, services.mutes, services.instruments
        return partial(in_thread, Notifier(*parts, settings).notify)

    async def tend() -> None:
        await services.lifecycle.warm.wait()
        await services.monitor.tend()

    # A server that is told to stop does not wait for another's answer.
    in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True)
    return [
        _warm_up(services),
        _every(1, lambda: asyncio.to_thread(services.database.checkpoint)),
        _every(min(10, services.limits.idle_seconds), services.stepper.drop_idle),
        _every(TICK_SECONDS, tend),
        _every(1, partial(in_thread, form_groups, services.database)),
        _every(
            min(3600, retention), partial(in_thread, services.incidents.prune), min(60, retention)
        ),
        _every(
            STRAY_SECONDS, partial(in_thread, sweep, services.database, services.files), first=1
        ),
        _once_set(lambda: settings.prometheus_url, poller),
        _once_set(lambda: settings.remote_write_url, pusher),
        _once_set(lambda: settings.alertmanager_url, notifier, 1),
    ]


async def _once_set(
    setting: Callable[[], object],
    make_chore: Callable[[], Callable[[], Awaitable[None]]],
    seconds: float = TICK_SECONDS,
) -> None:
    while not setting():  # noqa: ASYNC110 - a reload changes it from another thread.
        await asyncio.sleep(TICK_SECONDS)
    await _every(seconds, make_chore(), first=TICK_SECONDS)


async def _warm_up(services: Services) -> None:
    await asyncio.to_thread(warm_up)
    # The libraries' objects last as long as the process, so the collector need not scan them.
    gc.freeze()
    services.lifecycle.warm.set()
    log.info("ready")
    await asyncio.to_thread(warm_up_intake)


async def _every(
    seconds: float, chore: Callable[[], Awaitable[object]], first: float | None = None
) -> None:
    """Repeat a chore for ever, whatever happens to one round of it."""
    await asyncio.sleep(first or seconds)
    while True:
        try:
            with suppress(Unavailable):
                await chore()
        except Exception:
            log.exception("a background chore failed")
        await asyncio.sleep(seconds)
