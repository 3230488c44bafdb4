//! What keeps the changes of a query from being worked out.

use std::collections::HashSet;

use datafusion::common::Column;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::logical_expr::{Expr, ExprSchemable, JoinType, LogicalPlan};

use super::{keys_of, sees_ties};
use crate::bind::following::Followed;
use crate::flatten::{Flatten, reads_sequence};
use crate::secure::Barrier;
use crate::shared::is_shared;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Obstacle {
    /// It completes "The query has ...".
    pub what: String,
    /// Whether the rows may change while the tables do not.
    pub varies: bool,
}

/// The columns whose values depend on the order in which rows arrive, as those of a sum of floats do.
type Unsteady = HashSet<Column>;

/// With `only_appends`, no step may take a row back when more arrive. `is_stored` says that the old rows are at hand.
pub(crate) fn obstacle(
    plan: &LogicalPlan,
    followed: &Followed,
    only_appends: bool,
    is_stored: bool,
) -> Option<Obstacle> {
    let mut varying = None;
    let _ = plan.apply_with_subqueries(|step| {
        varying = varying.take().or_else(|| source_of_change(step, followed));
        Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
    });
    if let Some(what) = varying {
        return Some(Obstacle { what: followed.varying.clone().unwrap_or(what.to_owned()), varies: true });
    }
    let fault = match reads_sequence(plan) {
        true => Some("the SEQ of a FLATTEN"),
        false => Check { followed, only_appends }.step(plan, is_stored).err(),
    };
    fault.map(|what| Obstacle { what: what.to_owned(), varies: false })
}

fn source_of_change(step: &LogicalPlan, followed: &Followed) -> Option<&'static str> {
    if let LogicalPlan::TableScan(scan) = step {
        let name = scan.table_name.table();
        let is_constant = name.starts_with("values#")
            && source_as_provider(&scan.source).is_ok_and(|rows| rows.downcast_ref::<MemTable>().is_some());
        let is_known = is_constant || followed.tables.iter().any(|(known, _)| known == name);
        return (!is_known).then_some("a source that keeps no changes, such as an external table or a table function");
    }
    step.expressions().iter().any(Expr::is_volatile).then_some("a sample, a sequence or a volatile function")
}

struct Check<'a> {
    followed: &'a Followed,
    only_appends: bool,
}

impl Check<'_> {
    /// `is_top` until a step has to be worked out as it was, which must then give just what it gave.
    fn step(&self, step: &LogicalPlan, is_top: bool) -> Result<Unsteady, &'static str> {
        let is_subquery =
            |part: &Expr| Ok(matches!(part, Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_)));
        if step.expressions().iter().any(|expr| expr.contains_outer() || expr.exists(is_subquery).unwrap_or(true)) {
            return Err("a subquery outside FROM, or a lateral one");
        }
        if self.followed.table_of(step).is_some() {
            return Ok(Unsteady::new());
        }
        let passes_rows = match step {
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Sort(_) => true,
            LogicalPlan::Join(join) if join.join_type == JoinType::Inner => false,
            LogicalPlan::Union(_) | LogicalPlan::TableScan(_) => false,
            LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_) => false,
            LogicalPlan::Limit(_) => return Err("LIMIT"),
            _ if Barrier::is(step) || is_shared(step) => true,
            _ if Flatten::of(step).is_some() => false,
            _ if self.only_appends => return Err("a group, a window or an outer join"),
            LogicalPlan::Join(_) => false,
            _ if keys_of(step).is_some() => false,
            _ => return Err("recursion, or a lateral subquery"),
        };
        let inputs = step.inputs().into_iter().map(|input| self.step(input, is_top && passes_rows));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let mut unsteady: Unsteady = inputs.iter().flatten().cloned().collect();
        let reads_any = |expr: &Expr| expr.column_refs().into_iter().any(|column| unsteady.contains(column));
        let deciding = match step {
            LogicalPlan::Filter(_) if is_top => Vec::new(),
            _ if let Some(keys) = keys_of(step) => keys.into_iter().map(Expr::Column).collect(),
            LogicalPlan::Filter(_) | LogicalPlan::Join(_) | LogicalPlan::Extension(_) => step.expressions(),
            _ => Vec::new(),
        };
        if deciding.iter().any(reads_any) {
            return Err("a condition or a key on a value that depends on the order of rows, such as a sum of floats");
        }
        let calculated = match step {
            LogicalPlan::Projection(choice) => &choice.expr[..],
            LogicalPlan::Aggregate(groups) => &groups.aggr_expr,
            LogicalPlan::Window(window) => &window.window_expr,
            _ => &[],
        };
        let columns = step.schema().columns();
        let results = calculated.iter().rev().zip(columns.iter().rev());
        let results = results.filter(|(expr, _)| reads_any(expr) || follows_order(expr, step.inputs()[0]));
        let mut more: Vec<Column> = results.map(|(_, column)| column.clone()).collect();
        for (branch, own) in step.inputs().into_iter().zip(&inputs).filter(|_| matches!(step, LogicalPlan::Union(_))) {
            let pairs = branch.schema().columns().into_iter().zip(&columns);
            more.extend(pairs.filter(|(column, _)| own.contains(column)).map(|(_, column)| column.clone()));
        }
        unsteady.extend(more);
        Ok(unsteady)
    }
}

fn follows_order(call: &Expr, input: &LogicalPlan) -> bool {
    let is_float = call.get_type(input.schema()).is_ok_and(|data_type| data_type.is_floating());
    let is_exact = |name: &str| ["count", "min", "max"].contains(&name) || (name == "sum" && !is_float);
    match call.clone().unalias() {
        Expr::AggregateFunction(call) => !is_exact(call.func.name()),
        Expr::WindowFunction(call) => {
            let name = call.fun.name();
            !(is_exact(name) || name.ends_with("rank") || name == "cume_dist" || (sees_ties(&call) && name != "sum"))
        }
        _ => false,
    }
}
