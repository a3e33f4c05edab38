// A diagram that scrolls. Only the part on screen is in the document, so its length costs nothing.
// The playground imports it too.

const LEAST_SCALE = 0.86, MOST_SCALE = 1.4; // At the least, the diagram's 14 px text is 12 px.
const SMALLEST_OPENING = 0.5; // For the marked steps alone, where even they are too tall.
export const ZOOM_STEP = 1.2;
const MARGIN = 300, SCROLL_BAR = 18, GUTTER = 56;
// These stay at the left edge while the lanes are panned.
const PINNED = /^(number|callout|tag|banner|title|detail)\b/;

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

function stripElement(strip, left) {
  const isPinned = ([style]) => left > 0 && PINNED.test(style);
  const backing = svgElement("rect", { class: "mask", width: GUTTER - 6, height: strip.height });
  const pinned = svgElement(
    "g", { transform: `translate(${left} 0)` }, [backing, ...strip.shapes.filter(isPinned).map(shapeElement)]);
  return svgElement(
    "g",
    { class: strip.band, "data-step": strip.number, transform: `translate(0 ${strip.top})` },
    [...strip.shapes.filter((shape) => !isPinned(shape)).map(shapeElement), ...(left > 0 ? [pinned] : [])]);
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

// The drawing without its least important strips, so that it is no taller than `height`.
function thinned(drawing, height) {
  const dropped = new Set();
  let excess = drawing.head_height + drawing.height - height;
  for (const strip of drawing.strips.filter((one) => one.rank).sort((a, b) => b.rank - a.rank)) {
    if (excess <= 0) break;
    dropped.add(strip);
    excess -= strip.height;
  }
  if (!dropped.size) return drawing;
  const raised = (y) => [...dropped].reduce(
    (sum, strip) => sum - Math.max(0, Math.min(strip.height, y - strip.top)), y);
  return {
    ...drawing,
    dropped: dropped.size,
    height: raised(drawing.height),
    poles: drawing.poles.map((pole) => ({ ...pole, top: raised(pole.top), bottom: raised(pole.bottom) })),
    strips: drawing.strips.filter((strip) => !dropped.has(strip)).map((strip) => ({ ...strip, top: raised(strip.top) })),
  };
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

  // Of one diagram's drawings, the narrowest first, the one that suits this pane, and its scale.
  // With `whole`, nothing of it is out of view until one zooms in.
  fit(drawings, { zoom = 0, whole = false }) {
    const across = ({ width }) => (this.scroller.offsetWidth - SCROLL_BAR) / width;
    const widestAt = (scale) => drawings.findLast((one) => across(one) >= scale) ?? drawings[0];
    const tall = this.scroller.offsetHeight - 2;
    const wholly = (full) => {
      const drawing = thinned(full, tall / LEAST_SCALE);
      const down = Math.max(SMALLEST_OPENING, tall / (drawing.head_height + drawing.height));
      return { drawing, scale: Math.min(across(drawing), down, MOST_SCALE) };
    };
    let opening = { drawing: widestAt(LEAST_SCALE) };
    opening.scale = Math.max(LEAST_SCALE, Math.min(1, across(opening.drawing)));
    if (whole) {
      const fits = drawings.map(wholly), best = Math.max(...fits.map((one) => one.scale));
      opening = fits.findLast((one) => one.scale >= Math.min(best, LEAST_SCALE));
    }
    if (!zoom) return opening;
    const scale = opening.scale * ZOOM_STEP ** zoom, drawing = widestAt(scale);
    if (zoom > 0) return { drawing, scale };
    // One step out always brings every lane into view.
    const smaller = Math.min(scale, across(drawing) * ZOOM_STEP ** (zoom + 1));
    return { drawing: whole ? thinned(drawing, tall / smaller) : drawing, scale: smaller };
  }

  // `found` holds the numbers of the steps to shade.
  show(drawing, number, { zoom = 0, scale = this.fit([drawing], { zoom }).scale, found = new Set() } = {}) {
    Object.assign(this, { drawing, number, scale, found });
    const { width, height, head_height: headHeight } = drawing;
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
    return { top: first.top, height: bottom - first.top, spans: first.spans };
  }

  reveal() {
    const { scroller, scale } = this;
    const { top, height, spans = [] } = this.cursor();
    const room = scroller.clientHeight - this.drawing.head_height * scale;
    if (top * scale < scroller.scrollTop || (top + height) * scale > scroller.scrollTop + room) {
      scroller.scrollTop = top * scale - Math.max(0, room - height * scale) / 2;
    }
    // The later span matters more, and so has the last word.
    for (const [left, right] of spans) {
      const least = (right + 8) * scale - scroller.clientWidth, most = (left - GUTTER) * scale;
      scroller.scrollLeft = Math.min(most, Math.max(least, scroller.scrollLeft));
    }
  }

  // In parts of the pane's size.
  pan(across, down) {
    this.scroller.scrollBy(across * this.scroller.clientWidth, down * this.scroller.clientHeight);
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
    const cursor = this.cursor(), left = scroller.scrollLeft / scale;
    this.strips.replaceChildren(
      ...strips.filter((strip) => strip.band).map((strip) =>
        svgElement("rect", { class: `band ${strip.band}`, y: strip.top, width, height: strip.height })),
      ...lifelines.map((pole) =>
        shapeElement(["lifeline", `M${pole.x} ${pole.top && pole.top + 8}V${pole.bottom}${pole.ended ? "m-9 0h18" : ""}`])),
      ...lifelines.filter((pole) => pole.top > 0).map((pole) =>
        svgElement("g", { transform: `translate(0 ${pole.top})` }, pole.head.map(shapeElement))),
      ...strips.map((strip) => stripElement(strip, left)),
      ...strips.filter((strip) => this.found.has(strip.number)).map((strip) =>
        svgElement("rect", { class: "found", y: strip.top, width, height: strip.height })),
      svgElement("rect", { class: "cursor", x: 2, y: cursor.top, width: width - 4, height: cursor.height, rx: 4 }),
    );
    const heads = lifelines.filter((pole) => pole.top === sheetTop).flatMap((pole) => pole.head);
    // Otherwise any scrolling would take away a head that is being clicked.
    if (this.shownHeads === JSON.stringify(heads)) return;
    this.shownHeads = JSON.stringify(heads);
    this.heads.replaceChildren(...heads.map(shapeElement));
  }
}
