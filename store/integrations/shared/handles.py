"""Finds the conversation that a run belongs to."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from uuid import UUID

from store import AsyncConversation, AsyncStore, Conversation, InputError, Policy, Store

#: A store, or a function from a run's context to its conversation.
Source = Store | AsyncStore | Callable[[Any], Conversation | AsyncConversation]


def check(source: Source, policy: Policy | None) -> None:
    if isinstance(source, Store | AsyncStore):
        return
    if not callable(source):
        raise InputError(f"pass a Store, or a function that returns a run's conversation, not {type(source).__name__}.")
    if policy is not None:
        raise InputError("give the policy to the conversation that your function returns.")


def find(source: Source, policy: Policy | None, context: Any, places: Sequence[Any], example: str) -> Conversation:
    """`places` are the mappings and objects that may name the owner, the first to do so winning."""
    if not isinstance(source, Store | AsyncStore):
        chat = source(context)
        if not isinstance(chat, Conversation | AsyncConversation):
            raise InputError(f"your function must return the run's conversation, not {type(chat).__name__}.")
    else:
        # A tenant that is declared and left empty is a mistake, and must not become the default one.
        tenants = _values(places, "tenant") or ["default"]
        user, name = _values(places, "user"), _values(places, "conversation")
        owner = source.user(_id(user, "user", example), _id(tenants, "tenant", example))
        chat = owner.conversation(_id(name, "conversation", example), policy=policy)
    return chat.sync if isinstance(chat, AsyncConversation) else chat


def _values(places: Sequence[Any], what: str) -> list[Any]:
    found = (
        place.get(name, ...) if isinstance(place, Mapping) else getattr(place, name, ...)
        for place in places
        for name in (f"{what}_id", what)
    )
    return [value for value in found if value is not ...]


def _id(values: list[Any], what: str, example: str) -> str:
    for value in values:
        if value != "" and (isinstance(value, str | UUID) or type(value) is int):
            return str(value)
    raise InputError(f"this run names no {what}. Pass {example}.")
