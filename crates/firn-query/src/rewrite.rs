//! Removing rows from a table, by writing again the files that hold them.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use firn_load::BatchWriter;
use firn_table::{CommitOutcome, Operation, Table};
use firn_types::fleet::JobKind;
use firn_types::{DataFile, Error, Result};
use serde::{Deserialize, Serialize};

use crate::Context;
use crate::bind::Binder;
use crate::error::Explained;
use crate::execute::{self, Settings};
use crate::scan::TableScan;
use crate::tally::Places;
use crate::write::{Written, first_cause, on_threads};

/// A file that loses some of its rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Thinned {
    file: DataFile,
    first_place: u64,
    removed: Places,
}

/// Removes the rows that `written` has tallied from `files`, and adds its files, in one commit. If that does not happen,
/// the new files are deleted.
pub(crate) fn commit(
    context: &Context<'_>,
    table: &mut Table,
    operation: Operation,
    files: &[DataFile],
    Written { inserted: mut added, updated, tally }: Written,
) -> Result<CommitOutcome> {
    let (inserted, mut old, mut thinned, mut end) = (added.len(), Vec::new(), Vec::new(), 0);
    added.extend(updated);
    for file in files {
        let places = end..end + file.rows;
        end = places.end;
        let count = tally.removed.count(places.clone());
        old.extend((count > 0).then(|| file.clone()));
        if (1..file.rows).contains(&count) {
            thinned.push(Thinned {
                file: file.clone(),
                first_place: places.start,
                removed: tally.removed.around(&places),
            });
        }
    }
    if old.is_empty() && added.is_empty() {
        return Ok(CommitOutcome::Committed);
    }
    let written = write_kept(context, table, &thinned, &mut added).and_then(|()| context.progress.check_cancelled());
    let outcome = written.and_then(|()| table.replace_files(operation, &old, &added, inserted));
    if outcome != Ok(CommitOutcome::Committed) {
        table.discard(&added);
    }
    outcome
}

/// Each thread or worker takes a share of the files, and joins what stays of them.
fn write_kept(context: &Context<'_>, table: &Table, thinned: &[Thinned], added: &mut Vec<DataFile>) -> Result<()> {
    let shares = |count: usize| thinned.chunks(thinned.len().div_ceil(count).max(1)).collect::<Vec<_>>();
    if let Some(fleet) = context.progress.fleet(thinned.iter().map(|thinned| thinned.file.size).sum())
        && let Ok(blueprint) = table.blueprint(&*fleet)
    {
        let kept =
            fleet.map::<Vec<DataFile>>(JobKind::Query, &blueprint, &shares(fleet.threads().max(1)), &context.progress);
        return kept.map(|kept| added.extend(kept.concat()));
    }
    let settings = Settings { limits: context.limits.for_one_thread(), ..context.settings() };
    let kept = on_threads(shares(context.limits.threads), |share| keep(&settings, table, share));
    first_cause(kept.into_iter().filter_map(|files| files.map(|files| added.extend(files)).err()).collect())
}

/// Copies the rows that stay.
pub(crate) fn keep(settings: &Settings, table: &Table, share: &[Thinned]) -> Result<Vec<DataFile>> {
    let (context, mut writer) = (Context::detached(settings), BatchWriter::new(table, settings.limits));
    for Thinned { file, first_place, removed } in share {
        let (binder, scan) = (Binder::new(&context, None), TableScan::of_files(table, vec![file.clone()]));
        let mut place = *first_place;
        for batch in execute::run(&context, &binder.finish(binder.rows_in_order(Arc::new(scan))?)?)? {
            let batch = batch?;
            let stays = BooleanBuffer::collect_bool(batch.num_rows(), |row| !removed.contains(place + row as u64));
            place += batch.num_rows() as u64;
            writer.write(&filter_record_batch(&batch, &BooleanArray::from(stays)).explained()?)?;
        }
        if place - first_place != file.rows {
            return Err(Error::storage(format!("read '{}'", file.path), "it has not as many rows as the log says"));
        }
    }
    writer.finish()
}
