from datetime import UTC, datetime

from store.records import Start
from store.transcripts import ClaudeCodeReader
from tests.transcripts.builders import (
    SAMPLES,
    calls,
    compacts,
    entry,
    load,
    microcompacts,
    numbered,
    outline,
    placeless,
    replies,
    returns,
    says,
    starts,
)


def test_a_reply_split_over_entries_is_one_message_with_its_last_usage():
    source = load([says("u", None), replies("a", "u", reply="r"), calls("c", "a", reply="r", tokens=9)])
    reply = numbered(source)[1]
    assert outline(source) == ["u", "a call:c"]
    assert (reply.model, reply.usage) == ("claude-x", {"output_tokens": 9})
    assert reply.time == datetime(2026, 1, 2, 3, 4, 5, 678000, UTC)


def test_a_reply_that_goes_on_after_its_first_result_is_still_one_step():
    log = [says("u", None), calls("c1", "u", reply="r"), returns("t1", "c1"), calls("c2", "t1", reply="r")]
    assert outline(load([*log, returns("t2", "c2")])) == ["u", "call:c1 call:c2", "result:c1", "result:c2"]


def test_parallel_results_and_their_remarks_are_not_branches():
    log = [
        says("u", None),
        calls("c1", "u", reply="r"),
        calls("c2", "c1", reply="r"),
        entry("progress", "p", "c2"),
        returns("t1", "c1"),
        returns("t2", "c2"),
        says("m1", "t1", isMeta=True),
        says("m2", "t2", isMeta=True),
        replies("a", "t1"),
    ]
    assert outline(load(log)) == ["u", "call:c1 call:c2", "result:c1", "result:c2", "m1", "m2", "a"]


def test_an_edited_prompt_leaves_the_old_branch_behind_a_rewind():
    log = [says("u1", None), replies("a1", "u1"), entry("system", "x", "a1"), says("u2", "x"), replies("a2", "u2")]
    assert outline(load([*log, says("u3", "x")])) == ["u1", "a1", "u2", "a2", "rewind 2", "u3"]


def test_missing_parents_hide_nothing_and_are_reported():
    source = load([says("u1", None), replies("a1", "u1"), says("u2", "lost"), says("u3", None)])
    assert outline(source) == ["u1", "a1", "u2", "u3"]
    assert source.notes == [
        "log.json, line 3: this record's parent is missing (and those of 1 more). Everything is kept, in file order."
    ]


def test_an_excerpt_does_not_take_the_id_of_the_whole_log():
    assert list(starts(load([says("u", None)]))) == ["s"]
    assert list(starts(load([says("u", "earlier")]))) == ["s-after-earlier"]


def test_a_compaction_is_one_summary():
    source = load([says("u1", None), *compacts("z", "u1", trigger="manual"), says("u2", "z")])
    summary = numbered(source)[1]
    assert outline(source) == ["u1", "summary tail=None", "u2"]
    assert (summary.text, summary.trigger, source.notes) == ("So far", "manual", [])


def test_a_preserved_segment_is_the_tail_and_following_it_keeps_the_summary():
    log = [says("u1", None), replies("a1", "u1"), says("u2", "a1"), replies("a2", "u2")]
    log += compacts("z", "a2", preservedSegment={"headUuid": "u2", "tailUuid": "a2", "anchorUuid": "z"})
    assert outline(load([*log, says("u3", "a2")]))[4:] == ["summary tail=3", "u3"]


def test_a_boundary_whose_summary_is_lost_still_compacts():
    source = load([says("u", None), compacts("z", "u")[0], replies("a", "bz")])
    assert outline(source) == ["u", "summary tail=None", "a"]
    assert numbered(source)[1].text is None


def test_a_microcompaction_is_a_prune():
    source = load([says("u", None), calls("c", "u"), returns("t", "c"), microcompacts("p", "t", "c"), says("v", "p")])
    assert outline(source) == ["u", "call:c", "result:c", "prune c", "v"]


def test_interleaved_sub_agents_get_their_own_conversations():
    side = {"isSidechain": True}
    log = [says("u", None), says("x1", None, **side), says("y1", None, **side), replies("x2", "x1", **side)]
    source = load([*log, says("z1", None, agentId="abc", **side), replies("a", "u")], conversation="job")
    assert {name: (start.metadata.get("parent"), outline(source, name)) for name, start in starts(source).items()} == {
        "job": (None, ["u", "a"]),
        "job-agent-1": ("job", ["x1", "x2"]),
        "job-agent-2": ("job", ["y1"]),
        "job-agent-abc": ("job", ["z1"]),
    }


def test_a_title_chosen_by_the_user_wins():
    titles = [{"type": "custom-title", "customTitle": "Mine"}, {"type": "ai-title", "aiTitle": "Made up"}]
    assert starts(load([says("u", None), *titles]))["s"].title == "Mine"


def test_only_what_the_person_typed_starts_a_turn():
    queued = entry("attachment", "q", "o", attachment={"type": "queued_command", "prompt": "and this"})
    log = [says("u", None), says("m", "u", isMeta=True), says("o", "m", "<local-command-stdout>x"), queued]
    assert [message.synthetic for message in numbered(load(log))] == [False, True, True, False]


def test_another_vendors_signature_is_removed():
    thinking = {"type": "thinking", "thinking": "hm", "signature": "sig"}
    source = load([replies("a", None, thinking), replies("b", "a", thinking, model="glm-5")])
    assert [reply.message["content"][0]["signature"] for reply in numbered(source)] == ["sig", ""]


def test_what_is_left_out_is_counted():
    error = replies("e", "u", isApiErrorMessage=True)
    source = load([says("u", None), says("u", None), {"type": "brand-new"}, error, says("v", "e")])
    assert outline(source) == ["u", "v"]
    assert source.skipped == {"repeated record": 1, "brand-new": 1, "API error": 1}


def test_looking_at_pending_records_between_batches_changes_nothing():
    reader, records = ClaudeCodeReader("s"), []
    for line in SAMPLES["claude-code"]:
        records += reader.feed(line)
        assert all(record.unfinished for record in reader.pending())
    assert not any(record.unfinished for record in records if not isinstance(record, Start))
    assert placeless(records + reader.pending()) == placeless(load(SAMPLES["claude-code"]).records)
