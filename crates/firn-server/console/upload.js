// Sends files to the user's stage, and has them loaded as `firn load` would.

import { identifier } from "./session.js";
import { action, address, card, count, counted, element, figures, fill, grid, heading, size } from "./view.js";
import { openInWorksheet } from "./worksheet.js";

const FOLDER = "uploads/";

/** `fetch` does not report an upload's progress. */
function put(file, token, onProgress) {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.open("PUT", `/stages/files/${encodeURIComponent(file.name)}`);
    request.setRequestHeader("Authorization", `Bearer ${token}`);
    request.upload.onprogress = ({ loaded }) => onProgress(loaded);
    request.onloadend = () =>
      request.status === 200
        ? resolve(null)
        : reject(new Error(request.response?.message ?? `'${file.name}' could not be sent.`));
    request.send(file);
  });
}

function tableFor(fileName) {
  const stem = fileName.split(".")[0].replace(/\W+/g, "_").replace(/^_|_$/g, "").toUpperCase();
  return /^[A-Z]/.test(stem) ? stem : identifier(stem || "UPLOAD");
}

function report(session, { table, hasTable, isNew, columns, files, notes }) {
  const rows = files.reduce((sum, file) => sum + file.rows, 0);
  const skipped = files
    .filter((file) => file.skipped)
    .map((file) => element("p.notice", `${file.name}: ${file.skipped}`));
  if (!hasTable)
    return card(
      "There was nothing to load, so no table was made",
      notes.map((note) => element("p.muted", note)),
      skipped,
    );
  return card(
    `Loaded ${counted(rows, "row")} into ${isNew ? "the new table " : ""}${table}`,
    figures(["Files", count(files.length)], ["Rows", count(rows)], ["New columns", count(columns.length)]),
    notes.map((note) => element("p.muted", note)),
    skipped,
    columns.length > 0 &&
      grid(
        [
          ["Column", (column) => column.name],
          ["Type", (column) => column.type, "value"],
        ],
        columns,
      ),
    element(
      "div.tools",
      openInWorksheet("Query it", session, `select * from ${table} limit 100`),
      element("a", { href: address("loads") }, "Load history"),
    ),
  );
}

/** One for each login, so that an upload goes on, and its outcome stays, while other pages are open. */
const forms = new WeakMap();

export const upload = (sessions) =>
  forms.get(sessions.work) ?? forms.set(sessions.work, form(sessions)).get(sessions.work);

/** The files go where the worksheet stands, with its role, but never into its transaction. */
async function standWith(own, work) {
  const { role, warehouse, database, schema } = await own.call("/console/session");
  for (const [kind, ...name] of [
    ["role", role],
    ["warehouse", warehouse],
    ["database", database],
    ["schema", database, schema],
  ]) {
    if (name.every(Boolean)) await work.perform(`use ${kind} ${identifier(...name)}`);
  }
}

function form({ own, work }) {
  const [chosen, outcome, bar] = [
    element("span.muted", "CSV, JSON, Parquet, Avro, ORC, XML or .xlsx, compressed, zipped or not"),
    element("div"),
    element("progress", { hidden: "" }),
  ];
  const table = element("input", { required: "", spellcheck: "false" });
  // A name that was typed is for one upload.
  let isTyped = false;
  table.addEventListener("input", () => (isTyped = true));
  const picker = element("input", {
    type: "file",
    multiple: "",
    onchange() {
      const files = [...picker.files];
      if (!files.length) return;
      fill(
        chosen,
        files.length === 1 ? files[0].name : counted(files.length, "file"),
        " · ",
        size(files.reduce((sum, file) => sum + file.size, 0)),
      );
      if (!isTyped) table.value = tableFor(files[0].name);
    },
  });

  async function load() {
    const [files, name] = [[...picker.files], table.value];
    if (!files.length || !name.trim()) throw new Error("Choose a file, and name its table.");
    let sent = 0;
    Object.assign(bar, { hidden: false, value: 0, max: files.reduce((sum, file) => sum + file.size, 1) });
    try {
      await standWith(own, work);
      for (const file of files) {
        const { stageInfo } = await work.perform(
          `put file://upload @~/${FOLDER} overwrite = true auto_compress = false`,
        );
        await put(file, stageInfo.creds.GCS_ACCESS_TOKEN, (bytes) => (bar.value = sent + bytes));
        sent += file.size;
      }
      bar.removeAttribute("value");
      fill(
        outcome,
        report(own, await work.call("/console/load", { files: files.map((file) => FOLDER + file.name), table: name })),
      );
      isTyped = false;
    } finally {
      bar.hidden = true;
    }
  }

  const drop = element("label.drop", picker, element("strong", "Drop files here, or choose them"), chosen);
  const help = element(
    "p.muted",
    "firn works out the format and the columns, and makes the table if it is new. All the files load, or none does.",
  );
  return [
    heading("Upload"),
    card(
      null,
      drop,
      element("div.tools", element("label", "Table", table), action("Load", outcome, load, "primary"), bar),
      help,
    ),
    outcome,
  ];
}
