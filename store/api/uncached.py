"""A prompt read straight from the log, for a request that is not worth a place in the cache."""

from typing import Any

from store.api.journal import Journal
from store.context.size import Sized
from store.db.read import Head, Run, Skimmer
from store.formats.parts import Format
from store.view.prompt import Prompt
from store.view.render import render
from store.view.scan import scan
from store.view.view import View


def prompt(journal: Journal, head: Head, at: int, format: Format) -> Prompt:
    """The caller gets the decoded messages themselves, and may change them. So `tokens` decodes the rows again."""
    query, policy, answers = journal.runtime.database.read, journal.policy_for(head), []

    def view(run: Run) -> View:
        return View(at, scan(Skimmer(run, journal.owner, journal.name, head, sendable=True), at))

    def noted(*arguments: Any) -> Any:
        answers.append(query(*arguments))
        return answers[-1]

    def tokens() -> int:
        repeated = iter(answers)
        return Sized(view(lambda *_: next(repeated)), format, policy).tokens

    spent = view(noted)
    return Prompt(render(spent, format).request(spent, copied=False), at, format.NAME, tokens)
