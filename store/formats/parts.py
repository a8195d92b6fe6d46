"""The neutral form through which one provider's messages become another's."""

from typing import Any, Literal, Protocol

from msgspec import Struct

from store.events import Json

Kind = Literal["text", "media", "call", "result", "thinking", "other"]


class Part(Struct, frozen=True, gc=False):
    kind: Kind
    #: The words; a call's arguments; a result's output; whatever is readable of anything else.
    text: str = ""
    #: Pairs a call with its result. Server-side calls and results, which are "other", have one too.
    id: str = ""
    #: A call's tool. For media, "image", "file" or "audio". For "other", the provider's name for the type.
    #: For text, the type of server-side result that it cites.
    name: str = ""
    #: Where media is: a link or a data URL. Empty for a file that only its own provider can open.
    url: str = ""
    error: bool = False
    #: The call goes on after this part: a result that says "running", or the start of a server-side call.
    running: bool = False
    #: Media inside a result.
    media: tuple["Part", ...] = ()
    #: The provider's own form, which its writer uses in preference.
    raw: Any = None
    #: A result whose `text` has replaced what `raw` holds.
    edited: bool = False
    #: For a server-side call or result that the provider insists on pairing: the field of `raw` that holds `id`.
    link: str = ""
    #: A result of a fixed shape, which cannot hold a placeholder, or a call that takes one.
    rigid: bool = False
    #: An empty result in the provider's form, for a call that takes another kind than the usual one.
    answer: Any = None


class Tool(Struct, frozen=True):
    name: str
    description: str | None
    schema: Json
    strict: bool | None = None


#: What a glance at a message tells: its call ids, the ids it answers, and these flags.
Outline = tuple[tuple[str, ...], tuple[str, ...], int]
UNTIDY = 1  # it may need repair, so it cannot be sent without a closer look
BOUND = 2  # some of it is valid only after the prefix it was written for: thinking, citations
UNFINISHED = 4  # more of the same reply may follow in the next event
BOUNDARY = 8  # the provider's own compaction
SERVER = 16  # tools ran on the provider's side, so the reported usage adds up several requests

PLAIN: Outline = ((), (), 0)
SYSTEM_ROLES = ("system", "developer")
WEB = ("https://", "http://")
#: The one type of file that every provider reads.
PDF = "application/pdf"


class Format(Protocol):
    """What each provider's module offers."""

    NAME: str
    #: The request parameter that holds the messages.
    KEY: str
    #: Whether a call id may appear only once in a request.
    UNIQUE_IDS: bool
    #: Whether a reply must be one message, however many events it was recorded in.
    WHOLE_REPLIES: bool
    #: Whether system messages belong in a request parameter rather than among the messages.
    SEPARATE_SYSTEM: bool

    def problem(self, message: Json) -> str | None:
        """Why this is not one of the format's messages. Everything below may rely on there being no problem."""

    def role(self, message: Json) -> str: ...

    def outline(self, message: Json) -> Outline: ...

    def parts(self, message: Json) -> list[Part]: ...

    def legal_id(self, id: str, /) -> Any: ...

    def write(self, role: str, parts: list[Part], original: Json | None, stale: bool) -> list[Json]:
        """Messages holding `parts`. `original` is the message they came from, if that was in this format."""

    def read_tool(self, tool: Json) -> Tool | None: ...

    def write_tool(self, tool: Tool) -> Json: ...

    def request(self, system: Any, tools: list[Json] | None, messages: list[Json], cache: bool) -> Json:
        """`system` is text, or a list of text blocks."""


def blank(text: str) -> bool:
    return not text or text.isspace()


def joined(parts: list[Part]) -> str:
    return "\n\n".join(part.text for part in parts if part.kind == "text")


def split_data_url(url: str) -> tuple[str, str] | None:
    """The media type and base64 of a data URL."""
    header, found, data = url.partition(";base64,")
    return (header[5:].split(";")[0], data) if found and url.startswith("data:") else None


def is_pdf(media: Part) -> bool:
    return media.name == "file" and media.url.startswith(f"data:{PDF};")


def omitted(media: Part) -> str:
    return f"[{media.name} left out: this provider cannot read it]"


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else ""


def object_of(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def free_text_tool(tool: Json) -> Tool:
    """One of OpenAI's custom tools, whose input is any text, as a function of that text."""
    schema = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
    return Tool(tool["name"], tool.get("description"), schema)


def blocks_problem(blocks: Any, foreign: frozenset[str], place: str = "content") -> str | None:
    """Checks content that is text or a list of typed blocks. Unknown types pass, since providers keep adding them."""
    if type(blocks) is str:
        return None
    if type(blocks) is not list:
        return f"{place} must be text or a list of blocks"
    for n, block in enumerate(blocks):
        kind = block.get("type") if type(block) is dict else None
        if type(kind) is not str:
            return f"{place}[{n}] must be an object with a type"
        if kind in foreign:
            return f"{place}[{n}] has the type {kind!r}"
        if kind in ("text", "input_text", "output_text") and type(block.get("text")) is not str:
            return f"{place}[{n}] has no text"
    return None
