// Long work: how far it has got, for how long it has run, and a way to cancel it.

import { button, counted, duration, element, fill, size } from "./view.js";

/** `run` gives its task a `signal` and an `onProgress`, as a session's calls take them. */
export function longWork() {
  const node = element("span.work");
  async function run(task) {
    const [control, began] = [new AbortController(), performance.now()];
    const [bar, amount, clock] = [element("progress", { "aria-label": "Progress" }), element("span"), element("span")];
    function onProgress({ bytesDone, bytesTotal, rows = 0 }) {
      if (bytesDone < bytesTotal) Object.assign(bar, { max: bytesTotal, value: bytesDone });
      else bar.removeAttribute("value");
      const parts = [bytesTotal && `${size(bytesDone)} of ${size(bytesTotal)}`, rows && counted(rows, "row")];
      fill(amount, parts.filter(Boolean).join(" · "));
    }
    const tick = () => fill(clock, duration(performance.now() - began));
    const ticking = setInterval(tick, 100);
    fill(
      node,
      bar,
      amount,
      clock,
      button("Cancel", () => control.abort()),
    );
    try {
      return await task({ signal: control.signal, onProgress });
    } finally {
      clearInterval(ticking);
      fill(node, tick());
    }
  }
  return { node, run };
}
