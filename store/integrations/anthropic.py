"""Anthropic's tool runner, with its history kept in a conversation.

The runner has no public hook around a request: an error from one ends its loop, and `append_messages` runs the tools
again. So its `_handle_request` and `_steps` are wrapped, which all four kinds of runner have.
"""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, aclosing, asynccontextmanager, contextmanager
from typing import Any, NoReturn

from anthropic.types.beta import BetaMessage

from store import AsyncConversation, Conversation, InputError, Prompt
from store.api.exchange import Exchange
from store.integrations.setup import Setup
from store.integrations.shared.redacted import stands_for

FORMAT = "anthropic"
#: Room for the prunes, summaries and settings that failed runs may have left after their messages.
_MOST_UPKEEP = 32


def tool_runner(conversation: Conversation | AsyncConversation, client: Any, **params: Any) -> Any:
    """`client.beta.messages.tool_runner(**params)`, in which `messages` holds only what is new, if anything.

    An async client takes a conversation of an `AsyncStore`. Without `system`, the conversation's own is sent.
    """
    if params.get("thread"):
        raise InputError("the conversation keeps the history, so the server cannot: leave out thread.")
    runner = client.beta.messages.tool_runner(**{"messages": [], "tools": []} | params | {"thread": False})
    if isinstance(conversation, AsyncConversation) and hasattr(runner, "__anext__"):
        _hook_async(runner, _Run(conversation.sync, runner), conversation)
    elif isinstance(conversation, Conversation) and hasattr(runner, "__next__"):
        _hook(runner, _Run(conversation, runner))
    else:
        raise InputError("pass a Store's conversation with a blocking client, or an AsyncStore's with an async one.")
    runner.compact_before_next_turn = _refuse_compaction
    return runner


def _refuse_compaction(*_: object, **__: object) -> NoReturn:
    raise InputError("the conversation keeps the history: call its compact() instead.")


def _awaits_reply(chat: Conversation, messages: Sequence[Any]) -> bool:
    """Whether the log ends on these very messages, as it does when a failed run is tried again."""
    if not messages:
        return False
    recent = chat.history(max(0, chat.head() - len(messages) - _MOST_UPKEEP))
    last = [event.message for event in recent if event.kind == "message"][-len(messages) :]
    return stands_for(last, list(messages)) and last[-1]["role"] == "user"


class _Run:
    def __init__(self, chat: Conversation, runner: Any) -> None:
        self.chat, self.runner, self.setup = chat, runner, Setup(FORMAT)
        #: The start of the runner's history, which the log has; and whether it also has the reply that follows.
        self.known: Sequence[Any] = ()
        self.replied = False

    def catch_up(self) -> None:
        """Records what the runner or its caller has added: the first messages, tool results, or anything else."""
        history = self.runner._thread.messages
        if history[: len(self.known)] != self.known:
            raise InputError("the runner's earlier messages were changed. Use the conversation's rewind() or prune().")
        new = history[len(self.known) :]
        if not self.known and _awaits_reply(self.chat, new):
            new = []
        self.chat.append(new[1:] if self.replied and new and new[0]["role"] == "assistant" else new, format=FORMAT)
        self.known, self.replied = history, False

    def begin(self) -> None:
        params = self.runner._params
        self.setup.record(self.chat, params.get("system", ...), params.get("tools"))
        self.catch_up()
        self.exchange = Exchange(self.chat._journal, FORMAT)
        self._swap_in(self.exchange.begin())

    def _swap_in(self, prompt: Prompt | None) -> bool:
        if prompt is None:
            return False
        runner, self.prompt = self.runner, prompt
        runner._thread._state.set_messages(prompt["messages"])
        self.known = runner._sent_messages = runner._messages = runner._thread.messages
        # These override one request, so the runner's own parameters still say what its caller asked for.
        for name in ("system", "tools", "cache_control"):
            runner._options.pop(name, None)
            if name in prompt and not (name == "cache_control" and name in runner._thread.params):
                runner._options[name] = prompt[name]
        return True

    def recover(self, error: Exception) -> bool:
        return self._swap_in(self.exchange.failed(error))

    def accept(self, reply: BetaMessage) -> bool:
        """Records a reply that the caller has not seen yet, unless the window cut it off and there is room now."""
        if reply.stop_reason != "model_context_window_exceeded":
            self.record(reply)
        else:
            self.replied = not self._swap_in(self.exchange.answered(reply))
        return self.replied

    def record(self, reply: BetaMessage) -> None:
        self.chat.append(reply, format=FORMAT, prompt=self.prompt)
        self.replied = True


def _hook(runner: Any, run: _Run) -> None:
    request, steps = runner._handle_request, runner._steps

    def recorded(events: Iterator[Any]) -> Iterator[Any]:
        for event in events:
            if event.type == "message_stop":
                run.record(event.message)
            yield event

    @contextmanager
    def handle(thread: Any) -> Iterator[Any]:
        run.begin()
        while True:
            with ExitStack() as stack:
                try:
                    item = stack.enter_context(request(thread))
                except Exception as error:
                    if run.recover(error):
                        continue
                    raise
                if not isinstance(item, BetaMessage):
                    item._iterator = recorded(item._iterator)
                elif not run.accept(item):
                    continue
                yield item
                return

    def all_steps() -> Iterator[Any]:
        yield from steps()
        # A loop that reaches `max_iterations` has run tools whose results no request carried.
        run.catch_up()

    runner._handle_request, runner._steps = handle, all_steps


def _hook_async(runner: Any, run: _Run, chat: AsyncConversation) -> None:
    request, steps = runner._handle_request, runner._steps

    async def in_thread(work: Callable[..., Any], *arguments: Any) -> Any:
        return await chat.run(lambda _: work(*arguments))

    async def recorded(events: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for event in events:
            if event.type == "message_stop":
                await in_thread(run.record, event.message)
            yield event

    @asynccontextmanager
    async def handle(thread: Any) -> AsyncIterator[Any]:
        await in_thread(run.begin)
        while True:
            async with AsyncExitStack() as stack:
                try:
                    item = await stack.enter_async_context(request(thread))
                except Exception as error:
                    if await in_thread(run.recover, error):
                        continue
                    raise
                if not isinstance(item, BetaMessage):
                    item._iterator = recorded(item._iterator)
                elif not await in_thread(run.accept, item):
                    continue
                yield item
                return

    async def all_steps() -> AsyncIterator[Any]:
        async with aclosing(steps()) as items:
            async for item in items:
                yield item
        await in_thread(run.catch_up)

    runner._handle_request, runner._steps = handle, all_steps
