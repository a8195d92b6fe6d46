import json

import pytest

from store.errors import InputError
from store.transcripts import read
from tests.transcripts.builders import SAMPLES, Pipe, jsonl, load, numbered, starts

HI = {"role": "user", "content": "hi"}
SYSTEM = {"role": "system", "content": "Be brief."}
TOOL = {"role": "tool", "tool_call_id": "c", "content": "ok"}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c"}]}


@pytest.mark.parametrize("format", SAMPLES)
def test_each_format_is_recognised(format):
    source = load(SAMPLES[format])
    assert (source.format, source.ambiguous) == (format, False)


@pytest.mark.parametrize("layout", [jsonl, lambda messages: json.dumps(messages).encode()])
@pytest.mark.parametrize(
    ("messages", "format", "ambiguous"),
    [
        ([HI], "anthropic", True),
        ([HI, SYSTEM], "openai-chat", True),
        ([HI, HI, TOOL], "openai-chat", False),
        ([HI, SYSTEM, RESULT], "anthropic", False),
        ([SYSTEM, HI, {"type": "custom_tool_call", "input": "x"}], "openai-responses", False),
        ([{"type": "custom_tool_call", "input": "x"}], "openai-responses", False),
    ],
)
def test_the_first_telling_message_decides_wherever_it_is(layout, messages, format, ambiguous):
    source = load(layout(messages))
    assert (source.format, starts(source)["log"].format, source.ambiguous) == (format, format, ambiguous)
    assert [record.message for record in numbered(source)] == messages


def test_a_given_format_overrides():
    source = load([HI, TOOL], format="anthropic")
    assert (starts(source)["log"].format, source.ambiguous) == ("anthropic", False)
    with pytest.raises(InputError, match="unknown format 'gemini'"):
        load([HI], format="gemini")


def test_a_request_gives_its_system_prompt_and_tools_and_counts_the_rest():
    tools = [{"type": "function", "name": "run"}]
    source = load({"model": "gpt", "instructions": "Be brief.", "tools": tools, "input": "hi"})
    config, message = numbered(source)
    assert (source.format, config.system, config.tools, message.message) == ("openai-responses", "Be brief.", tools, HI)
    assert source.skipped == {"request field model": 1}


def test_each_line_of_conversations_is_numbered_and_keeps_its_own_format():
    source = load([{"messages": [HI]}, {"messages": [TOOL]}, [RESULT]], conversation="set")
    formats = {name: start.format for name, start in starts(source).items()}
    assert formats == {"set-1": "openai-chat", "set-2": "openai-chat", "set-3": "anthropic"}


@pytest.mark.parametrize(
    ("name", "given", "id"), [("a/set.json", None, "set"), ("set.jsonl", None, "set-1"), ("set.jsonl", "x", "x")]
)
def test_the_id_of_a_single_conversation(name, given, id):
    assert list(starts(load({"messages": [HI]}, name, conversation=given))) == [id]


def test_a_message_knows_its_line_in_an_indented_file():
    source = load(json.dumps({"messages": [HI, HI]}, indent=1).encode())
    assert [record.where for record in numbered(source)] == [
        "log.json, line 3, message 1",
        "log.json, line 7, message 2",
    ]


def test_an_archive_is_handed_over_as_values():
    source = read(Pipe(b'{"convstore": 1}\n\n{"id": 1}\n'), "backup")
    assert (source.format, list(source.values)) == ("archive", [(1, {"convstore": 1}), (3, {"id": 1})])


@pytest.mark.parametrize(
    ("data", "error"),
    [
        ([{"from": "human"}], "line 1: not a conversation in a known format .its keys: 'from'"),
        ([[]], "holds no messages"),
        ([[HI, "hi"]], "message 2: a message must be an object, not text"),
        ([{"messages": [HI]}, HI], "line 2: 'messages' is missing"),
        ([{"input": "2+2", "output": "4"}], "is not a request"),
        ([{"Role": "user"}], "found the key 'Role' where 'role' belongs"),
        ([HI, {"role": "assistant", "toolCalls": []}], "line 2: found the key 'toolCalls'"),
    ],
)
def test_what_is_not_a_conversation_is_refused_with_the_cause(data, error):
    with pytest.raises(InputError, match=error):
        load(data)
