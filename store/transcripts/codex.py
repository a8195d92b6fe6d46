"""Codex rollouts: JSON Lines of `{timestamp, type, payload}`, whose history is Responses items."""

from dataclasses import replace

from store.records import Config, Message, Record, Start, Summary
from store.transcripts.fields import Json, check_spelling, child, content, count, moment, objects, optional, required
from store.transcripts.logs import LogReader, Stamp, Thread

#: How Codex begins the messages that it writes in the user's role.
_HARNESS = (
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<subagent_notification>",
    "<turn_aborted>",
    "<user_shell_command>",
    "<skill>",
)
#: Bookkeeping that Codex files among the items and never sends.
_PRIVATE_ITEMS = ("ghost_snapshot", "other")


class CodexReader(LogReader):
    """The model's latest item is held back, with the outputs after it, until its usage is reported."""

    def _begin(self) -> None:
        self._thread: Thread | None = None
        self._system: str | None = None
        self._model: str | None = None
        self._total: Json = {}
        self._turns: list[int] = []

    def pending(self) -> list[Record]:
        return self._thread.pending() if self._thread else []

    def _read(self, entry: Json, where: str) -> None:
        kind = required(entry, "type", str)
        if kind not in ("session_meta", "turn_context", "response_item", "compacted", "event_msg"):
            self.skipped[kind] += 1
            return
        payload = required(entry, "payload", dict)
        # A fork repeats its parent's header after its own, so only the first one names the conversation.
        thread = self._thread = self._thread or self._open(payload if kind == "session_meta" else {})
        stamp = thread.stamp(moment(entry, "timestamp"), where)
        if kind == "session_meta":
            system = optional(child(payload, "base_instructions"), "text", str)
            if system and self._system is None:
                self._system = system
                thread.add(Config(system=system, **stamp))
        elif kind == "turn_context":
            self._model = optional(payload, "model", str) or self._model
        elif kind == "response_item":
            self._item(payload, thread, stamp)
        elif kind == "compacted":
            history = [item for item in objects(payload, "replacement_history") if not _is_private(item)]
            text = optional(payload, "message", str) or ""
            thread.add(Summary(text=text if text.strip() else None, native=history or None, **stamp))
        else:
            self._event(payload, thread, stamp)

    def _open(self, header: Json) -> Thread:
        # `source` is a plain word unless another agent started this one.
        spawn = header.get("source")
        for key in ("subagent", "thread_spawn"):
            spawn = spawn.get(key) if isinstance(spawn, dict) else None
        metadata = {
            "source": "codex",
            "parent": optional(spawn, "parent_thread_id", str) if isinstance(spawn, dict) else None,
            "forked_from": optional(header, "forked_from_id", str),
            "cwd": optional(header, "cwd", str),
        }
        name = self._name(optional(header, "id", str))
        return Thread(Start(name, "openai-responses", None, {k: v for k, v in metadata.items() if v}), self._out)

    def _item(self, item: Json, thread: Thread, stamp: Stamp) -> None:
        kind, role = optional(item, "type", str) or "message", optional(item, "role", str)
        check_spelling(item, "call_id")
        if _is_private(item):
            self.skipped[f"response_item/{kind}"] += 1
        elif kind.endswith("_output"):
            (thread.hold if thread.held else thread.add)(Message(message=item, **stamp))
        elif role in (None, "assistant"):
            thread.release()
            thread.hold(Message(message=item, model=self._model, **stamp))
        else:
            parts = content(item)
            synthetic = role == "user" and bool(parts) and str(parts[0].get("text")).lstrip().startswith(_HARNESS)
            if role == "user" and not synthetic:
                self._turns.append(thread.position)
            thread.add(Message(message=item, synthetic=synthetic, **stamp))

    def _event(self, event: Json, thread: Thread, stamp: Stamp) -> None:
        kind = required(event, "type", str)
        if kind == "thread_rolled_back":
            kept = max(0, len(self._turns) - count(event, "num_turns"))
            if kept < len(self._turns):
                thread.go_back(self._turns[kept], stamp)
                del self._turns[kept:]
        elif kind == "thread_name_updated":
            thread.retitle(optional(event, "thread_name", str))
        elif not (kind == "token_count" and self._take_usage(child(event, "info"), thread)):
            self.skipped[f"event_msg/{kind}"] += 1

    def _take_usage(self, info: Json, thread: Thread) -> bool:
        last, total = child(info, "last_token_usage"), child(info, "total_token_usage")
        # The same figures come again with each update of the rate limits.
        if not last or (total and total == self._total):
            return False
        self._total = total
        if not thread.held:
            return False
        usage = {
            "input_tokens": count(last, "input_tokens"),
            "input_tokens_details": {"cached_tokens": count(last, "cached_input_tokens")},
            "output_tokens": count(last, "output_tokens"),
            "output_tokens_details": {"reasoning_tokens": count(last, "reasoning_output_tokens")},
            "total_tokens": count(last, "total_tokens"),
        }
        thread.held[0] = replace(thread.held[0], usage=usage)
        thread.release()
        return True


def _is_private(item: Json) -> bool:
    return item.get("type") in _PRIVATE_ITEMS
