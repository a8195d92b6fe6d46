"""The command that shows the prompt behind a reply."""

from typing import TYPE_CHECKING

import click

from store.cli.options import EVENT, Scope, exclusive, scoped
from store.cli.terminal import emit, emit_request, note, say

if TYPE_CHECKING:
    from store import Conversation, Prompt


@click.command()
@click.argument("id")
@click.argument("n", type=EVENT)
@click.option("--diff", is_flag=True, help="Show what changed since the previous reply's prompt, and why.")
@click.option("--json", "as_json", is_flag=True, help="Print one object: exact, at, format and request.")
@scoped()
def replay(scope: Scope, id: str, n: int, diff: bool, as_json: bool) -> None:
    """Print the request that produced reply N, as JSON.

    A line on stderr says whether it is exact: whether it matches the digest recorded with the reply.
    """
    from store.cli.changes import show

    exclusive(diff=diff, json=as_json)
    chat = scope.chat(id)
    prompt = chat.replay(n)
    if as_json:
        emit([{"exact": prompt.exact, "at": prompt.at, "format": prompt.format, "request": prompt}])
    elif diff:
        say(_verdict(chat, prompt, n))
        show(chat, prompt)
    else:
        emit_request(prompt)
        note(_verdict(chat, prompt, n))


def _verdict(chat: "Conversation", prompt: "Prompt", n: int) -> str:
    if prompt.exact:
        return f"The replay is exact: it matches the digest recorded with reply {n}."
    recorded, redaction = False, None
    for event in chat.events(prompt.at):
        recorded |= event.id <= n and event.data.get("prompt", {}).get("at") == prompt.at
        if event.kind == "redaction" and any(changed <= prompt.at for changed, _ in event.data["events"]):
            redaction = event.id
        if event.id >= n and (redaction or not recorded):
            break
    if not recorded:
        return f"The replay is not exact: reply {n} recorded no digest, so this is rebuilt from the events before it."
    if redaction:
        return f"The replay is no longer exact: redaction {redaction} changed the history behind reply {n}."
    return f"The replay is not exact: it differs from the digest recorded with reply {n}. Run `convstore verify`."
