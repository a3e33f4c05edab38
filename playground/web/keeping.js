// The reader's work, in the browser's storage.
//
// A draft is { code, game, faults, at }. It lacks `code` while that is as it was given. A record is
// the latest draft, with the ticks that were earned, and with `others`: the drafts that another tab,
// a link or Reset would have overwritten. Each tab also remembers its own draft, for a reload.

const VERSION = 2;

const unsaved = new Map(); // What the browser would not store.
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

const keyOf = (name) => `hocket ${location.pathname.replace(/index\.html$/, "")} ${name}`;

function read(storage, name) {
  try {
    return JSON.parse(window[storage].getItem(keyOf(name)));
  } catch {
    return null;
  }
}

function write(storage, name, value) {
  try {
    window[storage].setItem(keyOf(name), JSON.stringify({ ...value, version: VERSION }));
    return true;
  } catch {
    return false;
  }
}

// Version 1 had one draft, and no `others`.
export const recall = (name) => ({ others: [], ...(unsaved.get(name) ?? read("localStorage", name)) });

export const allIsStored = () => !unsaved.size;

export function keep(name, changes) {
  const record = { ...recall(name), ...changes };
  if (write("localStorage", name, record)) unsaved.delete(name);
  else unsaved.set(name, record);
}

export const movesIn = (draft) => draft.game?.stops?.length ?? 0;
const draftIn = ({ code, game, faults, at }) => ({ code, game, faults, at });
const contentOf = (draft) => JSON.stringify([draft.code, movesIn(draft) ? draft.game.schedule : []]);

// Those that hold something which `shown` lacks, each once.
function apartFrom(shown, drafts) {
  const adds = (draft) => movesIn(draft) || (draft.code !== undefined && draft.code !== shown.code);
  const distinct = new Map(drafts.filter(adds).map((draft) => [contentOf(draft), draft]));
  distinct.delete(contentOf(shown));
  return [...distinct.values()];
}

// The drafts of one lesson, link or own program, as this tab sees them.
export class Drafts {
  #name; #given; #replaceable;

  // `given` is a link's. It opens as it came, unless the reader is only reloading their own edits.
  constructor(name, given, isReload) {
    const own = unsaved.has(name) ? null : read("sessionStorage", name);
    const resumes = !given || (isReload && own?.code !== undefined);
    this.#name = name;
    this.#given = given;
    this.shown = draftIn(resumes ? own ?? recall(name) : given);
    this.#replaceable = resumes ? contentOf(this.shown) : null;
  }

  #stored() {
    const record = recall(this.#name);
    return [draftIn(record), ...record.others];
  }

  get others() {
    return apartFrom(this.shown, [...this.#stored(), ...(this.#given ? [this.#given] : [])]);
  }

  // Replaces the draft that this tab showed, and no other.
  change(changes) {
    this.#store({ ...this.shown, ...changes }, this.#stored().filter((it) => contentOf(it) !== this.#replaceable));
  }

  // Keeps the one that it showed, too.
  switchTo(draft) {
    this.#store(draft, [this.shown, ...this.#stored()]);
  }

  #store(draft, others) {
    this.shown = draftIn({ ...draft, at: Date.now() });
    this.#replaceable = contentOf(this.shown);
    keep(this.#name, { ...this.shown, others: apartFrom(this.shown, others) });
    write("sessionStorage", this.#name, this.shown);
  }
}
