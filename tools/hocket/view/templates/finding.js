// Finds steps in the data, since only the rows on screen are in the document.

// A query is text to look for, or the subject of a click: "lane PATH" or "message NUMBER".
function find(run, { text, subject }) {
  const [, kind, id] = subject.match(/^(lane|message) (.*)$/s) ?? [];
  const isOwn = (table) => Object.hasOwn(table, id);
  if (kind === "message" && isOwn(run.messages)) {
    const [, ...ends] = run.messages[id];
    return { what: `message #${id}`, steps: [...new Set(ends.filter(Boolean))] };
  }
  const numbers = (test) => run.steps.filter(test).map((step) => step.number);
  if (kind === "lane" && isOwn(run.lanes)) {
    return { what: run.lanes[id].name, steps: numbers((step) => step.lane === id) };
  }
  const wanted = text.trim().toLowerCase();
  const holds = (part) => part.toLowerCase().includes(wanted);
  const says = (step) => holds(run.lanes[step.lane].name) || step.phrases.some(holds);
  return { what: wanted && `“${text.trim()}”`, steps: wanted ? numbers(says) : [] };
}

function describeMatches({ what, steps }, number) {
  if (!what) return "";
  if (!steps.length) return `No step has ${what}`;
  const index = steps.indexOf(number);
  const count = `${steps.length} step${steps.length > 1 ? "s" : ""}`;
  return `Following ${what}: ${index < 0 ? "" : `${index + 1} of `}${count}`;
}
