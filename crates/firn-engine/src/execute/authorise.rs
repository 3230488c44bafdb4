//! The one place that says whether a session may use an object. What it does not allow by name, it refuses.

use firn_catalog::{ACCOUNTADMIN, Definition, Kind, Object, ROOT};
use firn_syntax::ObjectKind;
use firn_types::{Error, Result};

use crate::state::Session;
use crate::state::bound::{Access, Privilege, Securable};
use crate::state::credentials::Proof;
use crate::state::privileges::{APPLY_POLICY, APPLY_TAG, MANAGE_GRANTS, MANAGE_WAREHOUSES, OWNERSHIP, class_of};
use crate::state::rights::{Rights, Standing, access_error, is_managed, refusal};

const MANAGE_TOKENS: &str = "MODIFY PROGRAMMATIC AUTHENTICATION METHODS";

pub(super) fn authorise(session: &Session, Access { on, privilege }: &Access) -> Result<()> {
    check_standing(session, *privilege)?;
    let rights = session.rights()?;
    match on {
        Securable::Session | Securable::Missing { .. } | Securable::Location(_) => Ok(()),
        Securable::UserStage if session.is_personal() => Ok(()),
        Securable::UserStage => Err(refusal("SQL that runs with an owner's rights has no user stage.")
            .with_hint("Use a named stage, or a procedure that is EXECUTE AS CALLER.")),
        Securable::Account => lacks_on_account(&rights, *privilege)?
            .map_or(Ok(()), |needed| Err(insufficient("account", "FIRN", &needed))),
        Securable::Object(object) => {
            check_holders(session, &rights, object, *privilege)?;
            lacks(session, &rights, object, *privilege)?.map_or(Ok(()), |needed| Err(denial(object, &needed)))?;
            // Only what a statement would run or send needs its keys.
            let is_used =
                matches!(privilege, Privilege::Usage | Privilege::Select | Privilege::Read | Privilege::Write);
            let has_keys = !matches!(class_of(object), ObjectKind::Table | ObjectKind::Database | ObjectKind::Schema);
            if is_used && has_keys { object.check_decrypted() } else { Ok(()) }
        }
    }
}

fn check_standing(session: &Session, privilege: Privilege) -> Result<()> {
    match session.outer_rights()?.standing {
        Standing::Active => Ok(()),
        Standing::MustChangePassword if privilege == Privilege::SetPassword => Ok(()),
        Standing::MustChangePassword => Err(access_error("The password has expired, and must be changed first.")
            .with_hint("Run ALTER USER SET PASSWORD = '...'.")),
        Standing::Gone => Err(access_error("The user has been dropped or disabled.")),
    }
}

/// To use an object takes USAGE on its schema and its database.
fn check_holders(session: &Session, rights: &Rights, object: &Object, privilege: Privilege) -> Result<()> {
    let only_manages = matches!(privilege, Privilege::Describe | Privilege::Grant(_) | Privilege::GrantFuture);
    if only_manages && rights.holds_on_account(MANAGE_GRANTS)? {
        return Ok(());
    }
    let mut parent = object.parent;
    while let Some(holder) = session.catalog.get(parent)? {
        if !rights.holds(&holder, &["USAGE"])? {
            return Err(denial(&holder, "USAGE"));
        }
        parent = holder.parent;
    }
    Ok(())
}

/// What would allow it, unless the rights do.
fn lacks_on_account(rights: &Rights, privilege: Privilege) -> Result<Option<String>> {
    let (has_it, needed) = match privilege {
        Privilege::Create(kind) => (rights.may_create(None, &to_create(kind))?, to_create(kind)),
        Privilege::Global(name) => (rights.holds_on_account(name)?, name.to_owned()),
        Privilege::Grant(name) => (rights.grantor(None, name)?.is_some(), to_grant(name)),
        _ => (rights.has_role(ACCOUNTADMIN), "the role ACCOUNTADMIN".to_owned()),
    };
    Ok((!has_it).then_some(needed))
}

/// Likewise.
fn lacks(session: &Session, rights: &Rights, object: &Object, privilege: Privilege) -> Result<Option<String>> {
    let kind = object.kind();
    let is_external = matches!(object.definition, Definition::Stage { url: Some(_), .. });
    // A token must not be able to make a password, or a token with more rights than its own.
    let is_token = matches!(session.user.proof, Proof::Token { .. });
    let is_self = object.id == session.user.id && session.is_personal() && !session.is_delegated && !is_token;
    let unless = |has_it: bool, needed: String| Ok((!has_it).then_some(needed));
    let any_of: &[&str] = match privilege {
        Privilege::Describe => return unless(rights.sees(object)?, "any privilege".into()),
        Privilege::Create(kind) => {
            let has_it = rights.may_create(Some(object), &to_create(kind))?;
            let needs_usage = has_it && !rights.holds(object, &["USAGE"])?;
            return if needs_usage { Ok(Some("USAGE".into())) } else { unless(has_it, to_create(kind)) };
        }
        Privilege::Grant(name) => {
            let needed = match session.catalog.get(object.parent)?.filter(is_managed) {
                Some(_) => format!("{MANAGE_GRANTS} or to own its schema, which has managed access"),
                None => to_grant(name),
            };
            return unless(rights.grantor(Some(object), name)?.is_some(), needed);
        }
        Privilege::Ownership if object.owner == ROOT => return Err(refusal("A system role stays as it is.")),
        Privilege::GrantFuture => {
            let has_it = (is_managed(object) && rights.owns(object)) || rights.holds_on_account(MANAGE_GRANTS)?;
            return unless(has_it, format!("{MANAGE_GRANTS}, or to own a schema with managed access"));
        }
        Privilege::Global(_) | Privilege::Administer => return lacks_on_account(rights, privilege),
        Privilege::Monitor if object.id == session.user.id && session.is_personal() => return Ok(None),
        Privilege::SetPassword | Privilege::SetDefaults | Privilege::ManageTokens if is_self => return Ok(None),
        Privilege::SetPassword | Privilege::ManageTokens if object.id == session.user.id && is_token => {
            return Ok(Some("a login with a password or a key pair, and not with a token".into()));
        }
        Privilege::Modify | Privilege::Monitor | Privilege::Operate
            if kind == Kind::Warehouse && rights.holds_on_account(MANAGE_WAREHOUSES)? =>
        {
            return Ok(None);
        }
        Privilege::Apply if kind == Kind::LifecyclePolicy => {
            let has_it = rights.holds_on_account(APPLY_POLICY)? || rights.holds(object, &["APPLY"])?;
            return unless(has_it, format!("APPLY, or {APPLY_POLICY} on the account"));
        }
        Privilege::Apply | Privilege::SetTags if rights.holds_on_account(APPLY_TAG)? => return Ok(None),
        Privilege::Select => &["SELECT"],
        Privilege::Insert => &["INSERT"],
        Privilege::Update => &["UPDATE"],
        Privilege::Delete => &["DELETE"],
        Privilege::Truncate => &["TRUNCATE"],
        Privilege::References => &["REFERENCES"],
        Privilege::EvolveSchema => &["EVOLVE SCHEMA"],
        Privilege::Read | Privilege::Write if is_external => &["USAGE"],
        Privilege::Read if kind == Kind::Stage => &["READ"],
        Privilege::Write if kind == Kind::Stage => &["WRITE"],
        Privilege::Usage => &["USAGE"],
        Privilege::Monitor => &["MONITOR", "OPERATE"],
        Privilege::Operate => &["OPERATE"],
        Privilege::Modify => &["MODIFY"],
        Privilege::Apply => &["APPLY"],
        Privilege::ManageTokens => &[MANAGE_TOKENS],
        // The stage of a table is its owner's.
        Privilege::Read | Privilege::Write => &[OWNERSHIP],
        Privilege::Ownership | Privilege::SetPassword | Privilege::SetDefaults | Privilege::SetTags => &[OWNERSHIP],
    };
    unless(rights.holds(object, any_of)?, any_of.join(" or "))
}

fn to_create(kind: ObjectKind) -> String {
    format!("CREATE {}", if kind.is_integration() { ObjectKind::Integration } else { kind })
}

fn to_grant(name: &str) -> String {
    match name {
        OWNERSHIP | firn_catalog::MEMBER => format!("{OWNERSHIP} or {MANAGE_GRANTS}"),
        _ => format!("{OWNERSHIP}, {MANAGE_GRANTS} or the grant option for {name}"),
    }
}

fn denial(object: &Object, needed: &str) -> Error {
    insufficient(&class_of(object).to_string().to_lowercase(), &object.name, needed)
}

fn insufficient(class: &str, name: &str, needed: &str) -> Error {
    access_error(&format!("Insufficient privileges to operate on {class} '{name}'."))
        .with_hint(format!("It takes {needed}."))
}
