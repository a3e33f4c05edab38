// What is true at one step: its source line, the program's state, and who can run or waits.

const MOST_LISTED = 40;

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children); // Strings become text nodes, never markup.
  return made;
}

function listItems(entries, makeItem = (text) => element("li", "", text)) {
  const items = entries.slice(0, MOST_LISTED).map(makeItem);
  const more = entries.length - items.length;
  if (more) items.push(element("li", "faint", `and ${more} more`));
  return items.length ? items : [element("li", "faint", "none")];
}

// Each step holds only what it changed, so the present is the sum of the steps so far.
function momentAfter(run, index) {
  const tasks = new Map(); // To what each waits for, or null. The latest to change comes last.
  let state = null, stateBefore = null;
  for (const step of run.steps.slice(0, index + 1)) {
    tasks.delete(step.lane);
    if (step.then !== "ends") tasks.set(step.lane, step.waits ?? null);
    for (const lane of step.woke ?? []) tasks.set(lane, null);
    for (const lane of step.withdrew ?? []) tasks.delete(lane);
    stateBefore = state;
    state = step.state ?? state;
  }
  if (index === run.steps.length - 1) {
    for (const [lane, waits] of Object.entries(run.lastWaits)) tasks.set(lane, waits);
  }
  return { tasks: [...tasks].reverse(), state, stateBefore };
}

function showSource(place) {
  byId("source-section").hidden = !place;
  if (!place) return;
  byId("where").textContent = `${place.file.split(/[\\/]/).pop()}:${place.line}, in ${place.function}`;
  byId("where").title = place.file;
  const indents = place.context.filter((text) => text.trim()).map((text) => text.search(/\S/));
  byId("source").replaceChildren(...place.context.map((text, offset) => {
    const line = place.first_context_line + offset, current = line === place.line;
    const lead = `${current ? "▶" : " "}${String(line).padStart(4)} `;
    return element("li", current ? "current" : "", lead + text.slice(Math.min(...indents)));
  }));
}

function showState(state, before) {
  byId("state-section").hidden = !state;
  const earlier = new Map(Object.entries(before ?? {}));
  byId("state").replaceChildren(...Object.entries(state ?? {}).flatMap(([title, lines]) => {
    const changed = JSON.stringify(lines) !== JSON.stringify(earlier.get(title));
    return [
      element("dt", changed ? "changed" : "", title),
      element("dd", "", element("ul", "", ...listItems(lines))),
    ];
  }));
}

function showPanel(run, index) {
  const step = run.steps[index];
  if (!step) return;
  const name = (lane) => run.lanes[lane].name;
  const failing = run.end.failed && step.number === run.end.step;
  byId("step").textContent = `Step ${step.number}: ${name(step.lane)}${step.fixed ? " (not explored)" : ""}`;
  byId("phrases").replaceChildren(...listItems(step.phrases));
  byId("failure").textContent = failing ? `✕ ${run.end.message}` : "";
  showSource(run.places[(failing ? run.end.place : null) ?? step.place]);

  const { tasks, state, stateBefore } = momentAfter(run, index);
  showState(state, stateBefore);
  byId("runnable").replaceChildren(...listItems(
    tasks.filter(([, waits]) => waits === null).map(([lane]) => name(lane))));
  byId("waiting").replaceChildren(...listItems(
    tasks.filter(([, waits]) => waits !== null),
    ([lane, waits]) => element("li", "", element("b", "", name(lane)), ` ${waits}`)));
}
