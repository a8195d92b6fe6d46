"""Summarisers that call a model. The default, offline summary is the ledger, in `store.context.ledger`."""

from store.summarizers.anthropic import AnthropicSummarizer
from store.summarizers.request import Written

__all__ = ["AnthropicSummarizer", "Written"]
