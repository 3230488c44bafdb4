// The worksheet's editor, on CodeMirror. build.rs bundles it. plain-editor.js has the same calls.

import {
  acceptCompletion,
  autocompletion,
  closeCompletion,
  moveCompletionSelection,
  startCompletion,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { SQLDialect } from "@codemirror/lang-sql";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { Prec, StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";

const SNOWFLAKE = SQLDialect.define({
  keywords:
    `after all alter and as begin between by call case clone commit copy create database declare delete desc describe
    distinct drop dynamic else end execute exists explain false file for format from full function grant group having if in inner
    insert into is join lateral left like limit list matched merge not null on optimize or order over partition pipe procedure
    qualify replace resume return returns revoke right role rollback schedule schema select set show stage stream suspend table
    task then true truncate union update use using vacuum values view warehouse when where with`.replace(/\s+/g, " "),
  types: "array bigint binary boolean date float int integer number object string text time timestamp varchar variant",
  backslashEscapes: true,
  slashComments: true,
  doubleDollarQuotedStrings: true,
  specialVar: "@",
});

const COLOURS = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--accent)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--warn)" },
  { tag: [tags.special(tags.name), tags.typeName], color: "var(--violet)" },
  { tag: tags.comment, color: "var(--muted)" },
]);

const THEME = EditorView.theme({
  "&": { height: "100%" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "13.5px/1.55 var(--mono)" },
  ".cm-content": { padding: "12px 0", caretColor: "var(--ink)" },
  ".cm-line": { padding: "0 12px" },
  ".cm-gutters": { background: "var(--sunken)", color: "var(--muted)", borderColor: "var(--line)" },
  ".cm-statement": { background: "color-mix(in srgb, var(--accent) 10%, transparent)" },
  ".cm-tooltip": { background: "var(--card)", border: "1px solid var(--line)", whiteSpace: "pre-wrap" },
  // CodeMirror's own underline is a data: image, which the page's policy forbids.
  ".cm-lintRange.cm-lintRange-error": { backgroundImage: "none", textDecoration: "underline wavy var(--bad)" },
  ".cm-completionDetail": { opacity: "0.7" },
});

const setStatement = StateEffect.define();
const statementMark = StateField.define({
  create: () => Decoration.none,
  update(marks, transaction) {
    const effect = transaction.effects.find((effect) => effect.is(setStatement));
    if (!effect) return marks.map(transaction.changes);
    const mark = Decoration.mark({ class: "cm-statement" });
    return effect.value ? Decoration.set(mark.range(effect.value[0], effect.value[1])) : Decoration.none;
  },
  provide: (field) => EditorView.decorations.from(field),
});

/** Chromium would carry the selection's colour over in a style attribute, which the page's policy forbids. */
function typeOverSelection(event, view) {
  if (event.inputType !== "insertText" || !event.data || view.state.selection.main.empty) return false;
  view.dispatch(view.state.replaceSelection(event.data), { userEvent: "input.type", scrollIntoView: true });
  return true;
}

/** `complete` gets the place of the cursor, and gives the server's answer. Enter never takes a choice: it is a new line. */
export function createEditor({ text, onEdit, onMove, onRun, complete }) {
  async function choices(context) {
    if (!context.explicit && !context.matchBefore(/[\w$.@]/)) return null;
    const found = await complete(context.pos);
    const options = found.choices.map((choice) => ({ label: choice.text, detail: choice.kind }));
    return { from: context.pos - found.typed.length, options, filter: false };
  }
  const running = (isWhole) => (view) => {
    closeCompletion(view);
    onRun(isWhole);
    return true;
  };
  const keys = [
    { key: "Mod-Enter", run: running(false), shift: running(true) },
    { key: "Ctrl-Enter", run: running(false), shift: running(true) },
    { key: "Ctrl-Space", run: startCompletion },
    { key: "Tab", run: acceptCompletion },
    { key: "Escape", run: closeCompletion },
    { key: "ArrowDown", run: moveCompletionSelection(true) },
    { key: "ArrowUp", run: moveCompletionSelection(false) },
  ];
  const node = document.createElement("div");
  // In a shadow root CodeMirror makes no <style> element, which the page's policy forbids.
  const view = new EditorView({
    parent: node.attachShadow({ mode: "open" }),
    doc: text,
    extensions: [
      Prec.high(keymap.of(keys)),
      keymap.of([...defaultKeymap, ...historyKeymap]),
      lineNumbers(),
      history(),
      bracketMatching(),
      placeholder("select * from ..."),
      SNOWFLAKE.language,
      syntaxHighlighting(COLOURS),
      autocompletion({ override: [choices], defaultKeymap: false, icons: false }),
      statementMark,
      THEME,
      EditorView.domEventHandlers({ beforeinput: typeOverSelection }),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": "SQL" }),
      EditorView.updateListener.of((update) => {
        if (update.docChanged) onEdit();
        if (update.docChanged || update.selectionSet) onMove();
      }),
    ],
  });
  return {
    node,
    text: () => view.state.doc.toString(),
    selection: () => [view.state.selection.main.from, view.state.selection.main.to],
    select: (anchor, head) => view.dispatch({ selection: { anchor, head }, scrollIntoView: true }),
    append: (insert) => view.dispatch({ changes: { from: view.state.doc.length, insert } }),
    focus: () => view.focus(),
    markStatement: (range) => view.dispatch({ effects: setStatement.of(range) }),
    markError: (error) => view.dispatch(setDiagnostics(view.state, error ? [{ ...error, severity: "error" }] : [])),
  };
}
