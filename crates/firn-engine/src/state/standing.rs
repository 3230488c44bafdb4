//! What the sessions of one process may learn of each other's transactions and locks, and how one aborts another's.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use uuid::Uuid;

use super::locks::Aspect;
use super::{Account, Session};

/// A session's own. The account has it too.
#[derive(Clone, Default)]
pub(crate) struct Standing {
    pub session: i64,
    pub user: Uuid,
    pub user_name: String,
    /// The latest to begin.
    pub statement: Option<Uuid>,
    pub transaction: Option<OpenTransaction>,
    /// By the names of their files.
    pub locks: BTreeMap<String, ShownLock>,
}

#[derive(Clone, Copy)]
pub(crate) struct OpenTransaction {
    pub id: Uuid,
    pub started: DateTime<Utc>,
    pub is_aborted: bool,
}

#[derive(Clone)]
pub(crate) struct ShownLock {
    pub object: Uuid,
    pub aspect: Aspect,
    pub is_alone: bool,
    /// `None` while it is waited for.
    pub acquired: Option<DateTime<Utc>>,
    pub statement: Option<Uuid>,
}

pub(crate) type SharedStanding = Arc<Mutex<Standing>>;

impl Session {
    /// Its id and user are settled only after it is made.
    pub(crate) fn show_standing(&self, statement: Option<Uuid>) {
        let mut standing = self.standing.lock();
        (standing.session, standing.user) = (self.id, self.user.id);
        standing.user_name.clone_from(&self.user.name);
        standing.statement = statement.or(standing.statement);
    }
}

impl Account {
    pub(crate) fn new_standing(&self) -> SharedStanding {
        let (standing, mut all) = (SharedStanding::default(), self.standings.lock());
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&standing));
        standing
    }

    pub(crate) fn all_standings(&self) -> Vec<SharedStanding> {
        self.standings.lock().iter().filter_map(|standing| standing.upgrade()).collect()
    }

    /// Dooms the chosen session's transaction, and cancels its statement. Returns false if there is none that has yet to commit.
    pub(crate) fn abort_transaction(&self, is_chosen: impl Fn(&Standing) -> bool, spared: Uuid) -> bool {
        let doom = |shared: SharedStanding| {
            let mut standing = Some(shared.lock()).filter(|standing| is_chosen(standing))?;
            standing.transaction.as_mut()?.is_aborted = true;
            Some(standing.statement)
        };
        let Some(statement) = self.all_standings().into_iter().find_map(doom) else { return false };
        self.cancel(|running| Some(running.record.id) == statement && running.record.id != spared);
        true
    }

    /// The sessions that hold locks for a transaction which is aborted. Each gives them up in [`Session::heed_abort`].
    pub fn aborted_sessions(&self) -> Vec<i64> {
        let session = |shared: SharedStanding| {
            let standing = shared.lock();
            (standing.transaction?.is_aborted && !standing.locks.is_empty()).then_some(standing.session)
        };
        self.all_standings().into_iter().filter_map(session).collect()
    }
}
