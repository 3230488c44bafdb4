//! One SELECT. All its clauses are bound against the FROM first, and then stacked in the order in which they apply.

use std::cell::RefCell;

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use firn_syntax::byte_span;
use firn_syntax::sqlparser::ast::{self, Distinct, SelectItem, SelectItemQualifiedWildcardKind};
use firn_types::{Code, Error, Result};

use super::draws::Draws;
use super::grouping::substitute;
use super::names::item_names;
use super::scope::{Calls, Field, Output};
use super::subquery::has_correlated_subquery;
use super::wildcard::no_columns;
use super::{Binder, Relation, Scope, build, extend, span_of};
use crate::error::{NOT_SORTABLE, refuse};
use crate::typing::Typed;

pub(super) struct SortKey {
    pub value: Typed,
    pub is_ascending: bool,
    nulls_first: bool,
}

impl SortKey {
    pub fn ascending(value: Typed) -> SortKey {
        SortKey { value: value.into_key(), is_ascending: true, nulls_first: false }
    }

    /// Sorts `expr` in this key's direction.
    pub fn sort(&self, expr: Expr) -> SortExpr {
        expr.sort(self.is_ascending, self.nulls_first)
    }
}

impl Binder<'_> {
    pub(super) fn select(
        &self,
        select: &ast::Select,
        order_by: &[ast::OrderByExpr],
        outer: &Scope<'_>,
    ) -> Result<Relation> {
        refuse_foreign_clauses(select).map_err(|error| error.at(byte_span(select.select_token.0.span)))?;
        let around = Scope { items: &select.projection, ..outer.inner(&[]) };
        let Relation { mut plan, fields } = match select.connect_by[..] {
            [] => {
                self.narrowing.set(super::Narrowing::of(select));
                let rows = self.from(&select.from, &around);
                self.narrowing.take();
                rows?
            }
            _ => self.hierarchy(select, order_by, outer)?,
        };
        let calls = RefCell::<Calls>::default();
        let scope = Scope { calls: Some(&calls), ..outer.inner(&fields) };
        let mut written = Vec::new();
        let mut outputs = self.select_list(select, scope, &mut written)?;
        let scope = Scope { outputs: &outputs, written: &written, ..scope };

        let condition =
            |clause: &Option<ast::Expr>| clause.as_ref().map(|expr| self.condition(expr, &scope)).transpose();
        let filter = condition(&select.selection)?;
        filter.iter().try_for_each(|filter| scope.check_calls(filter, "where clause", false))?;
        let grouping = self.grouping(&select.group_by, &scope)?;
        let mut having = condition(&select.having)?;
        having.iter().try_for_each(|having| scope.check_calls(having, "having clause", true))?;
        let mut qualify = condition(&select.qualify)?;
        let mut keys = self.sort_keys(order_by, &scope)?;
        let Calls { aggregates, mut windows } = calls.take();

        let values = outputs.iter().map(|output| &output.value).chain(keys.iter().map(|key| &key.value));
        let values = values.chain(&filter).chain(&having).chain(&qualify).map(|value| &value.expr);
        let calls = aggregates.iter().chain(&windows).map(|(_, call)| call);
        let mut draws = Draws::of(values.chain(calls).chain(grouping.keys()));
        if let Some(mut filter) = filter {
            plan = draws.hoist(self, plan, [&mut filter.expr])?;
            plan = build(plan, |plan| plan.filter(filter.expr))?;
        }
        if grouping.is_written || !aggregates.is_empty() || having.is_some() {
            plan = grouping.aggregate(self, plan, aggregates, &mut draws)?;
            let values = outputs.iter_mut().map(|output| &mut output.value).chain(&mut having).chain(&mut qualify);
            for value in values.chain(keys.iter_mut().map(|key| &mut key.value)) {
                grouping.lift(&mut value.expr, &fields).map_err(|error| error.at(value.span))?;
            }
            for (field, call) in &mut windows {
                grouping.lift(call, &fields).map_err(|error| error.at(field.span))?;
            }
        }
        if let Some(mut having) = having {
            plan = draws.hoist(self, plan, [&mut having.expr])?;
            plan = build(plan, |plan| plan.filter(having.expr))?;
        }
        if let (Some(qualify), []) = (&qualify, &windows[..]) {
            return Err(
                Error::compilation(Code::SYNTAX, "found QUALIFY clause but no window function.").at(qualify.span)
            );
        }
        // Before a window sorts the rows, unless QUALIFY would then leave gaps in a sequence.
        let early = outputs.iter_mut().map(|output| &mut output.value.expr).filter(|_| qualify.is_none());
        plan = draws.hoist(self, plan, early)?;
        let for_windows =
            windows.iter_mut().map(|(_, call)| call).chain(qualify.iter_mut().map(|filter| &mut filter.expr));
        plan = draws.hoist(self, plan, for_windows)?;
        plan = self.with_partition_keys(plan, &mut windows)?;
        for (field, call) in windows {
            plan = build(plan, |plan| plan.window([call.alias(field.column.name)]))?;
        }
        if let Some(qualify) = qualify {
            plan = build(plan, |plan| plan.filter(qualify.expr))?;
        }
        let values =
            outputs.iter_mut().map(|output| &mut output.value).chain(keys.iter_mut().map(|key| &mut key.value));
        plan = draws.hoist(self, plan, values.map(|value| &mut value.expr))?;
        let relation = self.output(plan, outputs, keys, select.distinct == Some(Distinct::Distinct))?;
        self.top(relation, select.top.as_ref())
    }

    /// Has the calls read their calculated keys from columns, since Ballista can shuffle by no function of firn's.
    fn with_partition_keys(&self, plan: LogicalPlan, windows: &mut [(Field, Expr)]) -> Result<LogicalPlan> {
        let mut known: Vec<(Expr, Column)> = Vec::new();
        for (_, call) in windows {
            let Expr::WindowFunction(call) = call else { continue };
            for key in call.params.partition_by.iter_mut().filter(|key| key.try_as_col().is_none()) {
                if key.column_refs().iter().all(|column| plan.schema().has_column(column)) {
                    known.extend(
                        known.iter().all(|(other, _)| other != key).then(|| (key.clone(), self.names.column("key"))),
                    );
                    *key = substitute(key.clone(), &known)?;
                }
            }
        }
        extend(plan, known.into_iter().map(|(key, column)| key.alias(column.name)).collect())
    }

    fn select_list<'s>(
        &self,
        select: &'s ast::Select,
        scope: Scope<'_>,
        written: &mut Vec<(&'s ast::Expr, Typed)>,
    ) -> Result<Vec<Output>> {
        let mut outputs = Vec::new();
        for (item, name) in select.projection.iter().zip(item_names(select, self.context.script)) {
            match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    let value = self.expression(expr, &Scope { outputs: &outputs, ..scope })?;
                    // Each RANDOM() is a call of its own, and a number in GROUP BY is a position.
                    written.extend(
                        (value.constant().is_none() && !value.expr.is_volatile()).then(|| (expr, value.clone())),
                    );
                    outputs.push(Output { name, value });
                }
                SelectItem::Wildcard(options) => outputs.extend(self.wildcard(None, options, &scope)?),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    outputs.extend(self.wildcard(Some(table), options, &scope)?);
                }
                _ => return Err(Error::unsupported(item).at(span_of(item))),
            }
        }
        if outputs.is_empty() {
            return Err(no_columns().at(byte_span(select.select_token.0.span)));
        }
        Ok(outputs)
    }

    pub(super) fn sort_key(&self, value: Typed, key: &ast::OrderByExpr) -> Result<SortKey> {
        refuse(&[(key.with_fill.is_some(), "WITH FILL")])?;
        let is_ascending = key.options.asc.unwrap_or(true);
        let nulls_first = key.options.nulls_first.unwrap_or(is_ascending == self.context.conventions.nulls_are_least);
        Ok(SortKey { value: value.into_key(), is_ascending, nulls_first })
    }

    pub(super) fn sort_keys(&self, order_by: &[ast::OrderByExpr], scope: &Scope<'_>) -> Result<Vec<SortKey>> {
        let key = |key: &ast::OrderByExpr| {
            // Only here does a select item come before a column of the same name.
            let output = if let ast::Expr::Identifier(name) = &key.expr { scope.output(name)? } else { None };
            let value = match output {
                Some(output) => output.value.clone(),
                None => self.key(&key.expr, "order by", scope)?,
            };
            self.sort_key(value, key)
        };
        order_by.iter().map(key).collect()
    }

    /// An item of GROUP BY or ORDER BY, where a whole number stands for the select item at that position.
    pub(super) fn key(&self, key: &ast::Expr, clause: &str, scope: &Scope<'_>) -> Result<Typed> {
        if let Some((_, value)) = scope.written.iter().find(|(item, _)| *item == key) {
            return Ok(value.clone());
        }
        let value = self.expression(key, scope)?;
        let (ast::Expr::Value(_), Some(position)) = (key, value.constant_integer()) else { return Ok(value) };
        let output =
            usize::try_from(position - 1).ok().and_then(|index| scope.outputs.get(index)).ok_or_else(|| {
                Error::compilation(NOT_SORTABLE, format!("[{position}] is not a valid {clause} expression"))
                    .with_hint(format!("The select list has positions 1 to {}.", scope.outputs.len()))
                    .at(value.span)
            })?;
        Ok(Typed { span: value.span, ..output.value.clone() })
    }

    /// The last steps of a SELECT: its columns, DISTINCT and ORDER BY.
    pub(super) fn output(
        &self,
        input: LogicalPlan,
        outputs: Vec<Output>,
        keys: Vec<SortKey>,
        distinct: bool,
    ) -> Result<Relation> {
        let fields: Vec<Field> = outputs.iter().map(|output| self.field(&output.name, &output.value)).collect();
        let mut columns: Vec<_> =
            outputs.into_iter().zip(&fields).map(|(output, field)| (output.value.expr, field.column.clone())).collect();
        let (mut sorts, mut after_distinct) = (Vec::new(), Vec::new());
        for key in keys.iter().filter(|key| key.value.constant().is_none()) {
            let known = columns.iter().find(|(expr, _)| *expr == key.value.expr).map(|(_, column)| column.clone());
            let column = known.clone().unwrap_or_else(|| self.field("sort", &key.value).column);
            if known.is_none() && distinct {
                let expr = substitute(key.value.expr.clone(), &columns)?;
                if has_correlated_subquery(&expr)
                    || !expr.column_refs().into_iter().all(|used| fields.iter().any(|field| field.column == *used))
                {
                    return Err(Error::compilation(NOT_SORTABLE, "not a valid order by expression")
                        .with_hint("With DISTINCT, ORDER BY can use only what the select list holds.")
                        .at(key.value.span));
                }
                after_distinct.push(expr.alias(&column.name));
            } else if known.is_none() {
                columns.push((key.value.expr.clone(), column.clone()));
            }
            sorts.push(key.sort(Expr::Column(column)));
        }
        let mut plan =
            build(input, |plan| plan.project(columns.into_iter().map(|(expr, column)| expr.alias(column.name))))?;
        if distinct {
            plan = extend(Relation { plan, fields: fields.clone() }.distinct()?.plan, after_distinct)?;
        }
        if !sorts.is_empty() {
            plan = build(plan, |plan| plan.sort(sorts)?.project(fields.iter().map(|field| field.value().expr)))?;
        }
        Ok(Relation { plan, fields })
    }
}

/// The parser reads many dialects' clauses, and none may be passed over.
fn refuse_foreign_clauses(select: &ast::Select) -> Result<()> {
    refuse(&[
        (matches!(select.distinct, Some(Distinct::On(_))), "DISTINCT ON"),
        (select.select_modifiers.is_some() || select.value_table_mode.is_some(), "SELECT modifiers"),
        (select.exclude.is_some(), "EXCLUDE after the select list"),
        (select.into.is_some(), "SELECT INTO"),
        (!select.lateral_views.is_empty(), "LATERAL VIEW"),
        (select.prewhere.is_some(), "PREWHERE"),
        (!select.cluster_by.is_empty(), "CLUSTER BY in a query"),
        (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!select.sort_by.is_empty(), "SORT BY"),
        (!select.named_window.is_empty(), "WINDOW"),
    ])
}
