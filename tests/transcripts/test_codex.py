from tests.transcripts.builders import (
    CODEX_CALL,
    CODEX_HEADER,
    CODEX_OUTPUT,
    item,
    load,
    numbered,
    outline,
    rollout,
    starts,
    token_count,
)


def test_items_pass_through_after_the_instructions():
    config, call = numbered(load([CODEX_HEADER, rollout("turn_context", model="gpt"), CODEX_CALL]))
    assert config.system == "Be brief."
    assert (call.message, call.model) == (CODEX_CALL["payload"], "gpt")


def test_usage_goes_once_to_the_last_item_of_its_response():
    log = [item("assistant", "a"), CODEX_CALL, CODEX_OUTPUT, token_count(10, 12), item("assistant", "b")]
    source = load([*log, token_count(10, 12), token_count(20, 34)])
    assert [record.usage and record.usage["input_tokens"] for record in numbered(source)] == [None, 10, None, 20]
    assert numbered(source)[1].usage["input_tokens_details"] == {"cached_tokens": 3}


def test_an_opaque_compaction_keeps_its_history_and_has_no_text():
    history = [item("user", "one")["payload"], {"type": "compaction", "encrypted_content": "x"}]
    log = [item("user", "one"), rollout("compacted", message="", replacement_history=history)]
    summary = numbered(load(log))[1]
    assert (summary.text, summary.native, summary.tail) == (None, history, None)


def test_a_rollback_counts_only_live_turns_of_the_person():
    def back(turns):
        return rollout("event_msg", type="thread_rolled_back", num_turns=turns)

    log = [item("user", "1"), item("user", "2"), item("user", "<turn_aborted>"), back(1), item("user", "3"), back(2)]
    assert outline(load(log)) == ["1", "2", "<turn_aborted>", "rewind 1", "3", "rewind 0"]


def test_a_sub_agent_keeps_its_own_id_and_names_its_parent():
    header = rollout("session_meta", id="child", source={"subagent": {"thread_spawn": {"parent_thread_id": "s"}}})
    (start,) = starts(load([header, CODEX_HEADER, item("user", "hi")])).values()
    assert (start.conversation, start.format, start.metadata["parent"]) == ("child", "openai-responses", "s")


def test_bookkeeping_is_counted_and_never_becomes_a_message():
    source = load([CODEX_HEADER, rollout("response_item", type="ghost_snapshot"), {"type": "brand-new"}])
    assert outline(source) == ["config"]
    assert source.skipped == {"response_item/ghost_snapshot": 1, "brand-new": 1}
    assert source.notes == ["log.json holds no messages in this format."]
