import pytest

from tests.transcripts.builders import PI_HEADER, SAMPLES, load, node, numbered, outline, pi_message, starts


def test_a_tail_named_by_index_counts_the_header_and_settings():
    def message(words):
        return {"type": "message", "message": {"role": "user", "content": words}}

    compaction = {"type": "compaction", "summary": "So far", "firstKeptEntryIndex": 3}
    source = load([PI_HEADER, {"type": "model_change"}, message("a"), message("b"), compaction])
    assert (outline(source), source.notes) == (["a", "b", "summary tail=2"], [])


def test_a_tail_that_starts_at_a_setting_starts_at_the_next_message():
    log = [PI_HEADER, pi_message("a", None), node("model_change", "m", "a"), pi_message("b", "m")]
    source = load([*log, node("compaction", "z", "b", summary="So far", firstKeptEntryId="m")])
    assert outline(source) == ["a", "b", "summary tail=2"]


def test_a_tail_carried_by_the_compaction_follows_the_summary():
    kept = pi_message("a", None, "assistant", usage={"input": 5})
    source = load([PI_HEADER, kept, node("compaction", "z", "a", summary="So far", retainedTail=[kept["message"]])])
    assert outline(source) == ["a", "summary tail=None", "a"]
    assert numbered(source)[2].usage is None


def test_moving_between_branches_rewinds_and_keeps_the_branch_summary():
    log = [PI_HEADER, pi_message("a", None), pi_message("b", "a"), node("branch_summary", "y", "a", summary="Tried")]
    lines = outline(load([*log, pi_message("c", "b")]))
    assert lines[3].endswith("Tried")
    assert lines[:3] + lines[4:] == ["a", "b", "rewind 1", "rewind 2", "c"]


def test_a_missing_parent_hides_nothing_and_is_reported():
    source = load([PI_HEADER, pi_message("a", None), pi_message("b", "lost")])
    assert outline(source) == ["a", "b"]
    assert "line 3: this record's parent is missing" in source.notes[0]


@pytest.mark.parametrize(("provider", "signature"), [("anthropic", "sig"), ("openai-codex", ""), ("minimax", "")])
def test_only_anthropics_signatures_are_kept(provider, signature):
    thinking = {"type": "thinking", "thinking": "hm", "thinkingSignature": "sig"}
    (reply,) = numbered(load([PI_HEADER, pi_message("a", None, "assistant", provider=provider, content=[thinking])]))
    assert reply.message["content"] == [{"type": "thinking", "thinking": "hm", "signature": signature}]


def test_results_usage_and_shell_runs_are_converted():
    _, reply, result, shell, *_ = numbered(load(SAMPLES["pi"]))
    assert (reply.usage["input_tokens"], reply.usage["cache_read_input_tokens"]) == (1, 2)
    assert result.message["content"][0]["is_error"] is True
    assert shell.synthetic
    assert shell.message["content"][0]["text"].endswith("$ ls\na\n(exit code 1)")


def test_a_shell_run_kept_from_the_model_is_counted():
    run = pi_message("a", None, "bashExecution", command="ls", excludeFromContext=True)
    source = load([PI_HEADER, run, node("session_info", "n", "a", name="Named")])
    assert (outline(source), source.skipped) == ([], {"message/bashExecution": 1})
    assert starts(source)["s"].title == "Named"
