//! A session's open transaction. Its statements write their data files, and leave the rest in a write set for each table.

use std::collections::HashMap;

use firn_catalog::{Object, Stream};
use firn_table::Table;
use firn_types::{Code, Error, ErrorKind, Result};
use uuid::Uuid;

use super::Session;
use super::standing::OpenTransaction;

/// A stream shows what has changed between where it stands and where it would once it is consumed.
#[derive(Clone)]
pub(crate) struct Window {
    pub stream: Stream,
    pub next: Stream,
}

pub(crate) struct Transaction {
    pub id: Uuid,
    pub tables: Vec<(Object, Table, firn_table::Transaction)>,
    /// What it shows of each stream that it has read.
    pinned: HashMap<Uuid, Window>,
    /// Each stream that it has consumed, as it is to be.
    pub consumed: HashMap<Uuid, Stream>,
}

pub(crate) fn begin(session: &Session) {
    let (tables, pinned, consumed) = Default::default();
    session.transaction.borrow_mut().get_or_insert_with(|| {
        let id = Uuid::now_v7();
        session.show_standing(None);
        session.standing.lock().transaction =
            Some(OpenTransaction { id, started: session.account.now(), is_aborted: false });
        Transaction { id, tables, pinned, consumed }
    });
}

pub(crate) fn id(session: &Session) -> Option<Uuid> {
    session.transaction.borrow().as_ref().map(|open| open.id)
}

/// Before `what` begins or ends a transaction. In Snowflake a procedure's own would be independent of its caller's.
pub(crate) fn check_scope(session: &Session, what: &str) -> Result<()> {
    if id(session).is_some() && id(session) == session.callers_transaction {
        return Err(Error::unsupported(format!("{what} in a procedure whose caller has a transaction open"))
            .with_hint("Begin and end a transaction on the same side of the call."));
    }
    Ok(())
}

/// What the open transaction shows of a stream, if it has read it.
pub(crate) fn window(session: &Session, stream: Uuid) -> Option<Window> {
    session.transaction.borrow().as_ref()?.pinned.get(&stream).cloned()
}

/// What the open transaction shows of a stream, which is `now` the first time.
pub(crate) fn pin(session: &Session, stream: Uuid, now: Window) -> Window {
    session
        .transaction
        .borrow_mut()
        .as_mut()
        .map_or(now.clone(), |open| open.pinned.entry(stream).or_insert(now).clone())
}

fn end(session: &Session) -> Option<Transaction> {
    session.standing.lock().transaction = None;
    session.transaction.take().inspect(|ended| session.last_transaction.set(Some(ended.id)))
}

/// From here on nobody can abort it. One that has been aborted stays open.
pub(crate) fn end_to_commit(session: &Session) -> Result<Option<Transaction>> {
    let is_refused = {
        let open = &mut session.standing.lock().transaction;
        open.take_if(|own| !own.is_aborted);
        open.is_some()
    };
    if is_refused { Err(aborted()) } else { Ok(end(session)) }
}

pub(crate) fn aborted() -> Error {
    let message = "The transaction was aborted, and its changes are undone.";
    Error::new(ErrorKind::Statement, Code::new(625, "25P02"), message).with_hint("Run ROLLBACK, and begin again.")
}

impl Session {
    /// An aborted transaction stays open and refuses statements, or the rest of a script would commit without its start.
    pub fn is_aborted(&self) -> bool {
        self.standing.lock().transaction.is_some_and(|open| open.is_aborted)
    }

    pub fn abort_transaction(&self) {
        if let Some(open) = &mut self.standing.lock().transaction {
            open.is_aborted = true;
        }
        self.heed_abort();
    }

    /// Gives up the files and locks of a transaction that has been aborted.
    pub fn heed_abort(&self) {
        if self.is_aborted()
            && let Some(open) = &mut *self.transaction.borrow_mut()
        {
            open.discard();
            open.tables.clear();
            self.locks.release();
        }
    }
}

pub(crate) fn roll_back(session: &Session) {
    end(session).iter().for_each(Transaction::discard);
}

/// Has `table` show the open transaction's changes to it. If it `will_write`, it adds to them and does not commit.
pub(crate) fn join(session: &Session, object: &Object, table: &mut Table, will_write: bool) {
    let Some(Transaction { tables, .. }) = &mut *session.transaction.borrow_mut() else { return };
    if will_write && tables.iter().all(|(known, ..)| known.id != object.id) {
        tables.push((object.clone(), table.clone(), firn_table::Transaction::default()));
    }
    tables.iter().filter(|(known, ..)| known.id == object.id).for_each(|(.., part)| table.join(part));
}

impl Transaction {
    pub fn discard(&self) {
        self.tables
            .iter()
            .for_each(|(_, table, part)| part.changes().iter().for_each(|changes| table.discard_changes(changes)));
    }
}
