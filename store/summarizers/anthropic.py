"""Summaries written by Claude, through the official SDK."""

import inspect
from dataclasses import dataclass
from typing import Any

from store.formats import replies
from store.summarizers.request import Written


@dataclass
class AnthropicSummarizer:
    """`client` may be asynchronous when the store is. Without one, the SDK reads its key from the environment."""

    model: str = "claude-haiku-5-5"
    client: Any = None
    max_tokens: int = 8_192
    #: The most transcript sent at once, in the policy's tokens.
    window: int = 400_000

    def __call__(self, text: str) -> Any:
        if self.client is None:
            import anthropic

            self.client = anthropic.Anthropic()
        messages = [{"role": "user", "content": text}]
        reply = self.client.messages.create(model=self.model, max_tokens=self.max_tokens, messages=messages)
        return _awaited(reply) if inspect.isawaitable(reply) else _written(reply)


async def _awaited(reply: Any) -> Written:
    return _written(await reply)


def _written(reply: Any) -> Written:
    return Written(
        "".join(block.text for block in reply.content if block.type == "text"),
        reply.model,
        replies.usage(reply.usage.to_dict()),
        None if reply.stop_reason == "end_turn" else f"it stopped with {reply.stop_reason}",
    )
