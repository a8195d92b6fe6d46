import json

from tests.builders import ids, kinds, prose, reply, text, tool_step, user


def test_prompt_prints_the_request_and_writes_nothing(cli, chat):
    assert json.loads(cli("prompt", "c", "--context-window", 2000)) == chat.prompt()
    assert json.loads(cli("prompt", "c", "--format", "openai-chat", "--at", 3)) == chat.prompt("openai-chat", 3)
    assert "no event 99" in cli.error("prompt", "c", "--at", 99)
    assert (chat.head(), chat.policy().context_window) == (16, 200_000)


def test_a_prepared_prompt_obeys_the_policy_file(cli, chat, tmp_path):
    (file := tmp_path / "agent.yaml").write_text("name: x\ncompression: {kind: sliding_window, windowSize: 1}\n")
    chat.append(user("Last"))
    request = json.loads(cli("prompt", "c", "--prepare", "--config", file, "--context-window", 2000))
    assert request == {"messages": [user("Last")]}
    file.write_text("contextWindw: 1000")
    assert "contextWindw" in cli.error("compact", "c", "--config", file)


def test_prune_follows_the_remembered_policy(cli, chat):
    assert "Nothing to prune" in cli("prune", "c")
    cli("append", "c", "--text", "Next", "--context-window", 3000)
    assert "Event 18 clears 3 tool outputs" in cli("prune", "c")


def test_compact_undo_pin_and_rewind_add_events(cli, chat):
    (summary,) = cli.json("compact", "c", "--tail-start-id", 13)
    assert (summary["id"], summary["summary"], summary["tail_start_id"]) == (17, True, 13)
    assert cli("pin", "c", 1) == "Event 18 pins event 1.\n"
    assert ids(chat.filter_compacted()) == [1, 17, 13, 14, 15, 16]
    cli("unpin", "c", 1)
    cli("undo", "c", 17)
    assert ids(chat.filter_compacted()) == list(range(1, 17))
    cli("rewind", "c", 1)
    assert "Nothing to compact" in cli("compact", "c")
    assert kinds(chat)[16:] == ["summary", "pin", "unpin", "undo", "rewind"]


def test_fork_shares_events_up_to_a_point(cli, chat):
    assert cli("fork", "c", "branch", "--at", 4) == "Forked 'c' at event 4 as 'branch'.\n"
    assert cli.json("log", "branch") == cli.json("log", "c")[:4]
    assert "exists already" in cli.error("fork", "c", "branch")


def test_replay_says_whether_it_is_exact_and_why_not(cli, alice, chat):
    result = cli.run("replay", "c", 8)
    assert json.loads(result.stdout) == chat.prompt(at=7)
    assert "is exact" in result.stderr
    assert "recorded no digest" in cli.run("replay", "c", 6).stderr
    assert "not a reply" in cli.error("replay", "c", 1)
    alice.redact("Question 1")
    assert "no longer exact: redaction 17" in cli.run("replay", "c", 8).stderr
    assert [cli.json("replay", "c", n)[0]["exact"] for n in (4, 8)] == [True, False]


def test_a_replay_diff_names_what_rewrote_the_prompt(cli, chat):
    chat.append(user("Last"))
    chat.compact(tail_start_id=13)
    chat.configure(system="Be brief.")
    chat.step(lambda _: reply())
    lines = cli("replay", "c", 20, "--diff").splitlines()
    assert lines[1].startswith("Since reply 16")
    assert [line.split()[:3] for line in lines[2:4]] == [["Why:", "summary", "18"], ["Why:", "config", "19"]]
    assert "".join(line[:1] for line in lines[5:]) == "+" + "-" * 12 + "+ ++"
    assert "first reply" in cli("replay", "c", 2, "--diff")


def test_simulate_reports_on_a_policy(bare):
    run = text([m for n in range(9) for m in (user(f"Task {n}"), *tool_step(f"t{n}", prose(600)), reply())])
    (found,) = bare.json("simulate", "-", "--context-window", 4000, input=run)
    assert found["steps"] == 18
    assert max(found["sizes"]) <= found["budget"] == 3000
    assert f"{max(found['sizes']):,} at most" in bare("simulate", "-", "--context-window", 4000, input=run)
