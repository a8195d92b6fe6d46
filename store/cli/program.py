"""The top of the command: its list of commands, and one line on stderr for whatever goes wrong."""

import io
import os
import sys
from typing import Any, NoReturn

import click

from store.cli.terminal import complain
from store.errors import StoreError

_SCOPE = ("--db", "--schema", "--tenant", "--user")


class Program(click.Group):
    def __init__(self, name: str, help: str, sections: dict[str, list[click.Command]]) -> None:
        super().__init__(
            name,
            [command for commands in sections.values() for command in commands],
            help=help,
            epilog="Options such as --db and --user go after the command's name. See convstore COMMAND --help.",
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        )
        self.sections = sections
        click.version_option(package_name="convstore", message="convstore %(version)s")(self)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in self.sections.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:{width}}", c.get_short_help_str(100)) for c in commands])

    def invoke(self, ctx: click.Context) -> None:
        super().invoke(ctx)
        # Inside click's own handling of a closed pipe, rather than at exit.
        sys.stdout.flush()

    def main(self, *arguments: Any, **options: Any) -> NoReturn:
        # Python has None for a stream that the caller closed.
        sys.stdin, sys.stdout = sys.stdin or io.TextIOWrapper(io.BytesIO()), sys.stdout or open(os.devnull, "w")  # noqa: SIM115
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        status, options["standalone_mode"] = 1, False
        try:
            status = super().main(*arguments, **options) or 0
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            status = 2
        except click.UsageError as error:
            complain(_advice(error))
            status = 2
        except (click.ClickException, StoreError) as error:
            complain(str(error))
        except OSError as error:
            complain(f"{error.filename or 'cannot read or write'}: {error.strerror or error}.")
            _drop_unwritable_output()
        except click.Abort:
            status = 130
        sys.exit(status)


def _advice(error: click.UsageError) -> str:
    ctx = error.ctx
    if isinstance(error, click.NoSuchOption) and error.option_name in _SCOPE and ctx and ctx.parent is None:
        return f"{error.option_name} goes after the command's name, as in: convstore ls {error.option_name} ..."
    text = " ".join(error.format_message().split())
    return f"{text}{'' if text[-1] in '.?' else '.'} See {ctx.command_path if ctx else 'convstore'} --help."


def _drop_unwritable_output() -> None:
    """Python would try it again at exit, and print a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        sys.stdout = io.StringIO()
