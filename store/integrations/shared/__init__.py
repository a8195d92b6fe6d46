"""What the LangChain and Pydantic AI adapters have in common: both frameworks keep a message list of their own."""
