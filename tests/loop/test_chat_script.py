from click.testing import CliRunner

from scripts.chat import main
from tests.builders import prose, text
from tests.fake_provider import Failure, FakeProvider, Reply


def test_a_chat_survives_an_error_compacts_and_resumes(sqlite_url):
    with FakeProvider(lambda request, n: Failure(400) if n == 1 else Reply(f"Reply {n}.\x1b[2J")) as provider:
        runner = CliRunner(env={"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "fake"})
        first = runner.invoke(main, ["--db", sqlite_url], "/compact\n" + f"{prose(300)}\n" * 4 + "/compact briefly\n")
        runner.invoke(main, ["--db", sqlite_url], "Again.\n", catch_exceptions=False)
    assert first.exit_code == 0 and provider.refusals == [] and "\x1b" not in first.output
    assert all(words in first.output for words in ("Nothing to compact", "Reply 3.", "Compacted to"))
    assert "briefly" in text(provider.requests[4]) and "Reply 4." in text(provider.requests[5])
