"""Calls every public method as someone else, with the same ids."""

import asyncio
import inspect
from collections.abc import Iterator, Mapping
from datetime import timedelta

import pytest

from store import AsyncConversation, AsyncStore, AsyncUser, Conversation, Policy, StoreError, User, records
from tests.audit.tools import talk
from tests.builders import calls, prose, reply, user

#: The arguments of each public method. Those that change things come after those that only look.
OF_CONVERSATION = {
    **dict.fromkeys(["info", "head", "policy", "events", "history", "filter_compacted", "prompt"], ()),
    **dict.fromkeys(["pending_calls", "verify", "export", "prepare", "prune", "compact"], ()),
    "follow": (0,),
    "search": ("private",),
    "replay": (3,),
    "run": (lambda chat: list(chat.events()),),
    "fork": ("fork",),
    "pin": (2,),
    "unpin": (2,),
    "undo": (14,),
    "rewind": (2,),
    "step": (lambda prompt: reply(str(dict(prompt))),),
    "configure": ("Be brief.",),
    "describe": (),
    "append": (user(),),
    "delete": (),
}
OF_USER = {
    **dict.fromkeys(["conversations", "usage", "verify", "export"], ()),
    "conversation": ("a",),
    "search": ("private",),
    "run": (lambda someone: someone.conversations(),),
    "redact": ("private",),
    "load": ([records.Start("a", "anthropic"), records.Message(conversation="a", message=user())],),
    "restore": (['{"convstore":1}', '{"end":0}'],),
    "expire": (timedelta(0),),
    "erase": (),
}
OPTIONS = {"follow": {"timeout": 0}, "append": {"key": "k"}, "describe": {"title": "mine"}}
STRANGERS = [("bob", "acme"), ("alice", "other"), ("Alice", "acme"), ("%", "%"), ("acme/alice", "default")]


def public(kind):
    return {name for name, _ in inspect.getmembers(kind, callable) if not name.startswith("_")}


def test_every_public_method_is_listed_here():
    assert public(Conversation) | public(AsyncConversation) == set(OF_CONVERSATION)
    assert public(User) | public(AsyncUser) == set(OF_USER)


async def outcome(handle, name, arguments):
    try:
        value = getattr(handle, name)(*arguments, **OPTIONS.get(name, {}))
        value = await value if inspect.isawaitable(value) else value
    except StoreError as error:
        return error
    return dict(value) if isinstance(value, Mapping) else list(value) if isinstance(value, Iterator) else value


async def outcomes(someone):
    found = {}
    for handle, methods in ((someone.conversation("a"), OF_CONVERSATION), (someone, OF_USER)):
        for name in (name for name in methods if hasattr(handle, name)):
            found[methods is OF_USER, name] = await outcome(handle, name, methods[name])
    return found


@pytest.mark.parametrize("awaited", [False, True], ids=["sync", "async"])
def test_another_user_or_tenant_sees_and_changes_nothing(url, awaited):
    async def main():
        async with AsyncStore(url) as db:
            alice = db.sync.user("alice", "acme")
            chat = alice.conversation("a", policy=Policy(context_window=77_777))
            chat.configure("private")
            talk(chat, 6, f"private {prose(40)}").compact()
            chat.describe(title="private")
            chat.append([user("private"), reply() | {"model": "private", "usage": {"input_tokens": 5}}], key="k")
            talk(chat, 60, "private").search("private")
            chat.append(user("private"))
            chat.prepare()
            chat.append(calls("private"))
            before = list(alice.export())

            for id, tenant in STRANGERS:
                found = await outcomes((db if awaited else db.sync).user(id, tenant))
                assert "private" not in repr(found) and "77777" not in repr(found)
                assert [found[False, name] for name in ("head", "info", "events")] == [0, None, []]
                assert [found[True, name] for name in ("conversations", "usage", "search", "redact")] == [[]] * 4
                assert found[True, "expire"] == ["a"]
            assert list(alice.export()) == before

            own = await outcomes((db if awaited else db.sync).user("alice", "acme"))
            assert all("private" in repr(own[False, name]) for name in ("info", "events", "search", "prompt", "replay"))

    asyncio.run(main())
