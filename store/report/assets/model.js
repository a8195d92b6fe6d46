// Unpacks what the store worked out. No rule about what a prompt holds is applied here.

const log = JSON.parse(byId("data").textContent);
const { events, stops, forms, texts } = log;
events.forEach((event, n) => (event.id = n + 1));
const eventOf = (id) => events[id - 1];

const expand = (runs) => runs.flatMap(([first, last]) => Array.from({ length: last - first + 1 }, (_, n) => first + n));

/** The index of the first stop at or after an event. */
function stopAt(id) {
  let [low, high] = [0, stops.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (stops[middle].at < id) low = middle + 1;
    else high = middle;
  }
  return low;
}

const CHANGES = ["summary", "prune", "trim", "rewind", "undo", "pin", "unpin", "redaction", "failure", "limit", "damaged"];
const changes = stops.flatMap((stop, index) => {
  const event = eventOf(stop.at);
  const kind = CHANGES.includes(event.kind) ? event.kind : stop.removed && "compacted";
  return kind ? [{ index, kind, event, stop, before: stops[index - 1] }] : [];
});
const changeAt = new Map(changes.map((change) => [change.index, change]));

function formsAt(index) {
  const list = [];
  for (const { splice } of stops.slice(0, index + 1)) {
    const after = list.splice(splice[0]).slice(splice[1]);
    for (const form of [...expand(splice[2]), ...after]) list.push(form);
  }
  return list.map((form) => forms[form]);
}

const REMOVALS = { summary: "summarised", trim: "trimmed", undo: "undone", message: "compacted" };

/** The prompt at a stop, and what had become of each event by then. */
function stateAt(index) {
  const stop = stops[index];
  const shown = formsAt(index);
  const live = new Set();
  for (let id = stop.at; id > 0; id = eventOf(id).kind === "rewind" ? eventOf(id).to : id - 1) live.add(id);
  const marks = new Map(shown.flatMap((form) => form.marks));
  const causes = new Map();
  for (const { at, removed } of stops.slice(0, index + 1)) {
    if (!live.has(at)) continue;
    for (const id of removed ? expand(removed[1]) : []) causes.set(id, removed[0]);
  }

  function fate({ id, kind, role }) {
    if (id > stop.at) return { mark: "later" };
    if (!live.has(id)) return { mark: "rewound" };
    if (marks.has(id)) return { mark: marks.get(id) };
    if (causes.has(id)) return { mark: REMOVALS[eventOf(causes.get(id)).kind] ?? "omitted", by: causes.get(id) };
    return { mark: kind === "damaged" ? kind : role ? "omitted" : "plain" };
  }

  const messages = shown.flatMap((form) => form.messages);
  const config = stop.config ? eventOf(stop.config).parts : [];
  const preamble = config.map((part) => ({ id: stop.config, role: part[0], mark: "kept", parts: [part] }));
  return { stop, messages, preamble, fate };
}

/** A test of whether an event or message holds some words, in any case. */
function searchFor(words) {
  if (!words) return null;
  const pattern = new RegExp(`(${words.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")})`, "iu");
  const known = [];
  const inPart = ([kind, name, text]) => kind !== "picture" && (pattern.test(name) || (known[text] ??= pattern.test(texts[text])));
  return { pattern, inPart, finds: (item) => item.parts.some(inPart) };
}
