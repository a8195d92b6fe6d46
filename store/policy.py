"""When and how a conversation's prompt is made smaller."""

import functools
import os
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from store import counters, jsontext, policy_file
from store.counters import Counter
from store.errors import InputError
from store.events import Json
from store.strategies import Strategy

_COUNTS = ("max_output", "tail_turns", "tail_tokens", "prune_protect", "prune_minimum")
_SWITCHES = ("prune", "auto", "autocontinue", "background", "cache")
_REMEMBERED = ("context_window", "threshold", "protected_tools", *_COUNTS, *_SWITCHES)
#: What servers call the window. llama.cpp may serve less than the model was trained for, which its refusals reveal.
_WINDOWS = ("max_input_tokens", "max_model_len", "context_length", "context_window", "n_ctx", "n_ctx_train")
_DERIVED: Any = None


@dataclass(frozen=True)
class Policy:
    """docs/policy.md explains each field. Those left out follow from the window."""

    context_window: int = 200_000
    max_output: int = _DERIVED
    threshold: float = 0.5
    tail_turns: int = 2
    tail_tokens: int = _DERIVED
    prune: bool = True
    prune_protect: int = _DERIVED
    prune_minimum: int = _DERIVED
    protected_tools: tuple[str, ...] = ()
    auto: bool = True
    autocontinue: bool = True
    background: bool = False
    cache: bool = False
    summarizer: str | Callable[[str], Any] = "offline"
    counter: str | Counter = "estimate"
    strategy: Strategy | None = None
    _derived: tuple[str, ...] = field(default=(), init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._check()
        window = self.context_window
        self._derive("max_output", min(32_000, window // 4))
        if self.max_output >= window:
            raise InputError(f"max_output ({self.max_output}) leaves no room in a context_window of {window}.")
        # A short tail makes compactions rare, but even in a small window it should hold the last exchange.
        self._derive("tail_tokens", max(self.trigger // 16, min(self.trigger // 4, 500)))
        self._derive("prune_protect", min(40_000, window // 5))
        self._derive("prune_minimum", min(20_000, window // 10))
        object.__setattr__(self, "protected_tools", tuple(self.protected_tools))

    def _derive(self, name: str, value: int) -> None:
        if getattr(self, name) is None:
            object.__setattr__(self, name, value)
            object.__setattr__(self, "_derived", (*self._derived, name))

    def _check(self) -> None:
        def require(name: str, valid: bool, wanted: str) -> None:
            if not valid:
                raise InputError(f"{name} must be {wanted}, not {reprlib.repr(getattr(self, name))}.")

        require(
            "context_window", type(self.context_window) is int and self.context_window > 0, "a positive whole number"
        )
        for name in _COUNTS:
            value = getattr(self, name)
            require(
                name, (type(value) is int and value >= 0) or (value is None and name != "tail_turns"), "a whole number"
            )
        for name in _SWITCHES:
            require(name, type(getattr(self, name)) is bool, "true or false")
        require("threshold", type(self.threshold) in (int, float) and 0 < self.threshold <= 1, "above 0 and at most 1")
        tools = self.protected_tools
        listed = isinstance(tools, list | tuple | set | frozenset) and all(type(tool) is str for tool in tools)
        require("protected_tools", listed, "a list of tool names")
        named = self.summarizer in ("offline", "anthropic")
        require("summarizer", named or callable(self.summarizer), '"offline", "anthropic" or a callable')
        require(
            "strategy", self.strategy is None or hasattr(self.strategy, "compress"), "an object with a compress method"
        )
        counters.resolve(self.counter)

    @property
    def budget(self) -> int:
        """The most tokens that a prompt may have."""
        return self.context_window - self.max_output

    @property
    def trigger(self) -> int:
        """The size at which `prepare()` acts."""
        return min(int(self.context_window * self.threshold), self.budget)

    def replace(self, **changes: Any) -> "Policy":
        """A changed copy, in which the fields that followed from the window follow from the new one."""
        given = {f.name: getattr(self, f.name) for f in fields(self) if f.init and f.name not in self._derived}
        return Policy(**given | changes)

    @functools.cached_property
    def remembered(self) -> str:
        """What a conversation stores of its policy: the numbers, the switches and a built-in strategy."""
        settings = {name: getattr(self, name) for name in _REMEMBERED if name not in self._derived}
        settings |= {"protected_tools": sorted(self.protected_tools), "strategy": policy_file.describe(self.strategy)}
        return jsontext.dumps(settings).decode()

    @classmethod
    def from_dict(cls, settings: Json) -> "Policy":
        return cls(**policy_file.arguments(settings, [f.name for f in fields(cls) if f.init]))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Policy":
        """Reads YAML or JSON."""
        settings = policy_file.read(path)
        try:
            return cls.from_dict(settings)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def for_model(cls, client: Any, model: str, **changes: Any) -> "Policy":
        """Takes the window and the output limit from the provider's metadata, through a synchronous SDK client."""
        info = _metadata(client, model)
        stated = (changes.get("context_window"), *map(info.get, _WINDOWS))
        window = next((value for value in stated if type(value) is int and value > 0), None)
        if window is None:
            raise InputError(
                f"the server gives no context window for {model!r}. Pass Policy(context_window=...) yourself."
            )
        most = info.get("max_tokens")
        # Some servers give the whole window as the output limit, which would leave nothing for the prompt.
        limit = {"max_output": min(most, window // 2)} if type(most) is int and most > 0 else {}
        return cls(**{"context_window": window, **limit, **changes})


def _retrieved(client: Any, model: str) -> Any:
    try:
        return client.models.retrieve(model)
    except Exception as error:
        # vLLM and llama.cpp only list their models.
        for listed in client.models.list() if getattr(error, "status_code", 0) == 404 else ():
            if listed.id == model:
                return listed
        raise


def _metadata(client: Any, model: str) -> Json:
    try:
        info = _retrieved(client, model)
    except Exception as error:
        raise InputError(
            f"the server gave no metadata for {model!r} ({type(error).__name__}). Pass context_window yourself."
        ) from error
    if hasattr(info, "__await__"):
        info.close()
        raise InputError("Policy.for_model needs a synchronous client.")
    found: Json = info.to_dict() if hasattr(info, "to_dict") else dict(vars(info))
    return found | (found["meta"] if isinstance(found.get("meta"), dict) else {})


@functools.lru_cache(256)
def recall(remembered: str | None) -> Policy:
    """The policy that a conversation stored."""
    return Policy.from_dict(jsontext.loads(remembered or "{}"))
