//! Removing rows from a table, by writing again the files that hold them.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, not};
use firn_load::BatchWriter;
use firn_table::{ChangeFile, CommitOutcome, Operation, Table};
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

/// The new files for the rows of some thinned ones.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Parted {
    kept: Vec<DataFile>,
    /// Only in a table that tracks changes.
    removed: Vec<DataFile>,
}

impl Parted {
    fn extend(&mut self, other: Parted) {
        self.kept.extend(other.kept);
        self.removed.extend(other.removed);
    }

    pub fn discard(&self, table: &Table) {
        table.discard(&self.kept);
        table.discard(&self.removed);
    }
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
    let (mut emptied, mut parted) = (Vec::new(), Parted::default());
    added.extend(updated);
    for file in files {
        let places = end..end + file.rows;
        end = places.end;
        let count = tally.removed.count(places.clone());
        old.extend((count > 0).then(|| file.clone()));
        emptied.extend((count > 0 && count == file.rows).then(|| file.clone()));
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
    let written = write_kept(context, table, &thinned, &mut parted).and_then(|()| context.progress.check_cancelled());
    let (changes, new) =
        (ChangeFile::all(&[&emptied[..], &parted.removed].concat(), &added), [&added[..], &parted.kept].concat());
    let outcome = written.and_then(|()| table.rewrite_files(operation, &old, (&new, inserted), &changes));
    if outcome != Ok(CommitOutcome::Committed) {
        parted.discard(table);
        table.discard(&added);
    }
    outcome
}

/// Each thread or worker takes a share of the files, and joins what stays of them.
fn write_kept(context: &Context<'_>, table: &Table, thinned: &[Thinned], parted: &mut Parted) -> Result<()> {
    let shares = |count: usize| thinned.chunks(thinned.len().div_ceil(count).max(1)).collect::<Vec<_>>();
    if let Some(fleet) = context.progress.fleet(thinned.iter().map(|thinned| thinned.file.size).sum())
        && let Ok(blueprint) = table.blueprint(&*fleet)
    {
        let kept = fleet.map::<Parted>(JobKind::Query, &blueprint, &shares(fleet.threads().max(1)), &context.progress);
        return kept.map(|kept| kept.into_iter().for_each(|share| parted.extend(share)));
    }
    let settings = Settings { limits: context.limits.for_one_thread(), ..context.settings() };
    let kept = on_threads(shares(context.limits.threads), |share| keep(&settings, table, share));
    first_cause(kept.into_iter().filter_map(|share| share.map(|share| parted.extend(share)).err()).collect())
}

/// Copies the rows that stay, and for streams those that go.
pub(crate) fn keep(settings: &Settings, table: &Table, share: &[Thinned]) -> Result<Parted> {
    let (context, with_ids, tracks) = (Context::detached(settings), table.with_row_ids(), table.tracks_changes());
    let [mut writer, mut gone] = [(); 2].map(|()| BatchWriter::new(&with_ids, settings.limits));
    for Thinned { file, first_place, removed } in share {
        let (binder, scan) = (Binder::new(&context, None), TableScan::to_rewrite(table, vec![file.clone()]));
        let mut place = *first_place;
        for batch in execute::run(&context, &binder.finish(binder.rows_in_order(Arc::new(scan))?)?)? {
            let batch = batch?;
            let stays = BooleanBuffer::collect_bool(batch.num_rows(), |row| !removed.contains(place + row as u64));
            place += batch.num_rows() as u64;
            let stays = BooleanArray::from(stays);
            writer.write(&filter_record_batch(&batch, &stays).explained()?)?;
            if tracks && stays.false_count() > 0 {
                gone.write(&not(&stays).and_then(|goes| filter_record_batch(&batch, &goes)).explained()?)?;
            }
        }
        if place - first_place != file.rows {
            return Err(Error::storage(format!("read '{}'", file.path), "it has not as many rows as the log says"));
        }
    }
    let kept = writer.finish()?;
    Ok(Parted { removed: gone.finish().inspect_err(|_| table.discard(&kept))?, kept })
}
