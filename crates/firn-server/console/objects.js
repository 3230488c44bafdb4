// Databases, their schemas, and the tables, views and stages in those.

import { result } from "./result.js";
import { identifier, literal } from "./session.js";
import { action, address, card, count, element, empty, fill, filter, grid, heading, problem, size } from "./view.js";
import { longWork } from "./work.js";
import { openInWorksheet } from "./worksheet.js";

const PREVIEW_ROWS = 100;

const link =
  (...path) =>
  (found) =>
    element("a", { href: address("objects", ...path, found.name) }, found.name);
const listing = (title, columns, rows) =>
  rows.length > 0 && card(title, grid([...columns, ["Comment", (found) => found.comment, "wraps"]], rows));

async function account({ pages }) {
  return listing(
    "Databases",
    [
      ["Name", link()],
      ["Owner", (found) => found.owner],
    ],
    await pages.rows("show databases"),
  );
}

async function database({ pages }, name) {
  return listing(
    "Schemas",
    [
      ["Name", link(name)],
      ["Owner", (found) => found.owner],
    ],
    await pages.rows(`show schemas in database ${identifier(name)}`),
  );
}

async function schema({ pages }, ...path) {
  const [tables, views, stages] = await Promise.all(
    ["tables", "views", "stages"].map((kind) => pages.rows(`show ${kind} in schema ${identifier(...path)}`)),
  );
  if (!tables.length && !views.length && !stages.length) return empty("There are no tables, views or stages here");
  return [
    listing(
      "Tables",
      [
        ["Name", link(...path, "table")],
        ["Rows", (table) => count(table.rows), "numeric"],
        ["Size", (table) => size(table.bytes), "numeric"],
      ],
      tables,
    ),
    listing("Views", [["Name", link(...path, "view")]], views),
    listing(
      "Stages",
      [
        ["Name", link(...path, "stage")],
        ["URL", (stage) => stage.url, "wraps"],
      ],
      stages,
    ),
  ];
}

async function relation({ own, pages, work }, kind, name) {
  const [preview, reading, query] = [element("div"), longWork(), `select * from ${name} limit ${PREVIEW_ROWS}`];
  const columns = await pages.rows(`describe ${kind === "view" ? "view" : "table"} ${name}`);
  return [
    listing(
      "Columns",
      [
        ["Name", (column) => column.name],
        ["Type", (column) => column.type, "value"],
      ],
      columns,
    ),
    element(
      "div.tools",
      action("Preview", preview, async () =>
        fill(preview, result(work, await reading.run((watch) => work.perform(query, watch)))),
      ),
      openInWorksheet("Query", own, query),
      reading.node,
    ),
    preview,
  ];
}

async function stage({ work }, name) {
  const files = await work.rows(`list ${literal(`@${name}`)}`);
  if (!files.length) return empty("The stage has no files");
  return card(
    "Files",
    grid(
      [
        ["Name", (file) => file.name, "wraps"],
        ["Size", (file) => size(file.size), "numeric"],
        ["Changed", (file) => file.last_modified],
      ],
      files,
    ),
  );
}

function content(sessions, path) {
  if (path.length < 4) return [account, database, schema, schema][path.length](sessions, ...path.slice(0, 2));
  const [kind, name] = [path[2], identifier(path[0], path[1], path[3])];
  return kind === "stage" ? stage(sessions, name) : relation(sessions, kind, name);
}

export function objects(sessions, ...path) {
  const place = element("div.stack");
  content(sessions, path)
    .catch(problem)
    .then((nodes) => fill(place, nodes || empty("There is nothing here that your role may see")));
  const above = path
    .slice(0, Math.min(path.length - 1, 2))
    .map((name, at) => [" / ", element("a", { href: address("objects", ...path.slice(0, at + 1)) }, name)]);
  const title = path.length
    ? [element("a", { href: address("objects") }, "Objects"), above, " / ", path.at(-1)]
    : "Objects";
  return [heading(title, filter(place)), place];
}
