"""Ways to make a list of messages fit a budget without summarising.

Each works on a plain list in any of the three formats, and as `Policy(strategy=...)`. Each leaves a list that fits
alone, keeps system and pinned messages and the current request, and never splits a step.
"""

import re
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from store.counters import Counter, Estimate
from store.errors import InputError
from store.events import Json
from store.view.lists import Group, Marked, groups

__all__ = ["Group", "Pipeline", "RoundWindow", "SlidingWindow", "Strategy", "TokenBudget", "groups"]

_CALLS_MADE = "[{} tool call{} made here; the calls and their results were removed to save space.]"
_CALLS_LINE = re.compile(r"\[(\d+) tool calls? (?:was|were) made here;")


class Strategy(Protocol):
    @property
    def name(self) -> str: ...

    def compress(self, messages: list[Json], budget: int, counter: Counter) -> list[Json]: ...


def _flat(kept: Iterable[Group]) -> list[Json]:
    return [message for group in kept for message in group.messages]


def _positive(value: object, name: str) -> None:
    if type(value) is not int or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {reprlib.repr(value)}.")


class _WhenOverBudget:
    def compress(self, messages: list[Json], budget: int, counter: Counter | None = None) -> list[Json]:
        counter = counter or Estimate()
        if not messages or counter.count_tokens(messages) <= budget:
            return list(messages)
        return self._shrink(messages, budget, counter)

    def _shrink(self, messages: list[Json], budget: int, counter: Counter) -> list[Json]:
        raise NotImplementedError


@dataclass(frozen=True)
class SlidingWindow(_WhenOverBudget):
    """Keeps the newest `max_messages` messages other than system ones, in whole steps."""

    max_messages: int
    name: ClassVar[str] = "sliding_window"

    def __post_init__(self) -> None:
        _positive(self.max_messages, "max_messages")

    def _shrink(self, messages: list[Json], budget: int, counter: Counter) -> list[Json]:
        kept, room = [], self.max_messages
        for group in reversed(groups(messages)):
            room -= 0 if group.system else len(group.messages)
            if room >= 0 or group.keep:
                kept.append(group)
        return _flat(reversed(kept))


@dataclass(frozen=True)
class RoundWindow(_WhenOverBudget):
    """Keeps the newest `max_rounds` turns."""

    max_rounds: int
    name: ClassVar[str] = "round_window"

    def __post_init__(self) -> None:
        _positive(self.max_rounds, "max_rounds")

    def _shrink(self, messages: list[Json], budget: int, counter: Counter) -> list[Json]:
        found = groups(messages)
        dropped = found[-1].turn - self.max_rounds
        return _flat(group for group in found if group.keep or group.turn > dropped or dropped < 0)


@dataclass(frozen=True)
class TokenBudget(_WhenOverBudget):
    """Replaces the oldest tool steps with a line until under `eviction_threshold` of the budget, then drops more."""

    eviction_threshold: float = 0.5
    name: ClassVar[str] = "token_budget"

    def __post_init__(self) -> None:
        if type(self.eviction_threshold) not in (int, float) or not 0 <= self.eviction_threshold <= 1:
            given = reprlib.repr(self.eviction_threshold)
            raise InputError(f"eviction_threshold must be between 0 and 1, not {given}.")

    def _shrink(self, messages: list[Json], budget: int, counter: Counter) -> list[Json]:
        found = groups(messages)
        sizes = [counter.count_tokens(group.messages) for group in found]
        total = sum(sizes)
        newest = max((n for n, group in enumerate(found) if group.calls), default=0)
        kept: list[tuple[Group, int]] = []
        for n, (group, size) in enumerate(zip(found, sizes, strict=True)):
            if group.calls and not group.keep and n < newest and total > budget * self.eviction_threshold:
                calls = group.calls
                # Neighbouring lines merge, or a long tool loop would fill the budget with them.
                if kept and (earlier := _calls_told(kept[-1][0])):
                    calls += earlier
                    total -= kept.pop()[1]
                line = {"role": "assistant", "content": _CALLS_MADE.format(calls, " was" if calls == 1 else "s were")}
                group, total = Group([Marked(line, synthetic=True)], group.turn), total - size
                size = counter.count_tokens(group.messages)
                total += size
            kept.append((group, size))
        fitting = []
        for group, size in kept:
            if total > budget and not group.keep:
                total -= size
            else:
                fitting.append(group)
        return _flat(fitting)


def _calls_told(group: Group) -> int:
    first = group.messages[0]
    if (
        group.keep
        or len(group.messages) > 1
        or first.get("role") != "assistant"
        or type(first.get("content")) is not str
    ):
        return 0
    found = _CALLS_LINE.match(first["content"])
    return int(found[1]) if found else 0


@dataclass(frozen=True, init=False)
class Pipeline(_WhenOverBudget):
    """Applies strategies in order, and stops once the messages fit."""

    strategies: tuple[Strategy, ...]
    name: ClassVar[str] = "pipeline"

    def __init__(self, *given: Strategy | Sequence[Strategy], strategies: Sequence[Strategy] = ()) -> None:
        listed = tuple(s for each in (*given, strategies) for s in (each if isinstance(each, Sequence) else [each]))
        if not listed or not all(hasattr(strategy, "compress") for strategy in listed):
            raise InputError("a pipeline takes one or more strategies, each with a compress method.")
        object.__setattr__(self, "strategies", listed)

    def _shrink(self, messages: list[Json], budget: int, counter: Counter) -> list[Json]:
        for strategy in self.strategies:
            messages = strategy.compress(messages, budget, counter)
            if counter.count_tokens(messages) <= budget:
                break
        return messages
