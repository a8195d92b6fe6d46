"""The same interface, awaited. Each call runs the synchronous one on a worker thread, so the logic exists once."""

import asyncio
import contextvars
import functools
import inspect
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator
from itertools import islice
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from store.api import bridge, cursor
from store.api.conversation import Conversation
from store.api.exchange import Exchange
from store.api.runtime import Runtime
from store.api.store import Store
from store.api.user import User
from store.db.write import event_id
from store.events import Event
from store.policy import Policy
from store.view.prompt import Prompt

P = ParamSpec("P")
T = TypeVar("T")


async def _run(runtime: Runtime, work: Callable[..., T], *arguments: Any) -> T:
    """If the caller is cancelled, work that has begun still ends whole: a batch is stored or it is not."""
    loop = asyncio.get_running_loop()
    caller, context = bridge.Caller(loop), contextvars.copy_context()
    context.run(bridge.caller.set, caller)
    try:
        return await loop.run_in_executor(runtime.workers, context.run, work, *arguments)
    except asyncio.CancelledError:
        caller.cancelled = True
        raise


def _awaited(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def call(self: Any, /, *arguments: P.args, **options: P.kwargs) -> T:
        return await _run(self._runtime, functools.partial(method, self.sync, *arguments, **options))

    return call


def _counted(method: Callable[Concatenate[Any, P], Prompt]) -> Callable[Concatenate[Any, P], Prompt]:
    """A prompt counts its tokens when first asked, which on the event loop could mean a download or a request."""

    @functools.wraps(method)
    def call(self: Conversation, /, *arguments: P.args, **options: P.kwargs) -> Prompt:
        prompt, policy = method(self, *arguments, **options), self._journal.policy
        if policy and policy.counter != "estimate":
            _ = prompt.tokens
        return prompt

    return call


class Stream(Generic[T]):
    """Iterate with `async for`, or await it for a list. A wait that is cancelled loses no item."""

    def __init__(self, runtime: Runtime, pages: Iterator[list[T]]) -> None:
        self._runtime, self._pages = runtime, pages
        self._items: deque[T] = deque()
        # A read that was abandoned may still be running when the next begins.
        self._reading = threading.Lock()

    def _read(self) -> bool:
        """Returns whether there is an item, or may be one later."""
        with self._reading:
            if not self._items:
                page = next(self._pages, None)
                self._items += page or ()
                return page is not None
            return True

    def __aiter__(self) -> AsyncIterator[T]:
        return self

    async def __anext__(self) -> T:
        while not self._items:
            if not await _run(self._runtime, self._read):
                raise StopAsyncIteration
            if not self._items:
                await asyncio.sleep(cursor.POLL)
        return self._items.popleft()

    async def aclose(self) -> None:
        self._pages, self._items = iter(()), deque()

    def __await__(self) -> Generator[Any, None, list[T]]:
        async def listed() -> list[T]:
            return [item async for item in self]

        return listed().__await__()


def _lines(handle: Any) -> Stream[str]:
    def pages() -> Iterator[list[str]]:
        lines = handle.sync.export()
        while page := list(islice(lines, 100)):
            yield page

    return Stream(handle._runtime, pages())


class AsyncConversation:
    __slots__ = ("_runtime", "id", "sync")

    def __init__(self, sync: Conversation) -> None:
        #: The same conversation for code that is not async. Its calls block.
        self.sync = sync
        self.id, self._runtime = sync.id, sync._journal.runtime

    def __repr__(self) -> str:
        return f"Async{self.sync!r}"

    append = _awaited(Conversation.append)
    configure = _awaited(Conversation.configure)
    describe = _awaited(Conversation.describe)
    info = _awaited(Conversation.info)
    head = _awaited(Conversation.head)
    policy = _awaited(Conversation.policy)
    filter_compacted = _awaited(Conversation.filter_compacted)
    prepare = _awaited(Conversation.prepare)
    prompt = _awaited(_counted(Conversation.prompt))
    replay = _awaited(_counted(Conversation.replay))
    prune = _awaited(Conversation.prune)
    compact = _awaited(Conversation.compact)
    pending_calls = _awaited(Conversation.pending_calls)
    rewind = _awaited(Conversation.rewind)
    undo = _awaited(Conversation.undo)
    pin = _awaited(Conversation.pin)
    unpin = _awaited(Conversation.unpin)
    search = _awaited(Conversation.search)
    verify = _awaited(Conversation.verify)
    delete = _awaited(Conversation.delete)
    export = _lines

    async def run(self, work: Callable[[Conversation], T]) -> T:
        """Calls `work` with the synchronous handle on a worker thread: several calls for the price of one hop."""
        return await _run(self._runtime, work, self.sync)

    def events(self, after: int = 0) -> Stream[Event]:
        return Stream(self._runtime, cursor.events(self.sync._journal, event_id(after, "after")))

    def history(self, after: int = 0) -> Stream[Event]:
        return Stream(self._runtime, cursor.history(self.sync._journal, event_id(after, "after")))

    def follow(self, after: int = 0, *, timeout: float | None = None) -> Stream[Event]:
        return Stream(self._runtime, cursor.follow(self.sync._journal, event_id(after, "after"), timeout))

    async def fork(self, new_id: str, at: int | None = None) -> "AsyncConversation":
        return AsyncConversation(await _run(self._runtime, self.sync.fork, new_id, at))

    async def step(self, send: Callable[[Prompt], Awaitable[T] | T], *, format: str | None = None) -> T:
        """As `Conversation.step`. `send` is called on the event loop, and what it returns is awaited."""
        call, self.sync._prepared = Exchange(self.sync._journal, format), None
        prompt: Prompt | None = await _run(self._runtime, call.begin)
        while prompt is not None:
            try:
                sent = send(prompt)
                reply: T = await sent if inspect.isawaitable(sent) else sent
            except Exception as error:
                if (prompt := await _run(self._runtime, call.failed, error)) is None:
                    raise
            else:
                prompt = await _run(self._runtime, call.answered, reply)
        return reply


class AsyncUser:
    __slots__ = ("_runtime", "id", "sync", "tenant")

    def __init__(self, sync: User) -> None:
        self.sync, self.id, self.tenant, self._runtime = sync, sync.id, sync.tenant, sync._runtime

    def __repr__(self) -> str:
        return f"Async{self.sync!r}"

    def conversation(self, id: str, format: str | None = None, policy: Policy | None = None) -> AsyncConversation:
        return AsyncConversation(self.sync.conversation(id, format, policy))

    async def run(self, work: Callable[[User], T]) -> T:
        """Calls `work` with the synchronous handle on a worker thread."""
        return await _run(self._runtime, work, self.sync)

    conversations = _awaited(User.conversations)
    search = _awaited(User.search)
    usage = _awaited(User.usage)
    verify = _awaited(User.verify)
    redact = _awaited(User.redact)
    expire = _awaited(User.expire)
    erase = _awaited(User.erase)
    load = _awaited(User.load)
    restore = _awaited(User.restore)
    export = _lines


class _Unopened(Store):
    _EAGER = False


class AsyncStore:
    """Takes what `Store` takes. The database is opened by the first call, so that nothing blocks the event loop."""

    def __init__(self, database: Any = None, **options: Any) -> None:
        if hook := options.get("on_event"):
            options["on_event"] = lambda notice: bridge.resolved(hook(notice))
        self.sync: Store = _Unopened(database, **options)
        self._runtime = self.sync._runtime

    async def __aenter__(self) -> Self:
        await _run(self._runtime, self._runtime.open)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def user(self, id: str, tenant: str = "default") -> AsyncUser:
        return AsyncUser(self.sync.user(id, tenant))

    close = _awaited(Store.close)
    users = _awaited(Store.users)
    usage = _awaited(Store.usage)
    verify = _awaited(Store.verify)
    restore = _awaited(Store.restore)
    distribute = _awaited(Store.distribute)
    export = _lines
