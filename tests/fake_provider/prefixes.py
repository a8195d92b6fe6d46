"""The two things that depend on a request's prefix: signed thinking and the prompt cache.

Both chain one hash through the request, so checking every signature takes a single pass.
"""

import hashlib
from dataclasses import dataclass

import msgspec

from tests.fake_provider.anthropic_rules import THINKING, blocks_of, is_boundary
from tests.fake_provider.refusals import require

_encode = msgspec.json.Encoder(order="sorted").encode
_OURS = "fake."


def _link(*parts):
    return hashlib.sha256(_encode(parts)).hexdigest()


def _unmarked(block):
    return {key: value for key, value in block.items() if key != "cache_control"} if "cache_control" in block else block


def _root(request):
    system = [_unmarked(block) for block in blocks_of(request.get("system"))]
    return _link(system, request.get("instructions"), [_unmarked(tool) for tool in request.get("tools") or []])


@dataclass
class Position:
    """A place in an Anthropic request."""

    root: str
    prefix: str  # covers the system prompt, the tools and every earlier block except thinking
    kept: int = 0  # how many of this server's thinking blocks came earlier
    newest: str = ""  # the number of the last of them

    def advance(self, role, block):
        if is_boundary(block):
            self.prefix, self.kept, self.newest = self.root, 0, ""
        self.prefix = _link(self.prefix, role, _unmarked(block))

    def sign(self, number, thinking):
        return f"{_OURS}{number}.{self.newest}.{_link(self.prefix, thinking)}"


class Thinking:
    """Binds thinking to its prefix. Signatures from elsewhere, as in recorded transcripts, pass unchecked."""

    def __init__(self):
        # By prefix. A fork or a retry may send one prefix in several ways, and any of them may be continued.
        self._most_kept = {}
        self._always_thought = {}
        self._paused = set()

    def check(self, request):
        """Refuse what is unsigned, moved, left out of the middle or restored; return the end of the request."""
        root = _root(request)
        at = Position(root, root)
        for n, message in enumerate(request["messages"]):
            blocks = blocks_of(message["content"])
            for block in blocks:
                if block["type"] in THINKING:
                    self._check_block(at, block, n)
                    continue
                if message["role"] == "assistant" and block is blocks[0]:
                    self._check_reply_without_thinking(at, n)
                at.advance(message["role"], block)
        if request["messages"][-1]["role"] == "assistant":
            require(at.prefix in self._paused, "no prefill: the conversation must end with a user message")
        return at

    def answer(self, at, reply, number, blocks):
        """The reply's content: its own blocks, its signed thinking, then `blocks`."""
        self._most_kept[at.prefix] = max(at.kept, self._most_kept.get(at.prefix, 0))
        thinks_first = reply.thinking is not None and not reply.blocks
        self._always_thought[at.prefix] = thinks_first and self._always_thought.get(at.prefix, True)
        content = list(reply.blocks)
        for block in content:
            if block["type"] not in THINKING:
                at.advance("assistant", block)
        if reply.thinking is not None:
            signature = at.sign(number, reply.thinking)
            content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
        if reply.stop == "pause_turn":
            for block in blocks:
                at.advance("assistant", block)
            self._paused.add(at.prefix)
        return content + blocks

    def _check_block(self, at, block, n):
        signature = block.get("signature" if block["type"] == "thinking" else "data")
        require(signature, f"messages.{n}: thinking has no signature")
        if not signature.startswith(_OURS):
            return
        _, number, previous, digest = signature.split(".")
        bound = digest == _link(at.prefix, block["thinking"])
        require(bound, f"messages.{n}: this thinking block is bound to a different conversation")
        self._check_none_restored(at, n)
        require(at.newest in ("", previous), f"messages.{n}: there is a gap in the thinking before this block")
        at.kept, at.newest = at.kept + 1, number

    def _check_reply_without_thinking(self, at, n):
        self._check_none_restored(at, n)
        left_out = at.kept and self._always_thought.get(at.prefix)
        require(not left_out, f"messages.{n}: a gap in the thinking: only the oldest blocks may be left out")

    def _check_none_restored(self, at, n):
        restored = at.kept > self._most_kept.get(at.prefix, at.kept)
        require(not restored, f"messages.{n}: thinking was restored that had been left out when this was answered")


class Cache:
    """Remembers every prefix, in whole messages, of the requests it is shown."""

    def __init__(self, measure):
        self._measure = measure
        self._tokens = {}  # None until a prefix's size is needed

    def read(self, request, key, tokens):
        """The tokens in the longest prefix seen before. `key` names the request's list of messages."""
        links = [_root(request)]
        for message in request[key]:
            if isinstance(content := message.get("content"), str | list):
                message = {**message, "content": [_unmarked(block) for block in blocks_of(content)]}
            links.append(_link(links[-1], message))
        known = next((n for n, link in enumerate(links) if link not in self._tokens), len(links))
        self._tokens.update(dict.fromkeys(links[known:]))
        self._tokens[links[-1]] = tokens
        if known == 0 or (known == 1 and links[0] == _root({})):
            return 0
        if self._tokens[links[known - 1]] is None:
            self._tokens[links[known - 1]] = self._measure({**request, key: request[key][: known - 1]})
        return min(tokens, self._tokens[links[known - 1]])
