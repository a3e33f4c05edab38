// Ties the controls, the panes and the URL to one small state.

const embedded = JSON.parse(byId("data").textContent);
const data = embedded ?? await new Promise((resolve) =>
  addEventListener("message", (event) => event.source === parent && resolve(event.data)));
const { runs } = data;
const URL_DELAY_MS = 150; // Browsers refuse URL changes that come as fast as a held key's.
const LEAST_ZOOM = -4, MOST_ZOOM = 6;
const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;

let view = fromUrl();
let urlTimer;

const panes = Object.fromEntries(Object.keys(runs).map((run) => [
  run,
  new Pane(byId(run), ({ step = view.step, isFold, subject }) => go({
    run, step, all: view.all || Boolean(isFold), ...(subject && following(subject, run)),
  })),
]));

function following(subject, origin = view.run) {
  return { subject, origin, text: "" };
}

function fromUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  const compare = "passing" in runs && given.has("compare");
  const run = compare && given.get("compare") === "passing" ? "passing" : "this";
  const step = Number.parseInt(given.get("step"), 10);
  return {
    run,
    compare,
    step: Number.isNaN(step) ? runs[run].opensAt : step,
    all: given.has("all"),
    side: !given.has("bare"),
    dark: given.has("dark") || (prefersDark && !given.has("light")),
    zoom: Number.parseInt(given.get("zoom"), 10) || 0,
    text: given.get("find") ?? "",
    subject: given.get("follow") ?? "",
    origin: Object.hasOwn(runs, given.get("of")) ? given.get("of") : run,
  };
}

function toUrl() {
  return [
    `#step=${view.step}`,
    view.all && "all",
    view.compare && (view.run === "passing" ? "compare=passing" : "compare"),
    !view.side && "bare",
    view.dark ? "dark" : prefersDark && "light",
    view.zoom && `zoom=${view.zoom}`,
    view.text && new URLSearchParams({ find: view.text }),
    view.subject && new URLSearchParams({ follow: view.subject }),
    view.subject && view.origin !== view.run && `of=${view.origin}`,
  ].filter(Boolean).join("&");
}

const indexOfStep = () => Math.max(0, lastUpTo(runs[view.run].steps, "number", view.step));
const drawnSteps = () => [...new Set(panes[view.run].drawing.strips.map((strip) => strip.number))];

function go(change) {
  view = { ...view, ...change };
  const run = runs[view.run], index = indexOfStep();
  view.step = run.steps[index]?.number ?? 0;
  view.zoom = Math.max(LEAST_ZOOM, Math.min(MOST_ZOOM, view.zoom));
  const matches = find(runs, view.run, view);
  showControls(matches);
  const wasInPanel = byId("panel").contains(document.activeElement);
  showPanel(run, index, (step, subject) => visit(step, following(subject)));
  if (wasInPanel && !byId("panel").contains(document.activeElement)) byId("panel").focus(); // Its button is gone.
  for (const name of Object.keys(panes)) showPane(name, matches);
  showPosition();
  clearTimeout(urlTimer);
  if (embedded) urlTimer = setTimeout(() => history.replaceState(null, "", toUrl()), URL_DELAY_MS);
}

function showControls(matches) {
  const root = document.documentElement, main = document.querySelector("main");
  root.classList.toggle("dark", view.dark);
  root.style.setProperty("--zoom", ZOOM_STEP ** Math.max(0, view.zoom));
  main.classList.toggle("comparing", view.compare);
  main.classList.toggle("bare", !view.side);
  byId("passing").hidden = !view.compare;
  for (const id of ["all", "compare", "side", "dark"]) byId(id).setAttribute("aria-pressed", view[id]);
  byId("position").textContent = `Step ${view.step} of ${runs[view.run].steps.at(-1)?.number ?? 0}`;
  byId("find").value = view.text;
  byId("matches").textContent = describeMatches(matches, view.step);
  byId("previous").disabled = byId("next").disabled = !matches.steps.length;
  root.style.setProperty("--above", `${main.offsetTop}px`);
}

function showPane(name, matches) {
  const pane = panes[name], active = name === view.run;
  pane.element.classList.toggle("active", active);
  if (pane.element.hidden) return;
  const { steps } = active ? matches : find(runs, name, view);
  // The other run keeps to what is being followed.
  const step = steps[matches.steps.indexOf(view.step)] ?? view.step;
  const { drawing, scale } = pane.fit(runs[name][view.all ? "all" : "key"], { whole: !view.all, zoom: view.zoom });
  pane.show(drawing, step, { scale, found: new Set(steps) });
}

function showPosition() {
  const drawn = drawnSteps(), { dropped } = panes[view.run].drawing;
  Object.assign(byId("slider"), {
    max: drawn.length - 1,
    value: Math.max(0, drawn.findLastIndex((number) => number <= view.step)),
  });
  byId("slider").setAttribute("aria-valuetext", `step ${view.step}`);
  byId("smaller").title = dropped ? `Zoom out. There are ${dropped} more key steps` : "Zoom out";
}

// Goes to a step, and shows all steps if the picture lacks it.
function visit(step, change = {}) {
  go({ ...change, step, all: view.all || !drawnSteps().includes(step) });
}

function switchTo(run) {
  go({ compare: true }); // Its pane finds the step that matches this one.
  go({ run, step: panes[run].number });
  panes[run].element.scrollIntoView({ block: "nearest" });
}

function toggleComparing() {
  go({ compare: "passing" in runs && !view.compare, run: "this" });
  byId("passing").scrollIntoView({ block: "nearest" }); // On a phone it is below the first screen.
}

// Each press takes the next of this step's messages.
function followMessage() {
  const own = (runs[view.run].steps[indexOfStep()]?.messages ?? []).map((number) => `message ${number}`);
  if (own.length) go(following(own[(own.indexOf(view.subject) + 1) % own.length]));
}

function followTask() {
  const step = runs[view.run].steps[indexOfStep()];
  if (step) go(following(`lane ${step.lane}`));
}

function stopFollowing() {
  if (document.activeElement === byId("find")) panes[view.run].scroller.focus();
  go({ text: "", subject: "" });
}

function move(by, hiddenToo = false) {
  const steps = runs[view.run].steps;
  const stops = hiddenToo || view.all ? steps : panes[view.run].drawing.strips;
  const from = lastUpTo(stops, "number", by > 0 ? view.step : view.step - 1) + (by > 0 ? 0 : 1);
  const stop = stops[Math.max(0, Math.min(stops.length - 1, from + by))];
  if (stop && Math.sign(stop.number - view.step) === Math.sign(by)) go({ step: stop.number });
}

function goToMatch(backwards) {
  const { steps } = find(runs, view.run, view);
  const step = backwards
    ? steps.findLast((number) => number < view.step) ?? steps.at(-1)
    : steps.find((number) => number > view.step) ?? steps[0];
  if (step) visit(step);
}

function download(extension, type, text) {
  const name = `${data.stem}${view.run === "passing" ? "-passing" : ""}.${extension}`;
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.click();
}

const buttons = {
  back: () => move(-1),
  forward: () => move(+1),
  all: () => go({ all: !view.all }),
  compare: toggleComparing,
  side: () => go({ side: !view.side }),
  dark: () => go({ dark: !view.dark }),
  smaller: () => go({ zoom: view.zoom - 1 }),
  larger: () => go({ zoom: view.zoom + 1 }),
  previous: () => goToMatch(true),
  next: () => goToMatch(false),
  help: () => byId("key").showModal(),
  svg: () => download("svg", "image/svg+xml", runs[view.run].svg),
  mermaid: () => download("mmd", "text/plain", runs[view.run].mermaid),
};
// In the side panel and the header these scroll instead.
const scrollingKeys = {
  arrowup: (shift) => move(-1, shift),
  arrowdown: (shift) => move(+1, shift),
  pageup: () => move(view.all ? -20 : -1), // A presenter's clicker sends these two.
  pagedown: () => move(view.all ? +20 : +1),
  home: () => go({ step: 0 }),
  end: () => go({ step: Infinity }),
};
const keys = {
  arrowleft: (shift) => move(-1, shift),
  arrowright: (shift) => move(+1, shift),
  a: buttons.all,
  p: buttons.compare,
  s: buttons.side,
  d: buttons.dark,
  o: () => "passing" in runs && switchTo(view.run === "this" ? "passing" : "this"),
  n: goToMatch,
  t: followTask,
  m: followMessage,
  h: () => panes[view.run].pan(-0.5, 0),
  l: () => panes[view.run].pan(+0.5, 0),
  k: () => panes[view.run].pan(0, -0.5),
  j: () => panes[view.run].pan(0, +0.5),
  "/": () => byId("find").select(),
  "?": buttons.help,
  "-": buttons.smaller,
  "+": buttons.larger,
  "=": buttons.larger,
};

function actionFor({ key, target }) {
  const name = key.toLowerCase();
  if (byId("key").open) return null;
  // With nothing to end, Escape is left to a window around this one.
  if (name === "escape") return (view.text || view.subject || target === byId("find")) && stopFollowing;
  if (target === byId("find")) return name === "enter" && goToMatch;
  if (name === "enter" && target.matches(".scroller")) {
    return () => view.compare && switchTo(target.parentElement.id);
  }
  return keys[name] ?? (!target.closest("aside, header") && scrollingKeys[name]);
}

for (const id of ["verdict", "title", "detail", "cause"]) byId(id).textContent = data[id];
document.querySelector("h1").className = runs.this.end.failed ? "failed" : "passed";
if (runs.this.end.failed) byId("this-heading").textContent = "The failing run";
byId("compare").hidden = !("passing" in runs);
byId("svg").hidden = byId("mermaid").hidden = !embedded; // What was sent in may be anybody's.

for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
byId("slider").addEventListener("input", ({ target }) => go({ step: drawnSteps()[target.value] }));
byId("find").addEventListener("input", ({ target }) => go({ text: target.value, subject: "" }));
addEventListener("keydown", (event) => {
  const action = actionFor(event);
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action(event.shiftKey);
});
addEventListener("hashchange", () => go(fromUrl()));
addEventListener("resize", () => go({}));
go({});
