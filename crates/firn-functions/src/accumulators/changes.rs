//! Counts how often a value differs from the last one that was not NULL.

use arrow::array::{ArrayRef, AsArray};
use datafusion::common::ScalarValue;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::Accumulator;

use super::only_in_windows;

#[derive(Debug, Default)]
pub(super) struct Changes {
    /// No key is empty.
    last: Vec<u8>,
    count: i64,
}

impl Accumulator for Changes {
    fn update_batch(&mut self, values: &[ArrayRef]) -> PlanResult<()> {
        for key in values[0].as_binary::<i32>().iter().flatten() {
            self.count += i64::from(!self.last.is_empty() && self.last != key);
            key.clone_into(&mut self.last);
        }
        Ok(())
    }

    fn evaluate(&mut self) -> PlanResult<ScalarValue> {
        Ok(ScalarValue::Int64(Some(self.count)))
    }

    fn size(&self) -> usize {
        size_of::<Changes>() + self.last.capacity()
    }

    fn state(&mut self) -> PlanResult<Vec<ScalarValue>> {
        only_in_windows()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> PlanResult<()> {
        only_in_windows()
    }
}
