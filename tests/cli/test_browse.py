import json
import subprocess
import sys

from tests.builders import user


def test_ls_pages_by_cursor(cli, alice):
    for id in "abc":
        alice.conversation(id).append(user())
    first = cli.json("ls", "--limit", 2)
    assert [info["id"] for info in first + cli.json("ls", "--after", first[-1]["cursor"])] == ["c", "b", "a"]
    assert [line.split()[:3] for line in cli("ls", "--limit", 1).splitlines()] == [
        ["Id", "Format", "Events"],
        ["c", "anthropic", "1"],
    ]


def test_log_prints_every_event(cli, chat):
    chat.compact(tail_start_id=13)
    assert cli.json("log", "c") == [event.to_dict() for event in chat.events()]
    lines = cli("log", "c", "--after", 12).splitlines()
    assert [line.split()[3] for line in lines] == ["user", "assistant", "tool", "assistant", "summary"]
    assert "before event 13" in lines[-1]
    assert cli("log", "c", "--full", "--after", 2, "--limit", 1).count("weather") == 40


def test_stats_compare_the_history_with_the_prompt(cli, chat):
    chat.compact(tail_start_id=13)
    (found,) = cli.json("stats", "c", "--context-window", 8000)
    assert (found["kinds"], found["tool_calls"], found["live_messages"]) == ({"message": 16, "summary": 1}, 4, 5)
    assert found["history_tokens"] > found["prompt_tokens"] == chat.prompt().tokens
    assert (found["budget"], found["usage"]["input_tokens"]) == (6000, 5000)
    assert "17: 16 messages, 1 summary" in cli("stats", "c")


def test_usage_is_grouped_as_asked(cli, chat):
    totals = {"calls": 4, "input_tokens": 5000, "output_tokens": 20, "cache_read_tokens": 0, "cache_write_tokens": 0}
    assert cli.json("usage", "--by", "model,conversation") == [{"conversation": "c", "model": "m"} | totals]
    assert cli("usage", "--all-users").splitlines()[1].split() == ["default", "alice", "4", "5,000", "20", "0", "0"]
    assert "'week'" in cli.error("usage", "--by", "week")


def test_search_says_when_there_is_more(cli, chat):
    assert [hit["event_id"] for hit in cli.json("search", "question")] == [13, 9, 5, 1]
    result = cli.run("search", "question", "--conversation", "c", "--limit", 1)
    assert result.stdout.splitlines()[1:] == ["c                13  user  Question 3"]
    assert "raise --limit" in result.stderr


def test_follow_prints_each_event_as_it_lands(url, chat):
    arguments = ["follow", "c", "--after", "15", "--json", "--timeout", "60", "--db", url, "--user", "alice"]
    with subprocess.Popen([sys.executable, "-m", "store", *arguments], stdout=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline())["id"] == 16
            chat.append(user("Live"))
            assert json.loads(follower.stdout.readline())["message"] == user("Live")
        finally:
            follower.kill()
