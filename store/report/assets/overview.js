// What holds for the whole conversation: its name, chain, totals, changes and usage.

const COLUMNS = {
  calls: "Calls", input_tokens: "Input", cache_read_tokens: "Read from cache", cache_write_tokens: "Written to cache", output_tokens: "Output",
};
const spent = Object.fromEntries(Object.keys(COLUMNS).map((key) => [key, log.usage.reduce((sum, row) => sum + (row[key] ?? 0), 0)]));

function showHeader() {
  const { chain, fork } = log;
  document.title = visible(`${log.title || log.id} \u00b7 convstore`);
  fill(byId("title"), log.title || log.id);
  const times = events.map((event) => event.time).filter(Boolean).sort((a, b) => a - b);
  const period = [...new Set([when(times[0]), when(times.at(-1))])].join(" to ");
  const origin = log.imported && (typeof log.source === "string" ? `imported from ${log.source}` : "imported");
  fill(byId("about"), sentence(log.title && log.id, origin, fork && `forked from ${fork.parent} at event ${fork.at}`, log.format, period));
  fill(byId("chain"), chain.problem ? `Chain broken at event ${chain.event}` : "Chain verified").className = chain.problem ? "broken" : "intact";
  if (chain.problem) {
    const rest = chain.cut ? "The log makes no sense from there on, so this report stops before it." : "What follows it may not be what was written.";
    fill(byId("alarm"), `The log is not as it was written: ${chain.problem} ${rest}`).hidden = false;
  } else {
    fill(byId("anchor"), `The chain was checked when this page was written, up to the anchor ${chain.anchor}`);
  }
  fill(
    byId("method"),
    "Sizes are in tokens. A reported size is the provider's figure for that very prompt; ~ marks an estimate. ",
    "The raw history's size is the prompt's, plus what compactions, trims and prunes took out of it. ",
    log.imported && "An imported log records neither its agent's budget nor all that it sent, such as a system prompt, which reported sizes include.",
  );
}

function showTotals() {
  const total = (name, value, detail) => el("div", "", el("dt", "", name), el("dd", "", el("b", "", value), el("span", "quiet", detail)));
  const count = (...kinds) => changes.filter((change) => kinds.includes(change.kind)).length;
  const reductions = { compaction: count("summary", "compacted"), prune: count("prune"), trim: count("trim") };
  const named = Object.entries(reductions).filter(([, n]) => n).map(([name, n]) => plural(n, name));
  const last = stops.at(-1);
  const peak = stops.reduce((found, stop) => (stop.tokens > found.tokens ? stop : found), stops[0]);
  fill(
    byId("totals"),
    total("Messages", whole(events.filter((event) => event.kind === "message").length), `in ${plural(events.length, "event")}`),
    last && [
      total("Latest prompt", sizeOf(last), `largest ${sizeOf(peak)}, at #${peak.at}`),
      total("Taken out", last.raw > last.tokens ? `~${short(last.raw - last.tokens)}` : "0", named.join(", ") || "nothing compacted"),
    ],
    spent.calls
      ? [
          total("Input tokens", short(spent.input_tokens), `in ${plural(spent.calls, "call")}`),
          total("Read from cache", percent(spent.cache_read_tokens, spent.input_tokens), `${short(spent.input_tokens - spent.cache_read_tokens)} not cached`),
          total("Output tokens", short(spent.output_tokens), `${short(Math.round(spent.output_tokens / spent.calls))} a call`),
        ]
      : total("Usage", "\u2013", "none recorded"),
  );
}

function showUsage() {
  const line = (tag, name, cell) => el("tr", "", el(tag, "", name), Object.keys(COLUMNS).map((key) => el(tag, "", cell(key))));
  const figures = (name, row) => line("td", name, (key) => whole(row[key] ?? 0));
  const table = el(
    "table",
    "",
    el("thead", "", line("th", "Model", (key) => COLUMNS[key])),
    el("tbody", "", log.usage.map((row) => figures(sentence(row.model || "unnamed", row.summaries && "writing summaries"), row))),
    el("tfoot", "", figures(log.fork ? "Total, with what the fork inherited" : "Total", spent)),
  );
  fill(byId("usage"), spent.calls ? table : el("p", "empty", "No reply in this log records its usage."));
}

/** Returns a function that shows which change, if any, is the chosen step. */
function makeChanges(choose) {
  const node = byId("changes");
  const entry = (change) => {
    const { kind, event, index } = change;
    const line = el("span", "line", el("b", "", NAMES[kind]), el("span", "quiet", `#${event.id}`), el("span", "", shrinkage(change)));
    const detail = sentence(effect(event), when(event.time, clock(events[0], events.at(-1))));
    return button(`change ${kind}`, () => choose(index), line, el("span", "quiet", detail), el("span", "quiet", price(change)));
  };
  const entries = changes.map(entry);
  rove(node, "button");
  fill(node, entries.length ? entries : el("p", "empty", "Nothing. No compaction, prune, trim or rewind is in this log."));
  rove(node, "button");
  return (index) => {
    entries.forEach((each, n) => each.setAttribute("aria-current", changes[n].index === index));
    const latest = entries[changes.findLastIndex((change) => change.index <= index)];
    if (latest) node.scrollTop = clamp(node.scrollTop, latest.offsetTop + latest.offsetHeight - node.clientHeight, latest.offsetTop);
  };
}
