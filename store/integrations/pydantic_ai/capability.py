"""The capability that records a run and hands the model the store's view."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, Self

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, WrapModelRequestHandler, WrapRunHandler
from pydantic_ai.exceptions import RetryModelRequest
from pydantic_ai.models import ModelRequestContext

from store import AsyncConversation, Conversation, Policy, Prompt
from store.integrations.pydantic_ai import bookkeeping
from store.integrations.pydantic_ai.messages import completion, is_stored, items, to_messages
from store.integrations.setup import configure
from store.integrations.shared import calls, handles, unseen, wire

_EXAMPLE = 'user_id=... and conversation_id=..., with metadata={"tenant": ...} if you have tenants'
_RETRIES = 3


class StoreCapability(AbstractCapability[Any]):
    """Each run works on a copy of its own, so one agent serves any number of users at once.

    `store` is a store, in which case each run names its user, conversation and perhaps tenant, or a function from
    the `RunContext` to a conversation.
    """

    _chat: AsyncConversation

    def __init__(self, store: handles.Source, *, policy: Policy | None = None) -> None:
        handles.check(store, policy)
        self._store, self._policy = store, policy
        self._prompt: Prompt | None = None
        self._cures = 0

    @classmethod
    def get_serialization_name(cls) -> None:
        """A store cannot be written in an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        """What other capabilities add to a request, or strike from it, must reach the log."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy.copy(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        """A run may end on messages that no model sees, such as the result of the output tool."""
        places = [{"user": ctx.user_id}, ctx.deps, ctx.metadata, {"conversation": ctx.conversation_id}]
        self._chat = AsyncConversation(handles.find(self._store, self._policy, ctx, places, _EXAMPLE))
        self._history: list[ai.ModelMessage] = []
        self._receipt: ai.ToolReturnPart | None = None
        try:
            result = await handler()
        except Exception:
            # Tools that ran must not look interrupted. A prompt that a guard refused must not be stored.
            await self._chat.run(lambda chat: _record(chat, _results_only(self._history), asking=False))
            raise
        messages = result.all_messages()
        if self._receipt and isinstance(messages[-1], ai.ModelResponse):
            messages = [*messages, ai.ModelRequest([self._receipt])]
        await self._chat.run(lambda chat: _record(chat, messages, asking=False))
        return result

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """`run_stream` answers the output tool in a list that no hook sees."""
        if (final := getattr(node, "final_result", None)) and final.tool_call_id:
            self._receipt = ai.ToolReturnPart(final.tool_name, "Final result processed.", final.tool_call_id)
        return node

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._prompt, prepared = await self._chat.run(lambda chat: _prepare(chat, request_context))
        return prepared

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ai.ModelResponse:
        if self._cures == _RETRIES:
            raise error
        await self._chat.run(lambda chat: calls.recover(chat, error))
        self._cures += 1
        raise RetryModelRequest

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ai.ModelResponse:
        self._prompt, self._cures = None, 0
        response = await handler(request_context)
        self._history = ctx.messages
        if prompt := self._prompt:
            await self._chat.run(lambda chat: calls.answer(chat, prompt, completion(response, prompt.at)))
            response.metadata = (response.metadata or {}) | {unseen.STAMP: unseen.stamp(prompt)}
        return response


def _prepare(chat: Conversation, request: ModelRequestContext) -> tuple[Prompt, ModelRequestContext]:
    parameters, standing = request.model_request_parameters, _standing(request.messages)
    given = [*(part.content for part in standing), ai.InstructionPart.join(parameters.instruction_parts or [])]
    system = "\n\n".join(text for text in given if text and text.strip())
    tools = [wire.tool(t.name, t.description, t.parameters_json_schema) for t in parameters.declared_tool_defs.values()]
    _record(chat, request.messages, asking=True)
    configure(chat, system, tools, wire.FORMAT)
    prompt = chat.prepare(wire.FORMAT)
    messages = to_messages(chat, prompt)
    bookkeeping.carry(request.messages, messages)
    if wire.system(prompt) != system:
        parameters = replace(parameters, instruction_parts=[ai.InstructionPart(wire.system(prompt))])
    elif standing:
        messages.insert(0, ai.ModelRequest(standing))
    if isinstance(last := messages[-1], ai.ModelRequest):
        last.instructions = ai.InstructionPart.join(parameters.instruction_parts or [])
    return prompt, replace(request, messages=messages, model_request_parameters=parameters)


def _standing(messages: Sequence[ai.ModelMessage]) -> list[Any]:
    """The system prompt, with which every history starts, and every run that is given none."""
    parts = messages[0].parts if messages else ()
    return list(takewhile(lambda part: isinstance(part, ai.SystemPromptPart) and is_stored(part), parts))


def _results_only(messages: Sequence[ai.ModelMessage]) -> list[ai.ModelMessage]:
    """The newest stored reply, and the results that follow it."""
    found: list[ai.ModelMessage] = []
    for message in reversed(messages):
        if _stamp(message):
            return [message, *found]
        if isinstance(message, ai.ModelResponse):
            found = []
        else:
            found.insert(0, replace(message, parts=[p for p in message.parts if isinstance(p, ai.ToolReturnPart)]))
    return []


def _stamp(message: ai.ModelMessage) -> Any:
    return isinstance(message, ai.ModelResponse) and (message.metadata or {}).get(unseen.STAMP)


def _record(chat: Conversation, messages: Sequence[ai.ModelMessage], *, asking: bool) -> None:
    if standing := _standing(messages):
        messages = [replace(messages[0], parts=messages[0].parts[len(standing) :]), *messages[1:]]  # type: ignore[arg-type]
    unseen.record(chat, messages, _stamp, items, asking=asking)
