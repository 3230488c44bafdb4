//! Which objects a SHOW statement covers.

use firn_catalog::{Kind, Object, ROOT};
use firn_syntax::Scope;
use firn_types::{Code, Error, Result};
use regex::{Regex, RegexBuilder};

use crate::state::Session;
use crate::state::names::cannot_perform;

/// An object, and the names of the database and schema that hold it, where they do.
pub(crate) struct Found {
    pub object: Object,
    pub database: String,
    pub schema: String,
}

impl Found {
    pub fn comment(&self) -> &str {
        self.object.comment.as_deref().unwrap_or_default()
    }
}

/// The objects of one kind, ordered by database, schema and name. With no IN, the session's place is the scope.
pub(crate) fn select(session: &Session, kind: Kind, scope: Option<&Scope>) -> Result<Vec<Found>> {
    let current_database = || session.database_or_current(None);
    let current_schema = || session.schema_or_current(None, None);
    let within = match scope {
        None if matches!(kind, Kind::Database | Kind::Integration | Kind::Volume | Kind::Warehouse | Kind::User) => {
            Ok(None)
        }
        None if kind == Kind::Schema => Ok(current_database().ok()),
        None => Ok(current_schema().or_else(|_| current_database()).ok()),
        Some(Scope::Account | Scope::User(_)) => Ok(None),
        Some(Scope::Database(None)) => current_database().map(Some),
        Some(Scope::Schema(None)) => current_schema().map(Some),
        Some(Scope::Database(Some(name))) => session.object(Kind::Database, name).map(Some),
        Some(Scope::Schema(Some(name))) => session.object(Kind::Schema, name).map(Some),
        Some(Scope::Table(name)) => session.object(Kind::Table, name).map(Some),
    };
    let mut found = Vec::new();
    let starts = match within.map_err(cannot_perform)? {
        Some(object) => vec![object],
        None => session.catalog.children(ROOT)?,
    };
    for start in starts {
        let holders = holders(session, &start)?;
        collect(session, kind, start, &holders, &mut found)?;
    }
    Ok(found)
}

pub(crate) fn found(session: &Session, object: Object) -> Result<Found> {
    let mut holders = holders(session, &object)?.into_iter();
    Ok(Found { database: holders.next().unwrap_or_default(), schema: holders.next().unwrap_or_default(), object })
}

/// The names of what holds an object, outermost first.
fn holders(session: &Session, object: &Object) -> Result<Vec<String>> {
    let Some(parent) = session.catalog.get(object.parent)? else { return Ok(Vec::new()) };
    Ok([holders(session, &parent)?, vec![parent.name]].concat())
}

fn collect(session: &Session, kind: Kind, object: Object, holders: &[String], found: &mut Vec<Found>) -> Result<()> {
    if object.kind() == kind {
        let holder = |depth| holders.get(depth).cloned().unwrap_or_default();
        found.push(Found { object, database: holder(0), schema: holder(1) });
    } else if matches!(object.kind(), Kind::Database | Kind::Schema) {
        let holders = [holders, &[object.name]].concat();
        for child in session.catalog.children(object.id)? {
            collect(session, kind, child, &holders, found)?;
        }
    }
    Ok(())
}

/// The LIKE of a SHOW statement, which ignores case. A backslash makes the next character literal.
pub(crate) struct Like(Option<Regex>);

impl Like {
    pub fn new(pattern: Option<&str>) -> Result<Like> {
        let Some(pattern) = pattern else { return Ok(Like(None)) };
        let mut expression = String::new();
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            expression += &match character {
                '%' => ".*".to_owned(),
                '_' => ".".to_owned(),
                '\\' => regex::escape(&characters.next().unwrap_or('\\').to_string()),
                plain => regex::escape(&plain.to_string()),
            };
        }
        let regex = RegexBuilder::new(&format!("^(?s:{expression})$")).case_insensitive(true).build();
        let too_long = |_| Error::compilation(Code::INVALID_VALUE, "the LIKE pattern is too long");
        regex.map(|regex| Like(Some(regex))).map_err(too_long)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|regex| regex.is_match(name))
    }
}
