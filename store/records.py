"""History from elsewhere, in the form that `User.load` stores.

A source is one stream of records, which may interleave several conversations. Each conversation opens with a `Start`.
Its other records are numbered from 1 in the order they come, and refer to each other by that *position*, since event
ids are not known yet. A source that has grown must yield its old records again, unchanged and at the same positions.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True, slots=True)
class Start:
    """Opens a conversation. A later `Start` for the same one supplies a title or metadata found further on."""

    conversation: str
    format: str
    title: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """What the numbered records share. `where` names the record's place in its file, for errors."""

    conversation: str
    time: datetime | None = None
    where: str = ""
    #: The source may still change this record, as it does a reply that is being streamed. If it has, the next load
    #: rewinds to just before it and goes on from there.
    unfinished: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Message(Entry):
    message: dict[str, Any]
    #: The conversation's format unless given.
    format: str | None = None
    model: str | None = None
    #: As Anthropic, OpenAI Chat or OpenAI Responses reports it.
    usage: dict[str, Any] | None = None
    #: Written by the agent's harness in the user's role, so it starts no turn.
    synthetic: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Config(Entry):
    system: Any = None
    tools: list[dict[str, Any]] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary(Entry):
    #: `None` when the source has no readable text: the offline summariser then writes it.
    text: str | None
    #: Position of the first record kept verbatim, or `None` when there is no tail.
    tail: int | None = None
    #: Messages in the conversation's own format that stand for the summary in that format.
    native: list[dict[str, Any]] | None = None
    trigger: str = "auto"
    model: str | None = None
    usage: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Prune(Entry):
    #: Ids of the calls whose outputs were cleared.
    calls: list[str]
    #: The source's placeholder; ours if `None`.
    text: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Rewind(Entry):
    #: Position of the last record that still counts; 0 for none.
    to: int


Record = Start | Message | Config | Summary | Prune | Rewind
