//! Schemas.

use firn_catalog::{Kind, Object};
use firn_syntax::ObjectName;
use firn_types::Result;

use super::database;
use super::scope::Found;
use crate::state::names::cannot_perform;
use crate::state::outcome::Listing;
use crate::state::rights::is_managed;
use crate::state::{Outcome, Session};

/// USE SCHEMA.
pub(crate) fn switch_to(session: &mut Session, name: &ObjectName) -> Result<()> {
    session.schema = Some(session.object(Kind::Schema, name).map_err(cannot_perform)?.name);
    session.database = name.database.clone().or(session.database.take());
    Ok(())
}

/// A session whose schema is dropped falls back to its database.
pub(crate) fn leave(session: &mut Session, dropped: &Object) -> Result<()> {
    match session.catalog.get(dropped.parent)? {
        Some(holder) if is_current(session, &holder.name, &dropped.name) => database::enter(session, holder),
        _ => Ok(()),
    }
}

pub(crate) fn show(session: &Session, schemas: &[Found]) -> Outcome {
    Listing::of(schemas)
        .instant("created_on", |found| found.object.created_on)
        .text("name", |found| &found.object.name)
        .fixed("is_default", "N")
        .flag("is_current", |found| is_current(session, &found.database, &found.object.name))
        .text("database_name", |found| &found.database)
        .text("owner", |found| &found.owner)
        .text("comment", Found::comment)
        .text("options", |found| {
            let flags = [(found.object.transient, "TRANSIENT"), (is_managed(&found.object), "MANAGED ACCESS")];
            flags.into_iter().filter_map(|(is_set, word)| is_set.then_some(word)).collect::<Vec<_>>().join(", ")
        })
        .optional_text("retention_time", |found| Some(super::retention::days(session, &found.object).ok()?.to_string()))
        .fixed("owner_role_type", "ROLE")
        .finish()
}

fn is_current(session: &Session, database: &str, schema: &str) -> bool {
    session.database.as_deref() == Some(database) && session.schema.as_deref() == Some(schema)
}
