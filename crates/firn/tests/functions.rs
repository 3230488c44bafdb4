//! The function reference: its examples give what it says, and the page is that of the registry.

use std::fs;
use std::path::Path;

use firn_functions::functions::{self, Function};

use crate::sandbox::{Finished, Sandbox};

/// The objects that examples name.
const OBJECTS: &str = "
    create table t (a int);
    create stream changes on table t append_only = true;
    create file format f type = csv;
    create tag pii;
    create stage s url = 'file://{dir}/';
    create pipe p as copy into t from @s;
    create notification integration mail type = email enabled = true;
    create notification integration hook type = webhook enabled = true webhook_url = 'http://127.0.0.1:1/';
    create task nightly schedule = '1440 minutes' as select 1;";

/// Comes just before each example whose result varies, for those that look back at a statement or a load.
const LOAD: &str = "copy into t from @s force = true";

fn run(sandbox: &Sandbox, sql: &str) -> Finished {
    sandbox.run(&["sql", "--format", "csv", "-q", sql])
}

fn csv_field(text: &str) -> String {
    if text.contains([',', '"', '\\']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text.to_owned() }
}

fn fault(function: &Function, finished: &Finished) -> Option<String> {
    let is_right = match function.result {
        Some(result) => finished.code == Some(0) && finished.last_line() == csv_field(result),
        None if function.docs.starts_with("In a task:") => finished.code != Some(0) && finished.stderr.contains("task"),
        None if function.docs.starts_with("In an ") => finished.code != Some(0) && finished.stderr.contains("an alert"),
        None => finished.code == Some(0),
    };
    (!is_right).then(|| format!("{} should give {:?}: {finished:?}", function.example, function.result))
}

#[test]
fn examples_give_their_results() {
    let sandbox = Sandbox::new();
    sandbox.write("numbers.csv", "1\n2\n");
    sandbox.sql(&OBJECTS.replace("{dir}", sandbox.files().to_str().unwrap()));
    let try_example = |function: &Function| match function.result {
        Some(_) => fault(function, &run(&sandbox, function.example)),
        None => fault(function, &run(&sandbox, &format!("{LOAD}; {}", function.example))),
    };
    let faults: Vec<String> = functions::all().filter_map(try_example).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_reference_is_current() {
    let (path, page) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/functions.md"), functions::reference());
    if std::env::var("FIRN_WRITE_DOCS").is_ok_and(|value| value == "1") {
        fs::write(&path, &page).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == page;
    assert!(is_current, "docs/functions.md is out of date: run FIRN_WRITE_DOCS=1 cargo test functions");
}
