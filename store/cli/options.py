"""The options that commands share, and the handles that they lead to."""

import functools
import os
from collections.abc import Callable
from typing import Any

import click

import store
from store.errors import NotFoundError

Command = Callable[..., None]

#: Spelt out because the modules that define them are slow to import.
PROVIDERS = ("anthropic", "openai-chat", "openai-responses")
SOURCES = (*PROVIDERS, "opencode", "claude-code", "codex", "pi", "archive")
EVENT = click.IntRange(0, 2**62)
_POLICY_FLAGS = ("context_window", "threshold", "tail_turns", "tail_tokens", "summarizer")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
all_users_option = click.option("--all-users", is_flag=True, help="Every user of every tenant.")


class Settings:
    """What the command line says of the policy."""

    def __init__(self, file: str | None, changes: dict[str, Any]) -> None:
        self._file = None if file is None else store.Policy.from_file(file)
        self._changes = {name: value for name, value in changes.items() if value is not None}
        self.given = bool(self._file or self._changes)

    def over(self, base: "store.Policy") -> "store.Policy":
        """A file replaces `base`, and flags change whichever applies."""
        return (self._file or base).replace(**self._changes)


class Scope:
    """The database and the user that a command is about. Nothing is opened until it is needed."""

    def __init__(self, target: str | None, schema: str | None, tenant: str, name: str) -> None:
        self.target, self.schema, self.tenant, self.name = target, schema, tenant, name
        self._store: store.Store | None = None

    def open(self, *, create: bool = False) -> "store.Store":
        if self._store is None:
            # Before its first write, the default database is simply an empty one.
            unborn = not create and self._is_unborn_default()
            opened = store.Store(":memory:" if unborn else self.target, schema=self.schema, migrate=create or unborn)
            self._store = click.get_current_context().with_resource(opened)
        return self._store

    def _is_unborn_default(self) -> bool:
        from store.db.database import default_path

        return self.target is None and not os.environ.get("CONVSTORE_URL") and not os.path.exists(default_path())

    def user(self, *, create: bool = False) -> "store.User":
        return self.open(create=create).user(self.name, self.tenant)

    def chat(self, id: str, settings: Settings | None = None, *, create: bool = False) -> "store.Conversation":
        user = self.user(create=create)
        chat = user.conversation(id)
        if not create:
            self.info(id)
        return user.conversation(id, policy=settings.over(chat.policy())) if settings and settings.given else chat

    def info(self, id: str) -> "store.Info":
        info = self.user().conversation(id).info()
        if info is None:
            raise NotFoundError(f"there is no conversation {id!r} for {self}. `convstore ls` lists them.")
        return info

    def __str__(self) -> str:
        return f"user {self.name!r}" + ("" if self.tenant == "default" else f" of tenant {self.tenant!r}")


def _declared(command: Command, *options: Callable[[Command], Command]) -> Command:
    """Adds options that `--help` lists after the command's own."""
    own = command.__dict__.pop("__click_params__", [])
    for option in reversed(options):
        command = option(command)
    command.__dict__["__click_params__"] += own
    return command


def scoped(*, owner: bool = True, db_help: str | None = None) -> Callable[[Command], Command]:
    """Gives a command a `scope`."""
    default = "A SQLite path or a database URL. Default: $CONVSTORE_URL, or else a private file."
    options = [
        click.option("--db", metavar="URL", help=db_help or default),
        click.option("--schema", metavar="NAME", help="The Postgres schema that holds the tables."),
        click.option("--tenant", metavar="NAME", default="default", show_default=True, help="The user's tenant."),
        click.option("--user", metavar="NAME", default="local", show_default=True, help="Whose conversations."),
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(db: str | None, schema: str | None, tenant: str = "", user: str = "", **rest: Any) -> None:
            command(scope=Scope(db, schema, tenant, user), **rest)

        return _declared(run, *options[: 4 if owner else 2])

    return decorate


def with_policy(command: Command) -> Command:
    """Gives a command `settings`."""

    @functools.wraps(command)
    def run(config: str | None, **rest: Any) -> None:
        changes = {name: rest.pop(name, None) for name in _POLICY_FLAGS}
        command(settings=Settings(config, changes), **rest)

    return _declared(
        run,
        click.option("--config", metavar="FILE", help="A policy, in YAML or JSON."),
        click.option("--context-window", metavar="TOKENS", type=int, help="The model's window."),
        click.option("--threshold", metavar="SHARE", type=float, help="The share of it at which to make room."),
        click.option("--tail-turns", metavar="N", type=int, help="The most turns that a summary keeps verbatim."),
        click.option("--tail-tokens", metavar="TOKENS", type=int, help="The most tokens that it keeps verbatim."),
    )


def exclusive(**given: object) -> None:
    """Refuses more than one of these arguments, which are named as the command's parameters are."""
    names = [name for name, value in given.items() if value is not None and value is not False and value != ()]
    if len(names) > 1:
        first, second = (
            name.upper() if name in ("id", "file") else f"--{name.replace('_', '-')}" for name in names[:2]
        )
        raise click.UsageError(f"{first} and {second} cannot go together.", click.get_current_context())
