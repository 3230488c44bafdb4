// The SQL worksheet.

import { result } from "./result.js";
import { address, button, duration, element, empty, fill, heading, problem } from "./view.js";

const MOST_QUOTED_CHARACTERS = 300;
const MOST_COLOURED_CHARACTERS = 100_000;
const KEYWORDS =
  `after all alter and as begin between by call case commit copy create declare delete desc describe distinct drop else end
  execute exists false file format from group having if in insert into is join left like limit list merge not null on optimize or order
  pipe procedure replace return rollback schema select set show stage stream table task then true union update use using values when
  where with`.split(/\s+/);
const TOKENS = new RegExp(
  String.raw`(?<comment>--.*|/\*[^]*?\*/)|(?<string>'(?:[^'\\]|\\[^])*'|\$\$[^]*?\$\$)|"[^"]*"|(?<stage>@[^\s;)]+)|` +
    String.raw`\b(?:(?<keyword>${KEYWORDS.join("|")})|(?<number>\d+(?:\.\d+)?))\b`,
  "gi",
);

/** One for each session, so that a statement goes on, and its result stays, while other pages are open. */
const sheets = new WeakMap();

function coloured(text) {
  const parts = [];
  let end = 0;
  for (const found of text.length > MOST_COLOURED_CHARACTERS ? [] : text.matchAll(TOKENS)) {
    const kind = Object.keys(found.groups).find((name) => found.groups[name]) ?? "";
    parts.push(text.slice(end, found.index), element(`span.${kind}`, found[0]));
    end = found.index + found[0].length;
  }
  return [parts, text.slice(end), "\n"];
}

function sheet(session) {
  const [backdrop, place, took] = [
    element("pre", { "aria-hidden": "true" }),
    element("span.muted"),
    element("span.muted"),
  ];
  const text = element("textarea", {
    "aria-label": "SQL",
    spellcheck: "false",
    placeholder: "select * from ...",
    oninput: edited,
    onkeydown,
    onscroll,
  });
  const output = element(
    "div.output",
    empty("Results appear here", "Ctrl+Enter runs the sheet, or the part that you have selected."),
  );
  const trigger = button("Run", () => (running ? running.abort() : run()), "primary");
  // `mended` is the text around the selection that ran last.
  let mended = JSON.parse(sessionStorage.getItem("mended"));
  let running;
  const notify = (...words) => fill(output, element("p.notice", words));

  function onscroll() {
    backdrop.scrollTo(text.scrollLeft, text.scrollTop);
  }
  function edited() {
    fill(backdrop, coloured(text.value));
    session.store("draft", text.value);
    onscroll();
  }
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !running && !event.repeat) run();
  }
  async function showPlace() {
    const { role, warehouse, database, schema, inTransaction } = await session
      .call("/console/session")
      .catch(() => ({}));
    fill(
      place,
      [role, warehouse, [database, schema].filter(Boolean).join(".")].filter(Boolean).join(" · "),
      " ",
      inTransaction && element("span.badge.warn", "Transaction open"),
    );
  }
  /** A selection stays as it is, and mending it does not widen the next run to the whole sheet. */
  function chosen() {
    const { selectionStart: from, selectionEnd: to, value } = text;
    if (from < to) return [from, to];
    if (!mended) return [0, value.length];
    const isKept = value.startsWith(mended.before) && value.endsWith(mended.after);
    const [start, end] = [mended.before.length, value.length - mended.after.length];
    // Part of a statement, such as a DELETE without its WHERE, runs only while it is plainly selected.
    const isWhole =
      /(^|;)$/.test(mended.before.trim()) &&
      (value.slice(start, end).trim().endsWith(";") || /^(;|$)/.test(mended.after.trim()));
    return isKept && isWhole && start <= from && from <= end ? [start, end] : null;
  }
  function remember(around) {
    mended = around;
    session.store("mended", JSON.stringify(around));
  }
  function failure(error, sheet, from, script) {
    const span = error.span ?? error.reached?.span;
    if (!span) return problem(error);
    // The server counts bytes.
    const offset = from + new TextDecoder().decode(new TextEncoder().encode(script).slice(0, span.start)).length;
    if (text.value === sheet && script === sheet) text.setSelectionRange(offset, offset);
    const line = sheet.slice(0, offset).split("\n").length;
    return problem(`${error.message}\nLine ${line}: ${sheet.split("\n")[line - 1].slice(0, MOST_QUOTED_CHARACTERS)}`);
  }
  async function run() {
    const [range, sheet, began] = [chosen(), text.value, performance.now()];
    if (!range) {
      remember(null);
      return notify(
        "Nothing was run, as the last run was of a selection. Select a part, or run again for the whole sheet.",
      );
    }
    const [from, to] = range;
    const script = sheet.slice(from, to);
    if (!script.trim()) return notify("There is nothing to run.");
    remember(script === sheet ? null : { before: sheet.slice(0, from), after: sheet.slice(to) });
    session.store("running", "true");
    if (script !== sheet) text.setSelectionRange(from, to);
    running = new AbortController();
    fill(trigger, "Cancel");
    output.setAttribute("aria-busy", "true");
    const ticking = setInterval(() => fill(took, duration(performance.now() - began)), 100);
    const onSilence = () => notify("The server does not answer. The statement may still be running.");
    const { results = [], error } = await session
      .script(script, running.signal, onSilence)
      .catch((error) => ({ error }));
    fill(output, results.map(result), error && failure(error, sheet, from, script));
    session.store("running", "");
    clearInterval(ticking);
    running = null;
    output.removeAttribute("aria-busy");
    fill(took, duration(performance.now() - began));
    fill(trigger, "Run");
    showPlace();
    text.focus();
  }

  if (sessionStorage.getItem("running")) {
    const history = element("a", { href: address("queries") }, "Queries");
    notify(
      "A script was running when this page was reloaded, and has gone on. See ",
      history,
      " for its outcome before you run it again.",
    );
  }
  text.value = sessionStorage.getItem("draft") ?? "";
  edited();
  showPlace();
  return {
    nodes: [heading("Worksheet", place, took, trigger), element("div.editor.card", backdrop, text), output],
    text,
    edited,
  };
}

/** A button that adds `statement` to the sheet and selects it. A link cannot do that, so none can suggest SQL. */
export function openInWorksheet(label, session, statement) {
  return button(label, () => {
    const { text, edited } = sheetOf(session);
    text.value = `${text.value.trimEnd()}\n\n${statement};`.trimStart();
    text.setSelectionRange(text.value.length - statement.length - 1, text.value.length);
    edited();
    location.hash = "worksheet";
  });
}

const sheetOf = (session) => sheets.get(session) ?? sheets.set(session, sheet(session)).get(session);

export function worksheet({ own }) {
  const { nodes, text } = sheetOf(own);
  queueMicrotask(() => text.focus());
  return nodes;
}
