"""One conversation, written out in each format. Each must render as itself and as the other two."""

import itertools

import pytest

from tests.builders import FORMATS, calls, reply, result, system, text, tool_step, user
from tests.core.checks import accepted
from tests.core.untidy import IMAGES, PNG, said

PDF = "JVBERi0xLjQK"
FILE = {"filename": "document.pdf", "file_data": f"data:application/pdf;base64,{PDF}"}
FILES = {
    "anthropic": {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}},
    "openai-chat": {"type": "file", "file": FILE},
    "openai-responses": {"type": "input_file", **FILE},
}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
NAMED = {"name": "read", "description": "Reads a file."}
TOOLS = {
    "anthropic": {**NAMED, "input_schema": SCHEMA},
    "openai-chat": {"type": "function", "function": {**NAMED, "parameters": SCHEMA}},
    "openai-responses": {"type": "function", **NAMED, "parameters": SCHEMA, "strict": False},
}


def conversation(format):
    request = user([said("Compare these.", format), IMAGES[format], FILES[format]])
    return [request, *tool_step("c1", "It says 42.", format, arguments={}), reply(), user()]


@pytest.mark.parametrize(("source", "target"), list(itertools.product(FORMATS, repeat=2)))
def test_text_media_calls_system_and_tools_convert(alice, source, target):
    chat = alice.conversation("c", source)
    chat.configure("Be brief.", [TOOLS[source]])
    chat.append(conversation(source))
    prompt = chat.prompt(target)
    accepted(prompt)
    if (source, target) == ("openai-responses", "openai-chat"):
        assert prompt["tools"][0]["function"].pop("strict") is False
    expected = {
        "anthropic": {"system": "Be brief.", "messages": conversation(target)},
        "openai-chat": {"messages": [system(), *conversation(target)]},
        "openai-responses": {"instructions": "Be brief.", "input": conversation(target)},
    }
    assert prompt == expected[target] | {"tools": [TOOLS[target]]}


def test_an_image_in_a_result_follows_the_tool_messages_in_chat_completions(alice):
    chat = alice.conversation("c")
    chat.append([user(), *calls("c1", "c2"), result("c1", [said("Seen."), IMAGES["anthropic"]]), result("c2")])
    assert accepted(chat.prompt("openai-chat"))[2:] == [
        result("c1", "Seen.", "openai-chat"),
        result("c2", "ok", "openai-chat"),
        user([IMAGES["openai-chat"]]),
    ]
    assert PNG in accepted(chat.prompt("openai-responses"))[3]["output"][1]["image_url"]


def test_a_failed_result_stays_one_for_anthropic(alice):
    chat = alice.conversation("c", "openai-chat")
    chat.append([user(), *calls("c1", format="openai-chat"), {**result("c1", "", "openai-chat"), "is_error": True}])
    assert accepted(chat.prompt("anthropic"))[-1]["content"][0]["is_error"] is True


def test_arguments_that_are_not_json_are_kept_as_text(alice):
    chat, [call] = alice.conversation("c", "openai-chat"), calls("c1", format="openai-chat")
    call["tool_calls"][0]["function"]["arguments"] = '{"path": '
    chat.append([user(), call, result("c1", format="openai-chat")])
    assert accepted(chat.prompt())[1] == call
    assert accepted(chat.prompt("anthropic"))[1]["content"][0]["input"] == {"input": '{"path": '}


def test_a_file_that_the_provider_cannot_read_is_named_and_left_out(alice):
    for n, file in enumerate(
        [{"file_id": "file-1"}, {"file_data": "QUJD"}, {"file_data": "data:text/csv;base64,QUJD"}]
    ):
        chat = alice.conversation(str(n), "openai-chat")
        chat.append(user([{"type": "file", "file": file}]))
        for format in ("anthropic", "openai-responses"):
            assert "[file left out" in text(accepted(chat.prompt(format)))


def test_built_in_tools_stay_with_their_provider_and_custom_ones_take_text(alice):
    chat, search = alice.conversation("c"), {"type": "web_search_20250305", "name": "web_search"}
    chat.configure(tools=[search, {"type": "custom", "custom": {"name": "patch"}}])
    chat.append(user())
    built_in, patch = chat.prompt()["tools"]
    assert (built_in, patch["name"], patch["input_schema"]["required"]) == (search, "patch", ["input"])
    assert chat.prompt("openai-chat")["tools"] == [{"type": "custom", "custom": {"name": "patch"}}]
