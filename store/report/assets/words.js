// What the page calls things.

const NAMES = {
  summary: "Compaction", compacted: "Provider compaction", prune: "Prune", trim: "Trim", rewind: "Rewind",
  usage: "Usage", undo: "Undo", pin: "Pin", unpin: "Unpin", redaction: "Redaction", failure: "Failure", limit: "Overflow",
  damaged: "Damaged", unreadable: "Unreadable", config: "Setup", interrupt: "Interrupt", drop_thinking: "Thinking", cache: "Cache",
};

const MARKS = {
  kept: "In the prompt",
  pinned: "Pinned, so it stays in the prompt",
  summary: "In the prompt, in place of what it covers",
  added: "Written for the prompt by the store or a strategy",
  cleared: "The prompt has a placeholder for this output",
  clipped: "The prompt has only part of this output",
  summarised: "Out of the prompt: a summary stands for it",
  compacted: "Out of the prompt: the provider's own compaction stands for it",
  trimmed: "Out of the prompt: a strategy dropped it",
  rewound: "Out of the prompt: a rewind took it back",
  undone: "Out of the prompt: it was undone",
  omitted: "Not sent: it is blank, or thinking that no longer applies",
  damaged: "Missing from the database, or damaged",
  later: "It comes after the chosen step",
};

const AUTHORS = { offline: "offline summary", source: "the agent's own summary" };

const sizeOf = (stop, format = short) => `${stop.reported ? "" : "~"}${format(stop.tokens)}`;

/** What an event that is not a message did. */
function effect(event) {
  const { removed } = stops[stopAt(event.id)];
  const gone = () => plural(removed ? expand(removed[1]).length : 0, "message");
  switch (event.kind) {
    case "summary": return `${gone()} summarised`;
    case "message": return `${gone()} replaced`;
    case "trim": return `${gone()} dropped by ${event.strategy}`;
    case "prune": {
      const count = (mark) => event.outputs.filter((output) => output[1] === mark).length;
      const done = ["cleared", "clipped"].filter(count).map((mark) => `${plural(count(mark), "output")} ${mark}`);
      return done.join(", ") || "no output changed";
    }
    case "rewind": return `back to ${event.to ? `event ${event.to}` : "the start"}`;
    case "undo": return `event ${event.event} lifted`;
    case "pin": case "unpin": return `event ${event.event} ${event.kind}ned`;
    case "redaction": return sentence(`text removed from ${plural(event.redacted.length, "event")}`, event.reason);
    case "failure": return event.reason;
    case "limit": return `the provider refused the prompt; window taken as ${whole(event.window)}`;
    case "interrupt": return "unanswered calls given up on";
    case "drop_thinking": return "earlier thinking left out from here on";
    case "cache": return `prompt caching ${event.on ? "on" : "off"}`;
    case "damaged": return "this event is missing or damaged";
    case "unreadable": return "its source wrote something that is not a valid message";
    case "usage": return `what event ${event.event} cost, reported later`;
    default: return "";
  }
}

function usageOf({ usage }) {
  const cached = usage?.cache_read_tokens ? ` (${percent(usage.cache_read_tokens, usage.input_tokens)} cached)` : "";
  return usage?.input_tokens >= 0 && `${whole(usage.input_tokens)} in${cached}, ${whole(usage.output_tokens)} out`;
}

/** What a change cost: its own call, and the cache that the next call could not use. */
function price({ event }) {
  let next;
  for (let n = event.id; n < events.length && !next; n++) {
    if (CHANGES.includes(events[n].kind)) break;
    if (events[n].kind === "message") next = events[n].usage?.input_tokens && events[n].usage;
  }
  return sentence(
    event.usage?.input_tokens > 0 && `cost ${short(event.usage.input_tokens)} in, ${short(event.usage.output_tokens)} out`,
    next && `next call ${short(next.input_tokens - next.cache_read_tokens)} uncached`,
  );
}

const shrinkage = ({ before, stop }) => (before && before.tokens !== stop.tokens ? `${sizeOf(before)} \u2192 ${sizeOf(stop)}` : "");
