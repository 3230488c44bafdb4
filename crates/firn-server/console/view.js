// The parts that every page is made of. Strings only ever become text nodes and attribute values.

const PAGE_ROWS = 200;
const SVG_TAGS = new Set(["svg", "g", "rect", "path", "text", "title", "line", "circle"]);

/** `element("a.link.big", { href }, "text")`. The attributes may be left out, and so may any child that is false or null. */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

const FOCUSABLE = "a, button, input, [tabindex]";

/** `fill`, after which the keyboard's focus and the scrolling are where they were. */
export function redraw(place, ...children) {
  const all = (selector) => [...place.querySelectorAll(selector)];
  const keyOf = (node) => node.dataset.key ?? (node.closest("tr")?.cells[0].textContent ?? "") + node.textContent;
  const focused = all(FOCUSABLE).find((node) => node === document.activeElement);
  const peers = () => all(FOCUSABLE).filter((node) => keyOf(node) === keyOf(focused));
  const rank = focused && peers().indexOf(focused);
  const scrolls = all(".graph, .grid").map((node) => [node.scrollLeft, node.scrollTop]);
  fill(place, ...children);
  for (const [at, node] of all(".graph, .grid").entries()) node.scrollTo(...(scrolls[at] ?? [0, 0]));
  // Never another button, which Enter would then press.
  if (focused) (peers()[rank] ?? Object.assign(place, { tabIndex: -1 })).focus({ preventScroll: true });
}

export const count = (number) => number?.toLocaleString("en-US") ?? "";
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function size(bytes) {
  if (bytes == null) return "";
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  const value = bytes / 1000 ** power;
  return `${value.toFixed(power && value < 100 ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(ms) {
  if (ms < 1000) return `${ms.toFixed(ms < 10 && ms % 1 ? 1 : 0)} ms`;
  if (ms < 120e3) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 7200e3 ? `${Math.round(ms / 60e3)} min` : `${(ms / 3600e3).toFixed(1)} h`;
}

export function moment(ms) {
  if (ms == null) return "";
  const time = new Date(ms);
  const dateStyle = time.toDateString() === new Date().toDateString() ? undefined : "medium";
  return element(
    "time",
    { datetime: time.toISOString(), title: time.toString() },
    time.toLocaleString([], { dateStyle, timeStyle: "medium" }),
  );
}

const TONES = {
  bad: /FAIL|STALLED|STOPPED|STALE|ABORTED/,
  warn: /PARTIAL|PAUSED|CANCELLED|INCOMPLETE|ERRORS|WAITING|^LATE/,
  good: /SUCCE|LOADED|RUNNING|STARTED|UP_TO_DATE/,
  busy: /EXECUTING/,
};

export const tone = (state) =>
  Object.entries(TONES).find(([, pattern]) => pattern.test(state.toUpperCase()))?.[0] ?? "idle";
export const words = (state) => state[0].toUpperCase() + state.slice(1).toLowerCase().replaceAll("_", " ");
export const badge = (state) => element(`span.badge.${tone(state)}`, words(state));
export const problem = (error) => element("pre.problem", { role: "alert" }, error.message ?? error);
export const heading = (title, ...tools) => element("header", element("h1", title), tools);
export const card = (title, ...content) => element("section.card", title && element("h2", title), content);
export const empty = (title, ...advice) => element("div.empty", element("h2", title), advice);
export const fullName = (...parts) =>
  element("span.name", element("small", `${parts.slice(0, -1).join(".")}.`), parts.at(-1));

/** A link to a page, with the parts of its address. */
export const address = (...parts) => `#${parts.map(encodeURIComponent).join("/")}`;

/** It ignores the second click of a double click, which may land on what the first has turned it into. */
export const button = (label, onclick, kind = "") =>
  element(`button.${kind}`, { type: "button", onclick: (event) => event.detail < 2 && onclick() }, label);

/** A button that runs `work`, and shows in `place` why it failed. */
export function action(label, place, work, kind) {
  const node = button(
    label,
    async () => {
      // A disabled button would lose the keyboard's focus.
      if (node.ariaDisabled === "true") return;
      node.ariaDisabled = "true";
      fill(place);
      await work().catch((error) => fill(place, problem(error)));
      node.ariaDisabled = "false";
    },
    kind,
  );
  return node;
}

/** Each column is a title, what gives a row's cell, and perhaps a class. */
export function grid(columns, rows) {
  const head = element(
    "tr",
    columns.map(([title, , kind = ""]) => element(`th.${kind}`, title)),
  );
  const line = (row, at) =>
    element(
      "tr",
      columns.map(([, cell, kind = ""]) => element(`td.${kind}`, cell(row, at))),
    );
  return element("div.grid", element("table", element("thead", head), element("tbody", rows.map(line))));
}

export const figures = (...pairs) =>
  element(
    "dl.figures",
    pairs.map(([name, value]) => element("div", element("dt", name), element("dd", value))),
  );

/** Names and values, without the pairs that have no value. */
export const facts = (pairs) =>
  element(
    "dl.facts",
    pairs.filter(([, value]) => value).map(([name, value]) => [element("dt", name), element("dd", value)]),
  );

/** Keeps `place` showing `draw(await read())` while it is on the screen, or once without `everyMs`. It gives a function that does so at once. */
export function live(place, read, draw, everyMs) {
  let shown, timer, latest;
  async function update() {
    const reading = read().catch((error) => ({ failure: error.message }));
    latest = reading;
    const data = await reading;
    if (reading !== latest) return;
    // Drawing again would drop the reader's selection and scrolling.
    if (shown !== JSON.stringify(data)) redraw(place, data.failure ? problem(data.failure) : draw(data));
    shown = JSON.stringify(data);
    clearTimeout(timer);
    if (everyMs) timer = setTimeout(again, everyMs);
  }
  function again() {
    if (document.hidden) timer = setTimeout(again, everyMs);
    else if (place.isConnected) update();
  }
  update();
  return update;
}

/** A list that the server searches and cuts. `read` gets the text to look for and how many rows to give. */
export function searchable(read, draw, everyMs) {
  const [place, field] = [
    element("div.stack"),
    element("input", { type: "search", placeholder: "Filter", "aria-label": "Filter" }),
  ];
  let limit = PAGE_ROWS;
  const more = () => {
    limit *= 2;
    update();
  };
  const page = ({ rows, hasMore, text }) =>
    text && !rows.length ? empty("Nothing matches") : [draw(rows), hasMore && button("Show more", more)];
  const update = live(
    place,
    async () => {
      const [text, wanted] = [field.value, limit];
      const rows = await read(text, wanted + 1);
      return { rows: rows.slice(0, wanted), hasMore: rows.length > wanted, text };
    },
    page,
    everyMs,
  );
  field.addEventListener("input", update);
  return { field, place, update };
}

/** A field that hides the rows of `place` that lack its text. */
export function filter(place) {
  const field = element("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", oninput: apply });
  function apply() {
    for (const row of place.querySelectorAll("tbody tr"))
      row.hidden = !row.textContent.toLowerCase().includes(field.value.toLowerCase());
  }
  new MutationObserver(apply).observe(place, { childList: true });
  return field;
}
