//! Bounds on what is bound. The parser bounds what is typed, but each use of an alias or of a WITH table copies it,
//! and BETWEEN, NULLIF and COALESCE copy an operand, so a short query can stand for a vast one.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use firn_types::{Code, Error, Result};

use crate::error::Explained;

/// Constants are not counted.
const MAX_PARTS: usize = 50_000;
const MAX_DEPTH: usize = 2_000;
/// Scans, filters, joins and so on, in a WITH table or a subquery.
const MAX_STEPS: usize = 5_000;
const MAX_STEP_DEPTH: usize = 500;
/// The time to plan subqueries in expressions doubles with each level.
const MAX_SUBQUERY_DEPTH: usize = 10;

pub(crate) fn check_expression(expr: &Expr) -> Result<()> {
    let (mut pending, mut parts) = (vec![(expr, 1, 1_usize)], 0_usize);
    while let Some((expr, depth, copies)) = pending.pop() {
        parts += copies;
        if parts > MAX_PARTS || depth > MAX_DEPTH {
            return Err(Error::compilation(Code::SYNTAX, "expression is too large").with_hint(format!(
                "With its aliases written out, an expression may have {MAX_PARTS} parts, {MAX_DEPTH} levels deep. \
                 Calculate some of it in a subquery."
            )));
        }
        let mut doubled = doubled_arguments(expr);
        let _ = expr.apply_children(|child| {
            if child.as_literal().is_none() {
                pending.push((child, depth + 1, if doubled > 0 { copies * 2 } else { copies }));
            }
            doubled = doubled.saturating_sub(1);
            Ok(TreeNodeRecursion::Continue)
        });
    }
    Ok(())
}

/// The optimiser makes a CASE of COALESCE, which tests and then returns each argument but the last.
pub(super) fn doubled_arguments(expr: &Expr) -> usize {
    match expr {
        Expr::ScalarFunction(call) if call.name() == "coalesce" => call.args.len() - 1,
        _ => 0,
    }
}

/// Whether it is the error of [`check_plan`].
pub(crate) fn is_too_large(error: &Error) -> bool {
    *error.code() == Code::SYNTAX
}

pub(crate) fn check_plan(plan: &LogicalPlan) -> Result<()> {
    fn fits(plan: &LogicalPlan, depth: usize, subqueries: usize, steps: &mut usize) -> Result<bool> {
        *steps += 1;
        if *steps > MAX_STEPS || depth > MAX_STEP_DEPTH || subqueries >= MAX_SUBQUERY_DEPTH {
            return Ok(false);
        }
        let mut inner = Vec::new();
        let keep = |subquery: &LogicalPlan| {
            inner.push(subquery.clone());
            Ok(TreeNodeRecursion::Continue)
        };
        plan.apply_subqueries(keep).explained()?;
        let inputs = plan.inputs().into_iter().map(|input| (input, subqueries));
        let mut below = inputs.chain(inner.iter().map(|subquery| (subquery, subqueries + 1)));
        below.try_fold(true, |fit, (plan, subqueries)| Ok(fit && fits(plan, depth + 1, subqueries, steps)?))
    }
    if fits(plan, 1, 0, &mut 0)? {
        return Ok(());
    }
    Err(Error::compilation(Code::SYNTAX, "query is too large").with_hint(format!(
        "With its WITH tables written out, a part of a query may have {MAX_STEPS} steps, {MAX_STEP_DEPTH} levels deep, \
         and subqueries in expressions {MAX_SUBQUERY_DEPTH} deep. Insert some of its rows into a table first."
    )))
}
