// The code, with a flag on each line at which a task stands.

import { indentLess, indentMore } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { indentUnit } from "@codemirror/language";
import { EditorState, StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView, keymap } from "@codemirror/view";
import { basicSetup } from "codemirror";

const setFlags = StateEffect.define();
const flags = StateField.define({
  create: () => Decoration.none,
  update: (old, change) =>
    change.effects.find((effect) => effect.is(setFlags))?.value ?? (change.docChanged ? Decoration.none : old),
  provide: (field) => EditorView.decorations.from(field),
});

// Tab indents only for someone who has clicked or typed here. Anyone else is just passing through.
function tabKey() {
  let isEditing = false;
  const indent = (command) => (view) => isEditing && command(view);
  return [
    keymap.of([{ key: "Tab", run: indent(indentMore), shift: indent(indentLess) }]),
    EditorView.domEventObservers({
      click: () => isEditing = true,
      blur: () => isEditing = false,
      keydown: ({ key }) => {
        if (!["Tab", "Shift"].includes(key)) isEditing = key !== "Escape";
      },
    }),
  ];
}

export class Editor {
  constructor(parent, onChange) {
    this.view = new EditorView({ parent });
    this.extensions = [
      basicSetup,
      python(),
      indentUnit.of("    "),
      tabKey(),
      flags,
      EditorView.contentAttributes.of({ "aria-label": "The program", "aria-describedby": "leaving" }),
      EditorView.updateListener.of((update) => update.docChanged && onChange(this.text)),
    ];
  }

  get text() {
    return this.view.state.doc.toString();
  }

  open(doc) {
    this.view.setState(EditorState.create({ doc, extensions: this.extensions }));
  }

  // Each mark is { line, text, kind }. The first is scrolled into view.
  flag(marks) {
    const { doc } = this.view.state;
    const placed = marks.filter(({ line }) => Number.isInteger(line) && line >= 1 && line <= doc.lines);
    const ranges = [...new Set(placed.map(({ line }) => line))].map((line) => {
      const here = placed.filter((mark) => mark.line === line);
      const attributes = { class: `flag ${here[0].kind}`, "data-flag": here.map(({ text }) => text).join(", ") };
      return Decoration.line({ attributes }).range(doc.line(line).from);
    });
    this.view.dispatch({ effects: setFlags.of(Decoration.set(ranges, true)) });
    if (!placed.length) return;
    // Only the editor scrolls. On a phone the page must stay at the buttons.
    const { scrollDOM } = this.view;
    const { top, bottom } = this.view.lineBlockAt(doc.line(placed[0].line).from);
    if (top < scrollDOM.scrollTop || bottom > scrollDOM.scrollTop + scrollDOM.clientHeight) {
      scrollDOM.scrollTop = top - scrollDOM.clientHeight / 2;
    }
  }
}
