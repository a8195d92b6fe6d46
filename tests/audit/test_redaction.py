"""What a redaction does to messages and to the text derived from them."""

import json
from urllib.parse import quote, quote_plus

import pytest

from store import InputError, Policy
from store.events import Event
from store.jsontext import strings
from store.redaction import Secret
from tests.audit.tools import said, stored, talk
from tests.builders import FORMATS, calls, kinds, prose, reply, result, text, tool_step, user
from tests.shared import needs_shared, problems

KEY = "sk-live-Zq81xWv7Kp3Rm9Tb"
SECRETS = [
    KEY,
    'qz"7Kp\'wv"81x',
    "C:\\zq81\\\\wv7\\new",
    "BEGINZQ\nKp3Rm9Tb\n\tWv7ENDX",
    "我的口令是青花瓷九号",
    "4929173355018264",
    "purple otter  juggles marmalade",
    "p@ss/wörd+😀&zq81",
]


def cleaned(secret, message, **data):
    secret = Secret(secret)
    message, data = secret.event(Event(1, "message", "user", "anthropic", message, data), secret.whole)
    return data or message


def spellings(secret):
    once = json.dumps(secret)[1:-1]
    return [secret, once, json.dumps(once)[1:-1], text(secret)[1:-1], quote(secret, safe=""), quote_plus(secret)]


def everywhere(chat, secret, format):
    """Puts the secret in every kind of place, and has summaries, placeholders and clips made from it."""
    schema = {"type": "object", "properties": {"token": {"type": "string", "default": secret}}}
    chat.configure(f"Log in with {secret}.", [{"name": "read", "description": secret, "input_schema": schema}])
    chat.describe(title=f"About {secret}", metadata={"found": [{"in": secret}]})
    for turn in range(5):
        chat.append(user(f"{prose(20 + turn)} {secret} {prose(60)}"))
        arguments = {"command": f"{prose(10 + turn)} {secret}", "nested": json.dumps({"token": secret})}
        for n in range(3):
            output = f"Error: {' '.join(spellings(secret))}\n{prose(2_500 if turn == 4 and n == 2 else 500)}"
            chat.append(tool_step(f"c{turn}{n}", output, format, arguments=arguments))
            chat.prepare()
        chat.append(reply(f"I used {secret}."))
    chat.compact(instructions=f"Keep {secret}")
    chat.append(user())


@needs_shared
@pytest.mark.parametrize(("secret", "format"), list(zip(SECRETS, FORMATS * 3, strict=False)))
def test_no_piece_of_a_secret_is_left_and_the_conversation_goes_on(url, alice, secret, format):
    chat = alice.conversation("a", format, Policy(context_window=6_000, prune_minimum=100, prune_protect=100))
    everywhere(chat, secret, format)
    assert {"summary", "prune"} <= set(kinds(chat))
    before = chat.fork("before", at=chat.head() - 2)
    assert alice.search(secret)

    alice.redact(secret, reason=f"{secret} leaked")

    after = chat.fork("after", at=chat.head() - 3)
    everything = stored(url)
    assert [spelling for spelling in spellings(secret) if spelling.encode() in everything] == []
    for each in (chat, before, after):
        words = "\n".join(strings([[event.message, event.data] for event in each.events()]))
        forms = (secret, " ".join(secret.split()))
        assert [form[n : n + 7] for form in forms for n in range(len(form) - 6) if form[n : n + 7] in words] == []
        talk(each, 3).append(user())
        assert each.compact()
        assert [problems(target, dict(each.prepare(target))) for target in FORMATS] == [[], [], []]
    assert len(alice.verify()) == 3


@needs_shared
@pytest.mark.parametrize("format", FORMATS)
def test_redacting_the_words_of_a_format_leaves_prompts_valid(alice, format):
    words = ["user", "assistant", "content", "role", "type", "tool", "function", "read", "path", "object", "c1", "1"]
    chat = alice.conversation("a", format)
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    chat.configure(tools=[{"name": "read", "input_schema": schema}])
    talk(chat, 4, " ".join(words)).compact()
    chat.append([user(" ".join(words)), *tool_step("c1", "fine", format)])
    roles = [event.role for event in chat.filter_compacted()]
    for word in [*words, '"', "e"]:
        alice.redact(word)
        prompt = dict(chat.prepare())
        assert [problems(target, dict(chat.prompt(target))) for target in FORMATS] == [[], [], []], word
        assert chat.pending_calls() == []
        assert json.dumps(schema) in json.dumps(prompt["tools"])
    assert [event.role for event in chat.filter_compacted()] == roles
    assert not set(words) & set(next(chat.events(1)).message["content"].split())
    chat.verify()


def test_a_secret_that_a_summary_cut_short_goes_too(alice):
    chat = alice.conversation(
        "a", policy=Policy(summarizer=lambda _: f"The key starts {KEY[:14]} and ends {KEY[-8:]}.")
    )
    talk(chat, 6, f"{prose(50)} {KEY}").compact()
    alice.redact(KEY)
    assert "The key starts [redacted] and ends [redacted]." in text(dict(chat.prompt()))


def test_a_trim_loses_the_secret_in_messages_that_its_strategy_wrote(url, alice):
    class Digest:
        def compress(self, messages, budget, counter):
            return [user(f"Earlier: {KEY[:16]}"), messages[-1]]

    chat = talk(alice.conversation("a", policy=Policy(context_window=2_000, strategy=Digest())), 9, prose(200) + KEY)
    chat.append(user())
    assert KEY[:16] in text(dict(chat.prepare()))
    alice.redact(KEY)
    assert "Earlier: [redacted]" in text(dict(chat.prepare()))
    assert KEY[8:16].encode() not in stored(url)


def test_text_that_only_resembles_the_secret_stays(alice):
    secret, policy = "database password swordfish", Policy(summarizer=lambda _: "The database is down. Try swordfish.")
    chat = talk(alice.conversation("a", policy=policy), 6, prose(40))
    earlier = chat.compact()
    other = chat.fork("other")
    chat.append([user(secret), reply("Is the database down?")])
    later, unrelated = (talk(each, 6, prose(40)).compact() for each in (chat, other))
    (redaction,) = alice.redact(secret)
    assert redaction.changed == [earlier.id + 1, later.id]
    assert "The database is down. Try [redacted]." in text(dict(chat.prompt()))
    assert list(other.events())[-1].message == unrelated.message


def test_a_clip_that_cuts_through_the_secret_shows_none_of_it(alice):
    chat = alice.conversation("a", policy=Policy(context_window=4_000))
    chat.append([user(), *tool_step("c1", KEY * 2_000)])
    assert "clipped" in text(dict(chat.prepare()))
    alice.redact(KEY)
    shown = text(dict(chat.prepare()))
    assert "clipped" in shown and not any(KEY[n : n + 4] in shown for n in range(len(KEY) - 3))


def test_a_snippet_loses_the_piece_that_it_shows(alice):
    chat = alice.conversation("a")
    chat.append([user(KEY), *tool_step("c1", f"…{KEY[9:]} and {KEY[:12]}…")])
    alice.redact(KEY)
    assert said(chat)[2][0]["content"] == "…[redacted] and [redacted]…"


def test_an_earlier_reason_can_be_redacted(url, alice):
    chat = talk(alice.conversation("a"), 2)
    alice.redact("question 0", reason=f"asked by the holder of {KEY}")
    alice.redact(KEY)
    assert list(chat.events())[4].data["reason"] == "asked by the holder of [redacted]"
    assert KEY.encode() not in stored(url)
    assert len({chat.verify(), chat.fork("b", at=5).verify(), chat.fork("c", at=1).verify()}) == 3


def test_thinking_is_redacted_and_no_longer_sent(alice):
    chat = alice.conversation("a")
    thinking = {"type": "thinking", "thinking": f"Use {KEY}", "signature": "c2ln"}
    chat.append([user(), reply([thinking, {"type": "text", "text": "Done."}]), user()])
    alice.redact(KEY)
    assert said(chat)[1][0] == thinking | {"thinking": "Use [redacted]"}
    assert "thinking" not in text(dict(chat.prompt())) + text(dict(chat.fork("b", at=3).prompt()))


def test_arguments_stay_json_even_when_the_secret_is_a_number():
    for format in FORMATS:
        given, wanted = (calls("c", format=format, arguments={"pin": pin})[0] for pin in (482193, "[redacted]"))
        assert text(cleaned("482193", given)).replace(" ", "") == text(wanted).replace(" ", "")


def test_a_key_that_is_data_is_redacted_and_keeps_its_value():
    (call,) = calls("c", arguments={KEY: 1, "redacted": 2})
    assert cleaned(KEY, call)["content"][0]["input"] == {"redacted_": 1, "redacted": 2}


def test_a_secret_behind_a_repeated_key_goes():
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"a": "swordfish", "a": "x"}'}
    assert cleaned("swordfish", call)["arguments"] == '{"a": "[redacted]", "a": "x"}'


@pytest.mark.parametrize(
    ("block", "type"),
    [
        ({"type": "image", "source": {"type": "url", "url": f"https://example.com/a.png?key={KEY}"}}, "text"),
        ({"type": "image_url", "image_url": {"url": f"https://example.com/a.png?key={KEY}"}}, "text"),
        ({"type": "input_file", "file_url": f"https://example.com/{KEY}.pdf"}, "input_text"),
    ],
)
def test_media_that_could_no_longer_be_fetched_becomes_text(block, type):
    assert cleaned(KEY, user([block])) == user([{"type": type, "text": "[redacted]"}])


def test_a_chance_match_in_encoded_data_or_a_built_in_tool_is_left():
    image = user([{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "ab2025bash64"}}])
    tools = [{"type": "bash_20250124", "name": "bash"}]
    for secret in ("2025", "bash", "64", "png"):
        assert (cleaned(secret, image), cleaned(secret, None, tools=tools)) == (image, {"tools": tools})


def test_odd_secrets_are_removed_entirely():
    assert cleaned("d]x", user("d]xx"))["content"] == "[redacte"
    assert cleaned("redacted", user("redacted"))["content"] == "***"
    assert cleaned(f"{KEY}\n", result("c", KEY)) == result("c", "[redacted]")
    assert cleaned("\\" * 30 + "x", user("\\" * 200 + "yx")) == user("\\" * 200 + "yx")


@pytest.mark.parametrize("secret", ["", " \n", None, b"key", "x" * 20_001], ids=range(5))
def test_what_cannot_be_a_secret_is_refused(secret):
    with pytest.raises(InputError):
        Secret(secret)
