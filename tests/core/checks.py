"""Whether a provider would take a prompt."""

import json
import os

from tests.builders import FORMATS, messages, text
from tests.fake_provider import anthropic_rules, openai_rules
from tests.shared import HAS_SHARED, problems

#: Multiplies the number of random examples, for a longer search than CI has time for.
EFFORT = int(os.environ.get("CONVSTORE_TEST_EFFORT", "1"))

_RULES = {
    "anthropic": lambda request: anthropic_rules.check(request, max_images=100),
    "openai-chat": openai_rules.check_chat,
    "openai-responses": lambda request: openai_rules.check_responses(request, {}),
}


def accepted(prompt):
    """The prompt's messages, once the fake provider's rules and the independent check have passed them."""
    if messages(prompt):
        json.dumps(prompt, ensure_ascii=False, allow_nan=False).encode()
        _RULES[prompt.format](prompt)
        # The independent check knows nothing of tools that report more than once.
        if HAS_SHARED and '"status": "running"' not in text(prompt):
            assert problems(prompt.format, prompt) == []
    return messages(prompt)


def accepted_everywhere(chat, at=None):
    return {format: accepted(chat.prompt(format, at)) for format in FORMATS}


def extends(prompt, earlier):
    key = "input" if "input" in prompt else "messages"
    return {**prompt, key: prompt[key][: len(earlier[key])]} == earlier
