// Added to the trace page inside the playground, which cannot see that frame's keys.

addEventListener("load", () => parent.postMessage("ready", "*"));
addEventListener("keydown", (event) => {
  // The page may have its own use for this press, which is known once its handlers have run.
  if (event.key === "Escape") setTimeout(() => event.defaultPrevented || parent.postMessage("close", "*"));
}, true);
