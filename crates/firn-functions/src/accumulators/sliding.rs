//! An aggregate over a frame that moves. DataFusion would subtract the rows that leave, which for floats loses digits
//! and never gets past a NaN.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use datafusion::common::ScalarValue;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};

use super::only_in_windows;

#[derive(Debug)]
pub(super) struct Sliding {
    function: AggregateFunctionExpr,
    /// The arguments in the frame's rows.
    frame: Vec<ArrayRef>,
}

impl Sliding {
    pub fn new(function: Arc<AggregateUDF>, arguments: &AccumulatorArgs<'_>) -> PlanResult<Sliding> {
        let builder =
            AggregateExprBuilder::new(function, arguments.exprs.to_vec()).with_distinct(arguments.is_distinct);
        let function = builder.schema(Arc::new(arguments.schema.clone())).alias(arguments.name).build()?;
        Ok(Sliding { function, frame: Vec::new() })
    }
}

impl Accumulator for Sliding {
    fn update_batch(&mut self, values: &[ArrayRef]) -> PlanResult<()> {
        if self.frame.is_empty() {
            self.frame = values.to_vec();
            return Ok(());
        }
        for (known, added) in self.frame.iter_mut().zip(values) {
            *known = concat(&[&**known, &**added])?;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> PlanResult<()> {
        for (known, gone) in self.frame.iter_mut().zip(values) {
            *known = known.slice(gone.len(), known.len() - gone.len());
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> PlanResult<ScalarValue> {
        let mut fresh = self.function.create_accumulator()?;
        if !self.frame.is_empty() {
            fresh.update_batch(&self.frame)?;
        }
        fresh.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Sliding>() + self.frame.iter().map(|values| values.get_array_memory_size()).sum::<usize>()
    }

    fn state(&mut self) -> PlanResult<Vec<ScalarValue>> {
        only_in_windows()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> PlanResult<()> {
        only_in_windows()
    }
}
