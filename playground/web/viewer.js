// Shows a trace in the very page that `hocket view` writes.

import { byId } from "../../tools/hocket/view/templates/pane.js";

export function showTrace({ page, trace }) {
  const frame = Object.assign(document.createElement("iframe"), { src: "viewer.html", title: "The trace" });
  frame.sandbox = "allow-scripts allow-forms";
  frame.onload = () => {
    frame.contentWindow.postMessage(page, "*");
    frame.focus();
  };
  byId("frame").replaceChildren(frame);
  URL.revokeObjectURL(byId("save").href);
  byId("save").href = URL.createObjectURL(new Blob([trace], { type: "application/json" }));
  byId("viewer").showModal();
}
