"""Writes each command's help into docs/cli.md. Run it as `python -m scripts.cli_help`."""

from collections.abc import Iterator
from pathlib import Path

import click

from store.cli import main

PAGE = Path(__file__).parents[1] / "docs" / "cli.md"
_MARK = "<!-- What follows is written by: python -m scripts.cli_help -->\n"
#: The page explains these once, and each command's section only names them.
_SHARED = (
    "--db",
    "--schema",
    "--tenant",
    "--user",
    "--config",
    "--context-window",
    "--threshold",
    "--tail-turns",
    "--tail-tokens",
)


def updated(page: str) -> str:
    top = click.Context(main, info_name="convstore", terminal_width=110, max_content_width=110)
    commands = [command for section in main.sections.values() for command in section]
    return page[: page.index(_MARK)] + _MARK + "".join(part for each in commands for part in _sections(each, top))


def _sections(command: click.Command, parent: click.Context) -> Iterator[str]:
    ctx = click.Context(command, parent, command.name)
    if isinstance(command, click.Group):
        for inner in command.commands.values():
            yield from _sections(inner, ctx)
        return
    options = [param for param in command.params if isinstance(param, click.Option)]
    text = ctx.make_formatter()
    command.format_usage(ctx, text)
    command.format_help_text(ctx, text)
    if own := [row for option in options if option.opts[0] not in _SHARED and (row := option.get_help_record(ctx))]:
        with text.section("Options"):
            text.write_dl(own)
    also = ", ".join(option.opts[0] for option in options if option.opts[0] in _SHARED)
    yield f"\n### {ctx.command_path}\n\n```text\n{text.getvalue().rstrip()}\n\nAlso: {also}\n```\n"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
