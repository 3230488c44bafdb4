//! What changes about a session while a procedure runs in it.

use std::mem::{replace, take};

use firn_catalog::Object;
use firn_types::{Options, Result};
use uuid::Uuid;

use crate::objects::scope::Found;
use crate::state::results::Results;
use crate::state::rights::Principal;
use crate::state::variables::Variables;
use crate::state::{Place, Session};

/// The caller's side of a call, to be put back when it returns.
pub(super) struct Frame {
    is_delegated: bool,
    is_borrowed: bool,
    hidden_by: Option<Uuid>,
    was_in_transaction: bool,
    /// Only around an owner's procedure.
    roles: Option<(Principal, Option<Principal>, Place)>,
    /// Only around that of another role. Neither side reads what the other has set or selected, and the caller's parameters stay.
    private: Option<(Variables, Results, Options)>,
}

impl Frame {
    pub fn enter(session: &mut Session, procedure: &Found, runs_as_caller: bool) -> Result<Frame> {
        let Object { owner, .. } = procedure.object;
        let is_foreign = !runs_as_caller && session.rights()?.primary.as_ref().is_none_or(|role| role.id != owner);
        let (is_borrowed, hidden_by, place) = (session.is_borrowed, session.hidden_by, session.place());
        let is_delegated = replace(&mut session.is_delegated, true);
        // A task's author is not there to choose whose procedure to trust.
        session.is_borrowed |= is_foreign || session.task.is_some();
        let roles = (!runs_as_caller).then(|| {
            (session.database, session.schema) = (Some(procedure.database.clone()), Some(procedure.schema.clone()));
            let (principal, caller) =
                (replace(&mut session.principal, Principal::Owner(owner)), session.caller.clone());
            session.caller.get_or_insert_with(|| principal.clone());
            (principal, caller, place)
        });
        let private = is_foreign.then(|| {
            session.hidden_by = Some(owner);
            (take(&mut session.variables), take(&mut session.results), session.parameters.clone())
        });
        Ok(Frame {
            is_delegated,
            is_borrowed,
            hidden_by,
            was_in_transaction: session.is_in_transaction(),
            roles,
            private,
        })
    }

    pub fn leave(self, session: &mut Session) -> Result<()> {
        (session.is_delegated, session.is_borrowed, session.hidden_by) =
            (self.is_delegated, self.is_borrowed, self.hidden_by);
        if let Some((principal, caller, place)) = self.roles {
            (session.principal, session.caller) = (principal, caller);
            Place { database: session.database, schema: session.schema, warehouse: session.warehouse, .. } = place;
        }
        let Some((variables, results, parameters)) = self.private else { return Ok(()) };
        (session.variables, session.results) = (variables, results);
        // With AUTOCOMMIT off, it may have left a transaction open that the caller knows nothing of.
        let is_left_open = session.is_in_transaction() && !self.was_in_transaction;
        session.replace_parameters(parameters)?;
        if is_left_open && session.autocommits { Err(super::roll_back_incomplete(session)) } else { Ok(()) }
    }
}
