// A diagram that scrolls. Only the part on screen is in the document, so its length costs nothing.
// The playground imports it too.

const LEAST_SCALE = 0.86, MOST_SCALE = 1.4; // At the least, the diagram's 14 px text is 12 px.
const ZOOM_STEP = 1.2;
const MARGIN = 300;

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children); // Strings become text nodes, never markup.
  return made;
}

export function button(text, onclick) {
  return Object.assign(element("button", "", text), { onclick });
}

function svgElement(tag, attributes, children = []) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children); // Strings become text nodes, never markup.
  return element;
}

function shapeElement([style, ...rest]) {
  if (rest.length === 1) return svgElement("path", { class: style, d: rest[0] });
  const [x, y, text, whole, subject] = rest;
  const attributes = { class: style, x, y, ...(subject && { "data-subject": subject }) };
  return svgElement("text", attributes, whole ? [text, svgElement("title", {}, [whole])] : [text]);
}

// The index of the last entry whose `field` is at most `value`, or -1.
function lastUpTo(entries, field, value) {
  let low = 0, high = entries.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (entries[middle][field] <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

export class Pane {
  constructor(element, onPick = () => {}) {
    this.element = element;
    this.scroller = element.querySelector(".scroller");
    this.heads = element.querySelector(".heads");
    this.strips = element.querySelector(".strips");
    this.scroller.addEventListener("scroll", () => this.paint());
    this.strips.addEventListener("click", (event) => {
      const y = (event.clientY - this.strips.getBoundingClientRect().top) / this.scale;
      const strip = this.drawing.strips[lastUpTo(this.drawing.strips, "top", y)];
      const subject = event.target.dataset.subject;
      if (strip) onPick({ step: strip.number, isFold: strip.shapes[0][0] === "banner fold", subject });
    });
    this.heads.addEventListener("click", ({ target }) => onPick({ subject: target.dataset.subject }));
  }

  // `found` holds the numbers of the steps to shade.
  show(drawing, number, { fitHeight = false, zoom = 0, found = new Set() } = {}) {
    Object.assign(this, { drawing, number, found });
    const { width, height, head_height: headHeight } = drawing;
    const across = (this.scroller.offsetWidth - 18) / width;
    const down = (this.scroller.offsetHeight - 2) / (height + headHeight);
    // The key steps shrink a little more if that brings them all into view.
    const wanted = Math.min(across, fitHeight ? down : 1);
    this.scale = Math.min(MOST_SCALE, Math.max(wanted, LEAST_SCALE)) * ZOOM_STEP ** zoom;
    for (const [svg, tall] of [[this.heads, headHeight], [this.strips, height]]) {
      svg.setAttribute("viewBox", `0 0 ${width} ${tall}`);
      svg.setAttribute("width", width * this.scale);
      svg.setAttribute("height", tall * this.scale);
    }
    this.reveal();
    this.paint();
  }

  // A step that is not drawn is a line between its neighbours.
  cursor() {
    const strips = this.drawing.strips;
    const last = lastUpTo(strips, "number", this.number);
    if (last < 0) return { top: 0, height: 1 };
    const first = strips[lastUpTo(strips, "number", this.number - 1) + 1];
    const bottom = strips[last].top + strips[last].height;
    if (strips[last].number !== this.number) return { top: bottom, height: 1 };
    return { top: first.top, height: bottom - first.top, focus: strips[last].focus };
  }

  reveal() {
    const { scroller, scale } = this;
    const { top, height, focus } = this.cursor();
    const room = scroller.clientHeight - this.drawing.head_height * scale;
    if (top * scale < scroller.scrollTop || (top + height) * scale > scroller.scrollTop + room) {
      scroller.scrollTop = (top + height / 2) * scale - room / 2;
    }
    const offCentre = focus * scale - scroller.scrollLeft - scroller.clientWidth / 2;
    const slack = Math.max(0, scroller.clientWidth / 2 - 200 * scale);
    if (Math.abs(offCentre) > slack) scroller.scrollLeft += offCentre - Math.sign(offCentre) * slack;
  }

  paint() {
    if (!this.drawing) return;
    const { scroller, scale } = this;
    const { width, poles, strips: all } = this.drawing;
    const top = scroller.scrollTop / scale, bottom = top + scroller.clientHeight / scale;
    const strips = all.slice(
      Math.max(0, lastUpTo(all, "top", top - MARGIN)), lastUpTo(all, "top", bottom + MARGIN) + 1);
    // A run with many tasks is drawn as several sheets, each with lanes and heads of its own.
    const sheetTop = poles[lastUpTo(poles, "top", top)]?.top;
    const lifelines = poles.filter((pole) => pole.top >= sheetTop && pole.top < bottom + MARGIN);
    const cursor = this.cursor();
    this.strips.replaceChildren(
      ...strips.filter((strip) => strip.band).map((strip) =>
        svgElement("rect", { class: `band ${strip.band}`, y: strip.top, width, height: strip.height })),
      ...lifelines.map((pole) =>
        shapeElement(["lifeline", `M${pole.x} ${pole.top && pole.top + 8}V${pole.bottom}${pole.ended ? "m-9 0h18" : ""}`])),
      ...lifelines.filter((pole) => pole.top > 0).map((pole) =>
        svgElement("g", { transform: `translate(0 ${pole.top})` }, pole.head.map(shapeElement))),
      ...strips.map((strip) => svgElement(
        "g",
        { class: strip.band, "data-step": strip.number, transform: `translate(0 ${strip.top})` },
        strip.shapes.map(shapeElement))),
      ...strips.filter((strip) => this.found.has(strip.number)).map((strip) =>
        svgElement("rect", { class: "found", y: strip.top, width, height: strip.height })),
      svgElement("rect", { class: "cursor", x: 2, y: cursor.top, width: width - 4, height: cursor.height, rx: 4 }),
    );
    const heads = lifelines.filter((pole) => pole.top === sheetTop).flatMap((pole) => pole.head);
    this.heads.replaceChildren(...heads.map(shapeElement));
  }
}
