// Draws the text beside the code: a lesson with its ticks, or the help for one's own program.

import { byId } from "../../tools/hocket/view/templates/pane.js";
import { recall } from "./keeping.js";

export function showLesson(lesson) {
  byId("taught").hidden = !lesson;
  byId("own").hidden = Boolean(lesson);
  byId("lesson").scrollTop = 0;
  if (!lesson) return;
  byId("story").innerHTML = lesson.story; // The site's own files, made from Markdown with no HTML.
  for (const part of ["cause", "fix"]) {
    byId(`${part}-task`).innerHTML = lesson[part].task;
    byId(`${part}-solution`).innerHTML = lesson[part].solution;
  }
  byId("promises").replaceChildren(...lesson.promises.map((textContent) =>
    Object.assign(document.createElement("li"), { textContent })));
  for (const details of byId("taught").querySelectorAll("details")) details.open = false;
}

export function showTicks(lessons, current) {
  lessons.forEach(({ name, title }, index) => {
    const { caused, proved } = recall(name);
    byId("lessons").options[index].textContent = `${title}${caused && proved ? " ✓" : caused || proved ? " ½" : ""}`;
  });
  for (const part of ["caused", "proved"]) byId(part).hidden = !recall(current)[part];
}
