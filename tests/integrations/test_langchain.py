import json
from dataclasses import dataclass

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, PIIMiddleware, wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.types import Command

from store import InputError
from store.integrations.langchain import to_messages
from store.integrations.langchain.messages import stored
from tests.fake_provider import Call, Failure, FakeProvider, Reply
from tests.integrations.drivers import PNG, LangChain, read, said, scripted

READ = Reply(calls=[Call("read", {"path": "a"})])


@dataclass
class Verdict:
    ok: bool


@pytest.mark.parametrize("kind", ["sync", "async"])
@pytest.mark.parametrize("remember", [False, True])
def test_a_run_may_end_on_a_direct_result_or_on_structured_output(local, chat, kind, remember):
    options = {"tools": [tool(read, return_direct=True)], "response_format": ToolStrategy(Verdict)}
    with scripted(READ, Reply(calls=[Call("Verdict", {"ok": True})])) as provider:
        agent = LangChain(local, provider.url, remember=remember, **options)
        agent.run("go", kind)
        agent.run("go", kind)
    assert said(chat) == ["go", "assistant", "tool"] * 2
    assert [each["function"]["name"] for each in chat.prompt()["tools"]] == ["read", "Verdict"]


def test_a_run_resumes_from_its_checkpoint(local, chat):
    with scripted(READ, Failure(400, "broken"), Reply("Done")) as provider:
        driver = LangChain(local, provider.url, remember=True)
        with pytest.raises(Exception, match="broken"):
            driver.run("go")
        driver.agent.invoke(None, **driver.options())
    assert said(chat) == ["go", "assistant", "tool", "Done"]


@pytest.mark.parametrize("lost", [0, 1])
def test_a_reply_that_never_reached_the_checkpoint_is_taken_back(local, chat, lost):
    @wrap_model_call
    def crash(request, handler):
        response = handler(request)
        if len(provider.requests) == lost + 1:
            raise RuntimeError("crash")
        return response

    with scripted(*[READ] * lost, Reply("Lost"), Reply("Kept")) as provider:
        driver = LangChain(local, provider.url, remember=True, middleware=[crash])
        with pytest.raises(RuntimeError):
            driver.run("go")
        driver.agent.invoke(None, **driver.options())
    assert said(chat) == ["go", *["assistant", "tool"] * lost, "Kept"]
    assert provider.requests[-1] == provider.requests[-2]


def test_one_input_sent_twice_is_two_messages(local, chat):
    given = {"messages": [SystemMessage("Be brief."), HumanMessage("next")]}
    with FakeProvider() as provider:
        driver = LangChain(local, provider.url, system_prompt=None)
        for _ in range(2):
            driver.agent.invoke(given, **driver.options())
    assert said(chat) == ["next", "Reply 0.", "next", "Reply 1."]
    assert provider.requests[-1]["messages"] == chat.replay(chat.head())["messages"]


def test_a_call_waits_for_a_reviewer(local, chat):
    edit = {"type": "edit", "edited_action": {"name": "read", "args": {"path": "safer"}}}
    with scripted(READ, Reply("Done")) as provider:
        driver = LangChain(local, provider.url, remember=True, middleware=[HumanInTheLoopMiddleware({"read": True})])
        driver.run("go")
        assert [call.name for call in chat.pending_calls()] == ["read"]
        driver.agent.invoke(Command(resume={"decisions": [edit]}), **driver.options())
    assert said(chat) == ["go", "assistant", "tool", "Done"]
    assert "safer: the quick" in json.dumps(provider.requests[-1])


def test_a_reply_that_a_hook_rewrites_is_replaced(local, chat):
    with scripted(Reply("Write to a@example.com"), Reply("Bye")) as provider:
        agent = LangChain(local, provider.url, remember=True, middleware=[PIIMiddleware("email", apply_to_output=True)])
        agent.run("I am b@example.com")
        agent.run("Thanks")
    assert said(chat) == ["I am [REDACTED_EMAIL]", "Write to [REDACTED_EMAIL]", "Thanks", "Bye"]


def test_images_and_tool_errors_reach_the_model(local, chat):
    image = {"type": "image", "base64": PNG, "mime_type": "image/png"}

    @tool
    def shoot():
        """Takes a screenshot."""
        return [{"type": "text", "text": "Here"}, image]

    @tool
    def fail():
        """Fails."""
        raise ToolException("No disk")

    fail.handle_tool_error = True
    with scripted(Reply(calls=[Call("shoot"), Call("fail")]), Reply("Seen"), Reply("Bye")) as provider:
        agent = LangChain(local, provider.url, "anthropic", tools=[shoot, fail])
        agent.run([{"type": "text", "text": "Look"}, image])
        agent.run("Thanks")
    blocks = [block for message in provider.requests[-1]["messages"][:3] for block in message["content"]]
    assert [block["source"]["data"] for block in blocks if block["type"] == "image"] == [PNG, PNG]
    assert [block["content"] for block in blocks if block.get("is_error")] == ["No disk"]


def test_a_provider_s_own_fields_come_back(chat):
    document = {"type": "file", "base64": "JVBERg==", "mime_type": "application/pdf", "filename": "a.pdf"}
    given = [
        HumanMessage([document, {"type": "audio", "base64": "AAAA", "mime_type": "audio/mpeg"}], name="ann"),
        HumanMessage([{"type": "file", "file_id": "file-1"}, {"type": "video", "url": "gs://b/v.mp4"}]),
        AIMessage(
            [{"type": "text", "text": "One", "extras": {"signature": "c2ln"}}, {"type": "text", "text": "Two"}],
            tool_calls=[{"id": "c1", "name": "read", "args": {"path": "é"}}],
            invalid_tool_calls=[{"id": "c2", "name": "read", "args": "{oops", "error": None}],
            additional_kwargs={"signatures": {"c1": "c2ln"}},
            response_metadata={"model_provider": "other"},
        ),
        ToolMessage("fine", tool_call_id="c1", name="read"),
        ToolMessage("bad", tool_call_id="c2", name="read", status="error"),
    ]
    chat.append([stored(message, at=0) for message in given], format="openai-chat")
    assert to_messages(chat) == given


def test_the_conversation_may_be_the_thread_but_must_be_named(local):
    given, context = {"messages": [("user", "Hi")]}, {"user_id": "bob"}
    with FakeProvider() as provider:
        agent = LangChain(local, provider.url).agent
        with pytest.raises(InputError, match="names no conversation"):
            agent.invoke(given, context=context)
        agent.invoke(given, {"configurable": {"thread_id": "t1"}}, context=context)
    assert [info.id for info in local.user("bob").conversations()] == ["t1"]
