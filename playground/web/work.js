// What an address asks for: a lesson, the reader's own program, or a program in a link.

import { Drafts, keep, recall } from "./keeping.js";
import { fromLink } from "./links.js";

export const OWN = "my program";
export const NEW_GAME = { seed: 0, schedule: [], stops: [] };

const EXAMPLE = `# Paste your own program over this one.
import asyncio

stock = 1


async def buy(name, delay):
    global stock
    await asyncio.sleep(delay)
    if stock > 0:
        await asyncio.sleep(0.01)  # The payment takes a moment.
        stock -= 1
        print(name, "gets one")


async def main():
    await asyncio.gather(buy("Alice", 0), buy("Bob", 0.05))
    assert stock >= 0, "the last one was sold twice"


asyncio.run(main())
`;

class Work {
  // `name` is where it is kept. A link is kept apart, so it never replaces the reader's own text.
  constructor(name, lesson, { file, function: main, code, faults, isolated }, drafts = new Drafts(name)) {
    Object.assign(this, { name, lesson, drafts, fromLink: name.startsWith("link ") });
    this.given = { file, function: main, code, faults, isolated: Boolean(isolated) };
  }

  get program() {
    const { code = this.given.code, faults = this.given.faults } = this.drafts.shown;
    return { ...this.given, code: code.replace(/^\uFEFF/, ""), faults };
  }

  get game() {
    return { ...NEW_GAME, ...this.drafts.shown.game };
  }

  // What Python needs for any request.
  get request() {
    const { code, moves, checks, helpers } = this.lesson ?? {};
    return { program: this.program, lesson: this.lesson ? { code, moves, checks, helpers } : null };
  }

  edit(code, game) {
    this.drafts.change({ code: code === this.given.code ? undefined : code, game });
  }
}

export async function linkedWork(link, lessons, isReload) {
  const { lesson, program, game } = await fromLink(link);
  const name = `link ${link.length} ${link.slice(-40)}`;
  return new Work(name, lessons.find((it) => it.name === lesson), program, new Drafts(name, { game }, isReload));
}

// Or else the one that was open last.
export function namedWork(wanted, lessons) {
  const names = [...lessons.map(({ name }) => name), OWN];
  const name = [wanted, recall("visit").lesson].find((it) => names.includes(it)) ?? names[0];
  const lesson = lessons.find((it) => it.name === name);
  keep("visit", { lesson: name });
  return new Work(name, lesson, lesson ?? { file: "program.py", function: "main", code: EXAMPLE, faults: [] });
}
