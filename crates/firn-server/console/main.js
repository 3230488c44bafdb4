// The login, the frame and the choice of page.

import { access } from "./access.js";
import { loads } from "./loads.js";
import { objects } from "./objects.js";
import { pipeline } from "./pipeline.js";
import { pipes } from "./pipes.js";
import { queries } from "./queries.js";
import { Session } from "./session.js";
import { storage } from "./storage.js";
import { tables } from "./tables.js";
import { tasks } from "./tasks.js";
import { transactions } from "./transactions.js";
import { upload } from "./upload.js";
import { address, button, element, facts, fill, problem, redraw, words } from "./view.js";
import { worksheet } from "./worksheet.js";

const PAGES = {
  worksheet,
  objects,
  upload,
  loads,
  pipeline,
  tasks,
  pipes,
  tables,
  storage,
  queries,
  transactions,
  access,
};
const ICONS = {
  worksheet: "M3 5l5 5-5 5M10 15h7",
  objects: "M4 3v12h5M4 8h5M11 6h6v4h-6zM11 13h6v4h-6z",
  queries: "M10 3a7 7 0 100 14 7 7 0 000-14zM10 6v4l3 2",
  access: "M10 3a3 3 0 100 6 3 3 0 000-6zM4 17a6 6 0 0112 0",
  upload: "M10 13V3M6 7l4-4 4 4M3 13v4h14v-4",
  loads: "M3 5h9M6 10h11M3 15h7",
  tasks: "M2 10h5l4-6h7M7 10l4 6h7M7 10h11",
  pipes: "M2 6h8a4 4 0 014 4v7M11 14l3 3 3-3",
  pipeline: "M2 4h5v4H2zM13 12h5v4h-5zM7 6h3v8h3",
  storage: "M3 3v14h14M6 13l3-4 3 2 5-6",
  transactions: "M5 9h10v8H5zM7 9V6a3 3 0 016 0v3",
  tables: "M3 4h14v12H3zM3 8h14M8 8v8",
};
// Nothing else may enter the worksheet's transaction or become its last query, and long work must not hold up the pages.
const PURPOSES = ["worksheet", "pages", "work", "uploads", "upkeep"];
/** The server aborts the transaction of a tab that falls silent. */
const LONGEST_BEAT_MS = 30_000;

const brand = () => element("div.brand", element("img", { src: "/console/icon.svg", alt: "" }), "firn");
const standing = element("section.standing", { "aria-label": "Session" });
let [sessions, beating] = [PURPOSES.map(Session.resume), 0];

function showLogin(reason) {
  const place = element("div", reason && problem(reason));
  const name = element("input", { name: "user", autocomplete: "username", required: "", autocapitalize: "none" });
  const password = element("input", {
    name: "password",
    type: "password",
    autocomplete: "current-password",
    required: "",
  });
  async function onsubmit(event) {
    event.preventDefault();
    sessionStorage.clear();
    try {
      const opened = [];
      for (const purpose of PURPOSES) opened.push(await Session.open(purpose, name.value, password.value));
      sessions = opened;
      beat();
      show();
    } catch (error) {
      fill(place, problem(error));
    }
  }
  const fields = [
    element("label", "User", name),
    element("label", "Password", password),
    element("button.primary", "Log in"),
  ];
  fill(document.body, element("form.login.card", { onsubmit }, brand(), fields, place));
  name.focus();
}

async function logOut(reason) {
  const open = sessions.filter(Boolean);
  if (!open.length) return;
  sessions = [null];
  const closing = open.map((session) => session.close());
  sessionStorage.clear();
  fill(document.body);
  fill(standing);
  await Promise.all(closing);
  showLogin(reason);
}

function partsOfAddress() {
  try {
    return location.hash.slice(1).split("/").map(decodeURIComponent);
  } catch {
    return [];
  }
}

function show() {
  if (!sessions.every(Boolean)) return showLogin();
  const [wanted, ...parts] = partsOfAddress();
  const page = Object.hasOwn(PAGES, wanted) ? wanted : "worksheet";
  const link = (name) => {
    const icon = element("svg", { viewBox: "0 0 20 20", "aria-hidden": "true" }, element("path", { d: ICONS[name] }));
    return element("a", { href: address(name), "aria-current": name === page && "page" }, icon, words(name));
  };
  const [own, pages, work, uploads, upkeep] = sessions;
  const main = element(`main.${page}`, { tabindex: -1 }, PAGES[page]({ own, pages, work, uploads, upkeep }, ...parts));
  const user = element(
    "footer",
    element("span", own.login.user),
    button("Log out", () => logOut()),
  );
  document.title = `${words(page)} · firn`;
  fill(document.body, element("nav", brand(), Object.keys(PAGES).map(link), standing, user), main);
  main.focus();
  if (!own.place) showStanding();
}

/** The worksheet's, on every page. */
async function showStanding() {
  const [own] = sessions;
  const place = await own?.locate().catch(() => null);
  if (!place || own.isClosed) return;
  const { role, warehouse, database, schema, inTransaction, isAborted } = place;
  const transaction = isAborted ? ["bad", "Transaction aborted"] : ["warn", "Transaction open"];
  redraw(
    standing,
    facts([
      ["Role", role],
      ["Warehouse", warehouse ?? "None"],
      ["Schema", [database, schema].filter(Boolean).join(".") || "None"],
    ]),
    inTransaction && element(`a.badge.${transaction[0]}`, { href: address("transactions") }, transaction[1]),
  );
}

/** It also keeps the sessions open for as long as the tab is. */
function beat() {
  for (const session of sessions) session?.beat().catch(() => {});
  // While a statement runs, each such question would wait and hold one of the browser's few connections.
  if (sessions[0]?.place?.inTransaction && !sessionStorage.getItem("running")) showStanding();
  const validity = sessions[0]?.login.validityInSeconds ?? Infinity;
  clearTimeout(beating);
  beating = setTimeout(beat, Math.min(validity * 250, LONGEST_BEAT_MS));
}

addEventListener("hashchange", show);
addEventListener("session-gone", () => logOut("The session has ended. Log in again."));
addEventListener("session-changed", showStanding);
show();
beat();
