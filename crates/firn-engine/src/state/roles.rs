//! A session's choice of roles: at its start, at login, and by USE ROLE and USE SECONDARY ROLES.

use firn_catalog::{ACCOUNTADMIN, ADMIN, Kind, Object, PUBLIC, ROOT};
use firn_syntax::{ObjectKind, ObjectName, SecondaryRoles, quote_identifier};
use firn_types::{Code, Error, ErrorKind, Result};
use uuid::Uuid;

use super::Session;
use super::credentials::{Proof, has_all_secondary_roles, property};
use super::rights::{Principal, Secondary, Standing, refusal};

impl Session {
    /// A default role that the user does not have is passed over, as in Snowflake.
    pub(super) fn default_roles(&self, user: Option<&Object>) -> Result<Principal> {
        let named = user.and_then(|user| property(user, "DEFAULT_ROLE"));
        let named = named.and_then(|name| ObjectName::parse_as(ObjectKind::Role, name, None).ok());
        let named = named.map_or(Ok(None), |name| self.catalog.find(ROOT, Kind::Role, &name.name))?;
        let primary = match (self.user.proof, named) {
            (Proof::Token { role: Some(role) }, _) => role,
            // The commands that look after the whole home must be able to.
            (Proof::Files, _) if self.user.id == ADMIN => ACCOUNTADMIN,
            (_, Some(role)) if self.catalog.roles_of(self.user.id)?.contains_key(&role.id) => role.id,
            _ if self.user.id == ADMIN => ACCOUNTADMIN,
            _ => PUBLIC,
        };
        let has_all = user.is_some_and(has_all_secondary_roles);
        Ok(Principal::User { primary, secondary: if has_all { Secondary::All } else { Secondary::Listed(Vec::new()) } })
    }

    /// A role that the user does not have is as good as missing.
    fn usable_role(&self, name: &ObjectName) -> Result<Uuid> {
        let rights = self.rights()?;
        // Until the password is changed, no role counts.
        let is_pending = rights.standing == Standing::MustChangePassword;
        let granted = if is_pending { self.catalog.roles_of(self.user.id)? } else { Default::default() };
        let found = self.catalog.find(ROOT, Kind::Role, &name.name)?.map(|role| role.id);
        let found =
            found.filter(|role| rights.available.contains(role) || granted.contains_key(role) || *role == PUBLIC);
        found.ok_or_else(|| {
            let (role, user) = (quote_identifier(&name.name), quote_identifier(&self.user.name));
            let message = format!("Role '{role}' does not exist, or is not granted to user {user} for this session.");
            Error::new(ErrorKind::Statement, Code::new(3013, "42501"), message)
                .with_hint("SELECT CURRENT_AVAILABLE_ROLES() lists those that are.")
                .at(name.span)
        })
    }

    fn chosen_roles(&mut self) -> Result<(&mut Uuid, &mut Secondary)> {
        match &mut self.principal {
            Principal::User { primary, secondary } => Ok((primary, secondary)),
            _ => Err(refusal("A task or an owner's procedure cannot change its role.")),
        }
    }

    pub(crate) fn use_role(&mut self, name: &ObjectName) -> Result<()> {
        self.chosen_roles()?;
        let role = self.usable_role(name)?;
        self.chosen_roles().map(|(primary, _)| *primary = role)
    }

    pub(crate) fn use_secondary_roles(&mut self, roles: &SecondaryRoles) -> Result<()> {
        self.chosen_roles()?;
        let chosen = match roles {
            SecondaryRoles::All => Secondary::All,
            SecondaryRoles::Listed(names) => {
                Secondary::Listed(names.iter().map(|name| self.usable_role(name)).collect::<Result<_>>()?)
            }
        };
        self.chosen_roles().map(|(_, secondary)| *secondary = chosen)
    }

    pub(crate) fn stored_user(&self) -> Result<Object> {
        self.catalog.get(self.user.id)?.ok_or_else(|| refusal("The session has no user."))
    }

    /// The name of the primary role, unless that has been revoked.
    pub(crate) fn role_name(&self) -> Option<String> {
        Some(self.rights_of(&self.principal).ok()?.primary.as_ref()?.name.clone())
    }
}
