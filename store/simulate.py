"""Replays a transcript under a policy, in memory, and measures what the model would have seen and what it would cost.

The measures are proxies: they say what was still visible, not whether the agent would have finished its task.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from store import counters, formats, jsontext, records
from store.api.conversation import Conversation
from store.api.store import Store
from store.context.ledger import names
from store.errors import ContextOverflowError, InputError
from store.events import Json
from store.formats.parts import Part
from store.policy import Policy

#: What a token costs when it is read from the provider's cache, and when it is written to it.
CACHED, FRESH = 0.1, 1.25
_REQUEST = 120


@dataclass(frozen=True)
class Simulation:
    conversation: str
    #: Calls to the model, and the size of each prompt.
    steps: int
    sizes: list[int]
    budget: int
    prunes: int
    summaries: int
    trims: int
    #: Input tokens as billed with prompt caching; and the same with nothing ever removed.
    cost: float
    raw_cost: float
    #: Names that a tool call used and that had appeared earlier; and, as (step, name), those not in its prompt.
    names_needed: int
    missed: list[tuple[int, str]]
    #: Summed over the steps: the user's earlier messages, and those whose opening was still in the prompt.
    requests: int
    requests_kept: int
    #: Steps for which no prompt fitted.
    overflows: int


class _Shown(NamedTuple):
    message: Json
    words: str
    tokens: int


def _words(part: Part) -> str:
    arguments = jsontext.parsed(part.text) if part.kind == "call" else None
    return " ".join(" ".join([part.text] if arguments is None else jsontext.strings(arguments)).split())


class _Run:
    def __init__(self, chat: Conversation, format: str, policy: Policy) -> None:
        self.chat, self.format, self.budget = chat, formats.named(format), policy.budget
        self.counter = counters.for_planning(counters.resolve(policy.counter))
        self.shown: list[_Shown] = []
        #: The last prompt's text, while its reply is being appended.
        self.answering: str | None = None
        self.sizes: list[int] = []
        self.missed: list[tuple[int, str]] = []
        #: Names from before the reply under way, and from that reply.
        self.seen: set[str] = set()
        self.said: set[str] = set()
        #: The openings of the user's messages, and those of them that were not in the last prompt.
        self.requests: list[str] = []
        self.lost: list[str] = []
        self.counts: Counter[str] = Counter()
        self.cost = self.raw_cost = 0.0
        #: Tokens of the system prompt and tools, and of the raw history, now and at the previous step.
        self.fixed = self.raw = self.raw_before = 0
        #: For each record, the event that it became or followed.
        self.heads = [0]

    def add(self, record: records.Entry) -> None:
        head = self.heads[-1]
        if isinstance(record, records.Message):
            head = self._message(record)
        elif isinstance(record, records.Config):
            event = self.chat.configure(record.system, record.tools)
            if event:
                head, self.shown, self.raw_before = event.id, [], 0
                self.fixed = self.counter.count_text_tokens(jsontext.dumps([record.system, record.tools]).decode())
        elif isinstance(record, records.Rewind) and head:
            head = self.chat.rewind(self.heads[record.to]).id
        self.heads.append(head)

    def _message(self, record: records.Message) -> int:
        format = formats.named(record.format) if record.format else self.format
        formats.check(record.message, format, record.where or "a message")
        role, parts = format.role(record.message), format.parts(record.message)
        if role != "assistant":
            self.answering = None
            self.seen |= self.said
            self.said.clear()
        elif self.answering is None and self.raw:
            self.answering = self._prepare()
        for part in parts:
            words = _words(part)
            found = names.find(words)
            if part.kind == "call" and self.answering is not None:
                needed = [name for name in found if name in self.seen]
                self.counts["needed"] += len(needed)
                self.missed += [(len(self.sizes), name) for name in needed if not _visible(name, self.answering)]
            elif part.kind == "text" and role == "user" and words and not record.synthetic:
                self.requests.append(words[:_REQUEST])
                self.lost.append(words[:_REQUEST])
            if part.kind != "thinking":
                (self.said if role == "assistant" else self.seen).update(found)
        self.raw += self.counter.count_tokens([record.message])
        return self.chat.append(record.message, format=format.NAME, synthetic=record.synthetic)[-1].id

    def _prepare(self) -> str:
        try:
            prompt = self.chat.prepare()
        except (ContextOverflowError, InputError) as error:
            self.counts["overflows"] += isinstance(error, ContextOverflowError)
            prompt = self.chat.prompt()
        messages = prompt[self.format.KEY]
        same = next(
            (n for n, (old, new) in enumerate(zip(self.shown, messages, strict=False)) if old.message != new),
            min(len(self.shown), len(messages)),
        )
        warm, extended = bool(self.shown), 0 < same == len(self.shown)
        self.shown[same:] = [
            _Shown(m, " ".join(map(_words, self.format.parts(m))), self.counter.count_tokens([m]))
            for m in messages[same:]
        ]
        fresh = sum(item.tokens for item in self.shown[same:]) if warm else prompt.tokens
        self.cost += FRESH * fresh + CACHED * max(0, prompt.tokens - fresh)
        self.raw_cost += FRESH * (self.fixed + self.raw - self.raw_before) + CACHED * self.raw_before
        self.raw_before = self.fixed + self.raw
        self.sizes.append(prompt.tokens)
        preamble = jsontext.strings([value for key, value in prompt.items() if key != self.format.KEY])
        text = "\n".join([*preamble, *(item.words for item in self.shown)])
        # While the prompt only grows, nothing that was in it is lost.
        added = "\n".join(item.words for item in self.shown[same:]) if extended else text
        self.lost = [request for request in (self.lost if extended else self.requests) if request not in added]
        self.counts.update(requests=len(self.requests), kept=len(self.requests) - len(self.lost))
        return text

    def result(self) -> Simulation:
        kinds, counts = Counter(event.kind for event in self.chat.events()), self.counts
        return Simulation(
            self.chat.id,
            len(self.sizes),
            self.sizes,
            self.budget,
            kinds["prune"],
            kinds["summary"],
            kinds["trim"],
            self.cost,
            self.raw_cost,
            counts["needed"],
            self.missed,
            counts["requests"],
            counts["kept"],
            counts["overflows"],
        )


def _visible(name: str, text: str) -> bool:
    """A path also counts as visible when its folder and its file are listed apart, as the ledger lists them."""
    folder, _, file = name.rpartition("/")
    return name in text or (bool(folder) and folder in text and file in text)


def simulate(source: Iterable[records.Record], policy: Policy) -> list[Simulation]:
    """The source's own compactions, prunes and usage figures are left out: they describe another policy's prompts."""
    runs: dict[str, _Run] = {}
    policy = policy.replace(background=False)
    with Store(":memory:") as db:
        for record in source:
            if not isinstance(record, records.Start):
                runs[record.conversation].add(record)
            elif record.conversation not in runs:
                chat = db.user("simulation").conversation(record.conversation, record.format, policy)
                runs[record.conversation] = _Run(chat, record.format, policy)
        return [run.result() for run in runs.values()]
