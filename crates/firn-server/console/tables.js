// Tables, with their size, their order and what OPTIMIZE would save.

import { identifier } from "./session.js";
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
import { openInWorksheet } from "./worksheet.js";

const pathOf = (table) => [table.database_name, table.schema_name, table.name];

export function tables({ own, pages, work }) {
  const [place, trouble, forecasts] = [element("div.stack"), element("div"), new Map()];

  // A forecast compresses a sample several times over, so it is made only when asked for.
  function saving(table) {
    const [name, cell] = [identifier(...pathOf(table)), element("div.tools")];
    async function forecast() {
      forecasts.set(name, (await work.rows(`optimize table ${name} dry run`))[0]);
      show();
    }
    async function optimize() {
      await work.perform(`optimize table ${name}`);
      forecasts.delete(name);
      await update();
    }
    function show() {
      const guess = forecasts.get(name);
      if (!guess) return fill(cell, action("Estimate", trouble, forecast));
      const saved = guess.bytes_before - guess.bytes_after;
      if (saved <= 0) return fill(cell, element("span.muted", "Nothing"));
      const title = guess.order && `By sorting on ${guess.order}`;
      return fill(
        cell,
        element("strong.saving", { title }, `${size(saved)} (${Math.round((100 * saved) / table.bytes)}%)`),
        action("Optimize", trouble, optimize),
      );
    }
    return table.rows > 0 && show();
  }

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
            ["OPTIMIZE would save", saving],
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
  return [heading("Tables", filter(place)), trouble, place];
}
