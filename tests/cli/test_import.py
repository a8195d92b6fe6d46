import json

import pytest

from tests.builders import calls, kinds, reply, system, text, tool_step, user
from tests.transcripts import builders as logs
from tests.transcripts.builders import jsonl

LOG = [
    logs.says("u1", None, "My key is sk-live-12345"),
    logs.calls("c1", "u1"),
    logs.returns("r1", "c1"),
    logs.microcompacts("m1", "r1", "c1"),
    logs.replies("a1", "m1"),
    *logs.compacts("s1", "a1"),
    logs.says("u2", "s1"),
    logs.replies("a2", "u2"),
]


def save(path, messages):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(messages))
    return path


def stored(alice, id):
    return [event.message for event in alice.conversation(id).events()]


def added(results):
    return [conversation["added"] for result in results for conversation in result["conversations"]]


def test_it_reports_what_was_added_known_and_skipped(cli, alice):
    data = jsonl([*LOG, {"type": "novelty", "sessionId": "s"}]) + b'{"type": "us'
    output = cli("import", "-", input=data)
    assert "s: added 6 messages, 1 prune, 1 summary" in output
    assert "skipped: novelty (1)" in output
    assert "stdin, line 11: the last record is cut short" in output
    assert "s: nothing new; 8 there already" in cli("import", "-", input=data)


def test_a_growing_log_ends_as_the_whole_one_does(cli, alice):
    for length in range(1, len(LOG) + 1):
        cli("import", "-", input=jsonl(LOG[:length]))
    cli("import", "-", "--conversation", "whole", input=jsonl(LOG))
    assert stored(alice, "s") == stored(alice, "whole")


def test_a_second_import_does_not_bring_a_secret_back(cli, alice):
    cli("import", "-", input=jsonl(LOG[:3]))
    cli("redact", "sk-live-12345", "--yes")
    assert added(cli.json("import", "-", input=jsonl(LOG))) == [{"message": 3, "prune": 1, "summary": 1}]
    assert "sk-live" not in cli("export")


@pytest.mark.parametrize("resave", [
    lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"),
    lambda data: "\n".join(json.dumps(entry, indent="\t") for entry in LOG).encode(),
], ids=["windows", "indented"])  # fmt: skip
def test_a_resaved_file_gives_the_same_events(cli, resave):
    cli("import", "-", "--conversation", "a", input=jsonl(LOG))
    cli("import", "-", "--conversation", "b", input=resave(jsonl(LOG)))
    assert cli.json("log", "a") == cli.json("log", "b")
    assert added(cli.json("import", "-", "--conversation", "a", input=resave(jsonl(LOG)))) == [{}]


def test_a_damaged_record_is_named_and_nothing_is_stored(cli, alice, tmp_path):
    (file := tmp_path / "chat.jsonl").write_bytes(jsonl([*tool_step("t"), {"role": "user", "content": 7}, reply()]))
    assert "chat.jsonl, line 3" in cli.error("import", file)
    assert alice.conversations() == []


def test_files_in_a_folder_are_named_by_their_paths(cli, alice, tmp_path):
    folder = tmp_path / "logs"
    for name in ("top.json", "a/chat.json", "b/chat.json", ".hidden/chat.json"):
        save(folder / name, [user(name)])
    save(folder / "settings.json", {"theme": "dark"})
    (folder / "README.md").write_text("# Logs")
    result = cli.run("import", folder)
    assert result.exit_code == 0
    assert "settings.json: passed over" in result.stderr
    assert "passed over 1 file" in result.stderr
    assert {info.id: stored(alice, info.id) for info in alice.conversations()} == {
        id: [user(f"{id}.json")] for id in ("top", "a/chat", "b/chat")
    }
    save(folder / "0/chat.json", [user()])
    assert added(cli.json("import", folder)) == [{"message": 1}, {}, {}, {}]


@pytest.mark.parametrize(("names", "ids"), [
    (["a/chat.json", "b/chat.json"], {"a/chat", "b/chat"}),
    (["chat.json", "chat.txt"], {"chat.json", "chat.txt"}),
    (["chat.json", "chat.json"], {"chat"}),
])  # fmt: skip
def test_named_files_with_one_stem_stay_apart(bare, tmp_path, names, ids):
    bare("import", *(save(tmp_path / name, [user(name)]) for name in names))
    assert {info["id"] for info in bare.json("ls")} == ids


def test_one_bad_file_does_not_stop_the_others(cli, alice, tmp_path):
    (tmp_path / "a.json").write_text('[{"role": "user",, }]')
    assert "a.json, line 1" in cli.error("import", tmp_path / "a.json", save(tmp_path / "b.json", [user()]))
    assert [info.id for info in alice.conversations()] == ["b"]


def test_a_misspelt_name_stops_everything(cli, alice, tmp_path):
    assert "No such file" in cli.error("import", save(tmp_path / "a.json", [user()]), tmp_path / "typo.json")
    assert alice.conversations() == []


def test_another_file_cannot_take_over_an_id(cli, alice, tmp_path):
    cli("import", save(tmp_path / "chat.json", [user("One")]))
    assert "another id" in cli.error("import", save(tmp_path / "chat.json", [user("Two")]))
    assert stored(alice, "chat") == [user("One")]


def test_plain_text_takes_the_format_of_its_conversation(cli, alice):
    cli("import", "-", "--format", "openai-responses", input=jsonl([user()]))
    cli("import", "-", input=jsonl([user(), reply()]))
    assert [event.format for event in alice.conversation("stdin").events()] == ["openai-responses"] * 2


def test_append_takes_text_a_list_or_lines(cli, alice):
    assert cli("append", "c", "--text", "Be brief.", "--role", "system") == "Stored as event 1 of 'c'.\n"
    assert cli("append", "c", input=json.dumps([user(), reply()])) == "Stored as events 2-3 of 'c'.\n"
    assert [event["id"] for event in cli.json("append", "c", "-", input=jsonl(tool_step("t")))] == [4, 5]
    assert stored(alice, "c") == [system(), user(), reply(), *tool_step("t")]


def test_append_honours_key_expect_pin_and_policy(cli, alice):
    for _ in range(2):
        cli("append", "c", "--text", "Hi", "--key", "k", "--pin", "--context-window", 9000)
    assert "is at event 1, not 0" in cli.error("append", "c", "--text", "Hi", "--expect", 0)
    chat = alice.conversation("c")
    assert ([event.data["pin"] for event in chat.events()], chat.policy().context_window) == ([True], 9000)


@pytest.mark.parametrize(("data", "complaint"), [
    (jsonl([user()]) + b'{"role": "us', "middle of a value"),
    (text([user(), *calls("t", format="openai-chat")]), "openai-chat"),
    ('{"role": "user", "content": "x", "score": NaN}', "score"),
    (text({"messages": [user()]}), "convstore import"),
    ("Hello", "expected a JSON object"),
    ("[]", "no messages"),
    ("", "empty"),
])  # fmt: skip
def test_a_bad_append_stores_none_of_the_batch(cli, alice, data, complaint):
    alice.conversation("c").append(user())
    assert complaint in cli.error("append", "c", input=data)
    assert kinds(alice.conversation("c")) == ["message"]
