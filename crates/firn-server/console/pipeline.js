// One graph of where rows come from and go to: stages, pipes, tables, streams, tasks and dynamic tables.

import { graph } from "./graph.js";
import { resolve, usesOf } from "./lineage.js";
import { pipeStates } from "./pipes.js";
import { identifier, pathOf } from "./session.js";
import {
  address,
  badge,
  button,
  card,
  counted,
  duration,
  element,
  empty,
  facts,
  fullName,
  heading,
  live,
  moment,
  redraw,
  size,
  tone,
  words,
} from "./view.js";

const POLLS = ["stages", "tables", "views", "streams", "tasks", "dynamicTables", "procedures", "lastRuns"];
const UNIT_MS = { second: 1e3, minute: 60e3, hour: 3600e3, day: 86400e3 };
/** These are drawn even if nothing leads to or from them. */
const ACTIVE = ["pipe", "stream", "task", "dynamic table"];

/** Tables, views and streams share their names. */
const idOf = (kind, name) => `${["stage", "pipe", "task"].includes(kind) ? kind : "relation"} ${name}`;

function node(kind, row, more) {
  const path = pathOf(row);
  const link = address("objects", path[0], path[1], kind.replace("dynamic ", ""), path[2]);
  return { id: idOf(kind, identifier(...path)), kind, path, name: row.name, state: "IDLE", after: [], link, ...more };
}

function ofPipe(pipe) {
  const { executionState, pendingFileCount: waiting, oldestFileTimestamp: oldest, failed } = pipe;
  const lag = oldest && `${duration(Math.max(Date.now() - Date.parse(oldest), 0))} behind`;
  return node("pipe", pipe, {
    sql: pipe.definition,
    state: failed && executionState === "RUNNING" ? "HAS_FAILURES" : executionState,
    note: waiting > 0 && (lag || `${counted(waiting, "file")} waiting`),
    error:
      pipe.error ??
      (failed && `${counted(failed.files, "file")} had errors. The latest is ${failed.file}: ${failed.error}`),
    link: address("pipes"),
  });
}

function ofTask(task, runs) {
  const name = identifier(...pathOf(task));
  const run = runs.find((run) => identifier(...pathOf(run)) === name);
  const { Predecessors: before, FinalizedRootTask: root } = JSON.parse(task.task_relations);
  const state = run?.state.split("_AND_")[0] ?? "NOT_RUN";
  return node("task", task, {
    sql: `${task.condition ?? ""};${task.definition}`,
    definition: task.definition,
    state: task.state === "suspended" && tone(state) !== "bad" ? "SUSPENDED" : state,
    error: tone(state) === "bad" && run.error_message,
    time: run?.scheduled_time,
    after: [...before, root].filter(Boolean).map((other) => idOf("task", resolve(other, pathOf(task)))),
    link: before.length || root ? address("tasks") : address("tasks", ...pathOf(task)),
  });
}

function ofDynamicTable(table) {
  const [amount, unit] =
    table.target_lag
      ?.toLowerCase()
      .match(/(\d+) ?(second|minute|hour|day)/)
      ?.slice(1) ?? [];
  const lag = table.data_timestamp && Math.max(Date.now() - table.data_timestamp, 0);
  const isSuspended = table.scheduling_state === "SUSPENDED";
  const timely = lag > amount * UNIT_MS[unit] ? "LATE" : "UP_TO_DATE";
  return node("dynamic table", table, {
    sql: table.text,
    state: table.last_error ? "FAILED" : isSuspended && timely !== "LATE" ? "SUSPENDED" : timely,
    note: isSuspended
      ? "suspended"
      : lag != null && `lag ${lag < 120e3 ? `${Math.round(lag / 1000)} s` : duration(lag)}`,
    error: table.last_error,
    target: table.target_lag,
    time: table.data_timestamp,
  });
}

const ofStream = (stream) =>
  node("stream", stream, {
    state: stream.stale === "true" ? "STALE" : "IDLE",
    after: [idOf(stream.source_type.toLowerCase(), resolve(stream.table_name ?? "", pathOf(stream)))],
    link: null,
  });

/** Gives each node those that it reads, and puts it before those that it writes. It follows calls into procedures. */
function connect(nodes, procedures) {
  const byId = new Map(nodes.map((own) => [own.id, own]));
  function follow(own, sql, place, called) {
    for (const { name, isStage, how } of usesOf(sql ?? "", place)) {
      const other = byId.get(idOf(isStage ? "stage" : "table", name));
      if (how === "calls" && !called.has(name)) {
        called.add(name);
        for (const body of procedures.filter((row) => identifier(...pathOf(row)) === name))
          follow(own, body.definition, pathOf(body), called);
      } else if (other && other !== own && how === "reads") own.after.push(other.id);
      else if (other && other !== own && how === "writes") other.after.push(own.id);
    }
  }
  for (const own of nodes) follow(own, own.sql, own.path, new Set());
  for (const own of nodes) own.after = [...new Set(own.after)].filter((id) => byId.has(id) && id !== own.id);
  // A task that changes a table reads it too, which is no news.
  for (const own of nodes.filter((own) => own.kind === "task"))
    own.after = own.after.filter((id) => !byId.get(id).after.includes(own.id));
}

/** `starts`, and all that can be reached from them along the edges, or against them. */
function reach(nodes, starts, { down = false, up = false }) {
  const found = new Set(starts.map((own) => own.id));
  for (const id of found) {
    for (const own of nodes) {
      if (down && own.after.includes(id)) found.add(own.id);
      if (up && own.id === id) for (const other of own.after) found.add(other);
    }
  }
  return nodes.filter((own) => found.has(own.id));
}

async function read(session) {
  const [stages, tables, views, streams, tasks, dynamic, procedures, runs] = await Promise.all(
    POLLS.map((name) => session.poll(name)),
  );
  const all = [
    ...stages.map((stage) => node("stage", stage, { definition: stage.url })),
    ...(await pipeStates(session)).map(ofPipe),
    ...tables.map((table) => node("table", table, { note: table.bytes != null && size(table.bytes) })),
    ...views.map((view) => node("view", view, { sql: view.text })),
    ...streams.map(ofStream),
    ...tasks.map((task) => ofTask(task, runs)),
    ...dynamic.map(ofDynamicTable),
  ];
  // A dynamic table is listed among the tables too, and the later one stands.
  const nodes = [...new Map(all.map((own) => [own.id, own])).values()];
  connect(nodes, procedures);
  for (const pipe of nodes.filter((own) => own.kind === "pipe" && !nodes.some((other) => other.after.includes(own.id))))
    Object.assign(pipe, {
      state: "INCOMPLETE",
      error: pipe.error || "Its table does not exist, or your role may not see it.",
    });
  for (const own of nodes) {
    if (nodes.some((other) => other.path[2] === own.name && other.path[1] !== own.path[1]))
      own.name = own.path.slice(1).join(".");
  }
  const active = nodes.filter((own) => ACTIVE.includes(own.kind));
  return reach(nodes, reach(nodes, active, { down: true }), { up: true });
}

/** The parts that have no edge between them, those with failures first. */
function partsOf(nodes) {
  const [parts, seen] = [[], new Set()];
  for (const own of nodes.toSorted((a, b) => Number(isTroubled(b)) - Number(isTroubled(a)))) {
    if (seen.has(own)) continue;
    parts.push(reach(nodes, [own], { down: true, up: true }));
    for (const member of parts.at(-1)) seen.add(member);
  }
  return parts;
}

const isTroubled = (own) => tone(own.state) === "bad" || ["LATE", "INCOMPLETE"].includes(own.state);

function details(own) {
  const text = own.definition ?? own.sql;
  return card(
    [fullName(...own.path), " ", own.state !== "IDLE" && badge(own.state)],
    own.error && element("pre.problem", own.error),
    facts([
      ["Kind", words(own.kind)],
      ["Now", own.note],
      ["Target lag", own.target],
      [own.kind === "task" ? "Last run" : "Rows as of", own.time && moment(own.time)],
    ]),
    text && element("pre.code", text),
    own.link && element("a", { href: own.link }, "Open"),
  );
}

export function pipeline({ pages }) {
  const place = element("div.stack");
  const field = element("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", oninput: show });
  let [nodes, chosen] = [[], null];

  function show() {
    redraw(place, draw(nodes));
  }
  function choose(id, isFollowed = false) {
    chosen = id;
    if (isFollowed) field.value = nodes.find((own) => own.id === id).path.join(".");
    show();
    place.querySelector(".task[aria-pressed=true]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  function draw(found) {
    nodes = found;
    if (!nodes.length)
      return empty("There is no pipeline yet", "Pipes, streams, tasks and dynamic tables appear here.");
    const matches = nodes.filter((own) => own.path.join(".").toLowerCase().includes(field.value.toLowerCase()));
    const lines = new Set([...reach(nodes, matches, { down: true }), ...reach(nodes, matches, { up: true })]);
    const [troubled, own] = [nodes.filter(isTroubled), nodes.find((own) => own.id === chosen)];
    const captioned = (own) => ({
      ...own,
      caption: [words(own.kind).replace(" table", ""), own.note || (own.state !== "IDLE" && words(own.state))]
        .filter(Boolean)
        .join(" · "),
    });
    const parts = partsOf(nodes.filter((own) => lines.has(own)));
    return [
      troubled.length > 0 &&
        element(
          "div.tools.troubles",
          troubled.map((own) => button([own.name, " ", badge(own.state)], () => choose(own.id, true))),
        ),
      parts.length
        ? card(
            null,
            element(
              "div.graph",
              parts.map((part) => graph(part.map(captioned), chosen, choose)),
            ),
          )
        : empty("Nothing matches"),
      own && details(own),
    ];
  }
  live(place, () => read(pages), draw, 3000);
  return [heading("Pipeline", field), place];
}
