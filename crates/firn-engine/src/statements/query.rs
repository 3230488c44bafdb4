//! Queries and the statements that change rows, which firn-query binds and runs.

use arrow::array::ArrayRef;
use firn_catalog::Object;
use firn_query::{BoundChange, BoundQuery, Changed, Rows};
use firn_syntax::sqlparser::ast::{Expr, Query};
use firn_syntax::{Change, Identifier, Insert, Merge, RowAction};
use firn_table::Table;
use firn_types::{Result, SqlType};

use super::{BoundStatement, bound, bound_to_retry, writing};
use crate::objects::{counter, table};
use crate::state::bound::{Access, Bound, Compute, Needs, Privilege};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::outcome::Listing;
use crate::state::rights::{refusal, without_values};
use crate::state::runner::Invocation;
use crate::state::{Outcome, ResultSet, Session};

const INSERTED: &str = "number of rows inserted";
const UPDATED: &str = "number of rows updated";
const DELETED: &str = "number of rows deleted";

/// The needs of a statement that only reads.
pub(crate) fn reading(subject: Access) -> Needs {
    Needs { compute: Compute::IfReading, ..subject.into() }
}

pub(super) fn outcome(run: &Execution, rows: Rows) -> Outcome {
    let (columns, has_secrets) = (rows.columns().clone(), run.has_secrets.get());
    let batches = rows.map(move |batch| batch.map_err(|error| if has_secrets { without_values(error) } else { error }));
    Outcome::Rows(ResultSet { columns, batches: Box::new(batches) })
}

pub(super) fn select<'s>(run: &Execution, query: &Query) -> Result<BoundStatement<'s>> {
    let query = firn_query::bind_query(&run.query_context(), query)?;
    Ok(bound(reading(Access::session()), move |run| match run.session.account.is_scratch() {
        true => {
            Ok(Outcome::Rows(ResultSet { columns: query.columns().clone(), batches: Box::new(std::iter::empty()) }))
        }
        false => query.run(&run.query_context()).map(|rows| outcome(run, rows)),
    }))
}

pub(super) fn explain<'s>(run: &Execution, query: &Query, analyzes: bool) -> Result<BoundStatement<'s>> {
    let query = firn_query::bind_query(&run.query_context(), query)?;
    if run.has_secrets.get() {
        return Err(refusal("EXPLAIN would show what a secure view or function hides."));
    }
    let compute = if analyzes { Compute::IfReading } else { Compute::Plans };
    Ok(bound(Needs { compute, ..Access::session().into() }, move |run| {
        Ok(Listing::of(&query.explain(&run.query_context(), analyzes)?).text("plan", |line| line).finish())
    }))
}

pub(super) fn set(names: &[Identifier], row: BoundQuery) -> BoundStatement<'_> {
    bound(reading(Access::session()), move |run| {
        let row = row.run(&run.query_context())?;
        run.session.variables.set(names, row)
    })
}

/// An expression that is no statement of its own, as in a procedure or a task's condition.
pub(super) fn evaluate(
    session: &mut Session,
    invocation: Invocation<'_>,
    expr: &Expr,
    sql_type: Option<SqlType>,
) -> Result<(ArrayRef, SqlType)> {
    session.run(
        invocation,
        |run| Ok(Bound::new(reading(Access::session()), firn_query::bind_value(&run.query_context(), expr, sql_type)?)),
        |run, value| value.run(&run.query_context()).map(Some),
    )
}

pub(super) fn insert<'s>(run: &Execution, insert: &Insert) -> Result<BoundStatement<'s>> {
    let how = if insert.overwrites { Writing::Rows } else { Writing::Append };
    let (target, table) = table::bind_target(run, &insert.table, how)?;
    if insert.overwrites {
        run.uses(Access::of(&target, Privilege::Delete))?;
    }
    let counters = counter::all(run, &target, table.schema());
    let insert = firn_query::bind_insert(&run.query_context(), &table, insert, &counters)?;
    Ok(bound(writing(&target, how, Privilege::Insert), move |run| {
        let mut table = table::begin_writing(run, &target)?;
        let count = insert.run(&run.query_context(), &mut table);
        table::pass_on_warnings(run, &mut table);
        Ok(counts(&[(INSERTED, count?)]))
    }))
}

/// Fills a table that the statement has just made. Its query has been bound before, and so finds its tables pinned.
pub(super) fn fill(run: &Execution, object: &Object, table: &mut Table, insert: &Insert) -> Result<u64> {
    let (context, counters) = (run.query_context(), counter::all(run, object, table.schema()));
    let insert = firn_query::bind_insert(&context, table, insert, &counters)?;
    let count = if run.session.account.is_scratch() { Ok(0) } else { insert.run(&context, table) };
    table::pass_on_warnings(run, table);
    count
}

pub(super) fn change<'s>(run: &Execution, change: &'s Change) -> Result<BoundStatement<'s>> {
    let (target, table) = table::bind_target(run, &change.target.table, Writing::Rows)?;
    if !run.session.rights()?.holds(&target, &["SELECT"])? {
        run.has_secrets.set(true);
    }
    let counters = counter::all(run, &target, table.schema());
    let plan = firn_query::bind_change(&run.query_context(), &table, change, &counters)?;
    Ok(changing(target, privilege_for(&change.action), plan, move |changed| match change.action {
        RowAction::Delete => counts(&[(DELETED, changed.deleted)]),
        _ => counts(&[(UPDATED, changed.updated), ("number of multi-joined rows updated", changed.multi_joined)]),
    }))
}

/// The result has a column for each kind of clause that the statement has.
pub(super) fn merge<'s>(run: &Execution, merge: &Merge) -> Result<BoundStatement<'s>> {
    let (target, table) = table::bind_target(run, &merge.target.table, Writing::Rows)?;
    let privileges: Vec<Privilege> = merge.clauses.iter().map(|clause| privilege_for(&clause.action)).collect();
    privileges.iter().try_for_each(|privilege| run.uses(Access::of(&target, *privilege)))?;
    let counters = counter::all(run, &target, table.schema());
    let plan = firn_query::bind_merge(&run.query_context(), &table, merge, &counters)?;
    Ok(changing(target, Privilege::Select, plan, move |changed| {
        let all = [
            (Privilege::Insert, (INSERTED, changed.inserted)),
            (Privilege::Update, (UPDATED, changed.updated)),
            (Privilege::Delete, (DELETED, changed.deleted)),
        ];
        let shown = all.into_iter().filter(|(privilege, _)| privileges.contains(privilege));
        counts(&shown.map(|(_, column)| column).collect::<Vec<_>>())
    }))
}

fn privilege_for(action: &RowAction) -> Privilege {
    match action {
        RowAction::Insert(_) => Privilege::Insert,
        RowAction::Update(_) => Privilege::Update,
        RowAction::Delete => Privilege::Delete,
    }
}

fn changing<'s>(
    target: Object,
    privilege: Privilege,
    plan: BoundChange,
    result: impl FnOnce(Changed) -> Outcome + 's,
) -> BoundStatement<'s> {
    bound_to_retry(writing(&target, Writing::Rows, privilege), move |run| {
        let mut table = table::begin_writing(run, &target)?;
        let changed = plan.run(&run.query_context(), &mut table);
        table::pass_on_warnings(run, &mut table);
        Ok(changed?.map(result))
    })
}

pub(super) fn counts(columns: &[(impl AsRef<str>, u64)]) -> Outcome {
    columns.iter().fold(Listing::of(&[()]), |row, (name, count)| row.count(name.as_ref(), |()| *count)).finish()
}
