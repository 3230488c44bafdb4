//! A whole query: WITH, set operators, and the ORDER BY and LIMIT that follow them.

use std::collections::HashMap;

use std::sync::Arc;

use datafusion::logical_expr::{Distinct, Expr, JoinType, LogicalPlan, Union};
use firn_syntax::byte_span;
use firn_syntax::sqlparser::ast::{
    self, Cte, LimitClause, OrderByKind, SetExpr, SetOperator, SetQuantifier, TopQuantity, Visit,
};
use firn_syntax::walk::each_relation;
use firn_types::{Code, Error, Result};

use super::recursion::Branches;
use super::scope::{Field, Output, ambiguous};
use super::{Binder, Relation, Scope, build, size, span_of};
use crate::error::{COLUMN_COUNT, Explained, refuse};
use crate::shared::{is_repeatable, shared};
use crate::typing::{Typed, common_type};

impl Binder<'_> {
    pub fn query(&self, query: &ast::Query, outer: &Scope<'_>) -> Result<Relation> {
        self.context.progress.check_cancelled()?;
        refuse(&[
            (!query.locks.is_empty() || query.for_clause.is_some(), "SELECT ... FOR"),
            (query.settings.is_some() || query.format_clause.is_some(), "SETTINGS and FORMAT"),
            (!query.pipe_operators.is_empty(), "pipe operators"),
        ])?;
        let mut common_tables: Vec<(String, Relation)> = Vec::new();
        let defined = query.with.as_ref().map_or(&[][..], |with| &with.cte_tables);
        let used = used_tables(query, defined);
        for (place, table) in defined.iter().enumerate() {
            let name = &table.alias.name;
            if defined[..place].iter().any(|earlier| earlier.alias.name.value == name.value) {
                return Err(super::from::duplicate_alias(&name.value).at(byte_span(name.span)));
            }
            // Binding it would consume a stream whose rows go nowhere.
            let Some(uses) = used.get(&name.value) else { continue };
            let scope = Scope { common_tables: &common_tables, ..outer.inner(&[]) };
            let bound = match Branches::of(table, query.with.as_ref().is_some_and(|with| with.recursive)) {
                Ok(None) => self.query(&table.query, &scope),
                Ok(Some(branches)) => self.recursive(table, &branches, &scope),
                Err(error) => Err(error),
            };
            let mut relation = bound.map_err(|error| error.at(byte_span(name.span)))?;
            size::check_plan(&relation.plan).map_err(|error| error.at(byte_span(name.span)))?;
            if *uses > 1 && !is_repeatable(&relation.plan) {
                relation.plan = shared(relation.plan);
            }
            common_tables.push((name.value.clone(), relation.named(Some(&table.alias), &[])?));
        }
        let scope = Scope { common_tables: &common_tables, ..outer.inner(&[]) };
        let order_by = match query.order_by.as_ref().map(|order_by| &order_by.kind) {
            None => &[][..],
            Some(OrderByKind::Expressions(keys)) => keys,
            Some(OrderByKind::All(_)) => return Err(Error::unsupported("ORDER BY ALL")),
        };
        let relation = match &*query.body {
            SetExpr::Select(select) => self.select(select, order_by, &scope)?,
            body => self.sort_result(self.set(body, &scope)?, order_by, &scope)?,
        };
        self.limit(relation, query)
    }

    pub(super) fn set(&self, body: &SetExpr, scope: &Scope<'_>) -> Result<Relation> {
        // A long run of UNIONs leans left, so it is walked in a loop.
        let (mut first, mut steps) = (body, Vec::new());
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = first {
            steps.push((*op, *set_quantifier, right));
            first = left;
        }
        let first = match first {
            SetExpr::Select(select) => self.select(select, &[], scope)?,
            SetExpr::Query(query) => self.query(query, scope)?,
            SetExpr::Values(values) => self.values(values, scope)?,
            _ => return Err(Error::unsupported("a statement inside a query").at(span_of(first))),
        };
        steps.into_iter().rev().try_fold(first, |left, (operator, quantifier, right)| {
            self.combine(operator, quantifier, left, self.set(right, scope)?)
                .map_err(|error| error.at(span_of(&**right)))
        })
    }

    /// Both sides with the columns of either, the left side's first. A side has NULL for those that it lacks.
    fn aligned(&self, sides: [Relation; 2]) -> Result<[Relation; 2]> {
        let mut names: Vec<String> = Vec::new();
        for fields in sides.iter().map(|side| &side.fields) {
            for (place, field) in fields.iter().enumerate() {
                if fields[..place].iter().any(|earlier| earlier.name == field.name) {
                    return Err(ambiguous(&field.name));
                }
                names.extend((!names.contains(&field.name)).then(|| field.name.clone()));
            }
        }
        let [left, right] = sides.map(|Relation { plan, fields }| {
            let value =
                |name: &String| fields.iter().find(|field| field.name == *name).map_or(Typed::null(None), Field::value);
            self.project(plan, names.iter().map(|name| (name.clone(), value(name))))
        });
        Ok([left?, right?])
    }

    pub(super) fn combine(
        &self,
        operator: SetOperator,
        quantifier: SetQuantifier,
        left: Relation,
        right: Relation,
    ) -> Result<Relation> {
        let distinct = match (operator, quantifier) {
            (_, SetQuantifier::None | SetQuantifier::Distinct) => true,
            (SetOperator::Union, SetQuantifier::All) => false,
            (SetOperator::Union, _) => {
                let [left, right] = self.aligned([left, right])?;
                let plain =
                    if quantifier == SetQuantifier::AllByName { SetQuantifier::All } else { SetQuantifier::None };
                return self.combine(operator, plain, left, right);
            }
            _ => return Err(Error::unsupported(format!("{operator} {quantifier}"))),
        };
        let (expected, got) = (left.fields.len(), right.fields.len());
        if expected != got {
            let message = format!(
                "invalid number of result columns for set operator input branches, expected {expected}, got {got}"
            );
            return Err(Error::compilation(COLUMN_COUNT, message));
        }
        let types =
            left.fields.iter().zip(&right.fields).map(|(left, right)| common_type(&[left.value(), right.value()]));
        let types = types.collect::<Result<Vec<_>>>()?;
        let (left, right) = (self.cast_columns(left, &types)?, self.cast_columns(right, &types)?);
        match operator {
            SetOperator::Union => {
                let all = Relation { plan: union(left.plan, right.plan, distinct)?, fields: left.fields };
                if distinct { all.distinct() } else { Ok(all) }
            }
            SetOperator::Intersect => left.match_rows(right, JoinType::LeftSemi),
            SetOperator::Except | SetOperator::Minus => left.match_rows(right, JoinType::LeftAnti),
        }
    }

    /// The ORDER BY of something other than a SELECT, which sees only the result's columns.
    fn sort_result(&self, relation: Relation, order_by: &[ast::OrderByExpr], outer: &Scope<'_>) -> Result<Relation> {
        if order_by.is_empty() {
            return Ok(relation);
        }
        let Relation { plan, fields } = relation.named(None, &[])?;
        let outputs: Vec<_> =
            fields.iter().map(|field| Output { name: field.name.clone(), value: field.value() }).collect();
        let keys = self.sort_keys(order_by, &Scope { outputs: &outputs, ..outer.inner(&fields) })?;
        self.output(plan, outputs, keys, false)
    }

    fn limit(&self, Relation { plan, fields }: Relation, query: &ast::Query) -> Result<Relation> {
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(other) => return Err(Error::unsupported(other.to_string().trim()).at(span_of(other))),
        };
        let fetch = match &query.fetch {
            Some(fetch) if fetch.percent || fetch.with_ties => return Err(Error::unsupported(fetch)),
            Some(fetch) => fetch.quantity.as_ref().map_or(Ok(Some(1)), |count| self.row_count(Some(count)))?,
            None => None,
        };
        let count = self.row_count(limit)?.into_iter().chain(fetch).min();
        Ok(Relation { plan: take(plan, self.row_count(offset)?.unwrap_or(0), count)?, fields })
    }

    pub(super) fn top(&self, Relation { plan, fields }: Relation, top: Option<&ast::Top>) -> Result<Relation> {
        let count = match top {
            None => None,
            Some(ast::Top { with_ties: false, percent: false, quantity: Some(quantity) }) => match quantity {
                TopQuantity::Constant(count) => Some(i64::try_from(*count).unwrap_or(i64::MAX) as usize),
                TopQuantity::Expr(count) => self.row_count(Some(count))?,
            },
            Some(top) => return Err(Error::unsupported(top)),
        };
        Ok(Relation { plan: take(plan, 0, count)?, fields })
    }

    /// NULL and `''` mean that there is no limit.
    fn row_count(&self, count: Option<&ast::Expr>) -> Result<Option<usize>> {
        let Some(count) = count else { return Ok(None) };
        let value = self.expression(count, &Scope::default())?;
        if value.sql_type.is_none() || value.constant_text() == Some("") {
            return Ok(None);
        }
        value.constant_integer().and_then(|count| usize::try_from(count).ok()).map(Some).ok_or_else(|| {
            Error::compilation(Code::new(2010, "2201W"), format!("Invalid row count '{count}' in limit clause"))
                .at(value.span)
        })
    }
}

/// A run of unions becomes one step with many inputs, which is much quicker to plan than a step for each.
/// If the result is to be made `distinct`, the left side need not be.
pub(super) fn union(left: LogicalPlan, right: LogicalPlan, distinct: bool) -> Result<LogicalPlan> {
    let left = match left {
        LogicalPlan::Distinct(Distinct::All(input)) if distinct => Arc::unwrap_or_clone(input),
        left => left,
    };
    // The optimiser may drop any input, and then takes the names from the next.
    let names = right.schema().columns().into_iter().zip(left.schema().columns());
    let right = build(right, |plan| plan.project(names.map(|(own, first)| Expr::Column(own).alias(first.name))))?;
    let mut inputs = match left {
        LogicalPlan::Union(union) => union.inputs,
        left => vec![Arc::new(left)],
    };
    inputs.push(Arc::new(right));
    Union::try_new_with_loose_types(inputs).map(LogicalPlan::Union).explained()
}

fn take(plan: LogicalPlan, skipped: usize, count: Option<usize>) -> Result<LogicalPlan> {
    // The optimiser adds the two up.
    let count = count.filter(|count| i64::try_from(count.saturating_add(skipped)).is_ok());
    match plan {
        plan if skipped == 0 && count.is_none() => Ok(plan),
        // DataFusion drops a sort whose keys do not reach the limit, so the limit goes below the choice of columns.
        LogicalPlan::Projection(choice) if choice.expr.iter().all(|expr| expr.try_as_col().is_some()) => {
            build(take(Arc::unwrap_or_clone(choice.input), skipped, count)?, |plan| plan.project(choice.expr))
        }
        plan => build(plan, |plan| plan.limit(skipped, count)),
    }
}

/// How often a query reads from each name, directly or through those of its WITH tables that it uses.
fn used_tables(query: &ast::Query, defined: &[Cte]) -> HashMap<String, usize> {
    fn add_names(node: &impl Visit, names: &mut HashMap<String, usize>) {
        each_relation(node, |name| {
            name.0
                .iter()
                .filter_map(|part| part.as_ident())
                .for_each(|part| *names.entry(part.value.clone()).or_default() += 1);
        });
    }
    let mut names = HashMap::new();
    if !defined.is_empty() {
        add_names(&query.body, &mut names);
        add_names(&query.order_by, &mut names);
        add_names(&query.limit_clause, &mut names);
    }
    for table in defined.iter().rev() {
        if names.contains_key(&table.alias.name.value) {
            add_names(&table.query, &mut names);
        }
    }
    names
}
