//! Who holds which privileges and roles. What each allows is the engine's to say.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use firn_types::Result;
use rusqlite::{Params, Row, params};
use uuid::Uuid;

use crate::catalog::id_in;
use crate::{ACCOUNTADMIN, Catalog, Object, Transaction};

/// The privilege on a role that its members have.
pub const MEMBER: &str = "MEMBER";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// [`ROOT`](crate::ROOT) is the account.
    pub object: Uuid,
    /// Empty, or the kind of the objects to be made inside `object` that it is about, such as `TABLE`.
    pub future: String,
    pub privilege: String,
    /// A role or a user.
    pub grantee: Uuid,
    /// The object's owner, or the role whose grant option was used. What the home starts with has [`ROOT`](crate::ROOT).
    pub grantor: Uuid,
    pub has_option: bool,
    pub created_on: DateTime<Utc>,
}

/// Numbers that say whether what has been worked out from the grants still holds.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct AccessVersion {
    /// It changes with any user or role, and with who has which.
    pub roles: i64,
    /// It changes with any grant.
    pub privileges: i64,
}

impl Catalog {
    pub fn access_version(&self) -> Result<AccessVersion> {
        let read = |row: &Row| Ok(AccessVersion { roles: row.get(0)?, privileges: row.get(1)? });
        let mut versions: Vec<_> = self.rows("SELECT roles, privileges FROM access_version", [], read)?;
        versions.pop().ok_or_else(|| self.failed("read", "it has no version of its grants"))
    }

    /// A role or a user, and every role that it has, directly or through others, each with its parent.
    pub fn roles_of(&self, grantee: Uuid) -> Result<HashMap<Uuid, Uuid>> {
        let sql = "WITH RECURSIVE held(id, parent) AS (
                SELECT id, parent FROM objects WHERE id = ? AND dropped_on IS NULL
                UNION SELECT object, objects.parent FROM held JOIN grants ON grantee = held.id AND privilege = 'MEMBER'
                    JOIN objects ON objects.id = object AND dropped_on IS NULL)
            SELECT id, parent FROM held";
        self.rows(sql, [grantee.to_string()], |row| Ok((id_in(row, 0)?, id_in(row, 1)?)))
    }

    pub fn grants_on(&self, object: Uuid) -> Result<Vec<Grant>> {
        self.grants("object = ? AND future = ''", [object.to_string()])
    }

    /// Those of a database or a schema, for what will be made in it.
    pub fn future_grants(&self, holder: Uuid) -> Result<Vec<Grant>> {
        self.grants("object = ? AND future > ''", [holder.to_string()])
    }

    /// Future ones too.
    pub fn grants_to(&self, grantee: Uuid) -> Result<Vec<Grant>> {
        self.grants("grantee = ?", [grantee.to_string()])
    }

    pub fn owned_by(&self, role: Uuid) -> Result<Vec<Object>> {
        self.select("owner = ? AND dropped_on IS NULL", [role.to_string()])
    }

    fn grants(&self, condition: &str, values: impl Params) -> Result<Vec<Grant>> {
        self.rows(&format!("SELECT * FROM grants WHERE {condition}"), values, read_grant)
    }
}

fn read_grant(row: &Row) -> rusqlite::Result<Grant> {
    Ok(Grant {
        object: id_in(row, 0)?,
        future: row.get(1)?,
        privilege: row.get(2)?,
        grantee: id_in(row, 3)?,
        grantor: id_in(row, 4)?,
        has_option: row.get(5)?,
        created_on: DateTime::from_timestamp_millis(row.get(6)?).unwrap_or_default(),
    })
}

impl Transaction<'_> {
    /// Granting again never takes the grant option away.
    pub fn grant(&self, grant: &Grant) -> Result<()> {
        let sql = "INSERT INTO grants VALUES (?, ?, ?, ?, ?, ?6, ?)
            ON CONFLICT DO UPDATE SET has_option = 1 WHERE ?6 AND NOT has_option";
        let Grant { future, privilege, has_option, created_on, .. } = grant;
        let [object, grantee, grantor] = [grant.object, grant.grantee, grant.grantor].map(|id| id.to_string());
        self.execute(
            sql,
            params![object, future, privilege, grantee, grantor, has_option, created_on.timestamp_millis()],
        )
    }

    pub fn revoke(&self, grant: &Grant) -> Result<()> {
        let sql = "DELETE FROM grants WHERE (object, future, privilege, grantee, grantor) = (?, ?, ?, ?, ?)";
        let [object, grantee, grantor] = [grant.object, grant.grantee, grant.grantor].map(|id| id.to_string());
        self.execute(sql, params![object, grant.future, grant.privilege, grantee, grantor])
    }

    /// Gives `heir` all that a role owns, dropped or not. What the role has granted stays, as from each object's owner.
    pub fn bequeath(&self, role: Uuid, heir: Uuid) -> Result<()> {
        let (role, heir) = (role.to_string(), heir.to_string());
        self.execute("UPDATE objects SET owner = ?2 WHERE owner = ?1", [&role, &heir])?;
        self.execute("UPDATE temporary_objects SET owner = ?2 WHERE owner = ?1", [&role, &heir])?;
        self.execute("DELETE FROM grants WHERE grantee = ?", [&role])?;
        let sql = "UPDATE OR REPLACE grants
            SET grantor = coalesce((SELECT owner FROM objects WHERE id = object), ?2) WHERE grantor = ?1";
        self.execute(sql, [role, ACCOUNTADMIN.to_string()])
    }
}
