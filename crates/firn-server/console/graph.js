// Draws boxes in columns, with a line from each to those that come after it.

import { element, tone } from "./view.js";

const BOX = { width: 164, height: 50, across: 196, down: 62, letters: 19 };
const LEAST_SCALE = 0.75;

/** How many steps lead to each node. An edge that closes a loop does not count. */
function depthsOf(nodes) {
  const [byId, depths, open] = [new Map(nodes.map((node) => [node.id, node])), new Map(), new Set()];
  function depth(id) {
    if (depths.has(id)) return depths.get(id);
    open.add(id);
    const before = byId.get(id).after.filter((other) => byId.has(other) && !open.has(other));
    depths.set(id, Math.max(-1, ...before.map(depth)) + 1);
    open.delete(id);
    return depths.get(id);
  }
  for (const node of nodes) depth(node.id);
  return depths;
}

/** Each box stands level with those before it, as far as its column has room. */
function placesOf(nodes) {
  const [depths, places, columns] = [depthsOf(nodes), new Map(), []];
  for (const node of nodes) columns[depths.get(node.id)] = [...(columns[depths.get(node.id)] ?? []), node];
  const width = (node) => Math.max(1, nodes.filter((other) => other.after[0] === node.id).length);
  for (const [depth, column] of columns.entries()) {
    const pull = (node) => Math.min(...node.after.map((id) => places.get(id)?.row ?? Infinity));
    const wanted = column.map((node) => ({ node, row: Number.isFinite(pull(node)) ? pull(node) : 0 }));
    let free = 0;
    for (const { node, row } of wanted.sort((a, b) => a.row - b.row)) {
      const own = Math.max(row, free);
      places.set(node.id, { row: own, x: 2 + depth * BOX.across, y: 2 + own * BOX.down });
      free = own + (depth === 0 ? width(node) : 1);
    }
  }
  return places;
}

function edge(from, to, kind) {
  const [start, level, end] = [from.x + BOX.width, from.y + BOX.height / 2, to.y + BOX.height / 2];
  if (to.x <= from.x) {
    const [x, y, target] = [from.x + BOX.width / 2, from.y + BOX.height, to.x + BOX.width / 2];
    return element("path.edge.dashed", {
      d: `M${x} ${y}C${x} ${y + 24} ${target} ${y + 24} ${target} ${to.y + BOX.height}`,
    });
  }
  const gap = BOX.across - BOX.width;
  const bend = to.x - gap / 2;
  return element(`path.edge.${kind}`, {
    d: `M${start} ${level}H${to.x - gap}C${bend} ${level} ${bend} ${end} ${to.x} ${end}`,
  });
}

/** A node has an `id`, the ids that it comes `after`, a `name`, a `state` and a `caption`, and may be `isDashed`. */
export function graph(nodes, chosen, choose) {
  const places = placesOf(nodes);
  const edges = (node) =>
    node.after
      .filter((id) => places.has(id))
      .map((id) => edge(places.get(id), places.get(node.id), node.isDashed ? "dashed" : ""));
  const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  const box = ({ id, name, state, caption }) =>
    element(
      `g.task.${tone(state)}`,
      {
        transform: `translate(${places.get(id).x} ${places.get(id).y})`,
        tabindex: 0,
        role: "button",
        "aria-pressed": String(id === chosen),
        "data-key": id,
        onclick: () => choose(id),
        onkeydown(event) {
          if (!["Enter", " "].includes(event.key)) return;
          event.preventDefault();
          choose(id);
        },
      },
      element("title", name),
      element("rect", { width: BOX.width, height: BOX.height, rx: 9 }),
      element("text.label", { x: 12, y: 21 }, cut(name, BOX.letters)),
      element("circle", { cx: 16, cy: 35, r: 4 }),
      element("text", { x: 26, y: 39 }, cut(caption, BOX.letters + 6)),
    );
  const most = (axis) => Math.max(...[...places.values()].map((place) => place[axis]));
  const ordered = nodes.toSorted((a, b) => places.get(a.id).x - places.get(b.id).x);
  const [width, height] = [most("x") + BOX.width + 2, most("y") + BOX.height + 20];
  const drawing = element("svg", { viewBox: `0 0 ${width} ${height}` }, nodes.map(edges), ordered.map(box));
  // It shrinks to fit for as long as it can be read, and then scrolls.
  Object.assign(drawing.style, { maxWidth: `${width}px`, minWidth: `${width * LEAST_SCALE}px` });
  return drawing;
}
