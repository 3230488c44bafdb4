//! Tests of stored times in terms of their microseconds, which scans can skip rows by.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::Rewritten;
use crate::typing::stored_time::in_stored_terms;

/// It follows the pushing down of filters, which brings them to where the times are joined from their columns.
#[derive(Debug)]
pub(super) struct TestStoredTimes;

impl OptimizerRule for TestStoredTimes {
    fn name(&self) -> &str {
        "test_stored_times"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, step: LogicalPlan, _: &dyn OptimizerConfig) -> Rewritten {
        if !matches!(step, LogicalPlan::Filter(_) | LogicalPlan::TableScan(_)) {
            return Ok(Transformed::no(step));
        }
        step.map_expressions(|condition| {
            condition
                .transform_up(|test| Ok(in_stored_terms(&test).map_or_else(|| Transformed::no(test), Transformed::yes)))
        })
    }
}
