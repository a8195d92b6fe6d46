"""Removes a string from an event's content, and leaves the message one that a provider accepts."""

import re
from collections.abc import Callable
from typing import Any

from store import jsontext
from store.errors import InputError
from store.events import Event, Json

#: Values that belong to a format, or to us, and not to the user.
_FIXED = frozenset({"role", "type", "status", "media_type", "format", "detail", "phase", "required", "ttl", "usage"})
_OPAQUE = frozenset({"signature", "encrypted_content", "file_data"})
#: Values whose alphabet providers restrict. A call and its result get the same replacement, so they still pair.
_NAMES = frozenset({"id", "call_id", "tool_use_id", "tool_call_id", "name", "url", "image_url", "file_url"})
#: Where an event's data holds content.
_CONTENT = ("system", "tools", "outputs", "order", "prose", "ledger", "native", "instructions", "reason", "note")
_ESCAPES = {"\n": "n", "\t": "t", "\r": "r", "\b": "b", "\f": "f", '"': '"', "/": "/", "\\": "\\"}
_FRAGMENT = 6
#: Kinds of event whose text we made out of other events.
DERIVED = ("summary", "trim", "prune")

Replace = Callable[[str, str], str]


def _spellings(character: str) -> str:
    """One character as itself, or escaped as it would be in JSON inside JSON, to any depth."""
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escaped = "".join(rf"\\{{1,8}}u(?i:{unit})" for unit in units)
    short = rf"\\{{1,8}}{re.escape(_ESCAPES[character])}|" if character in _ESCAPES else ""
    return f"(?:{escaped}|{short}{re.escape(character)})"


class Secret:
    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or not text.strip() or len(text) > 20_000:
            raise InputError("the text to redact must be a string that is not blank, of 20,000 characters at most.")
        self.text = text
        self._pattern = re.compile("".join(map(_spellings, text)))
        self._plain = max(re.findall(r"[A-Za-z0-9_ .:@-]+", text), key=len, default="")
        self._mark, self._name = ("[redacted]", "redacted") if text not in "[redacted]" else ("***", "___")
        flat = " ".join(text.split())
        self._grams = {s[n : n + _FRAGMENT] for s in (text, flat) for n in range(len(s) - _FRAGMENT + 1)}

    def may_be_in(self, stored: str | None) -> bool:
        """A quick look at stored JSON, which is wrong only by saying yes."""
        return stored is not None and (self._plain in stored or "\\\\u" in stored)

    def whole(self, text: str, mark: str) -> str:
        if self._plain not in text and "\\u" not in text:
            return text
        text = self._pattern.sub(mark, text)
        # The mark and its neighbours may spell the secret anew.
        while self.text in text:
            text = text.replace(self.text, "")
        return text

    def at_cuts(self, text: str, mark: str, least: int = 8) -> str:
        """Also the start of the secret before an ellipsis, and its end after one: what shortening leaves."""
        pieces = self.whole(text, mark).split("…")
        for n, piece in enumerate(pieces if len(pieces) > 1 else ()):
            lengths = range(min(len(self.text), len(piece)), least - 1, -1)
            if n + 1 < len(pieces) and (length := next((k for k in lengths if piece.endswith(self.text[:k])), 0)):
                piece = piece[:-length] + mark
            if n and (length := next((k for k in lengths if piece.startswith(self.text[-k:])), 0)):
                piece = mark + piece[length:]
            pieces[n] = piece
        return "…".join(pieces)

    def fragments(self, text: str, mark: str) -> str:
        """Also any run of six of its characters: text that we derived may have split it anywhere."""
        text = self.at_cuts(text, mark, 3)
        pieces: list[str] = []
        done = 0
        for n in range(len(text) - _FRAGMENT + 1):
            if text[n : n + _FRAGMENT] in self._grams:
                if n > done or not pieces:
                    pieces += [text[done:n], mark]
                done = n + _FRAGMENT
        return "".join(pieces) + text[done:]

    def event(self, event: Event, *, derived: bool) -> tuple[Any, Json]:
        """An event's message and data without the secret, and with `derived`, without what we made of it."""
        replace: Replace = self.whole
        if derived:
            replace = self.fragments if event.kind in DERIVED else self.at_cuts
        data = dict(event.data)
        for key in data.keys() & _CONTENT:
            data[key] = self._structured(data[key], key, replace)
        return self._structured(event.message, "", replace), data

    def _structured(self, value: Any, key: str, replace: Replace) -> Any:
        """Walks a message, whose keys and fixed words stay."""
        if key in ("input", "metadata") and isinstance(value, dict):
            return self.free(value, replace)
        if isinstance(value, list):
            return [self._structured(item, key, replace) for item in value]
        if isinstance(value, dict):
            encoded = value.get("type") in ("base64", "redacted_thinking") or key == "input_audio"
            ours = key in ("ledger", "outputs")
            return {
                name if ours else self._key(name): item
                if encoded and name == "data"
                else self._structured(item, name, replace)
                for name, item in value.items()
            }
        if (
            not isinstance(value, str)
            or key in _OPAQUE
            or (key in _FIXED and re.fullmatch(r"[a-z_/+-]+|\d[mh]", value))
        ):
            return value
        if key in _NAMES:
            return value if value.startswith("data:") else self.whole(value, self._name)
        if key == "arguments" and (arguments := jsontext.parsed(value)) is not None:
            cleaned = self.free(arguments, replace)
            value = value if cleaned == arguments else jsontext.dumps(cleaned).decode()
            # Two equal keys hide the first one's value from a parser, but not from a reader.
            return value if self.text not in value or self._is_word() else self.whole(value, self._mark)
        return replace(value, self._mark)

    def free(self, value: Any, replace: Replace | None = None) -> Any:
        """Walks the user's own JSON, such as a tool's arguments, in which even a number may be the secret."""
        replace = replace or self.whole
        if isinstance(value, list):
            return [self.free(item, replace) for item in value]
        if isinstance(value, dict):
            return {self._key(name): self.free(item, replace) for name, item in value.items()}
        if type(value) in (int, float) and self.text in str(value):
            value = str(value)
        return replace(value, self._mark) if isinstance(value, str) else value

    def _is_word(self) -> bool:
        return bool(re.fullmatch(r"[a-z_]+|[\W\d]", self.text))

    def _key(self, name: str) -> str:
        """A key that reads like a field's name stays. One such as an address or a token is data, used as a key."""
        return name if self.text not in name or re.fullmatch(r"[a-z_]+", name) else self.whole(name, self._name)
