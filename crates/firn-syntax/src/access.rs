//! The statements about grants, roles, tokens and tags. Privileges are left as typed, in upper case.

use firn_types::Options;

use crate::{Identifier, ObjectKind, ObjectName};

/// An object that a statement names together with its kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    pub kind: ObjectKind,
    pub name: ObjectName,
}

/// What follows ON.
#[derive(Clone, Debug, PartialEq)]
pub enum GrantTarget {
    Account,
    Object(Named),
    /// ON ALL or ON FUTURE. `class` is singular, such as `TABLE`, and may be a kind of object that firn lacks.
    Inside {
        class: String,
        holder: Named,
        is_future: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Granted {
    /// With none listed, ALL.
    Privileges(Vec<Identifier>, GrantTarget),
    Roles(Vec<Named>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum GrantAction {
    Grant { with_option: bool },
    Revoke { only_option: bool, cascades: bool },
}

/// GRANT or REVOKE.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub action: GrantAction,
    pub what: Granted,
    /// A role, a database role or a user.
    pub grantee: Named,
}

/// GRANT OWNERSHIP of objects that exist.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub on: GrantTarget,
    pub to: Named,
    /// COPY or REVOKE CURRENT GRANTS.
    pub copies_grants: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ShownGrants {
    /// The roles of the session's user.
    Own,
    OnAccount,
    On(Named),
    To(Named),
    Of(Named),
    FutureIn(Named),
    FutureTo(Named),
}

#[derive(Clone, Debug, PartialEq)]
pub enum SecondaryRoles {
    All,
    /// With none, NONE.
    Listed(Vec<ObjectName>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum TokenAction {
    Add { if_not_exists: bool, options: Options },
    Rotate(Options),
    Rename(Identifier),
    Set(Options),
    Unset(Vec<Identifier>),
    Remove { if_exists: bool },
}

/// A tag and its value, which UNSET TAG lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct Tagging {
    pub column: Option<Identifier>,
    pub tag: ObjectName,
    pub value: Option<String>,
}

/// The clauses of CREATE that say who may see the object, and what it is tagged with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Governance {
    pub is_secure: bool,
    /// WITH MANAGED ACCESS.
    pub is_managed: bool,
    pub copies_grants: bool,
    pub tags: Vec<Tagging>,
    pub lifecycle: Option<PolicyUse>,
}

/// A storage lifecycle policy, and the columns that are its arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyUse {
    pub policy: ObjectName,
    pub columns: Vec<Identifier>,
}

/// The column of an archive that says when each row came there.
pub const ARCHIVE_DATE: &str = "ARCHIVE$DATE";

/// The table to which a policy moves the rows of another.
pub fn archive_of(table: &ObjectName) -> ObjectName {
    ObjectName { name: archive_name(&table.name), span: None, ..table.clone() }
}

pub fn archive_name(table: &str) -> String {
    format!("{table}$ARCHIVE")
}
