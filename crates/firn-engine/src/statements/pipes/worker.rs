//! A pipe's thread in a server, which queues what arrives and loads what is queued.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use firn_catalog::{Catalog, Object, PipeState};
use firn_types::{Error, Progress, Result};
use parking_lot::Mutex;

use super::arrivals::{Arrivals, QUIET};
use super::loader::Loader;
use super::source::pipe_of;
use crate::state::{Account, Remote};

/// Between the starts of two batches, unless the first was full. What arrives meanwhile shares a commit.
const BATCH_INTERVAL: Duration = Duration::from_millis(250);
/// For files that were put off, and after an error.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const STACK_BYTES: usize = 16 << 20;

/// What the pipes of a server share.
pub(crate) struct Services {
    pub account: Arc<Account>,
    pub remote: Arc<Remote>,
    /// The pipes that follow the queue of each integration.
    pub queues: Mutex<HashMap<String, Vec<Sender<Signal>>>>,
}

pub(crate) enum Signal {
    /// A queue has told of the object with this URL.
    Arrived(String),
    QueueWorks(bool),
    Event(notify::Result<notify::Event>),
    Wake,
}

/// Dropping it tells the thread to stop.
pub(crate) struct Worker {
    signals: Sender<Signal>,
    progress: Arc<Progress>,
    thread: Option<JoinHandle<()>>,
    /// The pipe's full name when it began. Its session is in that schema.
    pub name: String,
}

impl Worker {
    pub fn start(services: &Arc<Services>, object: Object, name: String) -> Result<Worker> {
        let ((signals, received), progress) = (channel(), Arc::<Progress>::default());
        let (services, catalog) = (services.clone(), services.account.catalog()?);
        let (loader, arrivals, next_batch) = (None, None, Instant::now());
        if let Some(integration) = pipe_of(&object).queue.filter(|_| pipe_of(&object).auto_ingests) {
            super::events::subscribe(&services, integration, signals.clone())?;
        }
        let (own_name, own_signals, own_progress) = (name.clone(), signals.clone(), progress.clone());
        let state = Running {
            services,
            catalog,
            object,
            name: own_name,
            signals: own_signals,
            progress: own_progress,
            loader,
            arrivals,
            next_batch,
        };
        Ok(Worker { signals, progress, thread: Some(spawn(move || state.run(&received))?), name })
    }

    pub fn wake(&self) {
        let _ = self.signals.send(Signal::Wake);
    }

    pub fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// The thread, which has been told to stop.
    pub fn stop(mut self) -> Option<JoinHandle<()>> {
        self.thread.take()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.progress.cancel();
        self.wake();
    }
}

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = std::thread::Builder::new().name("firn-pipe".into()).stack_size(STACK_BYTES);
    thread.spawn(work).map_err(|cause| Error::storage("start a thread", cause))
}

struct Running {
    services: Arc<Services>,
    catalog: Catalog,
    object: Object,
    name: String,
    signals: Sender<Signal>,
    progress: Arc<Progress>,
    loader: Option<Loader>,
    arrivals: Option<Arrivals>,
    next_batch: Instant,
}

impl Running {
    fn run(mut self, signals: &Receiver<Signal>) {
        let _cancellation = firn_store::Cancellation::enter(&self.progress);
        let mut due = Instant::now();
        while self.progress.check_cancelled().is_ok() {
            let first = signals.recv_timeout(due.saturating_duration_since(Instant::now()));
            for signal in first.into_iter().chain(signals.try_iter()) {
                let mut delay = Duration::ZERO;
                match (signal, &mut self.arrivals) {
                    (Signal::Event(event), Some(arrivals)) => {
                        arrivals.note(event);
                        delay = QUIET;
                    }
                    (Signal::Arrived(url), Some(arrivals)) => arrivals.note_object(&url),
                    (Signal::QueueWorks(works), Some(arrivals)) => arrivals.count_on_queue(works),
                    _ => {}
                }
                due = due.min(Instant::now() + delay);
            }
            due = due.max(self.next_batch);
            if Instant::now() >= due {
                let turn = self.turn();
                due = self.report(turn);
            }
        }
    }

    /// It gives the time of the next turn.
    fn turn(&mut self) -> Result<Instant> {
        let (Services { account, remote, .. }, began) = (&*self.services, Instant::now());
        let loader = match &mut self.loader {
            Some(loader) => loader,
            none => none.insert(Loader::new(account, Some(remote.clone()), self.object.clone())?),
        };
        loader.follow_owner()?;
        let source = loader.source()?;
        let mut found = Ok(());
        if pipe_of(&self.object).auto_ingests {
            self.arrivals.take_if(|arrivals| arrivals.source.stage != source.stage);
            let arrivals = self.arrivals.get_or_insert_with(|| Arrivals::new(source, self.signals.clone()));
            found = arrivals.take(loader, &self.progress).and_then(|names| match names.is_empty() {
                true => Ok(()),
                false => self.catalog.write(|catalog| catalog.enqueue(self.object.id, &names, false)),
            });
        }
        // What was taken and not queued is found again by a fresh listing.
        found.inspect_err(|_| self.arrivals = None)?;
        let batch = loader.load_next(&self.progress)?;
        if batch.taken > 0 {
            let failed = batch.reports.iter().filter(|report| report.status == "LOAD_FAILED").count();
            let rows: u64 = batch.reports.iter().map(|report| report.rows_loaded).sum();
            let (files, error) = (batch.reports.len(), batch.error.as_ref().map(|error| error.code().number));
            tracing::info!(event = "pipe_batch", pipe = self.name, files, failed, rows, error);
            self.next_batch = if batch.has_more && batch.error.is_none() { began } else { began + BATCH_INTERVAL };
        }
        self.progress.take_warnings();
        let due = self.arrivals.iter().map(Arrivals::next_due).chain(batch.has_more.then_some(began));
        Ok(due.fold(began + RETRY_INTERVAL, Instant::min))
    }

    /// Keeps the pipe's status in step with how its turn went, and gives the time of the next.
    fn report(&mut self, turn: Result<Instant>) -> Instant {
        let (id, error) = (self.object.id, turn.as_ref().err().map(Error::with_its_hint));
        let is_stale = |state: &PipeState| {
            if error.is_some() { !state.is_stalled || state.error != error } else { state.is_stalled }
        };
        if let Some(state) =
            self.catalog.pipe_state(id).ok().filter(|state| is_stale(state) && self.progress.check_cancelled().is_ok())
        {
            tracing::info!(event = "pipe_state", pipe = self.name, error);
            let told =
                error.as_ref().filter(|_| !state.is_stalled).map(|error| serde_json::json!({ "firstError": error }));
            let state = PipeState { is_stalled: error.is_some(), error, ..state };
            // The log has it, and the next turn tries again.
            let _ = self.catalog.write(|catalog| {
                told.map_or(Ok(()), |fault| super::loader::tell(&self.services.account, catalog, id, vec![fault]))?;
                catalog.set_pipe_state(id, &state)
            });
        }
        turn.unwrap_or_else(|_| {
            self.next_batch = Instant::now() + RETRY_INTERVAL;
            self.next_batch
        })
    }
}
