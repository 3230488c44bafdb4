//! Subqueries inside expressions. They are bound as DataFusion's expressions, of which `unnest` then makes joins.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::functions::core::r#struct;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, exists, in_subquery, scalar_subquery};
use firn_syntax::sqlparser::ast;
use firn_types::{Error, Result};

use super::{Binder, Relation, Scope, build, size, span_of};
use crate::error::{COLUMN_COUNT, Explained};
use crate::functions::aggregate;
use crate::typing::{Typed, cover, literal};
use crate::unnest::{Scalars, has_one_row, unnest};

impl Binder<'_> {
    pub(super) fn scalar_subquery(&self, query: &ast::Query, scope: &Scope<'_>) -> Result<Typed> {
        let rows = self.subquery_of_width(1, query, scope)?;
        let Relation { plan, fields } = if has_one_row(&rows.plan) { rows } else { self.only_row(rows)? };
        Ok(Typed { expr: scalar_subquery(Arc::new(plan)), ..fields[0].value() })
    }

    /// One row with the only value of `rows`: NULL if there is none, and an error if there are several.
    fn only_row(&self, rows: Relation) -> Result<Relation> {
        let calls = std::cell::RefCell::new(Vec::new());
        let calculate = |function, arguments, sql_type| {
            let call = AggregateFunction::new_udf(function, arguments, false, None, Vec::new(), None);
            let call = Typed { expr: Expr::AggregateFunction(call), sql_type, span: None };
            let field = self.field("only", &call);
            calls.borrow_mut().push(call.expr.alias(&field.column.name));
            Ok(field.value())
        };
        let value = aggregate::call(&self.caster, "ANY_VALUE", vec![rows.fields[0].value()], &calculate)?;
        let count = aggregate::call(&self.caster, "COUNT", vec![literal::integer(1)], &calculate)?;
        let plan = build(rows.plan, |plan| plan.aggregate(Vec::<Expr>::new(), calls.into_inner()))?;
        let value = Typed { span: rows.fields[0].span, ..aggregate::only_value(value, count.expr) };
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

    fn subquery(&self, query: &ast::Query, scope: &Scope<'_>) -> Result<Relation> {
        let Relation { plan, fields } = self.query(query, scope)?;
        size::check_plan(&plan)?;
        Ok(Relation { plan: unnest(plan, &self.names, Scalars::Kept).explained()?, fields })
    }

    fn subquery_of_width(&self, width: usize, query: &ast::Query, scope: &Scope<'_>) -> Result<Relation> {
        let relation = self.subquery(query, scope)?;
        if relation.fields.len() == width {
            return Ok(relation);
        }
        let wanted = if width == 1 { "one column".to_owned() } else { format!("{width} columns") };
        let message = format!("This subquery must have {wanted}, but has {}", relation.fields.len());
        Err(Error::compilation(COLUMN_COUNT, message).at(span_of(query)))
    }
}

/// Whether DataFusion's VALUES could not work `expr` out.
pub(super) fn needs_select(expr: &Expr) -> bool {
    expr.contains_outer() || expr.exists(|part| Ok(crate::unnest::is_subquery(part))).unwrap_or(true)
}
