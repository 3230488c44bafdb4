//! The rows of an outer query, as the answers of its subqueries are joined to them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result as PlanResult;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, lit, when,
};

use super::domain::Domain;
use super::pull::Puller;
use super::{
    Correlation, Scalars, all_same, exprs, extended, filtered, is_due, joined, outer_columns, projected, refused,
    substituted, unnest,
};
use crate::error::carried;
use crate::plan::Names;
use crate::shared::{is_repeatable, shared};

/// Aggregates that give NULL for no rows, as an outer join does by itself.
const NULL_OF_NOTHING: [&str; 7] = ["min", "max", "sum", "stddev", "stddev_pop", "var", "var_pop"];

pub(super) struct OuterRows<'a> {
    pub plan: LogicalPlan,
    /// What `plan` was before any join.
    pub base: LogicalPlan,
    pub gave_domain: bool,
    /// An alias or BETWEEN may have copied a subquery.
    answers: Vec<(Expr, Expr)>,
    names: &'a Names,
    scalars: Scalars,
}

impl<'a> OuterRows<'a> {
    pub fn new(plan: LogicalPlan, names: &'a Names, scalars: Scalars) -> OuterRows<'a> {
        OuterRows { base: plan.clone(), plan, gave_domain: false, answers: Vec::new(), names, scalars }
    }

    pub fn is_used_by(&self, expr: &Expr) -> bool {
        let uses = |part: &Expr| {
            let columns = match part {
                Expr::Column(column) => vec![column.clone()],
                Expr::ScalarSubquery(subquery) => outer_columns(&subquery.subquery),
                Expr::Exists(exists) => outer_columns(&exists.subquery.subquery),
                Expr::InSubquery(test) => outer_columns(&test.subquery.subquery),
                _ => Vec::new(),
            };
            Ok(columns.iter().any(|column| self.plan.schema().has_column(column)))
        };
        expr.exists(uses).unwrap_or(true)
    }

    /// Drops the rows for which `condition` is not true.
    pub fn keep(&mut self, condition: &Expr) -> PlanResult<()> {
        let test = match condition {
            Expr::Exists(exists) => Some((exists.subquery.subquery.as_ref().clone(), JoinType::LeftSemi)),
            Expr::Not(inner) if let Expr::Exists(exists) = &**inner => {
                Some((exists.subquery.subquery.as_ref().clone(), JoinType::LeftAnti))
            }
            Expr::InSubquery(test) => {
                let (members, pairs) = self.membership(test, test.subquery.subquery.as_ref().clone())?;
                Some((filtered(members, pairs.into_iter().map(equal).collect())?, JoinType::LeftSemi))
            }
            _ => None,
        };
        if let Some((subquery, kind)) = test {
            let columns = self.correlated(&subquery);
            let (outer, subquery) = (Correlation(&columns), self.whole(subquery)?);
            if let Some((rows, conditions)) = (Puller { outer, names: self.names }).pull(&subquery)?
                && !conditions.is_empty()
            {
                let conditions = conditions.into_iter().map(|condition| outer.read_from(&columns, condition));
                let conditions: Vec<Expr> = conditions.collect::<PlanResult<_>>()?;
                let is_lookup = kind == JoinType::LeftSemi && conditions.iter().all(is_key);
                let join = |plan| joined(plan, rows, kind, conditions);
                self.plan = if is_lookup { below_joins(&self.plan, &columns, join)? } else { join(self.plan.clone())? };
                return Ok(());
            }
        }
        let condition = self.replace(condition.clone())?;
        self.plan = filtered(self.plan.clone(), vec![condition])?;
        Ok(())
    }

    /// Has `expr` read the answers of its subqueries from columns.
    pub fn replace(&mut self, expr: Expr) -> PlanResult<Expr> {
        let replace = |part: Expr| {
            if !is_due(&part, self.scalars) {
                return Ok(Transformed::no(part));
            }
            if let Some((_, answer)) = self.answers.iter().find(|(known, _)| *known == part) {
                return Ok(Transformed::yes(answer.clone()));
            }
            let answer = match &part {
                Expr::ScalarSubquery(scalar) => self.value(scalar.subquery.as_ref().clone())?,
                Expr::Exists(exists) => self.has_rows(exists.subquery.subquery.as_ref().clone())?,
                Expr::InSubquery(test) => self.is_member(test)?,
                _ => return Ok(Transformed::no(part)),
            };
            self.answers.push((part, answer.clone()));
            Ok(Transformed::yes(answer))
        };
        expr.transform_up(replace).data()
    }

    /// The members, and each value that is sought, as they see it, beside its column of theirs.
    fn membership(&mut self, test: &InSubquery, members: LogicalPlan) -> PlanResult<(LogicalPlan, Vec<(Expr, Expr)>)> {
        let columns = members.schema().columns();
        let values = match &*test.expr {
            Expr::ScalarFunction(row) if columns.len() > 1 => row.args.clone(),
            value => vec![value.clone()],
        };
        let mut pairs = Vec::new();
        for (value, member) in values.into_iter().zip(exprs(&columns)) {
            let column = match self.replace(value)? {
                Expr::Column(column) => column,
                value => {
                    let column = self.names.column("sought");
                    let value = value.alias(&column.name);
                    // A domain taken from `plan` would copy all the joins so far.
                    if !value.is_volatile()
                        && value.column_refs().iter().all(|used| self.base.schema().has_column(used))
                    {
                        self.base = extended(self.base.clone(), [value.clone()])?;
                    }
                    self.plan = extended(self.plan.clone(), [value])?;
                    column
                }
            };
            let field = self.plan.schema().qualified_field_from_column(&column)?.1.as_ref().clone().with_nullable(true);
            pairs.push((Expr::OuterReferenceColumn(Arc::new(field), column), member));
        }
        Ok((members, pairs))
    }

    /// With no match, the answer is unknown if a NULL on either side might stand for one.
    fn is_member(&mut self, test: &InSubquery) -> PlanResult<Expr> {
        let members = test.subquery.subquery.as_ref().clone();
        let (members, pairs) =
            self.membership(test, if is_repeatable(&members) { members } else { shared(members) })?;
        let found = self.has_rows(filtered(members.clone(), pairs.iter().cloned().map(equal).collect())?)?;
        let unknown = if let [(value, member)] = &pairs[..] {
            let [all, known] = ["members", "known"].map(|hint| self.names.column(hint));
            let counts = [count(lit(1_i64)).alias(&all.name), count(member.clone()).alias(&known.name)];
            let counted = LogicalPlanBuilder::from(members).aggregate(Vec::<Expr>::new(), counts)?.build()?;
            let (all, known) = (Expr::Column(all), Expr::Column(known));
            let unknown = all.clone().gt(known).or(value.clone().is_null().and(all.gt(lit(0_i64))));
            self.value(projected(counted, [unknown.alias("unknown")])?)?
        } else {
            // Apart, each test first drops the many rows of its side that have no NULL.
            let may_match = conjunction(pairs.iter().cloned().map(|pair| equal(pair).is_not_false()));
            let (values, columns): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
            let mut test = |side: Vec<Expr>| {
                let has_null = disjunction(side.into_iter().map(Expr::is_null));
                self.has_rows(filtered(members.clone(), has_null.into_iter().chain(may_match.clone()).collect())?)
            };
            test(values)?.or(test(columns)?)
        };
        Ok(found.or(unknown.and(lit(ScalarValue::Boolean(None)))))
    }

    fn has_rows(&mut self, subquery: LogicalPlan) -> PlanResult<Expr> {
        let (is_plain, rows) = (outer_columns(&subquery).is_empty(), self.names.column("rows"));
        let subquery = LogicalPlanBuilder::from(subquery);
        let subquery = if is_plain { subquery.limit(0, Some(1))? } else { subquery };
        let counted = subquery.aggregate(Vec::<Expr>::new(), [count(lit(1_i64)).alias(&rows.name)])?.build()?;
        self.value(projected(counted, [Expr::Column(rows).gt(lit(0_i64)).alias("found")])?)
    }

    /// The steps above the aggregate become an expression, so they also see the row that stands for no input.
    fn value(&mut self, subquery: LogicalPlan) -> PlanResult<Expr> {
        let columns = self.correlated(&subquery);
        let (mut value, mut step) = (Expr::Column(subquery.schema().columns().remove(0)), &subquery);
        loop {
            match step {
                LogicalPlan::Projection(projection) => {
                    let values = projection.expr.iter().map(|expr| expr.clone().unalias());
                    value =
                        substituted(value, &projection.schema.columns().into_iter().zip(values).collect::<Vec<_>>())?;
                }
                LogicalPlan::Filter(filter) => value = when(filter.predicate.clone(), value).end()?,
                LogicalPlan::Aggregate(aggregate) => {
                    value = substituted(value, &self.join_aggregate(aggregate)?)?;
                    break;
                }
                LogicalPlan::EmptyRelation(_) => break,
                _ => return Err(refused("of this shape")),
            }
            crate::bind::check_expression(&value).map_err(carried)?;
            step = step.inputs()[0];
        }
        // It may hold single values of its own.
        self.replace(Correlation(&columns).read_from(&columns, value)?)
    }

    /// Says what each column of an aggregate without groups is for an outer row.
    fn join_aggregate(&mut self, aggregate: &Aggregate) -> PlanResult<Vec<(Column, Expr)>> {
        let results = aggregate.schema.columns();
        let whole = self.whole(LogicalPlan::Aggregate(aggregate.clone()))?;
        let columns = self.correlated(&whole);
        let renamed: Vec<Column> = results.iter().map(|_| self.names.column("answer")).collect();
        let rename = |plan, keys: &[Column]| {
            let answers = exprs(&results).zip(&renamed).map(|(result, name)| result.alias(&name.name));
            projected(plan, answers.chain(exprs(keys)))
        };
        let mut answers: Vec<Expr> = exprs(&renamed).collect();
        let outer = Correlation(&columns);
        self.plan = if columns.is_empty() {
            joined(rename(whole, &[])?, self.plan.clone(), JoinType::Inner, Vec::new())?
        } else if let LogicalPlan::Aggregate(aggregate) = &whole
            && let Some(counts) = aggregate.aggr_expr.iter().map(is_count).collect::<Option<Vec<_>>>()
            && let Some(((groups, conditions), keys)) = (Puller { outer, names: self.names }).group(aggregate)?
        {
            for (answer, _) in answers.iter_mut().zip(counts).filter(|(_, is_count)| *is_count) {
                *answer = when(answer.clone().is_null(), lit(0_i64)).otherwise(answer.clone())?;
            }
            let conditions = conditions.into_iter().map(|condition| outer.read_from(&columns, condition));
            joined(self.plan.clone(), rename(groups, &keys)?, JoinType::Left, conditions.collect::<PlanResult<_>>()?)?
        } else {
            self.gave_domain = true;
            let is_in_base = columns.iter().all(|column| self.base.schema().has_column(column));
            let source = if is_in_base { &self.base } else { &self.plan };
            let (rows, keys) = Domain { outer, source, names: self.names, id: fastrand::u64(..) }.run(&whole)?;
            joined(self.plan.clone(), rename(rows, &keys)?, JoinType::Left, all_same(&columns, &keys))?
        };
        Ok(results.into_iter().zip(answers).collect())
    }

    /// The columns of these rows that `subquery` uses.
    fn correlated(&self, subquery: &LogicalPlan) -> Vec<Column> {
        outer_columns(subquery).into_iter().filter(|column| self.plan.schema().has_column(column)).collect()
    }

    fn whole(&self, subquery: LogicalPlan) -> PlanResult<LogicalPlan> {
        if self.scalars == Scalars::Joined { unnest(subquery, self.names, self.scalars) } else { Ok(subquery) }
    }
}

fn is_key(condition: &Expr) -> bool {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else { return false };
    left.try_as_col().is_some() && right.try_as_col().is_some()
}

/// Applies `filter` to the smallest part of a run of inner joins that has `columns`. DataFusion moves no semi join.
fn below_joins(
    plan: &LogicalPlan,
    columns: &[Column],
    filter: impl FnOnce(LogicalPlan) -> PlanResult<LogicalPlan>,
) -> PlanResult<LogicalPlan> {
    fn is_run(plan: &LogicalPlan) -> bool {
        match plan {
            LogicalPlan::Join(join) => join.join_type == JoinType::Inner,
            LogicalPlan::Filter(filter) => !filter.predicate.is_volatile() && is_run(&filter.input),
            _ => false,
        }
    }
    let mut inputs: Vec<LogicalPlan> = plan.inputs().into_iter().cloned().collect();
    let has_all = |input: &&mut LogicalPlan| columns.iter().all(|column| input.schema().has_column(column));
    let Some(input) = inputs.iter_mut().find(has_all).filter(|_| is_run(plan)) else { return filter(plan.clone()) };
    *input = below_joins(input, columns, filter)?;
    plan.with_new_exprs(plan.expressions(), inputs)
}

/// Whether it is an aggregate without groups, or has no FROM, below steps that can be written as one expression.
pub(crate) fn has_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => {
            !plan.expressions().iter().any(Expr::is_volatile) && has_one_row(plan.inputs()[0])
        }
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        _ => false,
    }
}

/// `None` if it is not known what the call gives for no rows.
fn is_count(call: &Expr) -> Option<bool> {
    let Expr::AggregateFunction(call) = call.clone().unalias() else { return None };
    let name = call.func.name();
    (name == "count" || NULL_OF_NOTHING.contains(&name)).then_some(name == "count")
}

fn equal((value, member): (Expr, Expr)) -> Expr {
    member.eq(value)
}
