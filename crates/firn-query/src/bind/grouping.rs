//! GROUP BY, and the check that what follows it uses only keys and aggregates.

use std::cell::RefCell;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{Expr, LogicalPlan};
use firn_syntax::sqlparser::ast::GroupByExpr;
use firn_types::{Error, Result};

use super::distinct::group;
use super::draws::Draws;
use super::scope::{Field, uses};
use super::{Binder, Scope, extend};
use crate::error::{Explained, NOT_GROUPED};

pub(super) struct Grouping {
    /// Each key, and the column that holds it. A key that is a column keeps its name.
    keys: Vec<(Expr, Column)>,
    /// Those columns, with their types.
    fields: Vec<Field>,
}

impl Binder<'_> {
    pub(super) fn grouping(&self, group_by: &GroupByExpr, scope: &Scope<'_>) -> Result<Grouping> {
        let values = match group_by {
            GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers) if !modifiers.is_empty() => {
                return Err(Error::unsupported(format!("GROUP BY ... {}", modifiers[0])));
            }
            GroupByExpr::Expressions(keys, _) => {
                keys.iter().map(|key| self.key(key, "group by", scope)).collect::<Result<Vec<_>>>()?
            }
            GroupByExpr::All(_) => {
                let calls = scope.calls.map(RefCell::borrow);
                let is_call =
                    |expr| calls.iter().any(|calls| uses(expr, &calls.aggregates) || uses(expr, &calls.windows));
                let values = scope.outputs.iter().map(|output| &output.value).filter(|value| !is_call(&value.expr));
                // Beside an aggregate, a constant is no key: the result has a row even if the input has none.
                let aggregates = calls.as_ref().is_some_and(|calls| !calls.aggregates.is_empty());
                values
                    .filter(|value| !aggregates || value.expr.any_column_refs() || value.expr.is_volatile())
                    .cloned()
                    .collect()
            }
        };
        let (mut keys, mut fields) = (Vec::<(Expr, Column)>::new(), Vec::new());
        for value in values {
            scope.check_calls(&value, "group by clause", false)?;
            if !keys.iter().any(|(known, _)| *known == value.expr) {
                let column = value.expr.try_as_col().cloned().unwrap_or_else(|| self.field("key", &value).column);
                fields.push(Field::new("key", column.clone(), &value));
                keys.push((value.expr, column));
            }
        }
        Ok(Grouping { keys, fields })
    }
}

impl Grouping {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &Expr> {
        self.keys.iter().map(|(key, _)| key)
    }

    pub fn aggregate(
        &self,
        binder: &Binder<'_>,
        input: LogicalPlan,
        aggregates: Vec<(Field, Expr)>,
        draws: &mut Draws,
    ) -> Result<LogicalPlan> {
        let calculated = self.keys.iter().filter(|(key, _)| key.try_as_col().is_none());
        let mut keys: Vec<Expr> = calculated.map(|(key, column)| key.clone().alias(&column.name)).collect();
        let mut calls: Vec<Expr> = aggregates.into_iter().map(|(field, call)| call.alias(field.column.name)).collect();
        let input = extend(draws.hoist(binder, input, keys.iter_mut().chain(&mut calls))?, keys)?;
        draws.forget();
        if calls.is_empty() && self.is_empty() {
            // HAVING alone makes one group, and a plan needs something to calculate for it.
            calls.push(datafusion::functions_aggregate::count::count_all());
        }
        group(input, &self.fields, calls)
    }

    /// Rewrites an expression over the `input` columns as one over the groups.
    pub fn lift(&self, expr: &mut Expr, input: &[Field]) -> Result<()> {
        *expr = substitute(std::mem::take(expr), &self.keys)?;
        let mut used: Vec<&Column> = Vec::new();
        expr.apply(|part| {
            match part {
                Expr::Column(column) => used.push(column),
                Expr::ScalarSubquery(subquery)
                | Expr::Exists(Exists { subquery, .. })
                | Expr::InSubquery(InSubquery { subquery, .. }) => {
                    used.extend(subquery.outer_ref_columns.iter().filter_map(|outer| match outer {
                        Expr::OuterReferenceColumn(_, column) => Some(column),
                        _ => None,
                    }));
                }
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        })
        .explained()?;
        let mut loose = used.into_iter().filter(|column| !self.keys.iter().any(|(_, key)| key == *column));
        match loose.find_map(|column| input.iter().find(|field| field.column == *column)) {
            None => Ok(()),
            Some(field) => {
                let message = format!("[{}] is not a valid group by expression", field.qualified_name());
                Err(Error::compilation(NOT_GROUPED, message)
                    .with_hint("Add it to GROUP BY, or use it in an aggregate."))
            }
        }
    }
}

/// Replaces the largest parts of `expr` that are among `known` with the columns that hold them.
pub(super) fn substitute(expr: Expr, known: &[(Expr, Column)]) -> Result<Expr> {
    let replace = |part: Expr| {
        Ok(match known.iter().find(|(known, _)| *known == part && part.as_literal().is_none()) {
            Some((_, column)) => Transformed::new(Expr::Column(column.clone()), true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    };
    expr.transform_down(replace).map(|replaced| replaced.data).explained()
}
