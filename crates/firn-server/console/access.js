// Users and roles, and what each has been granted.

import { identifier } from "./session.js";
import { address, card, element, empty, fill, filter, grid, heading, problem } from "./view.js";

const link = (kind) => (found) => element("a", { href: address("access", kind, found.name) }, found.name);

async function everyone(session) {
  const listing = (kind, title, column) =>
    session
      .rows(`show ${kind}s`)
      .then(
        (rows) =>
          card(title, grid([["Name", link(kind)], column, ["Comment", (found) => found.comment, "wraps"]], rows)),
        problem,
      );
  return Promise.all([
    listing("user", "Users", ["Default role", (user) => user.default_role]),
    listing("role", "Roles", ["Owner", (role) => role.owner]),
  ]);
}

async function grants(session, kind, name) {
  const rows = await session.rows(`show grants to ${kind === "user" ? "user" : "role"} ${identifier(name)}`);
  if (!rows.length) return empty("Nothing has been granted");
  return card(
    null,
    grid(
      [
        ["Privilege", (grant) => grant.privilege ?? "USAGE"],
        ["On", (grant) => grant.granted_on ?? "ROLE"],
        ["Name", (grant) => grant.name ?? grant.role, "wraps"],
        ["Granted by", (grant) => grant.granted_by],
      ],
      rows,
    ),
  );
}

export function access({ pages }, kind, name) {
  const place = element("div.stack");
  (name ? grants(pages, kind, name) : everyone(pages)).catch(problem).then((nodes) => fill(place, nodes));
  return [heading(name ? `Grants to ${name}` : "Users and roles", filter(place)), place];
}
