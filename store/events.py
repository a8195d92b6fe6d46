"""Events, the only thing a conversation is made of. docs/log.md lists the kinds and their data."""

from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct

Json = dict[str, Any]

#: Kinds whose `tail_start_id` ends the reverse scan.
BOUNDARIES = frozenset({"summary", "trim"})
#: Kinds after which the prompt need not extend the one before, so earlier thinking and usage no longer hold.
REWRITES = BOUNDARIES | {"prune", "rewind", "undo", "pin", "unpin", "redaction", "drop_thinking", "config"}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def to_micros(moment: datetime) -> int:
    return (moment.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1)


class Event(Struct, frozen=True, gc=False):
    id: int
    kind: str
    role: str | None
    format: str | None
    message: Any
    #: Whatever else the kind records, such as a reply's usage or the outputs that a prune clears.
    data: Json
    tail_start_id: int | None = None
    micros: int = 0
    salt: bytes = b""
    #: Length of the message's JSON.
    size: int = 0
    #: Set by `filter_compacted`: a prune has cleared or clipped some of this message. `message` is still whole.
    cleared: bool = False

    @property
    def summary(self) -> bool:
        return self.kind == "summary"

    @property
    def created_at(self) -> datetime:
        return to_datetime(self.micros)

    @property
    def synthetic(self) -> bool:
        """Whether a program, and not the user or the model, wrote this message."""
        return self.kind in ("continue", "trim") or "synthetic" in self.data

    @property
    def model(self) -> str | None:
        return self.data.get("model")

    @property
    def usage(self) -> dict[str, int] | None:
        return self.data.get("usage")

    def to_dict(self) -> Json:
        names = ("id", "kind", "role", "format", "summary", "tail_start_id", "message", "data")
        return {name: getattr(self, name) for name in names} | {"created_at": self.created_at.isoformat()}

    def __repr__(self) -> str:
        return f"Event(id={self.id}, kind={self.kind!r}, role={self.role!r}, message={self.message!r:.200})"


class Draft(Struct, gc=False):
    """An event before the log has given it an id."""

    kind: str
    data: Json
    role: str | None = None
    format: str | None = None
    message: Any = None
    #: The JSON text of `message`.
    body: bytes | None = None
    tail_start_id: int | None = None
    micros: int | None = None
    #: A summary's ledger state.
    ledger: Json | None = None
