"""Everything that convstore raises."""

from typing import Any


class StoreError(Exception):
    """The base of every error."""


class InputError(StoreError, ValueError):
    """A message, file, option or argument that cannot be used. Nothing was written."""


class NotFoundError(StoreError, LookupError):
    """No such conversation or event for this user."""


class DatabaseError(StoreError):
    """The database is unreachable, locked, full, read-only or at another schema version."""


class ConflictError(StoreError):
    """The conversation moved on. When `step` raises it, `reply` is the model's answer, which was not stored."""

    def __init__(self, text: str, reply: Any = None) -> None:
        super().__init__(text)
        self.reply = reply


class ContextOverflowError(StoreError):
    """No prompt fits the budget."""


class SummaryError(StoreError):
    """The summariser failed, or wrote something that cannot stand in for the history."""

    #: The model and usage of the calls that were made, where known.
    facts: dict[str, Any] | None = None


class IntegrityError(StoreError):
    """The log is not as it was written. `event_id` is the first bad event."""

    def __init__(self, text: str, event_id: int | None = None) -> None:
        super().__init__(text)
        self.event_id = event_id
