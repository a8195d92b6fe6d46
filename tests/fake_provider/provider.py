"""The fake provider: checks each request, asks the script, and keeps a record."""

import contextlib
import itertools
import math
import re
import threading

import msgspec

from tests import shared
from tests.fake_provider import anthropic_rules, loopback, openai_rules, replies
from tests.fake_provider.prefixes import Cache, Thinking
from tests.fake_provider.refusals import OVERFLOWS, Refusal, require
from tests.fake_provider.script import Failure, Reply

_FORMATS = {"/v1/messages": "anthropic", "/v1/chat/completions": "openai-chat", "/v1/responses": "openai-responses"}
_BASE64 = re.compile(rb'(?:"data":"|;base64,)[A-Za-z0-9+/=]{64,}')


def rough_count(request):
    """A token for every four bytes of the prompt's JSON, and 1,000 for each image or file."""
    parts = [request[key] for key in ("system", "instructions", "tools", "messages", "input") if key in request]
    text, media = _BASE64.subn(b"", msgspec.json.encode(parts))
    return len(text) // 4 + 1_000 * media


class FakeProvider:
    """Serves Anthropic's API at `url` and OpenAI's at `url + "/v1"`, inside a `with` block.

    A prompt's size is 1.5 times `count(request)`. Past `window` the answer is the error of the `overflow` style,
    by default that of the API called. The model's metadata states `declared_window`, by default the true one.

    `requests` holds the accepted bodies, `counted` those sent to count_tokens, and `refusals` the message of every
    error but the script's own failures. An exception in the script or in `count` is raised again on exit.
    """

    def __init__(
        self,
        script=lambda request, n: Reply(f"Reply {n}."),
        *,
        count=rough_count,
        window=200_000,
        overflow=None,
        declared_window=None,
        max_output=32_000,
        max_bytes=32_000_000,
        max_images=100,
    ):
        if overflow and overflow not in OVERFLOWS:
            raise ValueError(f"overflow is one of {list(OVERFLOWS)}")
        self.script, self.count, self.window, self.overflow = script, count, window, overflow
        self.declared_window, self.max_output = declared_window or window, max_output
        self.max_bytes, self.max_images = max_bytes, max_images
        self.requests, self.counted, self.refusals = [], [], []
        self._thinking, self._cache, self._followers = Thinking(), Cache(self._measure), {}
        self._lock = threading.Lock()
        self._crashes = []
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        self.url = self._cleanup.enter_context(loopback.serve(self._respond))
        return self

    def __exit__(self, *_):
        self._cleanup.close()
        if self._crashes:
            raise self._crashes[0]

    def anthropic(self, **options):
        from anthropic import Anthropic

        return self._cleanup.enter_context(Anthropic(**self._client_options("") | options))

    def async_anthropic(self, **options):
        from anthropic import AsyncAnthropic

        return AsyncAnthropic(**self._client_options("") | options)

    def openai(self, **options):
        from openai import OpenAI

        return self._cleanup.enter_context(OpenAI(**self._client_options("/v1") | options))

    def async_openai(self, **options):
        from openai import AsyncOpenAI

        return AsyncOpenAI(**self._client_options("/v1") | options)

    def _client_options(self, path):
        return {"base_url": self.url + path, "api_key": "unused", "max_retries": 0}

    def _respond(self, method, path, headers, body):
        vendor = "anthropic" if "anthropic-version" in headers or path.startswith("/v1/messages") else "openai"
        try:
            answer = self._route(method, path, vendor, body)
        except Refusal as refusal:
            self.refusals.append(refusal.message)
            return refusal.status, refusal.body(vendor)
        except Exception as crash:
            self._crashes.append(crash)
            answer = Failure(500, f"the fake provider crashed: {crash!r}")
        if isinstance(answer, Failure):
            return answer.status, Refusal(answer.message, answer.status).body(vendor)
        return 200, answer

    def _route(self, method, path, vendor, body):
        if len(body) > self.max_bytes:
            raise Refusal("Request exceeds the maximum allowed number of bytes", 413)
        if method == "GET" and path == "/v1/models":
            return {"object": "list", "data": [self._model(vendor, "fake-model")], "has_more": False}
        if method == "GET" and path.startswith("/v1/models/"):
            return self._model(vendor, path.removeprefix("/v1/models/"))
        if method == "POST" and path == "/v1/messages/count_tokens":
            return self._count_tokens(body)
        if method == "POST" and path in _FORMATS:
            return self._complete(_FORMATS[path], vendor, body)
        raise Refusal(f"no such endpoint: {method} {path}", 404)

    def _model(self, vendor, id):
        if vendor == "anthropic":
            about = {"display_name": id, "created_at": "2026-01-01T00:00:00Z", "lifecycle": "active"}
            limits = {"max_input_tokens": self.declared_window, "max_tokens": self.max_output}
            return {"type": "model", "id": id, **about, **limits}
        # OpenAI itself states no limits.
        limits = {
            "vllm": {"max_model_len": self.declared_window},
            "llama.cpp": {"meta": {"n_ctx_train": self.declared_window}},
        }
        return {"object": "model", "id": id, "created": 0, "owned_by": "fake", **limits.get(self.overflow, {})}

    def _count_tokens(self, body):
        with _malformed_is_refused():
            request = msgspec.json.decode(body)
            prompt = anthropic_rules.visible(request)
            anthropic_rules.check(prompt, self.max_images)
        self.counted.append(request)
        return {"input_tokens": self._measure(prompt)}

    def _complete(self, format, vendor, body):
        key = "input" if format == "openai-responses" else "messages"
        with self._lock:
            with _malformed_is_refused():
                request = msgspec.json.decode(body)  # unlike json, it refuses NaN and lone surrogates
                prompt, position = self._check(format, request)
            tokens = self._measure(prompt)
            if tokens > self.window:
                raise OVERFLOWS[self.overflow or vendor](tokens, self.window)
            cached = self._cache.read(prompt, key, tokens)
            n = len(self.requests)
            if n:
                _share_prefix(self.requests[-1].get(key), request[key])
            self.requests.append(request)
        # Outside the lock: a script may wait for another request to finish.
        reply = self.script(request, n)
        if isinstance(reply, Failure):
            return reply
        with self._lock:
            usage = replies.Usage(tokens, cached, self._output_tokens(reply))
            return self._write(format, request, position, reply, n, usage)

    def _check(self, format, request):
        """The part of the request that the model reads and, for Anthropic, the position of its end."""
        require(request.get("model"), "model: field required")
        prompt, position = request, None
        if format == "anthropic":
            require(request.get("max_tokens"), "max_tokens: field required")
            prompt = anthropic_rules.visible(request)
            anthropic_rules.check(prompt, self.max_images)
            position = self._thinking.check(prompt)
        elif format == "openai-chat":
            openai_rules.check_chat(prompt)
        else:
            if isinstance(request["input"], str):
                prompt = {**request, "input": [{"role": "user", "content": request["input"]}]}
            openai_rules.check_responses(prompt, self._followers)
        if shared.HAS_SHARED and not _has_async_results(prompt):
            found = shared.problems(format, prompt)
            require(not found, "; ".join(found))
        return prompt, position

    def _write(self, format, request, position, reply, n, usage):
        if format == "anthropic":
            content = self._thinking.answer(position, reply, n, replies.anthropic_blocks(reply, n))
            whole = replies.anthropic_message(reply, n, request["model"], usage, content)
            events = replies.anthropic_events(whole, reply.cut_off)
        elif format == "openai-chat":
            whole = replies.chat_completion(reply, n, request["model"], usage)
            events = replies.chat_chunks(
                whole, reply.cut_off, (request.get("stream_options") or {}).get("include_usage")
            )
        else:
            whole = replies.response(reply, n, request["model"], usage)
            events = replies.response_events(whole, reply.cut_off)
            self._followers.update(itertools.pairwise(item.get("id", "") for item in whole["output"]))
        return list(events) if request.get("stream") else whole

    def _measure(self, request):
        return math.ceil(1.5 * self.count(request))

    def _output_tokens(self, reply):
        said = [reply.text, reply.thinking or "", *(call.name + call.json for call in reply.calls)]
        return 1 + math.ceil(1.5 * len("".join(said)) / 4)


@contextlib.contextmanager
def _malformed_is_refused():
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, msgspec.DecodeError) as error:
        raise Refusal(f"malformed request: {error!r}") from error


def _has_async_results(request):
    """The independent check does not know that a tool which is still running may be answered again."""
    lists = [message["content"] for message in request.get("messages", []) if isinstance(message.get("content"), list)]
    return any(block.get("status") == "running" for blocks in lists for block in blocks)


def _share_prefix(earlier, messages):
    """Keep one copy of each repeated message, or the record of a long loop would grow with its square."""
    if isinstance(earlier, list) and isinstance(messages, list):
        for n, (old, new) in enumerate(zip(earlier, messages, strict=False)):
            if old == new:
                messages[n] = old
