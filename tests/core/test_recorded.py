"""Real conversations, replayed message by message through a small window."""

import json

import pytest

from store import Policy
from store.formats import FORMATS as MODULES
from tests.builders import FORMATS, kinds
from tests.shared import SHARED, needs_shared, problems

pytestmark = needs_shared
POLICY = Policy(context_window=32_000)


def recordings(format):
    for path in sorted((SHARED / "transcripts" / format).iterdir()):
        content = path.read_text(encoding="utf-8")
        for n, record in enumerate(content.strip().split("\n") if path.suffix == ".jsonl" else [content]):
            body = json.loads(record)
            yield f"{path.stem}-{n}", body if isinstance(body, dict) else {"messages": body}


@pytest.mark.parametrize("format", FORMATS)
def test_every_prompt_fits_and_is_accepted_and_no_message_is_lost(alice, format):
    made = set()
    for name, body in recordings(format):
        chat, previous = alice.conversation(name, format, POLICY), None
        chat.configure(body.get("system"), body.get("tools"))
        for message in body["messages"]:
            role = MODULES[format].role(message)
            # A Responses reply is a run of items.
            if role == "assistant" and chat.head() and (previous != role or format != "openai-responses"):
                prepared = chat.prepare()
                assert prepared.tokens <= POLICY.budget, (name, prepared.at)
                for prompt in (prepared, *(chat.prompt(other) for other in FORMATS if other != format)):
                    assert problems(prompt.format, prompt) == [], (name, prompt.at)
            chat.append(message)
            previous = role
        stored = [event.message for event in chat.events() if event.kind == "message"]
        assert json.dumps(stored) == json.dumps(body["messages"])
        made.update(kinds(chat))
    assert "summary" in made
