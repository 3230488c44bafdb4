//! The functions that ask about the session's roles. In a view they speak of who reads it, but for the invoker's.

use firn_catalog::{Kind, Object};
use firn_types::Result;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::objects::scope;
use crate::state::Session;
use crate::state::rights::{Principal, Secondary};

/// In name order.
fn roles<'a>(session: &Session, ids: impl IntoIterator<Item = &'a Uuid>, kind: Kind) -> Result<Vec<Object>> {
    let found = ids.into_iter().map(|id| session.catalog.get(*id)).collect::<Result<Vec<_>>>()?;
    let mut roles: Vec<Object> = found.into_iter().flatten().filter(|role| role.kind() == kind).collect();
    roles.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(roles)
}

/// One that tests a name gives, as JSON, all the names that pass.
pub(super) fn call(session: &Session, name: &str) -> Result<Option<String>> {
    let (own, invoker) = (session.rights_of(&session.principal)?, session.rights()?);
    let names = |roles: Vec<Object>| roles.into_iter().map(|role| role.name).collect::<Vec<_>>();
    let listed = match name {
        "CURRENT_ROLE" => return Ok(own.primary.as_ref().map(|role| role.name.clone())),
        "INVOKER_ROLE" => return Ok(invoker.primary.as_ref().map(|role| role.name.clone())),
        "CURRENT_ROLE_TYPE" => {
            let kind = |role: &Object| if role.kind() == Kind::Role { "ROLE" } else { "DATABASE_ROLE" };
            return Ok(own.primary.as_ref().map(|role| kind(role).to_owned()));
        }
        "CURRENT_SECONDARY_ROLES" => {
            let in_use = names(roles(session, &own.secondary, Kind::Role)?).join(",");
            let is_all = matches!(session.principal, Principal::User { secondary: Secondary::All, .. });
            return Ok(Some(json!({ "roles": in_use, "value": if is_all { "ALL" } else { &in_use } }).to_string()));
        }
        "CURRENT_AVAILABLE_ROLES" => names(roles(session, &own.available, Kind::Role)?),
        "IS_ROLE_IN_SESSION" => names(roles(session, &own.all, Kind::Role)?),
        "IS_GRANTED_TO_INVOKER_ROLE" => names(roles(session, &invoker.of_primary, Kind::Role)?),
        _ => {
            let mut spellings = Vec::new();
            for role in roles(session, &own.all, Kind::DatabaseRole)? {
                let found = scope::found(session, role)?;
                spellings.push(format!("{}.{}", found.database, found.object.name));
                // In a view, the reader could choose a database of their own with a role of that name.
                let is_current =
                    session.acting_owner.get().is_none() && session.database.as_ref() == Some(&found.database);
                spellings.extend(is_current.then_some(found.object.name));
            }
            spellings
        }
    };
    Ok(Some(Value::from(listed).to_string()))
}
