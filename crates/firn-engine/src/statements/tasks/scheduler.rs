//! Claims the runs that are due, and those that a dead process left, and gives each a thread.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;

use chrono::{DateTime, TimeDelta, Utc};
use firn_catalog::{Catalog, GraphRun, Origin, State, Transaction};
use firn_types::{Error, Progress, Result};
use uuid::Uuid;

use super::graph::Node;
use super::settings::{Overlap, Settings};
use super::{body, plan_next, run};
use crate::state::presence::Presence;
use crate::state::{Account, Remote};

/// How often the streams of a triggered task are looked at.
const TRIGGER_CHECK: TimeDelta = TimeDelta::seconds(2);
/// How often the planned runs are checked against the clock.
const PLAN_CHECK: TimeDelta = TimeDelta::seconds(5);
/// A clock that is set back by no more than this makes no run happen twice.
const CLOCK_SLACK: TimeDelta = TimeDelta::seconds(10);

/// What a process's runs share.
pub(super) struct SchedulerState {
    pub account: Arc<Account>,
    pub remote: Option<Arc<Remote>>,
    pub presence: Presence,
    /// Cancelling it stops every task.
    pub progress: Arc<Progress>,
}

/// Dropping it stops its tasks, and waits for them.
pub struct Scheduler {
    shared: Arc<SchedulerState>,
    catalog: Catalog,
    threads: HashMap<Uuid, JoinHandle<Result<()>>>,
    /// When each waiting trigger was last looked at.
    checked: HashMap<Uuid, DateTime<Utc>>,
    plans_checked: Option<DateTime<Utc>>,
}

impl Scheduler {
    /// Takes any run in the home.
    pub fn for_server(account: &Arc<Account>, remote: Option<Arc<Remote>>) -> Result<Scheduler> {
        Scheduler::new(account, remote, true, Arc::default())
    }

    /// Takes only the runs that were asked for, of the graphs that this process has executed.
    pub(super) fn for_statement(account: &Arc<Account>, progress: &Arc<Progress>) -> Result<Scheduler> {
        Scheduler::new(account, None, false, Progress::inside(progress))
    }

    fn new(
        account: &Arc<Account>,
        remote: Option<Arc<Remote>>,
        is_server: bool,
        progress: Arc<Progress>,
    ) -> Result<Scheduler> {
        let catalog = account.catalog()?;
        let shared = SchedulerState {
            account: account.clone(),
            remote,
            presence: Presence::announce(account, is_server)?,
            progress,
        };
        Ok(Scheduler {
            shared: Arc::new(shared),
            catalog,
            threads: HashMap::new(),
            checked: HashMap::new(),
            plans_checked: None,
        })
    }

    /// Starts what is due by the account's clock, and says whether any of its runs is under way.
    pub fn tick(&mut self) -> Result<bool> {
        let ended: Vec<_> = self.threads.extract_if(|_, thread| thread.is_finished()).collect();
        let join =
            |(_, thread): (_, JoinHandle<_>)| thread.join().unwrap_or_else(|_| Err(Error::internal("a run panicked")));
        let mut outcome = ended.into_iter().map(join).fold(Ok(()), Result::and);
        let now = self.shared.account.now();
        if self.shared.presence.is_server && self.plans_checked.is_none_or(|time| (now - time).abs() >= PLAN_CHECK) {
            self.plans_checked = Some(now);
            for run in self.catalog.waiting_runs(DateTime::<Utc>::MAX_UTC)? {
                outcome = outcome.and(self.check_plan(&run, now));
            }
        }
        let runs = [self.catalog.executing_runs()?, self.catalog.due_runs(now)?].concat();
        self.checked.retain(|_, time| (now - *time).abs() < TRIGGER_CHECK);
        for run in runs {
            // One graph's trouble holds up no other.
            outcome = outcome.and(self.consider(run, now));
        }
        outcome.map(|()| !self.threads.is_empty())
    }

    /// Plans a run again if it lies further ahead than its task ever waits: a clock was wrong when it was planned.
    fn check_plan(&self, run: &GraphRun, now: DateTime<Utc>) -> Result<()> {
        let later = now + CLOCK_SLACK;
        if run.scheduled <= later || !matches!(run.origin, Origin::Schedule | Origin::Trigger) {
            return Ok(());
        }
        let Some(root) = self.catalog.get(run.root)?.map(Node::of) else { return Ok(()) };
        if Settings::of(&root.task)?.next_run(Some(later), later).is_none_or(|(_, latest)| run.scheduled <= latest) {
            return Ok(());
        }
        self.catalog.write(|catalog| {
            // A task changes only while it is suspended, which removes its planned run.
            if catalog.graph_run(run.id)?.as_ref() != Some(run) {
                return Ok(());
            }
            catalog.remove_graph_run(run.id)?;
            plan_next(catalog, &root, None, now)
        })
    }

    fn consider(&mut self, run: GraphRun, now: DateTime<Utc>) -> Result<()> {
        let (shared, id) = (self.shared.clone(), run.id);
        let is_by_itself = run.state == State::Scheduled && matches!(run.origin, Origin::Schedule | Origin::Trigger);
        let is_wanted = shared.presence.is_server || (!is_by_itself && shared.account.has_asked_for(run.root));
        if !is_wanted || self.threads.contains_key(&id) || self.checked.contains_key(&id) || !shared.may_take(&run) {
            return Ok(());
        }
        let claimed = if is_by_itself && run.origin == Origin::Trigger {
            self.checked.insert(id, now);
            None
        } else {
            let Some(claimed) = self.catalog.write(|catalog| shared.claim(catalog, id))? else { return Ok(()) };
            Some(claimed)
        };
        let work = move || {
            let catalog = shared.account.catalog()?;
            let claimed = match claimed {
                None if body::is_triggered(&shared, &catalog, &run)? => {
                    catalog.write(|catalog| shared.claim(catalog, id))?
                }
                claimed => claimed,
            };
            claimed.map_or(Ok(()), |claimed| run::graph(&shared, &catalog, claimed).inspect(|()| shared.account.wake()))
        };
        let thread = body::thread().spawn(work).map_err(|cause| Error::storage("start a thread", cause))?;
        self.threads.insert(id, thread);
        Ok(())
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.threads.values().any(|thread| !thread.is_finished())
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.shared.progress.cancel();
        self.threads.drain().for_each(|(_, thread)| drop(thread.join()));
    }
}

impl SchedulerState {
    /// A run of this process's own has no thread here, so that has failed.
    fn may_take(&self, run: &GraphRun) -> bool {
        run.runner.is_none_or(|runner| runner == self.presence.id || !self.account.is_alive(runner))
    }

    /// Makes the run this process's own, unless another has it or the overlap rule says no.
    fn claim(&self, catalog: &Transaction, id: Uuid) -> Result<Option<GraphRun>> {
        let is_open = |run: &GraphRun| matches!(run.state, State::Scheduled | State::Executing) && self.may_take(run);
        let Some(mut run) = catalog.graph_run(id)?.filter(is_open) else { return Ok(None) };
        if run.state == State::Scheduled {
            let Some(root) = catalog.get(run.root)?.map(Node::of) else { return Ok(None) };
            let (overlap, now) = (Settings::of(&root.task)?.overlap, self.account.now());
            // A retry that waits is still the earlier run.
            let is_in_the_way = |other: &GraphRun| {
                let is_going = other.state == State::Executing || (other.attempt > 1 && run.attempt == 1);
                is_going && (overlap == Overlap::None || (overlap == Overlap::Children && !other.is_root_done))
            };
            let is_blocked = catalog.open_runs(run.root)?.iter().any(is_in_the_way);
            if run.origin == Origin::Schedule || (run.origin == Origin::Trigger && !is_blocked) {
                catalog.remove_graph_run(id)?;
                plan_next(catalog, &root, Some(run.scheduled), now)?;
            }
            if is_blocked {
                return Ok(None);
            }
            if run.origin == Origin::Trigger {
                run.scheduled = now;
            }
        }
        (run.state, run.runner) = (State::Executing, Some(self.presence.id));
        catalog.put_graph_run(&run).map(|()| Some(run))
    }
}
