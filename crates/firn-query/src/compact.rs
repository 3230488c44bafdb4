//! Reads a table's files in the order of their rows: to join small ones as they are, or to show the first rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use firn_load::BatchWriter;
use firn_table::Table;
use firn_types::{DataFile, Result};

use crate::bind::Binder;
use crate::scan::TableScan;
use crate::{BATCH_ROWS, Context, execute};

/// Writes as few files as hold the rows of `old`. They are the caller's to commit or discard.
pub fn joined_files(context: &Context<'_>, table: &Table, old: &[DataFile]) -> Result<Vec<DataFile>> {
    let (binder, scan) = (Binder::new(context, None), TableScan::to_rewrite(table, old.to_vec()));
    let plan = execute::on_deep_stack(|| binder.finish(binder.rows_in_order(Arc::new(scan))?))?;
    let with_ids = table.with_row_ids();
    let mut writer = BatchWriter::new(&with_ids, context.limits);
    execute::run(&Context { batch_rows: BATCH_ROWS, ..context.clone() }, &plan)?
        .try_for_each(|batch| writer.write(&batch?))?;
    writer.finish()
}

pub fn first_rows(context: &Context<'_>, table: &Table, count: usize) -> Result<Vec<RecordBatch>> {
    let (binder, scan) = (Binder::new(context, None), TableScan::to_rewrite(table, table.data_files()?));
    let plan = execute::on_deep_stack(|| binder.finish(binder.rows_in_order(Arc::new(scan))?))?;
    let (mut rows, mut batches, mut room) = (execute::run(context, &plan)?, Vec::new(), count);
    while room > 0
        && let Some(batch) = rows.next().transpose()?
    {
        let taken = room.min(batch.num_rows());
        batches.push(batch.slice(0, taken));
        room -= taken;
    }
    Ok(batches)
}
