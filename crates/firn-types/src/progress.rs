//! What a running statement shares with whoever started it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crate::fleet::Fleet;
use crate::{Code, Error, ErrorKind, Phase, Profile, Result, timed};

/// A loop in a procedure could raise any number.
const MOST_WARNINGS: usize = 1000;

/// The share of the machine that a statement may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub threads: usize,
    pub memory: u64,
}

impl Limits {
    pub fn for_one_thread(self) -> Limits {
        Limits { threads: 1, memory: self.memory / self.threads.max(1) as u64 }
    }
}

/// One statement's counters, warnings and stop switch. Any thread may use it.
#[derive(Debug, Default)]
pub struct Progress {
    /// Stored bytes of the source files; 0 while unknown.
    pub bytes_total: AtomicU64,
    pub bytes_done: AtomicU64,
    pub rows_done: AtomicU64,
    cancelled: AtomicBool,
    warnings: Mutex<Vec<String>>,
    /// When it began, and how long it may take.
    deadline: OnceLock<(Instant, Duration)>,
    profile: Mutex<Profile>,
    outer: Option<Arc<Progress>>,
    fleet: Mutex<Option<Arc<dyn Fleet>>>,
}

impl Progress {
    /// For a statement that another runs. It stops when that one does, and gives it its warnings.
    pub fn inside(outer: &Arc<Progress>) -> Arc<Progress> {
        Arc::new(Progress { outer: Some(outer.clone()), ..Progress::default() })
    }

    /// The three counters, to be put back after a step that should not show in them.
    pub fn counts(&self) -> [u64; 3] {
        [&self.bytes_total, &self.bytes_done, &self.rows_done].map(|counter| counter.load(Relaxed))
    }

    pub fn restore(&self, counts: [u64; 3]) {
        let counters = [&self.bytes_total, &self.bytes_done, &self.rows_done];
        counters.into_iter().zip(counts).for_each(|(counter, count)| counter.store(count, Relaxed));
    }

    pub fn use_fleet(&self, fleet: Option<Arc<dyn Fleet>>) {
        *self.fleet.lock().unwrap_or_else(PoisonError::into_inner) = fleet;
    }

    /// The statement's workers, if it has any and a job with this much input is worth their while.
    pub fn fleet(&self, input_bytes: u64) -> Option<Arc<dyn Fleet>> {
        let fleet = self.fleet.lock().unwrap_or_else(PoisonError::into_inner).clone();
        fleet.filter(|fleet| input_bytes >= fleet.least_bytes() && fleet.threads() > 0)
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    pub fn limit_time(&self, limit: Duration) {
        self.deadline.get_or_init(|| (Instant::now(), limit));
    }

    /// Fails once the statement is cancelled or out of time. Long loops call it, and so does every commit, first.
    pub fn check_cancelled(&self) -> Result<()> {
        match self.deadline.get() {
            _ if self.cancelled.load(Relaxed) => Err(Error::cancelled()),
            Some((began, limit)) if began.elapsed() >= *limit => {
                let seconds = limit.as_secs_f64();
                let message = format!(
                    "Statement reached its statement or warehouse timeout of {seconds} second(s) and was canceled."
                );
                Err(Error::new(ErrorKind::Cancelled, Code::TIMED_OUT, message))
            }
            _ => self.outer.as_ref().map_or(Ok(()), |outer| outer.check_cancelled()),
        }
    }

    pub fn profile(&self) -> MutexGuard<'_, Profile> {
        self.profile.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn in_phase<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let mut took = Duration::ZERO;
        let outcome = timed(&mut took, work);
        self.profile().phases[phase as usize] += took;
        outcome
    }

    /// Keeps a warning for the user, once however often it is raised.
    pub fn warn(&self, warning: impl Into<String>) {
        let warning = warning.into();
        if let Some(outer) = &self.outer {
            return outer.warn(warning);
        }
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if warnings.len() < MOST_WARNINGS && !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
