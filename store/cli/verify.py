"""The command that checks hash chains."""

import re

import click

from store.cli.files import label, reading
from store.cli.options import Scope, all_users_option, exclusive, json_option, scoped
from store.cli.terminal import counted, emit, say, table
from store.errors import InputError, IntegrityError

Owner = tuple[str, str]
_FIELDS = ("tenant", "user", "conversation", "anchor")


@click.command()
@click.argument("id", required=False)
@click.option("--anchor", metavar="TEXT", help="The anchor that an earlier verify of ID printed.")
@click.option("--anchors", metavar="FILE", help="The output of an earlier verify --json.")
@click.option("--accept", metavar="[ID:]N", multiple=True, help="A redaction of --user's made since the anchor.")
@all_users_option
@json_option
@scoped()
def verify(
    scope: Scope,
    id: str | None,
    anchor: str | None,
    anchors: str | None,
    accept: tuple[str, ...],
    all_users: bool,
    as_json: bool,
) -> None:
    """Check that the log is as it was written.

    Without ID, it checks all of the user's conversations. Keep the anchors that it prints somewhere else: only with
    them can a later check catch a log that was cut short or wholly rewritten.
    """
    exclusive(id=id, all_users=all_users)
    exclusive(anchor=anchor, anchors=anchors)
    if anchor is not None and id is None:
        raise InputError("--anchor is one conversation's, so name it. For several, use --anchors.")
    owner, accepted = (scope.tenant, scope.name), _accepted(accept, id)
    known = {} if anchors is None else _read(anchors)
    own = known.get(owner, {})
    if anchors is not None and not (known if all_users else own if id is None else id in own):
        raise InputError(f"{label(anchors)} has no anchor for {scope if id is None else repr(id)}.")
    found: dict[Owner, dict[str, str]]
    try:
        if all_users:
            found = {(o.tenant, o.id): heads for o, heads in scope.open().verify(known, {owner: accepted}).items()}
        elif id is None:
            found = {owner: scope.user().verify(own, accepted)}
        else:
            found = {owner: {id: scope.user().conversation(id).verify(own.get(id, anchor), accepted.get(id, ()))}}
    except IntegrityError as error:
        advice = f"--accept {'ID:' * (id is None)}{error.event_id}"
        raise IntegrityError(re.sub(r"accept=\[\d+\]", advice, str(error))) from None
    rows = [(*whose, *pair) for whose, heads in found.items() for pair in heads.items()]
    if as_json:
        emit(dict(zip(_FIELDS, row, strict=True)) for row in rows)
        return
    if rows:
        first = 0 if all_users else 2
        table([name.capitalize() for name in _FIELDS[first:]], [row[first:] for row in rows])
    say(f"{counted(len(rows), 'conversation')} verified.")


def _accepted(given: tuple[str, ...], id: str | None) -> dict[str, list[int]]:
    accepted: dict[str, list[int]] = {}
    for text in given:
        conversation, _, number = text.rpartition(":")
        if not (re.fullmatch(r"[0-9]{1,18}", number) and (conversation or id)):
            raise InputError(f"--accept takes a conversation and an event, such as ticket-42:17, not {text!r}.")
        accepted.setdefault(conversation or id or "", []).append(int(number))
    return accepted


def _read(path: str) -> dict[Owner, dict[str, str]]:
    from store.transcripts import whole_values

    anchors: dict[Owner, dict[str, str]] = {}
    with reading(path) as file:
        for value in whole_values(file, label(path)):
            if not (isinstance(value, dict) and all(isinstance(value.get(name), str) for name in _FIELDS)):
                raise InputError(f"{label(path)} is not the output of `convstore verify --json`.")
            anchors.setdefault((value["tenant"], value["user"]), {})[value["conversation"]] = value["anchor"]
    return anchors
