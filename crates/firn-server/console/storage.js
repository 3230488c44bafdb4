// The size of all tables over time, and what upkeep has saved.

import { badge, card, count, element, empty, figures, grid, heading, live, moment, size, words } from "./view.js";

const CHART = { width: 900, height: 200, left: 64, top: 12, bottom: 176 };
const HOUR_MS = 3600e3;

function chart(samples) {
  const [start, end] = [samples[0].time, Math.max(Date.now(), samples.at(-1).time + HOUR_MS)];
  const most = Math.max(...samples.map((sample) => sample.bytes), 1);
  const x = (time) => CHART.left + ((time - start) / (end - start)) * (CHART.width - CHART.left);
  const y = (bytes) => CHART.bottom - (bytes / most) * (CHART.bottom - CHART.top);
  const steps = samples.map(({ time, bytes }) => `H${x(time)}V${y(bytes)}`).join("");
  const level = (bytes) => [
    element("line", { x1: CHART.left, x2: CHART.width, y1: y(bytes), y2: y(bytes) }),
    element("text", { x: CHART.left - 8, y: y(bytes) + 4, "text-anchor": "end" }, size(bytes)),
  ];
  const date = (time, anchor) =>
    element(
      "text",
      { x: x(time), y: CHART.height - 4, "text-anchor": anchor },
      new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    );
  const label = `From ${size(samples[0].bytes)} to ${size(samples.at(-1).bytes)}, and at most ${size(most)}`;
  return element(
    "svg.area",
    { viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": label },
    [0, Math.round(most / 2), most].map(level),
    element("path", { d: `M${CHART.left} ${CHART.bottom}${steps}H${CHART.width}V${CHART.bottom}Z` }),
    date(start, "start"),
    date(end, "end"),
  );
}

const saved = (bytes) => (bytes < 0 ? `−${size(-bytes)}` : size(bytes));

function draw([samples, savings, failures]) {
  if (!samples.length) return empty("No table has rows yet");
  const sum = (key) => savings.reduce((total, table) => total + table[key], 0);
  const columns = [
    ["Table", (table) => table.table_name],
    ["Files joined away", (table) => count(table.files), "numeric"],
    ["Saved by joining and packing", (table) => saved(table.packed), "numeric"],
    ["Old versions deleted", (table) => size(table.freed), "numeric"],
    ["Last job", (table) => moment(table.last)],
  ];
  const failed = [
    ["Table", (job) => job.table_name],
    ["Job", (job) => [words(job.action), " ", badge(job.state)]],
    ["Time", (job) => moment(job.start_time)],
    ["Error", (job) => job.error_message, "wraps"],
  ];
  return [
    card(
      "The size of the tables' current rows",
      figures(
        ["Now", size(samples.at(-1).bytes)],
        ["Saved by upkeep's joining and packing", saved(sum("packed"))],
        ["Old versions that upkeep deleted", size(sum("freed"))],
      ),
      chart(samples),
    ),
    failures.length > 0 && card("Upkeep that is failing", grid(failed, failures)),
    savings.length > 0 && card("What upkeep has done", grid(columns, savings)),
  ];
}

export function storage({ pages }) {
  const place = element("div.stack");
  live(place, () => Promise.all(["sizes", "savings", "upkeepFailures"].map((name) => pages.poll(name))), draw, 5000);
  return [heading("Storage"), place];
}
