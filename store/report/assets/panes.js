// The history beside the prompt. A list lays out only the rows near where it is being read.

const PAGE = 40;

/** Shows `items` with the one at `focus` in sight, and returns its row. */
function showList(node, items, focus, makeRow, nothing) {
  if (!items.length) return void fill(node, el("p", "empty", nothing));
  let [start, end] = [Math.max(0, focus - PAGE), Math.min(items.length, focus + PAGE)];
  const rows = items.slice(start, end).map(makeRow);
  const target = rows[focus - start];

  function relabel() {
    fill(earlier, `${whole(start)} earlier`).hidden = start === 0;
    fill(later, `${whole(items.length - end)} later`).hidden = end === items.length;
  }
  const earlier = button("more", () => {
    const below = node.scrollHeight - node.scrollTop;
    earlier.after(...items.slice(Math.max(0, start - PAGE), start).map(makeRow));
    start = Math.max(0, start - PAGE);
    relabel();
    node.scrollTop = node.scrollHeight - below;
  });
  const later = button("more", () => {
    later.before(...items.slice(end, end + PAGE).map(makeRow));
    end = Math.min(items.length, end + PAGE);
    relabel();
  });
  earlier.tabIndex = later.tabIndex = -1;
  node.onscroll = () => {
    if (earlier.isConnected && start > 0 && node.scrollTop < 200) earlier.click();
    if (later.isConnected && end < items.length && node.scrollHeight - node.scrollTop - node.clientHeight < 200) later.click();
  };
  relabel();
  fill(node, earlier, rows, later);
  node.scrollTop = target.offsetTop - Math.min(node.clientHeight / 3, 130);
  return target;
}

/** A list is one stop for the Tab key, and the arrows move within it. */
function rove(node, selector) {
  const lines = () => [...node.querySelectorAll(selector)];
  const only = (current) => lines().forEach((line) => (line.tabIndex = line === current ? 0 : -1));
  new MutationObserver(() => {
    const inSight = (line) => line.offsetTop >= node.scrollTop;
    only(lines().find((line) => line === document.activeElement) ?? lines().find(inSight));
  }).observe(node, { childList: true });
  node.addEventListener("focusin", ({ target }) => target.matches(selector) && only(target));
  node.addEventListener("keydown", (key) => {
    const move = { ArrowUp: -1, ArrowDown: 1 }[key.key];
    if (!move || !key.target.matches(selector)) return;
    key.preventDefault();
    lines()[lines().indexOf(key.target) + move]?.focus();
  });
}

function makePanes(go) {
  let state, search, change, filter;

  /** The event in the history that best shows what has just happened. */
  function interest() {
    const { stop } = state;
    if (search) return 0;
    if (stop.removed) return stop.removed[1].at(-1)[1];
    return change?.event.outputs?.at(-1)?.[0] ?? change?.event.event ?? stop.at;
  }

  function showHistory(id = interest()) {
    const pool = search ? events.filter(search.finds) : events.slice(0, state.stop.at).filter((event) => event.kind !== "note");
    const groups = Map.groupBy(pool, (event) => state.fate(event).mark);
    if (!groups.has(filter)) filter = null;
    const chip = (mark, count) => {
      const node = button(mark ?? "plain", () => {
        filter = mark === filter ? null : mark;
        showHistory();
        byId("filters").querySelector('[aria-pressed="true"]').focus();
      }, `${whole(count)} ${mark ?? (search ? "found" : "in all")}`);
      node.setAttribute("aria-pressed", mark === filter);
      node.title = MARKS[mark] ?? "";
      return node;
    };
    const marks = Object.keys(MARKS).filter((mark) => groups.has(mark));
    fill(byId("filters"), chip(null, pool.length), marks.map((mark) => chip(mark, groups.get(mark).length)));
    const items = filter ? groups.get(filter) : pool;
    const focus = Math.max(0, items.findLastIndex((event) => event.id <= id));
    return showList(byId("history"), items, focus, (event) => historyRow(event, state, search, go), "Nothing in the history holds these words.");
  }

  function reveal(id) {
    filter = null;
    if (search && !search.finds(eventOf(id))) {
      byId("search").value = "";
      search = null;
      showPrompt(id);
    }
    const found = showHistory(id);
    found.expand();
    found.firstChild.focus();
  }

  function showPrompt(id) {
    const { stop, preamble, messages } = state;
    const items = [...preamble, ...messages].filter((message) => !search || search.finds(message));
    const count = search ? `${whole(items.length)} found in ${plural(messages.length, "message")}` : plural(messages.length, "message");
    const size = `${whole(stop.tokens)} tokens, ${stop.reported ? "reported" : "estimated"}`;
    fill(byId("prompt-size"), sentence(count, size, !log.imported && `${percent(stop.tokens, stop.budget)} of the budget`));
    const summary = items.findIndex((message) => message.mark === "summary");
    const wanted = items.findIndex((message) => message.id === (id ?? interest()));
    const fromTop = search || (stop.removed && !id);
    const focus = fromTop ? Math.max(0, summary) : wanted < 0 ? items.length - 1 : wanted;
    const nothing = search ? "These words are not in the prompt at this step." : "The prompt is empty at this step.";
    const found = showList(byId("prompt"), items, focus, (message) => promptRow(message, search, reveal), nothing);
    if (!search && ["summary", "prune"].includes(change?.kind) && focus === (fromTop ? summary : wanted)) found?.expand();
  }

  rove(byId("history"), "summary");
  rove(byId("prompt"), "summary");
  return {
    show(index, words) {
      [state, change, search] = [stateAt(index), changeAt.get(index), searchFor(words)];
      const found = showHistory();
      if (!search && change?.kind === "prune" && found?.dataset.id === String(interest())) found.expand();
      showPrompt();
    },
  };
}
