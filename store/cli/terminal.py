"""All output passes through here, where stored text is kept from acting on the terminal."""

import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from store.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress

# Controls other than tab and newline, bidirectional marks, Unicode's line breaks, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PASSWORD = re.compile(r"(://[^\s:/@]*:)\S*(?=@)|(password=)\S+", re.IGNORECASE)


def safe(text: str) -> str:
    """Spells out what a terminal would obey. The spelling is JSON's, so JSON text keeps its value."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(text: str) -> str:
    return safe(text).replace("\n", "\\n").replace("\t", "\\t")


def fitted(text: str, room: int) -> str:
    """The start of a text on one line, in at most `room` columns."""
    from rich.cells import cell_len, set_cell_size

    line = safe(" ".join(text[: room * 20].split()))
    return line if cell_len(line) <= room else set_cell_size(line, room - 1) + "…"


def width() -> int:
    return shutil.get_terminal_size((120, 24)).columns


def say(text: str = "", **style: Any) -> None:
    """One line for a person, in a `click.style` if the output is a terminal."""
    click.secho(one_line(text), **style) if style else click.echo(one_line(text))


def note(text: str) -> None:
    """A remark that is no part of the output."""
    print(one_line(text), file=sys.stderr)


def complain(text: str) -> None:
    note("Error: " + _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", text))


def json_line(value: Any, indent: int | None = None) -> str:
    import json

    return json.dumps(value, ensure_ascii=False, indent=indent, default=datetime.isoformat) + "\n"


def emit(values: Iterable[Any], indent: int | None = None) -> None:
    """JSON Lines, in UTF-8 whatever the locale."""
    for value in values:
        sys.stdout.buffer.write(safe(json_line(value, indent)).encode())
    sys.stdout.buffer.flush()


def emit_request(request: dict[str, Any]) -> None:
    emit([request], 2 if sys.stdout.isatty() else None)


def table(header: Sequence[str], rows: Sequence[Sequence[Any]], *, prose: bool = False) -> None:
    """Numbers go to the right. Ids are there to be copied, so only a last column of `prose` is ever cut."""
    from rich.cells import cell_len

    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    numeric = [any(type(row[n]) is int for row in rows) for n in range(len(header))]
    room = max(30, width() - sum(widths[:-1]) - 2 * len(widths[:-1]))
    for line, row in zip(lines, [header, *rows], strict=True):
        gaps = [" " * (most - cell_len(cell)) for cell, most in zip(line, widths, strict=True)]
        cells = [gap + cell if right else cell + gap for cell, gap, right in zip(line, gaps, numeric, strict=True)]
        if prose:
            cells[-1] = fitted(row[-1] or "", room)
        if any(line):
            say("  ".join(cells).rstrip(), **({"bold": True} if row is header else {}))


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return when(value)
    return f"{value:,}" if type(value) is int else one_line("" if value is None else str(value))


def when(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M")


def counted(number: int, thing: str) -> str:
    plural = re.sub(r"(?<=[^aeiou])y$", "ie", thing) + "s"
    return f"{number:,} {thing if number == 1 else plural}"


def confirm(question: str, yes: bool) -> None:
    try:
        agreed = yes or click.confirm(one_line(question), err=True)
    except click.Abort:
        note("")
        agreed = False
    if not agreed:
        raise InputError("nothing was changed. Answer y, or pass --yes.")


@contextmanager
def progress() -> Iterator["Progress"]:
    """Bars on stderr that leave no trace, and do not show unless it is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    ) as bars:
        yield bars
