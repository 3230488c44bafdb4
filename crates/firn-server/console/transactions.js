// Open transactions with their locks, and a way to abort one.

import { literal } from "./session.js";
import { action, badge, card, element, empty, grid, heading, live, moment } from "./view.js";

export function transactions({ pages }) {
  const [place, trouble] = [element("div.stack"), element("div")];
  async function abort(open) {
    if (!confirm(`Abort the transaction of ${open.user}? Its changes are undone.`)) return;
    const [[answer]] = (await pages.perform(`select system$abort_transaction(${literal(open.id)})`)).rowset;
    dispatchEvent(new Event("session-changed"));
    await update();
    if (!answer.startsWith("Aborted")) throw new Error(answer);
  }
  function draw([open, locks]) {
    if (!open.length && !locks.length) return empty("No transaction is open");
    const tables = (own) => new Set(locks.filter((lock) => lock.transaction === own.id).map((lock) => lock.resource));
    const ofTransactions = [
      ["Began", (own) => moment(own.started_on)],
      ["User", (own) => own.user],
      ["State", (own) => badge(own.state)],
      ["Locks on", (own) => [...tables(own)].join(", "), "wraps"],
      ["Id", (own) => own.id, "value"],
      ["", (own) => own.state === "running" && action("Abort", trouble, () => abort(own))],
    ];
    const ofLocks = [
      ["Object", (lock) => lock.resource],
      ["Lock", (lock) => `${lock.type.toLowerCase()}, ${lock.mode.toLowerCase()}`],
      ["Status", (lock) => badge(lock.status)],
      ["Since", (lock) => moment(lock.acquired_on)],
      ["User", (lock) => lock.user],
      ["Transaction", (lock) => lock.transaction, "value"],
    ];
    return [
      open.length > 0 && card("Transactions", grid(ofTransactions, open)),
      locks.length > 0 && card("Locks", grid(ofLocks, locks)),
    ];
  }
  const update = live(place, () => Promise.all([pages.poll("transactions"), pages.poll("locks")]), draw, 2000);
  return [heading("Transactions"), trouble, place];
}
