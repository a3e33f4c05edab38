// What is true at one step: its source line, the program's state, and who can run or waits.

const MOST_LISTED = 40;

let stateInView = null;

function listItems(entries, makeItem = (text) => element("li", "", text)) {
  const items = entries.slice(0, MOST_LISTED).map(makeItem);
  const more = entries.length - items.length;
  if (more) items.push(element("li", "faint", `and ${more} more`));
  return items.length ? items : [element("li", "faint", "none")];
}

// Each step holds only what it changed, so the present is the sum of the steps so far.
function tasksAfter(run, index) {
  const tasks = new Map(); // To what each waits for, or null. The latest to change comes last.
  for (const step of run.steps.slice(0, index + 1)) {
    tasks.delete(step.lane);
    if (step.then !== "ends") tasks.set(step.lane, step.waits ?? null);
    for (const lane of step.woke ?? []) tasks.set(lane, null);
    for (const lane of step.withdrew ?? []) tasks.delete(lane);
  }
  if (index === run.steps.length - 1) {
    for (const [lane, waits] of Object.entries(run.lastWaits)) tasks.set(lane, waits);
  }
  return [...tasks].reverse();
}

const stateAfter = (run, index) => run.steps.slice(0, index + 1).findLast((step) => step.state)?.state;

function sourceElements(place, owner, withContext) {
  const where = `${place.file.split(/[\\/]/).pop()}:${place.line}, in ${place.function}`;
  const indents = place.context.filter((text) => text.trim()).map((text) => text.search(/\S/));
  const lines = place.context.flatMap((text, offset) => {
    const line = place.first_context_line + offset, current = line === place.line;
    const lead = `${current ? "▶" : " "}${String(line).padStart(4)} `;
    const code = withContext ? text.slice(Math.min(...indents)) : text.trim();
    return current || withContext ? [element("li", current ? "current" : "", lead + code)] : [];
  });
  const heading = Object.assign(element("div", "where", owner + where), { title: place.file });
  return [heading, element("ul", "", ...lines)];
}

function showSources(run, sources) {
  const known = sources.filter(([, place]) => run.places[place]);
  byId("source-section").hidden = !known.length;
  byId("source").replaceChildren(...known.flatMap(([owner, place]) =>
    sourceElements(run.places[place], owner, known.length === 1)));
}

const valueText = (lines) => lines?.join("; ") || "none";

// By title, the longest value that the run's state ever has.
function longestValues(run) {
  const longest = new Map();
  for (const [title, lines] of run.steps.flatMap((step) => Object.entries(step.state ?? {}))) {
    const text = valueText(lines);
    if (text.length > (longest.get(title)?.length ?? 0)) longest.set(title, text);
  }
  return longest;
}

function showState(run, index) {
  if (stateInView?.run === run && stateInView.index === index) return;
  run.longest ??= longestValues(run);
  const state = new Map(Object.entries(stateAfter(run, index) ?? {}));
  const before = stateInView?.state ?? new Map(Object.entries(stateAfter(run, index - 1) ?? {}));
  stateInView = { run, index, state };
  byId("state-section").hidden = !run.longest.size;
  byId("state").replaceChildren(...[...run.longest].flatMap(([title, longest]) => {
    const text = valueText(state.get(title));
    const value = element("dd", "", element("span", text === "none" ? "faint" : "", text));
    value.dataset.longest = longest;
    return [element("dt", text === valueText(before.get(title)) ? "" : "changed", title), value];
  }));
  // A state that is too long for its box scrolls to the first change.
  const changed = byId("state").querySelector(".changed");
  if (changed) byId("state").scrollTop = changed.offsetTop - byId("state").clientHeight / 3;
}

function messageItem(run, step, number, follow) {
  const { text, sent, received } = run.messages[number];
  const end = (verb, at) => at === step.number ? `${verb} here` : at
    ? button(`${verb} at step ${at}`, () => follow(at, `message ${number}`))
    : `not ${verb}`;
  return element("li", "", `${text}: `, end("sent", sent), ", ", end("received", received));
}

function showOnItsWay(run, { number }) {
  const all = Object.values(run.messages);
  const travelling = all.filter(({ sent, received = Infinity }) => sent <= number && number < received);
  byId("travelling-section").hidden = !all.length;
  byId("travelling").replaceChildren(...listItems(
    travelling.sort((a, b) => b.sent - a.sent),
    ({ text, from, to, received }) => element(
      "li", "", element("b", "", text), ` from ${run.lanes[from].name}`, to ? ` to ${to}` : "",
      received ? "" : element("span", "faint", " (never read)"))));
}

function showPanel(run, index, follow) {
  const step = run.steps[index];
  if (!step) return;
  const name = (lane) => run.lanes[lane].name;
  const failing = run.end.failed && step.number === run.end.step;
  const stuck = failing && run.stuck.length > 0;
  const who = stuck ? "every task is blocked" : name(step.lane);
  byId("step").textContent = `Step ${step.number}: ${who}${step.fixed ? " (set-up or clean-up, in a fixed order)" : ""}`;
  byId("phrases").replaceChildren(...(stuck ? [] : listItems(step.phrases)));
  byId("failure").textContent = failing ? `✕ ${run.end.message}` : "";
  byId("messages").replaceChildren(
    ...(step.messages ?? []).map((number) => messageItem(run, step, number, follow)));
  showSources(run, stuck
    ? run.stuck.map(([lane, place]) => [`${name(lane)} waits at `, place])
    : [["", (failing ? run.end.place : null) ?? step.place]]);
  showState(run, index);
  showOnItsWay(run, step);

  // A failure wakes every task that it cancels, which says nothing about who could have run.
  const before = failing && !stuck;
  const tasks = tasksAfter(run, index - before);
  byId("runnable-heading").textContent = before ? "Could run at this step" : "Can run next";
  byId("runnable").replaceChildren(...listItems(
    tasks.filter(([, waits]) => waits === null).map(([lane]) => name(lane))));
  byId("waiting").replaceChildren(...listItems(
    tasks.filter(([, waits]) => waits !== null),
    ([lane, waits]) => element("li", "", element("b", "", name(lane)), ` ${waits}`)));
}
