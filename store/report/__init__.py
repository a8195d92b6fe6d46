"""One self-contained HTML page that shows what a conversation's prompts held, what they lost, and what that cost."""

import base64
import hashlib
import json
from importlib import resources
from string import Template
from typing import TextIO

from store.api.conversation import Conversation
from store.report.data import gather

__all__ = ["write"]

#: They share one scope, in this order.
_SCRIPTS = ("dom", "model", "words", "chart", "rows", "panes", "overview", "main")


def write(chat: Conversation, file: TextIO) -> None:
    """Writes the page, all in ASCII. If the conversation cannot be read, nothing is written."""
    # Without "<", no text can close the element that holds it. The page puts text only into text nodes.
    data = json.dumps(gather(chat), separators=(",", ":")).replace("<", "\\u003c")
    style, script = _asset("page.css"), "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    file.write(Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data))


def _asset(name: str) -> str:
    return (resources.files(__name__) / "assets" / name).read_text("ascii")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
