// The load history, and one load with its files, its rejected rows and its threads.

import { identifier, literal } from "./session.js";
import {
  address,
  badge,
  card,
  count,
  counted,
  duration,
  element,
  empty,
  figures,
  fill,
  fullName,
  grid,
  heading,
  moment,
  problem,
  searchable,
  size,
  words,
} from "./view.js";

const PARTS = ["reading", "converting", "writing"];

function history(rows) {
  if (!rows.length)
    return empty(
      "Nothing has been loaded yet",
      "Run COPY INTO in the worksheet, or ",
      element("a", { href: address("upload") }, "upload a file"),
      ".",
    );
  const link = (load) =>
    element(
      "a",
      { href: address("loads", load.database, load.schema, load.table, load.query_id ?? "") },
      load.first_file || "Files of a stage",
      load.files > 1 && element("small", ` and ${count(load.files - 1)} more`),
    );
  return card(
    null,
    grid(
      [
        ["Time", (load) => moment(load.loaded)],
        ["Files", link, "wraps"],
        ["Table", (load) => fullName(load.database, load.schema, load.table)],
        ["By", (load) => load.pipe ?? "COPY"],
        ["Status", (load) => badge(load.worst === load.best ? load.best : "Partially loaded")],
        ["Size", (load) => size(load.bytes || null), "numeric"],
        ["Rows", (load) => count(load.rows), "numeric"],
        [
          "Errors",
          (load) => load.errors > 0 && element("span.errors", { title: load.error }, count(load.errors)),
          "numeric",
        ],
      ],
      rows,
    ),
  );
}

/** A lane for each thread. A unit's bar is divided by the time that each part took, which in truth are interleaved. */
function timeline(stints) {
  const [left, width, lane] = [70, 900, 30];
  const [end, threads] = ["end_ms", "thread"].map((key) =>
    stints.reduce((most, stint) => Math.max(most, stint[key]), 0),
  );
  const x = (ms) => left + (ms / end) * width;
  const magnitude = 10 ** Math.floor(Math.log10(end / 4));
  const step = magnitude * [1, 2, 5, 10].find((factor) => end / (magnitude * factor) <= 8);
  const ticks = Array.from({ length: Math.floor(end / step) + 1 }, (_, at) => [
    element("line", { x1: x(at * step), x2: x(at * step), y1: 0, y2: threads * lane + 4 }),
    element("text", { x: x(at * step), y: threads * lane + 20, "text-anchor": "middle" }, duration(at * step)),
  ]);
  const bar = (stint) => {
    const [times, length] = [
      PARTS.map((part) => stint[`${part}_ms`]),
      Math.max(x(stint.end_ms) - x(stint.start_ms) - 0.5, 1),
    ];
    const scale = length / (times.reduce((sum, time) => sum + time) || 1);
    const from = (at) => x(stint.start_ms) + scale * times.slice(0, at).reduce((sum, time) => sum + time, 0);
    const piece = (part, at) =>
      element(`rect.${part}`, {
        x: from(at),
        width: times[at] * scale,
        y: (stint.thread - 1) * lane + 4,
        height: lane - 8,
      });
    return element(
      "g",
      element("title", PARTS.map((part, at) => `${words(part)} ${duration(times[at])}`).join(", ")),
      PARTS.map(piece),
    );
  };
  const labels = Array.from({ length: threads }, (_, at) =>
    element("text", { x: 0, y: at * lane + 19 }, `Thread ${at + 1}`),
  );
  const frame = {
    viewBox: `0 0 ${left + width + 30} ${threads * lane + 26}`,
    role: "img",
    "aria-label": `The work of ${counted(threads, "thread")}`,
  };
  return [
    element("svg.timeline", frame, ticks, labels, stints.map(bar)),
    element(
      "p.legend",
      PARTS.map((part) => element(`span.${part}`, words(part))),
    ),
  ];
}

async function detail(session, database, schema, table, id) {
  const name = literal(identifier(database, schema, table));
  const files = await session.rows(`
    select * from table(information_schema.copy_history(table_name => ${name}, start_time => '1970-01-01'::timestamp_ltz))
    where coalesce(query_id, '') = ${literal(id)} order by error_count desc, file_name`);
  if (!files.length) return empty("There is no such load");
  const sum = (key) => files.reduce((total, file) => total + file[key], 0);
  const wasAborted = sum("row_parsed") === 0;
  const hasRejected = Boolean(id) && sum("error_count") > 0 && !wasAborted;
  const rejected = (text, limit) =>
    session.rows(
      `select * from table(validate(${name}, job_id => ${literal(id)}))
    where contains(upper(array_to_string([file, error, rejected_record], ' ')), upper(?)) order by file, line limit ${limit}`,
      [text],
    );
  const matching = async (text, limit) =>
    files
      .filter((file) =>
        `${file.file_name} ${file.status} ${file.first_error_message ?? ""}`.toUpperCase().includes(text.toUpperCase()),
      )
      .slice(0, limit);
  const stints = await session
    .rows(`select * from table(information_schema.load_timeline(${literal(id)}))`)
    .catch(() => []);
  const listed = (title, read, columns) => {
    const { field, place } = searchable(read, (rows) => grid(columns, rows));
    return card(title, element("div.tools", field), place);
  };
  return [
    card(
      null,
      figures(
        ["Files", count(files.length)],
        ["Size", size(sum("file_size") || null)],
        ["Rows loaded", count(sum("row_count"))],
        ["Errors", count(sum("error_count"))],
        ["Ended", moment(files[0]?.last_load_time)],
      ),
    ),
    card(
      "Threads",
      stints.length
        ? timeline(stints)
        : element(
            "p.muted",
            "There is no timeline. It is kept with the statement's history, for its own user and the admin.",
          ),
    ),
    hasRejected &&
      listed("Rejected rows", rejected, [
        ["File", (row) => element("span", { title: row.file }, row.file.split("/").at(-1)), "wraps"],
        ["Line", (row) => count(row.line), "numeric"],
        ["Column", (row) => row.column_name?.replace(/^.*\["(.*)":\d+\]$/s, "$1")],
        ["Error", (row) => row.error, "wraps"],
        ["Record", (row) => row.rejected_record?.trimEnd(), "value"],
      ]),
    listed("Files", matching, [
      ["File", (file) => element("span", { title: file.stage_location }, file.file_name), "wraps"],
      ["Status", (file) => badge(file.status)],
      ["Size", (file) => size(file.file_size || null), "numeric"],
      ["Rows", (file) => count(file.row_count), "numeric"],
      ["First error", (file) => file.first_error_message, "wraps"],
    ]),
  ];
}

export function loads({ pages }, ...load) {
  if (load.length === 4) {
    const place = element("div.stack");
    detail(pages, ...load)
      .catch(problem)
      .then((content) => fill(place, content));
    return [heading(["Load into ", fullName(...load.slice(0, 3))], element("code.muted", load[3])), place];
  }
  const { field, place } = searchable((text, limit) => pages.poll("loads", text, limit), history, 5000);
  return [heading("Loads", field), place];
}
