//! SHOW GRANTS, and the views of privileges and roles. None tells of an object that the session may not see.

use std::collections::HashMap;

use firn_catalog::{Grant, Kind, MEMBER, Object, ROOT};
use firn_syntax::{Named, ObjectName, ShownGrants};
use firn_types::Result;
use uuid::Uuid;

use crate::objects::information_schema::yes_or_no;
use crate::objects::scope::{self, Found};
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::names::catalog_kind;
use crate::state::outcome::Listing;
use crate::state::privileges::{ACCOUNT, OWNERSHIP, class_of};
use crate::state::{Outcome, Session};
use crate::statements::{BoundStatement, bound};

/// A grant, with names in place of its ids.
struct Row {
    grant: Grant,
    on: Name,
    grantee: Name,
    grantor: String,
}

#[derive(Clone, Default)]
struct Name {
    /// Such as `FILE_FORMAT`.
    class: String,
    /// As it would be typed, or as it is stored if it is in no database.
    full: String,
    /// The database, the schema and the object's own.
    parts: [String; 3],
}

impl Row {
    fn privilege(&self) -> &str {
        if self.grant.privilege == MEMBER { "USAGE" } else { &self.grant.privilege }
    }
}

struct Names<'a>(&'a Session, HashMap<Uuid, Option<Name>>);

impl Names<'_> {
    /// `None` for what has been dropped.
    fn of(&mut self, id: Uuid) -> Result<Option<Name>> {
        if let Some(known) = self.1.get(&id) {
            return Ok(known.clone());
        }
        let name = |object: Object| {
            let full = if object.parent == ROOT {
                object.name.clone()
            } else {
                self.0.qualified(object.parent, &object.name)?
            };
            let Found { object, database, schema, .. } = scope::found(self.0, object)?;
            Ok(Name {
                class: class_of(&object).to_string().replace(' ', "_"),
                full,
                parts: [database, schema, object.name],
            })
        };
        let account = || Name { class: ACCOUNT.into(), full: "FIRN".into(), parts: ["", "", "FIRN"].map(String::from) };
        let found: Result<_> =
            if id == ROOT { Ok(Some(account())) } else { self.0.catalog.get(id)?.map(name).transpose() };
        Ok(self.1.entry(id).or_insert(found?).clone())
    }
}

fn rows(session: &Session, grants: Vec<Grant>) -> Result<Vec<Row>> {
    let (mut names, mut rows) = (Names(session, HashMap::new()), Vec::new());
    for grant in grants {
        if let (Some(on), Some(grantee)) = (names.of(grant.object)?, names.of(grant.grantee)?) {
            let grantor = names.of(grant.grantor)?.filter(|_| grant.grantor != ROOT).unwrap_or_default().full;
            rows.push(Row { grant, on, grantee, grantor });
        }
    }
    let key = |row: &Row| {
        [&row.on.class, &row.on.full, &row.grant.future, &row.grant.privilege, &row.grantee.full].map(String::clone)
    };
    rows.sort_by_cached_key(key);
    Ok(rows)
}

fn ownership(object: &Object) -> Option<Grant> {
    (object.owner != ROOT).then(|| Grant {
        object: object.id,
        future: String::new(),
        privilege: OWNERSHIP.into(),
        grantee: object.owner,
        grantor: object.owner,
        has_option: true,
        created_on: object.created_on,
    })
}

fn grants_on(session: &Session, object: &Object) -> Result<Vec<Grant>> {
    Ok(session.catalog.grants_on(object.id)?.into_iter().chain(ownership(object)).collect())
}

fn grants_to(session: &Session, grantee: Uuid, is_future: bool) -> Result<Vec<Grant>> {
    let (rights, catalog, mut seen) = (session.rights()?, &session.catalog, Vec::new());
    let owned = if is_future { Vec::new() } else { catalog.owned_by(grantee)? };
    let all = catalog.grants_to(grantee)?.into_iter().filter(|grant| grant.future.is_empty() != is_future);
    // Users may list what they would hold with another of their roles.
    let is_own = session.is_personal() && rights.available.contains(&grantee);
    for grant in all.chain(owned.iter().filter_map(ownership)) {
        if is_own || catalog.get(grant.object)?.map_or(Ok(grant.object == ROOT), |object| rights.reaches(&object))? {
            seen.push(grant);
        }
    }
    Ok(seen)
}

pub(crate) fn bind<'s>(run: &Execution, shown: &'s ShownGrants, limit: Option<u64>) -> Result<BoundStatement<'s>> {
    use ShownGrants::*;
    let subject = match shown {
        Own | OnAccount => Access::session(),
        On(named) | To(named) | Of(named) | FutureIn(named) | FutureTo(named) => {
            Access::named(run.session, catalog_kind(named.kind), &named.name, Privilege::Describe)?
        }
    };
    Ok(bound(subject, move |run| show(run.session, shown, limit)))
}

fn show(session: &Session, shown: &ShownGrants, limit: Option<u64>) -> Result<Outcome> {
    let (catalog, object) = (&session.catalog, |named: &Named| super::object(session, named));
    let mut rows = rows(
        session,
        match shown {
            ShownGrants::Own => grants_to(session, session.user.id, false)?,
            ShownGrants::OnAccount => {
                let (mut all, rights) = (catalog.grants_on(ROOT)?, session.rights()?);
                all.retain(|grant| {
                    catalog.get(grant.grantee).is_ok_and(|own| own.is_some_and(|own| rights.sees(&own) == Ok(true)))
                });
                all
            }
            ShownGrants::On(named) => grants_on(session, &object(named)?)?,
            ShownGrants::Of(named) => catalog.grants_on(object(named)?.id)?,
            ShownGrants::To(named) => grants_to(session, object(named)?.id, false)?,
            ShownGrants::FutureIn(named) => catalog.future_grants(object(named)?.id)?,
            ShownGrants::FutureTo(named) => grants_to(session, object(named)?.id, true)?,
        },
    )?;
    rows.truncate(limit.map_or(usize::MAX, |limit| limit as usize));
    let listing = Listing::of(&rows).instant("created_on", |row| row.grant.created_on);
    let listing = match shown {
        ShownGrants::FutureIn(_) | ShownGrants::FutureTo(_) => {
            let class = |row: &Row| row.grant.future.replace(' ', "_");
            return Ok(listing
                .text("privilege", Row::privilege)
                .text("grant_on", class)
                .text("name", |row| format!("{}.<{}>", row.on.full, class(row)))
                .text("grant_to", |row| &row.grantee.class)
                .text("grantee_name", |row| &row.grantee.full)
                .text("grant_option", |row| row.grant.has_option.to_string())
                .finish());
        }
        ShownGrants::Of(_) => listing.text("role", |row| &row.on.full),
        _ => listing
            .text("privilege", Row::privilege)
            .text("granted_on", |row| &row.on.class)
            .text("name", |row| &row.on.full),
    };
    let listing = match shown {
        ShownGrants::Own | ShownGrants::To(Named { kind: firn_syntax::ObjectKind::User, .. }) => {
            listing.optional_text("role", |row| (row.grant.privilege == MEMBER).then_some(&row.on.full))
        }
        _ => listing,
    };
    let listing = listing.text("granted_to", |row| &row.grantee.class).text("grantee_name", |row| &row.grantee.full);
    let listing = match shown {
        ShownGrants::Of(_) => listing,
        _ => listing.text("grant_option", |row| row.grant.has_option.to_string()),
    };
    Ok(listing.text("granted_by", |row| &row.grantor).finish())
}

fn rows_on(session: &Session, objects: &[Found]) -> Result<Vec<Row>> {
    let each = objects.iter().map(|found| grants_on(session, &found.object));
    rows(session, each.collect::<Result<Vec<_>>>()?.concat())
}

/// `None` if INFORMATION_SCHEMA's view of this name is about something else.
pub(crate) fn of_information_schema(session: &Session, view: &ObjectName) -> Result<Option<Outcome>> {
    let (kind, prefix) = match view.name.as_str() {
        "TABLE_PRIVILEGES" => (Some(Kind::Table), "TABLE"),
        "OBJECT_PRIVILEGES" | "USAGE_PRIVILEGES" => (None, "OBJECT"),
        "APPLICABLE_ROLES" | "ENABLED_ROLES" => return roles(session, view.name == "ENABLED_ROLES").map(Some),
        _ => return Ok(None),
    };
    let database = session.database_or_current(view.database.as_deref())?;
    let mut rows = rows_on(session, &scope::walk(session, Some(database), kind, false)?)?;
    rows.retain(|row| {
        row.grant.privilege != MEMBER && (view.name != "USAGE_PRIVILEGES" || row.grant.privilege == "USAGE")
    });
    let mut listing = Listing::of(&rows)
        .text("GRANTOR", |row| &row.grantor)
        .text("GRANTEE", |row| &row.grantee.full)
        .text("GRANTED_TO", |row| &row.grantee.class);
    for (place, part) in ["CATALOG", "SCHEMA", "NAME"].into_iter().enumerate() {
        listing = listing.optional_text(&format!("{prefix}_{part}"), |row| {
            Some(&row.on.parts[place]).filter(|name| !name.is_empty())
        });
    }
    let listing = if kind.is_none() { listing.text("OBJECT_TYPE", |row| &row.on.class) } else { listing };
    let listing = listing
        .text("PRIVILEGE_TYPE", Row::privilege)
        .text("IS_GRANTABLE", |row| yes_or_no(row.grant.has_option))
        .instant("CREATED", |row| row.grant.created_on);
    Ok(Some(listing.finish()))
}

fn roles(session: &Session, are_enabled: bool) -> Result<Outcome> {
    let (rights, mut roles) = (session.rights()?, scope::select(session, Kind::Role, None)?);
    if are_enabled {
        roles.retain(|role| rights.all.contains(&role.object.id));
        let listing = Listing::of(&roles).text("ROLE_NAME", |role| &role.object.name);
        return Ok(listing.text("ROLE_OWNER", |role| &role.owner).finish());
    }
    let mut rows = rows_on(session, &roles)?;
    let is_own = |grantee: &Uuid| rights.available.contains(grantee) || rights.all.contains(grantee);
    rows.retain(|row| row.grant.privilege == MEMBER && is_own(&row.grant.grantee));
    let owner = |row: &Row| roles.iter().find(|role| role.object.id == row.grant.object).map(|role| role.owner.clone());
    Ok(Listing::of(&rows)
        .text("GRANTEE", |row| &row.grantee.full)
        .text("ROLE_NAME", |row| &row.on.full)
        .optional_text("ROLE_OWNER", owner)
        .fixed("IS_GRANTABLE", "NO")
        .finish())
}

/// GRANTS_TO_ROLES, or else GRANTS_TO_USERS, of SNOWFLAKE.ACCOUNT_USAGE.
pub(crate) fn of_account(session: &Session, to_roles: bool) -> Result<Outcome> {
    let audits = session.rights()?.audits()?;
    let mut all = rows_on(session, &scope::walk(session, None, Some(Kind::Role).filter(|_| !to_roles), audits)?)?;
    if audits && to_roles {
        all.extend(rows(session, session.catalog.grants_on(ROOT)?)?);
    }
    all.retain(|row| to_roles != (row.grantee.class == "USER" && row.grant.privilege == MEMBER));
    let listing = Listing::of(&all).instant("CREATED_ON", |row| row.grant.created_on).instant("DELETED_ON", |_| None);
    let part = |row: &Row, place: usize| Some(row.on.parts[place].clone()).filter(|name| !name.is_empty());
    let listing = match to_roles {
        true => listing
            .text("PRIVILEGE", Row::privilege)
            .text("GRANTED_ON", |row| &row.on.class)
            .optional_text("NAME", |row| part(row, 2))
            .optional_text("TABLE_CATALOG", |row| part(row, 0))
            .optional_text("TABLE_SCHEMA", |row| part(row, 1))
            .boolean("GRANT_OPTION", |row| row.grant.has_option),
        false => listing.text("ROLE", |row| &row.on.full),
    };
    Ok(listing
        .text("GRANTED_TO", |row| &row.grantee.class)
        .text("GRANTEE_NAME", |row| &row.grantee.full)
        .text("GRANTED_BY", |row| &row.grantor)
        .finish())
}
