//! Roles and database roles.

use firn_catalog::{Kind, MEMBER, Object, ROOT};
use firn_types::Result;

use super::scope::Found;
use crate::state::credentials::property;
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

pub(crate) fn is_role(object: &Object) -> bool {
    matches!(object.kind(), Kind::Role | Kind::DatabaseRole)
}

pub(crate) fn show(session: &Session, roles: &[Found]) -> Result<Outcome> {
    let (rights, catalog) = (session.rights_of(&session.principal)?, &session.catalog);
    let user = catalog.get(session.user.id)?;
    let default = user.as_ref().and_then(|user| property(user, "DEFAULT_ROLE")).unwrap_or_default();
    let mut rows = Vec::new();
    for found in roles {
        let (mut users, mut above) = (0_u64, 0_u64);
        for grant in catalog.grants_on(found.object.id)? {
            match catalog.get(grant.grantee)?.map(|member| member.kind()) {
                Some(Kind::User) => users += 1,
                member => above += u64::from(member.is_some()),
            }
        }
        let below = catalog.grants_to(found.object.id)?.iter().filter(|grant| grant.privilege == MEMBER).count() as u64;
        rows.push((found, [users, above, below]));
    }
    let is_current = |found: &Found| rights.primary.as_ref().is_some_and(|role| role.id == found.object.id);
    Ok(Listing::of(&rows)
        .instant("created_on", |(found, _)| found.object.created_on)
        .text("name", |(found, _)| &found.object.name)
        .flag("is_default", |(found, _)| found.object.parent == ROOT && found.object.name.eq_ignore_ascii_case(default))
        .flag("is_current", |(found, _)| is_current(found))
        .flag("is_inherited", |(found, _)| !is_current(found) && rights.of_primary.contains(&found.object.id))
        .count("assigned_to_users", |(_, counts)| counts[0])
        .count("granted_to_roles", |(_, counts)| counts[1])
        .count("granted_roles", |(_, counts)| counts[2])
        .text("owner", |(found, _)| &found.owner)
        .text("comment", |(found, _)| found.comment())
        .finish())
}
