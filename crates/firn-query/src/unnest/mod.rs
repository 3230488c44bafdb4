//! Makes joins of subqueries. DataFusion's own rules for this give wrong answers about COUNT, HAVING, OFFSET and NULL.
//!
//! EXISTS or IN that must hold for a row to stay is a semi join, and NOT EXISTS an anti join. Any other subquery is
//! put as an aggregate of one row, which is joined to each outer row. `pull` lifts the conditions on outer columns into
//! that join where it can. Where it cannot, `domain` runs the subquery for each distinct value of those columns.

mod domain;
mod pull;
mod rows;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder};

use self::domain::Domain;
pub(crate) use self::domain::over_present_rows;
use self::pull::Puller;
use self::rows::OuterRows;
pub(crate) use self::rows::has_one_row;
use crate::error::{carried, unsupported_subquery};
use crate::plan::Names;
use crate::shared::{is_repeatable, shared};

/// What becomes of a single value that uses no outer column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scalars {
    /// DataFusion works it out first, and scans can then skip by it.
    Kept,
    /// For workers, which cannot share such a value.
    Joined,
}

/// The subqueries in `plan` have been unnested already, each by itself.
pub(crate) fn unnest(plan: LogicalPlan, names: &Names, scalars: Scalars) -> PlanResult<LogicalPlan> {
    let rewrite = |step: LogicalPlan| {
        let is_due = |part: &Expr| Ok(is_due(part, scalars));
        let due = step.apply_expressions(|expr| Ok(stop_if(expr.exists(is_due)?)))?;
        if due != TreeNodeRecursion::Stop {
            return Ok(Transformed::no(step));
        }
        let schema = step.schema().clone();
        let joined = match step {
            LogicalPlan::Join(join) => in_join(join, names, scalars)?,
            step => in_step(step, names, scalars)?,
        };
        crate::bind::check_plan(&joined).map_err(carried)?;
        narrowed(joined, &schema).map(Transformed::yes)
    };
    plan.transform_up(rewrite).data()
}

/// Joins each row of `left` to the rows that `right` has for it. The subqueries in `right` have been unnested.
pub(crate) fn lateral(
    [left, right]: [LogicalPlan; 2],
    kind: JoinType,
    condition: Expr,
    names: &Names,
) -> PlanResult<LogicalPlan> {
    let (mut columns, schema) = (outer_columns(&right), left.schema().join(right.schema())?);
    columns.retain(|column| left.schema().has_column(column));
    let outer = Correlation(&columns);
    let (left, right, mut conditions) = if let Some((right, lifted)) = (Puller { outer, names }).pull(&right)? {
        (left, right, lifted.into_iter().map(|lifted| outer.read_from(&columns, lifted)).collect::<PlanResult<_>>()?)
    } else {
        let left = if is_repeatable(&left) { left } else { shared(left) };
        let (right, keys) = Domain { outer, source: &left, names, id: fastrand::u64(..) }.run(&right)?;
        (left, right, all_same(&columns, &keys))
    };
    conditions.extend((condition != datafusion::logical_expr::lit(true)).then_some(condition));
    let plan = narrowed(joined(left, right, kind, conditions)?, &schema)?;
    crate::bind::check_plan(&plan).map(|()| plan).map_err(carried)
}

pub(crate) fn is_correlated(plan: &LogicalPlan) -> bool {
    !outer_columns(plan).is_empty()
}

pub(crate) fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_))
}

fn is_due(expr: &Expr, scalars: Scalars) -> bool {
    match expr {
        Expr::ScalarSubquery(scalar) if scalars == Scalars::Kept => !outer_columns(&scalar.subquery).is_empty(),
        _ => is_subquery(expr),
    }
}

fn stop_if(found: bool) -> TreeNodeRecursion {
    if found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue }
}

fn in_step(step: LogicalPlan, names: &Names, scalars: Scalars) -> PlanResult<LogicalPlan> {
    let [input] = step.inputs()[..] else { return Err(refused("in this place")) };
    let (mut input, mut conditions) = (input.clone(), Vec::new());
    if let LogicalPlan::Filter(filter) = &step {
        // The other conditions come first, since they may guard those with subqueries.
        let has_subquery = |condition: &Expr| condition.exists(|part| Ok(is_due(part, scalars))).unwrap_or(true);
        let plain;
        (conditions, plain) = split_conjunction_owned(filter.predicate.clone()).into_iter().partition(has_subquery);
        input = filtered(input, plain)?;
    }
    with_outer_rows([input], names, scalars, |[rows]| {
        if let LogicalPlan::Filter(_) = step {
            return conditions.iter().try_for_each(|condition| rows.keep(condition)).map(|()| rows.plan.clone());
        }
        let step = step.clone().map_expressions(|expr| rows.replace(expr).map(Transformed::yes))?.data;
        step.with_new_exprs(step.expressions(), vec![rows.plan.clone()])
    })
}

/// In an outer join, each subquery is joined to the side whose columns it uses.
fn in_join(join: Join, names: &Names, scalars: Scalars) -> PlanResult<LogicalPlan> {
    let inputs = [join.left.as_ref().clone(), join.right.as_ref().clone()];
    if join.join_type == JoinType::Inner {
        let conditions = conditions_of(&join);
        let [left, right] = inputs;
        return in_step(
            filtered(LogicalPlanBuilder::from(left).cross_join(right)?.build()?, conditions)?,
            names,
            scalars,
        );
    }
    with_outer_rows(inputs, names, scalars, |[left, right]| {
        let mut replace = |part: Expr| {
            if !is_due(&part, scalars) {
                return Ok(Transformed::no(part));
            }
            let side = match (left.is_used_by(&part), right.is_used_by(&part)) {
                (true, true) => return Err(refused("that uses both sides of an outer join, in its ON")),
                (false, true) => &mut *right,
                (_, false) => &mut *left,
            };
            Ok(Transformed::new(side.replace(part)?, true, TreeNodeRecursion::Jump))
        };
        let conditions =
            conditions_of(&join).into_iter().map(|condition| condition.transform_down(&mut replace).data());
        let conditions = conditions.collect::<PlanResult<Vec<_>>>()?;
        joined(left.plan.clone(), right.plan.clone(), join.join_type, conditions)
    })
}

/// An input from which a domain is taken is read twice, so `attach` runs again if that needs it to be shared.
fn with_outer_rows<'a, const N: usize>(
    inputs: [LogicalPlan; N],
    names: &'a Names,
    scalars: Scalars,
    attach: impl Fn(&mut [OuterRows<'a>; N]) -> PlanResult<LogicalPlan>,
) -> PlanResult<LogicalPlan> {
    let mut rows = inputs.map(|input| OuterRows::new(input, names, scalars));
    let plan = attach(&mut rows)?;
    let needs_sharing = |rows: &OuterRows<'_>| rows.gave_domain && !is_repeatable(&rows.base);
    if !rows.iter().any(needs_sharing) {
        return Ok(plan);
    }
    attach(
        &mut rows.map(|rows| {
            OuterRows::new(if needs_sharing(&rows) { shared(rows.base) } else { rows.base }, names, scalars)
        }),
    )
}

/// The columns of enclosing queries that `plan` uses, each once.
fn outer_columns(plan: &LogicalPlan) -> Vec<Column> {
    let mut columns = Vec::new();
    let _ = plan.apply(|step| {
        step.apply_expressions(|expr| {
            add_outer_columns(expr, &mut columns);
            Ok(TreeNodeRecursion::Continue)
        })
    });
    columns
}

fn add_outer_columns(expr: &Expr, columns: &mut Vec<Column>) {
    let _ = expr.apply(|part| {
        if let Expr::OuterReferenceColumn(_, column) = part
            && !columns.contains(column)
        {
            columns.push(column.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    });
}

/// The columns of the rows that a subquery is being joined to. Those of queries further out wait for their turn.
#[derive(Clone, Copy)]
struct Correlation<'a>(&'a [Column]);

impl Correlation<'_> {
    fn is_in(self, expr: &Expr) -> bool {
        let is_own = |part: &Expr| Ok(matches!(part, Expr::OuterReferenceColumn(_, column) if self.0.contains(column)));
        expr.exists(is_own).unwrap_or(true)
    }

    fn is_in_step(self, step: &LogicalPlan) -> bool {
        !matches!(step.apply_expressions(|expr| Ok(stop_if(self.is_in(expr)))), Ok(TreeNodeRecursion::Continue))
    }

    fn is_below(self, plan: &LogicalPlan) -> bool {
        plan.exists(|step| Ok(self.is_in_step(step))).unwrap_or(true)
    }

    /// Has `expr` read each of these columns from its twin in `stand_ins`.
    fn read_from(self, stand_ins: &[Column], expr: Expr) -> PlanResult<Expr> {
        let replace = |part: Expr| {
            let Expr::OuterReferenceColumn(_, column) = &part else { return Ok(Transformed::no(part)) };
            Ok(match self.0.iter().position(|own| own == column) {
                Some(place) => Transformed::yes(Expr::Column(stand_ins[place].clone())),
                None => Transformed::no(part),
            })
        };
        expr.transform_up(replace).data()
    }
}

fn conditions_of(join: &Join) -> Vec<Expr> {
    let equal = |(left, right): (Expr, Expr)| match join.null_equality {
        datafusion::common::NullEquality::NullEqualsNull => not_distinct(left, right),
        datafusion::common::NullEquality::NullEqualsNothing => left.eq(right),
    };
    join.on.iter().cloned().map(equal).chain(join.filter.iter().cloned().flat_map(split_conjunction_owned)).collect()
}

fn not_distinct(left: Expr, right: Expr) -> Expr {
    datafusion::logical_expr::binary_expr(left, datafusion::logical_expr::Operator::IsNotDistinctFrom, right)
}

fn all_same(left: &[Column], right: &[Column]) -> Vec<Expr> {
    exprs(left).zip(exprs(right)).map(|(left, right)| not_distinct(left, right)).collect()
}

fn exprs(columns: &[Column]) -> impl Iterator<Item = Expr> {
    columns.iter().cloned().map(Expr::Column)
}

fn filtered(plan: LogicalPlan, conditions: Vec<Expr>) -> PlanResult<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => LogicalPlanBuilder::from(plan).filter(condition)?.build(),
        None => Ok(plan),
    }
}

fn joined(left: LogicalPlan, right: LogicalPlan, kind: JoinType, conditions: Vec<Expr>) -> PlanResult<LogicalPlan> {
    let left = LogicalPlanBuilder::from(left);
    match conjunction(conditions) {
        None if kind == JoinType::Inner => left.cross_join(right),
        condition => left.join_on(right, kind, [condition.unwrap_or(datafusion::logical_expr::lit(true))]),
    }?
    .build()
}

/// Unlike DataFusion's builder, it takes no columns for an answer.
fn projected(plan: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> PlanResult<LogicalPlan> {
    datafusion::logical_expr::Projection::try_new(exprs.into_iter().collect(), Arc::new(plan))
        .map(LogicalPlan::Projection)
}

fn extended(plan: LogicalPlan, added: impl IntoIterator<Item = Expr>) -> PlanResult<LogicalPlan> {
    let kept = plan.schema().columns();
    projected(plan, exprs(&kept).chain(added))
}

fn narrowed(plan: LogicalPlan, schema: &DFSchema) -> PlanResult<LogicalPlan> {
    let columns = schema.columns();
    if plan.schema().columns() == columns { Ok(plan) } else { projected(plan, exprs(&columns)) }
}

/// Replaces each column that has an entry.
fn substituted(expr: Expr, values: &[(Column, Expr)]) -> PlanResult<Expr> {
    let replace = |part: Expr| {
        Ok(match values.iter().find(|(column, _)| part.try_as_col() == Some(column)) {
            Some((_, value)) => Transformed::yes(value.clone()),
            None => Transformed::no(part),
        })
    };
    expr.transform_up(replace).data()
}

fn refused(what: &str) -> datafusion::error::DataFusionError {
    carried(unsupported_subquery(&format!("a subquery {what}")))
}
