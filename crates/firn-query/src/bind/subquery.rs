//! Subqueries inside expressions. They are bound as DataFusion's expressions, of which `unnest` then makes joins.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::functions::core::r#struct;
use datafusion::logical_expr::expr::{AggregateFunction, Exists, InSubquery};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, exists, in_subquery, scalar_subquery};
use firn_syntax::sqlparser::ast;
use firn_types::{Error, Result};

use super::{Binder, Relation, Scope, build, size, span_of};
use crate::error::{COLUMN_COUNT, Explained};
use crate::functions::aggregate;
use crate::shared::{is_repeatable, shared};
use crate::typing::{Typed, cover, literal};
use crate::unnest::{Scalars, has_one_row, is_correlated, unnest};

impl Binder<'_> {
    pub(super) fn scalar_subquery(&self, query: &ast::Query, scope: &Scope<'_>) -> Result<Typed> {
        let rows = self.subquery_of_width(1, query, scope)?;
        // DataFusion holds that a subquery is never NULL if its column is not, even if it may have no row.
        let is_plain = has_one_row(&rows.plan) && (is_correlated(&rows.plan) || !ends_with_filter(&rows.plan));
        let Relation { plan, fields } = if is_plain { rows } else { self.only_row(rows)? };
        Ok(Typed { expr: scalar_subquery(Arc::new(plan)), ..fields[0].value() })
    }

    /// One row with the only value of `rows`: NULL if there is none, and an error if there are several.
    fn only_row(&self, rows: Relation) -> Result<Relation> {
        self.total(rows.plan, |calculate| {
            let value = aggregate::call(&self.caster, "ANY_VALUE", vec![rows.fields[0].value()], calculate)?;
            let count = aggregate::call(&self.caster, "COUNT", vec![literal::integer(1)], calculate)?;
            Ok(Typed { span: rows.fields[0].span, ..aggregate::only_value(value, count.expr) })
        })
    }

    /// One row with one value, of aggregates over all `rows`.
    fn total(
        &self,
        rows: LogicalPlan,
        value: impl FnOnce(&aggregate::Calculate<'_>) -> Result<Typed>,
    ) -> Result<Relation> {
        let calls = std::cell::RefCell::new(Vec::new());
        let calculate = |function, arguments, sql_type| {
            let call = AggregateFunction::new_udf(function, arguments, false, None, Vec::new(), None);
            let call = Typed { expr: Expr::AggregateFunction(call), sql_type, span: None };
            let field = self.field("only", &call);
            calls.borrow_mut().push(call.expr.alias(&field.column.name));
            Ok(field.value())
        };
        let value = value(&calculate)?;
        let plan = build(rows, |plan| plan.aggregate(Vec::<Expr>::new(), calls.into_inner()))?;
        self.project(plan, [("only".to_owned(), value)])
    }

    pub(super) fn exists(&self, query: &ast::Query, scope: &Scope<'_>) -> Result<Typed> {
        Ok(Typed::boolean(exists(Arc::new(self.subquery(query, scope)?.plan))))
    }

    /// `value IN (query)`, or `(a, b) IN (query)`, whose values travel as a struct.
    pub(super) fn in_subquery(&self, row: &ast::Expr, query: &ast::Query, scope: &Scope<'_>) -> Result<Typed> {
        let values = self.row(row, scope)?;
        let span = cover(values.iter().map(|value| value.span));
        let Relation { plan, fields } = self.subquery_of_width(values.len(), query, scope)?;
        let (mut sought, mut members) = (Vec::new(), Vec::new());
        for (value, field) in values.into_iter().zip(fields) {
            let [value, member] = self.caster.comparable_pair(value, field.value())?;
            sought.push(value);
            members.push(member.alias(self.unique("member")));
        }
        let sought = if sought.len() == 1 { sought.remove(0) } else { r#struct().call(sought) };
        Ok(Typed::boolean(in_subquery(sought, Arc::new(build(plan, |plan| plan.project(members))?))).at(span))
    }

    /// `value < ANY (query)`, which holds if it does for the least or the greatest member.
    pub(super) fn any(
        &self,
        value: &ast::Expr,
        operator: Operator,
        query: &ast::Query,
        scope: &Scope<'_>,
    ) -> Result<Typed> {
        let extremes: &[&str] = match operator {
            Operator::Eq => return self.in_subquery(value, query, scope),
            Operator::Lt | Operator::LtEq => &["MAX"],
            Operator::Gt | Operator::GtEq => &["MIN"],
            _ => &["MIN", "MAX"],
        };
        let Relation { plan, fields } = self.subquery_of_width(1, query, scope)?;
        let members = if is_repeatable(&plan) { plan } else { shared(plan) };
        let pair = self.caster.unify(vec![self.expression(value, scope)?, fields[0].value()])?;
        let of_all = |name: &str, value: Typed| {
            let total =
                self.total(members.clone(), |calculate| aggregate::call(&self.caster, name, vec![value], calculate))?;
            Ok::<_, Error>(Typed { expr: scalar_subquery(Arc::new(total.plan)), ..total.fields[0].value() })
        };
        // It is NULL itself if there are no members.
        let has_null = of_all("MAX", Typed::boolean(pair[1].expr.clone().is_null()))?.expr;
        let mut holds = has_null.clone().and(Typed::null(None).expr);
        for name in extremes {
            holds = self.compare(operator, pair[0].clone(), of_all(name, pair[1].clone())?)?.expr.or(holds);
        }
        Ok(Typed::boolean(has_null.is_not_null().and(holds)).at(pair[0].span))
    }

    pub(super) fn subquery(&self, query: &ast::Query, scope: &Scope<'_>) -> Result<Relation> {
        let Relation { plan, fields } = self.query(query, scope)?;
        size::check_plan(&plan)?;
        Ok(Relation { plan: unnest(plan, &self.names, Scalars::Kept).explained()?, fields })
    }

    pub(super) fn subquery_of_width(&self, width: usize, query: &ast::Query, scope: &Scope<'_>) -> Result<Relation> {
        let relation = self.subquery(query, scope)?;
        if relation.fields.len() == width {
            return Ok(relation);
        }
        let wanted = if width == 1 { "one column".to_owned() } else { format!("{width} columns") };
        let message = format!("This subquery must have {wanted}, but has {}", relation.fields.len());
        Err(Error::compilation(COLUMN_COUNT, message).at(span_of(query)))
    }
}

fn ends_with_filter(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(step) => ends_with_filter(&step.input),
        _ => matches!(plan, LogicalPlan::Filter(_)),
    }
}

pub(super) fn has_correlated_subquery(expr: &Expr) -> bool {
    let is_one = |part: &Expr| match part {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. }) => Ok(is_correlated(&subquery.subquery)),
        _ => Ok(false),
    };
    expr.exists(is_one).unwrap_or(true)
}

/// Whether DataFusion's VALUES could not work `expr` out.
pub(super) fn needs_select(expr: &Expr) -> bool {
    expr.contains_outer() || expr.exists(|part| Ok(crate::unnest::is_subquery(part))).unwrap_or(true)
}
