//! From the plan of a query to plans of how its rows changed between two moments.
//!
//! Every row has an id, which each plan here has as a last column. A table's row has its own, a joined row one made of
//! both sides', and a group one made of its keys. For each step there are:
//!
//! - `all`: its rows at one moment.
//! - `touched`: some of those, such that all the others are the same at both moments.
//! - `stale`: the ids of its old touched rows, and perhaps more that no untouched row has.
//!
//! `tables` starts these, `joins` and `keys` carry them through the harder steps, and `obstacles` says beforehand
//! whether a plan has a step that they cannot pass. `totals` is a short cut for a grouping whose results are stored.

mod joins;
mod keys;
mod obstacles;
mod tables;
mod totals;

use std::cell::RefCell;
use std::collections::HashMap;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Distinct, Expr, JoinType, LogicalPlan, WindowFrameUnits, cast, lit};
use firn_table::{ROW_ID_TYPE, Table};
use firn_types::{Error, Result};

use self::keys::KeySet;
pub(crate) use self::obstacles::obstacle;
pub(crate) use self::tables::History;
pub(crate) use self::totals::Stored;
use super::following::Followed;
use super::query::union;
use super::{Binder, build};
use crate::Secrecy;
use crate::error::Explained;
use crate::flatten::Flatten;
use crate::secure::Barrier;
use crate::typing::identity;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    Old,
    New,
}

pub(crate) struct Deltas<'a> {
    binder: &'a Binder<'a>,
    followed: &'a Followed,
    histories: Vec<History>,
    /// Whether it may run queries, so that the plans which it makes hold the keys that they look for.
    is_eager: bool,
    /// By the address of a step that has keys.
    groups: RefCell<HashMap<*const LogicalPlan, Option<KeySet>>>,
    /// A grouping's address, and its new touched rows.
    totals: RefCell<Option<(*const LogicalPlan, LogicalPlan)>>,
}

impl<'a> Deltas<'a> {
    pub fn new(
        binder: &'a Binder<'a>,
        followed: &'a Followed,
        is_eager: bool,
        history: impl Fn(&Table) -> Result<History>,
    ) -> Result<Deltas<'a>> {
        let mut histories: Vec<History> = Vec::new();
        for (_, table) in &followed.tables {
            let weight: u64 = table.files()?.iter().map(|file| file.size.max(file.rows)).sum();
            binder.input_bytes.set(binder.input_bytes.get().saturating_sub(weight));
            if histories.iter().all(|known| !known.is_of(table)) {
                histories.push(history(table)?);
            }
        }
        Ok(Deltas { binder, followed, histories, is_eager, groups: RefCell::default(), totals: RefCell::default() })
    }

    pub fn histories(&self) -> &[History] {
        &self.histories
    }

    fn history_of(&self, step: &LogicalPlan) -> Option<&History> {
        let table = self.followed.table_of(step)?;
        self.histories.iter().find(|history| history.is_of(table))
    }

    pub fn all(&self, step: &LogicalPlan, when: When) -> Result<LogicalPlan> {
        if let Some(history) = self.history_of(step) {
            return self.renamed(step, history.all(self.binder, when)?);
        }
        match (step, &step.inputs()[..]) {
            (LogicalPlan::Join(join), _) => {
                self.joined(join, [self.all(&join.left, when)?, self.all(&join.right, when)?], join.join_type, false)
            }
            (LogicalPlan::Union(_), branches) => {
                let branch = |(number, branch)| self.branch(step, number, self.all(branch, when)?).map(Some);
                let all = (0..).zip(branches.iter().copied()).map(branch).collect::<Result<Vec<_>>>()?;
                concatenated(all)?.ok_or_else(|| Error::internal("a union of nothing"))
            }
            (LogicalPlan::Sort(sort), [input]) => build(self.all(input, when)?, |rows| rows.sort(sort.expr.clone())),
            (_, [input]) => self.over(step, self.all(input, when)?),
            // Constants never change, and come in one order.
            _ => {
                let number = self.binder.names.column("number");
                let rows = build(step.clone(), |rows| rows.window([row_number().alias(&number.name)]))?;
                self.with_id(rows, step, cast(Expr::Column(number), ROW_ID_TYPE.arrow_type()))
            }
        }
    }

    /// `None` if there are none.
    pub fn touched(&self, step: &LogicalPlan, when: When) -> Result<Option<LogicalPlan>> {
        self.binder.context.progress.check_cancelled()?;
        if let Some(history) = self.history_of(step) {
            return history.touched(self.binder, when)?.map(|rows| self.renamed(step, rows)).transpose();
        }
        if let (Some((address, rows)), When::New) = (&*self.totals.borrow(), when)
            && std::ptr::eq(*address, step)
        {
            return Ok(Some(rows.clone()));
        }
        let rows = match (step, &step.inputs()[..]) {
            (LogicalPlan::Join(join), _) => self.touched_pairs(join, when)?,
            (LogicalPlan::Union(_), branches) => {
                let branch = |(number, branch)| {
                    self.touched(branch, when)?.map(|rows| self.branch(step, number, rows)).transpose()
                };
                concatenated((0..).zip(branches.iter().copied()).map(branch).collect::<Result<Vec<_>>>()?)?
            }
            (_, [input]) => {
                let rows =
                    if keys_of(step).is_some() { self.touched_groups(step, when) } else { self.touched(input, when) };
                rows?.map(|rows| self.over(step, rows)).transpose()?
            }
            _ => None,
        };
        rows.iter().try_for_each(super::check_plan).map(|()| rows)
    }

    /// At the top of a plan, groups and windows need not be worked out as they were.
    pub fn stale(&self, step: &LogicalPlan) -> Result<Option<KeySet>> {
        let ids = match (step, &step.inputs()[..]) {
            _ if self.history_of(step).is_some() => self.touched(step, When::Old)?,
            (LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_), _) => return self.changed_groups(step),
            (LogicalPlan::Window(_), [input]) => {
                concatenated([self.touched(input, When::Old)?, self.touched_groups(step, When::New)?])?
            }
            (_, [input]) if Flatten::of(step).is_none() => return self.stale(input),
            _ => self.touched(step, When::Old)?,
        };
        ids.map_or(Ok(None), |rows| self.ids_of(rows))
    }

    /// `step`, which has one input, over other rows.
    fn over(&self, step: &LogicalPlan, rows: LogicalPlan) -> Result<LogicalPlan> {
        let id = id_of(&rows);
        let of_group = || group_id(&keys_of(step).unwrap_or_default());
        match step {
            LogicalPlan::Projection(choice) => {
                build(rows, |rows| rows.project(choice.expr.iter().cloned().chain([id])))
            }
            LogicalPlan::Filter(filter) => build(rows, |rows| rows.filter(filter.predicate.clone())),
            LogicalPlan::Aggregate(groups) => {
                let groups = build(rows, |rows| rows.aggregate(groups.group_expr.clone(), groups.aggr_expr.clone()))?;
                self.with_id(groups, step, of_group())
            }
            LogicalPlan::Distinct(_) => {
                self.with_id(build(rows, |rows| rows.project(columns_of(step))?.distinct())?, step, of_group())
            }
            LogicalPlan::Window(window) => {
                let calls = window.window_expr.iter().map(|call| with_ties_broken(call.clone(), &id));
                let calls = calls.collect::<Result<Vec<_>>>()?;
                self.with_id(build(rows, |rows| rows.window(calls))?, step, id)
            }
            _ if let Some(flatten) = Flatten::of(step) => {
                let id = identity::of_keys([id, Expr::Column(flatten.path())]);
                self.with_id(flatten.over(rows).explained()?.into_plan(), step, id)
            }
            _ if Barrier::is(step) => Ok(Secrecy::Secure.around(rows)),
            _ => Ok(rows),
        }
    }

    /// The columns of `step`, taken from `rows`, and `id`.
    fn with_id(&self, rows: LogicalPlan, step: &LogicalPlan, id: Expr) -> Result<LogicalPlan> {
        let id = id.alias(self.binder.unique("id"));
        build(rows, |rows| rows.project(columns_of(step).into_iter().chain([id])))
    }

    /// Rows with an id, under the names of the columns of `step`.
    fn renamed(&self, step: &LogicalPlan, rows: LogicalPlan) -> Result<LogicalPlan> {
        let names = step.schema().columns().into_iter().chain([self.binder.names.column("id")]);
        let renamed = columns_of(&rows).into_iter().zip(names).map(|(own, name)| own.alias(name.name));
        build(rows, |rows| rows.project(renamed))
    }

    fn branch(&self, step: &LogicalPlan, number: i64, rows: LogicalPlan) -> Result<LogicalPlan> {
        let rows = self.renamed(step, rows)?;
        let id = identity::of_keys([lit(number), id_of(&rows)]);
        self.with_id(rows, step, id)
    }

    /// Those of `rows` whose ids `others` does not have.
    fn without(&self, rows: LogicalPlan, id: Expr, others: Option<&LogicalPlan>) -> Result<LogicalPlan> {
        match others.map_or(Ok(None), |others| self.ids_of(others.clone()))? {
            Some(others) => others.matched(rows, id, JoinType::RightAnti),
            None => Ok(rows),
        }
    }
}

pub(crate) fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

pub(crate) fn id_of(rows: &LogicalPlan) -> Expr {
    columns_of(rows).pop().unwrap_or_default()
}

fn group_id(keys: &[Column]) -> Expr {
    match keys {
        [] => lit(ScalarValue::Decimal128(Some(0), 38, 0)),
        _ => identity::of_keys(keys.iter().cloned().map(Expr::Column)),
    }
}

/// For a step that works on each group of rows apart from the others, the columns that make the groups.
fn keys_of(step: &LogicalPlan) -> Option<Vec<Column>> {
    let columns = |keys: &[Expr]| keys.iter().map(|key| key.try_as_col().cloned()).collect();
    match step {
        LogicalPlan::Aggregate(groups) => columns(&groups.group_expr),
        LogicalPlan::Distinct(Distinct::All(input)) => Some(input.schema().columns()),
        LogicalPlan::Window(window) => match &window.window_expr[..] {
            [call] if let Expr::WindowFunction(call) = call.clone().unalias() => columns(&call.params.partition_by),
            _ => None,
        },
        _ => None,
    }
}

/// Whether it may give tied rows different values, and takes one more key to order them by.
fn sees_ties(call: &datafusion::logical_expr::expr::WindowFunction) -> bool {
    match call.fun.name() {
        "row_number" | "ntile" | "lag" | "lead" => true,
        "rank" | "dense_rank" | "percent_rank" | "cume_dist" => false,
        _ => call.params.window_frame.units == WindowFrameUnits::Rows && !call.params.order_by.is_empty(),
    }
}

/// So that a partition which is worked out again gives what it gave before.
fn with_ties_broken(call: Expr, id: &Expr) -> Result<Expr> {
    let extend = |part: Expr| match part {
        Expr::WindowFunction(mut call) if sees_ties(&call) => {
            call.params.order_by.push(id.clone().sort(true, false));
            Ok(Transformed::yes(Expr::WindowFunction(call)))
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(call.transform_up(extend).explained()?.data)
}

/// UNION ALL of those that there are.
pub(crate) fn concatenated(parts: impl IntoIterator<Item = Option<LogicalPlan>>) -> Result<Option<LogicalPlan>> {
    let mut parts = parts.into_iter().flatten();
    parts.next().map(|first| parts.try_fold(first, |all, next| union(all, next, false))).transpose()
}
