//! The values of sequences, AUTOINCREMENT columns and SEQ8.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use arrow::array::{ArrayRef, Int64Array};
use firn_load::Counter;
use firn_types::{Result, SqlType};

use crate::error::Explained;
use crate::typing::Typed;
use crate::volatile::{self, Source};

/// The next `rows` values of `counter`, which has checked that they fit `sql_type`.
pub fn next_values(counter: &dyn Counter, rows: usize, sql_type: SqlType) -> Result<ArrayRef> {
    let (first, step) = (counter.take(rows)?, counter.step());
    // The product may pass 64 bits on the way from a negative value to a positive one.
    let values = (0..rows as i64).map(|row| first.wrapping_add(row.wrapping_mul(step)));
    let values: ArrayRef = Arc::new(Int64Array::from_iter_values(values));
    arrow::compute::cast(&values, &sql_type.arrow_type()).explained()
}

/// An expression that gives each row another of the counter's values.
pub fn next_value(counter: Arc<dyn Counter>) -> Typed {
    volatile::call(Source::Counter(counter), Vec::new())
}

/// Counts from 0, for one call in one statement.
#[derive(Debug, Default)]
pub struct RowCounter(AtomicI64);

impl Counter for RowCounter {
    fn take(&self, count: usize) -> Result<i64> {
        Ok(self.0.fetch_add(count as i64, Relaxed))
    }

    fn step(&self) -> i64 {
        1
    }
}
