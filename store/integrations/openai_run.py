"""One run of the OpenAI Agents SDK: which model calls are its own, what they were sent, and what they answered."""

from typing import Any

from agents import Agent, RunContextWrapper
from agents.models.openai_responses import Converter
from agents.run_config import CallModelData, ModelInputData
from agents.run_internal.turn_preparation import get_handoffs

from store import Conversation, Prompt
from store.api.exchange import Exchange
from store.events import Json
from store.formats.openai_responses import role
from store.integrations.openai_items import FORMAT
from store.integrations.setup import Setup

#: A hosted tool's definition may hold credentials, so it stays out of the log.
_RECORDED_TOOLS = ("function", "custom", "namespace")


def _identity(item: Any) -> list[Any]:
    """What the SDK leaves alone between saving an item and sending it."""
    return [item.get(key) for key in ("type", "call_id", "content")]


class Run:
    def __init__(self, wrapper: RunContextWrapper[Any] | None) -> None:
        self.wrapper = wrapper
        self._setup = Setup(FORMAT)
        #: How many items the session gave at the start, and the last of them. A resumed run reads none.
        self._history: tuple[int, list[Any]] | None = None
        #: The SDK's own input at the latest of our calls, and how many items it has saved since.
        self._input: list[Any] | None = None
        self._saved = 0
        self._newest: Any = None
        self._narrowed = False
        self._agent: Agent[Any] | None = None
        self._tools: Any = ...
        self._handoffs: set[str] = set()
        self._model: str | None = None
        #: The request that awaits its reply, and what was put into it.
        self._request: ModelInputData | None = None
        self._exchange: Exchange | None = None
        self._prompt: Prompt | None = None
        self._usages = 0

    def read(self, items: list[Any]) -> None:
        if self._history is None:
            self._history = (len(items), items[-1:])

    def claims(self, data: CallModelData[Any]) -> bool:
        """An agent used as a tool inherits the filter, and a handoff may hide history. Neither gets our view."""
        given, before = data.model_data.input, self._input
        if before is None:
            # A resumed run may call a tool before it calls its own model.
            return not self._saved or any(_identity(item) == _identity(self._newest) for item in given[-1:])
        if data.agent is self._agent and not self._narrowed:
            return given[:1] == before[:1]
        extends = self._saved > 0 and len(given) >= len(before) + self._saved and given[: len(before)] == before
        if self._saved or data.agent.name in self._handoffs:
            # The last reply may never be saved, if the handoff's filter took it out.
            self._narrowed, self._request, self._prompt = not extends, None, None
        return extends

    async def describe(self, data: CallModelData[Any], model: Any) -> None:
        agent, wrapper = data.agent, self.wrapper
        # Listing an MCP server's tools is a request, which is not worth making twice a step.
        if wrapper and not (agent is self._agent and agent.mcp_servers):
            handoffs = await get_handoffs(agent, wrapper)
            tools = Converter.convert_tools(await agent.get_all_tools(wrapper), handoffs)
            self._handoffs = {handoff.agent_name for handoff in handoffs}
            self._tools = [tool for tool in tools.tools if tool["type"] in _RECORDED_TOOLS]
        self._agent, self._request, self._prompt = agent, data.model_data, None
        chosen: Any = model or agent.model
        self._model = getattr(chosen, "model", chosen)
        self._usages = len(wrapper.usage.request_usage_entries) if wrapper else 0

    def fill(self, chat: Conversation) -> None:
        """A streamed run saves its input between the filter and the call, so its first request is filled then."""
        assert self._request
        given, first = self._request.input, self._input is None
        count, last = self._history or (len(given), given[-1:])
        unsaved = first and not self._saved and (len(given) > count or given[-1:] != last)
        self._input, self._saved = given, 0
        if not unsaved:
            self._prepare(chat, self._request)

    def _prepare(self, chat: Conversation, request: ModelInputData) -> None:
        self._setup.record(chat, request.instructions, self._tools)
        self._exchange = Exchange(chat._journal, FORMAT)
        self._send(self._exchange.begin())

    def _send(self, prompt: Prompt) -> None:
        assert self._request
        self._prompt = prompt
        self._request.input, self._request.instructions = prompt["input"], prompt.get("instructions")

    def recover(self, error: Exception) -> bool:
        prompt = self._exchange.failed(error) if self._exchange and self._prompt else None
        if prompt:
            self._send(prompt)
        return prompt is not None

    def save(self, chat: Conversation, items: list[Any]) -> None:
        if not items:
            return
        if self._prompt and role(items[0]) == "assistant":
            reply = {"output": items, "model": self._model if type(self._model) is str else None}
            chat.append(reply | self._usage(), format=FORMAT, prompt=self._prompt)
            self._request = self._prompt = None
        else:
            if self._narrowed:
                # Otherwise the store would take this for the reply to the last prompt that it made.
                chat._journal.slot().prepared = None
            chat.append(items, format=FORMAT)
            if self._request and not self._prompt:
                self._prepare(chat, self._request)
                return
        self._saved, self._newest = self._saved + len(items), items[-1]

    def _usage(self) -> Json:
        """Agents used as tools add to the same list, but only after the reply that called them."""
        entries = self.wrapper.usage.request_usage_entries[self._usages :] if self.wrapper else []
        for entry in entries:
            if entry.input_tokens:
                counts = {"input_tokens": entry.input_tokens, "output_tokens": entry.output_tokens}
                return {"usage": counts | {"input_tokens_details": entry.input_tokens_details}}
        return {}
