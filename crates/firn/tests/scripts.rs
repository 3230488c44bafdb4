//! Runs the sqllogictest scripts in `scripts/*.slt`. Editing them needs no build.
//!
//! Each script gets an empty home, in which `connection NAME` opens further sessions. `{dir}` is an empty folder. A
//! record may hold several statements, and gives the result of the last. `FIRN_SCRIPTS=merge cargo test scripts` runs
//! only the scripts whose name contains that text.
//!
//! Every script runs twice: as a user would, and with batches of two rows in several partitions. The letters after `query`
//! are the types of its columns, and every value must fit the type that its column declares.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, future};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Decimal128Type;
use firn_engine::{ResultSet, Session};
use firn_types::{Error, Limits, Result, SqlType};
use sqllogictest::{ColumnType, DB, DBOutput, Normalizer, Record, Runner, default_validator};

use crate::sandbox::{Sandbox, is_ordered};
use firn_types::display::Cell;

const LIMITS: Limits = Limits { threads: 2, memory: 1 << 30 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Letter(char);

impl ColumnType for Letter {
    fn from_char(letter: char) -> Option<Letter> {
        "IRBT".contains(letter).then_some(Letter(letter))
    }

    fn to_char(&self) -> char {
        self.0
    }
}

fn letter(sql_type: SqlType) -> Letter {
    Letter(match sql_type {
        SqlType::Integer | SqlType::Number { scale: 0, .. } => 'I',
        SqlType::Number { .. } | SqlType::Float => 'R',
        SqlType::Boolean => 'B',
        _ => 'T',
    })
}

fn fits(array: &ArrayRef, sql_type: SqlType) -> bool {
    *array.data_type() == sql_type.arrow_type()
        && match sql_type {
            SqlType::Number { precision, .. } => {
                array.as_primitive::<Decimal128Type>().validate_decimal_precision(precision).is_ok()
            }
            SqlType::Varchar { length, .. } => {
                array.as_string::<i32>().iter().flatten().all(|text| text.chars().count() <= length as usize)
            }
            _ => true,
        }
}

struct Connection {
    session: Session,
    files: PathBuf,
}

impl Connection {
    fn open(sandbox: &Sandbox, batch_rows: &str) -> Result<Connection> {
        let mut session = Session::open(&sandbox.home(), LIMITS)?;
        session.set_parameters(
            &[firn_engine::parameter_from_client("FIRN_BATCH_ROWS", batch_rows)].into_iter().collect(),
        )?;
        Ok(Connection { session, files: sandbox.files() })
    }

    fn read(&self, result: ResultSet) -> Result<DBOutput<Letter>> {
        let mut rows = Vec::new();
        for batch in result.batches {
            let batch = batch?;
            for (array, column) in batch.columns().iter().zip(&result.columns.columns) {
                assert!(fits(array, column.sql_type), "{} is no {}: {array:?}", column.name, column.sql_type);
            }
            for row in 0..batch.num_rows() {
                let cells = batch.columns().iter().zip(&result.columns.columns);
                let text = |cell| match cell {
                    Cell::Null => "NULL".to_owned(),
                    Cell::Text(text) if text.is_empty() => "(empty)".to_owned(),
                    Cell::Text(text) => text.replace('\n', "\\n"),
                    Cell::Bare(text) | Cell::Json(text) => text,
                };
                let zone = self.session.zone();
                rows.push(cells.map(|(array, column)| text(Cell::at(array, row, column.sql_type, zone))).collect());
            }
        }
        Ok(DBOutput::Rows {
            types: result.columns.columns.iter().map(|column| letter(column.sql_type)).collect(),
            rows,
        })
    }
}

impl DB for Connection {
    type Error = Error;
    type ColumnType = Letter;

    fn run(&mut self, sql: &str) -> Result<DBOutput<Letter>> {
        let sql = sql.replace("{dir}", self.files.to_str().unwrap());
        let mut statements = firn_syntax::statements(&sql);
        let mut output = DBOutput::StatementComplete(0);
        while let Some(parsed) = self.session.parse(&mut statements) {
            let outcome = self.session.execute(&sql, &parsed?, &Arc::default())?;
            output = self.read(outcome.into_rows())?;
        }
        Ok(output)
    }
}

fn in_any_order(normalize: Normalizer, actual: &[Vec<String>], expected: &[String]) -> bool {
    let (mut actual, mut expected) = (actual.to_vec(), expected.to_vec());
    actual.sort_by_key(|row| normalize(&row.join(" ")));
    expected.sort_by_key(normalize);
    default_validator(normalize, &actual, &expected)
}

fn failures_of(script: &Path, batch_rows: &str) -> Vec<String> {
    let (sandbox, mut failures) = (Sandbox::new(), Vec::new());
    let mut runner = Runner::new(|| future::ready(Connection::open(&sandbox, batch_rows)));
    runner.with_column_validator(|actual, expected| expected.is_empty() || actual == expected);
    for record in sqllogictest::parse_file(script).unwrap() {
        let is_unordered = batch_rows != "0" && matches!(&record, Record::Query { sql, .. } if !is_ordered(sql));
        runner.with_validator(if is_unordered { in_any_order } else { default_validator });
        if let Err(error) = runner.run(record) {
            failures.push(format!("FIRN_BATCH_ROWS={batch_rows}: {error}"));
        }
    }
    failures
}

#[test]
fn scripts() {
    let wanted = env::var("FIRN_SCRIPTS").unwrap_or_default();
    let folder = fs::read_dir("tests/scripts").unwrap().map(|entry| entry.unwrap().path());
    let scripts: Vec<_> = folder.filter(|path| path.file_stem().unwrap().to_str().unwrap().contains(&wanted)).collect();
    assert!(!scripts.is_empty(), "no script is named like '{wanted}'");
    let failures: Vec<_> =
        scripts.iter().flat_map(|script| ["0", "2"].map(|rows| failures_of(script, rows)).concat()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
