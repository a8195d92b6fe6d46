// The chart of prompt size, which is also the control that chooses a step.

const PAD = { left: 52, right: 18, top: 26, bottom: 38 };
const most = (key) => stops.reduce((found, stop) => Math.max(found, stop[key]), 1);
// A budget or a history that dwarfs every prompt would flatten the line that matters.
const nearTop = most("budget") <= 4 * most("tokens") ? Math.max(most("tokens"), most("budget")) : most("tokens");
const SHAPES = { summary: "m0 -5l5 5l-5 5l-5 -5z", prune: "m-4.5 -4h9l-4.5 8z", trim: "m-3.5 -3.5h7v7h-7z" };
SHAPES.compacted = SHAPES.summary;
const CIRCLE = "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0 -6 0";
const anyReported = stops.some((stop) => stop.reported);

const path = (className, d) => svg("path", { class: className, d });
const marker = (kind, x, y) => path(`marker ${kind}`, `M${x} ${y}${SHAPES[kind] ?? CIRCLE}`);

function ticks(first, last, wanted) {
  const rough = Math.max(1, (last - first) / wanted);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const found = [];
  for (let value = Math.ceil(first / gap) * gap; value <= last; value += gap) found.push(value);
  return found;
}

/** Pieces of the prompt's line. It is solid from one reported size to the next, unless a change lies between. */
function pieces(shown) {
  const solid = new Set();
  let from = -1;
  stops.forEach((stop, index) => {
    if (changeAt.has(index)) from = -1;
    if (!stop.reported) return;
    for (let n = from + 1; from >= 0 && n <= index; n++) solid.add(stops[n]);
    from = index;
  });
  const found = [];
  shown.slice(1).forEach((stop, n) => {
    const style = solid.has(stop) || !anyReported ? "size" : "estimated";
    if (found.at(-1)?.style !== style) found.push({ style, points: [shown[n]] });
    found.at(-1).points.push(stop);
  });
  return found;
}

function drawLegend() {
  const item = (shape, name, width = 18) => el("li", "", svg("svg", { width, height: 10, "aria-hidden": true }, shape), name);
  const line = (style, name) => item(path(style, "M0 5h18"), name);
  const kinds = [...new Set(changes.map((change) => change.kind))].filter((kind) => kind in SHAPES);
  fill(
    byId("legend"),
    anyReported ? [line("size", "reported"), line("estimated", "estimated")] : line("size", "estimated"),
    line("raw", "raw history"),
    kinds.map((kind) => item(marker(kind, 5, 5), NAMES[kind].toLowerCase(), 10)),
  );
}

function makeChart(node, choose) {
  const picture = svg("svg", { "aria-hidden": true });
  const cursor = svg("g", {});
  const tip = Object.assign(el("div", "tip"), { hidden: true });
  fill(node, picture, tip);
  const full = Math.max(1, events.length - 1);
  let [first, span, chosen, fitted] = [1, full, 0, most("raw") <= 4 * nearTop];
  let x, y, width, height;

  function axes(top) {
    const style = clock(eventOf(first), eventOf(Math.min(first + span, events.length)));
    const label = (left, down, anchor, text) => svg("text", { x: left, y: down, "text-anchor": anchor }, text);
    let said;
    const time = (id) => (said === (said = when(eventOf(id).time, style)) ? "" : said);
    return [
      ...ticks(0, top, 6).flatMap((value) => [
        path("grid", `M${PAD.left} ${y(value)}H${width - PAD.right}`),
        label(PAD.left - 8, y(value) + 4, "end", short(value)),
      ]),
      ...ticks(first, Math.min(first + span, events.length), Math.max(5, width / 90)).flatMap((id) => {
        const anchor = x(id) > width - 34 ? "end" : "middle";
        return [label(x(id), y(0) + 15, anchor, `#${id}`), label(x(id), y(0) + 29, anchor, time(id))];
      }),
    ];
  }

  function notes(shown, top) {
    const [start, end] = [shown[0], shown.at(-1)];
    const note = (left, down, anchor, text) => svg("text", { class: "note", x: left, y: down, "text-anchor": anchor }, text);
    const above = (value) => (value > top ? " \u2191" : "");
    const level = (value) => Math.max(y(value) - 4, PAD.top + 10);
    const budget = `${log.imported ? "this store's " : ""}budget ${short(start.budget)}${above(start.budget)}`;
    const roomy = log.acts && start.trigger && start.trigger < top && y(start.trigger) - level(start.budget) > 16;
    return [
      note(PAD.left + 4, level(start.budget), "start", budget),
      roomy && note(PAD.left + 4, level(start.trigger), "start", `acts at ${short(start.trigger)}`),
      end.raw > top && note(width - PAD.right, PAD.top + 10, "end", `raw history ${short(end.raw)} \u2191`),
    ];
  }

  function draw() {
    ({ clientWidth: width, clientHeight: height } = node);
    const top = 1.1 * (fitted ? Math.max(most("raw"), nearTop) : nearTop);
    const inner = { width: width - PAD.left - PAD.right, height: height - PAD.top - PAD.bottom };
    x = (id) => +(PAD.left + ((id - first) / span) * inner.width).toFixed(1);
    y = (tokens) => +(PAD.top + (1 - tokens / top) * inner.height).toFixed(1);
    const shown = stops.slice(Math.max(0, stopAt(first) - 1), stopAt(first + span) + 1);
    const points = (list, key) => list.map((stop) => `${x(stop.at)} ${y(stop[key])}`).join("L");
    const level = (key) => shown.map((stop, n) => (stop[key] ? `${shown[n - 1]?.[key] ? "L" : "M"}${points([stop], key)}` : "")).join("");
    const under = (key) => `M${x(shown[0].at)} ${y(0)}L${points(shown, key)}V${y(0)}z`;
    const marked = changes.filter(({ stop }) => stop.at >= first && stop.at <= first + span);
    const crowded = node.classList.toggle("crowded", marked.length > width / 12);
    const plot = svg(
      "svg",
      { x: PAD.left, y: PAD.top, ...inner, viewBox: `${PAD.left} ${PAD.top} ${inner.width} ${inner.height}` },
      path("lost", under("raw")),
      path("area", under("tokens")),
      path("budget", level("budget")),
      log.acts && path("trigger", level("trigger")),
      path("raw", `M${points(shown, "raw")}`),
      pieces(shown).map((piece) => path(piece.style, `M${points(piece.points, "tokens")}`)),
    );
    picture.setAttribute("width", width);
    picture.setAttribute("height", height);
    fill(
      picture,
      axes(top),
      !crowded && marked.map(({ kind, stop }) => path(`stem ${kind}`, `M${x(stop.at)} 18V${y(0)}`)),
      plot,
      marked.map(({ kind, stop }) => marker(kind, x(stop.at), 13)),
      notes(shown, top),
      cursor,
    );
    byId("fit").setAttribute("aria-pressed", fitted);
    byId("zoom-out").setAttribute("aria-disabled", span === full);
    drawCursor();
  }

  function drawCursor() {
    const { at, tokens } = stops[chosen];
    fill(cursor, path("cursor", `M${x(at)} 20V${y(0)}`), svg("circle", { class: "dot", cx: x(at), cy: y(tokens), r: 4.5 }));
  }

  function centre() {
    first = clamp(Math.round(stops[chosen].at - span / 2), 1, 1 + full - span);
    draw();
  }

  /** The stop under the pointer. A marker attracts it, since one event may be far less than a pixel wide. */
  function under(pointer) {
    const left = clamp(pointer.clientX - node.getBoundingClientRect().left, PAD.left, width - PAD.right);
    const distance = (index) => Math.abs(x(stops[index].at) - left);
    const nearest = (indexes) => indexes.sort((a, b) => distance(a) - distance(b))[0];
    const next = stopAt(first + ((left - PAD.left) / (width - PAD.left - PAD.right)) * span);
    return nearest([...changeAt.keys()].filter((index) => distance(index) < 5)) ?? nearest([next, Math.max(0, next - 1)]);
  }

  node.onpointerdown = (pointer) => {
    node.setPointerCapture(pointer.pointerId);
    choose(under(pointer));
  };
  node.onpointermove = (pointer) => {
    const index = under(pointer);
    const [stop, change] = [stops[index], changeAt.get(index)];
    if (node.hasPointerCapture(pointer.pointerId) && index !== chosen) choose(index);
    const lines = [
      sentence(`#${stop.at}`, change && NAMES[change.kind], when(eventOf(stop.at).time)),
      `prompt ${whole(stop.tokens)}, ${stop.reported ? "reported" : "estimated"}`,
      `raw history ~${whole(stop.raw)}`,
    ];
    fill(tip, lines.join("\n")).hidden = false;
    const left = x(stop.at) > width / 2 ? x(stop.at) - tip.offsetWidth - 12 : x(stop.at) + 12;
    tip.style.left = `${clamp(left, 0, width - tip.offsetWidth)}px`;
  };
  node.onpointerleave = () => (tip.hidden = true);
  byId("fit").hidden = most("raw") <= 1.1 * nearTop;
  byId("fit").onclick = () => {
    fitted = !fitted;
    draw();
  };
  drawLegend();
  draw();
  new ResizeObserver(() => node.clientWidth !== width && draw()).observe(node);

  return {
    show(index) {
      chosen = index;
      const { at } = stops[index];
      const values = { min: stops[0].at, max: events.length, now: at, text: `event ${at}, ${sizeOf(stops[index], whole)} tokens` };
      for (const [name, value] of Object.entries(values)) node.setAttribute(`aria-value${name}`, value);
      if (at < first || at > first + span) centre();
      else drawCursor();
    },
    zoom(factor) {
      span = clamp(Math.round(span / factor), Math.min(10, full), full);
      centre();
    },
  };
}
