// Which objects a definition reads and writes, as far as the names in its text tell.

import { identifier } from "./session.js";

const NAME = String.raw`(?:[\p{L}_][\p{L}\d_$]*|"(?:[^"]|"")*")`;
const TOKENS = new RegExp(
  String.raw`--.*|//.*|/\*[^]*?\*/|'(?<text>(?:[^'\\]|\\[^]|'')*)'|(?<at>@)?(?<name>${NAME}(?:\.${NAME}){0,2})(?:/\S*)?|(?<sign>[,;(])`,
  "gu",
);
const WRITES =
  /(^| )(INTO|UPDATE|DELETE FROM|TRUNCATE|(CREATE|REPLACE|TRUNCATE|TRANSIENT) TABLE|TABLE IF (NOT )?EXISTS)$/;
const READS = /(^| )(FROM|JOIN|USING|CLONE|,)$/;

/** The parts of a name as they are stored, with those that it leaves out taken from `place`. */
export function resolve(name, place) {
  const parts = (name.match(new RegExp(NAME, "gu")) ?? []).map((part) =>
    part.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : part.toUpperCase(),
  );
  return identifier(...place.slice(0, 3 - parts.length), ...parts);
}

/** Each name in `sql`, with whether it is a stage's and how it is used: `reads`, `writes` or `calls`. */
export function usesOf(sql, place) {
  const [uses, recent] = [[], []];
  let isInFrom = false;
  for (const { groups } of sql.matchAll(TOKENS)) {
    const { text, at, name, sign } = groups;
    const before = recent.slice(-4).join(" ");
    if (before.endsWith("SYSTEM$STREAM_HAS_DATA (") && text) uses.push({ name: resolve(text, place), how: "reads" });
    // A string may be a quoted stage, or a statement for EXECUTE IMMEDIATE.
    else if (text)
      uses.push(
        ...usesOf(text.startsWith("@") ? `${before} ${text}` : text, place).slice(text.startsWith("@") ? -1 : 0),
      );
    const reads = READS.test(before) && (isInFrom || !before.endsWith(","));
    const how = WRITES.test(before) ? "writes" : /(^| )CALL$/.test(before) ? "calls" : reads && "reads";
    if (name && how) uses.push({ name: resolve(name, place), isStage: Boolean(at), how });
    const word = (name ?? sign)?.toUpperCase();
    if (word) recent.push(word);
    if (word === "FROM") isInFrom = true;
    else if (["SELECT", "WHERE", "GROUP", "ORDER", "SET", ";"].includes(word)) isInFrom = false;
  }
  return uses;
}
