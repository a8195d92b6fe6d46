"""Takes a provider's reply apart into its messages, model and usage."""

from typing import Any

from store import jsontext
from store.errors import InputError
from store.events import Draft, Json
from store.formats import anthropic, check, openai_chat, openai_responses
from store.formats.parts import Format, object_of, text_of

_WRAPPERS = {"choices": openai_chat, "output": openai_responses}


def usage(reported: Any) -> dict[str, int] | None:
    """Any provider's usage in one form, in which `input_tokens` is the whole prompt, cached or not."""
    given = object_of(reported)
    if not given:
        return None
    details = object_of(given.get("prompt_tokens_details") or given.get("input_tokens_details"))
    # Anthropic leaves cached tokens out of `input_tokens`, and its own compaction out of every total.
    iterations = given.get("iterations")
    compactions = (
        [i for i in iterations if object_of(i).get("type") == "compaction"] if type(iterations) is list else []
    )

    def total(*keys: str) -> int:
        found = (source.get(key) for source in (given, details, *compactions) for key in keys)
        return sum(count for count in found if type(count) is int and count > 0)

    read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
    return {
        "input_tokens": total("input_tokens", "prompt_tokens") + read + written,
        "output_tokens": total("output_tokens", "completion_tokens"),
        "cache_read_tokens": read + total("cached_tokens", "cache_read_tokens"),
        "cache_write_tokens": written + total("cache_write_tokens"),
    }


def facts(model: Any, reported: Any, stop: Any = None) -> Json:
    """What an event records about the call that produced it."""
    found = {"model": text_of(model), "usage": usage(reported), "stop_reason": text_of(stop)}
    return {key: value for key, value in found.items() if value}


def drafts(given: Any, format: Format) -> list[Draft]:
    """Checked copies of what a caller appends: a message, an SDK's reply object, or a list of either."""
    if not isinstance(given, (list, tuple)):
        return _drafts(given, format, "message")
    return [draft for n, item in enumerate(given) for draft in _drafts(item, format, f"messages[{n}]")]


def _drafts(given: Any, format: Format, what: str) -> list[Draft]:
    if not isinstance(given, dict) and hasattr(given, "response") and hasattr(given, "close"):
        raise InputError(f"{what} is a stream. Read it to its end, and pass its final message.")
    body, value = jsontext.freeze(given, what)
    if type(value) is dict and "role" not in value and "type" not in value:
        for key, owner in _WRAPPERS.items():
            if type(value.get(key)) is list:
                return _unwrap(value, key, owner, format, what)
    data = {}
    if type(value) is dict and "usage" in value and value.get("role") == "assistant":
        data = facts(value.get("model"), value["usage"], value.get("stop_reason"))
        if not isinstance(given, dict):
            _expect(anthropic, format, what)
            body, value = jsontext.freeze({"role": "assistant", "content": value.get("content")}, what)
    check(value, format, what)
    return [Draft("message", data, format.role(value), format.NAME, value, body)]


def _expect(owner: Format, format: Format, what: str) -> None:
    if owner is not format:
        raise InputError(f"{what} is an {owner.NAME} reply, not an {format.NAME} one: pass format={owner.NAME!r}.")


def _unwrap(reply: Json, key: str, owner: Format, format: Format, what: str) -> list[Draft]:
    _expect(owner, format, what)
    if key == "choices":
        choice = object_of(reply[key][0] if reply[key] else None)
        messages, stop = [choice.get("message")], choice.get("finish_reason")
        calls = object_of(messages[0]).get("tool_calls")
        for call in calls if type(calls) is list else ():
            object_of(call).pop("index", None)  # left by the SDK as it assembles a stream; strict servers refuse it
    else:
        # A reply with no output was still paid for.
        messages = reply[key] or [{"role": "assistant", "content": ""}]
        stop = object_of(reply.get("incomplete_details")).get("reason")
    found = drafts(messages, format)
    found[0].data |= facts(reply.get("model"), reply.get("usage"), stop)
    if reply.get("object") == "response.compaction":
        # The compaction endpoint returns a whole new window: what precedes its opaque item belongs with it.
        for lead, draft in enumerate(found):
            draft.data |= {"lead": lead} if draft.message.get("type") == "compaction" else {"synthetic": True}
    return found
