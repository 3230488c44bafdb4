//! Joins a table's small files as they are, with no search for a better order.

use std::collections::BTreeMap;
use std::sync::Arc;

use firn_load::BatchWriter;
use firn_table::{CommitOutcome, Table};
use firn_types::{DataFile, Result};

use crate::bind::Binder;
use crate::scan::TableScan;
use crate::{BATCH_ROWS, Context, execute};

/// So many files of like size make one, so a row is written again only a few times on its way to a large file.
const FAN_IN: usize = 8;
const SMALLEST_BYTES: u64 = 64 << 10;
const LARGE_BYTES: u64 = 32 << 20;
const MOST_BYTES_AT_ONCE: u64 = 512 << 20;

/// The files to join next: enough of one partition that are of like size. Those that OPTIMIZE wrote are left alone.
pub fn due_for_compaction(table: &Table) -> Result<Option<Vec<DataFile>>> {
    let scan = TableScan::new(table)?;
    let mut tiers: BTreeMap<(u32, String), Vec<DataFile>> = BTreeMap::new();
    for file in scan.files().iter().filter(|file| file.size < LARGE_BYTES && file.packing.is_none()) {
        let tier = (file.size / SMALLEST_BYTES).max(1).ilog(FAN_IN as u64);
        tiers.entry((tier, file.partition_key(&scan.partition_ids))).or_default().push(file.clone());
    }
    let mut bytes = 0;
    let fits = |file: &DataFile| {
        bytes += file.size;
        bytes <= MOST_BYTES_AT_ONCE
    };
    Ok(tiers
        .into_values()
        .find(|files| files.len() >= FAN_IN)
        .map(|files| files.into_iter().take_while(fits).collect()))
}

/// Replaces `old` with as few files as hold the same rows, and says whether that left fewer.
pub fn compact(context: &Context<'_>, table: &mut Table, old: &[DataFile]) -> Result<bool> {
    let (binder, scan) = (Binder::new(context, None), TableScan::to_rewrite(table, old.to_vec()));
    let plan = execute::on_deep_stack(|| binder.finish(binder.rows_in_order(Arc::new(scan))?))?;
    let with_ids = table.with_row_ids();
    let mut writer = BatchWriter::new(&with_ids, context.limits);
    execute::run(&Context { batch_rows: BATCH_ROWS, ..context.clone() }, &plan)?
        .try_for_each(|batch| writer.write(&batch?))?;
    let new = writer.finish()?;
    let is_done = match context.progress.check_cancelled() {
        Ok(()) if new.len() < old.len() => table.compact(old, &new).map(|outcome| outcome == CommitOutcome::Committed),
        other => other.map(|()| false),
    };
    if is_done != Ok(true) {
        table.discard(&new);
    }
    is_done
}
