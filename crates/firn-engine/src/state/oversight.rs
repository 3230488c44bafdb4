//! Whose statements a session may see or cancel. Results are their user's alone.

use firn_catalog::{ACCOUNTADMIN, Kind, ROOT};
use firn_types::Result;
use uuid::Uuid;

use super::Session;
use super::activity::Record;
use super::rights::Rights;

pub(crate) struct Oversight<'a> {
    rights: Rights<'a>,
    is_total: bool,
    users: Vec<Uuid>,
    warehouses: Vec<String>,
    /// The only one of its own user's, for a token that is restricted to a role.
    session: Option<i64>,
}

impl Oversight<'_> {
    pub fn covers(&self, record: &Record) -> bool {
        let is_chosen = self.users.contains(&record.user.id)
            || self.session == Some(record.session)
            || record.warehouse.as_ref().is_some_and(|name| self.warehouses.contains(name));
        self.is_total || (is_chosen && record.owner.is_none_or(|owner| self.rights.has_role(owner)))
    }

    pub fn covers_session(&self, user: Uuid, session: i64) -> bool {
        self.covers_user(Some(user)) || self.session == Some(session)
    }

    pub fn covers_user(&self, user: Option<Uuid>) -> bool {
        self.is_total || user.is_some_and(|user| self.users.contains(&user))
    }

    pub fn is_total(&self) -> bool {
        self.is_total
    }

    /// The one user whose statements it covers, if it is as simple as that.
    pub fn only_user(&self) -> Option<Uuid> {
        let is_simple = !self.is_total && self.warehouses.is_empty() && self.session.is_none() && self.users.len() == 1;
        self.users.first().copied().filter(|_| is_simple)
    }
}

impl Session {
    pub(crate) fn may_watch(&self) -> Result<Oversight<'_>> {
        self.oversight("MONITOR", self.rights()?.audits()?)
    }

    pub(crate) fn may_cancel(&self) -> Result<Oversight<'_>> {
        self.oversight("OPERATE", self.rights()?.has_role(ACCOUNTADMIN))
    }

    /// To own a warehouse is not enough, or whoever may make one could watch all who are let use it.
    fn oversight(&self, privilege: &str, is_total: bool) -> Result<Oversight<'_>> {
        let is_restricted = self.user.restriction().is_some();
        let mut oversight = Oversight {
            rights: self.rights()?,
            is_total,
            users: Vec::from_iter((self.is_personal() && !is_restricted).then_some(self.user.id)),
            warehouses: Vec::new(),
            session: (self.is_personal() && is_restricted).then_some(self.id),
        };
        for object in if is_total { Vec::new() } else { self.catalog.children(ROOT)? } {
            match object.kind() {
                Kind::User if oversight.rights.was_granted(object.id, &[privilege])? => oversight.users.push(object.id),
                Kind::Warehouse if oversight.rights.was_granted(object.id, &[privilege])? => {
                    oversight.warehouses.push(object.name)
                }
                _ => {}
            }
        }
        Ok(oversight)
    }
}
