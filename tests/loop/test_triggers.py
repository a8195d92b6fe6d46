import threading

import pytest

from store import ContextOverflowError, Policy, Store, StoreError
from tests.builders import FORMATS, calls, kinds, messages, prose, reply, result, system, text, user
from tests.loop.agent import REWRITES, SMALL, TASK, crowded, drive, image, of_kind, turns


def used(message, input_tokens, output_tokens=1):
    return message | {"usage": {"input_tokens": input_tokens, "output_tokens": output_tokens}}


def test_nothing_happens_below_the_trigger(alice):
    chat = crowded(alice, count=5)
    assert chat.prepare().tokens < SMALL.trigger
    assert set(kinds(chat)) == {"message"}


def test_each_summary_records_its_trigger_and_the_hook_hears_of_it(url):
    heard = []
    with Store(url, on_event=heard.append) as db:
        chat = crowded(db.user("alice"))
        chat.prepare()
        chat.append(turns(4))
        chat.compact()
        made = [(event.id, event.data["trigger"]) for event in of_kind(chat, "summary")]
    assert [trigger for _, trigger in made] == ["auto", "manual"]
    assert [(notice.event_id, notice.trigger) for notice in heard] == made


def test_reported_usage_triggers_a_compaction_and_is_then_ignored(alice):
    chat = alice.conversation("c", policy=Policy(context_window=20_000))
    chat.append([*turns(8), user(), used(reply(), 12_000), user(TASK)])
    assert chat.prompt().tokens > 12_000
    assert chat.prepare().tokens < 2_000
    assert any(event.usage for event in chat.filter_compacted())
    chat.prepare()
    assert len(of_kind(chat, *REWRITES)) == 1


def test_size_is_the_last_usage_plus_the_results_that_came_after(alice):
    chat = alice.conversation("c")
    chat.append([user(), used(calls("c1")[0], 1_000, 5_000), result("c1", prose(2_000))])
    assert 8_000 < chat.prompt().tokens < 9_500


@pytest.mark.parametrize("format", FORMATS)
def test_autocontinue_follows_a_compaction_that_ends_on_the_assistant(alice, format):
    chat = crowded(alice, format=format)
    chat.append(reply())
    assert "not from the user" in messages(chat.prepare())[-1]["content"]
    chat.prepare()
    assert kinds(chat)[-2:] == ["summary", "continue"] and chat.filter_compacted()[-1].synthetic


def test_autocontinue_can_be_switched_off(alice):
    chat = crowded(alice, SMALL.replace(autocontinue=False))
    chat.append(reply())
    chat.prepare()
    assert kinds(chat)[-1] == "summary"


def test_a_manual_compaction_waits_for_the_user(alice):
    chat = crowded(alice)
    chat.append(reply())
    assert chat.compact(tail_start_id=27).tail_start_id == 27
    chat.append(user("Next."))
    assert messages(chat.prepare())[-1] == user("Next.") and "continue" not in kinds(chat)


def test_without_auto_nothing_is_ever_compacted(alice):
    chat = crowded(alice, SMALL.replace(auto=False))
    assert chat.prepare().tokens > SMALL.trigger
    chat.append([reply(), *turns(10), user()])
    with pytest.raises(ContextOverflowError, match="auto=False"):
        chat.prepare()
    assert set(kinds(chat)) == {"message"}
    assert chat.compact() and chat.prepare().tokens < SMALL.trigger


def test_a_background_summary_is_written_while_appends_go_on(url):
    started, release = threading.Event(), threading.Event()

    def slow(request):
        started.set()
        assert release.wait(10)
        return "The story so far."

    with Store(url) as db:
        chat = crowded(db.user("alice"), SMALL.replace(background=True, summarizer=slow))
        chat.append(reply())
        assert started.wait(10)
        chat.append(user("Meanwhile."))
        assert chat.step(lambda prompt: reply("Still here.")) and "summary" not in kinds(chat)
        release.set()
    with Store(url) as db:
        chat = db.user("alice").conversation("c")
        assert kinds(chat).count("summary") == 1 and "The story so far." in text(chat.prompt())
        assert messages(chat.prompt())[-2:] == [user("Meanwhile."), reply("Still here.")]


def test_a_background_policy_still_keeps_every_prompt_within_the_budget(alice):
    chat = crowded(alice, SMALL.replace(background=True), 0)
    assert max(prompt.tokens for prompt in drive(chat, 30, lambda n: prose(500))) <= SMALL.budget


AWKWARD = {
    "a tiny window": {"window": 1_200, "output": lambda n: prose(20)},
    "a system prompt near the trigger": {"system": 2_700},
    "a system prompt over the trigger": {"system": 3_600},
    "a huge request": {"request": 3_600},
    "huge outputs": {"output": lambda n: prose(30_000 if n % 20 == 10 else 100)},
    "huge arguments": {"arguments": lambda n: {"text": prose(9_000)} if n % 20 == 10 else None},
    "names that fill the notes": {"system": 3_800, "output": lambda n: " ".join(f"a/f{n}_{i}.py" for i in range(9))},
}


@pytest.mark.parametrize("case", AWKWARD.values(), ids=AWKWARD)
@pytest.mark.parametrize("summarizer", ["offline", lambda request: prose(len(request) // 12)], ids=["offline", "wordy"])
def test_awkward_sizes_stay_within_the_budget_without_thrashing(owner, case, summarizer):
    policy = Policy(context_window=case.get("window", 8_000), summarizer=summarizer)
    chat, task = owner.conversation("c", policy=policy), user(TASK + prose(case.get("request", 0)))
    chat.configure(system=prose(case.get("system", 5)))
    chat.append(task)
    prompts = drive(chat, 80, **{key: case[key] for key in ("output", "arguments") if key in case})
    assert all(prompt.tokens <= policy.budget and task in messages(prompt) for prompt in prompts)
    assert 0 < len(of_kind(chat, *REWRITES)) <= 80 // 3


def test_tokens_that_the_log_does_not_hold_cause_no_thrashing(owner):
    chat = crowded(owner, Policy(context_window=40_000), 0)
    for n in range(60):
        chat.append(used(calls(f"c{n}")[0], chat.prepare().tokens % 21_000 + 21_000))
        chat.append(result(f"c{n}", prose(150)))
    assert len(of_kind(chat, *REWRITES)) <= 10


def test_a_summary_gives_way_to_a_request_that_needs_its_room(alice):
    chat = crowded(alice, count=40)
    chat.append(reply())
    chat.compact(tail_start_id=chat.head() + 1)
    chat.append(user(prose(2_300)))
    assert chat.prompt().tokens > SMALL.budget >= chat.prepare().tokens


def test_a_request_whose_image_cannot_fit_keeps_its_words(alice):
    chat = alice.conversation("c", policy=SMALL)
    chat.append(user([{"type": "text", "text": TASK}, image(side=2_000)]))
    prompt = chat.prepare()
    assert TASK in text(prompt) and "removed to save space" in text(prompt)


@pytest.mark.parametrize(
    ("last", "pin", "named"),
    [
        (system(prose(5_000)), False, "system prompt"),
        (user(prose(5_000)), False, "event 34"),
        (reply(prose(5_000)), True, "pinned"),
    ],
    ids=["system", "request", "pin"],
)
def test_what_can_never_fit_is_named_and_costs_no_history(alice, last, pin, named):
    chat = crowded(alice)
    chat.append(last, pin=pin)
    with pytest.raises(ContextOverflowError, match=f"budget is 3,000: [a-z ]*{named}"):
        chat.prepare()
    assert set(kinds(chat)) == {"message"}


def test_a_compaction_that_leaves_no_tail_asks_the_model_to_go_on(owner):
    chat = owner.conversation("c", policy=SMALL.replace(tail_turns=0))
    chat.append(turns(16))
    assert chat.prepare() == chat.prepare()
    assert [event.kind for event in chat.filter_compacted()] == ["summary", "continue"]


def test_the_last_exchange_outlives_a_compaction_in_a_small_window(owner):
    assert messages(crowded(owner).prepare())[-3:] == [*turns(16)[-2:], user(TASK)]


def test_a_prune_by_hand_clears_any_output_longer_than_its_placeholder(owner):
    chat = owner.conversation("c", policy=Policy(prune_protect=0, prune_minimum=0))
    chat.append([user(), *calls("a"), result("a", prose(30)), *calls("b"), result("b", "ok"), reply()])
    chat.prune()
    assert [event.id for event in chat.filter_compacted() if event.cleared] == [3]


def test_a_tail_beyond_the_head_is_refused_by_its_own_id(owner):
    with pytest.raises(StoreError, match="no event 99;"):
        crowded(owner).compact(tail_start_id=99)
