//! Which objects a SHOW statement covers.

use std::collections::HashMap;

use firn_catalog::{Kind, Object, ROOT};
use firn_syntax::Scope;
use firn_types::{Code, Error, Result};
use regex::{Regex, RegexBuilder};
use uuid::Uuid;

use crate::state::Session;
use crate::state::names::{cannot_perform, is_of_account};
use crate::state::rights::Rights;

/// An object, and the names of the database and schema that hold it, where they do.
pub(crate) struct Found {
    pub object: Object,
    pub database: String,
    pub schema: String,
    /// The name of the role. A system role has none.
    pub owner: String,
    /// Whether the session has that role.
    pub is_owned: bool,
}

impl Found {
    pub fn comment(&self) -> &str {
        self.object.comment.as_deref().unwrap_or_default()
    }
}

/// The objects of one kind that the session may see, ordered by database, schema and name. With no IN, the session's
/// place is the scope.
pub(crate) fn select(session: &Session, kind: Kind, scope: Option<&Scope>) -> Result<Vec<Found>> {
    let current_database = || session.database_or_current(None);
    let current_schema = || session.schema_or_current(None, None);
    let within = match scope {
        None if is_of_account(kind) => Ok(None),
        None if matches!(kind, Kind::Schema | Kind::DatabaseRole) => Ok(current_database().ok()),
        None => Ok(current_schema().or_else(|_| current_database()).ok()),
        Some(Scope::Account | Scope::User(_)) => Ok(None),
        Some(Scope::Database(None)) => current_database().map(Some),
        Some(Scope::Schema(None)) => current_schema().map(Some),
        Some(Scope::Database(Some(name))) => session.object(Kind::Database, name).map(Some),
        Some(Scope::Schema(Some(name))) => session.object(Kind::Schema, name).map(Some),
        Some(Scope::Table(name)) => session.object(Kind::Table, name).map(Some),
    };
    walk(session, within.map_err(cannot_perform)?, Some(kind), false)
}

/// Those of one kind, or of all, from `start` down or else in the whole account.
pub(crate) fn walk(
    session: &Session,
    start: Option<Object>,
    kind: Option<Kind>,
    shows_hidden: bool,
) -> Result<Vec<Found>> {
    let mut walk =
        Walk { session, rights: session.rights()?, kind, shows_hidden, owners: HashMap::new(), found: Vec::new() };
    for start in start.map_or_else(|| session.catalog.children(ROOT), |start| Ok(vec![start]))? {
        walk.visit(&holders(session, &start)?, start)?;
    }
    Ok(walk.found)
}

pub(crate) fn found(session: &Session, object: Object) -> Result<Found> {
    let mut holders = holders(session, &object)?.into_iter();
    let (database, schema) = (holders.next().unwrap_or_default(), holders.next().unwrap_or_default());
    let (owner, is_owned) = (role_name(session, object.owner)?, session.rights()?.owns(&object));
    Ok(Found { object, database, schema, owner, is_owned })
}

pub(crate) fn role_name(session: &Session, role: Uuid) -> Result<String> {
    Ok(session.catalog.get(role)?.map(|role| role.name).unwrap_or_default())
}

/// The names of what holds an object, outermost first.
fn holders(session: &Session, object: &Object) -> Result<Vec<String>> {
    let Some(parent) = session.catalog.get(object.parent)? else { return Ok(Vec::new()) };
    Ok([holders(session, &parent)?, vec![parent.name]].concat())
}

struct Walk<'a> {
    session: &'a Session,
    rights: Rights<'a>,
    kind: Option<Kind>,
    shows_hidden: bool,
    owners: HashMap<Uuid, String>,
    found: Vec<Found>,
}

impl Walk<'_> {
    fn visit(&mut self, holders: &[String], object: Object) -> Result<()> {
        let is_wanted = self.kind.is_none_or(|kind| kind == object.kind());
        let descends = matches!(object.kind(), Kind::Database | Kind::Schema)
            && self.kind.is_none_or(|kind| !is_wanted && !is_of_account(kind))
            && (self.shows_hidden || self.rights.looks_into(&object)?);
        let inside = descends.then(|| ([holders, std::slice::from_ref(&object.name)].concat(), object.id));
        if is_wanted && (self.shows_hidden || self.rights.sees(&object)?) {
            let known = self.owners.get(&object.owner).cloned();
            let owner = known.map_or_else(|| role_name(self.session, object.owner), Ok)?;
            self.owners.insert(object.owner, owner.clone());
            let (holder, is_owned) =
                (|depth| holders.get(depth).cloned().unwrap_or_default(), self.rights.owns(&object));
            self.found.push(Found { object, database: holder(0), schema: holder(1), owner, is_owned });
        }
        let Some((holders, id)) = inside else { return Ok(()) };
        self.session.catalog.children(id)?.into_iter().try_for_each(|child| self.visit(&holders, child))
    }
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
