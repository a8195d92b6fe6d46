import asyncio

import pytest
from agents import Session

from store import AsyncStore, InputError, Policy
from store.integrations.openai_agents import StoreSession
from tests.integrations.loops import contents, kinds

ITEMS = [
    {"role": "user", "content": "nul \x00 and half \ud83d"},
    {"type": "reasoning", "id": "rs_1", "summary": []},
    {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{", "id": "fc_1", "extra": [1]},
    {"type": "function_call_output", "call_id": "orphan", "output": ""},
    {"role": "assistant", "content": ""},
    {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"},
]


@pytest.fixture
def session(url):
    db = AsyncStore(url)
    yield StoreSession(db.user("alice").conversation("c", policy=Policy(context_window=20_000)))
    db.sync.close()


def turns(count):
    return [{"role": role, "content": contents(n)} for n in range(count) for role in ("user", "assistant")]


def test_untidy_items_come_back_exactly(session):
    async def scenario():
        assert isinstance(session, Session)
        assert await session.get_items() == await session.get_items(3) == []
        for n, item in enumerate(ITEMS, 1):
            await session.add_items([item])
            assert await session.get_items() == ITEMS[:n]
        (await session.get_items())[2]["extra"].clear()
        assert await session.get_items() == await session.get_items(99) == ITEMS
        assert [await session.get_items(n) for n in (0, 2)] == [[], ITEMS[-2:]]

    asyncio.run(scenario())


def test_pop_and_clear_are_events(session):
    async def scenario():
        assert await session.pop_item() is await session.clear_session() is None
        await session.add_items(ITEMS)
        assert [await session.pop_item(), await session.pop_item()] == ITEMS[:-3:-1]
        assert await session.get_items() == ITEMS[:-2]
        await session.clear_session()
        assert await session.pop_item() is None
        await session.add_items(ITEMS[:1])
        assert await session.get_items() == await session.get_items(5) == ITEMS[:1]

    asyncio.run(scenario())
    assert kinds(session.conversation.sync) == ["message"] * 6 + ["rewind"] * 3 + ["message"]


def test_a_history_over_the_budget_comes_back_as_a_summary_and_a_tail(session):
    async def scenario():
        await session.add_items(turns(40))
        summary, *tail = await session.get_items()
        assert "<earlier_history>" in summary["content"]
        assert 0 < len(tail) < 10 and tail == turns(40)[-len(tail) :]
        assert await session.get_items(70) == turns(40)[-70:]
        assert await session.pop_item() == turns(40)[-1]

    asyncio.run(scenario())


def test_messages_of_another_format_come_back_as_items(session):
    call = {"type": "tool_use", "id": "t", "name": "read", "input": {}}
    reply = {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, call]}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]}
    session.conversation.sync.append([{"role": "user", "content": "Go"}, reply, result], format="anthropic")

    async def scenario():
        items = await session.get_items()
        assert [item.get("type") for item in items] == [None, None, "function_call", "function_call_output"]
        assert await session.get_items(3) == items[1:]
        assert [await session.pop_item(), await session.pop_item()] == items[:1:-1]
        assert await session.get_items() == items[:2]

    asyncio.run(scenario())


def test_a_blocking_conversation_is_refused(alice):
    with pytest.raises(InputError, match="AsyncStore"):
        StoreSession(alice.conversation("c"))
