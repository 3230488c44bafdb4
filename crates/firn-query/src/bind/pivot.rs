//! PIVOT, which is an aggregate for each value of a column, and UNPIVOT, which pairs each row with each of some names.

use std::cell::RefCell;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, JoinType, Operator, lit};
use firn_syntax::sqlparser::ast::{self, ExprWithAlias, PivotValueSource};
use firn_types::{Code, Error, Result, SqlType};

use super::distinct::group;
use super::from::join_plans;
use super::grouping::substitute;
use super::scope::{Calls, Field, Output, Reach};
use super::select::SortKey;
use super::{Binder, Relation, Scope, build};
use crate::error::{Explained, refuse};
use crate::execute;
use crate::functions::conditional::{choose, first_not_null};
use crate::typing::{TEXT, Typed, literal};
use crate::unnest::is_correlated;

const MOST_VALUES: usize = 2000;

pub(super) struct Pivot<'a> {
    pub calls: &'a [ExprWithAlias],
    pub keys: &'a [ast::Expr],
    pub values: &'a PivotValueSource,
    pub default: Option<&'a ast::Expr>,
}

impl Binder<'_> {
    pub(super) fn pivot(&self, input: Relation, pivot: &Pivot<'_>, outer: &Scope<'_>) -> Result<Relation> {
        let ([written], [key]) = (pivot.calls, pivot.keys) else {
            return Err(Error::unsupported("PIVOT with several aggregates or columns"));
        };
        let (calls, scope) = (RefCell::<Calls>::default(), outer.inner(&input.fields));
        let result = self.expression(&written.expr, &Scope { calls: Some(&calls), ..scope })?;
        let (Calls { aggregates, windows }, key) = (calls.take(), self.expression(key, &scope)?);
        let is_of_calls = |column: &Column| aggregates.iter().any(|(field, _)| field.column == *column);
        if aggregates.is_empty() || !windows.is_empty() || !result.expr.column_refs().into_iter().all(is_of_calls) {
            return Err(
                Error::compilation(Code::SYNTAX, "PIVOT needs an aggregate, such as SUM(amount)").at(result.span)
            );
        }
        let default = pivot.default.map(|default| self.expression(default, &Scope::default())).transpose()?;
        let used = aggregates.iter().map(|(_, call)| call).chain([&key.expr]);
        let kept = others(&input.fields, used);
        let (mut calls, mut columns) = (Vec::new(), named_values(&kept));
        for (name, value) in self.pivot_values(&input, &key, pivot.values, outer)? {
            let is_its = self.compare(Operator::IsNotDistinctFrom, key.clone(), value)?.expr;
            let mut own = Vec::new();
            for (field, call) in &aggregates {
                let (Expr::AggregateFunction(mut call), column) = (call.clone(), self.names.column(&name)) else {
                    continue;
                };
                call.params.filter = Some(Box::new(is_its.clone()));
                calls.push(Expr::AggregateFunction(call).alias(&column.name));
                own.push((field.value().expr, column));
            }
            let value = Typed { expr: substitute(result.expr.clone(), &own)?, ..result.clone() };
            let value = default
                .iter()
                .try_fold(value, |value, default| first_not_null(&self.caster, vec![value, default.clone()]))?;
            columns.push((written.alias.iter().fold(name, |name, alias| format!("{name}_{}", alias.value)), value));
        }
        if columns.is_empty() {
            return Err(super::wildcard::no_columns().with_hint("PIVOT found no values."));
        }
        self.project(group(input.plan, &kept, calls)?, columns)
    }

    /// Each value that gets a column, after the column's name.
    fn pivot_values(
        &self,
        input: &Relation,
        key: &Typed,
        source: &PivotValueSource,
        outer: &Scope<'_>,
    ) -> Result<Vec<(String, Typed)>> {
        let values = match source {
            PivotValueSource::List(items) => {
                let value = |ExprWithAlias { expr, alias }: &ExprWithAlias| {
                    let name = alias.as_ref().map_or_else(|| expr.to_string(), |alias| alias.value.clone());
                    Ok((name, self.expression(expr, &Scope::default())?))
                };
                items.iter().map(value).collect::<Result<Vec<_>>>()?
            }
            PivotValueSource::Subquery(query) => self.read_values(self.subquery_of_width(1, query, outer)?)?,
            PivotValueSource::Any(order) => {
                let mut order = self.sort_keys(order, &outer.inner(&input.fields))?;
                order.push(SortKey::ascending(key.clone()));
                let outputs = vec![Output { name: String::new(), value: key.clone() }];
                self.read_values(self.output(input.plan.clone(), outputs, order, true)?)?
            }
        };
        if values.len() > MOST_VALUES {
            return Err(Error::compilation(Code::SYNTAX, format!("PIVOT has more than {MOST_VALUES} values")));
        }
        Ok(values)
    }

    /// The distinct values of a relation's one column. The result's columns depend on them, so they are read now.
    fn read_values(&self, Relation { plan, fields }: Relation) -> Result<Vec<(String, Typed)>> {
        let varies = plan.exists(|step| Ok(step.expressions().iter().any(Expr::is_volatile))).explained()?;
        refuse(&[(
            varies || is_correlated(&plan),
            "PIVOT by values that depend on RANDOM, NEXTVAL or an outer query",
        )])?;
        let (value, sql_type) = (fields[0].value(), fields[0].sql_type.unwrap_or(TEXT));
        let columns = [self.caster.cast(value.clone(), TEXT)?, value].map(|value| (String::new(), value));
        let mut found: Vec<(String, Typed)> = Vec::new();
        for batch in execute::run(self.context, &self.finish(self.project(plan, columns)?)?)? {
            let batch = batch?;
            for row in 0..batch.num_rows() {
                let [text, value] =
                    [0, 1].map(|column| ScalarValue::try_from_array(batch.column(column), row).explained());
                let name = match (text?.try_as_str().flatten(), sql_type) {
                    (None, _) => "NULL".to_owned(),
                    (Some(text), SqlType::Integer | SqlType::Number { .. } | SqlType::Float | SqlType::Boolean) => {
                        text.to_uppercase()
                    }
                    (Some(text), _) => format!("'{text}'"),
                };
                let value = Typed::new(lit(value?), sql_type);
                found.extend(found.iter().all(|(_, known)| known.expr != value.expr).then_some((name, value)));
                if found.len() > MOST_VALUES {
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }

    /// `names` are those of the columns for the old columns' names and for their values.
    pub(super) fn unpivot(
        &self,
        input: Relation,
        [name, value]: [&ast::Ident; 2],
        columns: &[ExprWithAlias],
        keeps_nulls: bool,
    ) -> Result<Relation> {
        let (statement, mut labels, mut values) = (Scope::default(), Vec::new(), Vec::new());
        for ExprWithAlias { expr, alias } in columns {
            let ast::Expr::Identifier(column) = expr else {
                return Err(Error::unsupported(format!("UNPIVOT of {expr}")));
            };
            labels.push(literal::text(&alias.as_ref().unwrap_or(column).value));
            values.push(self.expression(expr, &statement.inner(&input.fields))?);
        }
        let kept = others(&input.fields, values.iter().map(|value| &value.expr));
        let names =
            self.rows(vec![(0..labels.len() as i64).map(literal::integer).collect(), self.caster.unify(labels)?])?;
        let branches =
            (0_i64..).zip(values).map(|(number, value)| (names.fields[0].value().expr.eq(lit(number)), value));
        let chosen = choose(&self.caster, branches.collect(), Typed::null(None))?;
        let added = [(name.value.clone(), names.fields[1].value()), (value.value.clone(), chosen)];
        let pairs = join_plans(names.plan, input.plan, JoinType::Inner, lit(true))?;
        let Relation { plan, fields } = self.project(pairs, named_values(&kept).into_iter().chain(added))?;
        let is_kept =
            fields.last().filter(|_| !keeps_nulls).map_or(lit(true), |value| value.value().expr.is_not_null());
        Ok(Relation { plan: build(plan, |plan| plan.filter(is_kept))?, fields })
    }
}

/// The fields that `*` lists and that none of `exprs` uses.
fn others<'a>(fields: &[Field], exprs: impl Iterator<Item = &'a Expr>) -> Vec<Field> {
    let used: Vec<_> = exprs.flat_map(Expr::column_refs).collect();
    fields.iter().filter(|field| field.reach == Reach::Ordinary && !used.contains(&&field.column)).cloned().collect()
}

fn named_values(fields: &[Field]) -> Vec<(String, Typed)> {
    fields.iter().map(|field| (field.name.clone(), field.value())).collect()
}
