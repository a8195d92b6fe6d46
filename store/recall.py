"""Tools with which an agent looks things up in its own history, including what was compacted or pruned."""

from typing import TYPE_CHECKING, Any

from store import formats, jsontext
from store.errors import InputError, NotFoundError
from store.events import Event, Json
from store.formats.parts import Part, Tool

if TYPE_CHECKING:
    from store.api.conversation import Conversation

SEARCH, READ = "search_history", "read_event"
NAMES = (SEARCH, READ)
#: The most that one call returns, so that recalling cannot flood the prompt.
HITS, PAGE = 10, 8_000


def _schema(required: str, **properties: tuple[str, str]) -> Json:
    described = {name: {"type": type, "description": text} for name, (type, text) in properties.items()}
    return {"type": "object", "properties": described, "required": [required]}


_TOOLS = (
    Tool(
        SEARCH,
        "Search the whole history of this conversation, including the parts that were summarised or cleared. "
        f"Returns up to {HITS} snippets, newest first, each with an event id for {READ}.",
        _schema(
            "query",
            query=("string", "Exact text to find, in any case. A name or a few words works best."),
            before=("integer", "Only look at events before this id, to see older matches."),
        ),
    ),
    Tool(
        READ,
        "Read an earlier message or tool output of this conversation in full, by its event id. "
        "Summaries and the placeholders of cleared outputs give these ids.",
        _schema(
            "event_id",
            event_id=("integer", "The event to read."),
            offset=("integer", "Where to start, in characters, to go on with a long one."),
        ),
    ),
)


def tools(format: str = formats.DEFAULT) -> list[Json]:
    """The two definitions, to add to your own."""
    return jsontext.plain([formats.named(format).write_tool(tool) for tool in _TOOLS], "tools")  # type: ignore[no-any-return]


def run(chat: "Conversation", name: str, arguments: Json | str) -> str:
    """The output for one call. A mistake in the arguments is explained to the model, not raised."""
    if name not in NAMES:
        raise InputError(f"{name!r} is not a recall tool. They are {SEARCH} and {READ}.")
    given = jsontext.parsed(arguments) if isinstance(arguments, str) else arguments
    try:
        if not isinstance(given, dict):
            raise InputError("the arguments must be a JSON object.")
        if name == SEARCH:
            output = _search(chat, given.get("query"), _number(given, "before", 2**61))
        else:
            output = _read(chat, _number(given, "event_id", None), _number(given, "offset", 0))
    except (InputError, NotFoundError) as error:
        output = f"Error: {error}"
    return jsontext.sendable(output)


def _number(given: Json, name: str, default: int | None) -> int:
    value = default if given.get(name) is None else given[name]
    if isinstance(value, str) and value.lstrip("#").isdecimal() and len(value) < 19:
        value = int(value.lstrip("#"))
    if type(value) is not int or not 0 <= value < 2**62:
        raise InputError(f"{name} must be a whole number.")
    return value


def _event(chat: "Conversation", id: int) -> Event | None:
    event = next(chat.history(id - 1), None) if id else None
    return event if event and event.id == id and event.message is not None else None


def _parts(event: Event) -> list[Part]:
    return [Part("text", event.message["content"])] if event.summary else formats.parts_of(event.message, event.format)


def _speaker(event: Event) -> str:
    if event.summary:
        return "summary"
    return "tool output" if any(part.kind == "result" for part in _parts(event)) else event.role or ""


def _is_recall(event: Event) -> bool:
    """Earlier searches quote the query, and would crowd out what they were looking for."""
    return any(
        part.name in NAMES if part.kind == "call" else part.kind == "result" and part.text.startswith("[Recalled")
        for part in _parts(event)
    )


def _search(chat: "Conversation", query: Any, before: int) -> str:
    if not isinstance(query, str) or not query.strip() or len(query) > 500:
        raise InputError("query must be some text, of 500 characters at most.")
    lines: list[str] = []
    summaries: list[str] = []
    while hits := chat.search(query, limit=2 * HITS, before=before):
        for hit in hits:
            if (event := _event(chat, hit.event_id)) and not _is_recall(event):
                if len(lines) == HITS and not event.summary:
                    return "\n".join(
                        ["[Recalled matches]", *lines, f"There are more: search again with before={before}."]
                    )
                line = f"event {hit.event_id} ({_speaker(event)}): {' '.join(hit.snippet.split())}"
                # Each summary repeats the last one's words, so they would crowd out the message that they quote.
                (summaries if event.summary else lines).append(line)
            before = hit.event_id
    return "\n".join(
        ["[Recalled matches]", *(lines or summaries[:1] or ["None. Try fewer words: the match is exact."])]
    )


def _read(chat: "Conversation", id: int, offset: int) -> str:
    event = _event(chat, id)
    if event is None:
        raise NotFoundError(f"this conversation has no message at event {id}.")
    text = "\n".join(filter(None, map(_told, _parts(event))))
    end = min(len(text), offset + PAGE)
    if offset and offset >= end:
        raise InputError(f"event {id} has only {len(text)} characters.")
    header = f"[Recalled event {id} ({_speaker(event)}), characters {offset} to {end} of {len(text)}]"
    # The marks at the cuts are also how a later redaction finds a secret that a page split.
    more = f"…\n[To go on, read it again with offset={end}.]" if end < len(text) else ""
    return f"{header}\n{'…' * (offset > 0)}{text[offset:end]}{more}"


def _told(part: Part) -> str:
    if part.kind == "call":
        return f"[Called {part.name} with {part.text}]"
    media = [f"[{item.name}]" for item in (part, *part.media) if item.kind == "media"]
    return "" if part.kind == "thinking" else "\n".join(filter(None, [part.text, *media]))
