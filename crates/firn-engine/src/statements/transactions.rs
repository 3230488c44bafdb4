//! SHOW TRANSACTIONS, SHOW LOCKS and SYSTEM$ABORT_TRANSACTION. They know the sessions of this process.

use firn_types::Result;

use crate::state::execution::Execution;
use crate::state::outcome::Listing;
use crate::state::standing::{OpenTransaction, ShownLock, Standing};
use crate::state::{Outcome, Session};

/// The user's own, or `is_of_account` those of every user whom the session may watch.
fn standings(session: &Session, is_of_account: bool) -> Result<Vec<Standing>> {
    let oversight = session.may_watch()?;
    let is_shown = |standing: &Standing| {
        oversight.covers_session(standing.user, standing.session) && (is_of_account || standing.user == session.user.id)
    };
    Ok(session.account.all_standings().iter().map(|standing| standing.lock().clone()).filter(is_shown).collect())
}

pub(super) fn show_transactions(session: &Session, is_of_account: bool) -> Result<Outcome> {
    let standings = standings(session, is_of_account)?;
    let mut open: Vec<(&Standing, OpenTransaction)> =
        standings.iter().filter_map(|standing| Some((standing, standing.transaction?))).collect();
    open.sort_by_key(|(_, transaction)| transaction.started);
    Ok(Listing::of(&open)
        .text("id", |(_, transaction)| transaction.id.to_string())
        .text("user", |(standing, _)| &standing.user_name)
        .integer("session", |(standing, _)| standing.session)
        .fixed("name", "")
        .instant("started_on", |(_, transaction)| transaction.started)
        .text("state", |(_, transaction)| if transaction.is_aborted { "aborted" } else { "running" })
        .count("scope", |_| 0)
        .finish())
}

struct Row<'a> {
    standing: &'a Standing,
    lock: &'a ShownLock,
    /// `None` if the session may not see the object.
    resource: Option<String>,
}

pub(super) fn show_locks(session: &Session, is_of_account: bool) -> Result<Outcome> {
    let (standings, rights, mut rows) = (standings(session, is_of_account)?, session.rights()?, Vec::new());
    for standing in &standings {
        for lock in standing.locks.values() {
            let resource = match session.catalog.get(lock.object)? {
                Some(object) if rights.audits()? || rights.reaches(&object)? => {
                    Some(session.qualified(object.parent, &object.name)?)
                }
                _ => None,
            };
            rows.push(Row { standing, lock, resource });
        }
    }
    rows.sort_by_key(|row| (row.resource.clone(), row.lock.acquired.is_none(), row.lock.aspect as usize));
    Ok(Listing::of(&rows)
        .optional_text("resource", |row| row.resource.as_ref())
        .text("type", |row| row.lock.aspect.name().to_uppercase())
        .optional_text("transaction", |row| Some(row.standing.transaction?.id.to_string()))
        .instant("transaction_started_on", |row| row.standing.transaction.map(|open| open.started))
        .text("status", |row| if row.lock.acquired.is_some() { "HOLDING" } else { "WAITING" })
        .instant("acquired_on", |row| row.lock.acquired)
        .optional_text("query_id", |row| Some(row.lock.statement?.to_string()))
        .text("mode", |row| if row.lock.is_alone { "EXCLUSIVE" } else { "SHARED" })
        .text("user", |row| &row.standing.user_name)
        .integer("session", |row| row.standing.session)
        .finish())
}

pub(super) fn abort(run: &Execution, id: &str) -> Result<String> {
    let oversight = run.session.may_cancel()?;
    let is_chosen = |standing: &Standing| {
        standing.transaction.is_some_and(|open| open.id.to_string().eq_ignore_ascii_case(id))
            && oversight.covers_session(standing.user, standing.session)
    };
    // Checking a column's DEFAULT changes nothing.
    Ok(match run.computes && run.session.account.abort_transaction(is_chosen, run.id) {
        true => format!("Aborted transaction id: {id}"),
        false => format!("Could not abort transaction id: {id}. It has ended, or is not yours to abort."),
    })
}
