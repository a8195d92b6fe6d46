"""What is written into the page, checked against the store's own answers."""

import io

import pytest

from store import NotFoundError, Policy, counters, formats, records, report, transcripts
from store.report.content import readable
from store.view import steps
from tests.builders import FORMATS, messages, prose, reply, user
from tests.report import logs
from tests.shared import SHARED, needs_shared


def prompts(found):
    """Each stop, with the forms of its prompt's steps."""
    shown = []
    for stop in found["stops"]:
        start, gone, runs = stop["splice"]
        shown[start : start + gone] = [found["forms"][n] for first, last in runs for n in range(first, last + 1)]
        yield stop, list(shown)


def said(found, shown):
    sent = [m for form in shown for m in form["messages"] if m["role"] != "system"]
    return [(m["role"], [found["texts"][text] for _, _, text in m["parts"]]) for m in sent]


def sent(prompt):
    format = formats.named(prompt.format)
    return [
        (format.role(m), [readable(p.text) if p.kind == "call" else p.text for p in format.parts(m)])
        for m in messages(prompt)
        if format.role(m) != "system"
    ]


def assert_true_to_the_store(chat, every=1):
    found = logs.data(chat)
    for stop, shown in list(prompts(found))[::every]:
        marks, live = [mark for form in shown for mark in form["marks"]], chat.filter_compacted(stop["at"])
        assert [id for id, _ in marks] == list(dict.fromkeys(event.id for event in live))
        assert {id for id, mark in marks if mark in ("cleared", "clipped")} == {e.id for e in live if e.cleared}
        assert said(found, shown) == sent(chat.prompt(at=stop["at"]))
    return found


@pytest.mark.parametrize("format", FORMATS)
def test_every_step_shows_the_prompt_that_the_store_gives(alice, format):
    chat = logs.eventful(alice, format)
    found = assert_true_to_the_store(chat)
    assert {"prune", "summary", "trim", "undo", "rewind", "pin", "redaction"} <= {e["kind"] for e in found["events"]}
    assert {"kept", "pinned", "cleared", "clipped", "summary", "omitted"} <= {
        mark for form in found["forms"] for _, mark in form["marks"]
    }
    assert [stop["tokens"] for stop in found["stops"]] == [chat.prompt(at=s["at"]).tokens for s in found["stops"]]
    shown = {stop["at"]: forms for stop, forms in prompts(found)}
    for id, event in enumerate(found["events"], 1):
        if "asked" in event:
            assert said(found, shown[event["asked"]]) == sent(chat.replay(id))


def test_a_fork_shows_what_it_inherited_and_nothing_later_of_its_parent(alice):
    fork = logs.eventful(alice).fork("fork", at=22)
    logs.turn(fork, "quinces")
    assert assert_true_to_the_store(fork)["fork"] == {"parent": "eventful", "at": 22}
    assert "melons" not in logs.html(fork)


def test_redacted_text_is_nowhere_in_the_page(owner):
    assert "pears says" not in logs.html(logs.eventful(owner))


@needs_shared
@pytest.mark.parametrize("name", ["pi/two-compactions.jsonl", "codex/compacted.jsonl", "opencode/compaction.json"])
def test_a_real_log_is_charted_with_its_providers_figures(owner, name):
    with (SHARED / "transcripts" / name).open("rb") as file:
        chat = owner.conversation(owner.load(transcripts.read(file, name).records)[0].conversation)
    found = assert_true_to_the_store(chat, every=25)
    figures = [e.usage["input_tokens"] for e in chat.events() if e.usage and e.kind == "message"]
    charted = [stop["tokens"] for stop in found["stops"] if stop["reported"]]
    assert set(charted) <= set(figures)
    assert len(charted) > 0.9 * len([*filter(None, figures)])
    assert sum(row["input_tokens"] for row in found["usage"]) == owner.usage(by=())[0].input_tokens


def test_thinking_that_is_no_longer_sent_is_not_shown_as_sent(owner):
    chat = owner.conversation("c")
    blocks = [{"type": "thinking", "thinking": "Hmm.", "signature": "s"}, {"type": "text", "text": "Yes."}]
    chat.append([user(), reply(blocks), user()])
    chat.configure("A new system prompt.")
    found = assert_true_to_the_store(chat)
    assert [said(found, shown)[1][1] for _, shown in list(prompts(found))[2:]] == [["Hmm.", "Yes."], ["Yes."]]


def test_a_providers_own_compaction_takes_what_precedes_it_out(owner):
    chat = owner.conversation("c")
    chat.append([user(prose(500)), reply(), user(), reply([{"type": "compaction", "content": "Weather."}]), user()])
    found = logs.data(chat)
    stop, shown = list(prompts(found))[-1]
    assert said(found, shown) == sent(chat.prompt())
    assert found["stops"][3]["removed"] == [4, [[1, 3]]]
    assert stop["raw"] > 500 > stop["tokens"]


def test_sizes_after_an_imported_compaction_allow_for_what_the_log_leaves_out(owner):
    def message(given, tokens=None):
        return records.Message(conversation="c", message=given, usage=tokens and {"input_tokens": tokens})

    before = [message(user(prose(3_000))), message(reply(), 24_000)]
    after = [message(user()), message(reply(), 20_100)]
    owner.load([records.Start("c", "anthropic"), *before, records.Summary(conversation="c", text="Mild."), *after])
    stops = logs.data(owner.conversation("c"))["stops"]
    assert [stop["reported"] for stop in stops] == [True, False, False, True, False]
    assert 20_000 < stops[2]["tokens"] < stops[3]["tokens"] == 20_100
    assert stops[2]["raw"] == stops[1]["raw"] == stops[1]["tokens"]


def test_the_raw_history_shrinks_only_at_a_rewind(owner):
    found = logs.data(logs.eventful(owner))
    raw = {stop["at"]: stop["raw"] for stop in found["stops"]}
    for before, stop in zip(found["stops"], found["stops"][1:], strict=False):
        event = found["events"][stop["at"] - 1]
        if event["kind"] == "rewind":
            assert stop["raw"] == raw[event["to"]]
        elif event["kind"] in ("summary", "prune", "trim"):
            assert stop["raw"] == before["raw"] > stop["tokens"]
        elif event["kind"] == "message":
            assert stop["raw"] >= before["raw"]


def test_the_budget_is_the_one_that_held_at_the_time(owner):
    chat = owner.conversation("c", policy=logs.SMALL)
    for name in "abc":
        logs.turn(chat, name)
    chat.compact()
    logs.turn(owner.conversation("c", policy=Policy(context_window=40_000)), "d")
    stops = logs.data(owner.conversation("c"))["stops"]
    assert (stops[0]["budget"], stops[-1]["budget"]) == (6_000, 30_000)


def test_the_handles_counter_is_never_called(owner):
    class Remote:
        count_tokens = count_text_tokens = None

    owner.conversation("c").append(user())
    assert logs.data(owner.conversation("c", policy=Policy(counter=Remote())))["stops"][0]["tokens"] > 0


def test_a_missing_conversation_writes_nothing(alice):
    file = io.StringIO()
    with pytest.raises(NotFoundError):
        report.write(alice.conversation("nobody"), file)
    assert file.getvalue() == ""


@pytest.mark.parametrize(("every", "mark"), [(None, "summary"), (2, "summary"), (5, "prune"), (5, "config")])
def test_the_page_and_the_counting_grow_linearly(owner, monkeypatch, every, mark):
    small, large = (logs.long(owner, count, every, mark) for count in (200, 800))
    counted, estimate = [], counters.estimate
    monkeypatch.setattr(counters, "estimate", lambda text: counted.append(text) or estimate(text))
    sizes = [(len(str(logs.data(chat))), len(counted), counted.clear()) for chat in (small, large)]
    assert sizes[1][0] < 4.3 * sizes[0][0]
    assert sizes[1][1] < 4.3 * sizes[0][1]


def test_a_compaction_rescans_the_view_and_not_the_log(owner, monkeypatch):
    chat, placed, add = logs.long(owner, 800, every=2), [], steps.add
    monkeypatch.setattr(steps, "add", lambda found, event: placed.append(event) or add(found, event))
    logs.html(chat)
    assert len(placed) < 2 * chat.head()


@pytest.mark.parametrize(
    ("change", "first", "kind"),
    [
        ("UPDATE convstore_events SET body = replace(body, 'apples', 'grapes') WHERE id = 4", 4, "message"),
        ("UPDATE convstore_events SET body = 'not JSON' WHERE id = 4", 4, "damaged"),
        ("UPDATE convstore_events SET body = '[1]' WHERE id = 4", 4, "damaged"),
        ("DELETE FROM convstore_events WHERE id = 6", 6, "damaged"),
        ("UPDATE convstore_events SET kind = 'rewind', data = '{\"to\":9}' WHERE id = 6", 6, "damaged"),
        ("UPDATE convstore_events SET kind = 'prune' WHERE id = 6", 6, None),
    ],
)
def test_a_broken_chain_still_gives_a_report(owner, tmp_path, change, first, kind):
    chat = logs.eventful(owner)
    logs.tamper(tmp_path / "store.db", change)
    found = logs.data(chat)
    assert found["chain"]["event"] == first
    assert len(found["events"]) == (chat.head() if kind else first - 1)
    assert found["events"][first - 1]["kind"] == kind if kind else found["chain"]["cut"]
    assert "Never delete anything." in found["texts"]


def test_a_reply_imported_unfinished_and_again_whole_is_paid_for_once(owner):
    for text, unfinished in (("Hal", True), ("Half and whole.", False)):
        answer = records.Message(
            conversation="c", message=reply(text), usage={"input_tokens": 90}, unfinished=unfinished
        )
        owner.load([records.Start("c", "anthropic"), records.Message(conversation="c", message=user()), answer])
    [row] = logs.data(owner.conversation("c"))["usage"]
    assert (row["calls"], row["input_tokens"], row["summaries"]) == (1, 90, False)
