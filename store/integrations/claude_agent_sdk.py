"""A session store for the Claude Agent SDK. Each transcript is a conversation."""

import contextlib
import secrets
from typing import Any
from urllib.parse import quote, unquote

from claude_agent_sdk import (
    SessionKey,
    SessionListSubkeysKey,
    SessionStoreEntry,
    SessionStoreListEntry,
    SessionSummaryEntry,
    fold_session_summary,
)

from store import AsyncUser, Info, InputError, NotFoundError, User, jsontext
from store.api import mirror
from store.api.mirror import Mirror, Notes
from store.events import Json, to_micros
from store.integrations.claude_entries import Restart, convert
from store.records import Start

#: Where the SDK's summary of a session has its title, strongest first.
_TITLES = ("custom_title", "ai_title", "summary_hint")


def conversation_id(key: SessionKey | SessionListSubkeysKey) -> str:
    """The id of the conversation that mirrors a transcript."""
    subpath = key.get("subpath")
    if subpath is not None and not (isinstance(subpath, str) and subpath):
        raise InputError("a subpath must be a non-empty string. Leave it out for the main transcript.")
    return _project(key.get("project_key")) + _escaped(key.get("session_id")) + (f"/{subpath}" if subpath else "")


def _project(project_key: object) -> str:
    return f"claude/{_escaped(project_key)}/"


def _escaped(name: object) -> str:
    if not isinstance(name, str):
        raise InputError(f"a project_key and a session_id must be strings, not {type(name).__name__}.")
    return name.replace("%", quote("%")).replace("/", quote("/", safe=""))


class SessionStore:
    """Pass it as `session_store`. It holds one user's sessions, and no state of its own."""

    def __init__(self, user: AsyncUser) -> None:
        if not isinstance(user, AsyncUser):
            raise InputError(f"SessionStore takes a user of an AsyncStore, not {type(user).__name__}.")
        self.user = user

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        """One atomic batch. An entry whose uuid is there already is left out."""
        start = Start(conversation_id(key), "anthropic")
        if entries:
            await self.user.run(lambda user: _append(user, start, key, entries))

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        chat = self.user.conversation(conversation_id(key))
        return await chat.run(lambda chat: [e.data["note"] for e in chat.events() if e.kind == "note"] or None)

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        sessions = await self.user.run(lambda user: _sessions(user, project_key))
        return [{"session_id": id, "mtime": _mtime(info)} for id, info in sessions.items()]

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        def summaries(user: User) -> list[SessionSummaryEntry]:
            found = []
            for id, info in _sessions(user, project_key).items():
                with contextlib.suppress(NotFoundError):  # deleted meanwhile
                    summary = _summary(mirror.notes(user, info.id), {"project_key": project_key, "session_id": id})
                    summary["mtime"] = _mtime(info)
                    found.append(summary)
            return found

        return await self.user.run(summaries)

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        return await self.user.run(lambda user: list(_under(user, f"{conversation_id(key)}/")))

    async def delete(self, key: SessionKey) -> None:
        """Removes a transcript for good, and with a main one those of its sub-agents."""
        id = conversation_id(key)

        def delete(user: User) -> None:
            # The main one goes last, so that a failure leaves a session that is still listed.
            for doomed in [*(i.id for i in _under(user, f"{id}/").values() if not key.get("subpath")), id]:
                with contextlib.suppress(NotFoundError):
                    user.conversation(doomed).delete()

        await self.user.run(delete)


def _under(user: User, prefix: str) -> dict[str, Info]:
    return {info.id.removeprefix(prefix): info for info in user.conversations() if info.id.startswith(prefix)}


def _sessions(user: User, project_key: str) -> dict[str, Info]:
    return {unquote(rest): info for rest, info in _under(user, _project(project_key)).items() if "/" not in rest}


def _mtime(info: Info) -> int:
    return to_micros(info.updated_at) // 1000


def _fold(summary: SessionSummaryEntry | None, key: SessionKey, entries: list[Any]) -> SessionSummaryEntry:
    return fold_session_summary(summary, key, entries)


def _summary(log: Notes, key: SessionKey) -> SessionSummaryEntry:
    last = log.last_note()
    notes = log.pick(last.data["sources"].values()) if last else []
    return _fold(None, key, [note.data["note"] for note in notes])


def _append(user: User, start: Start, key: SessionKey, given: list[SessionStoreEntry]) -> None:
    keyed: dict[str, Json] = {}
    batch = secrets.token_hex()
    for n, item in enumerate(given):
        entry = jsontext.freeze(item, f"entries[{n}]")[1]
        if type(entry) is not dict:
            raise InputError(f"entries[{n}] must be an object, not {type(entry).__name__}.")
        # Without a uuid an entry is always new, but not to a second try at the same transaction.
        uuid = entry.get("uuid")
        keyed.setdefault(uuid if uuid and type(uuid) is str else f"{batch} {n}", entry)
    mirror.update(user, start, lambda log: _store(log, key, keyed))


def _store(log: Mirror, key: SessionKey, keyed: dict[str, Json]) -> None:
    new = {name: entry for name, entry in keyed.items() if not log.find(name)}
    if not new:
        return
    last, entries, subagent = log.last_note(), list(new.values()), bool(key.get("subpath"))
    restarts = convert(log, entries, Restart(*last.data["restart"]) if last else Restart(), subagent=subagent)
    notes: list[Json] = [{"note": e, "restart": list(r)} for e, r in zip(entries, restarts, strict=True)]
    notes[-1]["sources"], title = _summarize(log, key, last.data["sources"] if last else {}, entries)
    log.add_notes(list(zip(new, notes, strict=True)))
    main = conversation_id({"project_key": key["project_key"], "session_id": key["session_id"]})
    log.describe(title, {"source": "claude-agent-sdk"} | ({"parent": main} if subagent else {}))


def _summarize(log: Mirror, key: SessionKey, sources: Json, entries: list[Json]) -> tuple[Json, str | None]:
    """For each field of the SDK's summary, the note that last changed it; and the title, if that is new.

    Folding those few notes gives the summary again. Its own text is not kept: it is cut and reflowed, so a redaction
    could miss a secret in it.
    """
    summary = first = _summary(log, key)
    sources = dict(sources)
    for id, entry in enumerate(entries, log.head.id + 1):
        before, summary = summary["data"], _fold(summary, key, [entry])
        sources |= {name: id for name in before | summary["data"] if before.get(name) != summary["data"].get(name)}
    old, title = (next(filter(None, map(each["data"].get, _TITLES)), None) for each in (first, summary))
    return sources, None if title == old else title
