//! A server's upkeep: a thread for each lane, which visits every table, and the busy ones more often.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use firn_catalog::{Catalog, Kind};
use firn_types::{Error, Progress, Result};
use uuid::Uuid;

use super::{Crew, Lane, has_yielded};
use crate::state::{Account, Remote};
use crate::statements::tasks;

/// A table is visited again after a quarter of the time for which it has been still, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// For a table that an outside catalog follows, and for finding the tables that other processes have made or dropped.
const WATCHFUL_PAUSE: Duration = Duration::from_secs(30);
/// While statements run, a lane rests this many times as long as it has worked, up to [`LONGEST_REST`].
const REST_FACTOR: u32 = 9;
const LONGEST_REST: Duration = Duration::from_secs(10);

/// Dropping it cancels its work, and waits for that.
pub(crate) struct Keeper {
    crew: Crew,
    lanes: Vec<(Sender<Uuid>, JoinHandle<()>)>,
}

impl Keeper {
    pub fn start(account: &Arc<Account>, remote: &Arc<Remote>) -> Result<Keeper> {
        let crew =
            Crew { account: account.clone(), remote: Some(remote.clone()), progress: Arc::<Progress>::default() };
        let start = |lane| {
            let (sender, changes) = channel();
            let (crew, catalog) = (crew.clone(), account.catalog()?);
            let rounds = Rounds {
                crew,
                catalog,
                lane,
                tables: HashMap::new(),
                has_lost_tables: true,
                next_survey: Instant::now() + SHORTEST_PAUSE,
            };
            let thread = tasks::thread().name("firn-upkeep".into()).spawn(move || rounds.run(&changes));
            Ok((sender, thread.map_err(|cause| Error::storage("start a thread", cause))?))
        };
        let lanes = [Lane::Joining, Lane::Slow, Lane::Publishing].into_iter().map(start).collect::<Result<_>>()?;
        Ok(Keeper { crew, lanes })
    }

    /// Tells the lanes what this process's statements have touched.
    pub fn tick(&self) {
        for id in self.crew.account.take_changes().into_keys() {
            self.lanes.iter().for_each(|(lane, _)| lane.send(id).unwrap_or_default());
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.crew.progress.cancel();
        for (sender, thread) in self.lanes.drain(..) {
            drop(sender);
            let _ = thread.join();
        }
    }
}

struct Watch {
    next: Instant,
    /// No change brings the next visit before this.
    earliest: Instant,
    /// When a statement last touched it, which may commit later.
    touched: Option<Instant>,
    failures: u32,
}

impl Watch {
    fn new() -> Watch {
        Watch { next: Instant::now(), earliest: Instant::now(), touched: None, failures: 0 }
    }
}

struct Rounds {
    crew: Crew,
    catalog: Catalog,
    lane: Lane,
    tables: HashMap<Uuid, Watch>,
    next_survey: Instant,
    /// Whether a table may have been dropped since the last survey.
    has_lost_tables: bool,
}

impl Rounds {
    fn run(mut self, changes: &Receiver<Uuid>) {
        let _cancellation = firn_store::Cancellation::enter(&self.crew.progress);
        let mut rested = Instant::now();
        while self.crew.progress.check_cancelled().is_ok() {
            let first = self.tables.iter().map(|(id, watch)| (watch.next, *id)).min();
            let due = first.map_or(self.next_survey, |(time, _)| time.min(self.next_survey)).max(rested);
            match changes.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(id) => [id].into_iter().chain(changes.try_iter()).for_each(|id| self.note(id)),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
            }
            let began = Instant::now();
            let outcome = match first {
                _ if began < due => continue,
                Some((time, id)) if time < self.next_survey => self.visit(id),
                _ => self.survey(),
            };
            if let (Err(error), Ok(())) = (outcome, self.crew.progress.check_cancelled()) {
                tracing::warn!(event = "upkeep_failed", code = error.code().number);
            }
            let is_busy = !self.crew.account.running().is_empty() || self.crew.account.is_loading();
            let yields = is_busy && self.lane != Lane::Publishing;
            rested = Instant::now() + (began.elapsed() * REST_FACTOR * u32::from(yields)).min(LONGEST_REST);
        }
    }

    /// A change of anything but a table may be one of settings or names, for any.
    fn note(&mut self, id: Uuid) {
        let soon = Instant::now() + SHORTEST_PAUSE / 4;
        let stir =
            |watch: &mut Watch| (watch.next, watch.touched) = (watch.next.min(soon).max(watch.earliest), Some(soon));
        match self.catalog.get_even_if_dropped(id).ok().flatten().map(|object| object.kind()) {
            Some(Kind::Table) => stir(self.tables.entry(id).or_insert_with(Watch::new)),
            _ => {
                self.tables.values_mut().for_each(|watch| watch.next = watch.next.min(soon));
                self.next_survey = self.next_survey.min(soon);
            }
        }
    }

    fn survey(&mut self) -> Result<()> {
        self.next_survey = Instant::now() + WATCHFUL_PAUSE;
        for object in self.catalog.lasting_tables()? {
            self.tables.entry(object.id).or_insert_with(Watch::new);
        }
        match self.lane {
            Lane::Joining if std::mem::take(&mut self.has_lost_tables) => self.crew.note_drops(),
            Lane::Slow if !self.catalog.expired()?.is_empty() => self.crew.purge(),
            Lane::Publishing if self.catalog.publishes()? => self.crew.withdraw(),
            _ => Ok(()),
        }
    }

    fn visit(&mut self, id: Uuid) -> Result<()> {
        let began = Instant::now();
        let found = self.catalog.get(id);
        if let Ok(None) = found {
            self.tables.remove(&id);
            self.has_lost_tables = true;
            self.next_survey = self.next_survey.min(began + SHORTEST_PAUSE);
            return Ok(());
        }
        let mut longest = LONGEST_PAUSE;
        let outcome = found.and_then(|object| {
            let Some(mut visit) = object.map_or(Ok(None), |object| self.crew.visit(object))? else { return Ok(None) };
            longest = match self.lane {
                Lane::Publishing if visit.settings.find(crate::state::settings::SYNC).is_some() => WATCHFUL_PAUSE,
                Lane::Slow => visit.policy_pause().map_or(longest, |pause| pause.clamp(SHORTEST_PAUSE, longest)),
                _ => longest,
            };
            visit.work(self.lane)
        });
        let watch = self.tables.entry(id).or_insert_with(Watch::new);
        let changed = outcome.as_ref().ok().copied().flatten().map(|time| (self.crew.account.now() - time).abs());
        let still =
            changed.and_then(|time| time.to_std().ok()).into_iter().chain(watch.touched.map(|time| time.elapsed()));
        watch.failures = if outcome.is_err() { watch.failures + 1 } else { 0 };
        let least = match self.lane {
            _ if watch.failures > 0 => (SHORTEST_PAUSE * (1 << watch.failures.min(10))).min(longest),
            Lane::Publishing => Duration::ZERO,
            _ => (began.elapsed() * REST_FACTOR).clamp(SHORTEST_PAUSE, LONGEST_REST),
        };
        let pause = still.min().map_or(longest, |still| (still / 4).clamp(SHORTEST_PAUSE, longest));
        watch.earliest = Instant::now() + least;
        watch.next = if watch.failures > 0 { watch.earliest } else { watch.earliest.max(Instant::now() + pause) };
        outcome.map(drop).or_else(|error| if has_yielded(&error) { Ok(()) } else { Err(error) })
    }
}
