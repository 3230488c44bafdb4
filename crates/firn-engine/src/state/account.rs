//! What the sessions of one process share: the machine, the history, and the statements that are running.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;

use chrono::{DateTime, Utc};
use firn_catalog::{Catalog, History, Login};
use firn_types::fleet::Workforce;
use firn_types::{Error, Host, Limits, Progress, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};
use uuid::Uuid;

use super::activity::Record;
use super::rights::KnownRoles;
use super::runner::Runner;
use super::standing::Standing;

pub struct Account {
    pub(crate) home: PathBuf,
    /// It caps every warehouse.
    pub(crate) machine: Limits,
    /// Opened at its first use.
    history: Mutex<Option<History>>,
    running: Mutex<BTreeMap<Uuid, Running>>,
    pub(super) standings: Mutex<Vec<Weak<Mutex<Standing>>>>,
    /// Told when a statement leaves a warehouse or its queue.
    pub(crate) vacancy: Condvar,
    pub(crate) host: Host,
    /// In a server, the thread that starts tasks and pipes.
    pub(crate) supervisor: OnceLock<Thread>,
    /// In a server that workers may join.
    pub(crate) workforce: OnceLock<Arc<dyn Workforce>>,
    /// The roots that this process has executed.
    executed: Mutex<BTreeSet<Uuid>>,
    /// How many loads have memory set aside.
    pub(crate) loads: Mutex<usize>,
    pub(crate) roles: KnownRoles,
    /// How often each kind of unattended work has succeeded here, and failed.
    work: Mutex<BTreeMap<&'static str, [u64; 2]>>,
    /// Whether this process has queued a notification since it last looked.
    is_notified: AtomicBool,
    /// The objects that statements have written or altered since upkeep last asked, and whether each is due a share of it.
    changes: Mutex<BTreeMap<Uuid, bool>>,
    is_scratch: AtomicBool,
    pub(crate) runner: &'static dyn Runner,
}

pub(crate) struct Running {
    pub record: Record,
    pub progress: Arc<Progress>,
    /// The warehouse that it runs on, or waits for.
    pub warehouse: Option<Uuid>,
    /// Its place in the queue, while it waits.
    pub ticket: Option<u64>,
}

impl Account {
    pub(crate) fn new(host: Host, home: &Path, machine: Limits, runner: &'static dyn Runner) -> Result<Arc<Account>> {
        let absolute = std::path::absolute(home);
        let home = absolute.map_err(|cause| Error::storage(format!("find the home '{}'", home.display()), cause))?;
        let (history, running, vacancy, supervisor, workforce, executed, loads, roles) = Default::default();
        Ok(Arc::new(Account {
            home,
            machine,
            history,
            running,
            vacancy,
            host,
            supervisor,
            workforce,
            executed,
            loads,
            roles,
            standings: Mutex::default(),
            work: Mutex::default(),
            changes: Mutex::default(),
            is_notified: AtomicBool::new(false),
            is_scratch: AtomicBool::new(false),
            runner,
        }))
    }

    /// A new connection to the home's catalog.
    pub(crate) fn catalog(&self) -> Result<Catalog> {
        crate::state::home::open_catalog(&self.home, &self.host, Catalog::open)
    }

    pub fn employ(&self, workforce: Arc<dyn Workforce>) {
        self.workforce.get_or_init(|| workforce);
    }

    /// For `firn check`: no query gives a row, no message is sent, and every location is an empty folder of the home.
    pub(crate) fn make_scratch(&self) {
        self.is_scratch.store(true, Relaxed);
    }

    pub(crate) fn is_scratch(&self) -> bool {
        self.is_scratch.load(Relaxed)
    }

    pub(crate) fn now(&self) -> DateTime<Utc> {
        self.host.now()
    }

    /// Says that the catalog has new work for tasks or pipes.
    pub(crate) fn wake(&self) {
        if let Some(thread) = self.supervisor.get() {
            thread.unpark();
        }
    }

    pub(crate) fn count_work(&self, kind: &'static str, has_succeeded: bool) {
        self.work.lock().entry(kind).or_default()[usize::from(!has_succeeded)] += 1;
    }

    /// The successes and the failures.
    pub fn work_done(&self, kind: &str) -> [u64; 2] {
        self.work.lock().get(kind).copied().unwrap_or_default()
    }

    pub(crate) fn note_notification(&self) {
        self.is_notified.store(true, Relaxed);
    }

    pub(crate) fn take_notified(&self) -> bool {
        self.is_notified.swap(false, Relaxed)
    }

    pub(crate) fn note_change(&self, object: Uuid, is_due: bool) {
        *self.changes.lock().entry(object).or_default() |= is_due;
    }

    pub(crate) fn take_changes(&self) -> BTreeMap<Uuid, bool> {
        std::mem::take(&mut self.changes.lock())
    }

    pub(crate) fn is_loading(&self) -> bool {
        *self.loads.lock() > 0
    }

    pub(crate) fn ask_for_runs_of(&self, root: Uuid) {
        self.executed.lock().insert(root);
        self.wake();
    }

    pub(crate) fn has_asked_for(&self, root: Uuid) -> bool {
        self.executed.lock().contains(&root)
    }

    pub(crate) fn running(&self) -> MutexGuard<'_, BTreeMap<Uuid, Running>> {
        self.running.lock()
    }

    pub(crate) fn with_history<T>(&self, work: impl FnOnce(&History) -> Result<T>) -> Result<T> {
        match &mut *self.history.lock() {
            Some(history) => work(history),
            none => work(none.insert(History::open(&self.home)?)),
        }
    }

    /// Adds to LOGIN_HISTORY.
    pub fn note_login(&self, login: &Login) -> Result<()> {
        self.with_history(|history| history.add_login(login))
    }

    /// Cancels the chosen statements, and counts them.
    pub(crate) fn cancel(&self, is_chosen: impl Fn(&Running) -> bool) -> usize {
        self.running().values().filter(|running| is_chosen(running)).map(|running| running.progress.cancel()).count()
    }

    pub fn is_queued(&self, statement: Uuid) -> bool {
        self.running().get(&statement).is_some_and(|running| running.ticket.is_some())
    }

    /// How many statements run, and how many wait, on each warehouse that has any.
    pub fn load(&self) -> BTreeMap<String, [u64; 2]> {
        let mut load = BTreeMap::<String, [u64; 2]>::new();
        for running in self.running().values().filter(|running| running.warehouse.is_some()) {
            let name = running.record.warehouse.clone().unwrap_or_default();
            load.entry(name).or_default()[usize::from(running.ticket.is_some())] += 1;
        }
        load
    }

    /// The same of one warehouse.
    pub(crate) fn load_of(&self, warehouse: Uuid) -> [u64; 2] {
        let running = self.running();
        let own = running.values().filter(|running| running.warehouse == Some(warehouse));
        [false, true].map(|waits| own.clone().filter(|running| running.ticket.is_some() == waits).count() as u64)
    }
}
