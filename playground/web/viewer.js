// Shows a trace in the very page that `hocket view` writes.

import { byId } from "../../tools/hocket/view/templates/pane.js";
import { framed } from "./fetching.js";

export async function showTrace({ page, trace }, name) {
  const viewer = byId("viewer"), save = byId("save");
  URL.revokeObjectURL(save.href);
  save.href = URL.createObjectURL(new Blob([trace], { type: "application/json" }));
  save.download = `${name.replace(/\.(py|json)$/, "")}.json`;
  if (!viewer.open) viewer.showModal();
  const attributes = { sandbox: "allow-scripts allow-forms allow-downloads", src: "viewer.html", title: "The trace" };
  try {
    const frame = await framed(byId("frame"), attributes, (word) => word === "close" && viewer.close());
    frame?.contentWindow.postMessage(page, "*");
    if (viewer.open) frame?.focus();
  } catch (error) {
    viewer.close();
    throw error;
  }
}
