// Gets the site's own files over a connection that may drop.

const MS_BEFORE_RETRIES = [300, 1_000, 3_000];
const MS_FOR_A_FRAME = [3_000, 6_000, 12_000, 24_000];

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class NotLoaded extends Error {
  constructor(name) {
    super(`${name} could not be loaded. Check the connection.`);
  }
}

// `form` names the method that reads the body, such as "json".
export async function fetched(name, form) {
  for (const [attempt, ms] of [0, ...MS_BEFORE_RETRIES].entries()) {
    await pause(ms);
    try {
      const response = await fetch(name, { cache: attempt ? "reload" : "default" });
      const body = await response.blob();
      // Firefox takes a body that was cut short for a whole one.
      const isWhole = response.headers.has("Content-Encoding") || body.size >= response.headers.get("Content-Length");
      if (response.ok && isWhole) return await new Response(body)[form]();
    } catch {
      // It is tried again.
    }
  }
  throw new NotLoaded(name);
}

// Puts a sandboxed page into `parent`, and gives its frame once it has said "ready". A frame has no
// event for a failure. What the page says afterwards goes to `hear`.
export async function framed(parent, attributes, hear) {
  for (const ms of MS_FOR_A_FRAME) {
    const frame = Object.assign(document.createElement("iframe"), attributes);
    const isReady = await new Promise((resolve) => {
      addEventListener("message", function listen({ source, data }) {
        if (!frame.isConnected) removeEventListener("message", listen);
        else if (source === frame.contentWindow) data === "ready" ? resolve(true) : hear(data);
      });
      parent.replaceChildren(frame);
      setTimeout(resolve, ms, false);
    });
    if (!frame.isConnected) return null; // Another has taken its place.
    if (isReady) return frame;
  }
  throw new NotLoaded(attributes.src);
}
