//! Gives a call of NEXTVAL, SEQ4, RANDOM or UUID_STRING one value in each row, though an alias or the likes of BETWEEN
//! and DECODE copy it. The call becomes a column, and the copies read that.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, ScalarUDF, Volatility};
use firn_types::{Error, Result};

use super::{Binder, extend};
use crate::error::{Explained, NOT_GROUPED, carried};
use crate::typing::Typed;

/// The calls that are columns of a plan already. Each written call has a function object of its own.
#[derive(Default)]
pub(super) struct Draws {
    columns: Vec<(Arc<ScalarUDF>, Column)>,
    /// Those that stand once, in a branch. They stay there, and so run only for the rows that take it.
    lazy: Vec<Arc<ScalarUDF>>,
    /// Those that were drawn for the rows of groups, and so have no one value for a group.
    spent: Vec<Arc<ScalarUDF>>,
}

impl Draws {
    /// For a statement with these expressions.
    pub fn of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Draws {
        let mut uses = Vec::new();
        exprs.into_iter().filter(|expr| expr.is_volatile()).for_each(|expr| add_uses(expr, false, &mut uses));
        let is_single = |function| uses.iter().filter(|(other, _)| Arc::ptr_eq(function, other)).count() == 1;
        let lazy = uses.iter().filter(|(function, is_in_branch)| *is_in_branch && is_single(function));
        Draws { lazy: lazy.map(|(function, _)| function.clone()).collect(), ..Draws::default() }
    }

    /// After grouping.
    pub fn forget(&mut self) {
        self.spent.extend(self.columns.drain(..).map(|(function, _)| function));
    }

    /// Has `exprs` read their calls from columns, and adds those that `plan` lacks.
    pub fn hoist<'a>(
        &mut self,
        binder: &Binder<'_>,
        plan: LogicalPlan,
        exprs: impl IntoIterator<Item = &'a mut Expr>,
    ) -> Result<LogicalPlan> {
        let (mut plan, mut added) = (plan, Vec::new());
        let mut read = |part: Expr| {
            let Some(drawn) = function_of(&part) else { return Ok(Transformed::no(part)) };
            if self.lazy.iter().any(|lazy| Arc::ptr_eq(lazy, drawn)) {
                return Ok(Transformed::no(part));
            }
            if self.spent.iter().any(|spent| Arc::ptr_eq(spent, drawn)) {
                let message = "a call such as RANDOM() that is used before grouping is not a valid group by expression";
                return Err(carried(Error::compilation(NOT_GROUPED, message).with_hint("Add its alias to GROUP BY.")));
            }
            let known = self.columns.iter().find(|(function, _)| Arc::ptr_eq(function, drawn));
            let column = known.map(|(_, column)| column.clone()).unwrap_or_else(|| {
                let column = binder.field("drawn", &Typed::null(None)).column;
                self.columns.push((drawn.clone(), column.clone()));
                added.push(part.clone().alias(&column.name));
                column
            });
            Ok(Transformed::yes(Expr::Column(column)))
        };
        for expr in exprs.into_iter().filter(|expr| expr.is_volatile()) {
            *expr = std::mem::take(expr).transform_up(&mut read).data().explained()?;
        }
        // One call may be the argument of another. The others share a step, so that no filter gets between them.
        while !added.is_empty() {
            let is_ready = |call: &Expr| call.column_refs().iter().all(|column| plan.schema().has_column(column));
            let ready = added.iter().position(|call| !is_ready(call)).unwrap_or(added.len()).max(1);
            plan = extend(plan, added.drain(..ready).collect())?;
        }
        Ok(plan)
    }
}

/// Each place where a call is worked out, and whether some rows never get there.
fn add_uses(expr: &Expr, is_in_branch: bool, uses: &mut Vec<(Arc<ScalarUDF>, bool)>) {
    uses.extend(function_of(expr).map(|function| (function.clone(), is_in_branch)));
    let mut doubled = super::size::doubled_arguments(expr);
    let _ = expr.apply_children(|child| {
        let start = uses.len();
        add_uses(child, is_in_branch || expr.short_circuits(), uses);
        if doubled > 0 && uses.len() - start < 64 {
            uses.extend_from_within(start..);
        }
        doubled = doubled.saturating_sub(1);
        Ok(TreeNodeRecursion::Continue)
    });
}

/// The calls that `exprs` would work out more than once for a row.
pub(crate) fn repeated_calls<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Arc<ScalarUDF>> {
    let (mut uses, mut repeated) = (Vec::new(), Vec::<Arc<ScalarUDF>>::new());
    exprs.into_iter().for_each(|expr| add_uses(expr, false, &mut uses));
    for (place, (function, _)) in uses.iter().enumerate() {
        let is_it = |other: &Arc<ScalarUDF>| Arc::ptr_eq(function, other);
        if uses[..place].iter().any(|(other, _)| is_it(other)) && !repeated.iter().any(is_it) {
            repeated.push(function.clone());
        }
    }
    repeated
}

fn function_of(expr: &Expr) -> Option<&Arc<ScalarUDF>> {
    let Expr::ScalarFunction(call) = expr else { return None };
    (call.func.signature().volatility == Volatility::Volatile).then_some(&call.func)
}
