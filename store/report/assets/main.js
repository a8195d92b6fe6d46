// Ties the parts to one chosen step, and to the keyboard.

function startTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const set = (on) => {
    document.documentElement.dataset.theme = on ? "dark" : "light";
    fill(byId("theme"), on ? "Light" : "Dark");
  };
  dark.onchange = () => set(dark.matches);
  byId("theme").onclick = () => set(document.documentElement.dataset.theme !== "dark");
  set(dark.matches);
}

function describe(index) {
  const [stop, change] = [stops[index], changeAt.get(index)];
  if (change) return [el("span", `tag ${change.kind}`, NAMES[change.kind]), " ", sentence(effect(change.event), shrinkage(change), change.event.trigger)];
  const last = changes.findLast((each) => each.index < index);
  return el("span", "quiet", sentence(when(eventOf(stop.at).time), last && `${plural(stop.at - last.stop.at, "event")} after the last ${NAMES[last.kind].toLowerCase()}`));
}

function startSteps() {
  let chosen, addressTimer, searchTimer;
  const [search, field] = [byId("search"), byId("at")];
  const chart = makeChart(byId("chart"), choose);
  const panes = makePanes((id) => {
    choose(stopAt(id));
    byId("chart").focus({ preventScroll: true }); // the link that was followed is gone
  });
  const showChange = makeChanges(choose);
  const targets = {
    "previous-change": () => changes.findLast((change) => change.index < chosen)?.index,
    previous: () => chosen - 1,
    next: () => chosen + 1,
    "next-change": () => changes.find((change) => change.index > chosen)?.index,
  };

  function choose(index) {
    if (!stops[index]) return;
    const opening = chosen === undefined;
    chosen = index;
    field.value = stops[index].at;
    fill(byId("here"), describe(index));
    for (const [id, target] of Object.entries(targets)) byId(id).setAttribute("aria-disabled", !stops[target()]);
    chart.show(index);
    showChange(index);
    panes.show(index, search.value);
    // Browsers limit how often the address may change.
    clearTimeout(addressTimer);
    if (!opening) addressTimer = setTimeout(() => history.replaceState(null, "", `#${stops[index].at}`), 200);
  }

  for (const [id, target] of Object.entries(targets)) byId(id).onclick = () => choose(target());
  byId("zoom-in").onclick = () => chart.zoom(2);
  byId("zoom-out").onclick = () => chart.zoom(0.5);
  field.max = events.length;
  field.onchange = () => {
    // Stepping down from a stop must not round back up to it.
    const down = field.valueAsNumber === stops[chosen].at - 1;
    choose(field.value === "" ? chosen : down ? Math.max(0, chosen - 1) : stopAt(field.valueAsNumber));
  };
  search.oninput = () => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(() => panes.show(chosen, search.value), 100);
  };

  const controls = { ArrowLeft: "previous", ArrowRight: "next", "[": "previous-change", "]": "next-change", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out" };
  document.onkeydown = (key) => {
    // Many keyboards need AltGr or Option for a bracket.
    const modified = key.metaKey || (key.ctrlKey && !key.altKey) || (key.altKey && key.key.length > 1);
    if (key.target.matches("input") || modified) return;
    const onChart = { Home: 0, End: stops.length - 1, PageUp: chosen + 10, PageDown: chosen - 10, ArrowUp: chosen + 1, ArrowDown: chosen - 1 };
    const list = key.target.closest("#history, #prompt");
    if (key.key === "/") search.focus();
    else if (key.key in controls) byId(controls[key.key]).click();
    else if (key.target.id === "chart" && key.key in onChart) choose(clamp(onChart[key.key], 0, stops.length - 1));
    else return;
    key.preventDefault();
    if (list && !key.target.isConnected) [...list.querySelectorAll("summary")].find((line) => line.offsetTop >= list.scrollTop)?.focus({ preventScroll: true });
  };

  const addressed = () => (/^#\d+$/.test(location.hash) ? stopAt(Number(location.hash.slice(1))) : undefined);
  window.onhashchange = () => choose(addressed());
  const lastLoss = changes.findLast((change) => change.kind in SHAPES);
  choose(addressed() ?? lastLoss?.index ?? stops.length - 1);
}

startTheme();
showHeader();
showTotals();
showUsage();
if (stops.length) startSteps();
else for (const node of document.querySelectorAll("#overview, nav, #panes")) node.hidden = true;
