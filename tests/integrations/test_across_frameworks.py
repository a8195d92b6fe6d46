import json
import subprocess
import sys

import pytest

from tests.fake_provider import Call, FakeProvider, Reply
from tests.integrations import test_anthropic, test_openai_agents
from tests.integrations.drivers import LangChain, PydanticAI

NAMES = ["runner", "agents", "langchain", "pydantic"]


@pytest.mark.parametrize("first", range(4), ids=NAMES)
def test_a_conversation_goes_through_every_framework_and_back(url, db, alice, first):
    def script(request, n):
        return Reply(f"Answer {n // 2}.", "Hm.") if n % 2 else Reply("", "Hm.", [Call("read", {"path": f"f{n // 2}"})])

    with FakeProvider(script) as provider:
        apis = ["anthropic", "openai-responses"][:: 1 if first % 2 else -1]
        turns = {
            "runner": lambda text: test_anthropic.run(url, provider.url, text=text),
            "agents": lambda text: test_openai_agents.run(url, provider.url, text),
            "langchain": LangChain(db, provider.url, apis[0], remember=True).run,
            "pydantic": PydanticAI(db, provider.url, apis[1], remember=True).run,
        }
        for n in range(5):
            turns[NAMES[(first + n) % 4]](f"Question {n}.")
    assert provider.refusals == []
    for turn, request in enumerate(provider.requests[1::2]):
        sent = json.dumps(request)
        expected = [text for n in range(turn + 1) for text in (f"Question {n}.", f"f{n}: the", f"Answer {n}.")][:-1]
        assert [sent.count(text) for text in expected] == [1] * len(expected)
        assert sorted(expected, key=sent.index) == expected
    chat = alice.conversation("c")
    assert all(chat.replay(event.id).exact for event in chat.events() if "prompt" in event.data)


def test_importing_store_imports_no_framework():
    program = "from store import *; import sys, store.integrations; Store().close(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "store.api.aio" in loaded
    frameworks = ("langchain", "langgraph", "pydantic_ai", "agents", "claude_agent_sdk", "openai", "anthropic")
    assert [name for name in loaded if name.startswith(frameworks)] == []
