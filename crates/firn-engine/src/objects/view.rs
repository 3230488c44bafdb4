//! Views. One is kept as the text of its query, and read again at each use.

use std::collections::HashSet;

use firn_catalog::{Kind, Object, Storage, View};
use firn_query::StoredView;
use firn_syntax::sqlparser::ast::Query;
use firn_syntax::{Content, Create, ObjectName};
use firn_types::{Code, Error, Result, Schema};

use super::scope::{self, Found};
use super::{OWNER, column, table};
use crate::state::Outcome;
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::outcome::Listing;

/// The columns that the view `name` would have.
pub(crate) fn bind(run: &Execution, name: &ObjectName, query: &Query) -> Result<Schema> {
    let (database, schema) = (name.database.as_deref(), name.schema.as_deref());
    let namespace =
        (run.session.database_or_current(database)?.name, run.session.schema_or_current(database, schema)?.name);
    firn_query::view_columns(&run.query_context(), query, namespace)
}

pub(crate) fn define(run: &Execution, create: &Create, result: Schema) -> Result<View> {
    let Content::Query { names, comments, text, .. } = &create.content else {
        return Err(Error::internal("a view with no query"));
    };

    let (mut columns, mut seen) = (column::named(result, names)?.columns, HashSet::new());
    columns.iter_mut().zip(comments).for_each(|(column, comment)| column.comment.clone_from(comment));
    if let Some(twin) = columns.iter().find(|column| !seen.insert(&column.name)) {
        return Err(Error::compilation(Code::new(2025, "42S21"), format!("duplicate column name '{}'", twin.name)));
    }
    Ok(View { statement: run.statement_text().to_owned(), query: text.clone(), columns })
}

pub(crate) fn find(run: &Execution, name: &ObjectName) -> Result<Option<StoredView>> {
    let session = &*run.session;
    let Ok(Some(object)) = session.object_if(true, Kind::Table, name) else { return Ok(None) };
    let Some(view) = of(&object) else { return Ok(None) };
    run.uses(Access::of(&object, Privilege::Select))?;
    let Found { database, schema, .. } = scope::found(session, object.clone())?;
    Ok(Some(StoredView {
        query: view.query.clone(),
        columns: view.columns.iter().map(|column| column.name.clone()).collect(),
        database,
        schema,
    }))
}

pub(crate) fn of(object: &Object) -> Option<&View> {
    if let Storage::View(view) = table::storage(object) { Some(view) } else { None }
}

pub(crate) fn show(views: &[Found]) -> Outcome {
    Listing::of(views)
        .instant("created_on", |view| view.object.created_on)
        .text("name", |view| &view.object.name)
        .fixed("reserved", "")
        .text("database_name", |view| &view.database)
        .text("schema_name", |view| &view.schema)
        .fixed("owner", OWNER)
        .text("comment", Found::comment)
        .optional_text("text", |view| Some(&of(&view.object)?.statement))
        .boolean("is_secure", |_| false)
        .boolean("is_materialized", |_| false)
        .finish()
}
