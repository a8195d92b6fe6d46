"""A prompt read straight from the log, for a request that is not worth a place in the cache."""

from typing import Any

from store.api.journal import Journal
from store.context.size import Sized
from store.db.read import Head
from store.formats.parts import Format
from store.view.prompt import Prompt
from store.view.render import render
from store.view.scan import scan
from store.view.view import View


def prompt(journal: Journal, head: Head, at: int, format: Format) -> Prompt:
    """The caller gets the decoded messages themselves, and may change them. So `tokens` decodes the rows again."""
    reader, policy = journal.reader(head, sendable=True), journal.policy_for(head)
    query, answers = reader.run, []

    def noted(*arguments: Any) -> Any:
        answers.append(query(*arguments))
        return answers[-1]

    def tokens() -> int:
        again, repeated = journal.reader(head, sendable=True), iter(answers)
        again.run = lambda *_: next(repeated)
        return Sized(View(at, scan(again, at)), format, policy).tokens

    reader.run = noted
    view = View(at, scan(reader, at))
    return Prompt(render(view, format).request(view, copied=False), at, format.NAME, tokens)
