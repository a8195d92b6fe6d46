"""The middleware that records a run and hands the model the store's view."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import takewhile
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.runtime import Runtime

from store import AsyncConversation, Conversation, InputError, Policy, Prompt
from store.events import Json
from store.integrations.langchain.messages import stored, to_messages
from store.integrations.setup import configure
from store.integrations.shared import handles, unseen, wire

_EXAMPLE = 'context={"user_id": ..., "conversation_id": ...}, with a "tenant" if you have tenants'


class StoreMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Keeps nothing between calls, so one agent serves any number of users at once. List it last.

    `store` is a store, in which case each run's context names its user, conversation and perhaps tenant, or a
    function from that context to a conversation.
    """

    def __init__(self, store: handles.Source, *, policy: Policy | None = None) -> None:
        handles.check(store, policy)
        self._store, self._policy = store, policy

    def _chat(self, runtime: Runtime[Any]) -> Conversation:
        thread = {"conversation": runtime.execution_info and runtime.execution_info.thread_id}
        return handles.find(self._store, self._policy, runtime.context, [runtime.context, thread], _EXAMPLE)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        chat, call = self._chat(request.runtime), _Call(request)
        call.begin(chat)
        chat.step(lambda prompt: call.answered(prompt, handler(call.asking(chat, prompt))), format=wire.FORMAT)
        return call.response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        chat, call = AsyncConversation(self._chat(request.runtime)), _Call(request)

        async def send(prompt: Prompt) -> Any:
            return call.answered(prompt, await handler(await chat.run(lambda sync: call.asking(sync, prompt))))

        await chat.run(call.begin)
        await chat.step(send, format=wire.FORMAT)
        return call.response

    def after_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        """A run may end on messages that no model sees, such as a tool's direct result."""
        _record(self._chat(runtime), state["messages"], _scope(runtime), asking=False)

    async def aafter_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        chat, scope = AsyncConversation(self._chat(runtime)), _scope(runtime)
        await chat.run(lambda sync: _record(sync, state["messages"], scope, asking=False))


class _Call:
    """One model call, which the store may try more than once."""

    response: ModelResponse[Any]

    def __init__(self, request: ModelRequest[Any]) -> None:
        self.request, self.scope = request, _scope(request.runtime)
        self.leading = _leading(request.messages)
        given = [request.system_message, *self.leading]
        self.system = "\n\n".join(message.text for message in given if message and message.text.strip())

    def begin(self, chat: Conversation) -> None:
        tools = [_tool(tool) for tool in self.request.tools]
        if isinstance(output := self.request.response_format, ToolStrategy):
            tools += [wire.tool(spec.name, spec.description, spec.json_schema) for spec in output.schema_specs]
        _record(chat, self.request.messages, self.scope, asking=True)
        configure(chat, self.system, tools, wire.FORMAT)

    def asking(self, chat: Conversation, prompt: Prompt) -> ModelRequest[Any]:
        system, messages = wire.system(prompt), to_messages(chat, prompt)
        if system == self.system:  # the originals may carry cache markers
            return self.request.override(messages=[*self.leading, *messages])
        return self.request.override(system_message=SystemMessage(system), messages=messages)

    def answered(self, prompt: Prompt, response: ModelResponse[Any]) -> Json:
        """Whatever follows the reply in `response` is recorded with the next call, or when the run ends."""
        self.response = response
        reply = next(iter(response.result), None)
        if not isinstance(reply, AIMessage):
            raise InputError("a middleware after StoreMiddleware returned no reply. List StoreMiddleware last.")
        # A copy, since a cache or a script may hand out one object many times.
        stamped = reply.response_metadata | {unseen.STAMP: unseen.stamp(prompt)}
        response.result = [reply.model_copy(update={"response_metadata": stamped}), *response.result[1:]]
        return stored(reply, prompt.at)


def _tool(tool: Any) -> Json:
    # A provider's built-in tool is a dict with a type of its own.
    built_in = isinstance(tool, dict) and tool.get("type", "object") != "object"
    return tool if built_in else convert_to_openai_tool(tool)


def _leading(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """System messages at the start are the system prompt, which callers send again with every turn."""
    return list(takewhile(lambda message: isinstance(message, SystemMessage), messages))


def _scope(runtime: Runtime[Any]) -> str:
    """Where a message's id means that message. Without a checkpointer, an input sent twice keeps its id."""
    info = runtime.execution_info
    if info is None:
        return ""
    return f"{info.thread_id}" if get_config()["configurable"].get(CONFIG_KEY_CHECKPOINTER) else info.task_id


def _record(chat: Conversation, messages: Sequence[AnyMessage], scope: str, *, asking: bool) -> None:
    def items(message: BaseMessage) -> list[unseen.Item]:
        return [unseen.Item(stored(message), message.id and f"langchain {scope} {message.id}")]

    def stamp(message: BaseMessage) -> Any:
        return isinstance(message, AIMessage) and message.response_metadata.get(unseen.STAMP)

    unseen.record(chat, messages[len(_leading(messages)) :], stamp, items, asking=asking)
