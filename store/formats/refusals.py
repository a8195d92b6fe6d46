"""Recognises the refusals that a smaller or plainer prompt can cure."""

import re
from dataclasses import dataclass

# Throttling also says "too many tokens", so that is not here.
_OVERFLOW = re.compile(
    r"prompt is too long|input is too long|context_length_exceeded|maximum context length|exceed_context_size_error"
    r"|exceeds the available context size|exceeds the context window|exceed context limit"
    r"|longer than the maximum model length",
    re.IGNORECASE,
)
_TOO_LARGE = re.compile(r"too (?:many|much) (?:images|media)|image[^.]{0,60} exceeds?", re.IGNORECASE)
_MOST_MEDIA = re.compile(r"too (?:many|much) (?:images|media)[^>]{0,80}> (\d+)", re.IGNORECASE)
_LIMIT = re.compile(r"> (\d+)|(?:context|model) length (?:is|of) (\d+)|n_ctx\W+(\d+)|limit of (\d+) tokens")
_SENT = re.compile(
    r"(\d+) (?:tokens >|\+ \d+ >)|resulted in (\d+) tokens|(\d+) in the messages|(\d+) input tokens"
    r"|n_prompt_tokens\W+(\d+)"
)


@dataclass(frozen=True)
class Overflow:
    #: The provider's own figures, where it gave them: in tokens, or for `media` in pieces.
    limit: int | None = None
    sent: int | None = None
    #: Too many bytes or images, rather than too many tokens.
    media: bool = False
    #: The request as a whole had too many bytes.
    bytes: bool = False


def _text(error: BaseException) -> str:
    return " ".join(map(str, (error, *(getattr(error, name, "") for name in ("code", "type", "body")))))


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(found[found.lastindex or 0]) or None if found else None


def overflow(error: BaseException) -> Overflow | None:
    status, text = getattr(error, "status_code", None), _text(error)
    if status == 429:
        return None
    if _OVERFLOW.search(text):
        return Overflow(_number(_LIMIT, text), _number(_SENT, text))
    too_long = status == 413 or "request_too_large" in text
    if too_long or (status == 400 and _TOO_LARGE.search(text)):
        return Overflow(_number(_MOST_MEDIA, text), media=True, bytes=too_long)
    return None


def stale_thinking(error: BaseException) -> bool:
    return "bound to a different conversation" in _text(error)
