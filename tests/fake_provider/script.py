"""What the fake model says. A script is any callable `(request, n)`, where n requests were accepted before."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    name: str = "read"
    arguments: dict = field(default_factory=dict)
    id: str | None = None  # a unique one by default

    @property
    def json(self):
        return json.dumps(self.arguments)


@dataclass(frozen=True)
class Reply:
    """One answer, in no provider's format."""

    text: str = ""
    thinking: str | None = None  # "" is a signed block without text
    calls: Sequence[Call] = ()
    stop_reason: str | None = None  # in Anthropic's words; by default end_turn, or tool_use when there are calls
    blocks: Sequence[dict] = ()  # Anthropic blocks or Responses items to send first, such as a compaction
    cut_off: bool = False  # a stream ends without its closing events

    @property
    def stop(self):
        return self.stop_reason or ("tool_use" if self.calls else "end_turn")


@dataclass(frozen=True)
class Failure:
    """An error that is not the request's fault, such as throttling."""

    status: int = 500
    message: str = "Internal server error"


def tool_loop(steps, *, name="read", calls=1, thinking=False, text="", final="Done."):
    """A model that makes `calls` tool calls in each of its first `steps` replies, and then says `final`."""

    def script(request, n):
        thought = f"Thinking about step {n}." if thinking else None
        if n >= steps:
            return Reply(final, thought)
        return Reply(text, thought, [Call(name, {"path": f"file_{n}_{i}.txt"}) for i in range(calls)])

    return script
