// Each pipe's state and backlog.

import { identifier, pathOf } from "./session.js";
import {
  action,
  badge,
  card,
  count,
  counted,
  element,
  empty,
  figures,
  fullName,
  heading,
  live,
  moment,
} from "./view.js";

const MOST_SAMPLES = 60;

function sparkline(samples) {
  const most = Math.max(...samples, 1);
  const points = samples.map((files, at) => `${(at + MOST_SAMPLES - samples.length) * 4} ${39 - (files / most) * 36}`);
  const frame = {
    viewBox: `0 0 ${(MOST_SAMPLES - 1) * 4} 40`,
    role: "img",
    "aria-label": "The backlog while this page has been open",
  };
  return element(
    "svg.sparkline",
    frame,
    element("line", { x2: "100%", y1: 39, y2: 39 }),
    element("path", { d: `M${points.join("L")}` }),
  );
}

/** Each pipe with its status, and its files that have failed. */
export async function pipeStates(session) {
  const found = await session.poll("pipes");
  const failures = found.length ? await session.poll("pipeFailures") : [];
  return Promise.all(
    found.map(async (pipe) => {
      const path = pathOf(pipe);
      const name = identifier(...path);
      // A role may see a pipe and have no MONITOR on it.
      const status = await session.poll("pipeStatus", name).then(
        ([{ status }]) => JSON.parse(status),
        (error) => ({ executionState: "UNKNOWN", error: error.message }),
      );
      const failed = failures.find(
        (own) => identifier(own.pipe_catalog_name, own.pipe_schema_name, own.pipe_name) === name,
      );
      return { ...pipe, path, ...status, failed };
    }),
  );
}

export function pipes({ pages, work }) {
  const [place, trouble, backlogs] = [element("div.stack"), element("div"), new Map()];

  async function read() {
    return (await pipeStates(pages)).map((pipe) => {
      const [name, waiting] = [identifier(...pipe.path), pipe.pendingFileCount ?? 0];
      backlogs.set(name, [...(backlogs.get(name) ?? Array(MOST_SAMPLES).fill(waiting)), waiting].slice(-MOST_SAMPLES));
      return { ...pipe, samples: backlogs.get(name) };
    });
  }

  function draw(pipe) {
    const [isPaused, time] = [pipe.executionState === "PAUSED", (text) => (text ? moment(Date.parse(text)) : "–")];
    const alter = (label, change) =>
      action(label, trouble, () => work.perform(`alter pipe ${identifier(...pipe.path)} ${change}`).then(update));
    return card(
      null,
      element(
        "div.tools",
        element("h2", fullName(...pipe.path)),
        badge(pipe.executionState),
        pipe.failed && badge("Has errors"),
        element("span.muted", pipe.auto_ingest ? "Finds its files" : "Is sent its files"),
        element("span.spacer"),
        alter("Refresh", "refresh"),
        alter(isPaused ? "Resume" : "Pause", `set pipe_execution_paused = ${!isPaused}`),
      ),
      pipe.error && element("pre.problem", pipe.error),
      pipe.failed &&
        element(
          "pre.problem",
          `${counted(pipe.failed.files, "file")} had errors. The latest is ${pipe.failed.file}: ${pipe.failed.error}`,
        ),
      element(
        "div.tools",
        figures(
          ["Files waiting", count(pipe.pendingFileCount)],
          ["Waiting since", time(pipe.oldestFileTimestamp)],
          ["Last load", time(pipe.lastIngestedTimestamp)],
        ),
        element("span.spacer"),
        sparkline(pipe.samples),
      ),
      pipe.lastIngestedFilePath && element("p.muted", "Last file: ", pipe.lastIngestedFilePath),
      element("pre.code", pipe.definition),
    );
  }

  const none = () =>
    empty("There are no pipes", element("code", "create pipe arrivals auto_ingest = true as copy into t from @s"));
  const update = live(place, read, (found) => (found.length ? found.map(draw) : none()), 2000);
  return [heading("Pipes"), trouble, place];
}
