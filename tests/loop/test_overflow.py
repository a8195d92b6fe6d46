import anthropic
import pytest

from store import ContextOverflowError, Policy, Store
from store.formats.refusals import Overflow, overflow
from tests.builders import kinds, messages, prose, reply, text, user
from tests.fake_provider import Failure, Reply, tool_loop
from tests.loop.agent import SMALL, TASK, crowded, image, of_kind, sender, serving, work

STYLES = [
    ("anthropic", "anthropic"),
    ("openai", "openai-chat"),
    ("openai", "openai-responses"),
    ("vllm", "openai-chat"),
    ("llama.cpp", "openai-chat"),
]


@pytest.mark.parametrize(("style", "format"), STYLES)
def test_a_loop_finishes_in_a_window_half_the_declared_one(owner, style, format):
    chat = owner.conversation("c", format, Policy(context_window=8_000))
    chat.append(user(TASK))
    with serving(tool_loop(40, thinking=True), window=4_000, overflow=style) as provider:
        work(chat, sender(provider, format), lambda n: prose(2_500 if n == 20 else 300), format)
    assert len(provider.requests) == 41 and len(provider.refusals) == 1
    assert all(messages(request).count(user(TASK)) == 1 for request in provider.requests)
    [limit] = of_kind(chat, "limit")
    assert limit.data["window"] == 4_000
    assert next(chat.events(limit.id)).data["trigger"] == "overflow"


def test_every_worker_knows_the_limit_that_one_learned(url):
    with Store(url) as first, Store(url) as second, serving(window=3_000) as provider:
        crowded(first.user("alice"), Policy(), 30).step(sender(provider))
        chat = second.user("alice").conversation("c")
        for _ in range(12):
            chat.append(user(prose(300)))
            chat.step(sender(provider))
    assert len(provider.refusals) == 1


def test_declaring_another_window_forgets_the_learned_one(owner):
    with serving(window=3_000) as provider:
        crowded(owner, Policy(), 30).step(sender(provider))
    chat = owner.conversation("c", policy=Policy(context_window=100_000))
    chat.append(user(prose(5_000)))
    assert chat.prepare().tokens > 5_000


def test_a_refusal_without_figures_is_cured_too(alice):
    chat = crowded(alice, Policy(), 40)

    def send(prompt):
        if len(text(prompt)) > 6_000:
            raise RuntimeError("Input is too long for requested model.")
        return reply()

    assert chat.step(send) == reply()
    assert of_kind(chat, "summary")[0].data["trigger"] == "overflow"


def test_retries_are_bounded_and_end_in_one_typed_error(alice):
    chat, sent = crowded(alice, Policy(), 40), []

    def send(prompt):
        sent.append(prompt)
        raise RuntimeError("prompt is too long")

    with pytest.raises(ContextOverflowError) as caught:
        chat.step(send)
    assert 1 < len(sent) <= 4 and isinstance(caught.value.__cause__, RuntimeError)
    assert [event.message for event in chat.events()].count(user(TASK)) == 1


@pytest.mark.parametrize("failure", [Failure(429, "too many tokens"), Failure(500), Failure(400, "bad tool")])
def test_other_errors_pass_through_and_record_nothing(owner, failure):
    chat = crowded(owner, count=2)
    with serving(lambda request, n: failure) as provider, pytest.raises(anthropic.APIStatusError):
        chat.step(sender(provider))
    assert len(provider.requests) == 1 and set(kinds(chat)) == {"message"}


def test_without_auto_a_refusal_changes_nothing(alice):
    chat = crowded(alice, SMALL.replace(auto=False))
    with serving(window=1_000) as provider, pytest.raises(ContextOverflowError, match="auto=False"):
        chat.step(sender(provider))
    assert set(kinds(chat)) == {"message"}


@pytest.mark.parametrize("limits", [{"max_bytes": 150_000}, {"max_images": 8}], ids=["bytes", "images"])
def test_too_much_media_is_replaced_and_the_limit_remembered(owner, limits):
    chat = owner.conversation("c")
    chat.append(user(TASK))
    with serving(tool_loop(30), **limits) as provider:
        work(chat, sender(provider), lambda n: [image(12_000)])
    assert len(provider.refusals) == 1 and "summary" not in kinds(chat)
    assert "removed to save space" in text(provider.requests[-1])
    assert all('"image"' in text(messages(request)[-1]) for request in provider.requests[1:])


def test_one_oversized_image_does_not_ban_later_ones(owner):
    chat = owner.conversation("c")
    with serving(max_bytes=50_000) as provider:
        for padding in (60_000, 100):
            chat.append(user([{"type": "text", "text": "What is this?"}, image(padding)]))
            chat.step(sender(provider))
    assert [text(request).count('"image"') for request in provider.requests] == [0, 1]


def test_old_screenshots_go_before_any_refusal_and_no_summariser_sees_them(owner):
    asked = []
    chat = owner.conversation("c", policy=Policy(summarizer=lambda request: asked.append(request) or "Shots."))
    chat.append([m for _ in range(110) for m in (user([image()]), reply())] + [user(TASK)])
    assert text(chat.prepare()).count('"image"') == 50
    chat.compact()
    assert image()["source"]["data"] not in asked[0]


def test_a_reply_stopped_by_the_window_is_asked_for_again(alice):
    chat = crowded(alice, Policy(), 30)
    stopped = Reply("Half a sent", stop_reason="model_context_window_exceeded")
    with serving(lambda request, n: Reply("Whole.") if n else stopped) as provider:
        assert chat.step(sender(provider)).content[0].text == "Whole."
    assert "Half" not in text(chat.prompt())
    assert alice.usage()[0].calls == 2


def test_a_stopped_reply_is_kept_and_counted_once_if_no_room_can_be_made(alice):
    chat = crowded(alice, Policy(), 0)
    with serving(lambda request, n: Reply(prose(900), stop_reason="model_context_window_exceeded")) as provider:
        chat.step(sender(provider))
    assert list(chat.events())[-1].data["stop_reason"] == "model_context_window_exceeded"
    assert alice.usage()[0].calls == len(provider.requests) == 1


@pytest.mark.parametrize(
    ("said", "read"),
    [
        ("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", Overflow(200_000, 188_240)),
        ("maximum context length is 4096 tokens. You requested 5000 (4500 in the messages)", Overflow(4_096, 4_500)),
        ("Your input exceeds the context window of this model.", Overflow()),
        ("Too many tokens, please wait before trying again.", None),
    ],
)
def test_refusals_are_read_for_their_figures(said, read):
    assert overflow(RuntimeError(said)) == read


def test_a_refusal_is_known_by_its_type_without_a_status():
    typed = RuntimeError("refused")
    typed.type = "exceed_context_size_error"
    assert overflow(typed) == Overflow()
    assert overflow(RuntimeError("request_too_large")) == Overflow(media=True, bytes=True)
