"""Where a server stands between its start and its end."""

import asyncio


class Lifecycle:
    def __init__(self) -> None:
        # Set once the kernel is loaded. Calling it sooner would block the event loop.
        self.warm = asyncio.Event()
        # Set at SIGTERM, so that long waits end and the server can drain.
        self.stopping = asyncio.Event()
