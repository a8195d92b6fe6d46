import asyncio
import base64
import json

import pytest
from pydantic import BaseModel
from pydantic_ai import DeferredToolRequests, DeferredToolResults, ModelRetry, Tool
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import UsageLimitExceeded
from pydantic_ai.usage import UsageLimits

from store.integrations.pydantic_ai import to_messages
from store.integrations.pydantic_ai.messages import completion, items
from tests.fake_provider import Call, FakeProvider, Reply
from tests.integrations.drivers import PNG, PydanticAI, read, said, scripted

READ = Reply(calls=[Call("read", {"path": "a"})])
IMAGE = ai.BinaryImage(base64.b64decode(PNG), media_type="image/png")


class Verdict(BaseModel):
    ok: bool


def run(driver, text=None, **options):
    return asyncio.run(driver.agent.run(text, **driver.options() | options))


@pytest.mark.parametrize("kind", ["async", "sync-stream"])
@pytest.mark.parametrize("remember", [False, True])
def test_a_run_may_end_on_structured_output(local, chat, kind, remember):
    with FakeProvider(lambda request, n: Reply(calls=[Call("final_result", {"ok": True})])) as provider:
        agent = PydanticAI(local, provider.url, remember=remember, output_type=Verdict)
        assert [agent.run("go", kind).ok for _ in range(2)] == [True, True]
    assert said(chat) == ["go", "assistant", "tool"] * 2


def test_feedback_on_a_reply_starts_no_turn(local, chat):
    with scripted(Reply("Plain"), Reply(calls=[Call("final_result", {"ok": True})])) as provider:
        PydanticAI(local, provider.url, output_type=Verdict).run("go")
    assert [event.synthetic for event in chat.events() if event.role == "user"] == [False, True]
    assert provider.requests[-1]["messages"][-1]["content"] == said(chat)[2]


def test_results_are_kept_when_the_run_fails_before_the_next_call(local, chat):
    with scripted(READ) as provider, pytest.raises(UsageLimitExceeded):
        run(PydanticAI(local, provider.url), "go", usage_limits=UsageLimits(request_limit=1))
    assert said(chat) == ["go", "assistant", "tool"]


def test_a_prompt_that_a_guard_refuses_is_not_stored(local):
    class Guard(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            raise PermissionError

    with FakeProvider() as provider, pytest.raises(PermissionError):
        PydanticAI(local, provider.url, capabilities=[Guard()]).run("Forbidden")
    assert local.users() == []


def test_a_call_waits_for_approval(local, chat):
    options = {"tools": [Tool(read, requires_approval=True)], "output_type": [str, DeferredToolRequests]}
    with scripted(READ, Reply("Done")) as provider:
        driver = PydanticAI(local, provider.url, **options)
        run(driver, "go")
        approved = DeferredToolResults(approvals={call.id: True for call in chat.pending_calls()})
        run(driver, message_history=to_messages(chat), deferred_tool_results=approved)
    assert said(chat) == ["go", "assistant", "tool", "Done"]


def test_a_history_cut_back_to_a_request_is_answered_again(local, chat):
    with FakeProvider() as provider:
        driver = PydanticAI(local, provider.url)
        first = run(driver, "one")
        second = run(driver, "two", message_history=first.all_messages())
        run(driver, message_history=second.all_messages()[:-1])
    assert said(chat) == ["one", "Reply 0.", "two", "Reply 2."]


def test_a_tool_found_by_search_stays_available(local):
    with scripted(Reply(calls=[Call("search_tools", {"queries": ["read"]})]), READ, Reply("Done")) as provider:
        PydanticAI(local, provider.url, tools=[Tool(read, defer_loading=True)]).run("go")
    offered = [[tool["function"]["name"] for tool in request["tools"]] for request in provider.requests]
    assert ["read" in names for names in offered] == [False, True, True]


def test_images_and_tool_errors_reach_the_model(local):
    def shoot():
        return ["Here", IMAGE]

    def fail():
        raise ModelRetry("No disk")

    with scripted(Reply(calls=[Call("shoot"), Call("fail")]), Reply("Seen"), Reply("Bye")) as provider:
        agent = PydanticAI(local, provider.url, "anthropic", tools=[shoot, fail])
        agent.run(["Look", IMAGE])
        agent.run("Thanks")
    assert json.dumps(provider.requests[-1]).count(PNG) == 2
    [error] = [block for block in provider.requests[-1]["messages"][2]["content"] if block.get("is_error")]
    assert "No disk" in json.dumps(error)


def test_a_provider_s_own_fields_come_back(chat):
    content = [
        "Look",
        ai.BinaryContent(b"a,b", media_type="text/csv", identifier="table"),
        ai.BinaryContent(b"sound", media_type="audio/mpeg"),
        ai.ImageUrl("https://example.com/a", media_type="image/png", vendor_metadata={"detail": "low"}),
        ai.CachePoint(),
    ]
    parts = [
        ai.ThinkingPart("Hm", signature="c2ln", provider_name="other"),
        ai.NativeToolCallPart("web_search", {"query": "x"}, "s1", provider_name="other"),
        ai.NativeToolReturnPart("web_search", [{"title": "X"}], "s1", provider_name="other"),
        ai.TextPart("Found"),
        ai.ToolCallPart("read", "{}", "c1", provider_name="other", provider_details={"thought_signature": "c2ln"}),
    ]
    [asked] = items(ai.ModelRequest([ai.UserPromptPart(content)]))
    chat.append([asked.value, completion(ai.ModelResponse(parts), at=1)], format="openai-chat")
    request, response = to_messages(chat)
    assert (request.parts[0].content, response.parts) == (content, parts)
