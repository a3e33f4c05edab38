// Finds steps in the data, since only the rows on screen are in the document.

// Without spaces, since a drawing breaks its lines at them, and within long words too.
const plain = (text) => text.toLowerCase().replace(/\s+/g, "");

// Each text of these shapes: the lines of one are joined, and a clipped one is also there in full.
function textsOf(shapes) {
  const joined = new Map(), wholes = [];
  for (const [style, , , text, whole] of shapes.filter((shape) => shape.length > 2)) {
    joined.set(style, (joined.get(style) ?? "") + text);
    if (whole) wholes.push(whole);
  }
  return [...joined.values(), ...wholes];
}

// By step, all that the page shows of it: in the picture, at the head of its lane, and in the panel.
function indexOf(run) {
  const heads = new Map(Object.entries(run.lanes).map(([path, { name, host }]) =>
    [`lane ${path}`, new Set([name, host && `host ${host}`])]));
  const texts = new Map(run.steps.map((step) => [step.number, [...step.phrases]]));
  const numbers = new Map();
  for (const { strips, poles } of [run.key.at(-1), run.all.at(-1)]) {
    for (const { number, shapes } of strips) {
      texts.get(number)?.push(...textsOf(shapes.filter(([style]) => style !== "number")));
    }
    for (const { head } of poles) {
      const own = head.filter((shape) => shape[5]);
      for (const text of textsOf(own)) heads.get(own[0][5])?.add(text);
    }
  }
  for (const { number, lane } of run.steps) {
    numbers.set(number, [...heads.get(`lane ${lane}`), ...texts.get(number)].map(plain));
  }
  return numbers;
}

// An ellipsis stands for what a drawing clipped.
function holds(text, parts) {
  let from = 0;
  return parts.every((part) => {
    const at = text.indexOf(part, from);
    from = at + part.length;
    return at >= 0;
  });
}

// A query is text to look for, or the subject of a click: "lane PATH" or "message NUMBER". Each run
// numbers its own messages, so `origin` names the one that the number is of.
function find(runs, name, { text, subject, origin }) {
  const run = runs[name], [, kind, id] = subject.match(/^(lane|message) (.*)$/s) ?? [];
  if (kind === "message" && Object.hasOwn(runs[origin].messages, id)) {
    const picked = runs[origin].messages[id];
    const { sent, received } = (name === origin ? picked : run.messages[picked.twin]) ?? {};
    return { what: picked.text, steps: [...new Set([sent, received].filter(Boolean))] };
  }
  const numbers = (test) => run.steps.filter(test).map((step) => step.number);
  if (kind === "lane" && Object.hasOwn(runs[origin].lanes, id)) {
    return { what: runs[origin].lanes[id].name, steps: numbers((step) => step.lane === id) };
  }
  if (!plain(text)) return { what: "", steps: [] };
  run.index ??= indexOf(run);
  const parts = plain(text).split("…");
  const says = ({ number }) => run.index.get(number).some((said) => holds(said, parts));
  return { what: `“${text.trim()}”`, steps: numbers(says) };
}

function describeMatches({ what, steps }, number) {
  if (!what) return "";
  if (!steps.length) return `No step of this run has ${what}`;
  const index = steps.indexOf(number);
  const count = `${steps.length} step${steps.length > 1 ? "s" : ""}`;
  return `Following ${what}: ${index < 0 ? "" : `${index + 1} of `}${count}`;
}
