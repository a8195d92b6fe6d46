"""Repairs, thinking and what only one provider has."""

import pytest

from store import Policy
from tests.builders import FORMATS, calls, ids, kinds, messages, prose, reply, result, system, text, tool_step, user
from tests.core.checks import accepted, accepted_everywhere, extends
from tests.core.untidy import CITED, FOUND, REASONING, SEARCH, THINKING, running, said

RESPONSES = "openai-responses"
ANSWER = {"type": "message", "id": "msg_1", **reply([said("Done.", RESPONSES, "assistant")])}


@pytest.fixture
def chat(alice):
    return alice.conversation("c")


@pytest.mark.parametrize("format", FORMATS)
def test_an_unanswered_call_is_interrupted_and_its_late_result_is_text(alice, format):
    chat = alice.conversation("c", format)
    chat.append([user(), *calls("c1", format=format), user("Stop.")])
    for shown in accepted_everywhere(chat).values():
        assert "may or may not have run" in text(shown[2]) and shown[3] == user("Stop.")
    assert (chat.head(), [(c.id, c.arguments) for c in chat.pending_calls()]) == (3, [("c1", {"path": "notes"})])
    prepared = chat.prepare()
    assert (kinds(chat)[-1], chat.pending_calls()) == ("interrupt", [])
    chat.append(result("c1", "It ran after all.", format))
    assert extends(chat.prepare(), prepared)
    for shown in accepted_everywhere(chat).values():
        assert shown[-1]["role"] == "user" and "It ran after all." in shown[-1]["content"]


def test_repeated_empty_and_illegal_ids_pair_within_their_step(alice):
    chat, previous = alice.conversation("c", "openai-chat"), {"messages": []}
    chat.append(user())
    for n, id in enumerate(["c1", "c1", "", "", "list_dir:0"]):
        chat.append(tool_step(id, f"output {n}", "openai-chat"))
        prompt = chat.prompt("anthropic")
        call, answer = (message["content"][0] for message in accepted(prompt)[-2:])
        assert (answer["tool_use_id"], answer["content"]) == (call["id"], f"output {n}")
        assert extends(prompt, previous)
        previous = prompt
    assert chat.prompt("anthropic", at=chat.head()) == previous
    accepted_everywhere(chat)


def test_blanks_stay_in_the_log_and_leave_the_prompt(chat):
    [call] = calls("c1")
    given = [user(), reply([said(""), *call["content"]]), result("c1"), reply([]), user(" "), user()]
    chat.append(given)
    assert accepted(chat.prompt()) == [user(), call, result("c1"), user()]
    assert [event.message for event in chat.events()] == given


def test_thinking_is_exact_until_a_rewrite_and_then_left_out(chat):
    thought = reply([THINKING, {"type": "redacted_thinking", "data": "aGlkZGVu"}, said("Done.")])
    chat.append([user(), thought, user()])
    assert accepted(chat.prepare())[1] == thought
    chat.configure(system="Be brief.")
    chat.step(lambda prompt: thought)
    assert messages(chat.prompt())[1::2] == [reply([said("Done.")]), thought]


def test_thinking_written_for_an_outdated_prompt_is_left_out(chat):
    chat.append(user())
    chat.prepare()
    chat.append(user("One more thing."))
    chat.append(reply([THINKING, said("Done.")]))
    assert messages(chat.prompt())[-1] == reply([said("Done.")])


def test_reasoning_goes_only_to_its_own_provider(chat):
    chat.append([user(), reply([THINKING, said("One.")]), user()])
    chat.append([{**reply("Two."), "reasoning_content": "Hmm."}, user()], format="openai-chat")
    chat.append([REASONING, ANSWER], format=RESPONSES)
    for format, shown in accepted_everywhere(chat).items():
        found = [mark in text(shown) for mark in ("Let me see.", "Hmm.", "encrypted_content")]
        assert found == [format == each for each in FORMATS]


def test_reasoning_outlives_a_developer_message_and_takes_item_ids_with_it_at_a_rewrite(alice):
    chat = alice.conversation("c", RESPONSES)
    chat.append([user(), REASONING, {"type": "web_search_call", "id": "ws_1", "action": {}}, ANSWER, user()])
    prepared = chat.prepare()
    chat.append({"role": "developer", "content": "The sandbox is now read-only."})
    assert extends(chat.prepare(), prepared) and REASONING in messages(prepared)
    chat.configure(system="Be brief.")
    assert not any("id" in item for item in accepted(chat.prepare()))


def test_another_formats_system_message_changes_anthropics_prefix(chat):
    chat.append([user(), reply([THINKING, said("Done.")])])
    chat.prompt(), chat.prompt()
    chat.append(system("New rule."), format="openai-chat")
    assert chat.prompt() == {"system": "New rule.", "messages": [user(), reply([said("Done.")])]}


@pytest.mark.parametrize(
    "span",
    [
        [reply([SEARCH]), user(), reply([FOUND, CITED])],
        [*calls("c1"), running("c1"), reply(), user(), reply(), result("c1", prose(300))],
    ],
    ids=["server", "still running"],
)
def test_no_cut_falls_between_a_call_and_its_later_result(chat, span):
    chat.append([user(), reply(prose(300)), user(), *span])
    assert accepted(chat.prompt())[3:] == span
    assert chat.compact(tail_start_id=chat.head()).tail_start_id == 4
    accepted_everywhere(chat)


def test_server_results_are_never_pruned_and_reach_other_providers_as_text(alice):
    chat = alice.conversation("c", policy=Policy(prune_protect=0, prune_minimum=0))
    searched = reply([SEARCH, {**FOUND, "content": FOUND["content"] * 50}, CITED])
    chat.append([user(), searched, user(), *tool_step("c1", prose(300)), reply()])
    assert chat.prune()
    shown = accepted_everywhere(chat)
    assert shown["anthropic"][1] == searched
    assert "Tide tables" in shown["openai-chat"][1]["content"]


def test_a_citation_goes_when_its_source_may_have_gone(chat):
    chat.append([user(), reply([SEARCH, FOUND, said(prose(300))]), user(), reply([CITED])])
    assert messages(chat.prompt())[-1] == reply([CITED])
    chat.compact(tail_start_id=3)
    assert accepted(chat.prompt())[-1] == reply(CITED["text"])


def test_a_server_result_without_its_call_becomes_text(chat):
    chat.append([user(), reply([FOUND, CITED])])
    found, cited = accepted(chat.prompt())[1]["content"]
    assert "Tide tables" in found["text"] and cited == said(CITED["text"])


def test_an_abandoned_server_call_does_not_hold_up_compaction(chat):
    chat.append([user(), reply([SEARCH]), *[user(), reply(prose(100))] * 4])
    assert chat.compact().tail_start_id == 7


def test_stored_cache_markers_go_and_configured_ones_are_capped(alice):
    chat = alice.conversation("c", policy=Policy(cache=True))
    marked = {**said("Remember."), "cache_control": {"type": "ephemeral"}}
    chat.configure(system=[marked] * 5)
    chat.append([user([marked]), *tool_step("c1", [marked])])
    prompt = chat.prepare()
    assert "cache_control" not in text(accepted(prompt))
    assert ["cache_control" in part for part in (*prompt["system"], prompt)] == [False] * 2 + [True] * 4


@pytest.mark.parametrize(
    ("format", "compacted"),
    [
        ("anthropic", reply([{"type": "compaction", "content": "So far, the weather."}, said("Done.")])),
        (RESPONSES, {"type": "compaction", "id": "cmp_1", "encrypted_content": "c2VhbGVk"}),
    ],
)
def test_a_providers_own_compaction_starts_its_prompt_and_no_others(alice, format, compacted):
    chat = alice.conversation("c", format)
    chat.append([user(prose(500)), compacted, user()])
    for each, shown in accepted_everywhere(chat).items():
        assert shown == [compacted, user()] if each == format else shown[0] == user(prose(500))
    assert chat.prepare().tokens < 100
    assert ids(chat.filter_compacted()) == [1, 2, 3]


@pytest.mark.parametrize("opening", [tool_step("c1", name="compaction"), [reply([{"type": "compaction"}])]])
def test_anthropics_prompt_always_opens_with_the_user(chat, opening):
    chat.append(opening)
    assert accepted(chat.prompt())[0]["role"] == "user"


def test_a_cleared_screenshot_turns_its_computer_call_into_a_function_call(alice):
    chat = alice.conversation("c", RESPONSES, Policy(prune_protect=0, prune_minimum=0))
    screenshot = {"type": "computer_screenshot", "image_url": "https://example.com/screen.png"}
    call = {"type": "computer_call", "call_id": "c1", "action": {"type": "screenshot"}}
    given = [user(), call, {"type": "computer_call_output", "call_id": "c1", "output": screenshot}, reply()]
    chat.append(given)
    assert messages(chat.prompt()) == given
    chat.prune()
    assert [item["type"] for item in accepted(chat.prompt())[1:3]] == ["function_call", "function_call_output"]
