"""Claude Code's logs: JSON Lines of entries linked by `parentUuid`, with one reply split over several of them."""

from dataclasses import replace

from store.errors import InputError
from store.records import Message, Prune, Record, Start, Summary
from store.transcripts import blocks
from store.transcripts.fields import Json, check_spelling, child, content, moment, optional, required
from store.transcripts.logs import MAX_HELD, LogReader, Span, Stamp, Thread

#: Entry type and the key of its title, weakest first.
_TITLES = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}
#: How the harness begins the messages that it writes for the user without marking them `isMeta`.
_HARNESS = ("<local-command-", "<bash-std", "<task-notification>", "[Request interrupted by user")
#: A sub-agent's log has no end marker, so its last step is let go once this many others have been active since.
_MAX_ACTIVE = 64


class _Chain(Thread):
    """The main conversation or a sub-agent's."""

    def __init__(self, start: Start, out: list[Record]) -> None:
        super().__init__(start, out)
        #: All the entries of one step share a span, so that its parallel results do not look like branches.
        self.tip = Span(start.conversation, 1, 0)
        self.reply_id: str | None = None
        self.boundary: Json | None = None

    def branch_from(self, parent: Span, stamp: Stamp) -> None:
        self.release()
        self.go_back(parent.last, stamp)
        self.tip = Span(self.start.conversation, self.position + 1, self.position)


class ClaudeCodeReader(LogReader):
    """A reply and its tool results are held back until the next step, since more of that reply may follow them."""

    def _begin(self) -> None:
        self._session = ""
        self._titles: dict[str, str | None] = {}
        self._chains: dict[str, _Chain] = {}
        self._active: dict[str, _Chain] = {}
        self._latest_agent: str | None = None

    def pending(self) -> list[Record]:
        return [record for chain in self._active.values() for record in chain.pending()]

    def _read(self, entry: Json, where: str) -> None:
        kind = required(entry, "type", str)
        if kind in _TITLES:
            self._titles[kind] = optional(entry, _TITLES[kind], str)
            if main := self._chains.get(self._session):
                main.retitle(self._title())
            return
        if kind not in ("user", "assistant", "system", "attachment") and "parentUuid" not in entry:
            self.skipped[kind] += 1
            return
        uuid = optional(entry, "uuid", str)
        if self._links.get(uuid):
            # Resuming a session can write its history out again.
            self.skipped["repeated record"] += 1
            return
        chain, parent = self._locate(entry, where)
        before = chain.position
        joined = self._convert(kind, entry, chain, parent, where)
        chain.tip.last = chain.position
        self._links.put(uuid, chain.tip if joined or chain.position > before else parent)

    def _locate(self, entry: Json, where: str) -> tuple[_Chain, Span]:
        """The entry's conversation, and what it follows there."""
        parent_id = optional(entry, "parentUuid", str)
        is_boundary = entry.get("subtype") == "compact_boundary"
        if is_boundary:
            parent_id = parent_id or optional(entry, "logicalParentUuid", str)
        parent = self._links.get(parent_id)
        is_sidechain = optional(entry, "isSidechain", bool)
        if not self._session:
            session = optional(entry, "sessionId", str)
            if session and parent_id and not (is_sidechain or is_boundary):
                # An excerpt does not line up with the whole log, or with another excerpt of it.
                session = f"{session}-after-{parent_id[:8]}"
            self._session = self._name(session)
        name = self._agent(entry, parent_id, parent) if is_sidechain else self._session
        chain = self._open(name, entry)
        if parent and parent.conversation == name:
            return chain, chain.tip if is_boundary else parent
        if not parent and (parent_id or (chain.position and not is_boundary)):
            self._links.report_gap(where)
        return chain, chain.tip

    def _agent(self, entry: Json, parent_id: str | None, parent: Span | None) -> str:
        if agent_id := optional(entry, "agentId", str):
            name = f"{self._session}-agent-{agent_id}"
        elif parent and parent.conversation != self._session:
            name = parent.conversation
        elif parent_id and not parent and self._latest_agent:
            name = self._latest_agent
        else:
            name = f"{self._session}-agent-{len(self._chains) - (self._session in self._chains) + 1}"
        self._latest_agent = name
        return name

    def _open(self, name: str, entry: Json) -> _Chain:
        if name not in self._chains:
            metadata = {"source": "claude-code"} | ({} if name == self._session else {"parent": self._session})
            if cwd := optional(entry, "cwd", str):
                metadata["cwd"] = cwd
            title = self._title() if name == self._session else None
            self._chains[name] = _Chain(Start(name, "anthropic", title, metadata), self._out)
        self._active.pop(name, None)
        self._active[name] = self._chains[name]
        if len(self._active) > _MAX_ACTIVE:
            self._active.pop(next(iter(self._active))).release()
        return self._chains[name]

    def _title(self) -> str | None:
        return next(filter(None, map(self._titles.get, reversed(_TITLES))), None)

    def _convert(self, kind: str, entry: Json, chain: _Chain, parent: Span, where: str) -> bool:
        """Writes the entry's records. True if it went into a record written earlier."""
        stamp = chain.stamp(moment(entry, "timestamp"), where)
        detail = _detail(kind, entry)
        if kind == "assistant" and optional(entry, "isApiErrorMessage", bool):
            self.skipped["API error"] += 1
        elif kind == "assistant":
            return self._reply(required(entry, "message", dict), chain, parent, stamp)
        elif kind == "user" and optional(entry, "isCompactSummary", bool):
            parts = content(required(entry, "message", dict))
            self._summary("\n".join(optional(part, "text", str) or "" for part in parts), chain, stamp)
        elif kind == "user":
            message = required(entry, "message", dict)
            _user(message, "content", chain, parent, stamp, is_meta=bool(optional(entry, "isMeta", bool)))
        elif detail == "attachment/queued_command":
            # What a person types while the agent is working is recorded only here.
            queued = entry["attachment"]
            _user(queued, "prompt", chain, parent, stamp, is_meta=bool(optional(queued, "isMeta", bool)))
        elif detail == "system/compact_boundary":
            chain.boundary = child(entry, "compactMetadata")
        elif detail == "system/microcompact_boundary" and (calls := _cleared_calls(entry)):
            chain.branch_from(parent, stamp)
            chain.add(Prune(calls=calls, text=blocks.CLEARED, **stamp))
        else:
            self.skipped[detail] += 1
        return False

    def _reply(self, message: Json, chain: _Chain, parent: Span, stamp: Stamp) -> bool:
        reply_id, model = optional(message, "id", str), optional(message, "model", str)
        usage = optional(message, "usage", dict)
        if model == "<synthetic>":
            model, usage = None, None
        parts = [_portable(block, model) for block in content(message)]
        continues = reply_id is not None and reply_id == chain.reply_id
        if continues and chain.held:
            reply = chain.held[0]
            merged = {"role": "assistant", "content": reply.message["content"] + parts}
            # Each entry repeats the usage so far, so the last one is the reply's.
            chain.held[0] = replace(reply, message=merged, usage=usage or reply.usage)
            if len(merged["content"]) >= MAX_HELD:
                chain.release()
            return True
        if chain.boundary is not None:
            # The model is answering from a summary that this log lacks.
            self._summary(None, chain, stamp)
            parent = chain.tip
        chain.branch_from(chain.tip if continues else parent, stamp)
        chain.reply_id = reply_id
        chain.hold(Message(message={"role": "assistant", "content": parts}, model=model, usage=usage, **stamp))
        return False

    def _summary(self, text: str | None, chain: _Chain, stamp: Stamp) -> None:
        boundary, chain.boundary = chain.boundary or {}, None
        segment = child(boundary, "preservedSegment")
        head_id = optional(segment, "headUuid", str)
        head = self._links.get(head_id)
        tail = None
        if head and head.conversation == stamp["conversation"] and head.first <= chain.position:
            tail = head.first
            # The next entry may name the last preserved message as its parent, and must not rewind the summary away.
            self._links.put(optional(segment, "tailUuid", str), chain.tip)
        else:
            if head_id and not head:
                self.notes.append(f"{stamp['where']}: the messages that this summary kept are not in the file.")
            chain.branch_from(chain.tip, stamp)
        trigger = optional(boundary, "trigger", str) or "auto"
        chain.add(Summary(text=text if text and text.strip() else None, tail=tail, trigger=trigger, **stamp))
        chain.tip.last = chain.position


def _user(source: Json, key: str, chain: _Chain, parent: Span, stamp: Stamp, *, is_meta: bool) -> None:
    parts = content(source, key)
    if source.get(key) is None:
        raise InputError(f"{key!r} is missing.")
    results = [part for part in parts if part.get("type") == "tool_result"]
    for result in results:
        check_spelling(result, "tool_use_id")
    synthetic = is_meta or (bool(parts) and str(parts[0].get("text")).startswith(_HARNESS))
    message = Message(message={"role": "user", "content": source[key]}, synthetic=synthetic, **stamp)
    # A result's parent is its own call, and a tool's remark follows its own result: neither leaves the step.
    if results or (is_meta and parent is chain.tip and len(chain.held) > 1):
        (chain.hold if chain.held else chain.add)(message)
    else:
        chain.branch_from(parent, stamp)
        chain.add(message)


def _detail(kind: str, entry: Json) -> str:
    if kind == "system":
        detail = optional(entry, "subtype", str)
    elif kind in ("attachment", "progress"):
        detail = optional(child(entry, "data" if kind == "progress" else kind), "type", str)
    else:
        detail = None
    return f"{kind}/{detail}" if detail else kind


def _cleared_calls(entry: Json) -> list[str]:
    calls = optional(child(entry, "microcompactMetadata") or entry, "compactedToolIds", list) or []
    if not all(isinstance(call, str) for call in calls):
        raise InputError("'compactedToolIds' must be a list of ids.")
    return calls


def _portable(block: Json, model: str | None) -> Json:
    """Claude Code also runs on other vendors' models, whose signatures Anthropic refuses."""
    is_foreign = model is not None and "claude" not in model.lower()
    return block | {"signature": ""} if is_foreign and block.get("type") == "thinking" else block
