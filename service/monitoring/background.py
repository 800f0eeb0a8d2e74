"""The chores that keep watches going while a server runs."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio.to_thread
import numpy as np

from adesn.service.monitoring.alignment import SAMPLE
from adesn.service.monitoring.fleet import Entry, Fleet
from adesn.service.monitoring.protocols import remote_write
from adesn.service.monitoring.spec import WatchSpec
from adesn.service.services import Services

TICK_SECONDS = 0.25

Chore = Callable[[], Awaitable[object]]


def chores(services: Services) -> list[Chore]:
    """Each is to be repeated every `TICK_SECONDS`."""
    settings = services.settings

    async def tend() -> None:
        await services.warm.wait()
        await services.monitor.tend()

    if not (settings.prometheus_url or settings.remote_write_url):
        return [tend]
    from adesn.service.monitoring.exchange import Exchange  # Its HTTP client is slow to import.

    exchange = Exchange(services)
    wanted = [(exchange.poll, settings.prometheus_url), (exchange.push, settings.remote_write_url)]
    # A server that is told to stop does not wait for another's answer.
    in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True)
    return [tend, *(partial(in_thread, work) for work, url in wanted if url)]


def warm_up() -> None:
    """Compile the kernels that take samples in, or load them from the cache."""
    body = remote_write.encode_request([remote_write.encode_labels({"a": "b"})], [1.0], 1.0)
    batch = remote_write.decode(body, len(body) * 10)
    batch.describe(batch.keys[0])
    fleet, zero = Fleet(0, WatchSpec(name="a", selector="a"), 0), np.zeros(1, np.int64)
    fleet.apply(1, Entry(0.0, np.zeros(1, SAMPLE), [b"{}"], zero, zero))
