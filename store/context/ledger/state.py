"""What a ledger holds, and its stored form.

The stored form is rows of numbers and text under fixed keys. No string in it is a tag or a reference, so
redaction may rewrite any of them.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Quote(NamedTuple):
    event: int
    text: str


class Failure(NamedTuple):
    event: int
    tool: str
    subject: str
    text: str


@dataclass(slots=True)
class Name:
    """A path, id or identifier. `source` is the file or tool it was last met in, or blank for the dialogue."""

    text: str
    weight: float
    first: int
    last: int
    source: str


@dataclass(slots=True)
class State:
    through: int = 0  # the newest event folded in
    omitted: int = 0  # the newest event whose request was dropped for room
    requests: list[Quote] = field(default_factory=list)
    reports: list[Quote] = field(default_factory=list)  # what the assistant said at the end of a turn
    remarks: list[Quote] = field(default_factory=list)  # what it has said since
    calls: list[Quote] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    tools: dict[str, int] = field(default_factory=dict)
    names: dict[str, Name] = field(default_factory=dict)


def load(ledger: dict[str, Any] | None) -> State:
    if not ledger:
        return State()
    sources = ledger["sources"]
    return State(
        through=ledger["through"],
        omitted=ledger["omitted"],
        requests=[Quote(*row) for row in ledger["requests"]],
        reports=[Quote(*row) for row in ledger["reports"]],
        remarks=[Quote(*row) for row in ledger["remarks"]],
        calls=[Quote(*row) for row in ledger["calls"]],
        failures=[Failure(*row) for row in ledger["failures"]],
        tools=dict(ledger["tools"]),
        names={
            text: Name(text, weight, first, last, sources[source])
            for text, weight, first, last, source in ledger["names"]
        },
    )


def dump(state: State) -> dict[str, Any]:
    sources = {source: n for n, source in enumerate(dict.fromkeys(name.source for name in state.names.values()))}
    return {
        "through": state.through,
        "omitted": state.omitted,
        "requests": [list(quote) for quote in state.requests],
        "reports": [list(quote) for quote in state.reports],
        "remarks": [list(quote) for quote in state.remarks],
        "calls": [list(quote) for quote in state.calls],
        "failures": [list(failure) for failure in state.failures],
        "tools": [list(row) for row in state.tools.items()],
        "sources": list(sources),
        "names": [
            [name.text, round(name.weight), name.first, name.last, sources[name.source]]
            for name in state.names.values()
        ],
    }
