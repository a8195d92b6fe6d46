"""Real transcripts, imported as one folder and checked against the files themselves."""

import json
import re
from collections import Counter

from store.formats import parts_of
from tests.builders import FORMATS
from tests.shared import needs_shared, problems
from tests.transcripts.test_real_logs import MARKS, ROOT

pytestmark = needs_shared

#: How a call and a compaction look in each kind of file.
SIGNS = {name: (call, compaction) for name, (call, _, compaction) in MARKS.items()} | {
    "anthropic": (MARKS["claude-code"][0], "(?!)"),
    "openai-chat": ('"arguments":', "(?!)"),
    "openai-responses": (MARKS["codex"][0], "(?!)"),
}


def test_every_file_imports_whole_and_only_once(cli, alice):
    results = cli.json("import", ROOT)
    assert {result["file"] for result in results} == set(map(str, ROOT.glob("*/*")))
    for result in results:
        found = Counter()
        for chat in (alice.conversation(each["conversation"]) for each in result["conversations"]):
            for event in chat.events():
                found.update(
                    [p.kind for p in parts_of(event.message, event.format)]
                    if event.format and event.message
                    else [event.kind]
                )
            for format in FORMATS:
                assert problems(format, chat.prompt(format)) == [], (chat.id, format)
        source = (ROOT / result["file"]).read_text(encoding="utf-8")
        expected = [len(re.findall(sign, source)) for sign in SIGNS[result["format"]]]
        assert [found["call"], found["summary"]] == expected, result["file"]
    assert not any(each["added"] for result in cli.json("import", ROOT) for each in result["conversations"])


def test_a_log_imported_as_it_grows_has_the_tails_that_it_names(cli, alice):
    lines = (ROOT / "pi/two-compactions.jsonl").read_bytes().splitlines(keepends=True)
    for length in (400, len(lines)):
        cli("import", "-", "--conversation", "pi", input=b"".join(lines[:length]))
    entries = list(map(json.loads, lines))
    named = [entries[entry["firstKeptEntryIndex"]] for entry in entries if entry["type"] == "compaction"]
    events = list(alice.conversation("pi").events())
    tails = [events[event.tail_start_id - 1] for event in events if event.summary]
    assert [tail.created_at.isoformat()[:23] for tail in tails] == [entry["timestamp"][:23] for entry in named]
    assert Counter(event.kind for event in events) == {"message": 990, "summary": 2}
