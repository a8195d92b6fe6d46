"""A session for the OpenAI Agents SDK, and the filter that gives its model the conversation's view."""

import inspect
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from agents import Agent, ModelSettings, RunConfig, RunContextWrapper, SessionSettings, TResponseInputItem
from agents.retry import ModelRetrySettings, RetryDecision, RetryPolicyContext
from agents.run_config import CallModelData, ModelInputData

from store import AsyncConversation, Conversation, InputError
from store.integrations import openai_items
from store.integrations.openai_run import Run

Wrapper = RunContextWrapper[Any] | None

#: Only an upper bound: recovery gives up by itself, and the agent's own limit is applied to its own policy.
_MOST_RETRIES = 1_000


@dataclass
class _Current:
    """What this task's run is doing. The SDK does not tell a filter or a retry policy which run it serves."""

    session: "StoreSession"
    run: Run
    agent: Agent[Any] | None = None
    ours: bool = False


_current: ContextVar[_Current | None] = ContextVar("convstore_agents_run", default=None)


class StoreSession:
    """Pass it as `session`, and its `run_config()` as `run_config`."""

    session_settings: SessionSettings | None = None

    def __init__(self, conversation: AsyncConversation) -> None:
        if not isinstance(conversation, AsyncConversation):
            raise InputError(f"StoreSession takes a conversation of an AsyncStore, not {type(conversation).__name__}.")
        self.conversation, self.session_id = conversation, conversation.id

    async def get_items(self, limit: int | None = None, *, wrapper: Wrapper = None) -> list[TResponseInputItem]:
        """The summary and what follows it; with a `limit`, the newest items of the whole history."""
        run = self._run(wrapper, fresh=limit is None)
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        items: list[Any] = await self.conversation.run(
            lambda chat: openai_items.live(chat) if limit is None else openai_items.latest(chat, limit)
        )
        run.read(items)
        return items

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Wrapper = None) -> None:
        run = self._run(wrapper)
        await self.conversation.run(lambda chat: run.save(chat, items))

    async def pop_item(self, *, wrapper: Wrapper = None) -> TResponseInputItem | None:
        """Rewinds to before the newest item, which stays in the log."""
        item: Any = await self.conversation.run(openai_items.pop)
        return item  # type: ignore[no-any-return]

    async def clear_session(self, *, wrapper: Wrapper = None) -> None:
        """Rewinds to the start. The items stay in the log."""

        def clear(chat: Conversation) -> None:
            if chat.head():
                chat.rewind(0)

        await self.conversation.run(clear)

    async def call_model_input_filter(self, data: CallModelData[Any]) -> ModelInputData:
        """Prunes and compacts if that is due, and puts the conversation's view in place of the run's own history."""
        return await self._filter(data, None)

    def run_config(self, **options: Any) -> RunConfig:
        """A `RunConfig` with these options and the filter, which also recovers when the provider finds overflow."""
        config = RunConfig(**options)
        settings = config.model_settings or ModelSettings()
        if config.call_model_input_filter:
            raise InputError("run_config() sets call_model_input_filter itself: replay could not show another's work.")

        async def filtered(data: CallModelData[Any]) -> ModelInputData:
            return await self._filter(data, config.model)

        async def policy(context: RetryPolicyContext) -> bool | RetryDecision:
            return await self._retry(context, settings)

        retry = replace(settings.retry or ModelRetrySettings(), max_retries=_MOST_RETRIES, policy=policy)
        config.call_model_input_filter, config.model_settings = filtered, replace(settings, retry=retry)
        return config

    def _run(self, wrapper: Wrapper, *, fresh: bool = False) -> Run:
        current = _current.get()
        if current and current.run.wrapper and not wrapper:
            return Run(None)  # the application's own call, which is no part of the run
        if fresh or not current or current.session is not self or current.run.wrapper is not wrapper:
            _current.set(current := _Current(self, Run(wrapper)))
        return current.run

    async def _filter(self, data: CallModelData[Any], model: Any) -> ModelInputData:
        current = _current.get()
        if not current:
            return data.model_data
        ours = current.session is self and current.run.claims(data)
        _current.set(replace(current, agent=data.agent, ours=ours))
        if ours:
            await current.run.describe(data, model)
            await self.conversation.run(current.run.fill)
        return data.model_data

    async def _retry(self, context: RetryPolicyContext, settings: ModelSettings) -> bool | RetryDecision:
        current = _current.get()
        if current and current.ours and await self.conversation.run(lambda _: current.run.recover(context.error)):
            return RetryDecision(retry=True, delay=0)
        theirs = (current.agent.model_settings.resolve(settings) if current and current.agent else settings).retry
        if not (theirs and theirs.policy and context.attempt <= (theirs.max_retries or 0)):
            return False
        decision = theirs.policy(context)
        return await decision if inspect.isawaitable(decision) else decision  # type: ignore[no-any-return]
