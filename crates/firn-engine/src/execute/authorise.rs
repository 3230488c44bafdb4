//! The one place that says whether a session may use an object. Only users and the account are guarded: there are no roles yet.

use firn_catalog::{ADMIN, Kind};
use firn_types::{Error, Result};

use crate::objects::user::refusal;
use crate::state::Session;
use crate::state::bound::{Access, Privilege, Securable};

pub(super) fn authorise(session: &Session, Access { on, privilege }: &Access) -> Result<()> {
    let is_self = matches!(on, Securable::Object { id, .. } if *id == session.user.id);
    match (on, privilege) {
        (Securable::Object { kind: Kind::User, .. }, Privilege::Monitor) if !is_self => require_admin(session),
        (_, Privilege::Monitor) => Ok(()),
        (_, Privilege::SetParameters) if session.is_delegated => {
            Err(Error::unsupported("ALTER ACCOUNT in a procedure or a task"))
        }
        (_, Privilege::SetParameters) if session.user.id != ADMIN => Err(refusal("Only ADMIN alters the account.")),
        (Securable::Object { kind: Kind::User, .. } | Securable::Missing { kind: Kind::User, .. }, _)
        | (_, Privilege::Create(Kind::User)) => {
            // Any user may replace a procedure or alter a task, and must not get ADMIN to run that.
            if session.is_delegated {
                return Err(Error::unsupported("managing users from a procedure or a task"));
            }
            if is_self && *privilege == Privilege::SetPassword { Ok(()) } else { require_admin(session) }
        }
        _ => Ok(()),
    }
}

fn require_admin(session: &Session) -> Result<()> {
    if session.user.id == ADMIN { Ok(()) } else { Err(refusal("Only ADMIN manages users.")) }
}
