// The SQL worksheet.

import { createEditor } from "./editor/editor.js";
import { result } from "./result.js";
import { address, button, element, empty, fill, heading, problem } from "./view.js";
import { longWork } from "./work.js";

const MOST_QUOTED_CHARACTERS = 300;
/** Of the text on either side of the cursor that completion looks at. */
const CONTEXT_CHARACTERS = 10_000;
const MARK_PAUSE_MS = 150;

/** One for each session, so that a statement goes on, and its result stays, while other pages are open. */
const sheets = new WeakMap();

/** The server counts bytes, and the editor UTF-16 units. The offsets must rise. */
function inUnits(text, offsets) {
  const [bytes, decoder] = [new TextEncoder().encode(text), new TextDecoder("utf-8", { ignoreBOM: true })];
  let [last, units] = [0, 0];
  return offsets.map((offset) => {
    units += decoder.decode(bytes.subarray(last, offset)).length;
    last = offset;
    return units;
  });
}

/** The range of each statement. The server cuts them, since only it knows where a Scripting block ends. */
async function outline(session, text) {
  const spans = await session.call("/console/outline", { text });
  const ends = inUnits(
    text,
    spans.flatMap(({ start, end }) => [start, end]),
  );
  return spans.map(({ isDoubtful }, at) => Object.assign(ends.slice(2 * at, 2 * at + 2), { isDoubtful }));
}

/** The one that the cursor is in, or after on its last line. On a line of its own, the cursor is at none. */
function statementAt(statements, text, cursor) {
  const isAtEnd = ([, to]) => to <= cursor && /^(\s*;)?[ \t]*((--|\/\/).*)?$/.test(text.slice(to, cursor));
  return statements.find(([from, to]) => from <= cursor && cursor <= to) ?? statements.findLast(isAtEnd);
}

function sheet(session) {
  const editor = createEditor({
    text: sessionStorage.getItem("draft") ?? "",
    onEdit: () => session.store("draft", editor.text()),
    onMove() {
      clearTimeout(marking);
      marking = setTimeout(() => markStatement().catch(() => {}), MARK_PAUSE_MS);
    },
    onRun: run,
    complete: (cursor) => complete(editor.text(), cursor).catch(() => ({ typed: "", choices: [] })),
  });
  const output = element(
    "div.output",
    empty(
      "Results appear here",
      "Ctrl+Enter runs the statement at the cursor, or the selection. Ctrl+Shift+Enter runs the whole sheet.",
    ),
  );
  const [work, notify] = [longWork(), (...words) => fill(output, element("p.notice", words))];
  const triggers = [button("Run all", () => run(true)), button("Run", () => run(false), "primary")];
  let [marking, known, isRunning] = [0, { text: "", statements: [] }, false];

  async function statementsOf(text) {
    const found = known.text === text ? known : { text, statements: await outline(session, text) };
    known = found;
    return found.statements;
  }
  async function markStatement() {
    const [text, [from, to]] = [editor.text(), editor.selection()];
    const range = from === to && statementAt(await statementsOf(text), text, from);
    if (editor.text() === text) editor.markStatement(range || null);
  }
  async function complete(text, cursor) {
    const [from, to] = statementAt(await statementsOf(text), text, cursor) ?? [cursor, cursor];
    return session.call("/console/complete", {
      before: text.slice(Math.max(from, cursor - CONTEXT_CHARACTERS), cursor),
      after: text.slice(cursor, Math.min(to, cursor + CONTEXT_CHARACTERS)),
    });
  }
  /** Mending a selection loses it. The next run must not then take in what was around it, such as a subquery's DELETE. */
  function widensSelection(text, [from, to]) {
    const around = JSON.parse(sessionStorage.getItem("around"));
    if (!around || !text.startsWith(around.before) || !text.endsWith(around.after)) return false;
    const [start, end] = [around.before.length, text.length - around.after.length];
    return from <= end && start <= to && (from < start || end < to);
  }
  /** The range to run, or why there is none. */
  async function chosen(text, isWhole) {
    const [from, to] = editor.selection();
    const isSelected = !isWhole && from < to;
    const statement = !isWhole && !isSelected && statementAt(await statementsOf(text), text, from);
    const widens = statement && widensSelection(text, statement);
    session.store("around", JSON.stringify(isSelected ? { before: text.slice(0, from), after: text.slice(to) } : null));
    if (widens)
      return "Nothing was run, as the last run was of only a part of this statement. Run again for all of it.";
    if (statement?.isDoubtful)
      return "Nothing was run, as this statement may be inside a block that has an error above it. Select it to run it alone.";
    const range = isWhole ? [0, text.length] : isSelected ? [from, to] : statement;
    if (!range) return "Nothing was run, as there is no statement at the cursor.";
    return text.slice(range[0], range[1]).trim() ? range : "There is nothing to run.";
  }
  function failure(error, text, start, script) {
    const span = error.span ?? error.reached?.span;
    if (!span) return problem(error);
    const [from, to] = inUnits(script, [span.start, span.end]).map((offset) => start + offset);
    if (editor.text() === text) editor.markError({ from, to, message: error.message });
    const line = text.slice(0, from).split("\n").length;
    return problem(`${error.message}\nLine ${line}: ${text.split("\n")[line - 1].slice(0, MOST_QUOTED_CHARACTERS)}`);
  }
  async function runRange(text, [from, to]) {
    const script = text.slice(from, to);
    const onSilence = () => notify("The server does not answer. The statement may still be running.");
    session.store("running", "true");
    editor.markError(null);
    output.setAttribute("aria-busy", "true");
    const { results = [], error } = await work
      .run((watch) => session.script(script, { ...watch, onSilence }))
      .catch((error) => ({ error }));
    fill(
      output,
      results.map((data) => result(session, data)),
      error && failure(error, text, from, script),
    );
    session.store("running", "");
    output.removeAttribute("aria-busy");
    dispatchEvent(new Event("session-changed"));
  }
  async function run(isWhole) {
    if (isRunning) return;
    isRunning = true;
    const text = editor.text();
    const range = await chosen(text, isWhole).catch((error) => `Nothing was run. ${error.message}`);
    for (const trigger of triggers) trigger.ariaDisabled = "true";
    if (typeof range === "string") notify(range);
    else await runRange(text, range);
    for (const trigger of triggers) trigger.ariaDisabled = "false";
    isRunning = false;
  }

  if (sessionStorage.getItem("running")) {
    const history = element("a", { href: address("queries") }, "Queries");
    notify(
      "A script was running when this page was reloaded, and has gone on. See ",
      history,
      " for its outcome before you run it again.",
    );
  }
  return {
    nodes: [heading("Worksheet", work.node, triggers), element("div.editor.card", editor.node), output],
    editor,
  };
}

/** A button that adds `statement` to the sheet and selects it. A link cannot do that, so none can suggest SQL. */
export function openInWorksheet(label, session, statement) {
  return button(label, () => {
    const { editor } = sheetOf(session);
    const text = editor.text().trim();
    editor.append(text ? `${text.endsWith(";") ? "" : "\n;"}\n\n${statement};` : `${statement};`);
    editor.select(editor.text().length - statement.length - 1, editor.text().length);
    location.hash = "worksheet";
  });
}

const sheetOf = (session) => sheets.get(session) ?? sheets.set(session, sheet(session)).get(session);

export function worksheet({ own }) {
  const { nodes, editor } = sheetOf(own);
  queueMicrotask(editor.focus);
  return nodes;
}
