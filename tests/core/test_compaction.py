"""Where the cut falls, what a prune leaves, and what fits."""

import pytest

from store import ConflictError, ContextOverflowError, Policy, Store
from store.db.read import Reader
from store.strategies import RoundWindow, SlidingWindow, TokenBudget
from tests.builders import calls, ids, kinds, messages, prose, reply, result, system, text, tool_step, user
from tests.core.checks import accepted, accepted_everywhere, extends
from tests.core.untidy import IMAGES, said


def turns(count):
    return [message for n in range(count) for message in (user(f"request {n}"), reply(prose(100)))]


@pytest.fixture
def chat(alice):
    return alice.conversation("c", policy=Policy(context_window=8_000))


def test_a_cut_inside_a_step_moves_back_to_its_start(chat):
    mixed = user([*result("c2")["content"], said("And hurry.")])
    chat.append([*turns(1), user(), *calls("c1", "c2"), result("c1"), mixed])
    assert chat.compact(tail_start_id=6).tail_start_id == 4
    assert ids(chat.filter_compacted()) == [7, 3, 4, 5, 6]


@pytest.mark.parametrize("strategy", [None, SlidingWindow(4), RoundWindow(1), TokenBudget()], ids=repr)
def test_no_strategy_parts_a_call_from_its_results(alice, strategy):
    chat = alice.conversation("c", policy=Policy(context_window=2_000, strategy=strategy))
    for n in range(8):
        chat.append([user(), *calls(f"a{n}", f"b{n}"), result(f"a{n}", prose(100)), result(f"b{n}", prose(100))])
        shown = text(accepted(chat.prepare()))
        assert all(shown.count(f'"a{k}"') == shown.count(f'"b{k}"') in (0, 2) for k in range(8))
        assert "Interrupted" not in shown
    assert set(kinds(chat)) != {"message"}


def test_one_long_turn_is_pruned_and_compacted_around_its_request(chat):
    chat.append(user("Rename every file."))
    previous, rewrites = chat.prepare(), 0
    for n in range(300):
        chat.append(tool_step(f"c{n}", prose(200)))
        prompt = chat.prepare()
        assert user("Rename every file.") in messages(prompt) and prompt.tokens <= 6_000
        if prompt.at == previous.at + 2:
            assert extends(prompt, previous)
        else:
            rewrites += 1
        previous = prompt
    assert {"prune", "summary"} <= set(kinds(chat))
    assert rewrites < 60
    accepted_everywhere(chat)


@pytest.mark.parametrize("tail", [4, 5])
def test_the_summary_is_a_user_message_whatever_the_tail_starts_on(chat, tail):
    chat.append(turns(2))
    summary = chat.compact(tail_start_id=tail)
    assert (summary.role, summary.summary, summary.tail_start_id) == ("assistant", True, tail)
    for shown in accepted_everywhere(chat).values():
        assert shown[0]["role"] == "user" and "record of the earlier part" in shown[0]["content"]
    assert messages(chat.prepare())[-1]["role"] == "user"


def test_a_second_summary_covers_the_first_and_its_tail(chat):
    chat.append(turns(4))
    chat.compact(tail_start_id=3)
    assert ids(chat.filter_compacted()) == [9, 3, 4, 5, 6, 7, 8]
    chat.append(user())
    second = chat.compact(tail_start_id=7)
    assert ids(chat.filter_compacted()) == [11, 7, 8, 10]
    assert all(f"request {n}" in second.message["content"] for n in range(3))
    assert ids(chat.filter_compacted(at=8)) == list(range(1, 9))


@pytest.mark.parametrize("aborted", [[], [reply([])]])
def test_an_open_request_stays_verbatim_and_a_finished_one_becomes_history(alice, aborted):
    chat = alice.conversation("c", policy=Policy(tail_turns=0))
    chat.append([user("Do X."), reply(prose(200)), user("Do Y."), *aborted])
    chat.compact()
    summary, request = messages(chat.prompt())
    assert "Do X." in summary["content"] and request == user("Do Y.")


def test_system_and_pinned_messages_survive_many_compactions_and_count(chat):
    chat.append(system("Never use tabs."))
    chat.append(user(prose(500, "rule")), pin=True)
    for _ in range(5):
        chat.append(turns(3))
        assert chat.compact()
    prompt = chat.prompt()
    assert (prompt["system"], prompt["messages"][0]) == ("Never use tabs.", user(prose(500, "rule")))
    chat.unpin(2)
    assert chat.prompt().tokens < prompt.tokens - 500


def test_a_pin_brings_back_a_whole_step_that_was_compacted(chat):
    step = tool_step("c1", prose(100))
    chat.append([user(), *step, *turns(3)])
    chat.compact()
    chat.pin(3)
    assert accepted(chat.prompt())[1:3] == step


def test_a_system_prompt_and_tools_count_and_too_much_is_one_error(chat):
    chat.append(user())
    chat.configure(system=prose(1_000))
    assert (with_system := chat.prepare().tokens) > 1_000
    chat.configure(tools=[{"name": "read", "description": prose(6_000), "input_schema": {}}])
    assert chat.prompt().tokens > with_system + 6_000
    for _ in range(2):
        with pytest.raises(ContextOverflowError, match="the system prompt and tools"):
            chat.prepare()
    assert kinds(chat) == ["message", "config", "config"]


def test_an_enormous_result_is_clipped_in_the_view_and_whole_in_the_log(alice):
    chat, output = alice.conversation("c", policy=Policy(context_window=32_000)), f"START {prose(225_000)} END"
    chat.append([user(), *tool_step("c1", output)])
    prompt = chat.prepare()
    shown = accepted(prompt)[-1]["content"][0]["content"]
    assert prompt.tokens <= 24_000
    assert shown.startswith("START") and shown.endswith("END") and "Read event 3" in shown
    assert next(chat.events(after=2)).message == result("c1", output)


def test_chinese_japanese_and_korean_are_not_undercounted(alice):
    for n, sentence in enumerate(["我想查询退款的进度。", "返金の状況を確認したい。", "환불진행상황을확인해요"]):
        chat = alice.conversation(str(n))
        chat.append(user(sentence * 100))
        assert chat.prompt().tokens >= len(sentence) * 75


def test_an_image_is_priced_as_an_image_also_inside_a_result(chat):
    image = {"type": "image", "source": {**IMAGES["anthropic"]["source"], "data": "QUJD" * 100_000}}
    chat.append([user([image]), *tool_step("c1", [image])])
    for format in ("anthropic", "openai-chat", "openai-responses"):
        assert 2_000 < chat.prompt(format).tokens < 10_000


def test_a_prune_keeps_calls_and_protected_outputs_and_can_be_undone(alice):
    policy = Policy(protected_tools=("skill",), prune_protect=0, prune_minimum=0)
    chat = alice.conversation("c", policy=policy)
    given = [user(), *tool_step("c1", prose(300), name="skill"), *tool_step("c2", prose(300)), *tool_step("c3")]
    chat.append(given)
    pruned = chat.prune()
    shown = accepted(chat.prompt())
    assert shown[:4] + shown[5:] == given[:4] + given[5:]
    assert shown[4] == result("c2", pruned.data["outputs"][0]["text"]) and "event 5" in text(shown[4])
    assert [event.id for event in chat.filter_compacted() if event.cleared] == [5]
    assert chat.prune() is None
    chat.undo(pruned.id)
    assert messages(chat.prompt()) == given


def test_a_fork_and_a_reopened_store_show_the_same_view(url):
    with Store(url) as db:
        chat = db.user("alice").conversation("c")
        chat.append(turns(4))
        chat.compact()
        view, prompt = chat.filter_compacted(), chat.prompt()
        assert chat.fork("branch").filter_compacted() == view
    with Store(url) as db:
        for chat in map(db.user("alice").conversation, ("c", "branch")):
            assert (chat.filter_compacted(), chat.prompt()) == (view, prompt)


def test_a_rewind_to_between_two_summaries_lifts_what_came_later(alice):
    chat = alice.conversation("c", policy=Policy(prune_protect=0, prune_minimum=0))
    chat.append([*turns(2), user(), *tool_step("c1", prose(300)), reply()])
    first, expected = chat.compact(), chat.prompt()
    assert chat.prune() and chat.append(turns(2)) and chat.compact()
    chat.rewind(first.id)
    assert chat.prompt() == expected and prose(300) in text(expected)


def test_messages_appended_during_a_compaction_stay_and_a_rewind_refuses_it(alice):
    def compact_while(action):
        policy = Policy(tail_turns=0, summarizer=lambda _: action() and "Summary.")
        return alice.conversation("c", policy=policy).compact()

    chat = alice.conversation("c")
    chat.append(turns(3))
    assert compact_while(lambda: chat.append(turns(2))).tail_start_id == 7
    assert ids(chat.filter_compacted()) == [11, 7, 8, 9, 10]
    with pytest.raises(ConflictError):
        compact_while(lambda: chat.rewind(2))
    assert ids(chat.filter_compacted()) == [1, 2]


def test_only_the_view_is_read_however_long_the_log(url, monkeypatch):
    with Store(url) as db:
        chat = db.user("alice").conversation("c")
        chat.append([system(), user(), *[reply(), user()] * 1_999])
        chat.compact(tail_start_id=3_868)
    read = []
    for name in ("stretch", "pick"):
        method = getattr(Reader, name)
        monkeypatch.setattr(Reader, name, lambda *given, method=method: read.append(method(*given)) or read[-1])
    with Store(url) as db:
        assert len(messages(db.user("alice").conversation("c").prompt())) == 134
    assert sum(map(len, read)) == 135
