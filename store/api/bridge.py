"""Lets the synchronous core, on a worker thread, wait for a coroutine on its caller's event loop."""

import concurrent.futures
import contextvars
import inspect
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from store.errors import SummaryError

if TYPE_CHECKING:
    import asyncio


class Cancelled(BaseException):
    """Unwinds a worker whose caller has gone. It is no failure of the summariser's, so nothing records it."""


class Caller:
    def __init__(self, loop: "asyncio.AbstractEventLoop") -> None:
        self.loop = loop
        self.cancelled = False

    def wait(self, awaitable: Awaitable[Any]) -> Any:
        import asyncio

        async def awaited() -> Any:
            return await awaitable

        future = asyncio.run_coroutine_threadsafe(awaited(), self.loop)
        while not concurrent.futures.wait([future], 0.02).done:
            if self.cancelled or future.cancelled() or not self.loop.is_running():
                future.cancel()
                raise Cancelled
        if future.cancelled():
            raise Cancelled
        return future.result()


caller: contextvars.ContextVar[Caller | None] = contextvars.ContextVar("convstore_caller", default=None)


def resolved(value: Any) -> Any:
    if not inspect.isawaitable(value):
        return value
    current = caller.get()
    if current is None:
        getattr(value, "close", bool)()
        raise SummaryError("an async summariser needs AsyncStore.")
    return current.wait(value)
