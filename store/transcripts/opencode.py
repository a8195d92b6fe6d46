"""opencode's exports: one object of messages and their parts, which opencode changes in place as a session goes on."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from store.records import Message, Prune, Record, Start, Summary
from store.transcripts import blocks
from store.transcripts.fields import Json, as_object, at, child, count, moment, objects, optional, required
from store.transcripts.logs import Numbered, Stamp, Thread
from store.transcripts.values import Value


def read_opencode(
    value: Value, name: str, conversation: str | None, fallback: str, skipped: Counter[str], notes: list[str]
) -> Iterator[Record]:
    where = f"{name}, line {value.line}"
    with at(where):
        export = as_object(value.data, "an opencode export")
        info, messages = required(export, "info", dict), required(export, "messages", list)
        metadata = {"source": "opencode", "parent": optional(info, "parentID", str), "cwd": info.get("directory")}
        conversation = conversation or optional(info, "id", str) or fallback
        start = Start(conversation, "anthropic", optional(info, "title", str), {k: v for k, v in metadata.items() if v})
        undone = optional(child(info, "revert"), "messageID", str)
    out: list[Record] = []
    session = _Session(start, out, skipped, notes)
    lines = value.lines if len(value.lines) == len(messages) else [value.line] * len(messages)
    for number, (line, message) in enumerate(zip(lines, messages, strict=True), 1):
        place = f"{name}, line {line}, message {number}"
        with at(place):
            session.read(as_object(message, "a message"), place)
    settled = session.finish(undone, where)
    yield start
    for position, record in enumerate(out[1:], 1):
        assert not isinstance(record, Start)
        yield replace(record, unfinished=True) if position > settled else record


class _Session(Thread):
    def __init__(self, start: Start, out: list[Record], skipped: Counter[str], notes: list[str]) -> None:
        super().__init__(start, out)
        self._skipped = skipped
        self._notes = notes
        #: The last position that a later export cannot change.
        self._settled = 0
        self._firsts: dict[str | None, int] = {}
        self._calls = Counter[str]()
        self._marks: list[tuple[datetime, str]] = []
        self._request: tuple[Json, int] | None = None

    def read(self, message: Json, where: str) -> None:
        info, parts = required(message, "info", dict), objects(message, "parts")
        role, times = required(info, "role", str), child(info, "time")
        stamp = self.stamp(moment(times, "created"), where)
        if stamp["time"]:
            self._prune(stamp["time"], where)
        before = self.position
        self._firsts[optional(info, "id", str)] = before + 1
        if role == "user":
            self._user(parts, stamp)
        elif role == "assistant":
            if info.get("error"):
                self._skipped["API error"] += 1
            # On a user message `summary` is an object of diffs.
            (self._summary if optional(info, "summary", bool) else self._reply)(info, parts, stamp)
            self._settled = self.position if moment(times, "completed") else before
        else:
            self._skipped[f"message/{role}"] += 1

    def finish(self, undone: str | None, where: str) -> int:
        """Writes what follows the last message, and returns the last settled position."""
        self._prune(None, where)
        if undone and undone in self._firsts:
            # opencode deletes undone messages at the next prompt, unless they are redone first.
            kept = self._firsts[undone] - 1
            self.go_back(kept, self.stamp(None, where))
            return min(self._settled, kept)
        return self._settled

    def _prune(self, until: datetime | None, where: str) -> None:
        """A mark appears on an old part. Placing it by its own time leaves the earlier positions as they were."""
        due = []
        while self._marks and (until is None or self._marks[0][0] <= until):
            due.append(heapq.heappop(self._marks))
        if due:
            self.add(Prune(calls=[call for _, call in due], text=blocks.CLEARED, **self.stamp(due[-1][0], where)))

    def _user(self, parts: list[Json], stamp: Stamp) -> None:
        content, spoken = [], False
        for part in parts:
            if required(part, "type", str) == "compaction":
                self._request = (part, self.position + 1)
            elif block := self._block(part):
                content.append(block)
                spoken = spoken or not optional(part, "synthetic", bool)
        if content:
            self.add(Message(message={"role": "user", "content": content}, synthetic=not spoken, **stamp))

    def _reply(self, info: Json, parts: list[Json], stamp: Stamp) -> None:
        steps = _steps(parts)
        for step in steps:
            content, results = [], []
            tokens = child(info, "tokens") if step is steps[-1] else {}
            for part in step:
                if part["type"] == "step-finish":
                    tokens = child(part, "tokens") or tokens
                elif part["type"] == "reasoning":
                    content.append(_thinking(part, info))
                elif part["type"] == "tool":
                    call_id, state = self._call_id(part), required(part, "state", dict)
                    content.append(blocks.tool_use(call_id, required(part, "tool", str), state.get("input")))
                    results += self._result(call_id, state, stamp)
                elif block := self._block(part):
                    content.append(block)
            reply = {"role": "assistant", "content": content}
            self.add(Message(message=reply, model=optional(info, "modelID", str), usage=_usage(tokens), **stamp))
            for result in results:
                self.add(result)

    def _call_id(self, part: Json) -> str:
        """Some models reuse ids such as `glob:0`, and a prune has to name one call alone."""
        call_id = required(part, "callID", str)
        self._calls[call_id] += 1
        return call_id if self._calls[call_id] == 1 else f"{call_id}--{self._calls[call_id]}"

    def _result(self, call_id: str, state: Json, stamp: Stamp) -> list[Numbered]:
        status, times = required(state, "status", str), child(state, "time")
        if status not in ("completed", "error"):
            return []
        text = optional(state, "error" if status == "error" else "output", str) or ""
        files = [block for part in objects(state, "attachments") if (block := self._file(part))]
        result = blocks.tool_result(call_id, [blocks.text(text), *files] if files else text, failed=status == "error")
        if cleared := moment(times, "compacted"):
            heapq.heappush(self._marks, (cleared, call_id))
        stamp = self.stamp(moment(times, "end") or stamp["time"], stamp["where"])
        return [Message(message={"role": "user", "content": [result]}, **stamp)]

    def _summary(self, info: Json, parts: list[Json], stamp: Stamp) -> None:
        text = "\n".join(required(part, "text", str) for part in parts if part.get("type") == "text")
        ended = info.get("finish") or child(info, "time").get("completed") or "time" not in info
        if info.get("error") or not ended or not text.strip():
            self._skipped["incomplete summary"] += 1
            return
        self._skipped.update("reasoning behind a summary" for part in parts if part.get("type") == "reasoning")
        (request, tail), self._request = self._request or ({}, self.position + 1), None
        if tail_id := optional(request, "tail_start_id", str):
            if tail_id not in self._firsts:
                self._notes.append(f"{stamp['where']}: the first message that this summary kept is not in the file.")
            tail = self._firsts.get(tail_id, tail)
        summary = Summary(
            text=text,
            tail=tail if tail <= self.position else None,
            trigger="manual" if optional(request, "auto", bool) is False else "auto",
            model=optional(info, "modelID", str),
            usage=_usage(child(info, "tokens")),
            **stamp,
        )
        self.add(summary)

    def _block(self, part: Json) -> Json | None:
        kind = part["type"]
        if kind == "text" and not optional(part, "ignored", bool):
            return blocks.text(required(part, "text", str))
        if kind == "subtask":
            return blocks.text(required(part, "prompt", str))
        if kind == "file":
            return self._file(part)
        self._skipped["ignored text" if kind == "text" else f"part/{kind}"] += 1
        return None

    def _file(self, part: Json) -> Json | None:
        mime = optional(part, "mime", str) or ""
        header, _, data = (optional(part, "url", str) or "").partition(";base64,")
        if header.startswith("data:") and data and mime.startswith(("image/", "application/pdf")):
            return blocks.media(mime, data)
        # opencode puts a text file's contents in a synthetic part beside this one.
        self._skipped["part/file"] += 1
        return None


def _steps(parts: list[Json]) -> list[list[Json]]:
    """Older versions keep several model calls in one message."""
    steps: list[list[Json]] = [[]]
    for part in parts:
        if required(part, "type", str) != "step-start":
            steps[-1].append(part)
        elif steps[-1]:
            steps.append([])
    return steps


def _thinking(part: Json, info: Json) -> Json:
    proof = child(part, "metadata", "anthropic") if optional(info, "providerID", str) == "anthropic" else {}
    if data := optional(proof, "redactedData", str):
        return blocks.redacted_thinking(data)
    return blocks.thinking(optional(part, "text", str) or "", optional(proof, "signature", str))


def _usage(tokens: Json) -> Json | None:
    cache = child(tokens, "cache")
    fresh, read, write = count(tokens, "input"), count(cache, "read"), count(cache, "write")
    output, reasoning = count(tokens, "output"), count(tokens, "reasoning")
    # Only the total tells whether this version counted reasoning apart from output.
    if count(tokens, "total") == fresh + read + write + output + reasoning:
        output += reasoning
    return blocks.usage(fresh=fresh, output=output, cache_read=read, cache_write=write)
