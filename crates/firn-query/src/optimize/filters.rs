//! Keeps DataFusion from moving or copying a condition to where it means something else.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::Rewritten;
use crate::operator::Opaque;

pub(super) fn push_down(rule: &dyn OptimizerRule, step: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let filter = match step {
        LogicalPlan::Filter(filter) => filter,
        LogicalPlan::Join(join) if calculates_with_keys(&join, None) => {
            return without_copies(rule, LogicalPlan::Join(join), config);
        }
        step => return rule.rewrite(step, config),
    };
    let over = |condition, input| Filter::try_new(condition, input).map(LogicalPlan::Filter);
    if filter.predicate.is_volatile() {
        // RANDOM() must be drawn for each row that the query has here.
        let (drawn, plain): (Vec<_>, Vec<_>) =
            split_conjunction_owned(filter.predicate.clone()).into_iter().partition(Expr::is_volatile);
        return Ok(match conjunction(drawn).zip(conjunction(plain)) {
            Some((drawn, plain)) => Transformed::yes(over(drawn, Arc::new(over(plain, filter.input)?))?),
            None => Transformed::no(LogicalPlan::Filter(filter)),
        });
    }
    let stays = match &*filter.input {
        // The rule would merge the two and go on past this wrapper.
        LogicalPlan::Filter(below) if !below.predicate.is_volatile() => {
            let mut conditions = split_conjunction(&below.predicate);
            for condition in split_conjunction(&filter.predicate) {
                conditions.extend((!conditions.contains(&condition)).then_some(condition));
            }
            let merged = conjunction(conditions.into_iter().cloned()).unwrap_or_default();
            return push_down(rule, over(merged, below.input.clone())?, config).map(|done| Transformed::yes(done.data));
        }
        LogicalPlan::Join(join) if calculates_with_keys(join, Some(&filter.predicate)) => {
            return without_copies(rule, LogicalPlan::Filter(filter), config);
        }
        LogicalPlan::Filter(_) => true,
        // Below it, a condition without columns would empty the input and not drop the row.
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        input => Opaque::of(input).is_some(),
    };
    let step = LogicalPlan::Filter(filter);
    if stays { Ok(Transformed::no(step)) } else { rule.rewrite(step, config) }
}

/// A condition on one key is copied to the other. A function would then meet values that it fails on, and to see
/// whether the copy is allowed the rule calls it with arrays of no type.
fn calculates_with_keys(join: &Join, above: Option<&Expr>) -> bool {
    let keys: Vec<_> = join.on.iter().flat_map(|(left, right)| [left, right]).filter_map(Expr::try_as_col).collect();
    let calculates = |part: &Expr| {
        Ok(matches!(part, Expr::ScalarFunction(_)) && part.column_refs().iter().any(|column| keys.contains(column)))
    };
    above.into_iter().chain(&join.filter).any(|condition| condition.exists(calculates).unwrap_or(true))
}

/// The rule copies nothing across a join that is marked as one for NOT IN, of which firn makes none.
fn without_copies(rule: &dyn OptimizerRule, step: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    fn marked(step: LogicalPlan, null_aware: bool) -> LogicalPlan {
        match step {
            LogicalPlan::Join(join) => LogicalPlan::Join(Join { null_aware, ..join }),
            LogicalPlan::Filter(mut filter) => {
                filter.input = Arc::new(marked(Arc::unwrap_or_clone(filter.input), null_aware));
                LogicalPlan::Filter(filter)
            }
            step => step,
        }
    }
    Ok(rule.rewrite(marked(step, true), config)?.update_data(|step| marked(step, false)))
}
