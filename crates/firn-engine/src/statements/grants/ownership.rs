//! GRANT OWNERSHIP, and what becomes of the objects of a role that is dropped.

use firn_catalog::{ADMIN, Definition, Grant, Kind, MEMBER, Object, ROOT, Transaction};
use firn_syntax::{GrantTarget, Transfer};
use firn_types::Result;

use super::{affected, check_may_receive, check_within, grantee, invalid, object, objects_inside};
use crate::objects::lifecycle;
use crate::state::activity::Touch;
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::privileges::OWNERSHIP;
use crate::state::rights::refusal;
use crate::state::{Outcome, Session};
use crate::statements::{BoundStatement, bound, defining, tasks};

pub(crate) fn bind<'s>(run: &Execution, transfer: &'s Transfer) -> Result<BoundStatement<'s>> {
    plan(run, transfer)?;
    Ok(bound(defining(Access::session()), move |run| {
        let count = run.session.catalog.write(|catalog| {
            let (heir, objects) = plan(run, transfer)?;
            let count = objects.len();
            objects.into_iter().try_for_each(|object| hand_over(run, catalog, object, &heir, transfer)).map(|()| count)
        })?;
        run.session.account.wake();
        Ok(if matches!(transfer.on, GrantTarget::Object(_)) { Outcome::executed() } else { affected(count) })
    }))
}

/// The new owner, and the objects.
fn plan(run: &Execution, Transfer { on, to, .. }: &Transfer) -> Result<(Object, Vec<Object>)> {
    let (session, heir) = (&*run.session, grantee(run.session, to)?);
    let objects = match on {
        GrantTarget::Account => return Err(invalid("The account has no owner.")),
        GrantTarget::Object(named) => vec![object(session, named)?],
        GrantTarget::Inside { class, holder, .. } => objects_inside(session, class, holder)?,
    };
    for object in &objects {
        run.uses(Access::of(object, Privilege::Grant(OWNERSHIP)))?;
        if object.id == ADMIN || object.owner == ROOT {
            return Err(refusal(&format!("{} cannot be given another owner.", object.name)));
        }
        check_within(session, &heir, Some(object))?;
        if object.id == heir.parent {
            return Err(invalid("A database role cannot own its own database."));
        }
    }
    check_may_receive(session, &heir).map(|()| (heir, objects))
}

fn hand_over(run: &Execution, catalog: &Transaction, object: Object, heir: &Object, transfer: &Transfer) -> Result<()> {
    if object.owner == heir.id && transfer.copies_grants != Some(false) {
        return Ok(());
    }
    for grant in catalog.grants_on(object.id)? {
        let Some(is_kept) = transfer.copies_grants.or(Some(true).filter(|_| grant.privilege == MEMBER)) else {
            let message = format!("Dependent grant of privilege '{}' on '{}' exists.", grant.privilege, object.name);
            return Err(invalid(message).with_hint("Add COPY CURRENT GRANTS or REVOKE CURRENT GRANTS."));
        };
        catalog.revoke(&grant)?;
        if is_kept {
            let grantor = if grant.grantor == object.owner { heir.id } else { grant.grantor };
            catalog.grant(&Grant { grantor, ..grant })?;
        }
    }
    if let Some(archive) = lifecycle::archive(catalog, &object)? {
        hand_over(run, catalog, archive, heir, transfer)?;
    }
    run.touches(&object, Touch::Defined)?;
    let object = Object { owner: heir.id, ..object };
    if matches!(object.kind(), Kind::Task | Kind::Alert) {
        tasks::suspend_for(run.session, catalog, object, "GRANT_OWNERSHIP")
    } else {
        catalog.update(&object)
    }
}

/// Gives the objects of a role that is being dropped to the session's role. All that runs by itself stops, since it
/// would go on with that one's rights.
pub(crate) fn inherit(session: &Session, catalog: &Transaction, role: &Object) -> Result<()> {
    let heir = session.rights()?.creator()?;
    if heir == role.id {
        return Err(refusal("The session's own role cannot be dropped.").with_hint("Run USE ROLE first."));
    }
    for mut object in catalog.owned_by(role.id)? {
        match &mut object.definition {
            Definition::Table { dynamic: Some(own), .. } => {
                own.suspended_on = Some(session.account.now());
                catalog.update(&object)?;
            }
            Definition::Task(_) | Definition::Alert(_) => tasks::suspend_for(session, catalog, object, "DROP_ROLE")?,
            Definition::Pipe(pipe) => {
                pipe.is_paused = true;
                catalog.update(&object)?;
            }
            _ => {}
        }
    }
    catalog.bequeath(role.id, heir)
}
