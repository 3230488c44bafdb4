//! `firn check`: reports what in some scripts firn would not run.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use firn_engine::{Checker, Finding, Verdict};
use firn_types::{Error, Result};
use serde_json::{Value, json};

use crate::arguments::Shared;
use crate::definitions::Definitions;
use crate::{output, report, sql};

/// The text form lists so many places of each cause.
const SHOWN_PLACES: usize = 5;
const SECTIONS: [(Verdict, &str, &str); 3] = [
    (Verdict::Missing, "missing", "Missing from firn"),
    (Verdict::Error, "errors", "Other errors"),
    (Verdict::Unchecked, "unchecked", "Not checked"),
];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Form {
    Text,
    Json,
}

#[derive(Args)]
pub struct CheckArguments {
    /// Scripts in the order in which they run. A folder stands for its .sql files, by name
    #[arg(value_name = "FILE|FOLDER", required = true)]
    paths: Vec<PathBuf>,
    /// How to print the report
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Form,
    #[command(flatten)]
    definitions: Definitions,
}

struct Place {
    file: String,
    line: usize,
    column: usize,
}

pub fn run(shared: &Shared, arguments: &CheckArguments) -> Result<ExitCode> {
    let mut paths = Vec::new();
    arguments.paths.iter().try_for_each(|path| gather(path, true, &mut paths))?;
    if paths.is_empty() {
        return Err(Error::storage("check", "the folders hold no .sql file"));
    }
    let texts =
        paths.iter().map(|path| arguments.definitions.apply(sql::read_file(path)?)).collect::<Result<Vec<_>>>()?;
    let mut checker = Checker::new(shared.limits())?;
    texts.iter().enumerate().for_each(|(number, text)| checker.script(number, text));
    let (statements, mut found) = (checker.statements, BTreeMap::<(Verdict, String), Vec<Place>>::new());
    let mut findings = checker.finish();
    findings.sort_by_key(|finding| (finding.script, finding.offset));
    for Finding { verdict, cause, script, offset } in findings {
        let before = texts[script].get(..offset).unwrap_or_default();
        let (line, column) =
            (before.matches('\n').count() + 1, before.chars().rev().take_while(|c| *c != '\n').count() + 1);
        found.entry((verdict, cause)).or_default().push(Place {
            file: paths[script].display().to_string(),
            line,
            column,
        });
    }
    let mut found: Vec<_> = found.into_iter().collect();
    found.sort_by_key(|((verdict, _), places)| (*verdict, std::cmp::Reverse(places.len())));
    let counts = (statements, paths.len());
    output::print_text(&if arguments.format == Form::Json {
        as_json(&found, counts)
    } else {
        as_text(&found, counts)
    })?;
    Ok(if found.iter().all(|((verdict, _), _)| *verdict == Verdict::Unchecked) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn gather(path: &Path, is_named: bool, found: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        found.extend(
            (is_named || path.extension().is_some_and(|own| own.eq_ignore_ascii_case("sql"))).then(|| path.to_owned()),
        );
        return Ok(());
    }
    let entries =
        path.read_dir().and_then(|all| all.map(|entry| entry.map(|own| own.path())).collect::<Result<Vec<_>, _>>());
    let mut entries = entries.map_err(|cause| Error::storage(format!("read '{}'", path.display()), cause))?;
    entries.retain(|entry| {
        !(entry.is_symlink() && entry.is_dir()
            || entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")))
    });
    entries.sort_by_cached_key(|entry| order(&entry.file_name().unwrap_or_default().to_string_lossy()));
    entries.iter().try_for_each(|entry| gather(entry, false, found))
}

/// Numbers go by their values, so V2 is before V10. As in schemachange and Flyway, repeatable scripts come last.
fn order(name: &str) -> (bool, Vec<(usize, Vec<u8>)>) {
    let lower = name.to_ascii_lowercase();
    let runs = lower.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let key = |run: &[u8]| match run[0].is_ascii_digit() {
        true => Some(run.iter().copied().skip_while(|digit| *digit == b'0').collect::<Vec<_>>())
            .map(|digits| (digits.len(), digits))
            .unwrap_or_default(),
        false => (usize::MAX, run.to_vec()),
    };
    (name.starts_with("R__") || name.starts_with("A__"), runs.map(key).collect())
}

type Found = [((Verdict, String), Vec<Place>)];

fn as_json(found: &Found, (statements, files): (usize, usize)) -> String {
    let mut report = json!({ "files": files, "statements": statements });
    for (wanted, name, _) in SECTIONS {
        let entry = |((_, cause), places): &(_, Vec<Place>)| {
            let places: Vec<Value> =
                places.iter().map(|own| json!({ "file": own.file, "line": own.line, "column": own.column })).collect();
            json!({ "cause": cause, "count": places.len(), "places": places })
        };
        report[name] = found.iter().filter(|((verdict, _), _)| *verdict == wanted).map(entry).collect();
    }
    format!("{report}\n")
}

fn as_text(found: &Found, (statements, files): (usize, usize)) -> String {
    let (mut text, mut totals) = (String::new(), Vec::new());
    for (wanted, name, title) in SECTIONS {
        let own: Vec<_> = found.iter().filter(|((verdict, _), _)| *verdict == wanted).collect();
        totals.push(format!("{} {name}", own.iter().map(|(_, places)| places.len()).sum::<usize>()));
        if own.is_empty() {
            continue;
        }
        let _ = writeln!(text, "{title}");
        for ((_, cause), places) in own {
            let _ = writeln!(text, "{:>5}  {}", places.len(), report::harmless(cause));
            for Place { file, line, column } in places.iter().take(SHOWN_PLACES) {
                let _ = writeln!(text, "         {}:{line}:{column}", report::harmless(file));
            }
            if places.len() > SHOWN_PLACES {
                let _ = writeln!(text, "         and {} more, which --format json lists", places.len() - SHOWN_PLACES);
            }
        }
        text.push('\n');
    }
    format!("{text}{statements} statement(s) in {files} file(s): {}.\n", totals.join(", "))
}
