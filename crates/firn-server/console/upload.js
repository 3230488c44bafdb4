// Sends files to the server, shows what `firn load` makes of them, and then has them loaded.

import { flagForm } from "./flags.js";
import { rowsOf } from "./result.js";
import { identifier, newId } from "./session.js";
import { address, button, card, counted, element, fill, grid, heading, problem, size } from "./view.js";
import { longWork } from "./work.js";
import { openInWorksheet } from "./worksheet.js";

function tableFor(fileName) {
  const stem = fileName.split(".")[0].replace(/\W+/g, "_").replace(/^_|_$/g, "").toUpperCase();
  return /^[A-Z]/.test(stem) ? stem : identifier(stem || "UPLOAD");
}

/** What was guessed, and what the user should know. */
function findings({ firnReport: { notes, files, columns, isNew }, firnWarnings }) {
  const skipped = files.filter((file) => file.skipped).map((file) => `${file.name}: ${file.skipped}`);
  const types = [
    [isNew ? "Column" : "New column", (column) => column.name],
    ["Type", (column) => column.type, "value"],
  ];
  return [
    [...firnWarnings, ...skipped].map((text) => element("p.notice", text)),
    notes.map((note) => element("p.muted", note)),
    columns.length > 0 && element("div.columns", grid(types, columns)),
  ];
}

function into({ table, isNew, files }) {
  const rows = files.reduce((sum, file) => sum + file.rows, 0);
  return `${counted(rows, "row")} into ${isNew ? "the new table " : ""}${table}`;
}

/** One for each login, so that an upload goes on, and its outcome stays, while other pages are open. */
const forms = new WeakMap();

export const upload = (sessions) =>
  forms.get(sessions.uploads) ?? forms.set(sessions.uploads, form(sessions)).get(sessions.uploads);

function form({ own, uploads: session }) {
  const prompt = "CSV, JSON, Parquet, Avro, ORC, XML or .xlsx, compressed, zipped or not";
  const [chosen, outcome, options, work] = [
    element("span.muted", prompt),
    element("div.stack", { tabindex: -1 }),
    element("div"),
    longWork(),
  ];
  const table = element("input", { required: "", spellcheck: "false" });
  const picker = element("input", { type: "file", multiple: "", onchange: choose });
  const flags = session.call("/console/flags").then(flagForm);
  flags.then(
    ({ node }) => fill(options, node),
    () => forms.delete(session),
  );
  // Each file, with the id under which the server has it once it is sent. A name that was typed is for one upload.
  let [files, isTyped] = [[], false];
  table.addEventListener("input", () => (isTyped = true));

  const controls = element(
    "fieldset.stack",
    { oninput: () => outcome.querySelector(".preview") && fill(outcome) },
    element("label.drop", picker, element("strong", "Drop files here, or choose them"), chosen),
    element(
      "div.tools",
      element("label", "Table", table),
      button("Preview", () => attempt(preview)),
    ),
    options,
  );

  async function attempt(task) {
    if (controls.disabled) return;
    controls.disabled = true;
    fill(outcome);
    try {
      fill(outcome, await work.run(task));
    } catch (error) {
      fill(outcome, problem(error));
    }
    controls.disabled = false;
    (await flags).pointAt(outcome.textContent.replace(/Loaded .*/s, ""));
    outcome.focus();
  }

  function choose() {
    if (!picker.files.length) return;
    // Options and a typed name are for the files that they were given for, or for a mended copy of those.
    if (files.length && files[0].file.name !== picker.files[0].name) {
      isTyped = false;
      flags.then((form) => form.reset());
    }
    files = [...picker.files].map((file) => ({ file, id: null }));
    // Otherwise the same file, once it is mended, would not count as a new choice.
    picker.value = "";
    const bytes = files.reduce((sum, { file }) => sum + file.size, 0);
    fill(chosen, files.length === 1 ? files[0].file.name : counted(files.length, "file"), " · ", size(bytes));
    if (!isTyped) table.value = tableFor(files[0].file.name);
    attempt((watch) => session.call("/console/discard", {}).then(() => preview(watch)));
  }

  async function send({ signal, onProgress }) {
    const waiting = files.filter(({ id }) => !id);
    const bytesTotal = waiting.reduce((sum, { file }) => sum + file.size, 0);
    let sent = 0;
    for (const own of waiting) {
      const id = newId();
      await session.put(`/console/files/${id}`, own.file, signal, (bytes) =>
        onProgress({ bytesDone: sent + bytes, bytesTotal }),
      );
      [own.id, sent] = [id, sent + own.file.size];
    }
  }

  /** It is noted in the tab, since it goes on in the server if the page is reloaded. */
  async function submit(request, { requestId = newId(), ...watch }) {
    session.store("upload", JSON.stringify({ request, requestId }));
    return session.submit("/console/load", request, { ...watch, requestId }).finally(() => session.store("upload", ""));
  }

  async function preview(watch) {
    if (!files.length || !table.value.trim()) throw new Error("Choose a file, and name its table.");
    await send(watch);
    await session.standWith(own);
    const request = {
      files: files.map(({ id, file }) => [id, file.name]),
      table: table.value,
      ...(await flags).read(),
    };
    const data = await submit({ ...request, isPreview: true }, watch);
    const report = data.firnReport;
    if (!report.hasPlan) return card("There is nothing to load", findings(data));
    // It loads what was shown, where that was shown, even if the worksheet has moved since.
    const confirm = () => attempt((watch) => load({ ...request, table: report.table, isPreview: false }, watch));
    return element(
      "section.card.preview",
      element("div.tools", element("h2.spacer", `Ready to load ${into(report)}`), button("Load", confirm, "primary")),
      findings(data),
      element("div.result", rowsOf(data)),
    );
  }

  async function load(request, watch) {
    const data = await submit(request, watch);
    [files, isTyped] = [[], false];
    fill(chosen, prompt);
    (await flags).reset();
    return card(
      `Loaded ${into(data.firnReport)}`,
      findings(data),
      element(
        "div.tools",
        openInWorksheet("Query it", own, `select * from ${data.firnReport.table} limit 100`),
        element("a", { href: address("loads") }, "Load history"),
      ),
    );
  }

  const { request, requestId } = JSON.parse(sessionStorage.getItem("upload") || "{}");
  if (request?.isPreview) session.call("/queries/v1/abort-request", { requestId }).catch(() => {});
  else if (request) attempt((watch) => load(request, { ...watch, requestId }));

  const help =
    "firn works out the format and the columns, and shows them before it loads. All the files load, or none does.";
  return [heading("Upload", work.node), card(null, controls, element("p.muted", help)), outcome];
}
