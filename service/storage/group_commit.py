"""Group commit: requests that arrive together share a transaction, and so its cost."""

import asyncio
import contextvars
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from adesn.service.base.errors import Unavailable

Work = TypeVar("Work")
# Takes from the waiting work as much as suits one transaction, on any thread, and commits it.
# Returns a result or an exception for each item taken. If it raises, that is every item's result.
Commit = Callable[[Iterator[Work]], Awaitable[Sequence[Any]]]
_Waiting = tuple[Work, int, asyncio.Future[Any]]


class GroupCommit(Generic[Work]):
    """Runs one group at a time, so `commit` needs no locks around state in memory."""

    def __init__(self, commit: Commit[Work], *, most_waiting: int, most_size: int) -> None:
        self._commit = commit
        self._most_waiting, self._most_size = most_waiting, most_size
        self._waiting: deque[_Waiting[Work]] = deque()
        self._size = 0  # of all the work that is not yet settled
        self._task: asyncio.Task[None] | None = None

    def submit(self, work: Work, size: int) -> asyncio.Future[Any]:
        """Queue work, from the event loop. The future resolves once it is committed."""
        if len(self._waiting) >= self._most_waiting or self._size > self._most_size:
            raise Unavailable("The server is overloaded. Try again shortly.")
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._waiting.append((work, size, future))
        self._size += size
        if self._task is None:
            # An empty context, or the logs would blame every group on the first request.
            self._task = loop.create_task(self._drain(), context=contextvars.Context())
        return future

    async def close(self) -> None:
        if self._task is not None:
            await self._task

    async def _drain(self) -> None:
        while self._waiting:
            group = [self._waiting.popleft()]
            try:
                results = await self._commit(self._offer(group))
            except Exception as error:
                results = [error] * len(group)
            for (_, size, future), result in zip(group, results, strict=True):
                self._size -= size
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        self._task = None

    def _offer(self, group: list[_Waiting[Work]]) -> Iterator[Work]:
        yield group[0][0]
        while self._waiting:
            group.append(self._waiting.popleft())
            yield group[-1][0]
