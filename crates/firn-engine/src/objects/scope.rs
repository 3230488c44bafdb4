//! Which objects a SHOW statement covers.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, Utc};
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
    walk(session, within(session, kind, scope)?, Some(kind), false)
}

/// The same, which may leave out those in a schema whose names are not `like` this.
pub(crate) fn select_like(session: &Session, kind: Kind, scope: Option<&Scope>, like: Like) -> Result<Vec<Found>> {
    // The catalog's names for these have their arguments too.
    let is_plain = like.0.is_some() && !matches!(kind, Kind::Function | Kind::Procedure);
    let last = if is_plain { NameFilter::Like(like) } else { NameFilter::Any };
    narrowed(session, within(session, kind, scope)?, kind, [NameFilter::Any, NameFilter::Any, last])
}

/// Those in the scope that the session could UNDROP, each with when it was dropped.
pub(crate) fn dropped(session: &Session, kind: Kind, scope: Option<&Scope>) -> Result<Vec<(Found, DateTime<Utc>)>> {
    let (within, rights, mut all) = (within(session, kind, scope)?, session.rights()?, Vec::new());
    for (object, time) in session.catalog.restorable(kind)? {
        let holder = session.catalog.get(object.parent)?;
        let is_inside = |within: &Object| holder.as_ref().is_some_and(|own| [own.id, own.parent].contains(&within.id));
        if (holder.is_some() || object.parent == ROOT)
            && within.as_ref().is_none_or(is_inside)
            && rights.has_role(object.owner)
        {
            all.push((found(session, object)?, time));
        }
    }
    Ok(all)
}

/// `None` is the account.
fn within(session: &Session, kind: Kind, scope: Option<&Scope>) -> Result<Option<Object>> {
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
    within.map_err(cannot_perform)
}

/// Those of one kind, or of all, from `start` down or else in the whole account.
pub(crate) fn walk(
    session: &Session,
    start: Option<Object>,
    kind: Option<Kind>,
    shows_hidden: bool,
) -> Result<Vec<Found>> {
    Walk { shows_hidden, ..Walk::new(session, kind)? }.from(start)
}

/// It passes over the databases, the schemas and the objects in those whose names fail the `filters`.
pub(crate) fn narrowed(
    session: &Session,
    start: Option<Object>,
    kind: Kind,
    filters: [NameFilter; 3],
) -> Result<Vec<Found>> {
    Walk { filters, ..Walk::new(session, Some(kind))? }.from(start)
}

#[derive(Default)]
pub(crate) enum NameFilter {
    #[default]
    Any,
    Among(Vec<String>),
    Like(Like),
}

impl NameFilter {
    fn passes(&self, name: &str) -> bool {
        match self {
            NameFilter::Any => true,
            NameFilter::Among(names) => names.iter().any(|own| own == name),
            NameFilter::Like(like) => like.matches(name),
        }
    }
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
    filters: [NameFilter; 3],
    owners: HashMap<Uuid, String>,
    found: Vec<Found>,
}

impl<'a> Walk<'a> {
    fn new(session: &'a Session, kind: Option<Kind>) -> Result<Walk<'a>> {
        let (filters, owners, found) = Default::default();
        Ok(Walk { session, rights: session.rights()?, kind, shows_hidden: false, filters, owners, found })
    }

    fn from(mut self, start: Option<Object>) -> Result<Vec<Found>> {
        for start in start.map_or_else(|| self.session.catalog.children(ROOT), |start| Ok(vec![start]))? {
            self.visit(&holders(self.session, &start)?, start)?;
        }
        Ok(self.found)
    }

    /// `depth` is 1 for a database, and 2 for a schema.
    fn children(&self, holder: Uuid, depth: usize) -> Result<Vec<Object>> {
        let catalog = &self.session.catalog;
        match (self.kind.filter(|_| depth == 2), &self.filters[2]) {
            (None, _) | (_, NameFilter::Any) => catalog.children(holder),
            (Some(kind), NameFilter::Among(names)) => {
                let names: BTreeSet<&String> = names.iter().collect();
                Ok(names
                    .into_iter()
                    .map(|name| catalog.named(holder, kind, name))
                    .collect::<Result<Vec<_>>>()?
                    .concat())
            }
            (Some(kind), filter) => catalog.choose(holder, kind, |name| filter.passes(name)),
        }
    }

    fn visit(&mut self, holders: &[String], object: Object) -> Result<()> {
        let is_wanted = self.kind.is_none_or(|kind| kind == object.kind());
        let descends = matches!(object.kind(), Kind::Database | Kind::Schema)
            && self.kind.is_none_or(|kind| !is_wanted && !is_of_account(kind))
            && self.filters[holders.len()].passes(&object.name)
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
        self.children(id, holders.len())?.into_iter().try_for_each(|child| self.visit(&holders, child))
    }
}

/// The LIKE of a SHOW statement, which ignores case. A backslash makes the next character literal.
#[derive(Clone)]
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
