// Ties the lesson, the editor, the board and Python together.

import { button, byId, element } from "../../tools/hocket/view/templates/pane.js";
import { clearBoard, flagsOf, showBoard, showPrinted } from "./board.js";
import { Editor } from "./editor.js";
import { Engine, Refusal, Stopped } from "./engine.js";
import { NotLoaded, fetched } from "./fetching.js";
import { Jobs } from "./jobs.js";
import { allIsStored, keep, movesIn } from "./keeping.js";
import { showLesson, showTicks } from "./lesson.js";
import { toLink } from "./links.js";
import { say, sayDoing } from "./status.js";
import { showTrace } from "./viewer.js";
import { NEW_GAME, OWN, linkedWork, namedWork } from "./work.js";

const MOST_TRACE_BYTES = 64 * 2 ** 20;
const SEARCHING = "Searching…";

const engine = new Engine(({ runs, fraction }) =>
  sayDoing(`Searching: ${Number(runs).toLocaleString()} runs, about ${Math.floor(100 * fraction)}%.`));
engine.ready();
const { lessons, stops } = await course();
const jobs = new Jobs(engine, { onChange: showControls, onError });
const editor = new Editor(byId("editor"), edited);
const boardActions = { move, until, meanings: new Map(Object.entries(stops)) };

let work, position = null;
let lastPlayed = null; // The text and the game before an edit, for if it is undone.
let linkHasRun = false;

async function course() {
  for (;;) {
    try {
      return await fetched("lessons.json", "json");
    } catch (error) {
      await new Promise((resolve) => say("bad", error.message, button("Try again", resolve)));
    }
  }
}

function showControls() {
  document.body.setAttribute("aria-busy", Boolean(jobs.current));
  const enabled = {
    stop: jobs.current,
    undo: position?.moves,
    restart: position?.moves,
    hint: position && !position.failed,
    finish: position && !position.over,
  };
  keepingFocus(() => Object.entries(enabled).forEach(([id, on]) => byId(id).disabled = !on));
  byId("unsaved").hidden = allIsStored();
  showTicks(lessons, work.name);
  showDrafts();
}

function showDrafts() {
  const { others } = work.drafts, lines = new Set(editor.text.split("\n"));
  const items = others.map((draft, index) => {
    const own = (draft.code ?? work.given.code).split("\n").find((line) => !lines.has(line));
    const when = draft.at ? `${new Date(draft.at).toLocaleString()}, ` : "";
    return element("li", "", button(`Open version ${index + 1}`, () => switchTo(draft)),
      `${when}at move ${movesIn(draft)} `, element("code", "", own?.trim().slice(0, 60) ?? ""));
  });
  byId("drafts").hidden = !others.length;
  byId("drafts").firstChild.textContent = `Other versions of your work (${others.length})`;
  keepingFocus(() => byId("drafts").lastChild.replaceChildren(...items));
}

// A change may take away the button that has the focus, and the keyboard must not be left nowhere.
function keepingFocus(change) {
  const before = document.activeElement, name = (one) => one.ariaLabel ?? one.textContent;
  change();
  if (before.isConnected && !before.disabled && before.checkVisibility()) return;
  const buttons = ["#ready", "#blocked", "#status", "#game", "#code"].flatMap((part) =>
    [...document.querySelectorAll(`${part} button:enabled`)]).filter((one) => one.checkVisibility());
  (buttons.find((one) => name(one) === name(before)) ?? buttons[0])?.focus({ preventScroll: true });
}

const tell = (...message) => keepingFocus(() => say(...message));

function leaveGame() {
  position = null;
  keepingFocus(clearBoard);
}

// The job is dropped if the reader goes to another program first.
function attempt(doing, action, isWanted = () => true) {
  const own = work;
  jobs.add({ doing, action, isWanted: () => own === work && isWanted() });
}

class Outdated extends Error {}

// Gives up if the program has changed by the time that Python answers.
async function ask(name, request) {
  const own = work, asked = work.request;
  linkHasRun ||= work.fromLink;
  const answer = engine.ask(name, { ...asked, ...request });
  await answer.catch((error) => {
    if (!(error instanceof Refusal)) throw error;
  });
  if (own !== work || JSON.stringify(asked.program) !== JSON.stringify(work.program)) throw new Outdated();
  return answer;
}

function onError(error, job) {
  if (error instanceof Outdated || error instanceof Stopped) return;
  if (error.line) editor.flag([{ line: error.line, text: "error", kind: "failed" }]);
  if (error.printed) showPrinted(error.printed);
  tell("bad", error.message, ...(error instanceof NotLoaded ? [button("Try again", () => jobs.add(job))] : []));
}

const askOfGame = (name, request) => ask(name, { game: work.game, ...request });
const inGame = (doing, action) => attempt(doing, action, () => position);

function explain() {
  inGame("Comparing it with a passing run…", async () => showTrace(await askOfGame("explain"), work.given.file));
}

function sayFailure(byHand) {
  const { won, ending, moves, isTheLessons } = position, why = button("See why", explain);
  if (!won) return say("bad", `${ending}\nThis is an error in the code, and no win: your moves did not cause it.`, why);
  if (!byHand || !moves) return say("", `It fails. ${ending}`, why);
  if (isTheLessons) keep(work.name, { caused: true });
  const noTick = work.lesson && !isTheLessons ? "\nThat earns no tick, as you changed the code. Reset brings it back." : "";
  say("good", `You win. ${ending}${noTick}`, why);
}

async function showPosition(game, line) {
  position = await ask("play", { game, move: line });
  const reached = { seed: game.seed, schedule: position.schedule, stops: position.stops };
  if (position.moves || movesIn(work)) work.drafts.change({ game: reached });
  editor.flag(flagsOf(position));
  keepingFocus(() => {
    showBoard(position, boardActions);
    if (position.failed) {
      sayFailure(Boolean(line));
    } else if (position.over) {
      say("", `Nothing broke: the program returned ${position.ending}.${position.moves ? " Undo, or take a hint." : ""}`);
    } else if (!position.question && !position.tasks.some((task) => task.ready)) {
      say("bad", `The program had not ended after ${position.steps} steps. Is there an endless loop?`);
    } else {
      say("", "You are the scheduler: break the program. Click a task to take one step of it.");
    }
  });
}

function move(line) {
  inGame("Moving…", () => showPosition(work.game, line));
}

function until(name, show) {
  inGame("Looking ahead…", async () => show((await askOfGame("until", { name })).stops));
}

// With no `game`, the one so far.
function play(game, isWanted) {
  attempt("Playing…", async () => {
    try {
      await showPosition(game ?? work.game);
    } catch (error) {
      if (error.harmless && movesIn(work)) work.drafts.switchTo({ ...work.drafts.shown, game: NEW_GAME });
      throw error;
    }
  }, isWanted);
}

function hint() {
  inGame("Looking for a way to win…", async () => {
    const { reason, move: line } = await askOfGame("hint");
    tell("", reason, ...(line ? [button(`Try: ${line}`, () => move(line))] : []));
    if (document.activeElement === byId("hint")) byId("status").querySelector("button")?.focus({ preventScroll: true });
  });
}

function sayVerdict(result) {
  const { verdict, message, race } = result, { file } = work.given;
  const buttons = [
    result.page && button("See why", () => attempt("Drawing the trace…", () => showTrace(result, file))),
    race && button("Show on the board", () => play(race)),
    element("details", "", element("summary", "", "The report"), element("pre", "", result.report)),
  ].filter(Boolean);
  const lag = result.hasOneSchedule && !work.lesson ? " It has only one. If sleep(0) stands for I/O, turn on the fault “lag”." : "";
  const [kind, text] = {
    failed: ["bad", `Found a failure. ${message}`],
    objection: ["bad", `No schedule breaks ${work.given.function}, but the lesson needs more: ${message}`],
    proved: ["good", `Proved: no schedule breaks it.${lag}`],
    passed: ["", `No race was found in the schedules that were tried.${lag || " Prove tries them all."}`],
    refused: ["bad", `Refused. ${message}`],
  }[verdict] ?? ["bad", `Incomplete. ${message}`];
  tell(kind, text, ...buttons);
}

function search(prove) {
  const seed = Number(byId("seed").value);
  if (!Number.isSafeInteger(seed)) return say("bad", "The seed must be a whole number.");
  attempt(SEARCHING, async () => {
    tell("", "");
    const result = await ask("search", { prove, seed });
    if (result.verdict === "proved") keep(work.name, { proved: true });
    showPrinted(result.printed);
    sayVerdict(result);
  });
}

function edited(code) {
  if (position || movesIn(work)) lastPlayed = { code: work.program.code, game: work.game };
  work.edit(code, code === lastPlayed?.code ? lastPlayed.game : NEW_GAME);
  changed();
}

function changed() {
  leaveGame();
  showControls();
  say("", "The program has changed. Press Play, Find a race or Prove.");
}

async function share() {
  const { lesson, program, game } = work;
  const link = new URL(`#link=${await toLink({ lesson: lesson?.name, program, game })}`, location);
  const field = Object.assign(element("input", ""), { value: link, readOnly: true, ariaLabel: "The link" });
  const note = element("span", "", `This link carries the program, at move ${movesIn(work)}.`);
  byId("shared").replaceChildren(note, field, button("Done", () => {
    byId("shared").replaceChildren();
    byId("share").focus();
  }));
  field.focus();
  field.select();
  navigator.clipboard?.writeText(link.href).then(() => note.prepend("Copied. "), () => {});
}

function openTrace(file) {
  if (file.size > MOST_TRACE_BYTES) return say("bad", `${file.name} is over 64 MB. Draw it with hocket view.`);
  const action = async () => {
    await showTrace(await engine.ask("view", { text: await file.text(), name: file.name }), file.name);
    say("", `Opened ${file.name}.`);
  };
  jobs.add({ doing: "Drawing the trace…", action, isWanted: () => true });
}

// Code from a link runs only when the reader asks.
function showWork(problem) {
  const { code, faults } = work.program;
  editor.open(code);
  for (const box of byId("faults").elements) box.checked = faults.includes(box.value);
  lastPlayed = null;
  leaveGame();
  showControls();
  if (problem) return tell("bad", problem);
  if (work.fromLink) return tell("", "This program came in a link, and has not been run. Read it, then press Play.");
  tell("", "");
  play(undefined, () => code === work.program.code);
}

function switchTo(draft) {
  work.drafts.switchTo(draft);
  showWork();
}

async function route() {
  const { hash } = location, given = new URLSearchParams(hash.slice(1));
  let problem;
  const linked = given.has("link") && await linkedWork(given.get("link"), lessons, given.has("opened"))
    .catch((error) => void (problem = error.message));
  if (hash !== location.hash) return;
  // A program from a link may have tampered with its Python.
  if (linkHasRun || (engine.isReady && jobs.current?.doing === SEARCHING)) engine.stop();
  linkHasRun = false;
  work = linked || namedWork(given.get("lesson"), lessons);
  // A reload then comes back here, and can be told from a second use of the same link.
  const here = given.has("link") ? { link: given.get("link"), opened: 1 } : { lesson: work.name };
  history.replaceState(null, "", `#${new URLSearchParams(here)}`);
  byId("lessons").value = work.fromLink ? "" : work.name;
  document.title = `${work.lesson?.title ?? byId("lessons").selectedOptions[0].text} · Hocket`;
  for (const part of document.querySelectorAll("body > header, main")) part.hidden = false;
  showLesson(work.lesson);
  byId("shared").replaceChildren();
  if (!jobs.current) sayDoing("");
  showWork(problem);
}

const buttons = {
  play: () => play(position ? NEW_GAME : undefined),
  find: () => search(false),
  prove: () => search(true),
  stop: () => {
    jobs.stopAll();
    say("", "Stopped. Your text and your moves are as you left them.");
  },
  undo: () => move("undo"),
  restart: () => move("restart"),
  finish: () => move("finish"),
  hint,
  share,
  reset: () => switchTo({}),
  open: () => byId("file").click(),
  large: () => {
    byId("large").setAttribute("aria-pressed", document.documentElement.classList.toggle("large"));
    if (position) showBoard(position, boardActions);
  },
};

byId("lessons").append(
  ...lessons.map(({ name, title }) => new Option(title, name)),
  new Option("My program", OWN),
  Object.assign(new Option("A shared program", ""), { hidden: true }));
for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", () => action());
byId("lessons").addEventListener("change", ({ target }) => {
  history.pushState(null, "", `#${new URLSearchParams({ lesson: target.value })}`);
  route();
});
byId("faults").addEventListener("change", ({ target: { value, checked } }) => {
  const others = work.program.faults.filter((fault) => fault !== value);
  work.drafts.change({ faults: checked ? [...others, value] : others, game: NEW_GAME });
  lastPlayed = null;
  changed();
});
byId("file").addEventListener("change", ({ target }) => {
  if (target.files.length) openTrace(target.files[0]);
  target.value = "";
});
addEventListener("storage", () => work && showControls());
addEventListener("hashchange", route);
route();
