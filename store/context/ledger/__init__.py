"""The ledger: notes made by code, carried from summary to summary.

Model-written summaries are weakest on exact words, paths and ids, so those are kept here. `update` folds
compacted lines into a small JSON state, and `render` writes that state out within a token budget.
"""

from store.context.ledger.fold import Line, update
from store.context.ledger.notes import allowance, fullest, render, wanted

__all__ = ["Line", "allowance", "fullest", "render", "update", "wanted"]
