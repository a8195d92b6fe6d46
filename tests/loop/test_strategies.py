import copy
from types import SimpleNamespace

import pytest

from store import ContextOverflowError
from store.counters import ESTIMATE
from store.strategies import Pipeline, RoundWindow, SlidingWindow, TokenBudget
from tests import shared
from tests.builders import FORMATS, kinds, messages, prose, reply, system, text, tool_step, user
from tests.loop.agent import SMALL, TASK, crowded, drive, of_kind, turns

BUILT_IN = [SlidingWindow(5), RoundWindow(1), TokenBudget(), Pipeline(RoundWindow(9), TokenBudget())]


def custom(change):
    return SimpleNamespace(name="custom", compress=lambda given, budget, counter: change(given))


def loop(count, format="anthropic"):
    return [message for n in range(count) for message in tool_step(f"c{n}", prose(100), format)]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("strategy", BUILT_IN, ids=lambda strategy: strategy.name)
def test_a_plain_list_keeps_what_must_stay_and_whole_steps(strategy, format):
    pinned = user("A rule.") | {"pinned": True}
    given = [system(), pinned, *turns(5), user(TASK), *loop(4, format)]
    assert strategy.compress(given, 10**6, ESTIMATE) == given
    kept = strategy.compress(given, 700, ESTIMATE)
    assert len(kept) < len(given) and kept[:2] == [system(), pinned] and user(TASK) in kept and kept[-1] == given[-1]
    assert all(text(kept).count(f'"c{n}"') in (0, 2) for n in range(4))


def test_windows_keep_the_newest_and_a_pipeline_stops_once_it_fits():
    assert SlidingWindow(4).compress(turns(5), 0, ESTIMATE) == RoundWindow(2).compress(turns(5), 0) == turns(5)[-4:]
    assert Pipeline(RoundWindow(2), SlidingWindow(1)).compress(turns(5), 400) == turns(5)[-4:]


def test_token_budget_says_how_many_calls_it_removed():
    kept = TokenBudget(0).compress([user(TASK), *loop(6)], 500)
    assert "5 tool calls" in kept[1]["content"] and kept[2:] == loop(6)[-2:]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("strategy", [SlidingWindow(5), TokenBudget()], ids=lambda strategy: strategy.name)
def test_a_long_loop_replays_exactly_and_its_trims_do_not_grow(owner, strategy, format):
    chat = crowded(owner, SMALL.replace(strategy=strategy), 3, format=format)
    prompts = drive(chat, 60, lambda n: prose(300), format)
    assert all(prompt.tokens <= SMALL.budget and user(TASK) in messages(prompt) for prompt in prompts)
    sizes = [event.size for event in of_kind(chat, "trim")]
    assert 3 < len(sizes) < 30 and sizes[-1] < 2 * sizes[1]
    replayed = [chat.replay(event.id) for event in chat.events() if "prompt" in event.data]
    assert replayed == prompts and all(prompt.exact for prompt in replayed)


CUSTOM = {
    "copies": lambda given: copy.deepcopy(given[-4:]),
    "edits": lambda given: [m | {"content": "Cut."} if type(m["content"]) is str else m for m in given[-9:]],
    "reorders": lambda given: given[-2:] + given[-4:-2],
    "splits a step": lambda given: given[-3:],
    "drops everything": lambda given: [],
    "adds a system message": lambda given: [system("Some was dropped."), *given[-4:]],
}


@pytest.mark.parametrize("change", CUSTOM.values(), ids=CUSTOM)
def test_whatever_a_strategy_returns_the_prompt_is_sound(owner, change):
    chat = crowded(owner, SMALL.replace(strategy=custom(change)), 3)
    prompts = drive(chat, 30, lambda n: prose(300))
    assert of_kind(chat, "trim") and "failure" not in kinds(chat) and text(prompts[-1]).count("Some was") <= 1
    assert all(messages(prompt).count(user(TASK)) == 1 for prompt in prompts)
    assert not (shared.HAS_SHARED and [found for p in prompts for found in shared.problems("anthropic", p)])
    assert all(chat.replay(event.id).exact for event in chat.events() if "prompt" in event.data)


@pytest.mark.parametrize("change", [lambda given: 1 / 0, lambda given: None, lambda given: ["nonsense"]])
def test_a_broken_strategy_gives_way_to_the_default(alice, change):
    chat = crowded(alice, SMALL.replace(strategy=custom(change)), 30)
    assert chat.prepare().tokens < SMALL.trigger and kinds(chat)[-2:] == ["failure", "summary"]


def test_after_a_strategy_an_output_is_clipped_and_failing_that_prepare_raises(alice):
    chat = crowded(alice, SMALL.replace(strategy=RoundWindow(1)), 0)
    chat.append(tool_step("c1", prose(9_000)))
    assert "clipped" in text(chat.prepare())
    chat.append([reply(prose(9_000)), *tool_step("c2")])
    with pytest.raises(ContextOverflowError):
        chat.prepare()


def test_trims_of_a_full_chat_with_tools_take_less_room_than_its_messages(owner):
    chat = owner.conversation("c", policy=SMALL.replace(context_window=8_000, strategy=TokenBudget()))
    for n in range(120):
        chat.append([user(prose(50)), *tool_step(f"c{n}", prose(50)), reply(prose(50)), user()])
        chat.prepare()
    assert sum(len(str(e.data)) for e in of_kind(chat, "trim")) < sum(len(str(e.message)) for e in chat.events())


def test_a_request_that_a_strategy_left_out_comes_after_what_it_wrote(owner):
    chat = crowded(owner, SMALL.replace(strategy=custom(lambda _: [user("Notes."), reply("Noted.")])), 40)
    assert messages(chat.prepare()) == [user("Notes."), reply("Noted."), user(TASK)]


def test_each_evicted_step_leaves_its_line_although_earlier_lines_are_the_same(owner):
    chat = owner.conversation("c", policy=SMALL.replace(strategy=TokenBudget()))
    for n in range(15):
        chat.append([user(f"Question {n}"), *tool_step(f"c{n}", prose(500)), reply(), user()])
        shown = text(chat.prepare())
        assert shown.count("1 tool call was made") + shown.count('"tool_use"') == n + 1
    assert len(of_kind(chat, "trim")) > 1
