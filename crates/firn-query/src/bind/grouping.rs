//! GROUP BY, and the check that what follows it uses only keys and aggregates.

use std::cell::RefCell;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use firn_syntax::sqlparser::ast::GroupByExpr;
use firn_types::{Error, Result};

use super::distinct::group;
use super::draws::Draws;
use super::grouping_sets::sets_of;
use super::scope::{Field, uses};
use super::subquery::has_correlated_subquery;
use super::{Binder, Scope, extend};
use crate::error::{Explained, NOT_GROUPED, refuse};

pub(super) struct Grouping {
    /// Each key, and the column that holds it. With one set, a key that is a column keeps its name.
    keys: Vec<(Expr, Column)>,
    /// Those columns, with their types.
    pub fields: Vec<Field>,
    /// The places of each grouping set's keys. Most queries have one, with all of them.
    pub sets: Vec<Vec<usize>>,
    pub is_written: bool,
}

impl Binder<'_> {
    pub(super) fn grouping(&self, group_by: &GroupByExpr, scope: &Scope<'_>) -> Result<Grouping> {
        let sets = match group_by {
            GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers) if !modifiers.is_empty() => {
                return Err(Error::unsupported(format!("GROUP BY ... {}", modifiers[0])));
            }
            GroupByExpr::Expressions(items, _) => {
                let bind = |set: Vec<_>| set.into_iter().map(|key| self.key(key, "group by", scope)).collect();
                sets_of(items)?.into_iter().map(bind).collect::<Result<Vec<Vec<_>>>>()?
            }
            GroupByExpr::All(_) => {
                let calls = scope.calls.map(RefCell::borrow);
                let is_call =
                    |expr| calls.iter().any(|calls| uses(expr, &calls.aggregates) || uses(expr, &calls.windows));
                let values = scope.outputs.iter().map(|output| &output.value).filter(|value| !is_call(&value.expr));
                // Beside an aggregate, a constant is no key: the result has a row even if the input has none.
                let aggregates = calls.as_ref().is_some_and(|calls| !calls.aggregates.is_empty());
                vec![
                    values
                        .filter(|value| {
                            !aggregates
                                || value.expr.any_column_refs()
                                || has_correlated_subquery(&value.expr)
                                || value.expr.is_volatile()
                        })
                        .cloned()
                        .collect(),
                ]
            }
        };
        let is_written = match group_by {
            GroupByExpr::Expressions(items, _) => !items.is_empty(),
            GroupByExpr::All(_) => !sets[0].is_empty(),
        };
        let mut grouping = Grouping { keys: Vec::new(), fields: Vec::new(), sets: Vec::new(), is_written };
        for set in &sets {
            let places = set.iter().map(|value| {
                scope.check_calls(value, "group by clause", false)?;
                // A constant in the select list could not be told from the key.
                let is_partial = || sets.iter().any(|set| set.iter().all(|other| other.expr != value.expr));
                refuse(&[(value.constant().is_some() && is_partial(), "a constant key that some grouping sets lack")])?;
                Ok(grouping.keys.iter().position(|(known, _)| *known == value.expr).unwrap_or_else(|| {
                    let own = value.expr.try_as_col().filter(|_| sets.len() == 1).cloned();
                    let column = own.unwrap_or_else(|| self.field("key", value).column);
                    grouping.fields.push(Field::new("key", column.clone(), value));
                    grouping.keys.push((value.expr.clone(), column));
                    grouping.keys.len() - 1
                }))
            });
            let places = places.collect::<Result<_>>()?;
            grouping.sets.push(places);
        }
        Ok(grouping)
    }
}

impl Grouping {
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
        let (mut calls, mut bits) = (Vec::new(), Vec::new());
        for (field, call) in aggregates {
            match self.bits(&call).map_err(|error| error.at(field.span))? {
                Some(values) => bits.push((field, values)),
                None => calls.push(call.alias(field.column.name)),
            }
        }
        let mut keys: Vec<Expr> = self.keys().cloned().collect();
        let input = draws.hoist(binder, input, keys.iter_mut().chain(&mut calls))?;
        draws.forget();
        if self.sets.len() > 1 {
            return self.aggregate_sets(binder, input, (keys, calls), bits);
        }
        let calculated = keys.into_iter().zip(&self.keys).filter(|(_, (key, _))| key.try_as_col().is_none());
        let input = extend(input, calculated.map(|(key, (_, column))| key.alias(&column.name)).collect())?;
        if calls.is_empty() && self.keys.is_empty() {
            // HAVING alone makes one group, and a plan needs something to calculate for it.
            calls.push(datafusion::functions_aggregate::count::count_all());
        }
        let zeros = bits.into_iter().map(|(field, _)| lit(0_i64).alias(field.column.name));
        extend(group(input, &self.fields, calls)?, zeros.collect())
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
