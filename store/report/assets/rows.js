// One event of the history, or one message of a prompt: a line that opens.

const PIECE = 20000;
const LABELS = { call: "Call", result: "Output", error: "Error", thinking: "Thinking", system: "System prompt", tools: "Tools" };

const isSummary = (item) => item.mark === "summary" && !eventOf(item.id).native;

function who(item) {
  if (isSummary(item)) return "Summary";
  if (item.kind && item.kind !== "message" && item.kind !== "continue") return NAMES[item.kind] ?? item.kind;
  if (item.parts.some(([kind]) => kind === "result" || kind === "error")) return "Tool";
  if (item.role === "user" && eventOf(item.id).synthetic) return "Automatic";
  return item.role.charAt(0).toUpperCase() + item.role.slice(1);
}

function gist(item, search) {
  if (item.kind && item.kind !== "message" && !search && effect(item)) return effect(item);
  // The words that frame a summary are the same every time.
  const { parts } = isSummary(item) ? eventOf(item.id) : item;
  const said = parts.filter(([kind, , text]) => kind !== "thinking" && (kind !== "text" || texts[text].trim()));
  const part = search ? item.parts.find(search.inPart) : (said[0] ?? parts[0]);
  if (!part) return "(empty)";
  const [kind, name, index] = part;
  if (kind === "picture" || (kind === "media" && !search)) return `(${name})`;
  const start = search ? Math.max(0, texts[index].search(search.pattern) - 24) : 0;
  let words = texts[index].slice(start, start + 300).replace(/\s+/g, " ");
  if (kind === "tools" && !search) words = JSON.parse(texts[index]).map((tool) => tool.name ?? tool.function?.name ?? tool.type).join(", ");
  const lead = kind === "thinking" ? "(thinking) " : name && `${name} ${kind === "call" ? "\u203a" : "\u2039"} `;
  return highlighted(`${lead}${start ? "\u2026" : ""}${words}`, search?.pattern);
}

/** A long text starts at the match, if there is one, and is laid out whole only on request. */
function passage(text, prose, search) {
  const start = text.length > PIECE && search ? Math.max(0, text.search(search.pattern) - 500) : 0;
  const block = el("pre", prose ? "prose" : "", start > 0 && "\u2026", highlighted(text.slice(start, start + PIECE), search?.pattern));
  block.dir = prose ? "auto" : "ltr";
  if (text.length <= PIECE) return block;
  const all = button("link", () => {
    fill(block, highlighted(text, search?.pattern)).tabIndex = 0;
    block.focus();
    all.remove();
  }, `Show all ${whole(text.length)} characters`);
  return [block, all];
}

function partView([kind, name, index], search) {
  const text = texts[index];
  if (kind === "picture") return Object.assign(el("img"), { src: text, alt: "A picture in the message" });
  if (kind === "media") return el("p", "quiet", `Attached ${name}, not loaded: `, highlighted(text || "held by the provider", search?.pattern));
  const label = kind !== "text" && el("p", "quiet", sentence(LABELS[kind], name, !text && (kind === "thinking" || kind === "other" ? "no readable text" : "empty")));
  return [label, text && passage(text, ["text", "thinking", "system"].includes(kind), search)].flat();
}

function facts(event, mark) {
  const author = event.summarizer && (AUTHORS[event.summarizer] ?? `${event.summarizer} summariser`);
  const native = event.native && "in its own format, the agent's replacement history is sent instead";
  return el("p", "quiet", sentence(MARKS[mark], when(event.time), author, native, event.model, usageOf(event)));
}

function row(item, mark, search, body) {
  const name = who(item);
  const tag = !["kept", "plain"].includes(mark) && el("span", "tag", mark);
  const line = el("summary", "", el("span", "id", item.id), el("span", name === "User" ? "who person" : "who", name), el("span", "gist", gist(item, search)), tag);
  const node = el("details", `row ${mark}`, line);
  node.dataset.id = item.id;
  node.expand = () => {
    if (node.children.length === 1) node.append(el("div", "body", ...body()));
    node.open = true;
    for (const block of node.querySelectorAll("pre")) {
      const found = block.querySelector("mark");
      if (found) block.scrollTop += found.getBoundingClientRect().top - block.getBoundingClientRect().top - 60;
    }
  };
  node.ontoggle = () => node.open && node.expand();
  return node;
}

function historyRow(event, state, search, go) {
  const { mark, by } = state.fate(event);
  const jump = (id, words) => button("link", () => go(id), words);
  return row(event, mark, search, () => [
    facts(event, mark),
    event.parts.map((part) => partView(part, search)),
    !event.parts.length && el("p", "", effect(event)),
    el(
      "p",
      "links",
      event.id !== state.stop.at && jump(event.id, "Go to this step"),
      event.asked && jump(event.asked, "See the prompt it answered"),
      by && by !== state.stop.at && jump(by, `Left the prompt at event ${by}`),
    ),
  ]);
}

function promptRow(message, search, reveal) {
  const changed = ["cleared", "clipped"].includes(message.mark);
  return row(message, message.mark, search, () => [
    message.parts.map((part) => partView(part, search)),
    el("p", "links", button("link", () => reveal(message.id), changed ? "See the original" : "Find in the history")),
  ]);
}
