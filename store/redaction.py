"""Removes a string from an event's content, and leaves the message one that a provider accepts."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from store import jsontext
from store.errors import InputError
from store.events import Event, Json

#: Kinds of event whose text we made out of other events.
DERIVED = ("summary", "trim", "prune")
#: Where an event's data holds our own bookkeeping. Anything else there is taken for content.
_OURS = frozenset({"prompt", "events", "usage", "model", "stop_reason", "format", "trigger", "summarizer", "what"})
#: Values that belong to a format, and not to the user, if they look the part.
_FIXED = frozenset({"role", "type", "status", "media_type", "format", "detail", "phase", "ttl", "effort"})
_FIXED_WORD = re.compile(r"[a-z][a-z_/+.-]*\d*|\d[mh]")
_FIELD = re.compile(r"\$?[a-z_]+(?:[A-Z][a-z]+)*")
#: Encoded values. A secret shorter than `_NO_ACCIDENT` may turn up in them by chance.
_OPAQUE = frozenset({"signature", "encrypted_content", "file_data"})
_NO_ACCIDENT = 12
#: Values whose alphabet providers restrict. A call and its result get the same replacement, so they still pair.
_NAMES = frozenset({"id", "call_id", "tool_use_id", "tool_call_id", "name"})
_LONGEST_NAME = 64
#: Where a tool's schema holds the user's own values.
_SAMPLES = frozenset({"default", "const", "enum", "examples", "input_examples"})
#: For each type of media block, the type of a text block in the same format.
_MEDIA = dict.fromkeys(("image", "document", "image_url", "file", "input_audio"), "text") | dict.fromkeys(
    ("input_image", "input_file"), "input_text"
)
_ESCAPES = {"\n": "n", "\t": "t", "\r": "r", "\b": "b", "\f": "f", '"': '"', "'": "'", "/": "/"}
_FRAGMENT = 6

Replace = Callable[[str], str]


def _spellings(character: str) -> str:
    """One character as itself, escaped as in JSON (inside JSON, four deep), or as in a URL."""
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    ways = [re.escape(character), "".join(rf"\\{{1,8}}u(?i:{unit})" for unit in units)]
    if character in _ESCAPES:
        ways.append(rf"\\{{1,15}}{re.escape(_ESCAPES[character])}")
    if not (character.isascii() and character.isalnum()):
        ways.append("".join(f"%(?i:{byte:02x})" for byte in character.encode(errors="surrogatepass")))
    return f"(?:{'|'.join(ways + [re.escape('+')] * (character == ' '))})"


def _pattern(text: str) -> re.Pattern[str]:
    pieces = []
    for character, same in groupby(text):
        count = len(list(same))
        if character == "\\":
            # Taken one by one, a run of them could be split in exponentially many ways.
            pieces.append(rf"(?:\\{{{count},{16 * count}}}|(?:%5[cC]|\\+u005[cC]){{{count}}})")
        else:
            pieces.append(_spellings(character) * count)
    return re.compile("".join(pieces))


class Secret:
    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or not text.strip() or len(text) > 20_000:
            raise InputError("the text to redact must be a string that is not blank, of 20,000 characters at most.")
        # A line end that was copied along must not hide the places where the secret has none.
        self.text = text = text.strip()
        self._pattern = _pattern(text)
        self._plain = max(re.findall(r"[A-Za-z0-9]+", text), key=len, default="")
        self._mark, self._name = ("[redacted]", "redacted") if text not in "[redacted]" else ("***", "___")
        # Summaries put text on one line, quote JSON as it stands, and list the names in it one by one.
        self._forms = {text, " ".join(text.split()), json.dumps(text)[1:-1], jsontext.dumps(text).decode()[1:-1]}
        self._width = min(_FRAGMENT, *map(len, self._forms))
        self._grams = {s[n : n + self._width] for s in self._forms for n in range(len(s) - self._width + 1)}
        self._words = {word for form in self._forms for word in re.findall(r"[\w-]{4,}", form, re.ASCII)}

    def may_be_in(self, text: str | None) -> bool:
        """A quick look at text or stored JSON, which is wrong only by saying yes."""
        return text is not None and (self._plain in text or "\\u00" in text)

    def whole(self, text: str, mark: str | None = None) -> str:
        if not self.may_be_in(text):
            return text
        text = self._pattern.sub(mark or self._mark, text)
        # The mark and its neighbours may spell the secret anew.
        while self.text in text:
            text = text.replace(self.text, "")
        return text

    def at_cuts(self, text: str) -> str:
        """Also the start of the secret before an ellipsis, and its end after one: what a snippet leaves."""
        text = self.whole(text)
        return self._blanked(text, list(self._cuts(text, 8)))

    def fragments(self, text: str, harmless: Callable[[str], bool] = lambda _: False) -> str:
        """Also its words and any run of six of its characters: text that we derived may have split it anywhere."""
        text, width = self.whole(text), self._width
        spans = [(n, n + width) for n in range(len(text) - width + 1) if text[n : n + width] in self._grams]
        spans += [word.span() for word in re.finditer(r"[\w-]{4,}", text, re.ASCII) if word[0] in self._words]
        runs = _merged([*spans, *self._cuts(text, 3)])
        return self._blanked(text, [(start, end) for start, end in runs if not harmless(text[start:end].strip())])

    def _cuts(self, text: str, least: int) -> Iterator[tuple[int, int]]:
        for cut in re.finditer("…", text):
            for form in self._forms:
                for length in range(least, len(form) + 1):
                    if text.endswith(form[:length], 0, cut.start()):
                        yield cut.start() - length, cut.start()
                    if text.startswith(form[-length:], cut.end()):
                        yield cut.end(), cut.end() + length

    def _blanked(self, text: str, spans: list[tuple[int, int]]) -> str:
        pieces, done = [], 0
        for start, end in _merged(spans):
            found = text[start:end]
            pieces += [text[done:start], found.replace(found.strip(), self._mark) if found.strip() else found]
            done = end
        return "".join(pieces) + text[done:]

    def event(self, event: Event, replace: Replace) -> tuple[Any, Json]:
        """An event's message and data, with `replace` applied to their text."""
        data = {key: item if key in _OURS else self._walk(item, key, replace) for key, item in event.data.items()}
        return self._walk(event.message, "", replace, numbers=len(self.text) >= _FRAGMENT), data

    def _walk(self, value: Any, key: str, replace: Replace, *, numbers: bool = False) -> Any:
        """Walks a message, whose keys and fixed words stay."""
        if isinstance(value, list):
            return [self._walk(item, key, replace, numbers=numbers) for item in value]
        if isinstance(value, dict):
            return self._object(value, key, replace, numbers)
        if isinstance(value, str):
            return self._string(value, key, replace)
        return self.free(value, replace) if numbers else value

    def _object(self, value: Json, key: str, replace: Replace, numbers: bool) -> Json:
        kind, cleaned = str(value.get("type")), {}
        for name, item in value.items():
            if key == "properties":  # a schema's own names, which mean nothing to us
                cleaned[name] = self._walk(item, "", replace)
            elif name in _SAMPLES or name == "metadata" or (name == "input" and not isinstance(item, str)):
                cleaned[name] = self.free(item, replace)
            elif name == "name" and key == "tools" and re.search(r"_\d{8}$", kind):
                cleaned[name] = item  # the provider fixes the names of its own tools
            elif name == "data" and (kind in ("base64", "redacted_thinking") or key == "input_audio"):
                cleaned[name] = self._walk(item, "file_data", replace)
            else:
                cleaned[name] = self._walk(item, name, replace, numbers=numbers)
        # A provider refuses the whole prompt if it cannot fetch a link or decode an image.
        if kind in _MEDIA and key in ("content", "output") and _sources(cleaned) != _sources(value):
            return {"type": _MEDIA[kind], "text": self._mark}
        return self._rekeyed(cleaned)

    def _string(self, value: str, key: str, replace: Replace) -> str:
        if key in _FIXED and _FIXED_WORD.fullmatch(value):
            return value
        if key in _OPAQUE or (key.endswith("url") and re.match(r"data:[^,]*;base64,", value)):
            return value if len(self.text) < _NO_ACCIDENT else self.whole(value)
        if key == "required":
            return self._key(value)
        if key in _NAMES:
            return self.whole(value, self._name)[: _LONGEST_NAME if len(value) <= _LONGEST_NAME else None]
        if key == "arguments" and (arguments := jsontext.parsed(value)) is not None:
            cleaned = self.free(arguments, replace)
            value = value if cleaned == arguments else jsontext.dumps(cleaned).decode()
            # What is left is in a key, spans several values, or hides from the parser behind a repeated key.
            structural = re.fullmatch(r"[A-Za-z_]+|\W+", self.text) and self.text in jsontext.dumps(cleaned).decode()
            return value if structural or self.text not in value else self.whole(value)
        return replace(value)

    def free(self, value: Any, replace: Replace) -> Any:
        """Walks the user's own JSON, such as a tool's arguments, in which even a number may be the secret."""
        if isinstance(value, list):
            return [self.free(item, replace) for item in value]
        if isinstance(value, dict):
            return self._rekeyed({name: self.free(item, replace) for name, item in value.items()})
        if type(value) in (int, float) and self.text in str(value):
            value = str(value)
        return replace(value) if isinstance(value, str) else value

    def _key(self, name: str) -> str:
        """A key that reads like a field's name stays. One such as an address or a token is data, used as a key."""
        return name if _FIELD.fullmatch(name) else self.whole(name, self._name)

    def _rekeyed(self, value: Json) -> Json:
        cleaned: Json = {}
        for name, item in value.items():
            key = self._key(name)
            while key != name and (key in value or key in cleaned):
                key += "_"
            cleaned[key] = item
        return cleaned


def _sources(block: Json) -> list[Any]:
    """What a provider fetches or decodes of a media block."""
    keys = ("url", "image_url", "file_url", "file_id", "file_data", "data")
    places = (block, block.get("source"), block.get(block["type"]))
    return [p.get(key) for p in places if isinstance(p, dict) and p.get("type") != "text" for key in keys]


def _merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
