//! Runs the cases in `cases/*.toml`. Editing them needs no build.
//!
//! Each case gets an empty home and an external stage `@s` over a folder of its files. Each step is a new process.
//! Every case runs twice: as a user would, and with batches of two rows in several partitions.
//! `FIRN_CASES=copy/purge cargo test cases` runs only the cases whose `file/name` contains that text.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::sandbox::{Finished, Sandbox, is_ordered};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseFile {
    case: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// The behaviour that the case shows, in a sentence.
    #[serde(default)]
    rule: String,
    /// Why it is expected: `documented` by Snowflake, `recorded` in a public test or report, `inferred` from those,
    /// or by default `firn`'s own design. No case has been run against Snowflake.
    basis: Option<String>,
    /// File names and their text, which is compressed if the name ends in `.gz` or `.bz2`.
    #[serde(default)]
    files: BTreeMap<String, String>,
    /// File names and their exact bytes.
    #[serde(default)]
    hex: BTreeMap<String, String>,
    step: Vec<Step>,
}

/// A script and what it must give. Throughout, `{dir}` is the folder of the case's files.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    sql: String,
    /// The last statement's rows, as a JSON array of arrays.
    rows: Option<String>,
    /// The columns that `rows` covers, in any case; by default all.
    columns: Option<Vec<String>>,
    /// Whether the rows may come in any order.
    #[serde(default)]
    sorted: bool,
    /// The names of all the result's columns, joined by `, `.
    header: Option<String>,
    /// The script must fail, with each of these on standard error, in any case.
    error: Option<Vec<String>>,
    /// The script must succeed, with each of these on standard error. An empty list allows no warning at all.
    warning: Option<Vec<String>>,
}

#[test]
fn cases() {
    let wanted = std::env::var("FIRN_CASES").unwrap_or_default();
    let mut cases = read_cases();
    cases.retain(|case| case.name.contains(&wanted));
    assert!(!cases.is_empty(), "no case has '{wanted}' in its name");

    let (queue, failures) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let work = || {
        for case in std::iter::from_fn(|| queue.lock().unwrap().next()) {
            let in_small_batches = || case.run(true).map_err(|reason| format!("{reason}\n  (with FIRN_BATCH_ROWS=2)"));
            if let Err(reason) = case.run(false).and_then(|()| in_small_batches()) {
                let basis = case.basis.as_deref().unwrap_or("firn");
                failures.lock().unwrap().push(format!("{} ({basis}): {}\n{reason}", case.name, case.rule));
            }
        }
    };
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "{} of {} cases failed:\n\n{}", failures.len(), cases.len(), failures.join("\n\n"));
}

fn read_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "toml") {
            let parsed = toml::from_str::<CaseFile>(&fs::read_to_string(&path).unwrap());
            let file = parsed.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            let stem = path.file_stem().unwrap().display();
            cases.extend(file.case.into_iter().map(|case| Case { name: format!("{stem}/{}", case.name), ..case }));
        }
    }
    cases
}

impl Case {
    fn run(&self, has_small_batches: bool) -> Result<(), String> {
        let sandbox = Sandbox::new();
        self.files.iter().for_each(|(name, text)| sandbox.write(name, compressed_as_named(name, text.as_bytes())));
        self.hex.iter().for_each(|(name, digits)| sandbox.write(name, hex::decode(digits).unwrap()));
        let fill = |text: &str| text.replace("{dir}", sandbox.files().to_str().unwrap());
        sandbox.sql(&fill("create stage s url = 'file://{dir}/'"));
        self.step.iter().try_for_each(|step| {
            let mut command = sandbox.command(&["sql", "--format", "json", "-q", &fill(&step.sql)]);
            command.env("FIRN_BATCH_ROWS", if has_small_batches { "2" } else { "0" });
            let finished = Finished::of(command.spawn().unwrap());
            let is_unordered = step.sorted || (has_small_batches && !is_ordered(&step.sql));
            step.check(&finished, is_unordered, fill).map_err(|reason| format!("  {}\n  {reason}", step.sql))
        })
    }
}

fn compressed_as_named(name: &str, mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    match name.rsplit('.').next() {
        Some("gz") => flate2::read::GzEncoder::new(text, flate2::Compression::fast()).read_to_end(&mut bytes),
        Some("bz2") => bzip2::read::BzEncoder::new(text, bzip2::Compression::fast()).read_to_end(&mut bytes),
        _ => text.read_to_end(&mut bytes),
    }
    .unwrap();
    bytes
}

impl Step {
    fn check(&self, finished: &Finished, is_unordered: bool, fill: impl Fn(&str) -> String) -> Result<(), String> {
        let (code, fragments) = if self.error.is_some() { (1, &self.error) } else { (0, &self.warning) };
        let stderr = finished.stderr.to_lowercase();
        let has_all = fragments.iter().flatten().all(|fragment| stderr.contains(&fill(fragment).to_lowercase()));
        let warned_unasked = self.warning.as_ref().is_some_and(Vec::is_empty) && !stderr.is_empty();
        if finished.code != Some(code) || !has_all || warned_unasked {
            return Err(format!("wanted exit {code} with {fragments:?}, got {:?}: {}", finished.code, finished.stderr));
        }
        if self.rows.is_none() && self.header.is_none() {
            return Ok(());
        }

        let records = records(finished.last_line());
        let header = records.first().map(|record| record.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>());
        if self.header.is_some() && self.header != header.as_ref().map(|names| names.join(", ")) {
            return Err(format!("wanted the columns {:?}, got {header:?}", self.header));
        }
        let Some(expected) = self.rows.as_deref().map(fill) else { return Ok(()) };
        let found = records.iter().map(|record| self.pick(record)).collect::<Result<Vec<_>, _>>()?;
        if comparable(&found, is_unordered)
            != comparable(&serde_json::from_str::<Vec<_>>(&expected).unwrap(), is_unordered)
        {
            return Err(format!("wanted {expected}, got {}", serde_json::to_string(&found).unwrap()));
        }
        Ok(())
    }

    fn pick<'a>(&self, record: &[(String, &'a RawValue)]) -> Result<Vec<&'a RawValue>, String> {
        let Some(columns) = &self.columns else { return Ok(record.iter().map(|(_, value)| *value).collect()) };
        let value = |column: &String| {
            let field = record.iter().find(|(name, _)| name.eq_ignore_ascii_case(column));
            field.map(|(_, value)| *value).ok_or_else(|| format!("no column {column} in {record:?}"))
        };
        columns.iter().map(value).collect()
    }
}

fn comparable(rows: &[Vec<&RawValue>], is_unordered: bool) -> Vec<Vec<String>> {
    let mut rows: Vec<Vec<_>> =
        rows.iter().map(|row| row.iter().map(|value| canonical(value.get())).collect()).collect();
    if is_unordered {
        rows.sort();
    }
    rows
}

/// The fields of each row, in column order and with numbers as they were printed.
fn records(line: &str) -> Vec<Vec<(String, &RawValue)>> {
    let objects: Vec<BTreeMap<String, &RawValue>> = serde_json::from_str(line).unwrap();
    let mut records: Vec<Vec<_>> = objects.into_iter().map(Vec::from_iter).collect();
    // The values borrow from `line`, so their addresses give back the order that the map lost.
    records.iter_mut().for_each(|record| record.sort_by_key(|(_, value)| value.get().as_ptr()));
    records
}

/// One spelling for each JSON value. Numbers never pass through a float: 1.50 is 15e-1, and every digit counts.
fn canonical(json: &str) -> String {
    if !json.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
        return serde_json::from_str::<serde_json::Value>(json).unwrap().to_string();
    }
    let (mantissa, exponent) = json.split_once(['e', 'E']).unwrap_or((json, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let (sign, digits) = digits.strip_prefix('-').map_or(("", digits.as_str()), |rest| ("-", rest));
    let zeros = digits.len() - digits.trim_end_matches('0').len();
    match digits.trim_matches('0') {
        "" => "0".to_owned(),
        digits => format!("{sign}{digits}e{}", exponent.parse::<i64>().unwrap() + zeros as i64 - fraction.len() as i64),
    }
}

#[test]
fn values_compare_by_meaning_and_exactly() {
    for (left, right, equal) in [
        ("1.50", "15e-1", true),
        ("1200", "1.2E+3", true),
        ("0.00", "0", true),
        (r#""\u00e9""#, r#""é""#, true),
        ("10", "1", false),
        ("-1", "1", false),
        ("1", r#""1""#, false),
        ("9007199254740993", "9007199254740992", false),
    ] {
        assert_eq!(canonical(left) == canonical(right), equal, "{left} and {right}");
    }
}
