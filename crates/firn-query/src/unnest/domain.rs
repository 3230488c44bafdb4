//! Runs a subquery for all values of its outer columns at once, as in Neumann and Kemper, "Unnesting Arbitrary Queries".
//!
//! Those values are the *domain*. Each input is paired with all of it, and each step then keeps the pairs apart.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result as PlanResult;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, FetchType, Join, JoinType, Limit, LogicalPlan, LogicalPlanBuilder, SkipType, Union,
    WindowFrame, lit, when,
};

use firn_functions::codec::is_portable;

use super::{Correlation, all_same, conditions_of, exprs, extended, filtered, joined, projected, refused};
use crate::flatten::Flatten;
use crate::plan::Names;
use crate::shared::shared_again;

/// A plan, and its columns that hold the values of the outer ones.
type Keyed = (LogicalPlan, Vec<Column>);

pub(super) struct Domain<'a> {
    pub outer: Correlation<'a>,
    /// The outer rows.
    pub source: &'a LogicalPlan,
    pub names: &'a Names,
    /// Shared rows are shared only among plans with the same domain.
    pub id: u64,
}

impl Domain<'_> {
    /// Its columns are those of `plan`, and then the keys.
    pub fn run(&self, plan: &LogicalPlan) -> PlanResult<Keyed> {
        let (rows, keys) = self.step(plan)?;
        Ok((projected(rows, exprs(&plan.schema().columns()).chain(exprs(&keys)))?, keys))
    }

    fn values(&self) -> PlanResult<Keyed> {
        let keys: Vec<Column> = self.outer.0.iter().map(|_| self.names.column("outer")).collect();
        let renamed = exprs(self.outer.0).zip(&keys).map(|(column, key)| column.alias(&key.name));
        Ok((LogicalPlanBuilder::from(projected(self.source.clone(), renamed)?).distinct()?.build()?, keys))
    }

    fn read(&self, keys: &[Column], exprs: &[Expr]) -> PlanResult<Vec<Expr>> {
        exprs.iter().map(|expr| self.outer.read_from(keys, expr.clone())).collect()
    }

    fn step(&self, plan: &LogicalPlan) -> PlanResult<Keyed> {
        if !self.outer.is_below(plan) {
            let (values, keys) = self.values()?;
            return Ok((joined(values, plan.clone(), JoinType::Inner, Vec::new())?, keys));
        }
        if plan.expressions().iter().any(has_state) {
            return Err(refused("that has both outer columns and a call such as SEQ4 or NEXTVAL"));
        }
        let (input, keys) = match plan {
            LogicalPlan::Join(join) => return self.join(join),
            LogicalPlan::Union(union) => return self.union(union),
            LogicalPlan::Limit(limit) => return self.limit(limit),
            _ => self.run(plan.inputs().first().ok_or_else(|| refused("of this shape"))?)?,
        };
        let own = self.read(&keys, &plan.expressions())?;
        let rows = match plan {
            LogicalPlan::Projection(_) => projected(input, own.into_iter().chain(exprs(&keys)))?,
            LogicalPlan::Filter(_) => filtered(input, own)?,
            LogicalPlan::Distinct(Distinct::All(_)) => LogicalPlanBuilder::from(input).distinct()?.build()?,
            LogicalPlan::Window(_) => {
                let calls = own.into_iter().map(|call| partitioned(call, &keys)).collect::<PlanResult<Vec<_>>>()?;
                LogicalPlanBuilder::from(input).window(calls)?.build()?
            }
            LogicalPlan::Aggregate(Aggregate { group_expr, .. }) => {
                let (groups, calls) = own.split_at(group_expr.len());
                if groups.is_empty() {
                    return self.total((input, keys), calls);
                }
                let groups = groups.iter().cloned().chain(exprs(&keys));
                LogicalPlanBuilder::from(input).aggregate(groups, calls.to_vec())?.build()?
            }
            _ if let Some(flatten) = Flatten::of(plan) => flatten.over(input)?.into_plan(),
            _ if let Some(shared) = shared_again(plan, &input, self.id) => shared,
            // An order means nothing without a limit.
            LogicalPlan::Sort(_) => input,
            _ => return Err(refused("of this shape")),
        };
        Ok((rows, keys))
    }

    /// An aggregate without groups has a row for each value, even one that no input has.
    fn total(&self, (input, inner_keys): Keyed, calls: &[Expr]) -> PlanResult<Keyed> {
        let mut columns = Vec::new();
        let calls = over_present_rows(calls, &mut columns, self.names)?;
        let (values, keys) = self.values()?;
        let rows = joined(values, extended(input, columns)?, JoinType::Left, all_same(&keys, &inner_keys))?;
        Ok((LogicalPlanBuilder::from(rows).aggregate(exprs(&keys), calls)?.build()?, keys))
    }

    fn join(&self, join: &Join) -> PlanResult<Keyed> {
        let (kind, conditions) = (join.join_type, conditions_of(join));
        if kind == JoinType::Inner && !self.outer.is_below(&join.left) {
            let (right, keys) = self.run(&join.right)?;
            return Ok((joined(join.left.as_ref().clone(), right, kind, self.read(&keys, &conditions)?)?, keys));
        }
        let (left, keys) = self.run(&join.left)?;
        let conditions = self.read(&keys, &conditions)?;
        if !matches!(kind, JoinType::Right | JoinType::Full) && !self.outer.is_below(&join.right) {
            return Ok((joined(left, join.right.as_ref().clone(), kind, conditions)?, keys));
        }
        let (right, right_keys) = self.run(&join.right)?;
        let rows = joined(left, right, kind, [conditions, all_same(&keys, &right_keys)].concat())?;
        match kind {
            JoinType::Right => Ok((rows, right_keys)),
            JoinType::Full => {
                let merged: Vec<Column> = keys.iter().map(|_| self.names.column("outer")).collect();
                let either = |((left, right), name): ((Expr, Expr), &Column)| {
                    Ok(when(left.clone().is_null(), right).otherwise(left)?.alias(&name.name))
                };
                let values = exprs(&keys).zip(exprs(&right_keys)).zip(&merged).map(either);
                Ok((extended(rows, values.collect::<PlanResult<Vec<_>>>()?)?, merged))
            }
            _ => Ok((rows, keys)),
        }
    }

    fn union(&self, union: &Union) -> PlanResult<Keyed> {
        let inputs = union.inputs.iter().map(|input| self.run(input)).collect::<PlanResult<Vec<_>>>()?;
        let keys = inputs[0].1.clone();
        let names = inputs[0].0.schema().columns();
        let rename = |(input, _): Keyed| {
            let own = input.schema().columns();
            projected(input, exprs(&own).zip(&names).map(|(own, first)| own.alias(&first.name))).map(Arc::new)
        };
        let union = Union::try_new_with_loose_types(inputs.into_iter().map(rename).collect::<PlanResult<_>>()?)?;
        Ok((LogicalPlan::Union(union), keys))
    }

    /// Numbers the rows of each value.
    fn limit(&self, limit: &Limit) -> PlanResult<Keyed> {
        let (SkipType::Literal(skipped), FetchType::Literal(count)) = (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return Err(refused("with this LIMIT"));
        };
        let (input, order) = match &*limit.input {
            LogicalPlan::Sort(sort) => (&sort.input, sort.expr.clone()),
            _ => (&limit.input, Vec::new()),
        };
        let ((input, keys), number) = (self.run(input)?, self.names.column("number"));
        let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
        call.params.window_frame = WindowFrame::new((!order.is_empty()).then_some(true));
        call.params.order_by = order;
        let call = partitioned(call.into(), &keys)?.alias(&number.name);
        let (numbered, number) = (LogicalPlanBuilder::from(input).window([call])?.build()?, Expr::Column(number));
        let last = count.map(|count| number.clone().lt_eq(lit((skipped + count) as u64)));
        Ok((filtered(numbered, last.into_iter().chain([number.gt(lit(skipped as u64))]).collect())?, keys))
    }
}

/// Such a call would run once for each value of the domain, and not afresh for each outer row.
fn has_state(expr: &Expr) -> bool {
    let is_stateful = |part: &Expr| Ok(matches!(part, Expr::ScalarFunction(call) if !is_portable(&call.func)));
    expr.exists(is_stateful).unwrap_or(true)
}

fn partitioned(call: Expr, keys: &[Column]) -> PlanResult<Expr> {
    let add = |part: Expr| {
        let Expr::WindowFunction(mut call) = part else { return Ok(Transformed::no(part)) };
        call.params.partition_by.extend(exprs(keys));
        Ok(Transformed::yes(Expr::WindowFunction(call)))
    };
    call.transform_up(add).data()
}

/// Has aggregates pass over the rows that an outer join adds. Their input needs the further `columns` before the join.
pub(crate) fn over_present_rows(calls: &[Expr], columns: &mut Vec<Expr>, names: &Names) -> PlanResult<Vec<Expr>> {
    let present = names.column("present");
    columns.push(lit(true).alias(&present.name));
    let mut guard = |part: Expr| {
        let Expr::AggregateFunction(mut call) = part else { return Ok(Transformed::no(part)) };
        // Worked out before the join, since they could fail on the NULLs that it adds.
        for argument in call.params.args.iter_mut().filter(|argument| argument.as_literal().is_none()) {
            let column = names.column("argument");
            columns.push(std::mem::replace(argument, Expr::Column(column.clone())).alias(column.name));
        }
        let filter = call.params.filter.take().map(|filter| *filter).into_iter();
        call.params.filter = Some(Box::new(filter.fold(Expr::Column(present.clone()).is_not_null(), Expr::and)));
        Ok(Transformed::yes(Expr::AggregateFunction(call)))
    };
    calls.iter().map(|call| call.clone().transform_up(&mut guard).data()).collect()
}
