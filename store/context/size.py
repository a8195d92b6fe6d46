"""How large a prompt is, and how large it may be."""

import functools

from store import counters, jsontext
from store.events import Json
from store.formats.parts import Format
from store.policy import Policy
from store.view.render import render
from store.view.view import View

#: Anthropic takes 100 images and 32 MB in a request.
MOST_MEDIA, MOST_MEDIA_BYTES = 100, 24 * 2**20
#: No tokenizer differs from a counter by more. The rest is something that the caller sends beside the prompt.
_MOST_SCALE = 3.0


@functools.lru_cache(32)
def _estimated_preamble(counter: counters.Estimate, preamble: bytes) -> int:
    return _preamble(counter, preamble)


def _preamble(counter: counters.Counter, preamble: bytes) -> int:
    system, tools = jsontext.loads(preamble)
    system = system if type(system) is str else "\n".join(block["text"] for block in system)
    return sum(counter.count_text_tokens(text) for text in (system, tools and jsontext.dumps(tools).decode()) if text)


class Sized:
    """A view rendered in one format and measured under one policy."""

    def __init__(self, view: View, format: Format, policy: Policy) -> None:
        self.view, self.format, self.policy = view, format, policy
        self.rendering = rendering = render(view, format)
        counter = counters.resolve(policy.counter)
        #: The counter to plan with.
        self.counter = counters.for_planning(counter)
        self.totals = totals = rendering.totals(self.counter, self.count)
        preamble = rendering.preamble(view)
        if isinstance(self.counter, counters.Estimate):
            fixed = _estimated_preamble(self.counter, preamble)
        else:
            fixed = _preamble(self.counter, preamble)
        hoisted = [rendering.messages[n] for n in rendering.hoisted]
        #: The system prompt and tools, beyond what the steps account for.
        self.fixed = max(0, fixed - self.count(hoisted)) if hoisted else fixed
        self.counted = self.fixed + totals[-1]

        learned = view.setting("limit")
        self.learned = learned if learned and learned["declared"] == policy.context_window else {}
        self.budget, self.trigger = policy.budget, policy.trigger
        if window := self.learned.get("window"):
            budget = window - min(policy.max_output, window // 4)
            self.trigger = min(self.trigger, budget, int(window * policy.threshold))
            if not self.learned["guessed"]:
                self.budget = min(self.budget, budget)

        self.most_media: int = self.learned.get("media", MOST_MEDIA)
        self.most_media_bytes: int = self.learned.get("media_bytes", MOST_MEDIA_BYTES)

        #: What `scale` will be after a rewrite, when reported usage no longer holds.
        self.rate: float = self.learned.get("scale", 1)
        self.tokens: int = round(self.counted * self.rate)
        if self.counter is not counter:  # a remote one, asked once for the whole prompt
            sent = [m for n, m in enumerate(rendering.messages) if n not in rendering.hoisted]
            self.tokens = _preamble(counter, preamble) + counter.count_tokens(sent)
            self.rate = self.scale
        elif view.anchor is not None:
            self._anchor(view.anchor)

    def _anchor(self, index: int) -> None:
        """The provider's last figure, plus a count of what came after."""
        events = self.view.steps[index].events
        reply = next(event for event in reversed(events) if event.usage)
        usage, before = reply.data["usage"], self.fixed + self.totals[index]
        # Some local servers report only the tokens that they had not cached.
        if reply.format != self.format.NAME or usage["input_tokens"] * 2 < before:
            return
        said = self.between(index, index + 1)
        if events[-1].role != "assistant":
            # Counting the reply again is cheaper than counting its results again.
            said = self.count([m for m in self.rendering.of_step(index) if self.format.role(m) == "assistant"])
        after = self.counted - before - said
        self.tokens = usage["input_tokens"] + max(said, usage["output_tokens"]) + round(after * self.rate)

    def count(self, messages: list[Json]) -> int:
        if type(self.counter) in (counters.Estimate, counters.Tiktoken):
            return self.counter.count_tokens(messages, self.format.NAME)  # type: ignore[call-arg]
        # Someone else's code gets copies, so it cannot change the cache.
        return self.counter.count_tokens(jsontext.loads(jsontext.dumps(messages)))

    @property
    def scale(self) -> float:
        """Tokens as the provider has them, for each one that `counter` counts."""
        return self.tokens / self.counted if self.counted and self.tokens else 1.0

    @property
    def trusted_scale(self) -> float:
        """What the provider can be expected to count less, for each counted token that is removed."""
        return min(self.scale, _MOST_SCALE)

    def between(self, start: int, end: int | None = None) -> int:
        """What `counter` counts in a run of steps."""
        return self.totals[-1 if end is None else end] - self.totals[start]

    def fits(self) -> bool:
        return self.tokens <= self.budget and not self.too_much_media()

    def too_much_media(self) -> bool:
        media = self.rendering.media
        return len(media) > self.most_media or sum(media) > self.most_media_bytes

    def prunable_from(self) -> int:
        """The first step that this format's prompt shows in full."""
        return self.view.starts.get(self.format.NAME, 0)
