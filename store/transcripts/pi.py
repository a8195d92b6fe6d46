"""pi's logs: a header, then entries that form a list (version 1) or a tree linked by `parentId`."""

from store.records import Message, Start, Summary
from store.transcripts import blocks
from store.transcripts.fields import Json, child, content, count, moment, objects, optional, required
from store.transcripts.logs import LogReader, Span, Stamp, Thread

_BRANCH_SUMMARY = "Summary of a branch of this conversation that was abandoned:\n\n"


class PiReader(LogReader):
    def _begin(self) -> None:
        self._thread: Thread | None = None
        self._index = -1

    def _read(self, entry: Json, where: str) -> None:
        kind = required(entry, "type", str)
        self._index += 1
        thread = self._thread = self._thread or self._open(entry if kind == "session" else {})
        if kind == "session":
            return
        stamp = thread.stamp(moment(entry, "timestamp"), where)
        entry_id = optional(entry, "id", str)
        self._follow(entry, entry_id, thread, stamp)
        first = thread.position + 1
        if kind == "message":
            self._message(required(entry, "message", dict), thread, stamp)
        elif kind == "compaction":
            self._compaction(entry, thread, stamp)
        elif kind in ("branch_summary", "custom_message"):
            self._message(entry | {"role": "custom" if kind == "custom_message" else "branchSummary"}, thread, stamp)
        elif kind == "session_info":
            thread.retitle(optional(entry, "name", str))
        else:
            self.skipped[kind] += 1
        # Version 1 has no ids, and names an entry by its index, counting the header.
        self._links.put(entry_id or f"#{self._index}", Span(stamp["conversation"], first, thread.position))

    def _open(self, header: Json) -> Thread:
        metadata = {
            "source": "pi",
            "forked_from": optional(header, "parentSession", str) or optional(header, "branchedFrom", str),
            "cwd": optional(header, "cwd", str),
        }
        name = self._name(optional(header, "id", str))
        return Thread(Start(name, "anthropic", None, {k: v for k, v in metadata.items() if v}), self._out)

    def _follow(self, entry: Json, entry_id: str | None, thread: Thread, stamp: Stamp) -> None:
        parent_id = optional(entry, "parentId", str)
        if parent := self._links.get(parent_id):
            thread.go_back(parent.last, stamp)
        elif parent_id is None and "parentId" in entry:
            # This is how pi records going back to before the first entry.
            thread.go_back(0, stamp)
        elif parent_id or (entry_id and thread.position):
            self._links.report_gap(stamp["where"])

    def _compaction(self, entry: Json, thread: Thread, stamp: Stamp) -> None:
        index = optional(entry, "firstKeptEntryIndex", int)
        kept_id = optional(entry, "firstKeptEntryId", str) or (None if index is None else f"#{index}")
        kept = self._links.get(kept_id)
        tail = kept.first if kept and kept.first <= thread.position else None
        copies = [] if kept else objects(entry, "retainedTail")
        if kept_id and not (kept or copies) and kept_id not in (entry.get("id"), f"#{self._index}"):
            self.notes.append(f"{stamp['where']}: the first entry that this summary kept is not in the file.")
        text = required(entry, "summary", str)
        thread.add(Summary(text=text if text.strip() else None, tail=tail, usage=_usage(entry), **stamp))
        for message in copies:
            # Its usage was counted with the original.
            self._message(message | {"usage": None}, thread, stamp)

    def _message(self, message: Json, thread: Thread, stamp: Stamp) -> None:
        role = required(message, "role", str)
        if role == "assistant":
            if message.get("errorMessage"):
                self.skipped["API error"] += 1
            reply = {"role": "assistant", "content": self._blocks(message)}
            thread.add(Message(message=reply, model=optional(message, "model", str), usage=_usage(message), **stamp))
            return
        if role in ("user", "custom", "hookMessage"):
            parts = self._blocks(message)
        elif role == "toolResult":
            failed = bool(optional(message, "isError", bool))
            parts = [blocks.tool_result(required(message, "toolCallId", str), self._blocks(message), failed=failed)]
        elif role == "branchSummary":
            parts = [blocks.text(_BRANCH_SUMMARY + required(message, "summary", str))]
        elif role == "bashExecution" and not optional(message, "excludeFromContext", bool):
            parts = [blocks.text(_shell_run(message))]
        else:
            self.skipped[f"message/{role}"] += 1
            return
        synthetic = role not in ("user", "toolResult")
        thread.add(Message(message={"role": "user", "content": parts}, synthetic=synthetic, **stamp))

    def _blocks(self, message: Json) -> list[Json]:
        parts = []
        for part in content(message):
            kind = required(part, "type", str)
            if kind == "text":
                parts.append(blocks.text(required(part, "text", str)))
            elif kind == "image":
                parts.append(blocks.media(required(part, "mimeType", str), required(part, "data", str)))
            elif kind == "toolCall":
                call_id, name = required(part, "id", str), required(part, "name", str)
                parts.append(blocks.tool_use(call_id, name, part.get("arguments")))
            elif kind == "thinking":
                parts.append(_thinking(part, message))
            else:
                self.skipped[f"content/{kind}"] += 1
        return parts


def _thinking(part: Json, message: Json) -> Json:
    signature = optional(part, "thinkingSignature", str) if optional(message, "provider", str) == "anthropic" else None
    if signature and optional(part, "redacted", bool):
        return blocks.redacted_thinking(signature)
    return blocks.thinking(optional(part, "thinking", str) or "", signature)


def _shell_run(message: Json) -> str:
    lines = [f"The user ran a shell command.\n$ {required(message, 'command', str)}"]
    lines.append(optional(message, "output", str) or "(no output)")
    if optional(message, "cancelled", bool):
        lines.append("(cancelled)")
    elif code := count(message, "exitCode"):
        lines.append(f"(exit code {code})")
    return "\n".join(lines)


def _usage(source: Json) -> Json | None:
    usage = child(source, "usage")
    return blocks.usage(
        fresh=count(usage, "input"),
        output=count(usage, "output"),
        cache_read=count(usage, "cacheRead"),
        cache_write=count(usage, "cacheWrite"),
    )
