//! VALIDATION_MODE: reads what a COPY would, and loads and records nothing.

use std::sync::Arc;

use arrow::array::RecordBatch;
use firn_table::Table;
use firn_types::{Limits, Progress, Result};

use crate::coordinator::Coordinator;
use crate::plan::Sizes;
use crate::rejected::{Rejected, Rejections};
use crate::select::select;
use crate::unit::Recipe;
use crate::{Batches, CopyRequest, OnError, names};

/// The errors that a load would meet.
pub fn find_errors(table: &Table, request: &CopyRequest, limits: Limits, progress: &Progress) -> Result<Rejections> {
    let selection = select(request, table, progress)?;
    let (layout, sizes) = (request.layout(table.schema())?, Sizes::for_columns(request.columns.len()));
    let recipe = Recipe { hopeless_at: Some(0), ..Recipe::new(layout, OnError::Continue, sizes) };
    let mut load = Coordinator::new(&selection.files, (recipe, None), OnError::Continue, limits, progress)?;
    load.settle(table)?;
    let mut found = load.rejections();
    found.files.extend(selection.missing.into_iter().map(|(name, error)| (name, vec![Rejected::file(error)])));
    Ok(found)
}

/// The first `rows` rows that a load would add, or the error of the first bad one among them.
pub fn preview(table: &Table, request: &CopyRequest, mut rows: u64, progress: &Progress) -> Result<Vec<RecordBatch>> {
    let (layout, mut taken) = (Arc::new(request.layout(table.schema())?), Vec::new());
    for file in select(request, table, progress)?.files {
        names::check(&file, &layout, progress)?;
        for batch in Batches::new(&file, layout.clone(), progress)? {
            progress.check_cancelled()?;
            let batch = batch?;
            let length = rows.min(batch.num_rows() as u64);
            taken.push(batch.slice(0, length as usize));
            rows -= length;
            if rows == 0 {
                return Ok(taken);
            }
        }
    }
    Ok(taken)
}
