//! Which roles a statement runs with, and what they hold. `execute::authorise` says what a statement needs.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::Arc;

use firn_catalog::{ACCOUNTADMIN, AccessVersion, Catalog, Definition, Grant, Kind, Object, PUBLIC, ROOT};
use firn_types::{Code, Error, ErrorKind, Result};
use parking_lot::Mutex;
use uuid::Uuid;

use super::credentials::{Proof, is_disabled, must_change_password};
use super::privileges::{APPLY_TAG, IMPORTED_PRIVILEGES, MANAGE_GRANTS, MANAGE_WAREHOUSES};
use super::{Session, User};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Secondary {
    All,
    Listed(Vec<Uuid>),
}

/// On whose behalf a statement runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Principal {
    /// The roles that the session's user has chosen. Each counts only while the user has it.
    User { primary: Uuid, secondary: Secondary },
    /// The owner of a view, a function, a procedure, a task or a pipe.
    Owner(Uuid),
    /// firn's own bookkeeping, which runs no SQL of a user's.
    Firn,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Active,
    MustChangePassword,
    /// Dropped or disabled.
    Gone,
}

/// For each object that has been asked about, the grants on it to any of a principal's roles.
type Held = HashMap<Uuid, Arc<[Grant]>>;

/// A principal's roles, at one version of them.
pub(crate) struct Roles {
    /// Missing once it is revoked or dropped.
    pub primary: Option<Object>,
    pub secondary: Vec<Uuid>,
    /// What USE ROLE would take, and the database roles below those.
    pub available: HashSet<Uuid>,
    pub standing: Standing,
    /// The primary role and all that it inherits. Only these may create objects.
    pub of_primary: HashSet<Uuid>,
    pub all: HashSet<Uuid>,
    /// Having a role of a database is having USAGE on it.
    databases: HashSet<Uuid>,
    user: Option<Uuid>,
    is_unlimited: bool,
    /// With the version of the privileges that it is from.
    held: Mutex<(i64, Held)>,
}

type Key = (Principal, Option<(Uuid, Proof)>);

/// What the sessions of a process have worked out, until any role or user changes.
#[derive(Default)]
pub(crate) struct KnownRoles(Mutex<(i64, HashMap<Key, Arc<Roles>>)>);

impl Roles {
    fn of(catalog: &Catalog, (principal, user): &Key) -> Result<Roles> {
        let stored = user.map_or(Ok(None), |(id, _)| catalog.get(id))?.filter(|user| !is_disabled(user));
        let standing = match (user, &stored) {
            (Some(_), None) => Standing::Gone,
            (Some((_, Proof::Password)), Some(stored)) if must_change_password(stored) => Standing::MustChangePassword,
            _ => Standing::Active,
        };
        let is_active = standing == Standing::Active;
        let public = if is_active { catalog.roles_of(PUBLIC)? } else { HashMap::new() };
        let mut available = public.clone();
        if let Some((id, proof)) = user.filter(|_| is_active) {
            let granted = catalog.roles_of(id)?;
            available.extend(match proof {
                Proof::Token { role: Some(role) } if granted.contains_key(&role) => catalog.roles_of(role)?,
                Proof::Token { role: Some(_) } => HashMap::new(),
                _ => granted,
            });
        }
        let has = |role: &Uuid| available.contains_key(role);
        let (primary, secondary) = match principal {
            Principal::User { primary, secondary: Secondary::All } => {
                (Some(*primary).filter(has), available.keys().copied().collect())
            }
            Principal::User { primary, secondary: Secondary::Listed(roles) } => {
                (Some(*primary).filter(has), roles.iter().copied().filter(has).collect())
            }
            Principal::Owner(role) => (Some(*role), Vec::new()),
            Principal::Firn => (None, Vec::new()),
        };
        let mut all = primary.map_or(Ok(HashMap::new()), |role| catalog.roles_of(role))?;
        let of_primary = all.keys().chain(public.keys()).copied().filter(|_| primary.is_some()).collect();
        all.extend(public);
        match principal {
            Principal::User { secondary: Secondary::All, .. } => all.extend(&available),
            _ => secondary.iter().try_for_each(|role| catalog.roles_of(*role).map(|below| all.extend(below)))?,
        }
        Ok(Roles {
            primary: primary.map_or(Ok(None), |role| catalog.get(role))?,
            secondary,
            available: available.into_keys().collect(),
            standing,
            of_primary,
            databases: all.values().copied().filter(|parent| *parent != ROOT).collect(),
            all: all.into_keys().collect(),
            user: user.map(|(id, _)| id),
            is_unlimited: *principal == Principal::Firn,
            held: Mutex::default(),
        })
    }
}

pub(crate) struct Rights<'a> {
    catalog: &'a Catalog,
    roles: Arc<Roles>,
    version: AccessVersion,
}

impl Deref for Rights<'_> {
    type Target = Roles;

    fn deref(&self) -> &Roles {
        &self.roles
    }
}

impl Rights<'_> {
    fn grants(&self, object: Uuid) -> Result<Arc<[Grant]>> {
        let version = self.version.privileges;
        if let Some(known) = at_version(&mut self.held.lock(), version).get(&object) {
            return Ok(known.clone());
        }
        let all = self.catalog.grants_on(object)?.into_iter();
        let own: Arc<[Grant]> = all.filter(|grant| self.all.contains(&grant.grantee)).collect();
        // What a transaction of the catalog has changed may yet be undone.
        if self.catalog.access_version()? == self.version {
            at_version(&mut self.held.lock(), version).insert(object, own.clone());
        }
        Ok(own)
    }

    pub fn has_role(&self, role: Uuid) -> bool {
        self.is_unlimited || self.all.contains(&role)
    }

    pub fn owns(&self, object: &Object) -> bool {
        self.has_role(object.owner)
    }

    /// Whether one of `privileges` was granted by name. To own the object is not enough.
    pub fn was_granted(&self, object: Uuid, privileges: &[&str]) -> Result<bool> {
        Ok(self.grants(object)?.iter().any(|grant| privileges.contains(&grant.privilege.as_str())))
    }

    /// Whether it owns the object, or has one of `privileges` on it.
    pub fn holds(&self, object: &Object, privileges: &[&str]) -> Result<bool> {
        let is_implied = privileges.contains(&"USAGE") && self.databases.contains(&object.id);
        Ok(self.owns(object) || is_implied || self.was_granted(object.id, privileges)?)
    }

    pub fn holds_on_account(&self, privilege: &str) -> Result<bool> {
        Ok(self.has_role(ACCOUNTADMIN) || self.was_granted(ROOT, &[privilege])?)
    }

    /// Like [`Rights::holds`], for the primary role alone. With no `holder`, it is about the account.
    pub fn may_create(&self, holder: Option<&Object>, privilege: &str) -> Result<bool> {
        let (id, owner) = holder.map_or((ROOT, ACCOUNTADMIN), |holder| (holder.id, holder.owner));
        let is_it = |grant: &Grant| grant.privilege == privilege && self.of_primary.contains(&grant.grantee);
        Ok(self.of_primary.contains(&owner) || self.grants(id)?.iter().any(is_it))
    }

    /// Whether it reads everyone's histories.
    pub fn audits(&self) -> Result<bool> {
        self.holds_on_account(IMPORTED_PRIVILEGES)
    }

    /// Whether it may know that an object exists, given that it may look into what holds it.
    pub fn sees(&self, object: &Object) -> Result<bool> {
        if self.owns(object) || self.databases.contains(&object.id) || self.user == Some(object.id) {
            return Ok(true);
        }
        let by_kind = match object.kind() {
            Kind::Role | Kind::DatabaseRole => self.all.contains(&object.id) || self.available.contains(&object.id),
            Kind::Warehouse => self.holds_on_account(MANAGE_WAREHOUSES)?,
            Kind::Tag => self.holds_on_account(APPLY_TAG)?,
            Kind::LifecyclePolicy => self.holds_on_account(super::privileges::APPLY_POLICY)?,
            _ => false,
        };
        if by_kind || !self.grants(object.id)?.is_empty() || self.holds_on_account(MANAGE_GRANTS)? {
            return Ok(true);
        }
        Ok(self.catalog.get(object.parent)?.is_some_and(|schema| is_managed(&schema) && self.owns(&schema)))
    }

    /// Whether it may look for names in a database or a schema.
    pub fn looks_into(&self, holder: &Object) -> Result<bool> {
        Ok(self.holds(holder, &["USAGE"])? || self.holds_on_account(MANAGE_GRANTS)?)
    }

    /// Like [`Rights::sees`], for an object that was not found by its name.
    pub fn reaches(&self, object: &Object) -> Result<bool> {
        let is_open = |holder: Object| Ok(self.looks_into(&holder)? && self.reaches(&holder)?);
        Ok(self.sees(object)? && self.catalog.get(object.parent)?.map_or(Ok::<_, Error>(true), is_open)?)
    }

    /// The role in whose name it may grant `privilege`, on an object or else on the account.
    pub fn grantor(&self, object: Option<&Object>, privilege: &str) -> Result<Option<Uuid>> {
        let (id, owner) = object.map_or((ROOT, ACCOUNTADMIN), |object| (object.id, object.owner));
        if self.holds_on_account(MANAGE_GRANTS)? {
            return Ok(Some(if owner == ROOT { ACCOUNTADMIN } else { owner }));
        }
        let holder = object.map_or(Ok(None), |object| self.catalog.get(object.parent))?;
        if let Some(schema) = holder.filter(is_managed) {
            return Ok(self.owns(&schema).then_some(owner));
        }
        let grants = self.grants(id)?;
        let passed_on = grants.iter().find(|grant| grant.has_option && grant.privilege == privilege);
        Ok(self.has_role(owner).then_some(owner).or(passed_on.map(|grant| grant.grantee)))
    }

    /// The role that owns what the statement creates.
    pub fn creator(&self) -> Result<Uuid> {
        let role = self.primary.as_ref().map(|role| role.id);
        role.ok_or_else(|| refusal("The session's role has been revoked or dropped.").with_hint("Run USE ROLE."))
    }
}

/// Empties a cache that is of another version.
fn at_version<T: Default>(cache: &mut (i64, T), version: i64) -> &mut T {
    if cache.0 != version {
        *cache = (version, T::default());
    }
    &mut cache.1
}

pub(crate) fn is_managed(schema: &Object) -> bool {
    schema.definition == Definition::Schema { is_managed: true }
}

/// An error about a value quotes it, and so is replaced where the value may be one that the session is not to read.
pub(crate) fn without_values(error: Error) -> Error {
    if error.kind() != ErrorKind::Data {
        return error;
    }
    Error::data(
        error.code().clone(),
        "A value could not be worked out. Error in secure object, or in the query around it.",
    )
    .with_hint("The value is hidden, since the statement uses a secure view or function, or a table without SELECT.")
}

pub(crate) fn refusal(reason: &str) -> Error {
    access_error(&format!("Insufficient privileges. {reason}"))
}

pub(crate) fn access_error(message: &str) -> Error {
    Error::new(ErrorKind::Statement, Code::new(3001, "42501"), format!("SQL access control error:\n{message}"))
}

impl Session {
    /// Those of the SQL that is being bound or run: in a view or a function, its owner's.
    pub(crate) fn rights(&self) -> Result<Rights<'_>> {
        match self.acting_owner.get() {
            Some(owner) => self.rights_of(&Principal::Owner(owner)),
            None => self.rights_of(&self.principal),
        }
    }

    /// Those that the session began with or chose, even inside an owner's procedure.
    pub(crate) fn outer_rights(&self) -> Result<Rights<'_>> {
        self.rights_of(self.caller.as_ref().unwrap_or(&self.principal))
    }

    pub(crate) fn rights_of(&self, principal: &Principal) -> Result<Rights<'_>> {
        let User { id, proof, .. } = self.user;
        let key = (principal.clone(), matches!(principal, Principal::User { .. }).then_some((id, proof)));
        let (catalog, KnownRoles(known)) = (&self.catalog, &self.account.roles);
        let version = catalog.access_version()?;
        let cached = at_version(&mut known.lock(), version.roles).get(&key).cloned();
        if let Some(roles) = cached {
            return Ok(Rights { catalog, roles, version });
        }
        let roles = Arc::new(Roles::of(catalog, &key)?);
        at_version(&mut known.lock(), version.roles).insert(key, roles.clone());
        Ok(Rights { catalog, roles, version })
    }

    /// Whether the SQL at hand is the user's own, and so may reach their stage, their results and their history.
    pub(crate) fn is_personal(&self) -> bool {
        !self.is_borrowed && self.acting_owner.get().is_none()
    }
}
