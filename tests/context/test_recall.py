import json

import pytest

from store import InputError, Policy, recall
from tests.builders import FORMATS, calls, messages, prose, reply, result, text, tool_step, user
from tests.shared import problems

SMALL = Policy(context_window=8_000, tail_turns=1, tail_tokens=2_000, prune_protect=0, prune_minimum=0)


@pytest.mark.parametrize("format", FORMATS)
def test_an_agent_gets_back_a_cleared_output_and_a_compacted_message(alice, format):
    chat = alice.conversation("c", format, SMALL)
    chat.configure(tools=recall.tools(format))
    chat.append(
        [user("Plan the trip."), reply(f"{prose(200)} the ferry leaves at dawn {prose(200)}"), user("Book it.")]
    )
    chat.append([*tool_step("a", f"{prose(300)} the cabin is by the stern", format), *tool_step("b", "ok", format)])
    assert chat.compact() and chat.prune()
    assert "ferry leaves" not in text(chat.prompt()) and "by the stern" not in text(chat.prompt())

    def ask(name, arguments):
        """One round of a scripted agent, which sees only its prompts."""
        id = f"call{chat.head()}"
        chat.step(lambda prompt: calls(id, format=format, name=name, arguments=arguments))
        [call] = chat.pending_calls()
        chat.append(result(call.id, recall.run(chat, call.name, call.arguments), format))
        return text(messages(chat.prepare())[-1])

    cleared = int(text(chat.prompt()).split("Read event ")[1].split()[0])
    assert "the cabin is by the stern" in ask("read_event", {"event_id": cleared})
    found = int(ask("search_history", {"query": "FERRY"}).split("event ")[1].split()[0])
    assert "the ferry leaves at dawn" in ask("read_event", {"event_id": found})
    assert problems(format, chat.prepare()) == []


def test_a_long_event_comes_in_pages_that_join_up(alice):
    chat, original = alice.conversation("c"), "".join(f"{n} " for n in range(5_000))
    chat.append([user(), *tool_step("a", original)])
    pages = [recall.run(chat, "read_event", {"event_id": 3, "offset": n}) for n in range(0, len(original), recall.PAGE)]
    assert all(len(page) < recall.PAGE + 200 for page in pages)
    assert f"offset={recall.PAGE}" in pages[0] and "offset=" not in pages[-1]
    assert "".join(page.split("\n")[1].strip("…") for page in pages) == original


def test_matches_are_capped_and_paged(alice):
    chat = alice.conversation("c")
    chat.append([user(f"needle {n}") for n in range(1, 16)])
    first = recall.run(chat, "search_history", json.dumps({"query": "needle"}))
    assert first.count("needle") == recall.HITS and "before=6" in first
    second = recall.run(chat, "search_history", {"query": "needle", "before": 6})
    assert second.count("needle") == 5 and "before=" not in second


def test_a_search_does_not_find_earlier_searches(alice):
    chat = alice.conversation("c")
    chat.append(user("the needle"))
    first = recall.run(chat, "search_history", {"query": "needle"})
    chat.append(tool_step("a", first, name="search_history", arguments={"query": "needle"}))
    assert recall.run(chat, "search_history", {"query": "needle"}) == first


def test_what_was_rewound_is_out_of_reach(alice):
    chat = alice.conversation("c")
    chat.append([user("kept"), reply("taken back")])
    chat.rewind(1)
    chat.append(reply("instead"))
    assert "taken back" not in recall.run(chat, "search_history", {"query": "taken"})
    assert recall.run(chat, "read_event", {"event_id": 2}).startswith("Error")
    assert "kept" in recall.run(chat, "read_event", {"event_id": 1})


def test_no_other_conversation_or_user_is_reached(db, alice):
    alice.conversation("other").append([user("private"), user("private")])
    db.user("bob").conversation("c").append([user("private"), user("private")])
    parent = alice.conversation("parent")
    parent.append([user("shared"), user("private")])
    chat = parent.fork("c", at=1)
    asked = {"query": "private", "event_id": 2, "conversation": "other", "user": "bob"}
    assert all("private" not in recall.run(chat, name, asked) for name in recall.NAMES)
    assert "event 1 (user): shared" in recall.run(chat, "search_history", {"query": "shared"})


def test_a_secret_that_a_page_split_is_still_redacted(alice):
    chat, secret = alice.conversation("c"), "sk-live-0123456789abcdefghij"
    chat.append([user(), *tool_step("a", "." * (recall.PAGE - 14) + secret)])
    for offset in (0, recall.PAGE):
        chat.append(tool_step(f"p{offset}", recall.run(chat, "read_event", {"event_id": 3, "offset": offset})))
    alice.redact(secret)
    stored = text([event.message for event in chat.events()])
    assert secret[:14] not in stored and secret[14:] not in stored


@pytest.mark.parametrize("name", recall.NAMES)
@pytest.mark.parametrize("arguments", ["{", [], {}, {"event_id": -1, "query": " "}, {"event_id": 10**30, "query": 5}])
def test_bad_arguments_are_explained_to_the_model(sqlite_url, name, arguments):
    from store import Store

    with Store(sqlite_url) as db:
        chat = db.user("alice").conversation("c")
        chat.append(user())
        assert recall.run(chat, name, arguments).startswith("Error: ")
        with pytest.raises(InputError, match="not a recall tool"):
            recall.run(chat, "other", {})


def test_summaries_do_not_crowd_out_the_message_that_they_quote(alice):
    chat = alice.conversation("c", policy=SMALL.replace(summarizer=lambda _: "A voyage is planned."))
    chat.append(user("Book the ferry."))
    for _ in range(recall.HITS + 1):
        chat.append([reply(prose(200)), user()])
        newest = chat.compact()

    def found(query):
        return [line.split(":")[0] for line in recall.run(chat, "search_history", {"query": query}).splitlines()[1:]]

    assert found("ferry") == ["event 1 (user)"]
    assert found("voyage") == [f"event {newest.id} (summary)"]
