"""What OpenAI's Chat Completions and Responses APIs refuse."""

from tests.fake_provider.refusals import require

_ROLES = ("system", "developer", "user", "assistant")
_CHAT_PARTS = ("text", "image_url", "input_audio", "file", "refusal")
_INPUT_PARTS = ("input_text", "input_image", "input_file", "input_audio")
_OUTPUT_PARTS = ("output_text", "refusal")


def check_chat(request):
    require(request["messages"], "messages: expected at least one")
    require("system" not in request, "unknown parameter: system")
    for tool in request.get("tools") or []:
        require(tool.get("type") in tool, "tools: not a Chat Completions tool")
    due = []
    for n, message in enumerate(request["messages"]):
        calls = message.get("tool_calls")
        require(calls != [], f"messages[{n}].tool_calls: empty array")
        require(calls or message.get("content") is not None, f"messages[{n}].content: expected a string, got null")
        _check_parts(message, _CHAT_PARTS)
        if message["role"] == "tool":
            require(message["tool_call_id"] in due, f"messages[{n}]: a tool message must answer a preceding call")
            due.remove(message["tool_call_id"])
            continue
        require(message["role"] in _ROLES, f"messages[{n}]: unexpected role")
        require(not due, f"tool_calls must be followed by tool messages; these were not: {due}")
        for call in calls or []:
            require(call["id"] and call["id"] not in due, f"messages[{n}]: empty or repeated tool call id")
            if call.get("type") != "custom":
                require(isinstance(call["function"]["arguments"], str), f"messages[{n}]: arguments must be a string")
            due.append(call["id"])
    require(not due, f"tool_calls must be followed by tool messages; these were not: {due}")


def check_responses(request, followers):
    """`followers` maps the id of each reasoning item that this server sent to the id of the item after it."""
    items = request["input"]
    require(items, "input: expected at least one item")
    require(not request.get("previous_response_id"), "this server keeps no history: send the whole input")
    for tool in request.get("tools") or []:
        require("name" in tool if tool.get("type") == "function" else "type" in tool, "tools: not a Responses tool")
    due = set()
    for n, item in enumerate(items):
        kind = item.get("type", "message")
        # A trailing underscore is an SDK attribute that was not dumped by its alias.
        unknown = [key for key in item if key.endswith("_") or key in ("tool_calls", "tool_call_id")]
        require(not unknown, f"input[{n}]: unknown parameters {unknown}")
        if kind == "message":
            require(item["role"] in _ROLES and item["content"] is not None, f"input[{n}]: bad role or no content")
            _check_parts(item, _OUTPUT_PARTS if item["role"] == "assistant" else _INPUT_PARTS)
        elif kind in ("function_call", "custom_tool_call"):
            require(item["call_id"] and item["call_id"] not in due, f"input[{n}]: empty or repeated call_id")
            require(isinstance(item.get("arguments", ""), str), f"input[{n}]: arguments must be a string")
            due.add(item["call_id"])
        elif kind in ("function_call_output", "custom_tool_call_output"):
            require(item["call_id"] in due, f"input[{n}]: no tool call found for output {item['call_id']}")
            due.remove(item["call_id"])
        elif kind == "reasoning":
            followed = n + 1 < len(items) and _may_follow(items[n + 1], followers.get(item.get("id")))
            require(followed, f"input[{n}]: reasoning was provided without its required following item")
    require(not due, f"no tool output found for calls {sorted(due)}")


def _may_follow(item, expected_id):
    by_model = item.get("role", "assistant") == "assistant" and not item.get("type", "").endswith("_output")
    return by_model and (expected_id is None or item.get("id") in (None, expected_id))


def _check_parts(message, allowed):
    if not isinstance(message.get("content"), str | None):
        for part in message["content"]:
            require(part["type"] in allowed, f"invalid content type {part['type']!r}; supported: {allowed}")
