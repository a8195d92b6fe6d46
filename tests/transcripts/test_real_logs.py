"""Real transcripts, against counts taken from the files without the readers."""

import json
import re

import pytest

from store.records import Message, Rewind, Summary
from tests.shared import SHARED, needs_shared
from tests.transcripts.builders import assert_extends, load, numbered, placeless, starts

pytestmark = needs_shared

ROOT = SHARED / "transcripts"
#: How a call, a result and a compaction look in each agent's file. Quotes inside strings are escaped, so never match.
MARKS = {
    "claude-code": ('"type": ?"tool_use"', '"type": ?"tool_result"', '"subtype": ?"compact_boundary"'),
    "codex": (
        '"type": ?"(function|custom_tool)_call"',
        '"type": ?"(function|custom_tool)_call_output"',
        '"type": ?"compacted"',
    ),
    "pi": ('"type": ?"toolCall"', '"role": ?"toolResult"', '"type": ?"compaction"'),
    "opencode": ('"type": ?"tool"', '"callID":', '"summary": ?true'),
}


def each_file(*folders):
    paths = [path for folder in folders for path in sorted(ROOT.glob(f"{folder}/*"))]
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def kinds(source):
    for record in source.records:
        if isinstance(record, Message):
            content = record.message.get("content")
            yield record.message.get("type")
            yield from (block["type"] for block in (content if isinstance(content, list) else ()))


@each_file(*MARKS)
def test_every_call_result_and_compaction_is_accounted_for(path):
    source = load(path.read_bytes())
    found = list(kinds(source))
    calls = sum(map(found.count, ("tool_use", "function_call", "custom_tool_call")))
    results = sum(map(found.count, ("tool_result", "function_call_output", "custom_tool_call_output")))
    summaries = sum(isinstance(record, Summary) for record in source.records)
    assert source.format == path.parent.name
    assert [calls, results, summaries] == [len(re.findall(m.encode(), path.read_bytes())) for m in MARKS[source.format]]
    # Their only forks are progress records and parallel results.
    assert not any(isinstance(record, Rewind) for record in source.records)


@each_file("anthropic", "openai-chat", "openai-responses")
def test_plain_messages_come_through_equal(path):
    data = path.read_bytes()
    documents = map(json.loads, data.splitlines() if path.suffix == ".jsonl" else [data])
    expected = [m for document in documents for m in (document if isinstance(document, list) else document["messages"])]
    source = load(data)
    assert source.format == path.parent.name
    assert [record.message for record in source.records if isinstance(record, Message)] == expected


@each_file("claude-code", "codex", "pi")
def test_a_log_cut_at_a_line_is_the_start_of_the_whole(path):
    lines = path.read_bytes().splitlines(keepends=True)
    whole = load(b"".join(lines))
    for length in {*range(1, min(40, len(lines))), *range(1, len(lines), len(lines) // 25 + 1)}:
        assert_extends(load(b"".join(lines[:length])), whole)


@each_file("opencode")
def test_an_earlier_export_is_the_start_of_a_later_one(path):
    export = json.loads(path.read_bytes())
    whole = load(export)
    for length in range(1, len(export["messages"]), 3):
        assert_extends(load(export | {"messages": export["messages"][:length]}), whole)


@each_file("*")
def test_a_file_saved_on_windows_reads_the_same(path):
    data = path.read_bytes()
    resaved = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n")
    assert placeless(load(resaved).records) == placeless(load(data).records)


def test_pi_tails_start_on_the_lines_that_the_source_names():
    data = (ROOT / "pi/two-compactions.jsonl").read_bytes()
    named = [entry["firstKeptEntryIndex"] for entry in map(json.loads, data.splitlines()) if "summary" in entry]
    records = numbered(load(data))
    tails = [records[record.tail - 1].where for record in records if isinstance(record, Summary)]
    assert len(tails) == 2
    assert tails == [f"log.json, line {index + 1}" for index in named]


def test_each_task_has_its_own_conversation():
    data = (ROOT / "claude-code/sidechains.jsonl").read_bytes()
    roots = [e for e in map(json.loads, data.splitlines()) if e.get("isSidechain") and e["parentUuid"] is None]
    source = load(data)
    agents = [name for name, start in starts(source).items() if start.metadata.get("parent") == roots[0]["sessionId"]]
    assert [numbered(source, name)[0].message for name in agents] == [root["message"] for root in roots]


def test_no_two_logs_claim_the_same_conversation():
    names = [name for folder in MARKS for path in ROOT.glob(f"{folder}/*") for name in starts(load(path.read_bytes()))]
    assert len(names) == len(set(names)) > 0
