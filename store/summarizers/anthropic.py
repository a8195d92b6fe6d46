"""Summaries written by Claude, through the official SDK."""

import inspect
from dataclasses import dataclass
from typing import Any

from store.errors import InputError
from store.formats import replies
from store.summarizers.request import Written

#: The SDK refuses more than this without streaming.
_MOST_TOKENS = 21_333


@dataclass(frozen=True)
class AnthropicSummarizer:
    """`client` may be asynchronous when the store is. Without one, the SDK reads its key from the environment."""

    model: str = "claude-haiku-5-5"
    client: Any = None
    max_tokens: int = 8_192
    #: The most transcript sent at once, in the policy's tokens.
    window: int = 400_000

    def __post_init__(self) -> None:
        if type(self.model) is not str or not self.model:
            raise InputError("the summariser's model must be a name.")
        if type(self.max_tokens) is not int or not 0 < self.max_tokens <= _MOST_TOKENS:
            raise InputError(f"the summariser's max_tokens must be a whole number from 1 to {_MOST_TOKENS}.")
        if type(self.window) is not int or self.window < 1:
            raise InputError("the summariser's window must be a positive whole number.")

    def __call__(self, text: str) -> Any:
        if self.client is not None:
            return self._ask(self.client, text)
        import anthropic

        # Summaries are rare, and a client that is not kept survives a fork and a change of key.
        with anthropic.Anthropic() as client:
            return self._ask(client, text)

    def _ask(self, client: Any, text: str) -> Any:
        messages = [{"role": "user", "content": text}]
        reply = client.messages.create(model=self.model, max_tokens=self.max_tokens, messages=messages)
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
