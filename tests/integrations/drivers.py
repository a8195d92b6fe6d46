"""A LangChain and a Pydantic AI agent behind one interface, each with its real clients."""

import asyncio
import contextlib

from store import Store
from tests.fake_provider import FakeProvider
from tests.integrations.loops import POLICY, contents

# Each run has an event loop of its own, which a pooled connection must not outlive.
CLIENT = {"api_key": "-", "max_retries": 0, "default_headers": {"Connection": "close"}}
SYSTEM = "Be thorough."
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def read(path: str) -> str:
    """Reads a file."""
    return contents(path)


def scripted(*replies, **options):
    return FakeProvider(lambda request, n: replies[n], **options)


def said(chat):
    """The live messages: their words, or for a call or a result its role."""
    found = [event for event in chat.history() if event.kind == "message"]
    return [e.role if e.role == "tool" or e.message.get("tool_calls") else e.message["content"] for e in found]


class LangChain:
    """With `remember`, the framework keeps the history too, and hands all of it over at each call."""

    def __init__(self, db, server, api="openai-chat", *, remember=False, tools=(read,), policy=POLICY, **options):
        from langchain.agents import create_agent
        from langgraph.checkpoint.memory import InMemorySaver

        from store.integrations.langchain import StoreMiddleware

        middleware = [*options.pop("middleware", ()), StoreMiddleware(db, policy=policy)]
        options = {"system_prompt": SYSTEM, "checkpointer": InMemorySaver() if remember else None} | options
        self.agent = create_agent(self.model(server, api), list(tools), middleware=middleware, **options)

    def model(self, server, api):
        options = {"model": "fake-model", "stream_usage": True} | CLIENT
        if api == "anthropic":
            from langchain_anthropic import ChatAnthropic

            return ChatAnthropic(base_url=server, max_tokens=1_000, **options)
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(base_url=f"{server}/v1", use_responses_api=api == "openai-responses", **options)

    def options(self, user="alice", conversation="c", **more):
        context = {"user_id": user, "conversation_id": conversation} | more
        return {"context": context, "config": {"configurable": {"thread_id": repr(context)}}}

    def run(self, text, kind="sync", **owner):
        if "async" in kind:
            return asyncio.run(self.arun(text, kind, **owner))
        given = {"messages": [{"role": "user", "content": text}]}
        if "stream" not in kind:
            return self.agent.invoke(given, **self.options(**owner))["messages"][-1].text
        chunks = self.agent.stream(given, stream_mode="messages", **self.options(**owner))
        return "".join(chunk.text for chunk, about in chunks if about["langgraph_node"] == "model")

    async def arun(self, text, kind="async", **owner):
        given = {"messages": [{"role": "user", "content": text}]}
        if "stream" not in kind:
            return (await self.agent.ainvoke(given, **self.options(**owner)))["messages"][-1].text
        chunks = self.agent.astream(given, stream_mode="messages", **self.options(**owner))
        return "".join([chunk.text async for chunk, about in chunks if about["langgraph_node"] == "model"])

    def resend(self, *texts):
        """As a client that keeps only the words, and sends them all each time."""
        messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
        self.agent.invoke({"messages": messages}, **self.options())


class PydanticAI:
    def __init__(self, db, server, api="openai-chat", *, remember=False, tools=(read,), policy=POLICY, **options):
        from pydantic_ai import Agent

        from store.integrations.pydantic_ai import StoreCapability

        capabilities = [StoreCapability(db, policy=policy), *options.pop("capabilities", ())]
        options = {"instructions": SYSTEM} | options
        self.agent = Agent(self.model(server, api), tools=list(tools), capabilities=capabilities, **options)
        self.remember, self.histories = remember, {}

    def model(self, server, api):
        if api == "anthropic":
            from anthropic import AsyncAnthropic
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            provider = AnthropicProvider(anthropic_client=AsyncAnthropic(base_url=server, **CLIENT))
            return AnthropicModel("fake-model", provider=provider, settings={"max_tokens": 1_000})
        from openai import AsyncOpenAI
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        provider = OpenAIProvider(openai_client=AsyncOpenAI(base_url=f"{server}/v1", **CLIENT))
        if api == "openai-chat":
            return OpenAIChatModel("fake-model", provider=provider)
        return OpenAIResponsesModel(
            "gpt-6.1-sol", provider=provider
        )  # reasoning goes back only to a model known for it

    def options(self, user="alice", conversation="c", **more):
        from pydantic_ai.usage import UsageLimits

        limits = UsageLimits(request_limit=400)
        return {"user_id": user, "conversation_id": conversation, "metadata": more, "usage_limits": limits}

    def run(self, text, kind="async", **owner):
        if kind == "sync" and not self.remember:
            with contextlib.closing(asyncio.new_event_loop()) as loop:
                asyncio.set_event_loop(loop)
                return self.agent.run_sync(text, **self.options(**owner)).output
        return asyncio.run(self.arun(text, kind, **owner))

    async def arun(self, text, kind="async", **owner):
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        history = ModelMessagesTypeAdapter.validate_json(self.histories.get(repr(owner), "[]"))
        options = self.options(**owner) | {"message_history": history}
        if kind == "sync-stream":
            async with self.agent.run_stream(text, **options) as result:
                output = await result.get_output()
        elif kind == "async-stream":
            async with self.agent.run_stream_events(text, **options) as events:
                result = [event async for event in events][-1].result
            output = result.output
        else:
            output = (result := await self.agent.run(text, **options)).output
        if self.remember:
            self.histories[repr(owner)] = result.all_messages_json()
        return output

    def resend(self, *texts):
        from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart

        history = [
            ModelResponse([TextPart(text)]) if n % 2 else ModelRequest([UserPromptPart(text)])
            for n, text in enumerate(texts[:-1])
        ]
        asyncio.run(self.agent.run(texts[-1], message_history=history, **self.options()))


def one_turn(framework, url, server, api, text, kind):
    with Store(url) as db:
        globals()[framework](db, server, api, policy=None).run(text, kind)
