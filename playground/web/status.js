// The foot of the page: the latest result, and apart from it what is being done now.

import { byId, element } from "../../tools/hocket/view/templates/pane.js";

export function say(kind, text, ...extras) {
  byId("status").parentElement.className = kind;
  byId("status").replaceChildren(element("span", "", text), ...extras);
}

export function sayDoing(text) {
  byId("doing").textContent = text;
}
