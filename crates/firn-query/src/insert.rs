//! INSERT, and the DEFAULT expressions of columns.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use firn_load::Counter;
use firn_syntax::sqlparser::ast::{self, SetExpr};
use firn_syntax::walk::{any_expression, each_expression};
use firn_syntax::{Insert, IntoClause, MultiInsert, byte_span, parse_expression, quote_identifier};
use firn_table::{CommitOutcome, Operation, Table};
use firn_types::{Column, DataFile, Error, Result, Schema, SqlType};

use crate::Context;
use crate::bind::{Binder, Output, Relation, Scope};
use crate::error::{INSERT_COUNT, INSERT_TYPE, null_not_allowed, prefixed};
use crate::execute::on_deep_stack;
use crate::functions::variant::PARSE_HINT;
use crate::plan::Plan;
use crate::target::Target;
use crate::typing::{Typed, can_convert, cover};
use crate::value::evaluate;
use crate::write::{Kind, Writer};

pub struct BoundInsert {
    name: String,
    plan: Plan,
    counters: Vec<(usize, Arc<dyn Counter>)>,
    overwrites: bool,
}

/// `statement` names `table`. `counters` has an entry for each column, which is filled for those with AUTOINCREMENT.
pub fn bind_insert(
    context: &Context<'_>,
    table: &Table,
    statement: &Insert,
    counters: &[Option<Arc<dyn Counter>>],
) -> Result<BoundInsert> {
    let binder = Binder::new(context, Some(&statement.source));
    let target = Target { table: statement.table.to_string(), schema: table.schema(), counters };
    let listed = target.listed(&statement.columns)?;
    let (plan, counters) = (plan(&binder, &target, &statement.source, &listed)?, unlisted_counters(&target, &listed));
    Ok(BoundInsert { name: target.table.clone(), plan, counters, overwrites: statement.overwrites })
}

/// A table, with `counters` as for [`bind_insert`].
type Counted = (Table, Vec<Option<Arc<dyn Counter>>>);

/// `tables` and the result each have an entry for every INTO.
pub fn bind_multi_insert(
    context: &Context<'_>,
    tables: &[Counted],
    statement: &MultiInsert,
) -> Result<Vec<BoundInsert>> {
    let binder = Binder::new(context, Some(&statement.source));
    let (branches, shared) = (on_deep_stack(|| binder.branches(statement))?, (tables.len() > 1).then(Arc::default));
    let bind = |(clause, (table, counters)): (&IntoClause, &Counted)| {
        let target = Target { table: clause.table.to_string(), schema: table.schema(), counters };
        let listed = target.listed(&clause.columns)?;
        let rows = on_deep_stack(|| binder.branch(&branches, clause, &target, &listed))?;
        let plan = Plan { shared: shared.clone(), ..completed(&binder, &target, rows, &listed)? };
        let counters = unlisted_counters(&target, &listed);
        Ok(BoundInsert { name: target.table.clone(), plan, counters, overwrites: statement.overwrites })
    };
    statement.clauses.iter().zip(tables).map(bind).collect()
}

impl BoundInsert {
    /// Adds the rows in one commit, and counts them.
    pub fn run(&self, context: &Context<'_>, table: &mut Table) -> Result<u64> {
        let files = self.write(context, table)?;
        let committed = context.progress.check_cancelled().and_then(|()| store(table, &files, self.overwrites));
        committed.inspect_err(|_| table.discard(&files)).map(|()| files.iter().map(|file| file.rows).sum())
    }

    /// Files that are not yet the table's.
    pub fn write(&self, context: &Context<'_>, table: &Table) -> Result<Vec<DataFile>> {
        let writer = Writer { table, name: &self.name, kind: Kind::Insert, counters: &self.counters };
        Ok(writer.write_all(context, &self.plan)?.inserted)
    }
}

/// Commits what an INSERT has written.
pub fn store(table: &mut Table, files: &[DataFile], overwrites: bool) -> Result<()> {
    if !overwrites {
        return if files.is_empty() { Ok(()) } else { table.append(files) };
    }
    let schema = table.schema().clone();
    while table.replace_files(Operation::Overwrite, &table.data_files()?, files)? == CommitOutcome::Raced {
        if *table.schema() != schema {
            return Err(firn_table::altered_meanwhile());
        }
    }
    Ok(())
}

/// The rows of `old` in new files of `new`, which is the same table with other columns. They are matched by id.
pub fn rewritten_files(
    context: &Context<'_>,
    name: &str,
    old: &Table,
    new: &Table,
    counters: &[Option<Arc<dyn Counter>>],
) -> Result<Vec<DataFile>> {
    let (with_ids, new, counters) = (old.with_row_ids(), &new.with_row_ids(), &[counters, &[None]].concat());
    let (binder, target) =
        (Binder::new(context, None), Target { table: name.to_owned(), schema: new.schema(), counters });
    let listed: Vec<&Column> = with_ids.schema().columns.iter().collect();
    let plan = completed(&binder, &target, binder.stored_rows(old)?, &listed)?;
    let writer = Writer { table: new, name, kind: Kind::Insert, counters: &unlisted_counters(&target, &listed) };
    Ok(writer.write_all(context, &plan)?.inserted)
}

/// The table's rows, given a query with the values of the `listed` columns.
fn plan(binder: &Binder<'_>, target: &Target<'_>, query: &ast::Query, listed: &[&Column]) -> Result<Plan> {
    let source = on_deep_stack(|| match plain_values(query) {
        Some(rows) => values(binder, target, rows, listed),
        None => binder.query(query, &Scope::default()),
    })?;
    check_count(listed.len(), source.fields.len())
        .map_err(|error| error.at(cover(source.fields.iter().map(|field| field.span))))?;
    completed(binder, target, source, listed)
}

/// The columns that are not listed get their defaults.
fn completed(binder: &Binder<'_>, target: &Target<'_>, source: Relation, listed: &[&Column]) -> Result<Plan> {
    let place = |column: &Column| listed.iter().position(|listed| listed.id == column.id);
    let is_dependent = |column: &Column| place(column).is_none() && !default_inputs(column, target.schema).is_empty();
    let value = |column: &Column| {
        let value = match place(column) {
            Some(index) => source.fields[index].value(),
            None if target.counter(column).is_some() || is_dependent(column) => Typed::null(None),
            None => default(binder, column, &[])?,
        };
        Ok((column.name.clone(), target.assign(binder, value, column)?))
    };
    on_deep_stack(|| {
        let values = target.schema.columns.iter().map(value).collect::<Result<Vec<_>>>()?;
        let mut rows = binder.project(source.plan.clone(), values)?;
        for (place, column) in target.schema.columns.iter().enumerate().filter(|(_, column)| is_dependent(column)) {
            let mut row = outputs(&rows);
            row[place].value = target.assign(binder, default(binder, column, &row[..place])?, column)?;
            rows = binder.project(rows.plan, row.into_iter().map(|own| (own.name, own.value)))?;
        }
        binder.finish(rows)
    })
}

fn outputs(rows: &Relation) -> Vec<Output> {
    rows.fields.iter().map(|field| Output { name: field.name.clone(), value: field.value() }).collect()
}

/// The names of the columns that a column's default uses.
pub fn default_inputs(column: &Column, schema: &Schema) -> Vec<String> {
    let (default, mut names) = (column.default.as_deref().and_then(|text| parse_expression(text).ok()), Vec::new());
    each_expression(&default, |expr| {
        if let ast::Expr::Identifier(name) = expr
            && schema.position(&name.value).is_some_and(|place| Some(place) < schema.position(&column.name))
        {
            names.push(name.value.clone());
        }
    });
    names
}

fn unlisted_counters(target: &Target<'_>, listed: &[&Column]) -> Vec<(usize, Arc<dyn Counter>)> {
    let columns = target.schema.columns.iter().enumerate();
    let unlisted = columns.filter(|(_, column)| listed.iter().all(|listed| listed.id != column.id));
    unlisted.filter_map(|(place, column)| Some((place, target.counter(column)?.clone()))).collect()
}

/// Each value is cast to its column's type on its own, so one row's types never affect another's.
fn values(binder: &Binder<'_>, target: &Target<'_>, values: &ast::Values, listed: &[&Column]) -> Result<Relation> {
    let mut columns = vec![Vec::new(); listed.len()];
    let failures: Vec<String> = listed.iter().map(|column| target.failure(column)).collect();
    for row in &values.rows {
        binder.context.progress.check_cancelled()?;
        let span = cover([&row.opening_token, &row.closing_token].map(|token| byte_span(token.0.span)));
        check_count(listed.len(), row.content.len()).map_err(|error| error.at(span))?;
        for (index, (expr, column)) in row.content.iter().zip(listed).enumerate() {
            let value = target.value(binder, expr, column, &Scope::default())?;
            if !column.nullable && value.constant().is_some_and(ScalarValue::is_null) {
                return Err(prefixed(&failures[index], &null_not_allowed()).at(value.span));
            }
            columns[index].push(assign(binder, value, column, &failures[index])?);
        }
    }
    binder.rows(columns)
}

fn plain_values(source: &ast::Query) -> Option<&ast::Values> {
    let SetExpr::Values(values) = &*source.body else { return None };
    let plain =
        source.with.is_none() && source.order_by.is_none() && source.limit_clause.is_none() && source.fetch.is_none();
    plain.then_some(values)
}

pub(crate) fn check_count(expected: usize, got: usize) -> Result<()> {
    let message = || format!("Insert value list does not match column list expecting {expected} but got {got}");
    if expected == got { Ok(()) } else { Err(Error::compilation(INSERT_COUNT, message())) }
}

/// Casts a value for storing in `column`. The messages of values that fail start with `failure`.
pub(crate) fn assign(binder: &Binder<'_>, value: Typed, column: &Column, failure: &str) -> Result<Typed> {
    // A number is a timestamp, bytes are text, and text is a variant only where a cast says so.
    let assignable = |from| match (from, column.sql_type) {
        (SqlType::Integer | SqlType::Number { .. }, SqlType::Timestamp { .. }) => false,
        (SqlType::Binary { .. }, SqlType::Varchar { .. }) | (SqlType::Varchar { .. }, SqlType::Variant) => false,
        (from, to) => can_convert(from, to),
    };
    if !value.sql_type.is_none_or(assignable) {
        let (to, from, name) = (column.sql_type, value.type_name(), quote_identifier(&column.name));
        let message =
            format!("Expression type does not match column data type, expecting {to} but got {from} for column {name}");
        let error = Error::compilation(INSERT_TYPE, message).at(value.span);
        return Err(if to.is_semi_structured() { error.with_hint(PARSE_HINT) } else { error });
    }
    binder.caster.convert(value, column.sql_type, false, failure)
}

pub(crate) fn default(binder: &Binder<'_>, column: &Column, row: &[Output]) -> Result<Typed> {
    let bind = |text: &String| binder.expression(&parse_expression(text)?, &Scope { outputs: row, ..Scope::default() });
    let sources = binder.context.sources;
    sources.as_owner(sources.target_owner(), || column.default.as_ref().map_or(Ok(Typed::null(None)), bind))
}

pub(crate) fn default_failure(column: &Column) -> String {
    format!("The default of column {} failed with error: ", quote_identifier(&column.name))
}

pub(crate) fn refuse_subqueries(expr: &ast::Expr, place: &str) -> Result<()> {
    let is_subquery = |expr: &ast::Expr| {
        matches!(expr, ast::Expr::Subquery(_) | ast::Expr::Exists { .. } | ast::Expr::InSubquery { .. })
    };
    if any_expression(expr, is_subquery) { Err(Error::unsupported(format!("a subquery in {place}"))) } else { Ok(()) }
}

/// Checks that `default` can be the DEFAULT of a column that follows `earlier`, for CREATE and ALTER TABLE.
pub fn check_default(context: &Context<'_>, earlier: &[Column], column: &Column, default: &ast::Expr) -> Result<()> {
    refuse_subqueries(default, "a DEFAULT")?;
    let binder = Binder::new(context, None).of_stored();
    on_deep_stack(|| {
        let row = if earlier.is_empty() { Vec::new() } else { outputs(&binder.blank_row(earlier)?) };
        let value = binder.expression(default, &Scope { outputs: &row, ..Scope::default() })?;
        let value = assign(&binder, value, column, &default_failure(column))?;
        // Working NEXTVAL out would use a value up.
        if value.expr.is_volatile() || value.expr.any_column_refs() {
            Ok(())
        } else {
            evaluate(&binder, value).map(drop)
        }
    })
}
