//! Starts each dynamic table's refresh when half of its lag has passed. Any number of servers may do so for one home.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;

use chrono::{DateTime, TimeDelta, Utc};
use firn_catalog::{Catalog, Object, RefreshTrigger};
use firn_types::{Error, Progress, Result};
use uuid::Uuid;

use super::Graph;
use crate::objects::dynamic::{self, Settings};
use crate::objects::placement;
use crate::state::{Account, Remote};
use crate::statements::tasks;

/// Each has a thread. Their statements still queue for their warehouses.
const MOST_AT_ONCE: usize = 32;
/// After each failure in a row the pause doubles, up to this many seconds.
const LONGEST_PAUSE: i64 = 300;

/// Dropping it cancels its refreshes, and waits for them.
pub struct Refresher {
    account: Arc<Account>,
    remote: Option<Arc<Remote>>,
    catalog: Catalog,
    progress: Arc<Progress>,
    /// Those that have a lag of their own, as of the catalog's `revision`.
    tables: Vec<(Object, TimeDelta)>,
    revision: Option<i64>,
    /// When each was last begun, or found fresh.
    begun: HashMap<Uuid, DateTime<Utc>>,
    threads: HashMap<Uuid, JoinHandle<Result<()>>>,
}

impl Refresher {
    pub fn new(account: &Arc<Account>, remote: Option<Arc<Remote>>) -> Result<Refresher> {
        let (progress, tables, revision, begun, threads) = Default::default();
        Ok(Refresher {
            account: account.clone(),
            remote,
            catalog: account.catalog()?,
            progress,
            tables,
            revision,
            begun,
            threads,
        })
    }

    /// Starts what is due by the account's clock.
    pub fn tick(&mut self) -> Result<()> {
        let ended = self.threads.extract_if(|_, thread| thread.is_finished());
        let join = |thread: JoinHandle<_>| thread.join().unwrap_or_else(|_| Err(Error::internal("a refresh panicked")));
        let outcome = ended.map(|(_, thread)| join(thread)).fold(Ok(()), Result::and);
        self.follow_catalog()?;
        let now = self.account.now();
        self.tables.sort_by_key(|(object, _)| self.begun.get(&object.id).copied());
        for (object, lag) in &self.tables {
            let is_within = |time: DateTime<Utc>, pause: TimeDelta| (now - time).abs() < pause;
            let begun = self.begun.get(&object.id).copied();
            if self.threads.len() == MOST_AT_ONCE
                || self.threads.contains_key(&object.id)
                || begun.is_some_and(|time| is_within(time, *lag / 2))
            {
                continue;
            }
            let state = self.catalog.refresh_state(object.id)?;
            let pause = TimeDelta::seconds(LONGEST_PAUSE.min((1 << state.failures.min(16)) / 2));
            if let Some(fresh) = state.data_time.filter(|time| is_within(*time, *lag / 2)) {
                self.begun.insert(object.id, fresh);
            } else if !begun.is_some_and(|time| is_within(time, pause)) {
                let (account, remote, root) = (self.account.clone(), self.remote.clone(), object.clone());
                let progress = Progress::inside(&self.progress);
                let work = move || {
                    let (account, progress, trigger) = (&account, &progress, RefreshTrigger::Scheduled);
                    let graph =
                        Graph { account, remote, progress, trigger, may_operate: &|_| false, members: Vec::new() };
                    graph.refresh(&root).map(drop)
                };
                let thread = tasks::thread().spawn(work).map_err(|cause| Error::storage("start a thread", cause))?;
                self.threads.insert(object.id, thread);
                self.begun.insert(object.id, now);
            }
        }
        outcome
    }

    fn follow_catalog(&mut self) -> Result<()> {
        let revision = Some(self.catalog.revision()?);
        if revision == self.revision {
            return Ok(());
        }
        self.tables.clear();
        for object in self.catalog.dynamic_tables()? {
            let active = dynamic::of(&object).filter(|own| own.suspended_on.is_none());
            let lag = active.and_then(|own| Settings::of(own).ok()?.lag);
            // A copy of a home leaves alone what the original refreshes.
            let is_own = !placement::is_outside(&object)
                || self.catalog.ownership(&object)? != firn_catalog::Ownership::Borrowed;
            self.tables.extend(lag.filter(|_| is_own).map(|lag| (object, lag)));
        }
        self.revision = revision;
        Ok(())
    }
}

impl Drop for Refresher {
    fn drop(&mut self) {
        self.progress.cancel();
        self.threads.drain().for_each(|(_, thread)| drop(thread.join()));
    }
}
