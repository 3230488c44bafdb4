//! GRANT and REVOKE. `ownership` transfers objects, and `listing` shows who holds what.
//!
//! Each statement is worked out and authorised twice: when it is bound, and again under the catalog's lock.

pub(super) mod listing;
pub(super) mod ownership;

use firn_catalog::{self as catalog, ACCOUNTADMIN, Kind, MEMBER, Object, PUBLIC, ROOT, Transaction};
use firn_syntax::{Grant, GrantAction, GrantTarget, Granted, Identifier, Named, ObjectKind, quote_identifier};
use firn_types::{Code, Error, Result};
use uuid::Uuid;

use super::{BoundStatement, bound, defining};
use crate::objects::{grants, scope};
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::names::{catalog_kind, check_is_a};
use crate::state::privileges::{self, ACCOUNT, IMPORTED_PRIVILEGES, MANAGE_GRANTS, OWNERSHIP, class_of};
use crate::state::rights::refusal;
use crate::state::{Outcome, Session};

/// The database of ACCOUNT_USAGE.
const SNOWFLAKE: &str = "SNOWFLAKE";

/// One privilege on one object, for the statement's grantee.
struct Change {
    grant: catalog::Grant,
    /// The role from which chains of grant options start.
    owner: Uuid,
}

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::compilation(Code::new(3008, "42601"), message)
}

pub(super) fn bind<'s>(run: &Execution, statement: &'s Grant) -> Result<BoundStatement<'s>> {
    plan(run, statement)?;
    Ok(bound(defining(Access::session()), move |run| {
        let changes = run.session.catalog.write(|catalog| {
            let changes = plan(run, statement)?;
            changes.iter().try_for_each(|change| apply(catalog, &statement.action, change)).map(|()| changes)
        })?;
        let mut objects: Vec<Uuid> = changes.iter().map(|change| change.grant.object).collect();
        objects.dedup();
        Ok(match &statement.what {
            Granted::Privileges(_, GrantTarget::Inside { is_future: false, .. }) => affected(objects.len()),
            _ => Outcome::executed(),
        })
    }))
}

fn affected(objects: usize) -> Outcome {
    Outcome::Status(format!("Statement executed successfully. {objects} objects affected."))
}

/// Anyone may grant to a role or a user that they do not see.
fn grantee(session: &Session, Named { kind, name }: &Named) -> Result<Object> {
    let kind = catalog_kind(*kind);
    session.stored_child(session.parent(kind, name)?, kind, &name.name).map_err(|error| error.at(name.span))
}

fn object(session: &Session, Named { kind, name }: &Named) -> Result<Object> {
    let object = session.object(catalog_kind(*kind), name)?;
    // TABLE will do for a view.
    if *kind == ObjectKind::Table { Ok(object) } else { check_is_a(*kind, &object, name).map(|()| object) }
}

/// The objects that ON ALL chooses.
fn objects_inside(session: &Session, class: &str, holder: &Named) -> Result<Vec<Object>> {
    let holder = object(session, holder)?;
    let all = scope::walk(session, Some(holder.clone()), None, false)?.into_iter().map(|found| found.object);
    Ok(all.filter(|own| own.id != holder.id && !own.temporary && class_of(own).to_string() == class).collect())
}

/// A database role holds nothing outside its database.
fn check_within(session: &Session, grantee: &Object, object: Option<&Object>) -> Result<()> {
    let above = object.map_or(Ok(None), |object| session.catalog.get(object.parent))?;
    let mut holders = object.into_iter().chain(&above).flat_map(|own| [own.id, own.parent]);
    if grantee.kind() != Kind::DatabaseRole || holders.any(|id| id == grantee.parent) {
        return Ok(());
    }
    Err(invalid(format!("Database role '{}' can only be granted what is in its own database.", grantee.name)))
}

/// Without the transfer, a role could have what it has written run with the rights of any other.
fn check_may_receive(session: &Session, owner: &Object) -> Result<()> {
    let rights = session.rights()?;
    if owner.kind() == Kind::User {
        return Err(invalid("Only a role can own an object."));
    }
    if rights.has_role(owner.id) || rights.holds_on_account(MANAGE_GRANTS)? {
        return Ok(());
    }
    let role = quote_identifier(&owner.name);
    Err(refusal(&format!(
        "Without {MANAGE_GRANTS}, ownership goes only to a role that the session has, and {role} is none."
    )))
}

/// The typed privileges as firn spells them. With none typed, all that such an object has.
fn known(typed: &[Identifier], class: &str, is_future: bool) -> Result<Vec<&'static str>> {
    let all = privileges::of_class(class);
    let find = |Identifier { name, span }: &Identifier| match all.iter().find(|known| *known == name) {
        Some(known) => Ok(*known),
        None if name == OWNERSHIP && is_future && typed.len() == 1 => Ok(OWNERSHIP),
        None if name == OWNERSHIP => Err(invalid("OWNERSHIP is granted alone, and never revoked.")
            .with_hint("Transfer it with GRANT OWNERSHIP ON ... TO ROLE.")
            .at(*span)),
        None => Err(invalid(format!("Invalid object type '{class}' for privilege '{name}'."))
            .with_hint(format!(
                "Its privileges include {}.",
                [&[OWNERSHIP], &all[..all.len().min(8)]].concat().join(", ")
            ))
            .at(*span)),
    };
    if typed.is_empty() { Ok(all) } else { typed.iter().map(find).collect() }
}

struct Planner<'a> {
    run: &'a Execution<'a>,
    grantee: Object,
    has_option: bool,
    changes: Vec<Change>,
}

fn plan(run: &Execution, Grant { action, what, grantee: named }: &Grant) -> Result<Vec<Change>> {
    let (session, has_option) = (&*run.session, *action == GrantAction::Grant { with_option: true });
    let mut planner = Planner { run, grantee: grantee(session, named)?, has_option, changes: Vec::new() };
    match what {
        Granted::Roles(roles) => {
            roles.iter().try_for_each(|role| planner.role(role, matches!(action, GrantAction::Grant { .. })))?
        }
        Granted::Privileges(typed, GrantTarget::Account) => planner.privileges(typed, None)?,
        Granted::Privileges(typed, GrantTarget::Object(Named { kind: ObjectKind::Database, name }))
            if name.name == SNOWFLAKE && matches!(&typed[..], [only] if only.name == IMPORTED_PRIVILEGES) =>
        {
            run.uses(Access::account(Privilege::Global(MANAGE_GRANTS)))?;
            planner.add(None, "", IMPORTED_PRIVILEGES, ACCOUNTADMIN)?;
        }
        Granted::Privileges(typed, GrantTarget::Object(named)) => {
            planner.privileges(typed, Some(&object(session, named)?))?
        }
        Granted::Privileges(typed, GrantTarget::Inside { class, holder, is_future: false }) => {
            known(typed, class, false)?;
            objects_inside(session, class, holder)?.iter().try_for_each(|own| planner.privileges(typed, Some(own)))?;
        }
        Granted::Privileges(typed, GrantTarget::Inside { class, holder, is_future: true }) => {
            let holder = object(session, holder)?;
            run.uses(Access::of(&holder, Privilege::GrantFuture))?;
            for privilege in known(typed, class, true)? {
                if privilege == OWNERSHIP && matches!(action, GrantAction::Grant { .. }) {
                    check_may_receive(session, &planner.grantee)?;
                }
                planner.add(Some(&holder), class, privilege, holder.owner)?;
            }
        }
    }
    Ok(planner.changes)
}

impl Planner<'_> {
    fn add(&mut self, object: Option<&Object>, future: &str, privilege: &str, grantor: Uuid) -> Result<()> {
        check_within(self.run.session, &self.grantee, object)?;
        let grant = catalog::Grant {
            object: object.map_or(ROOT, |object| object.id),
            future: future.to_owned(),
            privilege: privilege.to_owned(),
            grantee: self.grantee.id,
            grantor,
            has_option: self.has_option,
            created_on: self.run.started,
        };
        let owner = object.map(|object| object.owner).filter(|owner| *owner != ROOT).unwrap_or(ACCOUNTADMIN);
        self.changes.push(Change { grant, owner });
        Ok(())
    }

    fn privilege(&mut self, object: Option<&Object>, privilege: &'static str) -> Result<()> {
        let needed = Privilege::Grant(privilege);
        self.run.uses(object.map_or(Access::account(needed), |object| Access::of(object, needed)))?;
        let grantor = self.run.session.rights()?.grantor(object, privilege)?;
        self.add(object, "", privilege, grantor.ok_or_else(|| refusal("The grant option was just revoked."))?)
    }

    /// ALL stands for those that the session may grant, if there are any.
    fn privileges(&mut self, typed: &[Identifier], object: Option<&Object>) -> Result<()> {
        let class = object.map_or(ACCOUNT.to_owned(), |object| class_of(object).to_string());
        let (all, rights) = (known(typed, &class, false)?, self.run.session.rights()?);
        let mut chosen = all.clone();
        if typed.is_empty() {
            chosen.retain(|privilege| rights.grantor(object, privilege) != Ok(None));
        }
        if chosen.is_empty() { all } else { chosen }
            .into_iter()
            .try_for_each(|privilege| self.privilege(object, privilege))
    }

    fn role(&mut self, named: &Named, grants: bool) -> Result<()> {
        let session = &*self.run.session;
        // Snowflake's own database roles, such as CORTEX_USER, are recorded and allow nothing.
        if named.name.database.as_deref() == Some(SNOWFLAKE)
            && session.catalog.find(ROOT, Kind::Database, SNOWFLAKE)?.is_none()
        {
            self.run.uses(Access::account(Privilege::Global(MANAGE_GRANTS)))?;
            return self.add(None, "", &format!("DATABASE ROLE {}", named.name), ACCOUNTADMIN);
        }
        let role = object(session, named)?;
        if role.id == PUBLIC {
            return if grants { Ok(()) } else { Err(invalid("Every user and role has the role PUBLIC.")) };
        }
        self.privilege(Some(&role), MEMBER)?;
        if grants && session.catalog.roles_of(role.id)?.contains_key(&self.grantee.id) {
            let message =
                format!("Granting role '{}' to '{}' would make a cycle of roles.", role.name, self.grantee.name);
            return Err(invalid(message).at(named.name.span));
        }
        Ok(())
    }
}

fn apply(catalog: &Transaction, action: &GrantAction, Change { grant, owner }: &Change) -> Result<()> {
    let alike = || -> Result<Vec<catalog::Grant>> {
        let mut all = if grant.future.is_empty() {
            catalog.grants_on(grant.object)
        } else {
            catalog.future_grants(grant.object)
        }?;
        all.retain(|own| (&own.future, &own.privilege) == (&grant.future, &grant.privilege));
        Ok(all)
    };
    let GrantAction::Revoke { only_option, cascades } = *action else {
        if grant.privilege == OWNERSHIP && alike()?.iter().any(|own| own.grantee != grant.grantee) {
            return Err(invalid("Another role is the future owner of those objects.").with_hint("Revoke that first."));
        }
        return catalog.grant(grant);
    };
    // A role that only has the grant option takes back no more than it has given.
    let is_chosen =
        |own: &&catalog::Grant| own.grantee == grant.grantee && [own.grantor, *owner].contains(&grant.grantor);
    for own in alike()?.iter().filter(is_chosen) {
        if own.grantor == ROOT {
            return Err(refusal("What the system roles and ADMIN start with cannot be revoked."));
        }
        catalog.revoke(own)?;
        if only_option {
            catalog.grant(&catalog::Grant { has_option: false, ..own.clone() })?;
        }
    }
    if !grant.future.is_empty() || grant.privilege == MEMBER {
        return Ok(());
    }
    let dependents = grants::abandoned(alike()?, *owner);
    if !dependents.is_empty() && !cascades {
        let message = format!("The grantee has granted {} to others, so it cannot be revoked alone.", grant.privilege);
        return Err(invalid(message).with_hint("Add CASCADE to revoke it from them too."));
    }
    dependents.iter().try_for_each(|dependent| catalog.revoke(dependent))
}
