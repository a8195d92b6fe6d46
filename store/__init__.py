"""An append-only log of an agent's conversations, from which the prompt is rebuilt."""

import importlib
from typing import TYPE_CHECKING, Any

from store.errors import (
    ConflictError,
    ContextOverflowError,
    DatabaseError,
    InputError,
    IntegrityError,
    NotFoundError,
    StoreError,
    SummaryError,
)

if TYPE_CHECKING:
    from store.api.aio import AsyncConversation, AsyncStore, AsyncUser
    from store.api.conversation import Call, Conversation
    from store.api.loading import Loaded
    from store.api.runtime import Notice
    from store.api.store import Store
    from store.api.user import Receipt, User
    from store.db.catalog import Info, Usage
    from store.db.redact import Redaction
    from store.db.search import Hit
    from store.events import Event
    from store.policy import Policy
    from store.view.prompt import Prompt

# Loaded on first use, so that `convstore --help` does not wait for SQLAlchemy.
_HOMES = {
    "api.aio": ("AsyncConversation", "AsyncStore", "AsyncUser"),
    "api.conversation": ("Call", "Conversation"),
    "api.loading": ("Loaded",),
    "api.runtime": ("Notice",),
    "api.store": ("Store",),
    "api.user": ("Receipt", "User"),
    "db.catalog": ("Info", "Usage"),
    "db.redact": ("Redaction",),
    "db.search": ("Hit",),
    "events": ("Event",),
    "policy": ("Policy",),
    "view.prompt": ("Prompt",),
}

__all__ = [
    "AsyncConversation", "AsyncStore", "AsyncUser", "Call", "ConflictError", "ContextOverflowError", "Conversation",
    "DatabaseError", "Event", "Hit", "Info", "InputError", "IntegrityError", "Loaded", "NotFoundError", "Notice",
    "Policy", "Prompt", "Receipt", "Redaction", "Store", "StoreError", "SummaryError", "Usage", "User",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, exported in _HOMES.items():
        if name in exported:
            globals()[name] = value = getattr(importlib.import_module(f"store.{module}"), name)
            return value
    raise AttributeError(f"module 'store' has no attribute {name!r}")
