import threading

import pytest

from store import InputError, Policy
from store.counters import ESTIMATE, AnthropicCounter, Tiktoken
from store.formats.replies import usage
from store.strategies import Pipeline, RoundWindow, SlidingWindow, TokenBudget
from tests.builders import prose, user
from tests.fake_provider import FakeProvider
from tests.loop.agent import SMALL, crowded
from tests.shared import needs_shared

FILES = {
    "kind: Agent\nname: a\ncompression: {kind: sliding_window, windowSize: 30}\ntokenCounter: {kind: estimate}": Policy(
        strategy=SlidingWindow(30)
    ),
    "compression: {kind: token_budget, toolResultEvictionThreshold: 0.3}": Policy(strategy=TokenBudget(0.3)),
    "compression: [{kind: round_window, maxRounds: 2}, token_budget]": Policy(
        strategy=Pipeline(RoundWindow(2), TokenBudget())
    ),
    '\ufeff{\r\n\t"contextWindow": 8000,\r\n\t"protected_tools": ["skill"]\r\n}': Policy(
        8_000, protected_tools=["skill"]
    ),
}
MISTAKES = {
    "treshold: 0.4": "treshold",
    "atuo: false": "atuo",
    "compression: {kind: sliding_window, windowSzie: 3}": "windowSzie",
    "auto: true\nauto: false": "twice",
    "spec: {contextWindow: 8000}": "top level",
    "contextWindow: 8,000": "context_window",
    "created: 2027-13-45": "YAML",
    "summarizer: {kind: anthropic, maxTokens: lots}": "max_tokens",
}


def loaded(folder, content):
    (folder / "policy").write_bytes(content.encode())
    return Policy.from_file(folder / "policy")


@pytest.mark.parametrize("content", FILES)
def test_a_file_loads_as_written(tmp_path, content):
    assert loaded(tmp_path, content) == FILES[content]


@pytest.mark.parametrize("content", MISTAKES)
def test_a_mistake_in_a_file_is_named(tmp_path, content):
    with pytest.raises(InputError, match=MISTAKES[content]):
        loaded(tmp_path, content)


def test_a_conversation_remembers_its_policy_but_no_code(alice):
    policy = SMALL.replace(auto=False, strategy=Pipeline(RoundWindow(2), TokenBudget(0.3)))
    crowded(alice, policy.replace(summarizer=str.upper, counter="anthropic"))
    assert alice.conversation("c").policy() == policy


@pytest.mark.parametrize("server", ["anthropic", "vllm", "llama.cpp"])
def test_for_model_reads_the_servers_limits(server):
    with FakeProvider(window=64_000, max_output=9_000, overflow=server) as provider:
        policy = Policy.for_model(provider.anthropic() if server == "anthropic" else provider.openai(), "m")
    assert (policy.context_window, policy.max_output) == (64_000, 9_000 if server == "anthropic" else 16_000)


def test_for_model_says_when_the_server_gives_no_window():
    with FakeProvider() as provider, pytest.raises(InputError, match="no context window"):
        Policy.for_model(provider.openai(), "m")


def test_cached_tokens_are_counted_once():
    assert (
        usage({"prompt_tokens": 184_704, "prompt_tokens_details": {"cached_tokens": 183_936}})["input_tokens"]
        == 184_704
    )
    assert usage({"input_tokens": 1, "cache_read_input_tokens": 80_000})["input_tokens"] == 80_001


@needs_shared
def test_tiktoken_takes_special_tokens_as_text():
    assert Tiktoken().count_text_tokens("<|endoftext|>") == 7


def test_tiktoken_estimates_with_one_warning_if_its_download_hangs(monkeypatch, caplog):
    release = threading.Event()
    monkeypatch.setattr("tiktoken.get_encoding", lambda name: release.wait(10))
    counter = Tiktoken(timeout=0.01)
    assert counter.count_tokens([user(prose(50))] * 2) == ESTIMATE.count_tokens([user(prose(50))] * 2)
    release.set()
    assert len(caplog.records) == 1


def test_anthropics_counter_asks_once_for_a_whole_prompt(owner):
    with FakeProvider(count=lambda request: 1_000) as provider:
        chat = crowded(owner, Policy(counter=AnthropicCounter(client=provider.anthropic())))
        assert chat.prepare().tokens == 1_500 and len(provider.counted) == 1
