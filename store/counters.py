"""Token counters. Each has `count_tokens(messages)` and `count_text_tokens(text)`, and takes any of the formats."""

import functools
import logging
import threading
from concurrent.futures import Future
from typing import Any, Protocol

from store import formats, jsontext
from store.errors import InputError
from store.estimate import estimate
from store.events import Json
from store.formats.media import media_tokens
from store.formats.parts import Part, text_of
from store.view.lists import as_view
from store.view.render import render

log = logging.getLogger("convstore")

_PER_MESSAGE = 4
_PER_TOOL_PART = 8
_TIMEOUT = 30  # seconds; the SDK's own is ten minutes
_SLICE = 20_000  # tiktoken panics on long runs of one character


class Counter(Protocol):
    def count_tokens(self, messages: list[Json]) -> int: ...

    def count_text_tokens(self, text: str) -> int: ...


class Estimate:
    """The default: no network and no vocabulary, and errs high."""

    def count_text_tokens(self, text: str) -> int:
        return estimate(text)

    def count_tokens(self, messages: list[Json], format: str | None = None) -> int:
        total = 0
        for message in messages:
            total += _PER_MESSAGE
            for part in formats.parts_of(message, format):
                total += self._part(part)
            if thought := message.get("reasoning_content"):
                total += self.count_text_tokens(text_of(thought))
        return total

    def _part(self, part: Part) -> int:
        if part.kind == "media":
            return media_tokens(part)
        tokens = self.count_text_tokens(part.text)
        if part.kind in ("call", "result"):
            return tokens + _PER_TOOL_PART + len(part.name) // 3 + sum(map(media_tokens, part.media))
        # Thinking and server results come back mostly encrypted, and the provider counts what is inside.
        return tokens if part.kind == "text" else max(tokens, len(jsontext.dumps(part.raw)) // 5)


class Tiktoken(Estimate):
    """OpenAI's tokenizer. Falls back to the estimate, with one warning, if its vocabulary cannot be had in time."""

    def __init__(self, encoding: str = "o200k_base", timeout: float = 10) -> None:
        self.encoding, self.timeout = encoding, timeout
        self._lock = threading.Lock()

    @functools.cached_property
    def _vocabulary(self) -> Any:
        loaded: Future[Any] = Future()

        def load() -> None:
            try:
                import tiktoken

                loaded.set_result(tiktoken.get_encoding(self.encoding))
            except Exception as error:
                loaded.set_exception(error)

        # tiktoken downloads with no timeout, so it gets a thread that can be left behind.
        threading.Thread(target=load, daemon=True).start()
        try:
            return loaded.result(self.timeout)
        except Exception as error:
            log.warning(
                "tiktoken's %s is unavailable (%s); estimating tokens instead", self.encoding, type(error).__name__
            )
            return None

    def count_tokens(self, messages: list[Json], format: str | None = None) -> int:
        # Exact text counts have no slack for the line break that a chat template puts between messages.
        with self._lock:
            breaks = 0 if self._vocabulary is None else len(messages)
        return super().count_tokens(messages, format) + breaks

    def count_text_tokens(self, text: str) -> int:
        with self._lock:
            vocabulary = self._vocabulary
        if vocabulary is None:
            return estimate(text)
        return sum(len(vocabulary.encode_ordinary(text[n : n + _SLICE])) for n in range(0, len(text), _SLICE))


class AnthropicCounter:
    """Anthropic's count_tokens endpoint. If a request fails, that count is estimated."""

    #: Each count is a request, so the store asks once for a whole prompt and plans with the estimate.
    remote = True

    def __init__(self, model: str = "claude-haiku-5-5", client: Any = None) -> None:
        if hasattr(client, "__aenter__") and not hasattr(client, "__enter__"):
            raise InputError("AnthropicCounter needs a synchronous client. AsyncStore calls it on a worker thread.")
        self.model, self._client = model, client
        self._text = functools.lru_cache(16)(lambda text: self.count_tokens([{"role": "user", "content": text}]))

    def count_text_tokens(self, text: str) -> int:
        return self._text(text)

    def count_tokens(self, messages: list[Json]) -> int:
        import anthropic

        view = as_view(jsontext.loads_sendable(jsontext.dumps(messages)))
        view.rewritten = view.head  # thinking is bound to a system prompt and tools that are not sent here
        request = render(view, formats.anthropic).request(view, copied=False)
        if request["messages"]:
            try:
                self._client = self._client or anthropic.Anthropic(timeout=_TIMEOUT)
                return int(self._client.messages.count_tokens(model=self.model, **request).input_tokens)
            except (anthropic.AnthropicError, TypeError) as error:  # a missing key is a TypeError
                log.warning("Anthropic's count_tokens failed (%s); estimating instead", type(error).__name__)
        return ESTIMATE.count_tokens(messages)


ESTIMATE = Estimate()
NAMED: dict[str, Counter] = {"estimate": ESTIMATE, "tiktoken": Tiktoken(), "anthropic": AnthropicCounter()}


def for_planning(counter: Counter) -> Counter:
    """The counter to ask about single messages: this one, unless each count is a request."""
    return ESTIMATE if getattr(counter, "remote", False) else counter


def resolve(counter: str | Counter) -> Counter:
    if isinstance(counter, str) and counter in NAMED:
        return NAMED[counter]
    if isinstance(counter, str) or not (hasattr(counter, "count_tokens") and hasattr(counter, "count_text_tokens")):
        raise InputError(
            f"counter must be one of {', '.join(NAMED)}, or have count_tokens and count_text_tokens; not {counter!r}."
        )
    return counter
