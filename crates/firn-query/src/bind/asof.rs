//! ASOF JOIN. The rows of both sides are sorted together, and each left row takes the last right row before it.

use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_window::nth_value::first_value_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    BinaryExpr, Expr, LogicalPlan, Operator, SortExpr, WindowFrame, WindowFunctionDefinition, lit,
};
use firn_syntax::sqlparser::ast::{self, JoinConstraint};
use firn_types::{Code, Error, Result};

use super::from::check_aliases;
use super::query::union;
use super::{Binder, Field, Relation, Scope, build};
use crate::typing::Typed;

impl Binder<'_> {
    pub(super) fn asof_join(
        &self,
        [left, right]: [Relation; 2],
        matching: &ast::Expr,
        constraint: &JoinConstraint,
        outer: &Scope<'_>,
    ) -> Result<Relation> {
        check_aliases(&left.fields, &right.fields)?;
        let both = [&left.fields[..], &right.fields].concat();
        let bind = |condition| self.condition(condition, &outer.inner(&both)).map(|bound| bound.expr);
        let (operator, times) = sides(bind(matching)?, &left.plan, &right.plan)
            .filter(|(operator, _)| matches!(operator, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq))
            .ok_or_else(|| invalid("MATCH_CONDITION must compare a value of each side by <, <=, > or >="))?;
        let conditions = match constraint {
            JoinConstraint::None => Vec::new(),
            JoinConstraint::On(condition) => split_conjunction_owned(bind(condition)?),
            _ => return Err(Error::unsupported("USING with ASOF JOIN")),
        };
        let key = |condition| match sides(condition, &left.plan, &right.plan) {
            Some((Operator::Eq, pair)) => Ok(pair),
            _ => Err(invalid("the ON of an ASOF JOIN takes only equalities between its sides, joined by AND")),
        };
        let pairs: Vec<[Expr; 2]> =
            [Ok(times)].into_iter().chain(conditions.into_iter().map(key)).collect::<Result<_>>()?;

        // A row has the time, the keys, a mark if it is of the right side, and then the columns of both sides.
        let is_complete = pairs.iter().map(|[_, value]| value.clone().is_not_null()).fold(lit(true), Expr::and);
        let inputs = [left.plan, build(right.plan, |plan| plan.filter(is_complete))?];
        let widened = |side: usize| {
            let is_own = |place: usize| (place >= left.fields.len()) == (side == 1);
            let column = |(place, field): (usize, &Field)| if is_own(place) { field.value() } else { Typed::null(field.sql_type) }.expr;
            let mark = if side == 1 { lit(true) } else { Typed::null(None).expr };
            let exprs =
                pairs.iter().map(|pair| pair[side].clone()).chain([mark]).chain(both.iter().enumerate().map(column));
            build(inputs[side].clone(), |plan| plan.project(exprs.map(|expr| expr.alias(self.unique("either")))))
        };
        let rows = union(widened(0)?, widened(1)?, false)?;
        let columns: Vec<Expr> = rows.schema().columns().into_iter().map(Expr::Column).collect();
        let (time, keys, mark) = (&columns[0], &columns[1..pairs.len()], &columns[pairs.len()]);
        let (of_left, of_right) = columns[pairs.len() + 1..].split_at(left.fields.len());

        let (looks_back, is_strict) =
            (matches!(operator, Operator::Gt | Operator::GtEq), matches!(operator, Operator::Gt | Operator::Lt));
        let (order, run) =
            (vec![time.clone().sort(looks_back, true), mark.clone().sort(true, is_strict)], self.names.column("run"));
        let rows = build(rows, |rows| {
            rows.window([so_far(count_udaf().into(), mark, keys.to_vec(), order).alias(&run.name)])
        })?;
        let runs = [keys, &[Expr::Column(run)]].concat();
        let first =
            |value| so_far(first_value_udwf().into(), value, runs.clone(), vec![mark.clone().sort(true, false)]);
        let matched: Vec<_> = of_right.iter().map(|value| (first(value), self.names.column("matched"))).collect();
        let rows = build(rows, |rows| {
            let calls: Vec<Expr> = matched.iter().map(|(call, column)| call.clone().alias(&column.name)).collect();
            if calls.is_empty() { Ok(rows) } else { rows.window(calls) }?.filter(mark.clone().is_null())
        })?;
        let values = of_left.iter().cloned().chain(matched.into_iter().map(|(_, column)| Expr::Column(column)));
        let fields: Vec<Field> =
            both.into_iter().map(|field| Field { column: self.names.column(&field.name), ..field }).collect();
        let plan = build(rows, |rows| {
            rows.project(values.zip(&fields).map(|(value, field)| value.alias(&field.column.name)))
        })?;
        Ok(Relation { plan, fields })
    }
}

/// A comparison's operator and operands, with the left side's first.
fn sides(condition: Expr, left: &LogicalPlan, right: &LogicalPlan) -> Option<(Operator, [Expr; 2])> {
    let Expr::BinaryExpr(BinaryExpr { left: a, op, right: b }) = condition else { return None };
    let is_of =
        |expr: &Expr, side: &LogicalPlan| expr.column_refs().iter().all(|column| side.schema().has_column(column));
    match is_of(&a, left) && is_of(&b, right) {
        true => Some((op, [*a, *b])),
        false => op.swap().filter(|_| is_of(&b, left) && is_of(&a, right)).map(|op| (op, [*b, *a])),
    }
}

/// A call over the rows up to the current one.
fn so_far(
    function: WindowFunctionDefinition,
    argument: &Expr,
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
) -> Expr {
    let mut call = WindowFunction::new(function, vec![argument.clone()]);
    (call.params.partition_by, call.params.order_by) = (partition_by, order_by);
    call.params.window_frame = WindowFrame::new(Some(true));
    call.into()
}

fn invalid(message: &str) -> Error {
    Error::compilation(Code::SYNTAX, message)
}
