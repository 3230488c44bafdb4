//! A server's background work: it fires tasks and refreshes, sends notifications, looks after tables, and keeps a worker for each pipe.
//! Any number of servers may share a home.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use firn_catalog::{Catalog, Kind};
use firn_types::{Error, Progress, Result};
use uuid::Uuid;

use crate::state::{Account, Remote};
use crate::statements::notifications::courier;
use crate::statements::pipes::{Services, Worker};
use crate::statements::refresh::Refresher;
use crate::statements::tasks::Scheduler;
use crate::statements::upkeep::Keeper;

/// How soon a server notices what another process has asked for. Its own sessions wake it.
const TICK: Duration = Duration::from_millis(100);
/// How long running tasks may go on once the server stops.
const GRACE: Duration = Duration::from_secs(5);

/// Dropping it ends the work, and waits for that.
pub struct Automation {
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Automation {
    pub fn start(account: &Arc<Account>, remote: &Arc<Remote>) -> Result<Automation> {
        let supervisor = Supervisor {
            catalog: account.catalog()?,
            scheduler: Scheduler::for_server(account, Some(remote.clone()))?,
            services: Arc::new(Services {
                account: account.clone(),
                remote: remote.clone(),
                queues: Default::default(),
            }),
            keeper: Keeper::start(account, remote)?,
            refresher: Refresher::new(account, Some(remote.clone()))?,
            courier: None,
            workers: HashMap::new(),
            revision: None,
        };
        let is_stopping = Arc::<AtomicBool>::default();
        let flag = is_stopping.clone();
        let thread = std::thread::Builder::new().name("firn-automation".into()).spawn(move || supervisor.run(&flag));
        let thread = thread.map_err(|cause| Error::storage("start a thread", cause))?;
        let _ = account.supervisor.set(thread.thread().clone());
        Ok(Automation { is_stopping, thread: Some(thread) })
    }
}

impl Drop for Automation {
    fn drop(&mut self) {
        self.is_stopping.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

/// The thread that sends notifications, and what cancels it.
type Courier = (JoinHandle<Result<Vec<String>>>, Arc<Progress>);

struct Supervisor {
    services: Arc<Services>,
    catalog: Catalog,
    scheduler: Scheduler,
    refresher: Refresher,
    keeper: Keeper,
    /// While notifications are being sent, since a destination may be slow.
    courier: Option<Courier>,
    workers: HashMap<Uuid, Worker>,
    /// The catalog's, when the workers were last told of it.
    revision: Option<i64>,
}

impl Supervisor {
    fn run(mut self, is_stopping: &AtomicBool) {
        let mut last_error = None;
        while !is_stopping.load(Relaxed) {
            let error = self
                .scheduler
                .tick()
                .and(self.refresher.tick())
                .and(self.tend_pipes())
                .and(self.tend_notifications())
                .err();
            if let Some(new) = error.as_ref().filter(|_| error != last_error) {
                tracing::warn!(event = "automation_failed", message = new.message());
            }
            last_error = error;
            self.keeper.tick();
            std::thread::park_timeout(TICK);
        }
        let (threads, began): (Vec<_>, _) =
            (self.workers.into_values().filter_map(Worker::stop).collect(), Instant::now());
        while self.scheduler.is_busy() && began.elapsed() < GRACE {
            std::thread::park_timeout(TICK);
        }
        drop((self.scheduler, self.refresher, self.keeper));
        if let Some((thread, progress)) = self.courier {
            progress.cancel();
            let _ = thread.join();
        }
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }

    fn tend_notifications(&mut self) -> Result<()> {
        if let Some((ended, _)) = self.courier.take_if(|(thread, _)| thread.is_finished()) {
            ended.join().unwrap_or_else(|_| Err(Error::internal("sending a notification panicked")))?;
        }
        if self.courier.is_some() || self.catalog.due_notification(self.services.account.now())?.is_none() {
            return Ok(());
        }
        let (services, progress) = (self.services.clone(), Arc::<Progress>::default());
        let own = progress.clone();
        let work =
            move || courier::deliver(&services.account, &services.account.catalog()?, Some(&services.remote), &own);
        let thread = std::thread::Builder::new().name("firn-courier".into()).spawn(work);
        self.courier = Some((thread.map_err(|cause| Error::storage("start a thread", cause))?, progress));
        Ok(())
    }

    fn tend_pipes(&mut self) -> Result<()> {
        let revision = Some(self.catalog.revision()?);
        if revision == self.revision && !self.workers.values().any(Worker::has_ended) {
            return Ok(());
        }
        let mut earlier = std::mem::take(&mut self.workers);
        for pipe in self.catalog.everywhere(Kind::Pipe)? {
            let (id, name) = (pipe.id, crate::state::names::qualified(&self.catalog, pipe.parent, &pipe.name)?);
            let known = earlier.remove(&id).filter(|worker| worker.name == name && !worker.has_ended());
            let worker = known.map_or_else(|| Worker::start(&self.services, pipe, name), Ok)?;
            worker.wake();
            self.workers.insert(id, worker);
        }
        self.revision = revision;
        Ok(())
    }
}
