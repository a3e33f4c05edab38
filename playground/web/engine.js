// Asks Python, which runs in a worker inside a sandboxed frame. Whatever comes back is only data.

import { fetched, framed } from "./fetching.js";

const FILES = ["pyodide.asm.wasm", "stdlib.zip", "packages.zip"];
const MOST_SILENT_MS = 45_000;

export class Stopped extends Error {}

// What Python said against a request. It may have `line`, `printed` and `harmless`.
export class Refusal extends Error {}

export class Engine {
  #files = new Map();
  #holder = document.body.appendChild(Object.assign(document.createElement("div"), { hidden: true }));
  #started; #port; #pending; #timer;
  isReady = false;

  constructor(onProgress) {
    this.onProgress = onProgress;
  }

  // Ends whatever is running, however stuck, by taking its frame away.
  stop(reason = new Stopped()) {
    this.#settle()?.reject(reason);
    this.#holder.replaceChildren();
    this.#port?.close();
    this.#started = this.#port = null;
    this.isReady = false;
  }

  // Starts Python, unless it is running or starting.
  ready() {
    if (!this.#started) {
      const { port1, port2 } = new MessageChannel();
      this.#port = port1;
      port1.onmessage = ({ data }) => this.#hear(data);
      this.#started = this.#reply().then(() => this.isReady = true);
      this.#started.catch(() => {}); // Nobody may be waiting for it.
      this.#start(port2).catch((error) => this.#port === port1 && this.stop(error));
    }
    return this.#started;
  }

  async #start(port) {
    const [frame, script, ...files] = await Promise.all([
      framed(this.#holder, { sandbox: "allow-scripts", src: "sandbox.html" },
        (problem) => this.stop(new Error(`Python failed: ${problem}`))),
      this.#file("worker.js", "text"),
      ...FILES.map(async (name) => [name, await this.#file(name, "arrayBuffer")]),
    ]);
    frame?.contentWindow?.postMessage({ script, files: Object.fromEntries(files) }, "*", [port]);
  }

  #file(name, form) {
    if (!this.#files.has(name)) {
      this.#files.set(name, fetched(name, form));
      this.#files.get(name).catch(() => this.#files.delete(name));
    }
    return this.#files.get(name);
  }

  #hear({ progress, reply, crash }) {
    if (!this.#pending) return;
    if (crash) return this.stop(new Error(`Python crashed: ${crash}`));
    if (reply) return this.#settle().resolve(reply);
    if (progress) this.onProgress(progress);
    this.#expectASign();
  }

  #expectASign() {
    clearTimeout(this.#timer);
    const silent = new Error(`The program gave no sign of life for ${MOST_SILENT_MS / 1000} s, and was stopped.`);
    this.#timer = setTimeout(() => this.stop(silent), MOST_SILENT_MS);
  }

  #reply() {
    return new Promise((resolve, reject) => this.#pending = { resolve, reject });
  }

  #settle() {
    const pending = this.#pending;
    this.#pending = null;
    clearTimeout(this.#timer);
    return pending;
  }

  // One at a time.
  async ask(name, request) {
    await this.ready();
    this.#port.postMessage({ name, request: JSON.stringify(request) });
    this.#expectASign();
    const reply = JSON.parse(await this.#reply());
    if (reply.error === undefined) return reply;
    const { error, line, printed, harmless } = reply;
    throw Object.assign(new Refusal(error), { line, printed, harmless });
  }
}
