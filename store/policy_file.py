"""A policy as YAML or JSON. Keys may be in camelCase, snake_case or kebab-case."""

import difflib
import os
import reprlib
from collections.abc import Collection, Iterable
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from store import counters
from store.errors import InputError
from store.events import Json
from store.strategies import Pipeline, RoundWindow, SlidingWindow, Strategy, TokenBudget

_MOST_BYTES = 2**20
#: A few lines of YAML aliases could otherwise describe a pipeline of any size.
_DEEPEST, _LONGEST = 5, 8
_STRATEGIES: dict[str, Any] = {kind.name: kind for kind in (SlidingWindow, RoundWindow, TokenBudget, Pipeline)}
_ALIASES = {
    "compression": "strategy",
    "tokencounter": "counter",
    "summariser": "summarizer",
    "windowsize": "max_messages",
    "toolresultevictionthreshold": "eviction_threshold",
    "steps": "strategies",
}
_TELLING = {"compression", "contextwindow", "tokencounter"}


def read(path: str | os.PathLike[str]) -> Json:
    import yaml

    class Loader(yaml.SafeLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            keys = [key.value for key, _ in node.value if isinstance(key.value, str)]
            if len(set(keys)) < len(keys):
                raise InputError(f"{path}: {next(key for key in keys if keys.count(key) > 1)!r} is given twice.")
            return super().construct_mapping(node, deep)

    try:
        with Path(path).open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise InputError(f"{path} is over 1 MB, too large for a policy.")
        # JSON is YAML, but for the tabs that it may be indented with.
        settings = yaml.load(data.expandtabs(2), Loader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except InputError:
        raise
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is neither YAML nor JSON: {' '.join(str(error).split())[:300]}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold settings, such as 'contextWindow: 200000'.")
    return settings


def _folded(key: object) -> str:
    return str(key).strip().lower().replace("_", "").replace("-", "")


def _resembling(key: str, names: Collection[str], likeness: float) -> list[str]:
    # Two swapped letters are much of a short word.
    swapped = [name for name in names if sorted(name) == sorted(key)]
    return swapped or difflib.get_close_matches(key, names, 1, likeness)


def _options(given: Json, known: Iterable[str], place: str, *, strict: bool = True) -> Json:
    """The given options under their proper names. Unless `strict`, keys unlike any option are someone else's."""
    names = {_folded(name): name for name in known}
    names |= {alias: name for alias, name in _ALIASES.items() if name in names.values()}
    options: Json = {}
    for key, value in given.items():
        name = names.get(_folded(key))
        if name in options:
            raise InputError(f"{key!r} is given twice{place}.")
        if name:
            options[name] = value
        elif (close := _resembling(_folded(key), names, 0.6 if strict else 0.8)) or strict:
            advice = (
                f"Did you mean {names[close[0]]!r}?"
                if close
                else f"The options are {', '.join(sorted(set(names.values())))}."
            )
            raise InputError(f"unknown option {key!r}{place}. {advice}")
    return options


def _kind(given: Any, known: Iterable[str], what: str) -> tuple[str, Json]:
    options = dict(given) if isinstance(given, dict) else {"kind": given}
    key = next((key for key in options if _folded(key) == "kind"), None)
    named = options.pop(key, None)
    kind = next((kind for kind in known if isinstance(named, str) and _folded(kind) == _folded(named)), None)
    if kind is None:
        found = f"the kind {reprlib.repr(named)}" if key else f"no kind among {', '.join(map(repr, options))}"
        raise InputError(f"{what} has {found}. Choose one of {', '.join(known)}.")
    return kind, options


def arguments(settings: Json, names: list[str]) -> Json:
    """Arguments for `Policy`. A file may be an agent's whole definition, so unrelated top-level keys are allowed."""
    options = {name: value for name, value in _options(settings, names, "", strict=False).items() if value is not None}
    for key, inner in () if options else settings.items():
        # Falling back to every default would hide the mistake.
        if isinstance(inner, dict) and not _TELLING.isdisjoint(map(_folded, inner)):
            raise InputError(f"the settings under {key!r} must be at the top level.")
    if "strategy" in options:
        options["strategy"] = _strategy(options["strategy"])
    if "counter" in options:
        options["counter"] = _counter(options["counter"])
    if "summarizer" in options:
        options["summarizer"] = _summarizer(options["summarizer"])
    return options


def _strategy(given: Any, depth: int = 0) -> Strategy:
    if depth > _DEEPEST:
        raise InputError(f"pipelines may be nested {_DEEPEST} deep at most.")
    given = {"kind": "pipeline", "strategies": given} if isinstance(given, list) else given
    kind, rest = _kind(given, _STRATEGIES, "compression")
    declared = fields(_STRATEGIES[kind])
    options = _options(rest, [field.name for field in declared], f" for {kind}")
    for field in declared:
        if field.default is MISSING and field.name not in options:
            raise InputError(f"{kind} needs {field.name}.")
    if kind != "pipeline":
        return _STRATEGIES[kind](**options)  # type: ignore[no-any-return]
    if not isinstance(options["strategies"], list) or len(options["strategies"]) > _LONGEST:
        raise InputError(f"a pipeline's strategies must be a list of at most {_LONGEST}.")
    return Pipeline([_strategy(inner, depth + 1) for inner in options["strategies"]])


def _counter(given: Any) -> str | counters.Counter:
    kind, rest = _kind(given, counters.NAMED, "tokenCounter")
    options = _options(
        rest, {"tiktoken": ["encoding"], "anthropic": ["model"]}.get(kind, []), f" for the {kind} counter"
    )
    if not options:
        return kind
    if not all(type(value) is str for value in options.values()):
        raise InputError(f"the {kind} counter's {next(iter(options))} must be a name.")
    return counters.Tiktoken(**options) if kind == "tiktoken" else counters.AnthropicCounter(**options)


def _summarizer(given: Any) -> Any:
    from store.summarizers.anthropic import AnthropicSummarizer

    kind, rest = _kind(given, ("offline", "anthropic"), "summarizer")
    options = _options(
        rest, ["model", "max_tokens", "window"] if kind == "anthropic" else [], f" for the {kind} summarizer"
    )
    return AnthropicSummarizer(**options) if options else kind


def describe(strategy: Strategy | None, depth: int = 0) -> Json | None:
    """A strategy as settings, or `None` if any of it is the caller's own code or settings cannot hold it."""
    if strategy is None or type(strategy) not in _STRATEGIES.values() or depth > _DEEPEST:
        return None
    if not isinstance(strategy, Pipeline):
        return {"kind": strategy.name, **vars(strategy)}
    inner = [describe(each, depth + 1) for each in strategy.strategies]
    return {"kind": strategy.name, "strategies": inner} if all(inner) and len(inner) <= _LONGEST else None
