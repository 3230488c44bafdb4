//! Hides from DataFusion that a column is constant, where it would draw a wrong conclusion.
//!
//! It takes such a column for constant even after an outer join has added NULLs, and so drops a sort by it. It may fail
//! to see that rows are in the order that it asked for, and it counts one distinct value where there are no rows.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use datafusion::physical_plan::PlanProperties;

use crate::operator::{Opaque, Operator, Step, partitions, unordered};

/// For a plan that is optimised already.
pub(crate) fn hide_constants(plan: LogicalPlan) -> PlanResult<LogicalPlan> {
    let hide = |step: LogicalPlan| match step {
        LogicalPlan::Join(mut join) => {
            if matches!(join.join_type, JoinType::Left | JoinType::Full) {
                join.right = Arc::new(veiled(Arc::unwrap_or_clone(join.right)));
            }
            if matches!(join.join_type, JoinType::Right | JoinType::Full) {
                join.left = Arc::new(veiled(Arc::unwrap_or_clone(join.left)));
            }
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        // A sort that is pushed down loses the keys that are constant there, and is then not the sort asked for.
        step if matches!(step, LogicalPlan::Sort(_)) || counts_distinct(&step) => {
            step.map_children(|input| Ok(Transformed::yes(veiled(input))))
        }
        step if is_misled(&step) => {
            let is_window = matches!(step, LogicalPlan::Window(_));
            step.map_children(|input| hide_below(input, is_window))
        }
        step => Ok(Transformed::no(step)),
    };
    plan.transform_up_with_subqueries(hide).data()
}

/// It would answer from statistics, which give a column one distinct value though a filter may leave only its NULLs.
fn counts_distinct(step: &LogicalPlan) -> bool {
    let LogicalPlan::Aggregate(aggregate) = step else { return false };
    let is_distinct = |part: &Expr| Ok(matches!(part, Expr::AggregateFunction(call) if call.params.distinct));
    aggregate.group_expr.is_empty() && aggregate.aggr_expr.iter().any(|call| call.exists(is_distinct).unwrap_or(true))
}

fn is_misled(step: &LogicalPlan) -> bool {
    match step {
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        _ => matches!(step, LogicalPlan::Sort(_) | LogicalPlan::Window(_)),
    }
}

fn hide_below(step: LogicalPlan, of_window: bool) -> PlanResult<Transformed<LogicalPlan>> {
    if is_misled(&step) {
        return Ok(Transformed::no(step));
    }
    // Their equalities make keys constant, which a window then misses in the order of its rows.
    if of_window && matches!(step, LogicalPlan::Filter(_) | LogicalPlan::Join(_)) {
        return Ok(Transformed::yes(veiled(step)));
    }
    let step = step.map_children(|input| hide_below(input, of_window))?.data;
    let columns = match &step {
        LogicalPlan::Projection(projection) => &projection.expr[..],
        LogicalPlan::Aggregate(aggregate) => &aggregate.group_expr,
        _ => &[],
    };
    // A sort that is pushed into the sides of a union drops the keys that are constant or equal in each.
    let is_safe = columns.iter().all(Expr::any_column_refs) && !matches!(step, LogicalPlan::Union(_));
    Ok(Transformed::yes(if is_safe { step } else { veiled(step) }))
}

fn veiled(step: LogicalPlan) -> LogicalPlan {
    Opaque { operator: Arc::new(Veil), schema: step.schema().clone(), input: Some(step) }.into_plan()
}

pub(crate) struct Veil;

impl Operator for Veil {
    fn name(&self) -> &'static str {
        "VeilExec"
    }

    fn properties(&self, input: &Step) -> Arc<PlanProperties> {
        unordered(input.schema(), partitions(input))
    }

    fn keeps_rows(&self) -> bool {
        true
    }

    fn passes_bounds(&self) -> bool {
        true
    }

    fn execute(&self, input: &Step, partition: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        input.execute(partition, task)
    }
}
