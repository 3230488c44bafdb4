// Which objects a definition reads and writes, as far as the names in its text tell.

import { identifier } from "./session.js";

const NAME = String.raw`(?:[\p{L}_][\p{L}\d_$]*|"(?:[^"]|"")*")`;
const TOKENS = new RegExp(
  String.raw`--.*|//.*|/\*[^]*?\*/|'(?<text>(?:[^'\\]|\\[^]|'')*)'|(?<at>@)?(?<name>${NAME}(?:\.${NAME}){0,2})(?:/\S*)?|(?<sign>[,;(])`,
  "gu",
);
const WRITES =
  /(^| )(INTO|UPDATE|SWAP WITH|DELETE FROM|TRUNCATE|(CREATE|REPLACE|TRUNCATE|TRANSIENT|ALTER) TABLE|TABLE IF (NOT )?EXISTS)$/;
const READS = /(^| )(FROM|JOIN|USING|CLONE|,)$/;
const NOT_A_TABLE = /(EXTRACT \( \S+|DISTINCT) FROM$/;
const WITH_TABLES = new RegExp(
  String.raw`(?:\bwith(?:\s+recursive)?\s|,)\s*(${NAME})\s*(?:\([^()]*\)\s*)?\bas\s*\(`,
  "giu",
);
/** A string that EXECUTE IMMEDIATE or JavaScript may run. */
const STATEMENT = /^\s*(insert|merge|update|delete|copy|truncate|create|call|begin)\s/i;

/** The parts of a name as they are stored, with those that it leaves out taken from `place`. */
function partsOf(name, place) {
  const parts = (name.match(new RegExp(NAME, "gu")) ?? []).map((part) =>
    part.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : part.toUpperCase(),
  );
  return [...place.slice(0, Math.max(3 - parts.length, 0)), ...parts];
}

export const resolve = (name, place) => identifier(...partsOf(name, place));

/** Each name in `sql`, with whether it is a stage's and how it is used: `reads`, `writes` or `calls`. */
export function usesOf(sql, start) {
  const [uses, recent] = [[], []];
  const local = new Set([...sql.matchAll(WITH_TABLES)].map(([, name]) => resolve(name, [])));
  let [place, isInFrom] = [start, false];
  for (const { groups } of sql.matchAll(TOKENS)) {
    const { text, sign } = groups;
    let [before, name, isStage] = [recent.slice(-4).join(" "), groups.name, Boolean(groups.at)];
    if (text && before.endsWith("SYSTEM$STREAM_HAS_DATA (")) [before, name] = ["FROM", text];
    else if (text && before.endsWith(" IDENTIFIER (")) [before, name] = [recent.slice(-6, -2).join(" "), text];
    else if (text?.startsWith("@")) [name, isStage] = [text.split("/")[0], true];
    else if (text && STATEMENT.test(text)) uses.push(...usesOf(text, place));

    const reads = READS.test(before) && !NOT_A_TABLE.test(before) && (isInFrom || !before.endsWith(","));
    const how = WRITES.test(before) ? "writes" : /(^| )CALL$/.test(before) ? "calls" : reads && "reads";
    if (name && /(^| )USE SCHEMA$/.test(before)) place = partsOf(`${name}.x`, place);
    else if (name && /(^| )USE DATABASE$/.test(before)) place = partsOf(`${name}.public.x`, []);
    else if (name && how && !/^identifier$/i.test(name) && !local.has(resolve(name, [])))
      uses.push({ name: resolve(name, place), isStage, how });

    const word = (groups.name ?? sign)?.toUpperCase();
    if (word) recent.push(word);
    if (word === "FROM") isInFrom ||= !NOT_A_TABLE.test(`${before} FROM`);
    else if (["SELECT", "WHERE", "GROUP", "ORDER", "SET", ";"].includes(word)) isInFrom = false;
  }
  return uses;
}
