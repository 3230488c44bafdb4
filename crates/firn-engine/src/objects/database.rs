//! Databases.

use firn_catalog::{Definition, Kind, Object};
use firn_syntax::ObjectName;
use firn_types::Result;

use super::scope::Found;
use crate::state::names::cannot_perform;
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

const FIRST_SCHEMA: &str = "PUBLIC";

/// The schema that a new database starts with.
pub(crate) fn first_schema(database: &Object) -> Object {
    let schema = Object::new(database.id, FIRST_SCHEMA, database.owner, Definition::Schema { is_managed: false });
    Object { transient: database.transient, ..schema }
}

/// USE DATABASE.
pub(crate) fn switch_to(session: &mut Session, name: &ObjectName) -> Result<()> {
    let database = session.object(Kind::Database, name).map_err(cannot_perform)?;
    enter(session, database)
}

/// Makes a database current, with its schema PUBLIC if it still has one.
pub(crate) fn enter(session: &mut Session, database: Object) -> Result<()> {
    session.schema = session.find(database.id, Kind::Schema, FIRST_SCHEMA)?.map(|schema| schema.name);
    session.database = Some(database.name);
    Ok(())
}

pub(crate) fn leave(session: &mut Session, dropped: &Object) {
    if session.database.as_ref() == Some(&dropped.name) {
        (session.database, session.schema) = (None, None);
    }
}

pub(crate) fn show(session: &Session, databases: &[Found]) -> Outcome {
    Listing::of(databases)
        .instant("created_on", |found| found.object.created_on)
        .text("name", |found| &found.object.name)
        .fixed("is_default", "N")
        .flag("is_current", |found| session.database.as_ref() == Some(&found.object.name))
        .fixed("origin", "")
        .text("owner", |found| &found.owner)
        .text("comment", Found::comment)
        .text("options", |found| if found.object.transient { "TRANSIENT" } else { "" })
        .optional_text("retention_time", |found| Some(super::retention::days(session, &found.object).ok()?.to_string()))
        .fixed("kind", "STANDARD")
        .fixed("owner_role_type", "ROLE")
        .finish()
}
