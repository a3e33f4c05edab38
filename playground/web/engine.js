// Asks Python, which runs in a worker inside a sandboxed frame. Whatever comes back is only data.

const FILES = ["pyodide.asm.wasm", "stdlib.zip", "packages.zip"];
const MOST_SILENT_MS = 45_000;

export class Stopped extends Error {}

async function fetched(name) {
  const response = await fetch(name);
  if (!response.ok) throw new Error(`${name} could not be loaded (${response.status}).`);
  return response;
}

async function download() {
  const script = fetched("worker.js").then((response) => response.text());
  const files = FILES.map(async (name) => [name, await (await fetched(name)).arrayBuffer()]);
  return { files: Object.fromEntries(await Promise.all(files)), script: await script };
}

export class Engine {
  #downloaded = download();
  #frame; #port; #pending; #timer;

  constructor(onProgress) {
    this.onProgress = onProgress;
    addEventListener("message", ({ source, data }) => {
      if (source === this.#frame.contentWindow) this.restart(new Error(`Python failed: ${data}`), false);
    });
    this.restart();
  }

  // Ends whatever is running, however stuck, by taking its frame away.
  restart(reason = new Stopped("Stopped."), atOnce = true) {
    this.#settle()?.reject(reason);
    this.#frame?.remove();
    this.#port?.close();
    this.#port = null;
    if (atOnce) this.#start();
  }

  #start() {
    const { port1, port2 } = new MessageChannel();
    const frame = Object.assign(document.createElement("iframe"), { src: "sandbox.html", hidden: true });
    frame.sandbox = "allow-scripts";
    frame.onload = () => this.#downloaded.then(
      (handed) => frame.contentWindow?.postMessage(handed, "*", [port2]),
      (error) => this.restart(error, false));
    port1.onmessage = ({ data }) => this.#hear(data);
    document.body.append(frame);
    [this.#frame, this.#port] = [frame, port1];
  }

  #hear({ progress, reply, crash }) {
    if (!this.#pending) return;
    if (crash) return this.restart(new Error(`Python crashed: ${crash}`), false);
    if (reply) return this.#settle().resolve(reply);
    if (progress) this.onProgress(progress);
    clearTimeout(this.#timer);
    const silent = new Error(`The program gave no sign of life for ${MOST_SILENT_MS / 1000} s, and was stopped.`);
    this.#timer = setTimeout(() => this.restart(silent), MOST_SILENT_MS);
  }

  #settle() {
    const pending = this.#pending;
    this.#pending = null;
    clearTimeout(this.#timer);
    return pending;
  }

  // One at a time. A refusal is thrown, with what Python said about it.
  async ask(name, request = {}) {
    if (!this.#port) this.#start();
    const reply = JSON.parse(await new Promise((resolve, reject) => {
      this.#pending = { resolve, reject };
      this.#port.postMessage({ name, request: JSON.stringify(request) });
    }));
    if (reply.error) throw Object.assign(new Error(reply.error), { line: reply.line, harmless: reply.harmless });
    return reply;
  }
}
