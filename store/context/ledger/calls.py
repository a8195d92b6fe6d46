"""Reading a tool call and its result, without knowing the tool."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from store.context.ledger import names
from store.context.ledger.text import sample, shorten

_COMMAND_KEYS = ("command", "cmd")
_SUBJECT_LENGTH = 80
_ENTER_FOLDER = re.compile(r"\A\s*cd\s+\S+\s*(?:&&|;)\s*")
_AFTER_AIM = re.compile(r"\||\d?>|, ")
_EXIT_CODE = re.compile(r"\bexit(?:ed)?(?: with)?[ _](?:code|status)\W{1,3}(\d+)", re.IGNORECASE)
_COMPLAINT = re.compile(
    r"^\W{0,4}(?:(?:error|fatal|panic|exception)\b\"?(?::(?! *(?:null|false|\"\"))|\[| \w)|[\w.]+(?:error|exception):"
    r"|(?-i:FAIL(?:ED)?\b)|错误|失败)|: (?:error\b|command not found|no such file|permission denied)"
    r"|\b[1-9]\d{0,5} failed\b",
    re.IGNORECASE,
)


class Call(NamedTuple):
    text: str  # its arguments, without JSON's escapes
    subject: str  # what it acts on, briefly: a command, a path, or else the arguments
    file: str  # the file it acts on, if there is one


def read_call(arguments: str) -> Call:
    try:
        parsed = json.loads(arguments)
        text = "\n".join(_values(parsed))
    except (ValueError, RecursionError):
        parsed, text = None, arguments
    if not isinstance(parsed, dict):
        return Call(text, shorten(text, _SUBJECT_LENGTH), "")
    for key in _COMMAND_KEYS:
        if command := " ".join(_values(parsed.get(key))):
            subject = shorten(_ENTER_FOLDER.sub("", command), _SUBJECT_LENGTH)
            return Call(text, subject, next(filter(names.is_file, names.find(subject)), ""))
    for value in parsed.values():
        if isinstance(value, str) and len(value) <= names.LONGEST and value.split() == [value] and names.is_file(value):
            return Call(text, value, value)
    pairs = (f"{key}={' '.join(_values(value))}" for key, value in parsed.items())
    return Call(text, shorten(", ".join(pairs), _SUBJECT_LENGTH), "")


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None:
        yield str(value)


def aim(subject: str) -> str:
    """What stays the same when a call is tried again: a command up to its first pipe, or the first argument."""
    return _AFTER_AIM.split(subject, 1)[0].strip()


def complaint(output: str, *, flagged: bool) -> str | None:
    """The line that says what went wrong, or None if the call seems to have worked.

    OpenAI's formats have no error flag, so the output is read too: only its edges, since a file or a search
    result may mention errors anywhere.
    """
    lines = [line for line in sample(output, 4000).splitlines() if line.strip()]
    edges = lines[:1] + lines[-2:]
    exited = _EXIT_CODE.search("\n".join(lines[:4] + edges))
    if not flagged and not (exited[1].strip("0") if exited else any(map(_COMPLAINT.search, edges))):
        return None
    if found := list(filter(_COMPLAINT.search, lines)):
        # The first complaint is usually the cause, unless it is one bare word.
        return shorten(next((line for line in found if " " in line.strip()), found[0]), 120)
    # A search that finds nothing exits with 1, and complains of nothing.
    if not flagged and exited and exited[1] == "1":
        return None
    return shorten(" ".join(lines[-2:]), 120)
