// Ties the controls, the panes and the URL to one small state.

const runs = JSON.parse(byId("data").textContent);
const URL_DELAY_MS = 150; // Browsers refuse URL changes that come as fast as a held key's.

let view = fromUrl();
let dark = matchMedia("(prefers-color-scheme: dark)").matches;
let side = true;
let urlTimer;

const panes = Object.fromEntries(Object.keys(runs).map((run) => [
  run,
  new Pane(byId(run), (step, isFold) => go({ run, step, all: view.all || isFold })),
]));

function fromUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  const compare = "passing" in runs && given.has("compare");
  const run = compare && given.get("compare") === "passing" ? "passing" : "this";
  const step = Number.parseInt(given.get("step"), 10);
  return { run, compare, all: given.has("all"), step: Number.isNaN(step) ? runs[run].opensAt : step };
}

function toUrl() {
  const compare = view.run === "passing" ? "&compare=passing" : view.compare ? "&compare" : "";
  return `#step=${view.step}${view.all ? "&all" : ""}${compare}`;
}

const indexOfStep = () => Math.max(0, lastUpTo(runs[view.run].steps, "number", view.step));
const drawingOf = (run) => runs[run][view.all ? "all" : "key"];

function go(change) {
  view = { ...view, ...change };
  const run = runs[view.run], index = indexOfStep();
  view.step = run.steps[index]?.number ?? 0;
  document.documentElement.classList.toggle("dark", dark);
  document.querySelector("main").classList.toggle("comparing", view.compare);
  document.querySelector("main").classList.toggle("bare", !side);
  byId("passing").hidden = !view.compare;
  byId("compare").hidden = !("passing" in runs);
  for (const [id, on] of Object.entries({ all: view.all, compare: view.compare, side, dark })) {
    byId(id).setAttribute("aria-pressed", on);
  }
  Object.assign(byId("slider"), { max: run.steps.length - 1, value: index });
  byId("slider").setAttribute("aria-valuetext", `step ${view.step}`);
  byId("position").textContent = `Step ${view.step} of ${run.steps.at(-1)?.number ?? 0}`;
  showPanel(run, index);
  for (const [name, pane] of Object.entries(panes)) {
    pane.element.classList.toggle("active", name === view.run);
    if (!pane.element.hidden) pane.show(drawingOf(name), view.all, view.step);
  }
  clearTimeout(urlTimer);
  urlTimer = setTimeout(() => history.replaceState(null, "", toUrl()), URL_DELAY_MS);
}

function move(by, hiddenToo = false) {
  const steps = runs[view.run].steps;
  const stops = hiddenToo || view.all ? steps : drawingOf(view.run).strips;
  const from = lastUpTo(stops, "number", by > 0 ? view.step : view.step - 1) + (by > 0 ? 0 : 1);
  const stop = stops[Math.max(0, Math.min(stops.length - 1, from + by))];
  if (stop && Math.sign(stop.number - view.step) === Math.sign(by)) go({ step: stop.number });
}

function download(name, type, text) {
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.click();
}

const buttons = {
  back: () => move(-1),
  forward: () => move(+1),
  all: () => go({ all: !view.all }),
  compare: () => go({ compare: "passing" in runs && !view.compare, run: "this" }),
  side: () => { side = !side; go({}); },
  dark: () => { dark = !dark; go({}); },
  svg: () => download("diagram.svg", "image/svg+xml", runs[view.run].svg),
  mermaid: () => download("diagram.mmd", "text/plain", runs[view.run].mermaid),
};
const keys = {
  arrowleft: (shift) => move(-1, shift),
  arrowright: (shift) => move(+1, shift),
  arrowup: (shift) => move(-1, shift),
  arrowdown: (shift) => move(+1, shift),
  pageup: () => move(view.all ? -20 : -1), // A presenter's clicker sends these two.
  pagedown: () => move(view.all ? +20 : +1),
  home: () => go({ step: 0 }),
  end: () => go({ step: Infinity }),
  a: buttons.all,
  p: buttons.compare,
  s: buttons.side,
  d: buttons.dark,
};

for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
byId("slider").addEventListener("input", ({ target }) =>
  go({ step: runs[view.run].steps[target.value].number }));
addEventListener("keydown", (event) => {
  const action = keys[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action(event.shiftKey || event.target === byId("slider"));
});
addEventListener("hashchange", () => go(fromUrl()));
addEventListener("resize", () => go({}));
go({});
