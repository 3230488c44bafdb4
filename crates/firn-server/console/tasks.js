// Task graphs, each drawn with the states of one of its runs.

import { graph as drawGraph } from "./graph.js";
import { identifier, pathOf } from "./session.js";
import {
  action,
  address,
  badge,
  button,
  card,
  counted,
  duration,
  element,
  empty,
  facts,
  filter,
  fullName,
  grid,
  heading,
  live,
  moment,
  redraw,
  tone,
  words,
} from "./view.js";

const MOST_RUNS = 40;

/** The last part of a name such as `DB.S."a.b"`. */
const ownName = (full) =>
  full.match(/"((?:[^"]|"")*)"$|[^.]*$/).reduce((plain, quoted) => quoted?.replaceAll('""', '"') ?? plain);
const took = (run) =>
  run?.completed_time != null && run.query_start_time != null && duration(run.completed_time - run.query_start_time);

async function allTasks(session) {
  return (await session.poll("tasks")).map((task) => {
    const { Predecessors: after, FinalizedRootTask: finalized } = JSON.parse(task.task_relations);
    return { ...task, after: after.map(ownName), finalizes: finalized && ownName(finalized) };
  });
}

/** A root and its descendants, each with its `depth` and after all its predecessors, and then its finalizer. */
function graphOf(root, all) {
  const others = all.filter(
    (task) => task.database_name === root.database_name && task.schema_name === root.schema_name,
  );
  const depths = new Map([[root.name, 0]]);
  for (const [name, depth] of depths) {
    for (const child of others.filter((task) => task.after.includes(name) && !(depths.get(task.name) > depth))) {
      depths.delete(child.name);
      depths.set(child.name, depth + 1);
    }
  }
  const last = Math.max(...depths.values()) + 1;
  const members = others.filter((task) => depths.has(task.name) || task.finalizes === root.name);
  return members.map((task) => ({ ...task, depth: depths.get(task.name) ?? last })).sort((a, b) => a.depth - b.depth);
}

/** The runs of a graph, newest first, each with the latest attempt of each task. */
async function runsOf(session, graph, limit) {
  const rows = await session.poll("runs", graph[0].id, limit);
  const groups = new Map();
  for (const row of rows.sort((a, b) => a.attempt_number - b.attempt_number)) {
    groups.set(row.graph_run_group_id, (groups.get(row.graph_run_group_id) ?? new Map()).set(row.name, row));
  }
  const runs = [...groups]
    .map(([id, latest]) => {
      const tasks = [...latest.values()];
      const state = ["EXECUTING", "FAILED", "CANCELLED", "SUCCEEDED", "SKIPPED"].find((state) =>
        tasks.some((task) => task.state.startsWith(state)),
      );
      const time = tasks[0].run_id;
      const lacksTasks = graph.some((task) => task.created_on <= time && !latest.has(task.name));
      return { id, tasks, state: state === "SUCCEEDED" && lacksTasks ? "INCOMPLETE" : (state ?? "SCHEDULED"), time };
    })
    .sort((a, b) => b.time - a.time);
  // The limit may have cut the oldest in two.
  return rows.length === limit && runs.length > 1 ? runs.slice(0, -1) : runs;
}

function drawing(tasks, runOf, chosen, choose) {
  const leaves = tasks.filter((task) => !task.finalizes && !tasks.some((other) => other.after.includes(task.name)));
  const node = (task) => {
    const run = runOf(task);
    const state = run?.state ?? (task.state === "suspended" ? "SUSPENDED" : "NOT_RUN");
    return {
      id: task.name,
      name: task.name,
      after: task.finalizes ? leaves.map((leaf) => leaf.name) : task.after,
      isDashed: Boolean(task.finalizes),
      state,
      caption: [words(state.split("_AND_")[0]), took(run)].filter(Boolean).join(" · "),
    };
  };
  return element("div.graph", drawGraph(tasks.map(node), chosen, choose));
}

function taskCard(task, run, switcher) {
  const known = [
    ["Started", run?.query_start_time && moment(run.query_start_time)],
    ["Took", took(run)],
    ["Attempt", run?.attempt_number > 1 && run.attempt_number],
    ["Warehouse", task.warehouse],
    ["When", task.condition],
    ["Returned", run?.return_value],
    ["Query", run?.query_id],
  ];
  return card(
    [task.name, " ", run && badge(run.state)],
    switcher && element("div.tools", switcher),
    run?.error_message && element("pre.problem", run.error_message),
    facts(known),
    element("pre.code", run?.query_text ?? task.definition),
  );
}

function graphPage({ pages: session, work }, path) {
  const [place, trouble, name] = [element("div.stack"), element("div"), identifier(...path)];
  const choice = { run: null, task: null };
  const perform = (label, statement, kind) =>
    action(
      label,
      trouble,
      async () => {
        await work.perform(statement);
        Object.assign(choice, { run: null, task: null });
        await update();
      },
      kind,
    );

  async function read() {
    const all = await allTasks(session);
    const root = all.find((task) => identifier(...pathOf(task)) === name);
    if (!root) throw new Error(`There is no task ${name}.`);
    const tasks = graphOf(root, all);
    return { tasks, runs: await runsOf(session, tasks, Math.min(tasks.length * MOST_RUNS, 5000)) };
  }
  function draw(data) {
    const [{ tasks, runs }, [root]] = [data, data.tasks];
    const choose = (change) => Object.assign(choice, change) && redraw(place, draw(data));
    const [past, next] = [
      runs.filter((run) => run.state !== "SCHEDULED"),
      runs.find((run) => run.state === "SCHEDULED"),
    ];
    const run = past.find((run) => run.id === choice.run) ?? past[0];
    const runOf = (task) => run?.tasks.find((own) => own.name === task.name);
    const task =
      tasks.find((task) => task.name === choice.task) ?? tasks.find((task) => runOf(task)?.error_message) ?? root;
    const mark = (own) => {
      const node = button("", () => choose({ run: own.id }), `mark.${tone(own.state)}`);
      return Object.assign(node, {
        title: `${words(own.state)}, ${new Date(own.time).toLocaleString()}`,
        ariaPressed: String(own === run),
      });
    };
    const switcher =
      root.state === "started"
        ? perform("Suspend", `alter task ${name} suspend`)
        : perform("Resume", `alter task ${name} resume`);
    const verb = task.state === "started" ? "suspend" : "resume";
    const own =
      task !== root && perform(`${words(verb)} this task`, `alter task ${identifier(...pathOf(task))} ${verb}`);
    const suspended = tasks.filter((task) => task !== root && task.state !== "started").map((task) => task.name);
    return [
      card(
        null,
        element(
          "div.tools",
          badge(root.state),
          element("span", root.schedule ?? root.condition ?? "No schedule"),
          next && element("span.muted", "Next at ", moment(next.time)),
          element("span.spacer"),
          run === past[0] && run?.state === "FAILED" && perform("Retry", `execute task ${name} retry last`),
          switcher,
          perform("Run now", `execute task ${name}`, "primary"),
        ),
        suspended.length > 0 &&
          element("p.notice", `Runs leave out the suspended tasks: ${suspended.join(", ")}. Choose one to resume it.`),
        run &&
          element(
            "div.tools",
            element("span.marks", past.slice(0, MOST_RUNS).reverse().map(mark)),
            element("span.muted", "Run of ", moment(run.time)),
          ),
        drawing(tasks, runOf, task.name, (name) => choose({ task: name })),
      ),
      taskCard(task, runOf(task), own),
    ];
  }
  const update = live(place, read, draw, 1000);
  return [heading(fullName(...path)), trouble, place];
}

async function roots(session) {
  const all = await allTasks(session);
  const found = [];
  for (const root of all.filter((task) => !task.after.length && !task.finalizes)) {
    const graph = graphOf(root, all);
    const runs = await runsOf(session, graph, Math.min(graph.length * 12, 5000));
    found.push({ ...root, tasks: graph.length, runs: runs.map(({ state, time }) => ({ state, time })) });
  }
  return found;
}

function list(found) {
  if (!found.length)
    return empty(
      "There are no tasks",
      element("code", "create task nightly schedule = 'USING CRON 0 2 * * * UTC' as copy into t from @s"),
    );
  const past = (root) => root.runs.filter((run) => run.state !== "SCHEDULED").slice(0, 10);
  return card(
    null,
    grid(
      [
        ["Graph", (root) => element("a", { href: address("tasks", ...pathOf(root)) }, fullName(...pathOf(root)))],
        ["Size", (root) => counted(root.tasks, "task")],
        ["State", (root) => badge(root.state)],
        ["Schedule", (root) => root.schedule ?? root.condition],
        [
          "Recent runs",
          (root) =>
            element(
              "span.marks",
              past(root)
                .reverse()
                .map((run) => element(`span.mark.${tone(run.state)}`, { title: words(run.state) })),
            ),
        ],
        ["Last", (root) => moment(past(root)[0]?.time)],
        ["Next", (root) => moment(root.runs.find((run) => run.state === "SCHEDULED")?.time)],
      ],
      found,
    ),
  );
}

export function tasks(sessions, ...path) {
  if (path.length === 3) return graphPage(sessions, path);
  const place = element("div");
  live(place, () => roots(sessions.pages), list, 5000);
  return [heading("Tasks", filter(place)), place];
}
