"""LangChain and LangGraph: `create_agent(model, tools, middleware=[StoreMiddleware(db)])`."""

from store.integrations.langchain.messages import to_messages
from store.integrations.langchain.middleware import StoreMiddleware

__all__ = ["StoreMiddleware", "to_messages"]
