"""Pydantic AI: `Agent(model, capabilities=[StoreCapability(db)])`."""

from store.integrations.pydantic_ai.capability import StoreCapability
from store.integrations.pydantic_ai.messages import to_messages

__all__ = ["StoreCapability", "to_messages"]
