//! Writes docs/functions.md from the registry.

use super::{Function, all};

const OPENING: &str = "# Functions

These are all of firn's built-in functions. An argument in brackets is optional, and a NULL argument gives NULL
unless the description says otherwise. Operators and casts are in [Queries](queries.md).

<!-- Generated from crates/firn-functions. To rewrite it: FIRN_WRITE_DOCS=1 cargo test functions -->
";

const TABLE_HEAD: &str = "| Function | Description | Example | Result |\n|---|---|---|---|\n";

const NOTES: &str = "
## Notes

- Aggregates pass over NULLs, and also work with `OVER`. Those that count, add up, combine bits or give a variance take `DISTINCT`.
- Medians, percentiles, `MODE`, `SKEW`, `KURTOSIS` and the aggregates that collect values hold a group's values in memory. In a window they
  take no `ORDER BY`, but for `ARRAY_AGG` and `LISTAGG`.
- `RANGE` with an offset needs an order of numbers, or with an `INTERVAL` one of dates or timestamps.
- Formats work for dates, times, timestamps, binary and numbers (`$9,999.99`, `S9.99EEEE`, `0XXX`, `TM9`).
- Formats, scales, and the offset of `LAG` and `LEAD` must be constants.
- Regular expressions are POSIX's extended ones, with Perl's `\\d`, `\\w`, `\\s` and `\\b`, which know only ASCII. Of two alternatives
  that both match, the first is taken. The parameters are letters: `c` or `i` to
  mind or ignore case, `m` for `^` and `$` at each line, `s` for `.` to match a line break, and `e` to take the first group.
- Positions in text count characters from 1. Indexes of arrays count from 0.
- A lambda gets either kind of null in an array as NULL.
- `EDITDISTANCE` and `JAROWINKLER_SIMILARITY` take texts whose sizes have a product of up to 400 million.
- The values of `RANDOM` with a seed, of the distributions and of `MINHASH` are not Snowflake's, nor are the states of `_ACCUMULATE`.
- The units of time are YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND, MILLISECOND, MICROSECOND and NANOSECOND. Weeks are ISO's, from
  Monday, unless [WEEK_START or WEEK_OF_YEAR_POLICY](sql.md#parameters) is set.
- The methods of encryption are `AES-GCM`, which is the default, `AES-CBC`, `AES-ECB`, `AES-CTR`, `AES-CFB` and `AES-OFB`. CBC and ECB pad by
  PKCS #7, unless `/pad:none` follows. A passphrase becomes a key by PBKDF2 with SHA-256, 100,000 rounds and the salt `firn ENCRYPT`, and
  the result is the IV, the ciphertext and any tag. Snowflake does not publish its way, so only the `_RAW` functions read each other's bytes.
  The history keeps a statement only up to such a call.
- `GET_DDL`, `LAST_QUERY_ID` and the `SYSTEM$` functions run once for each row that reaches them.
- Table functions stand in `FROM TABLE(...)`, and take arguments by name too. Those of history, profiles and tasks are in
  `INFORMATION_SCHEMA`.
- [VARIANT](variant.md) explains paths and how semi-structured values compare.
";

/// The function reference, in Markdown.
pub fn reference() -> String {
    let mut functions: Vec<&Function> = all().collect();
    functions.sort_by_key(|function| (function.family, function.names));
    let mut page = OPENING.to_owned();
    for family in functions.chunk_by(|a, b| a.family == b.family) {
        page += &format!("\n## {}\n\n{TABLE_HEAD}", family[0].family);
        page.extend(family.iter().copied().map(row));
    }
    page + NOTES
}

fn row(function: &Function) -> String {
    let Function { names, signature, docs, example, result, .. } = function;
    let synonyms: String = names[1..].iter().map(|name| format!(", `{name}`")).collect();
    let result = result.map_or_else(|| "Varies".to_owned(), |result| format!("`{result}`"));
    let cells = [format!("`{}{signature}`{synonyms}", names[0]), (*docs).to_owned(), format!("`{example}`"), result];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}
