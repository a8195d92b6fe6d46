import gc
import tracemalloc

import pytest

from store import Policy, Store
from tests.builders import FORMATS, calls, prose, reply, result, tool_step, user

ROWS = {"rows": [{"id": 1000 + n, "tags": []} for n in range(100)]}
TOOLS = [
    {"name": f"t{n}", "input_schema": {"type": "object", "properties": {"a": {"type": "string"}}}} for n in range(50)
]
TURNS = {
    "short": lambda n: [user("Hi."), reply()],
    "prose": lambda n: [user(prose(500)), reply(prose(200))],
    "wide characters": lambda n: [user(prose(2000) + "😀"), reply()],
    "many objects": lambda n: tool_step(f"c{n}", arguments=ROWS),
    "objects once converted": lambda n: tool_step(f"c{n}", arguments=ROWS, format="openai-chat"),
    "parallel calls": lambda n: [*calls(*(ids := [f"c{n}_{i}" for i in range(15)])), *map(result, ids)],
    "only tools": lambda n: [],
}


@pytest.mark.parametrize("kind", TURNS)
@pytest.mark.parametrize("converted", [False, True])
def test_the_cache_reckons_more_than_it_holds_but_not_wildly(kind, converted):
    own = "openai-chat" if "converted" in kind else "anthropic"
    with Store(":memory:") as db:
        chat, cache = db.user("alice").conversation("a", own, Policy(auto=False)), db._runtime.cache
        chat.configure(tools=TOOLS if kind == "only tools" else None)
        tracemalloc.start()
        try:
            for half in (range(5), range(5, 10)):
                chat.append([user(), *(message for n in half for message in TURNS[kind](n)), user()])
                for format in FORMATS if converted else [own]:
                    chat.prepare(format)
            gc.collect(0)
            reckoned, held = cache.bytes, tracemalloc.get_traced_memory()[0]
            cache.clear()
            held -= tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
    assert held < reckoned < 6 * held


@pytest.mark.parametrize("limit", [0, 200_000])
def test_the_cache_keeps_within_its_limit_and_prompts_stay_right(limit):
    with Store(":memory:", cache_bytes=limit) as db:
        for n in range(60):
            chat = db.user("alice").conversation(str(n % 20))
            chat.append(user(prose(1000)))
            chat.step(lambda _: reply())
            assert len(chat.prompt()["messages"]) == 2 * (n // 20 + 1)
            assert db._runtime.cache.bytes <= limit
        assert db._runtime.cache.bytes >= limit / 2
