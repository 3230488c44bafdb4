//! Which rows of its source each INTO of an INSERT ALL or INSERT FIRST gets.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, Limit, LogicalPlan, SortExpr, lit};
use firn_syntax::{IntoClause, MultiInsert};
use firn_types::{Column, Result, SqlType};

use super::{Binder, Field, Relation, Scope, build, extend, span_of};
use crate::functions::conditional::case;
use crate::insert::check_count;
use crate::shared::shared;
use crate::target::Target;
use crate::typing::Typed;

/// The source's rows, with what the conditions say of each. Both are worked out once.
pub(crate) struct Branches {
    source: Relation,
    /// Holds for the rows of each WHEN, and last for those of ELSE.
    filters: Vec<Expr>,
    /// Shared rows have no order, so each INTO sorts its own.
    order: Vec<SortExpr>,
}

impl Binder<'_> {
    pub fn branches(&self, statement: &MultiInsert) -> Result<Branches> {
        self.note_positions(&statement.conditions);
        statement.clauses.iter().for_each(|clause| self.note_positions(&clause.values));
        let (outer, count) = (Scope::default(), statement.conditions.len());
        let source = self.query(&statement.source, &outer)?.named(None, &[])?;
        let scope = outer.inner(&source.fields);
        let conditions = statement.conditions.iter().map(|condition| Ok(self.condition(condition, &scope)?.expr));
        let conditions = conditions.collect::<Result<Vec<_>>>()?;
        let number = |branch: usize| lit(branch as i64);
        let verdicts = if statement.takes_first {
            let numbered = conditions.into_iter().zip((0..).map(number)).collect();
            vec![case(numbered, Typed::new(number(count), SqlType::Integer))]
        } else {
            conditions.into_iter().map(|condition| Typed::boolean(condition.is_true())).collect()
        };
        let own = source.fields.iter().map(|field| (field.name.clone(), field.value()));
        let verdicts = verdicts.into_iter().map(|verdict| ("when".to_owned(), verdict));
        let Relation { plan, mut fields } = self.project(source.plan.clone(), own.chain(verdicts))?;
        let verdicts: Vec<Expr> = fields.drain(source.fields.len()..).map(|field| field.value().expr).collect();
        let rows = Relation { plan, fields }.named(None, &[])?;
        let filters = if statement.takes_first {
            (0..=count).map(|branch| verdicts[0].clone().eq(number(branch))).collect()
        } else {
            let none = verdicts.iter().fold(lit(true), |none, verdict| none.and(!verdict.clone()));
            verdicts.into_iter().chain([none]).collect()
        };
        let (plan, order) = match statement.clauses.len() {
            1 => (rows.plan, Vec::new()),
            _ => self.with_sort_keys(&rows.plan).map(|(plan, order)| (shared(plan), order))?,
        };
        Ok(Branches { source: Relation { plan, fields: rows.fields }, filters, order })
    }

    /// Adds the keys of the ORDER BY that ends `plan`, if one does, as columns.
    fn with_sort_keys(&self, plan: &LogicalPlan) -> Result<(LogicalPlan, Vec<SortExpr>)> {
        match plan {
            LogicalPlan::Sort(sort) => {
                let keep = |key: &SortExpr| {
                    let column = self.names.column("key");
                    (key.expr.clone().alias(&column.name), key.with_expr(Expr::Column(column)))
                };
                let (added, order) = sort.expr.iter().map(keep).unzip();
                Ok((extend(plan.clone(), added)?, order))
            }
            LogicalPlan::Projection(projection) => {
                let (input, order) = self.with_sort_keys(&projection.input)?;
                let columns = projection.expr.iter().chain(order.iter().map(|key| &key.expr)).cloned();
                Ok((build(input, |input| input.project(columns))?, order))
            }
            LogicalPlan::Limit(limit) => {
                let (input, order) = self.with_sort_keys(&limit.input)?;
                Ok((LogicalPlan::Limit(Limit { input: Arc::new(input), ..limit.clone() }), order))
            }
            _ => Ok((plan.clone(), Vec::new())),
        }
    }

    /// The values of the `listed` columns.
    pub fn branch(
        &self,
        Branches { source, filters, order }: &Branches,
        clause: &IntoClause,
        target: &Target<'_>,
        listed: &[&Column],
    ) -> Result<Relation> {
        let outer = Scope::default();
        let scope = outer.inner(&source.fields);
        let given = if clause.values.is_empty() { source.fields.len() } else { clause.values.len() };
        check_count(listed.len(), given)
            .map_err(|error| error.at(clause.values.first().and_then(span_of).or(clause.table.span)))?;
        let values: Vec<Typed> = if clause.values.is_empty() {
            source.fields.iter().map(Field::value).collect()
        } else {
            let value = |(expr, column): (_, &&Column)| target.value(self, expr, column, &scope);
            clause.values.iter().zip(listed).map(value).collect::<Result<_>>()?
        };
        let plan = build(source.plan.clone(), |plan| plan.filter(filters[clause.branch].clone()))?;
        let plan = if order.is_empty() { plan } else { build(plan, |plan| plan.sort(order.clone()))? };
        self.project(plan, listed.iter().map(|column| column.name.clone()).zip(values))
    }
}
