//! Has DataFusion forget which columns determine which others.
//!
//! Once a key has passed through a join, it takes that key to determine every column of a later aggregate. Rules then
//! drop keys of groups and sorts, and whole DISTINCT steps.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, FunctionalDependencies};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::Rewritten;

/// The rules that read them. Any other may work them out again.
pub(super) const READERS: [&str; 4] =
    ["replace_distinct_aggregate", "eliminate_join", "eliminate_duplicated_expr", "optimize_projections"];

#[derive(Debug)]
pub(super) struct ForgetDependencies;

impl OptimizerRule for ForgetDependencies {
    fn name(&self) -> &str {
        "forget_dependencies"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, mut step: LogicalPlan, _: &dyn OptimizerConfig) -> Rewritten {
        // The other steps have their input's schema.
        let schema = match &mut step {
            step if step.schema().functional_dependencies().is_empty() => None,
            LogicalPlan::Projection(own) => Some(&mut own.schema),
            LogicalPlan::Aggregate(own) => Some(&mut own.schema),
            LogicalPlan::Window(own) => Some(&mut own.schema),
            LogicalPlan::Join(own) => Some(&mut own.schema),
            LogicalPlan::Union(own) => Some(&mut own.schema),
            LogicalPlan::EmptyRelation(own) => Some(&mut own.schema),
            _ => None,
        };
        let Some(schema) = schema else { return Ok(Transformed::no(step)) };
        *schema = Arc::new(DFSchema::clone(schema).with_functional_dependencies(FunctionalDependencies::empty())?);
        Ok(Transformed::yes(step))
    }
}
