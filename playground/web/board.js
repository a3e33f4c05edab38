// Draws a position: who can step, who is blocked, the variables, the channels and the diagram.

import { Pane, button, byId, element } from "../../tools/hocket/view/templates/pane.js";

const pane = new Pane(byId("diagram"));
const FEW_STOPS = 6;
let valuesInView = new Map();

function labelled(text, label, onclick) {
  const made = button(text, onclick);
  made.setAttribute("aria-label", label);
  return made;
}

function variables(owner, values, seen) {
  return Object.entries(values).map(([name, value]) => {
    const key = `${owner} ${name}`;
    seen.set(key, value);
    const changed = valuesInView.size && valuesInView.get(key) !== value;
    return element("span", changed ? "value changed" : "value", `${name} = ${value}`);
  });
}

// Those that the lessons explain come first, or else the earliest. The rest are folded away.
function stopsList(name, stops, { move, meanings }) {
  const item = (stop) => {
    const line = `follow ${name} until ${stop.name}`;
    return element("div", "", labelled(stop.name, line, () => move(line)), meanings.get(stop.name) ?? stop.told);
  };
  const explained = stops.filter((stop) => meanings.has(stop.name));
  const first = explained.length ? explained : stops.slice(0, FEW_STOPS);
  const rest = stops.filter((stop) => !first.includes(stop));
  const more = element("details", "", element("summary", "", `${rest.length} more`), ...rest.map(item));
  return [stops.length ? "Stop when:" : "It comes to no message or note.", ...first.map(item), ...(rest.length ? [more] : [])];
}

function taskItem(task, seen, over, actions) {
  const { name, ready, isTask } = task;
  const moveButton = (text, verb) => labelled(text, `${verb} ${name}`, () => actions.move(`${verb} ${name}`));
  const stops = element("div", "stops");
  const until = labelled("Until…", `follow ${name} until`, () => actions.until(name, (found) => {
    stops.replaceChildren(...stopsList(name, found, actions));
    stops.scrollIntoView({ block: "nearest" });
  }));
  const canFollow = !over && isTask && (ready || task.leads);
  const moves = element(
    "div", "moves",
    ready ? moveButton(`▶ ${name}`, "step") : element("b", "", name),
    ...(ready && isTask ? [moveButton("Run", "run")] : []),
    ...(canFollow ? [moveButton("Follow", "follow"), until] : []));
  const doing = element("div", "doing", task.doing, " ", ...variables(name, task.variables, seen));
  return element("li", ready ? "ready" : "", moves, doing, stops);
}

function fill(id, children) {
  byId(id).replaceChildren(...children);
  byId(id).closest("section").hidden = !children.length;
}

export function showPrinted(text) {
  fill("printed", text ? [text] : []);
  byId("printed").scrollTop = byId("printed").scrollHeight;
}

export function showBoard(position, actions) {
  const seen = new Map();
  const tasks = (test) => position.tasks.filter(test)
    .map((task) => taskItem(task, seen, position.over, actions));
  const { question, drawing } = position;
  byId("question").textContent = question?.text ?? "Who goes next?";
  fill("ready", question
    ? [element("li", "moves", ...question.answers.map((text, index) => button(text, () => actions.move(`${index + 1}`))))]
    : tasks((task) => task.ready));
  fill("blocked", tasks((task) => !task.ready && !task.idle));
  fill("idle", tasks((task) => !task.ready && task.idle));
  fill("state", variables("", position.state, seen));
  fill("channels", position.channels.map((text) => element("li", "", text)));
  showPrinted(position.printed);
  byId("legend").hidden = position.over;
  valuesInView = seen;
  byId("count").textContent = `Move ${position.moves}, step ${position.steps}`;
  const found = new Set(drawing.strips.map((strip) => strip.number).filter((number) => number > position.since));
  pane.show(drawing, drawing.strips.at(-1)?.number ?? 0, {
    found: position.moves ? found : new Set(),
    zoom: document.documentElement.matches(".large") ? 1 : 0,
  });
}

export function clearBoard() {
  for (const id of ["ready", "blocked", "idle", "state", "channels"]) fill(id, []);
  showPrinted("");
  byId("legend").hidden = true;
  valuesInView = new Map();
  byId("count").textContent = "";
  pane.show({ width: 100, height: 0, head_height: 0, poles: [], strips: [] }, 0);
}

export function flagsOf(position) {
  const tasks = position.tasks.map(({ line, name, ready }) => ({ line, text: name, kind: ready ? "ready" : "blocked" }));
  return [{ line: position.line, text: "fails here", kind: "failed" }, ...tasks];
}
