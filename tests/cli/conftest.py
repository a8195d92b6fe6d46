import json
from dataclasses import dataclass

import pytest
from click.testing import CliRunner

from store.cli import main
from tests.builders import prose, reply, tool_step, user


@dataclass
class Command:
    """Runs `convstore` in this process, with these options after the command's own."""

    options: tuple = ()

    def run(self, *arguments, input=None):
        arguments = [str(argument) for argument in (*arguments, *self.options)]
        return CliRunner().invoke(main, arguments, input, catch_exceptions=False)

    def __call__(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    def json(self, *arguments, **options):
        return [json.loads(line) for line in self(*arguments, "--json", **options).splitlines()]

    def error(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.exit_code != 0
        (line,) = result.stderr.splitlines()
        assert line.startswith("Error: ")
        return line


@pytest.fixture
def bare():
    return Command()


@pytest.fixture
def cli(url):
    """The command, as alice, on the database of the `alice` fixture."""
    return Command(("--db", url, "--user", "alice"))


@pytest.fixture
def chat(alice):
    """Four turns of four events: a request, a call, its long output and a reply. The replies record their prompts."""
    chat = alice.conversation("c")
    for n in range(4):
        chat.append([user(f"Question {n}"), *tool_step(f"t{n}", prose(400))])
        chat.prepare()
        chat.append(reply(f"Answer {n}") | {"model": "m", "usage": {"input_tokens": 500 * (n + 1), "output_tokens": 5}})
    return chat


@pytest.fixture(autouse=True)
def _width(monkeypatch):
    """Rows are cut to the terminal that the tests happen to run in."""
    monkeypatch.setenv("COLUMNS", "120")
