//! Lifts a subquery's conditions on outer columns to its top, where they can be those of a join.

use datafusion::common::Column;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Aggregate, BinaryExpr, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator};

use super::{Correlation, conditions_of, exprs, extended, filtered, joined, projected, substituted};
use crate::plan::Names;

/// A plan that uses no outer column, and the conditions that its rows have yet to pass.
type Pulled = (LogicalPlan, Vec<Expr>);

pub(super) struct Puller<'a> {
    pub outer: Correlation<'a>,
    pub names: &'a Names,
}

impl Puller<'_> {
    /// `None` if a step would give other rows once the conditions are above it.
    pub fn pull(&self, plan: &LogicalPlan) -> PlanResult<Option<Pulled>> {
        if !self.outer.is_below(plan) {
            return Ok(Some((plan.clone(), Vec::new())));
        }
        if plan.expressions().iter().any(Expr::is_volatile) {
            return Ok(None);
        }
        let apart = |conditions: Vec<Expr>| -> (Vec<_>, Vec<_>) {
            conditions.into_iter().partition(|condition| self.outer.is_in(condition))
        };
        Ok(Some(match plan {
            LogicalPlan::Filter(filter) => {
                let Some((input, below)) = self.pull(&filter.input)? else { return Ok(None) };
                let (lifted, kept) = apart(split_conjunction_owned(filter.predicate.clone()));
                (filtered(input, kept)?, [below, lifted].concat())
            }
            LogicalPlan::Projection(projection) if !self.outer.is_in_step(plan) => {
                let Some((input, conditions)) = self.pull(&projection.input)? else { return Ok(None) };
                let mut passed: Vec<(Column, Expr)> = Vec::new();
                let mut columns = projection.expr.clone();
                for column in conditions.iter().flat_map(Expr::column_refs) {
                    if passed.iter().all(|(known, _)| known != column) {
                        let name = self.names.column("inner");
                        columns.push(Expr::Column(column.clone()).alias(&name.name));
                        passed.push((column.clone(), Expr::Column(name)));
                    }
                }
                let conditions = conditions.into_iter().map(|condition| substituted(condition, &passed));
                (projected(input, columns)?, conditions.collect::<PlanResult<_>>()?)
            }
            LogicalPlan::Join(join) => {
                let (Some((left, on_left)), Some((right, on_right))) =
                    (self.pull(&join.left)?, self.pull(&join.right)?)
                else {
                    return Ok(None);
                };
                let (lifted, kept) = apart(conditions_of(join));
                let keeps_left = matches!(join.join_type, JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti);
                if join.join_type != JoinType::Inner && !(keeps_left && on_right.is_empty() && lifted.is_empty()) {
                    return Ok(None);
                }
                (joined(left, right, join.join_type, kept)?, [on_left, on_right, lifted].concat())
            }
            LogicalPlan::Aggregate(aggregate) if !aggregate.group_expr.is_empty() => {
                return Ok(self.group(aggregate)?.map(|(pulled, _)| pulled));
            }
            _ => return Ok(None),
        }))
    }

    /// The aggregate with a further key for each inner value that must equal an outer one, and those keys.
    pub fn group(&self, aggregate: &Aggregate) -> PlanResult<Option<(Pulled, Vec<Column>)>> {
        if aggregate.group_expr.iter().chain(&aggregate.aggr_expr).any(|expr| self.outer.is_in(expr)) {
            return Ok(None);
        }
        let Some((input, mut conditions)) = self.pull(&aggregate.input)? else { return Ok(None) };
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        for condition in conditions.iter_mut().filter(|condition| condition.any_column_refs()) {
            let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return Ok(None) };
            let (inner, outer) = if self.outer.is_in(left) { (right, left) } else { (left, right) };
            if self.outer.is_in(inner) || outer.any_column_refs() {
                return Ok(None);
            }
            let key = self.names.column("key");
            values.push(std::mem::replace(&mut **inner, Expr::Column(key.clone())).alias(&key.name));
            keys.push(key);
        }
        let groups = aggregate.group_expr.iter().cloned().chain(exprs(&keys));
        let plan = LogicalPlanBuilder::from(extended(input, values)?).aggregate(groups, aggregate.aggr_expr.clone())?;
        Ok(Some(((plan.build()?, conditions), keys)))
    }
}
