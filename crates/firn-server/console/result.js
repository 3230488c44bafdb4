// A statement's result, on the page and as a file.

import { allRows } from "./session.js";
import { action, count, counted, element, grid, problem } from "./view.js";

const MOST_ROWS = 1000;
const MOST_CELL_CHARACTERS = 2000;
/** The file is put together in the browser's memory. */
const MOST_SAVED_CELLS = 10_000_000;

/** Seconds since 1970, with nine decimals, as a time on a clock that is `minutesEast` of UTC. */
function clock(text, minutesEast = 0) {
  const nanos = BigInt(text.replace(".", ""));
  const fraction = ((nanos % 10n ** 9n) + 10n ** 9n) % 10n ** 9n;
  const whole = new Date(Number((nanos - fraction) / 10n ** 6n) + minutesEast * 60e3)
    .toISOString()
    .slice(0, -5)
    .replace("T", " ");
  return whole + `.${String(fraction).padStart(9, "0")}`.replace(/\.?0*$/, "");
}

function zoned(text) {
  const [seconds, biased = 1440] = text.split(" ");
  const [east, pad] = [biased - 1440, (number) => String(Math.floor(number)).padStart(2, "0")];
  return `${clock(seconds, east)} ${east < 0 ? "-" : "+"}${pad(Math.abs(east) / 60)}:${pad(Math.abs(east) % 60)}`;
}

const SPELLINGS = {
  boolean: (text) => String(text === "1"),
  date: (days) => new Date(days * 86400e3).toISOString().split("T")[0],
  time: (text) => clock(text).split(" ")[1],
  timestamp_ntz: clock,
  timestamp_ltz: zoned,
  timestamp_tz: zoned,
};

function cell(type, text) {
  if (text === null) return element("span.null", "NULL");
  return (
    SPELLINGS[type]?.(text) ?? (text.length > MOST_CELL_CHARACTERS ? `${text.slice(0, MOST_CELL_CHARACTERS)}…` : text)
  );
}

/** NULL is an empty field. Text that a spreadsheet would take for a formula gets an apostrophe in front. */
function field(type, text) {
  if (text === null) return "";
  if (type === "fixed" || type === "real" || SPELLINGS[type]) return SPELLINGS[type]?.(text) ?? text;
  return `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
}

function offer(blob, download) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download }).click();
  URL.revokeObjectURL(href);
}

async function save(data) {
  if (data.total * data.rowtype.length > MOST_SAVED_CELLS)
    throw new Error(`A CSV download holds at most ${count(MOST_SAVED_CELLS)} values. Save it as Parquet.`);
  const header = data.rowtype.map(({ name }) => field("text", name));
  const rows = (await allRows(data)).map((row) => data.rowtype.map(({ type }, at) => field(type, row[at])));
  const lines = [header, ...rows].map((row) => `${row.join(",")}\n`);
  offer(new Blob(lines, { type: "text/csv" }), "result.csv");
}

export function rowsOf({ rowtype, rowset }) {
  const column = ({ name, type }, at) => [
    [name, element("small", type === "fixed" ? "number" : type)],
    (row) => cell(type, row[at]),
    type === "fixed" || type === "real" ? "numeric" : "value",
  ];
  return grid(rowtype.map(column), rowset.slice(0, MOST_ROWS));
}

export function result(session, data) {
  const { command, rowset, total, isStatus, firnWarnings, queryId } = data;
  if (command) return problem("PUT and GET move files on a client's disk. Use the Upload page, a driver or firn sql.");
  const warnings = firnWarnings.map((warning) => element("p.notice", warning));
  if (isStatus) return [element("p.status", rowset[0][0]), warnings];
  const shown = Math.min(rowset.length, MOST_ROWS);
  const tally = shown < total ? `The first ${count(shown)} of ${counted(total, "row")}` : counted(total, "row");
  const trouble = element("div");
  const footer = element(
    "footer.tools",
    element("span.spacer", tally),
    // The addresses of its chunks may have expired.
    action("Save as CSV", trouble, async () => save(await session.call(`/queries/${queryId}/result`))),
    action("Save as Parquet", trouble, async () =>
      offer(await session.download(`/console/results/${queryId}`), "result.parquet"),
    ),
  );
  return element("section.card.result", rowsOf(data), footer, trouble, warnings);
}
