//! Views. One is kept as the text of its query, and read again at each use.

use std::collections::HashSet;

use firn_catalog::{Definition, Kind, Object, Storage, View};
use firn_query::{Owner, Secrecy, StoredView};
use firn_syntax::sqlparser::ast::Query;
use firn_syntax::{ColumnChange, Content, Create, Identifier, ObjectName, without_secrets};
use firn_types::{Code, Column, Error, Result, Schema};

use super::scope::{self, Found};
use super::{column, dynamic, snapshot, table};
use crate::state::Outcome;
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::names::invalid_identifier;
use crate::state::outcome::Listing;
use crate::state::privileges::class_of;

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

    let origins = result.columns.iter().map(|column| column.name.clone()).collect();
    let (mut columns, mut seen) = (column::named(result, names)?.columns, HashSet::new());
    columns.iter_mut().zip(comments).for_each(|(column, comment)| column.comment.clone_from(comment));
    if let Some(twin) = columns.iter().find(|column| !seen.insert(&column.name)) {
        return Err(Error::compilation(Code::new(2025, "42S21"), format!("duplicate column name '{}'", twin.name)));
    }
    Ok(View {
        statement: run.statement_text().to_owned(),
        query: text.clone(),
        columns,
        origins,
        is_secure: create.governance.is_secure,
    })
}

pub(crate) fn find(run: &Execution, name: &ObjectName) -> Result<Option<StoredView>> {
    let session = &*run.session;
    let Ok(Some(object)) = session.object_if(true, Kind::Table, name) else { return Ok(None) };
    if class_of(&object).is_view() {
        run.uses(Access::of(&object, Privilege::Select))?;
    }
    stored(run, &object)
}

/// `None` unless it is a view, materialized or not.
pub(crate) fn stored(run: &Execution, object: &Object) -> Result<Option<StoredView>> {
    let names = |columns: &[Column]| columns.iter().map(|column| column.name.clone()).collect();
    let (query, columns, is_secure, stored) = match (of(object), dynamic::of(object)) {
        (Some(view), _) => (&view.query, names(&view.columns), view.is_secure, None),
        (_, Some(own)) if own.is_view => {
            let Some(table) = snapshot::table(run, object, true, true)? else { return Ok(None) };
            let frontier = dynamic::frontier(&run.session.catalog.refresh_state(object.id)?, &table);
            run.reads_rows.set(true);
            (&own.query, names(&table.schema().columns), own.is_secure, frontier.map(|frontier| (table, frontier)))
        }
        _ => return Ok(None),
    };
    let Found { database, schema, .. } = scope::found(run.session, object.clone())?;
    let (owner, secrecy) = (Owner(object.owner.as_u128()), secrecy(run, object, is_secure)?);
    let origins = of(object).map(|own| &own.origins).or(dynamic::of(object).map(|own| &own.columns));
    Ok(Some(StoredView {
        query: query.clone(),
        columns,
        origins: origins.cloned().unwrap_or_default(),
        database,
        schema,
        owner,
        secrecy,
        stored,
    }))
}

/// Of a view or a function that the statement is about to expand. Another view around it may have one owner with it, so
/// it is the session's roles that count.
pub(crate) fn secrecy(run: &Execution, object: &Object, is_secure: bool) -> Result<Secrecy> {
    Ok(match is_secure {
        false => Secrecy::Plain,
        true if run.session.rights_of(&run.session.principal)?.owns(object) => Secrecy::Secure,
        true => {
            run.has_secrets.set(true);
            Secrecy::Hidden
        }
    })
}

/// ALTER COLUMN, which can change only a comment.
pub(crate) fn alter_columns(object: &mut Object, changes: &[(Identifier, ColumnChange)]) -> Result<()> {
    let Definition::Table { storage: Storage::View(view), .. } = &mut object.definition else { return Ok(()) };
    for (name, change) in changes {
        let column = view.columns.iter_mut().find(|column| column.name == name.name);
        match (column.ok_or_else(|| invalid_identifier(&name.name, name.span))?, change) {
            (column, ColumnChange::Comment(comment)) => column.comment.clone_from(comment),
            _ => return Err(Error::unsupported("this change of a view's column").at(name.span)),
        }
    }
    Ok(())
}

/// The statement that made it, as far as the session may read that.
pub(crate) fn shown_text(found: &Found) -> Option<String> {
    let Some(view) = of(&found.object) else { return dynamic::shown_text(found, dynamic::of(&found.object)?) };
    if found.is_owned {
        Some(view.statement.clone())
    } else {
        (!view.is_secure).then(|| without_secrets(&view.statement))
    }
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
        .text("owner", |view| &view.owner)
        .text("comment", Found::comment)
        .text("text", |view| shown_text(view).unwrap_or_default())
        .boolean("is_secure", |view| {
            of(&view.object).map(|own| own.is_secure).or(dynamic::of(&view.object).map(|own| own.is_secure))
                == Some(true)
        })
        .boolean("is_materialized", |view| dynamic::is_view(&view.object))
        .finish()
}
