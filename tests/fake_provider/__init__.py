"""A strict model server on loopback, for the real anthropic and openai SDKs.

with FakeProvider(tool_loop(3, thinking=True), window=8_000) as provider:
    provider.anthropic().messages.create(model="m", max_tokens=100, messages=[...])
    assert provider.refusals == []
"""

from tests.fake_provider.provider import FakeProvider
from tests.fake_provider.script import Call, Failure, Reply, tool_loop

__all__ = ["Call", "Failure", "FakeProvider", "Reply", "tool_loop"]
