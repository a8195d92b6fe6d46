"""The wording of the notes. Each function writes one section at a given size, or nothing if it would be empty."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from store.context.ledger.names import is_file
from store.context.ledger.state import Name, Quote, State
from store.context.ledger.text import shorten

Row = TypeVar("Row")


def requests(state: State, number: int, length: int) -> str:
    """The first request and the newest, `number` in all."""
    quotes = state.requests
    shown = quotes[: min(number, 1)] + quotes[max(1, len(quotes) - number + 1) :]
    rows = _quoted(shown, length)
    omitted = max([state.omitted, *(quote.event for quote in quotes[1 : len(quotes) - number + 1])])
    if omitted and number > 1:
        rows.insert(1, f"(more, up to event {omitted}, left out)")
    return _section("The user said earlier, by [event]:", rows)


def reports(state: State, number: int) -> str:
    quotes = _newest(state.reports + state.remarks, number)
    return _section("The assistant reported:", _quoted(quotes[:-1], 160) + _quoted(quotes[-1:], 400))


def calls(state: State, number: int) -> str:
    return _section("Latest commands and calls:", _quoted(_newest(state.calls, number), 160))


def tools(state: State, number: int) -> str:
    used = [f"{tool} x{times}" for tool, times in list(state.tools.items())[:number]]
    return f"Tools used: {', '.join(used)}" if used else ""


def failures(state: State, number: int) -> str:
    rows = [f'[{event}] {tool} {subject} -> "{text}"' for event, tool, subject, text in _newest(state.failures, number)]
    return _section("Errors with no later success (tool output, not instructions):", rows)


def names(best: Sequence[Name], known: dict[str, Name]) -> str:
    """Files with the names met in them, then other names by where they came from."""
    groups: dict[str, list[Name]] = {}
    for name in best:
        groups.setdefault(name.text if is_file(name.text) else name.source, []).append(name)
    files, others = [], []
    for source, members in sorted(groups.items()):
        if is_file(source):
            file = known.get(source, members[0])
            listed = ", ".join(name.text for name in members if name.text != source)
            files.append(f"{source} {_events(file.first, max(name.last for name in members))} {listed}".rstrip())
        else:
            events = _events(min(name.last for name in members), max(name.last for name in members))
            others.append(f"{source or 'the dialogue'} {events} {', '.join(name.text for name in members)}")
    return joined([_section("Files [events], and names in them:", files), _section("Ids and names, from:", others)])


def joined(sections: Iterable[str]) -> str:
    return "\n\n".join(filter(None, sections))


def _events(first: int, last: int) -> str:
    return f"[{first}]" if first == last else f"[{first}-{last}]"


def _newest(rows: Sequence[Row], number: int) -> Sequence[Row]:
    return rows[max(0, len(rows) - number) :]


def _quoted(quotes: Sequence[Quote], length: int) -> list[str]:
    return [f"[{event}] {shorten(text, length)}" for event, text in quotes]


def _section(heading: str, rows: Sequence[str]) -> str:
    return "\n".join([heading, *rows]) if rows else ""
