"""What goes in comes back, in order, once, and out of any caller's reach."""

import enum
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from store import ConflictError, InputError, NotFoundError, Store, jsontext
from store.db import write
from tests.builders import FORMATS, calls, ids, messages, prose, reply, result, text, tool_step, user
from tests.core.checks import accepted_everywhere
from tests.core.untidy import IMAGES

ODD = ["a\0b", "\ud83d", "\udc00\\ud83d", "\u2028\r\n😀", 10**400, -(2**64), 1e308, 5e-324, -0.0, 1.0, {"": {}}, [[]]]


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def spoil(value):
    """Empties every container in a value."""
    if isinstance(value, dict | list):
        for item in list(value.values() if isinstance(value, dict) else value):
            spoil(item)
        value.clear()


@pytest.mark.parametrize("format", FORMATS)
def test_odd_values_and_key_order_come_back_after_reopening(url, format):
    given = [{"z": value, **user("a\0b"), "a": 1} for value in ODD]
    given += tool_step("c1", "\0", format, arguments={"path": 1, "a": 2, "\0\ud83d": ODD})
    with Store(url) as db:
        chat = db.user("alice").conversation("c", format)
        assert repr([event.message for event in chat.append(given)]) == repr(given)
        chat.describe(title="a\0b")
    with Store(url) as db:
        chat = db.user("alice").conversation("c")
        assert repr([event.message for event in chat.events()]) == repr(given)
        assert repr([event.message for event in chat.filter_compacted()]) == repr(given)
        assert chat.info().title == "a\0b"
        assert list(accepted_everywhere(chat)["anthropic"][-2]["content"][0]["input"])[:2] == ["path", "a"]


def test_half_an_emoji_is_stored_and_replaced_in_the_prompt(alice):
    chat = alice.conversation("c")
    chat.append(user("cut \ud83d"))
    assert next(chat.events()).message == user("cut \ud83d")
    assert messages(chat.prompt()) == messages(chat.prepare()) == [user("cut \ufffd")]


def test_subclasses_and_tuples_are_stored_as_plain_values(alice):
    class Markup(str):
        pass

    role = enum.Enum("Role", {"USER": "user"}, type=str).USER
    [event] = alice.conversation("c").append({"role": role, "content": Markup("hi"), Markup("seen"): (1, 2)})
    assert repr(event.message) == repr({**user("hi"), "seen": [1, 2]})


def test_what_json_cannot_hold_is_refused_by_place_and_nothing_is_written(alice):
    chat = alice.conversation("c")
    for value in (float("nan"), float("inf"), b"raw", {1: 2}, {3}, object(), 10**5000):
        with pytest.raises(InputError, match=r"messages\[1\]\.extra\[0\] "):
            chat.append([user(), {**user(), "extra": [value]}])
    assert chat.info() is None


def test_nesting_is_limited_to_200_levels(alice):
    chat, loop = alice.conversation("c"), []
    loop.append(loop)
    for value in (nested(200), loop):
        with pytest.raises(InputError, match="more than 200 levels"):
            chat.append({**user(), "extra": value})
    deepest = [user([{"type": "new", "content": nested(197)}]), *tool_step("c1", arguments={"a": nested(196)})]
    chat.append(deepest)
    accepted_everywhere(chat)
    assert messages(chat.prepare()) == deepest
    assert chat.compact(tail_start_id=4)


def test_a_message_is_limited_to_64_megabytes(sqlite_url):
    room = 64 * 2**20 - len(jsontext.dumps(user("")))
    assert len(jsontext.freeze(user("x" * room), "message")[0]) == 64 * 2**20
    with Store(sqlite_url) as db, pytest.raises(InputError, match="limit of 64 MB"):
        db.user("alice").conversation("c").append(user("x" * (room + 1)))


def test_a_message_in_another_format_is_refused_with_that_format_named(alice):
    for own in FORMATS:
        alice.conversation(own, own).append(user())
        chat = alice.conversation(own)
        for other in set(FORMATS) - {own}:
            for message in (*tool_step("c1", format=other), user([IMAGES[other]])):
                with pytest.raises(InputError, match=f"not a valid {own} message.*in the {other} format"):
                    chat.append(message)
        assert chat.head() == 1
    with pytest.raises(InputError, match="in the openai-chat format"):
        alice.conversation("anthropic").append(user([{"type": "file", "file": {"file_id": "file-1"}}]))


def test_bad_arguments_get_one_clear_error(alice):
    chat = alice.conversation("c")
    with pytest.raises(NotFoundError, match="no conversation 'c'"):
        chat.prompt()
    chat.append(user())
    for wrong in ({"key": 1}, {"expect": "1"}, {"format": "gemini"}, {"prompt": {}}, {"messages": "hello"}):
        with pytest.raises(InputError):
            chat.append(**{"messages": reply()} | wrong)
    with pytest.raises(NotFoundError, match="no event 2"):
        chat.prompt(at=2)
    assert chat.head() == 1


def test_order_is_by_id_whatever_the_clock_says(alice, monkeypatch):
    chat = alice.conversation("c")
    for n, micros in enumerate([5_000, 5_000, 1_000]):
        monkeypatch.setattr(write, "now", lambda micros=micros: micros)
        chat.append(user(str(n)))
    assert [(event.id, event.micros) for event in chat.events()] == [(1, 5_000), (2, 5_000), (3, 1_000)]
    assert messages(chat.prompt()) == [user("0"), user("1"), user("2")]


def test_two_workers_batches_stay_whole_and_expect_detects_the_race(url):
    with Store(url) as one, Store(url) as two, ThreadPoolExecutor(2) as pool:
        chats = [db.user("alice").conversation("c") for db in (one, two)]
        list(pool.map(lambda n: chats[n % 2].append([user(str(n)), reply(str(n))]), range(40)))
        events = list(chats[0].events())
        assert ids(events) == list(range(1, 81))
        assert [e.message["content"] for e in events[::2]] == [e.message["content"] for e in events[1::2]]
        chats[0].append(user(), expect=80)
        with pytest.raises(ConflictError, match="at event 81, not 80"):
            chats[1].append(user(), expect=80)
        assert chats[1].head() == 81


def test_a_retry_with_the_same_key_stores_one_copy(alice):
    first = alice.conversation("c").append([user(), reply()], key="k")
    chat = alice.conversation("c")
    chat.append(user("later"))
    assert chat.append([user(), reply()], key="k", expect=0) == first
    with pytest.raises(ConflictError, match="key was used for other messages"):
        chat.append([user(), reply("other")], key="k")
    assert chat.head() == 3


def test_search_can_stop_before_an_event(alice):
    chat = alice.conversation("c")
    chat.append([user("needle")] * 4)
    assert [hit.event_id for hit in chat.search("needle", before=3)] == [2, 1]
    assert chat.search("needle", before=1) == []


def test_changing_what_was_given_or_returned_changes_nothing(url):
    with Store(url) as db, Store(url, cache_bytes=0) as witness:
        chat, other = (each.user("alice").conversation("c") for each in (db, witness))

        def handled(*values):
            expected = text([other.prompt(format) for format in FORMATS])
            for value in values:
                for name in ("message", "data", "arguments"):
                    spoil(getattr(value, name, None))
                spoil(value)
            assert text([chat.prompt(format) for format in FORMATS]) == expected

        system, tools = [{"type": "text", "text": "Be brief."}], [{"name": "read", "input_schema": {"type": "object"}}]
        handled(chat.configure(system, tools), system, tools)
        for n in range(3):
            given = [user(prose(300)), *calls(f"c{n}", arguments={"paths": ["a"]})]
            handled(*chat.append(given, key=str(n)), given, *chat.pending_calls())
            chat.append(result(f"c{n}", [{"type": "text", "text": prose(20_000)}]))
            handled(chat.step(lambda prompt: spoil(prompt) or reply([{"type": "text", "text": "Done."}])))
        replayed = chat.replay(chat.head())
        assert replayed.exact
        handled(replayed, chat.prune(), chat.pin(2), chat.compact())
        chat.append(user())
        handled(*chat.events(), *chat.history(), *chat.follow(timeout=0), *chat.filter_compacted())
        handled(*(get(format) for format in FORMATS for get in (chat.prompt, chat.prepare)), chat.prompt(at=4))
        assert "Be brief." in text(chat.prompt())


def test_changing_a_prompt_leaves_its_token_count(alice):
    chat = alice.conversation("c")
    chat.append([user(prose(100)), *tool_step("c1")])
    prompts = [chat.prompt(), chat.prompt(), chat.prompt(at=3)]
    for prompt in prompts:
        spoil(prompt)
    assert {prompt.tokens for prompt in prompts} == {chat.prepare().tokens}
