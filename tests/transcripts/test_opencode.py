from datetime import UTC, datetime

import pytest

from tests.transcripts.builders import (
    SAMPLES,
    answers,
    asks,
    assert_extends,
    export,
    load,
    numbered,
    outline,
    starts,
    summarises,
    text,
    tool,
)


def test_a_tool_part_is_a_call_and_a_result():
    source = load(export(asks(10), answers(20, tool("a"), tool("b", "error"), tool("c", "running"))))
    assert outline(source) == ["m10", "call:a call:b call:c", "result:a", "result:b"]
    assert numbered(source)[3].message["content"] == [
        {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": True}
    ]


def test_the_tail_starts_at_the_message_that_the_compaction_names():
    source = load(export(asks(10), answers(20, tool("a")), asks(30), answers(40), *summarises(50, tail_start_id="m30")))
    assert outline(source) == ["m10", "call:a", "result:a", "m30", "m40", "summary tail=4"]
    assert (numbered(source)[-1].text, numbered(source)[-1].model) == ("So far", "kimi")


def test_a_message_sent_while_summarising_falls_in_the_tail():
    request, summary = summarises(20)
    assert outline(load(export(asks(10), request, asks(21), summary))) == ["m10", "m21", "summary tail=2"]


def test_a_failed_summary_is_no_boundary():
    failed = answers(30, text("Half"), summary=True, error={"name": "MessageAbortedError"})
    source = load(export(asks(10), summarises(20)[0], failed))
    assert outline(source) == ["m10"]
    assert source.skipped["incomplete summary"] == 1


def test_a_summary_is_incomplete_only_if_its_times_say_so():
    request, summary = summarises(20)
    summary["info"].pop("finish", None)
    summary["info"]["time"].pop("completed", None)
    assert outline(load(export(asks(10), request, summary))) == ["m10"]
    del summary["info"]["time"]
    assert len(outline(load(export(asks(10), request, summary)))) == 2


def test_a_prune_stands_where_it_happened_and_the_output_is_kept():
    def session(*later, **times):
        return load(export(asks(10), answers(20, tool("a", **times)), asks(30), answers(40), *later))

    pruned = session(asks(50), compacted=45)
    assert outline(pruned) == ["m10", "call:a", "result:a", "m30", "m40", "prune a", "m50"]
    assert numbered(pruned)[2].message["content"][0]["content"] == "ok"
    assert_extends(session(), session(compacted=45))
    assert_extends(session(compacted=45), pruned)


def test_a_prune_names_one_call_even_when_ids_repeat():
    source = load(export(answers(10, tool("glob:0", compacted=30)), answers(20, tool("glob:0"))))
    assert outline(source) == ["call:glob:0", "result:glob:0", "call:glob:0--2", "result:glob:0--2", "prune glob:0"]


def test_a_running_reply_and_what_is_queued_behind_it_are_unfinished():
    running = load(export(asks(10), answers(20, tool("a", "running"), time={"created": 20}), asks(30)))
    assert [record.unfinished for record in numbered(running)] == [False, True, True]
    assert_extends(running, load(export(asks(10), answers(20, tool("a")), asks(30))))


def test_undone_messages_are_behind_a_rewind():
    source = load(export(asks(10), answers(20), asks(30), answers(40), revert={"messageID": "m30"}))
    assert outline(source)[-1] == "rewind 2"
    assert_extends(source, load(export(asks(10), answers(20), asks(50))))


def test_each_step_of_a_message_is_its_own_reply():
    def step(part, tokens):
        return [{"type": "step-start"}, part, {"type": "step-finish", "tokens": tokens}]

    apart = {"input": 9, "output": 1, "reasoning": 2, "total": 12}
    source = load(export(answers(10, *step(tool("a"), {"input": 5, "output": 1}), *step(text("done"), apart))))
    assert outline(source) == ["call:a", "result:a", "done"]
    assert [record.usage and record.usage["output_tokens"] for record in numbered(source)] == [1, None, 3]


@pytest.mark.parametrize(("provider", "signature"), [("anthropic", "sig"), ("minimax", "")])
def test_only_anthropics_signatures_are_kept(provider, signature):
    reasoning = {"type": "reasoning", "text": "hm", "metadata": {"anthropic": {"signature": "sig"}}}
    (reply,) = numbered(load(export(answers(10, reasoning, providerID=provider))))
    assert reply.message["content"][0]["signature"] == signature


def test_an_attached_image_is_kept():
    image = numbered(load(SAMPLES["opencode"]))[0].message["content"][1]
    assert image == {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


def test_title_parent_and_synthetic_messages():
    source = load(export(asks(10, text("Continue") | {"synthetic": True}), parentID="root"))
    assert (starts(source)["s"].title, starts(source)["s"].metadata["parent"]) == ("A title", "root")
    assert numbered(source)[0].synthetic


@pytest.mark.parametrize("created", [1_775_499_859_000, 1_775_499_859])
def test_times_and_counts_rewritten_by_another_tool_keep_their_meaning(created):
    (reply,) = numbered(load(export(answers(created, tokens={"input": 12.0}))))
    assert (reply.time, reply.usage["input_tokens"]) == (datetime(2026, 4, 6, 18, 24, 19, tzinfo=UTC), 12)
