// Tables, with their size, their order and what OPTIMIZE would save.

import { identifier, pathOf } from "./session.js";
import {
  action,
  card,
  count,
  element,
  empty,
  figures,
  fill,
  filter,
  fullName,
  grid,
  heading,
  live,
  size,
} from "./view.js";
import { longWork } from "./work.js";
import { openInWorksheet } from "./worksheet.js";

/** For each login, the cells that have a forecast or work under way, so that they outlast a change of page. */
const cells = new WeakMap();

/** A forecast compresses a sample several times over, so it is made only when asked for. */
function saving(session, table, onOptimized) {
  const [name, cell, trouble, work] = [identifier(...pathOf(table)), element("div.tools"), element("div"), longWork()];
  const attempt = (label, statement, done) =>
    action(label, trouble, async () => {
      const before = [...cell.childNodes];
      cells.get(session).set(name, whole);
      fill(cell, work.node);
      await work
        .run((watch) => session.perform(statement, watch))
        .then(done, (error) => {
          fill(cell, before);
          throw error;
        });
    });
  function forecast({ rowtype, rowset: [row] }) {
    const guess = Object.fromEntries(rowtype.map((column, at) => [column.name.toLowerCase(), row[at]]));
    const saved = guess.bytes_before - guess.bytes_after;
    if (saved <= 0) return fill(cell, element("span.muted", "Nothing"), estimate());
    const title = guess.order && `By sorting on ${guess.order}`;
    return fill(
      cell,
      element("strong.saving", { title }, `${size(saved)} (${Math.round((100 * saved) / guess.bytes_before)}%)`),
      attempt("Optimize", `optimize table ${name}`, () => {
        fill(cell, estimate());
        return onOptimized();
      }),
    );
  }
  const estimate = () => attempt("Estimate", `optimize table ${name} dry run`, forecast);
  const whole = element("div", fill(cell, estimate()), trouble);
  return whole;
}

export function tables({ own, pages, upkeep }) {
  const place = element("div.stack");
  if (!cells.has(upkeep)) cells.set(upkeep, new Map());
  const cellOf = (table) =>
    cells.get(upkeep).get(identifier(...pathOf(table))) ?? (table.rows > 0 && saving(upkeep, table, () => update()));

  function draw(found) {
    if (!found.length) return empty("There are no tables", "Upload a file, and firn makes one for it.");
    const sum = (key) => found.reduce((total, table) => total + table[key], 0);
    const largest = found.reduce((most, table) => Math.max(most, table.bytes), 1);
    return [
      card(null, figures(["Tables", count(found.length)], ["Rows", count(sum("rows"))], ["Size", size(sum("bytes"))])),
      card(
        null,
        grid(
          [
            ["Table", (table) => fullName(...pathOf(table))],
            ["Rows", (table) => count(table.rows), "numeric"],
            [
              "Size",
              (table) => [size(table.bytes), element("meter", { value: table.bytes ?? 0, max: largest })],
              "numeric",
            ],
            ["Order", (table) => table.cluster_by || table.sorted_by || element("span.muted", "As loaded"), "wraps"],
            ["OPTIMIZE would save", cellOf],
            [
              "",
              (table) => openInWorksheet("Query", own, `select * from ${identifier(...pathOf(table))} limit 100`),
              "numeric",
            ],
          ],
          found.sort((a, b) => b.bytes - a.bytes),
        ),
      ),
    ];
  }

  const update = live(place, () => pages.poll("tables"), draw, 10_000);
  return [heading("Tables", filter(place)), place];
}
