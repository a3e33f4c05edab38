// Ties the lesson, the editor, the board and Python together.

import { button, byId, element } from "../../tools/hocket/view/templates/pane.js";
import { clearBoard, flagsOf, showBoard } from "./board.js";
import { Editor } from "./editor.js";
import { Engine, Stopped } from "./engine.js";
import { fromLink, keep, recall, toLink } from "./keeping.js";
import { showTrace } from "./viewer.js";

const NEW_GAME = { seed: 0, schedule: [], stops: [] };
const MOST_TRACE_BYTES = 64 * 2 ** 20;
const MS_BEFORE_SAYING_BUSY = 300;

const engine = new Engine(({ runs, fraction }) =>
  say("", `Searching: ${Number(runs).toLocaleString()} runs, about ${Math.floor(100 * fraction)}%.`));
const editor = new Editor(byId("editor"), edited);
const lessons = await (await fetch("lessons.json")).json();

// `work.name` is where it is kept. A link is kept apart, so it never replaces the reader's own text.
let work, game, position = null, busy = null;

const program = () => ({ ...work.program, code: editor.text });

function say(kind, text, ...extras) {
  byId("status").className = kind;
  byId("status").replaceChildren(element("span", "", text), ...extras);
}

function remember(changes) {
  byId("unsaved").hidden = keep(work.name, changes);
}

function showControls() {
  document.body.setAttribute("aria-busy", Boolean(busy));
  const playing = position !== null;
  const enabled = {
    stop: busy,
    undo: playing && position.moves,
    restart: playing && position.moves,
    hint: playing && !position.won,
    finish: playing && !position.over,
  };
  for (const [id, on] of Object.entries(enabled)) byId(id).disabled = !on;
  lessons.forEach(({ name, title }, index) => {
    const { caused, proved } = recall(name);
    byId("lessons").options[index].textContent = `${title}${caused && proved ? " ✓" : caused || proved ? " ½" : ""}`;
  });
  for (const part of ["caused", "proved"]) byId(part).hidden = !recall(work.name)[part];
}

function leaveGame() {
  position = null;
  clearBoard();
}

// Python does one thing at a time.
async function attempt(doing, action) {
  if (busy) return;
  const hadFocus = byId("game").contains(document.activeElement) && document.activeElement.ariaLabel;
  const own = busy = setTimeout(() => say("", doing), MS_BEFORE_SAYING_BUSY);
  showControls();
  try {
    await action();
  } catch (error) {
    if (busy !== own) return;
    if (!error.harmless) leaveGame();
    if (error.line) editor.flag([{ line: error.line, text: "error", kind: "failed" }]);
    if (error instanceof Stopped) say("", "Stopped. Your text is as you left it.");
    else say("bad", error.message);
  } finally {
    clearTimeout(own);
    if (busy === own) busy = null;
    showControls();
    if (hadFocus !== false) keepFocus(hadFocus);
  }
}

// A move replaces the buttons, and the keyboard must not be left nowhere.
function keepFocus(label) {
  if (document.activeElement !== document.body && !document.activeElement.disabled) return;
  const buttons = ["#ready", "#blocked", "#status", "#game"].flatMap((part) =>
    [...document.querySelectorAll(`${part} button:enabled`)]);
  (buttons.find((one) => label && one.ariaLabel === label) ?? buttons[0])?.focus({ preventScroll: true });
}

function abandonWork() {
  engine.restart();
  clearTimeout(busy);
  busy = null;
}

const explain = () => attempt("Comparing it with a passing run…", async () => showTrace(await engine.ask("explain")));

async function showPosition(name, request, byHand = true) {
  const code = editor.text, reached = await engine.ask(name, request);
  if (code !== editor.text) return; // It was edited meanwhile.
  position = reached;
  game = { seed: game.seed, schedule: position.schedule, stops: position.stops };
  remember({ game });
  showBoard(position, { move, milestones });
  editor.flag(flagsOf(position));
  if (position.won) {
    if (byHand && code === work.lesson?.code) remember({ caused: true });
    const verdict = byHand && position.moves ? "You win." : "It fails.";
    say("good", `${verdict} ${position.ending}`, button("See why", explain));
  } else if (position.over) {
    say("", `Nothing broke: the program returned ${position.ending}. Undo, or take a hint.`);
  } else if (!position.question && !position.tasks.some((task) => task.ready)) {
    say("bad", `The program had not ended after ${position.steps} steps. Is there an endless loop?`);
  } else {
    say("", "You are the scheduler: break the program. Click a task to take one step of it.");
  }
}

const move = (line) => attempt("Moving…", () => showPosition("move", { line }));

const milestones = (name, show) => attempt("Looking ahead…", async () => {
  show(await engine.ask("milestones", { name }));
  say("", `Where should ${name} stop?`);
});

const play = (from = game) => attempt("Starting Python…", async () => {
  const { seed, schedule, stops } = { ...NEW_GAME, ...from };
  const request = { program: program(), solution: work.lesson?.moves ?? [], seed, schedule, stops };
  game = { ...NEW_GAME, seed }; // So that moves which no longer fit are tried only once.
  await showPosition("play", request, false);
});

const hint = () => attempt("Looking for a way to win…", async () => {
  const { reason, move: line } = await engine.ask("hint");
  say("", reason, ...(line ? [button(`Try: ${line}`, () => move(line))] : []));
  byId("status").querySelector("button")?.focus({ preventScroll: true });
});

const search = (prove) => attempt("Searching…", async () => {
  const seed = Number(byId("seed").value);
  if (!Number.isSafeInteger(seed)) throw Object.assign(new Error("The seed must be a whole number."), { harmless: true });
  leaveGame();
  editor.flag([]);
  const searched = program();
  const result = await engine.ask("search", { program: searched, prove, seed, original: (work.lesson ?? work.program).code });
  const report = element("details", "", element("summary", "", "The report"), element("pre", "", result.report));
  if (searched.code !== editor.text) {
    say("", `The code has changed since this search began. Before that it was: ${result.verdict}.`, report);
  } else if (result.verdict === "failed") {
    const race = { ...result.race, stops: [result.race.schedule.length] };
    say("bad", `Found a failure. ${result.ending}`,
      button("See why", () => showTrace(result)), button("Show on the board", () => play(race)), report);
    game = race;
    remember({ game });
  } else if (result.verdict === "proved" && work.lesson && !result.keptChecks) {
    say("bad", `That program is proved, but you changed ${searched.function}, which holds the lesson's check. Repair the rest instead.`, report);
  } else if (result.verdict === "proved") {
    remember({ proved: true });
    say("good", "Proved: no schedule breaks it.", report);
  } else if (result.verdict === "passed") {
    say("", "No race was found in the schedules that were tried. Prove tries them all.", report);
  } else {
    say("bad", `${result.verdict === "refused" ? "Refused" : "Incomplete"}. ${result.message}`, report);
  }
});

function edited(code) {
  game = NEW_GAME;
  remember({ code, game });
  leaveGame();
  showControls();
  if (!busy) say("", "The code has changed. Press Play, Find a race or Prove.");
}

async function share() {
  const link = new URL(`#link=${await toLink({ lesson: work.lesson?.name, program: program(), game })}`, location);
  const field = Object.assign(element("input", ""), { value: link, readOnly: true, ariaLabel: "The link" });
  const copied = await navigator.clipboard?.writeText(link.href).then(() => true, () => false);
  say("", `${copied ? "Copied. " : ""}This link carries the program and the moves so far.`, field);
  field.select();
}

function openTrace(file) {
  if (file.size > MOST_TRACE_BYTES) return say("bad", `${file.name} is over 64 MB. Draw it with hocket view.`);
  attempt("Drawing the trace…", async () => {
    showTrace(await engine.ask("view", { text: await file.text(), name: file.name }));
    say("", `Opened ${file.name}.`);
  });
}

function open(next, sharedGame) {
  // A program from a link may have tampered with its Python.
  if (busy || work?.fromLink) abandonWork();
  work = next;
  const { lesson } = work, kept = recall(work.name);
  byId("lessons").value = work.fromLink ? "" : lesson.name;
  byId("lesson").hidden = !lesson;
  document.title = `${lesson?.title ?? "A shared program"} · Hocket`;
  if (lesson) {
    byId("story").innerHTML = lesson.story; // The site's own files, made from Markdown with no HTML.
    for (const part of ["cause", "fix"]) {
      byId(`${part}-task`).innerHTML = lesson[part].task;
      byId(`${part}-solution`).innerHTML = lesson[part].solution;
      byId(`${part}-solution`).parentElement.open = false;
    }
    byId("lesson").scrollTop = 0;
  }
  editor.open(kept.code ?? work.program.code);
  game = kept.game ?? sharedGame ?? NEW_GAME;
  leaveGame();
  showControls();
}

const programOf = ({ file, function: name, code, faults, isolated }) =>
  ({ file, function: name, code, faults, isolated: Boolean(isolated) });

async function route() {
  const given = new URLSearchParams(location.hash.slice(1));
  const named = (wanted) => lessons.find(({ name }) => name === wanted);
  let problem;
  if (given.has("link")) {
    try {
      const shared = await fromLink(given.get("link"));
      const name = `link ${given.get("link").length} ${given.get("link").slice(-40)}`;
      const lesson = named(shared.lesson);
      open({ name, lesson, program: programOf(shared.program), fromLink: true }, shared.game);
      return say("", "This program came in a link, and has not been run. Read it, then press Play.");
    } catch (error) {
      problem = error.message;
    }
  }
  const lesson = named(given.get("lesson")) ?? named(recall("visit").lesson) ?? lessons[0];
  keep("visit", { lesson: lesson.name });
  open({ name: lesson.name, lesson, program: programOf(lesson) });
  if (problem) say("bad", problem);
  else play();
}

const buttons = {
  play: () => play(position ? NEW_GAME : game),
  find: () => search(false),
  prove: () => search(true),
  stop: () => engine.restart(),
  undo: () => move("undo"),
  restart: () => move("restart"),
  finish: () => move("finish"),
  hint,
  share,
  reset: () => {
    editor.replace(work.program.code);
    say("", "The code is as it began. Press Play, or take your own text back.", button("Undo reset", () => editor.undo()));
  },
  open: () => byId("file").click(),
  large: () => {
    byId("large").setAttribute("aria-pressed", document.documentElement.classList.toggle("large"));
    if (position) showBoard(position, { move, milestones });
  },
};

byId("lessons").append(
  ...lessons.map(({ name, title }) => new Option(title, name)),
  Object.assign(new Option("A shared program", ""), { hidden: true }));
for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", () => action());
byId("lessons").addEventListener("change", ({ target }) => {
  location.hash = new URLSearchParams({ lesson: target.value });
});
byId("file").addEventListener("change", ({ target }) => {
  if (target.files.length) openTrace(target.files[0]);
  target.value = "";
});
addEventListener("hashchange", route);
route();
