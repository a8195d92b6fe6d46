"""What surrounds a model call."""

import contextlib

from store import ConflictError, Conversation, Prompt
from store.events import Json
from store.integrations.shared import wire


class _Cured(Exception):
    pass


def recover(chat: Conversation, error: Exception) -> None:
    """Has the store cure a refusal, as in `step`, for a framework that does its own retrying. Or raises it."""
    errors = [_Cured(), error]

    def send(_: Prompt) -> None:
        raise errors.pop()

    with contextlib.suppress(_Cured):
        chat.step(send, format=wire.FORMAT)


def answer(chat: Conversation, prompt: Prompt, reply: Json) -> None:
    """Stores a reply unless, as in `step`, the conversation has moved on. A summary or a prune does not move it."""
    head = prompt.at
    while True:
        try:
            chat.append(reply, format=wire.FORMAT, prompt=prompt, expect=head)
        except ConflictError as error:
            since = list(chat.events(head))
            if not since or any(event.kind in ("message", "rewind") for event in since):
                raise ConflictError(f"the reply was not stored: {error}", reply) from None
            head = since[-1].id
        else:
            return
