//! VALIDATION_MODE, VALIDATE() and VALIDATE_PIPE_LOAD(), which list bad rows.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use firn_catalog::Kind;
use firn_load::{CopyRequest, KEPT_REJECTIONS, Rejected, Rejections, Validation};
use firn_query::TableCall;
use firn_table::{LoadedFile, Table};
use firn_types::{Code, Error, Result};

use crate::objects::table;
use crate::state::bound::Privilege;
use crate::state::execution::Execution;
use crate::state::outcome::Listing;
use crate::state::{Outcome, ResultSet};

const UNKNOWN_JOB: Code = Code::new(2018, "22023");

pub(super) fn dry_run(run: &Execution, table: &Table, request: &CopyRequest, mode: Validation) -> Result<Outcome> {
    let Validation::Rows(rows) = mode else {
        return Ok(errors(run, &firn_load::find_errors(table, request, run.session.limits, run.progress)?));
    };
    let batches = firn_load::preview(table, request, rows, run.progress)?;
    Ok(Outcome::Rows(ResultSet { columns: table.schema().clone(), batches: Box::new(batches.into_iter().map(Ok)) }))
}

/// `VALIDATE(t, JOB_ID => ...)`.
pub(crate) fn validate(run: &Execution, call: &TableCall) -> Result<Outcome> {
    let [name, job] = call.arguments(["TABLE_NAME", "JOB_ID"])?;
    let (object, table) = table::open_to_read(run, &name.name()?.ok_or_else(|| name.missing())?)?;
    let id = job.text()?.ok_or_else(|| job.missing())?.to_ascii_lowercase();
    let found = match run.session.last_loads.get(&object.id) {
        _ if id != "_last" => Rejections::of_job(&table, &id)?,
        // A load that was aborted, or that found no files, has no receipt.
        Some(last) => Some(Rejections::of_job(&table, last)?.unwrap_or_default()),
        None => match table.load_history()?.files().iter().rfind(|load| load.pipe.is_none()) {
            Some(last) => Rejections::of_job(&table, &last.job)?,
            None => None,
        },
    };
    let unknown = || {
        Error::compilation(
            UNKNOWN_JOB,
            format!("Invalid argument [JOB_ID] for table function: no load '{id}' is known"),
        )
        .with_hint(
            "A COPY that rejects rows gives its id in a warning. Its rows are kept for 64 days, or until TRUNCATE.",
        )
        .at(job.span())
    };
    Ok(errors(run, &found.ok_or_else(unknown)?))
}

/// The rows that a pipe rejected from the files that it loaded in a span of time.
pub(crate) fn validate_pipe_load(run: &Execution, call: &TableCall) -> Result<Outcome> {
    let [name, start, end] = call.arguments(["PIPE_NAME", "START_TIME", "END_TIME"])?;
    let pipe = run.object(Kind::Pipe, &name.name()?.ok_or_else(|| name.missing())?, Privilege::Monitor)?;
    let span = start.instant()?.ok_or_else(|| start.missing())?..=end.instant()?.unwrap_or(DateTime::<Utc>::MAX_UTC);
    let (_, table) = table::open_to_read(run, &crate::statements::pipes::target_of(run.session, &pipe)?)?;
    let (history, mut all, mut seen) = (table.load_history()?, Rejections::default(), HashSet::new());
    let is_wanted =
        |load: &&LoadedFile| load.pipe == Some(pipe.id) && load.errors_seen > 0 && span.contains(&load.loaded_at);
    for load in history.files().iter().filter(is_wanted).filter(|load| !load.job.is_empty() && seen.insert(&load.job)) {
        let own = Rejections::of_job(&table, &load.job)?.unwrap_or_default();
        all.files.extend(own.files);
        all.lost += own.lost;
    }
    Ok(errors(run, &all))
}

fn errors(run: &Execution, found: &Rejections) -> Outcome {
    if found.lost > 0 {
        run.progress.warn(format!("{} more rejected rows are not listed: firn keeps {KEPT_REJECTIONS}.", found.lost));
    }
    let rows: Vec<(&String, &Rejected)> =
        found.files.iter().flat_map(|(file, rejected)| rejected.iter().map(move |row| (file, row))).collect();
    // A file that is not text has no lines, and a fault of a whole file has no row.
    let in_text = |row: &Rejected, number: u64| (row.at.line > 0).then_some(number);
    Listing::of(&rows)
        .text("ERROR", |(_, row)| row.at.error.message())
        .text("FILE", |(file, _)| file)
        .count("LINE", |(_, row)| in_text(row, row.at.line))
        .count("CHARACTER", |(_, row)| in_text(row, row.at.character))
        .count("BYTE_OFFSET", |(_, row)| in_text(row, row.at.offset))
        .text("CATEGORY", |(_, row)| category(row))
        .integer("CODE", |(_, row)| i64::from(row.at.error.code().number))
        .text("SQL_STATE", |(_, row)| &row.at.error.code().sqlstate)
        .optional_text("COLUMN_NAME", |(_, row)| row.at.column.as_ref())
        .count("ROW_NUMBER", |(_, row)| (row.at.row > 0).then_some(row.at.row))
        .count("ROW_START_LINE", |(_, row)| in_text(row, row.at.row_start_line))
        .optional_text("REJECTED_RECORD", |(_, row)| row.text.as_ref())
        .finish()
}

fn category(rejected: &Rejected) -> &'static str {
    match rejected.at.error.code().number {
        _ if rejected.at.row == 0 => "other",
        100016 | 100063 | 100065 | 100068 | 100069 | 100080 | 100100 | 100144 => "parsing",
        100072 | 100088 => "other",
        _ => "conversion",
    }
}
