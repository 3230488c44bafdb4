//! Statements that give rows.

use firn_syntax::sqlparser::ast::{Expr, Query};
use firn_types::{Result, Schema};

use crate::bind::{Binder, Scope, single_row};
use crate::execute::{self, on_deep_stack};
use crate::plan::Plan;
use crate::{Context, FileTable, Rows, StoredFunction};

pub struct BoundQuery(Plan);

pub fn bind_query(context: &Context<'_>, query: &Query) -> Result<BoundQuery> {
    let binder = Binder::new(context, Some(query));
    on_deep_stack(|| binder.finish(binder.query(query, &Scope::default())?)).map(BoundQuery)
}

/// A query of one row, with these values.
pub fn bind_row(context: &Context<'_>, values: &[Expr]) -> Result<BoundQuery> {
    let binder = Binder::new(context, None);
    values.iter().for_each(|value| binder.note_positions(value));
    let value = |value| Ok((String::new(), binder.expression(value, &Scope::default())?));
    let bind = || binder.finish(binder.project(single_row()?, values.iter().map(value).collect::<Result<Vec<_>>>()?)?);
    on_deep_stack(bind).map(BoundQuery)
}

/// `AT(...)` or `BEFORE(...)`, outside a query.
pub fn bind_point(context: &Context<'_>, point: &Expr) -> Result<firn_table::Point> {
    on_deep_stack(|| Binder::new(context, None).point(point))
}

impl BoundQuery {
    pub fn columns(&self) -> &Schema {
        &self.0.columns
    }

    pub fn run(&self, context: &Context<'_>) -> Result<Rows> {
        execute::run(context, &self.0)
    }

    /// The plan, one operator a line. With `analyzes` it is run, and the lines say what it read.
    pub fn explain(&self, context: &Context<'_>, analyzes: bool) -> Result<Vec<String>> {
        execute::explain(context, &self.0, analyzes)
    }
}

/// The columns of a view with this query, in this database and schema.
pub fn view_columns(context: &Context<'_>, query: &Query, namespace: (String, String)) -> Result<Schema> {
    let binder = Binder::new(context, None);
    on_deep_stack(|| Ok(binder.finish(binder.query_in(query, namespace)?)?.columns))
}

/// Fails if the function's body does not fit its header, or names something that does not exist.
pub fn check_function(context: &Context<'_>, function: &StoredFunction) -> Result<()> {
    on_deep_stack(|| Binder::new(context, None).check_function(function))
}

/// Fails if no query could read the table, because of its expressions or of the names of its files.
pub fn check_file_table(context: &Context<'_>, table: FileTable) -> Result<()> {
    on_deep_stack(|| Binder::new(context, None).file_table("", table).map(drop))
}
