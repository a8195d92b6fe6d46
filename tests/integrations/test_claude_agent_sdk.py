import asyncio
import itertools
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from claude_agent_sdk import fold_session_summary, get_session_messages_from_store, rename_session_via_store
from claude_agent_sdk import project_key_for_directory as project_key
from claude_agent_sdk.testing import run_session_store_conformance

from store import AsyncStore, InputError
from store.db import chain
from store.integrations.claude_agent_sdk import SessionStore, conversation_id
from tests.integrations.loops import in_a_new_process, messages
from tests.shared import SHARED, needs_shared
from tests.transcripts.builders import calls, compacts, entry, load, microcompacts, replies, returns, says

KEY = {"project_key": "shop", "session_id": "s"}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "x"}
LOG = [
    {"type": "queue-operation", "operation": "enqueue"},
    says("u1", None, "Find the refund", gitBranch="main"),
    replies("t1", "u1", THOUGHT, reply="r1"),
    calls("c1", "t1", reply="r1", tokens=5),
    returns("o1", "c1"),
    calls("c2", "c1", reply="r1", tokens=9),
    returns("o2", "c2"),
    entry("progress", "p1", "o2"),
    replies("a1", "p1"),
    {"type": "ai-title", "aiTitle": "Refunds"},
    says("u2", "a1"),
    replies("a2", "u2"),
    says("u2-edited", "a1", gitBranch="fix"),
    microcompacts("m", "u2-edited", "c1"),
    replies("a3", "m"),
    says("u3", "a3"),
    replies("a4", "u3"),
    *compacts("s1", "a4", preservedSegment={"headUuid": "u3", "tailUuid": "a4"}),
    says("u4", "a4"),
    replies("a5", "u4"),
    says("u5", "lost"),
    replies("a6", "u5"),
]


@pytest.fixture
def store(url):
    db = AsyncStore(url)
    yield SessionStore(db.user("alice"))
    db.sync.close()


@pytest.fixture
def chat(alice):
    return alice.conversation(conversation_id(KEY))


def mirror(store, entries, size=500, key=KEY):
    async def scenario():
        for n in range(0, len(entries), size):
            await store.append(key, entries[n : n + size])
        return await store.load(key)

    return asyncio.run(scenario())


def assert_like_an_import(alice, chat, entries):
    alice.load(load(entries, conversation="imported").records)
    imported = alice.conversation("imported")
    said = [[event.message for event in each.history() if event.message] for each in (chat, imported)]
    assert said[0] == said[1]
    shown = [[(event.message, event.cleared) for event in each.filter_compacted()] for each in (chat, imported)]
    assert shown[0] == shown[1]
    spent = {u.conversation: (u.calls, u.input_tokens, u.output_tokens) for u in alice.usage(["conversation"])}
    assert spent.get(chat.id) == spent.get("imported")
    chat.verify()


def test_the_sdks_conformance_suite_passes_with_nothing_skipped(url):
    async def scenario():
        async with AsyncStore(url) as db:
            users = itertools.count()
            await run_session_store_conformance(lambda: SessionStore(db.user(f"user-{next(users)}")))
            return next(users)

    # One store to probe, and one for each of the fourteen contracts.
    assert asyncio.run(scenario()) == 15


@pytest.mark.parametrize("size", [1, 3, 500])
def test_batches_of_any_size_give_what_an_import_does(store, alice, chat, size):
    assert mirror(store, LOG, size) == LOG
    assert_like_an_import(alice, chat, LOG)
    assert chat.info().title == "Refunds"
    assert [hit.conversation for hit in chat.search("the refund")] == [chat.id]
    [summary] = asyncio.run(store.list_session_summaries("shop"))
    assert summary["data"] == fold_session_summary(None, KEY, LOG)["data"]


@needs_shared
@pytest.mark.parametrize("name", ["orphan-result", "short", "thinking-and-branches"])
def test_real_logs_mirrored_entry_by_entry_give_what_an_import_does(store, alice, chat, name):
    lines = (SHARED / "transcripts" / "claude-code" / f"{name}.jsonl").read_bytes().splitlines()
    entries = [entry for entry in map(json.loads, lines) if not entry.get("isSidechain")]
    mirror(store, entries, 1)
    assert_like_an_import(alice, chat, entries)


def test_entries_that_cannot_be_read_still_come_back(store, chat):
    odd = [
        says("u1", None, "nul \x00, half \ud83d", big=10**30),
        entry("user", "bare", "u1"),
        says("wrong", "bare", [{"type": "tool_use"}]),
        {"type": 7, "uuid": [1], "parentUuid": {}},
        replies("a", "wrong"),
    ]
    assert mirror(store, odd, 1) == odd
    assert [event.role for event in messages(chat)] == ["user", "assistant"]


def test_a_bad_batch_stores_nothing(store, alice):
    for bad in ({"type": "x", "n": float("nan")}, "text"):
        with pytest.raises(InputError, match=r"entries\[1\]"):
            mirror(store, [LOG[1], bad])
    assert alice.conversations() == []


def test_only_entries_without_a_uuid_are_stored_again(store, chat):
    mirror(store, LOG)
    count = len(messages(chat))
    assert mirror(store, LOG) == LOG + [entry for entry in LOG if "uuid" not in entry]
    assert len(messages(chat)) == count


def test_a_redacted_secret_stays_out_and_an_erased_session_is_gone(store, alice, chat):
    first = replies("a", "u", {"type": "text", "text": "Using sk-12345"}, reply="r")
    entries = [says("u", None, "x" * 195 + "sk-12345"), first, calls("c", "a", reply="r")]
    mirror(store, entries[:2])
    alice.redact("sk-12345")
    kept = [mirror(store, entries), asyncio.run(store.list_session_summaries("shop")), list(alice.export())]
    assert "sk-12" not in json.dumps(kept)
    assert [call.id for call in chat.pending_calls()] == ["c"]
    chat.verify()
    alice.erase()
    assert mirror(store, []) is None


def test_a_subagent_is_a_conversation_of_its_own(store, alice):
    key = KEY | {"subpath": "subagents/agent-1"}
    mirror(store, [says("u", None, isSidechain=True), replies("a", "u", isSidechain=True)], 1, key)
    chat = alice.conversation(conversation_id(key))
    assert len(messages(chat)) == 2
    assert chat.info().metadata["parent"] == conversation_id(KEY)


def test_keys_with_slashes_stay_apart(store):
    keys = [{"project_key": p, "session_id": s} for p, s in (("a/b", "c"), ("a", "b/c"), ("a", "b%2Fc"), ("a", "b"))]
    assert [mirror(store, [{"type": str(key)}], key=key) for key in keys] == [[{"type": str(key)}] for key in keys]
    assert {session["session_id"] for session in asyncio.run(store.list_sessions("a"))} == {"b/c", "b%2Fc", "b"}
    assert asyncio.run(store.list_subkeys(keys[3])) == []


def turns(count):
    pairs = ((says(f"u{n}", f"a{n - 1}" if n else None), replies(f"a{n}", f"u{n}")) for n in range(count))
    return [entry for pair in pairs for entry in pair]


def test_an_append_reads_no_more_of_a_long_log_than_of_a_short_one(store, monkeypatch):
    read, counts, events = [], [], chain.events
    monkeypatch.setattr(chain, "events", lambda rows, **options: read.extend(rows) or events(rows, **options))
    for count in (5, 300):
        key = KEY | {"session_id": str(count)}
        asyncio.run(store.append(key, turns(count)[:-2]))
        read.clear()
        asyncio.run(store.append(key, turns(count)[-2:]))
        counts.append(len(read))
    assert 0 < counts[0] == counts[1] < 10


def mirror_in_turn(url):
    db = AsyncStore(url)
    mirror(SessionStore(db.user("alice")), turns(60), 1)
    db.sync.close()


def test_processes_that_mirror_one_session_store_it_once(store, url, alice, chat):
    with ThreadPoolExecutor() as pool:
        for done in [pool.submit(in_a_new_process, mirror_in_turn, url) for _ in range(2)]:
            done.result()
    assert mirror(store, []) == turns(60)
    assert_like_an_import(alice, chat, turns(60))


def test_the_sdks_own_functions_read_and_rename_a_session(store, alice, tmp_path):
    key = {"project_key": project_key(tmp_path), "session_id": str(uuid.uuid4())}
    mirror(store, turns(2), key=key)
    asyncio.run(rename_session_via_store(store, key["session_id"], "Renamed", str(tmp_path)))
    found = asyncio.run(get_session_messages_from_store(store, key["session_id"], str(tmp_path)))
    assert [message.uuid for message in found] == ["u0", "a0", "u1", "a1"]
    assert alice.conversation(conversation_id(key)).info().title == "Renamed"
