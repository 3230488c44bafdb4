//! Upkeep: what is done to tables with no command. It is the code of OPTIMIZE and VACUUM, run when that pays.
//!
//! - `plan` chooses the files to join or pack, and `files` does that and expires old versions.
//! - `lifecycle` runs storage lifecycle policies, and `publish` keeps outside catalogs up to date.
//! - A server's `keeper` visits every table. Without a server, a statement does a share for the tables that it wrote.
//! - `history` shows each job, and `sizes` how large each table has been.

mod files;
pub(crate) mod history;
mod keeper;
mod lifecycle;
mod plan;
mod publish;
pub(crate) mod sizes;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use firn_catalog::{Chore, Job, Kind, Object, ROOT, Storage};
use firn_table::Snapshot;
use firn_types::{Code, Error, Progress, Result};
use uuid::Uuid;

pub(crate) use self::keeper::Keeper;
use crate::objects::{placement, table};
use crate::state::bound::Access;
use crate::state::execution::Execution;
use crate::state::runner::Invocation;
use crate::state::settings::{self, Settings};
use crate::state::{Account, Remote, Session, User};

/// Kinds of work that must not wait for each other.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lane {
    Joining,
    /// Policies, packing and expiry.
    Slow,
    Publishing,
}

/// For whom upkeep runs.
#[derive(Clone)]
struct Crew {
    account: Arc<Account>,
    remote: Option<Arc<Remote>>,
    progress: Arc<Progress>,
}

/// One look at one table, with the rights of its owner.
struct Visit<'a> {
    crew: &'a Crew,
    session: Session,
    object: Object,
    settings: Settings,
}

impl Crew {
    /// `None` unless the table is one that this home writes.
    fn visit(&self, object: Object) -> Result<Option<Visit<'_>>> {
        let is_own =
            matches!(table::storage(&object), Storage::Home { .. } | Storage::Volume { .. } | Storage::Located { .. });
        if !is_own || object.kind() != Kind::Table || object.temporary {
            return Ok(None);
        }
        let mut session = Session::on_behalf(&self.account, self.remote.clone(), &object, Uuid::nil())?;
        (session.is_serverless, session.limits) = (true, self.account.machine.for_one_thread());
        let settings = Settings::of(&session.catalog, &object)?;
        let is_writable = placement::check_writable(&session, &object).is_ok();
        Ok(is_writable.then_some(Visit { crew: self, session, object, settings }))
    }

    /// For the work that belongs to no table that has a name.
    fn session(&self) -> Result<Session> {
        Session::start(&self.account, User::admin(), self.remote.clone())
    }

    /// Puts `work` in the history if it fails, or says that it did something.
    fn job(
        &self,
        (table, name): (Uuid, String),
        chore: Chore,
        work: impl FnOnce(&mut Job) -> Result<bool>,
    ) -> Result<bool> {
        let (started, (rows, files, bytes, error)) = (self.account.now(), Default::default());
        let mut job = Job { table, name, chore, started, ended: started, rows, files, bytes, error };
        let outcome = work(&mut job).map_err(Error::unplaced);
        self.progress.check_cancelled()?;
        if outcome.as_ref().map_or_else(|error| !has_yielded(error), |is_done| *is_done) {
            (job.ended, job.error) = (self.account.now(), outcome.as_ref().err().map(Error::with_its_hint));
            let (chore, error) = (history::chore_name(chore), outcome.as_ref().err().map(|own| own.code().number));
            tracing::info!(event = "upkeep", table = job.name, chore, rows = job.rows, error);
            self.account.count_work("upkeep", outcome.is_ok());
            if let Err(error) = self.account.with_history(|history| history.add_job(&job)) {
                tracing::warn!(event = "history_failed", message = error.message());
            }
        }
        outcome
    }
}

/// Whether it gave way to a statement, and so is simply tried again.
fn has_yielded(error: &Error) -> bool {
    *error.code() == Code::LOCK_TIMEOUT
}

impl Visit<'_> {
    fn run<T>(&mut self, work: impl FnOnce(&Execution, &Object) -> Result<T>) -> Result<T> {
        let (progress, object) = (Progress::inside(&self.crew.progress), &self.object);
        self.session.run_with(Invocation::of("", &progress), Access::session(), |run| work(run, object))
    }

    fn job(&mut self, chore: Chore, work: impl FnOnce(&mut Self, &mut Job) -> Result<bool>) -> Result<bool> {
        let (crew, name) = (self.crew, self.session.qualified(self.object.parent, &self.object.name)?);
        crew.job((self.object.id, name), chore, |job| work(self, job))
    }

    /// The newest version, unless upkeep is to leave the table's files alone.
    fn snapshot(&mut self) -> Result<Option<Snapshot>> {
        if !self.settings.is_on(settings::UPKEEP) {
            return Ok(None);
        }
        Ok(self.run(table::newest)?.filter(|newest| !firn_table::Table::from(newest.clone()).is_archive()))
    }

    /// Does what is due in a lane, and says when the table last changed if it has looked. One failure holds up no other job.
    fn work(&mut self, lane: Lane) -> Result<Option<DateTime<Utc>>> {
        match lane {
            Lane::Joining => {
                let joined = self.join(plan::MOST_BYTES);
                self.note_size().and(joined)
            }
            Lane::Slow => self.apply_policy().and(self.pack()).and(self.expire()),
            Lane::Publishing => self.publish(),
        }
    }
}

/// After a statement of a process that is no server: publishes what it changed, and now and then joins and expires.
pub(crate) fn share_unless_served(session: &Session, progress: &Arc<Progress>) {
    let account = &session.account;
    if session.remote.is_some() || session.is_delegated || session.is_in_transaction() || account.is_scratch() {
        return;
    }
    let mut changed = account.take_changes();
    let tables = |id: Uuid| match session.catalog.get(id)? {
        Some(object) if object.kind() == Kind::Table => Ok(vec![object]),
        _ if session.catalog.children(ROOT)?.iter().all(|own| own.kind() != Kind::Integration) => Ok(Vec::new()),
        _ => session.catalog.lasting_tables(),
    };
    let is_synced = |id: Uuid| {
        let has_setting = |own: &Object| {
            Settings::of(&session.catalog, own).is_ok_and(|settings| settings.find(settings::SYNC).is_some())
        };
        tables(id).map(|all| all.iter().any(has_setting))
    };
    let publishes = !changed.is_empty()
        && (session.catalog.publishes() == Ok(true) || changed.keys().any(|id| is_synced(*id) == Ok(true)));
    changed.retain(|_, is_due| *is_due || publishes);
    if changed.is_empty() || account.has_server() {
        return;
    }
    let crew = Crew { account: account.clone(), remote: None, progress: progress.clone() };
    let mut outcome = if publishes { crew.withdraw() } else { Ok(()) };
    for (id, is_due) in changed {
        for mut visit in tables(id).into_iter().flatten().filter_map(|object| crew.visit(object).ok().flatten()) {
            // The history has their failures, which lose nothing.
            let _ = is_due.then(|| (visit.join(plan::SHARE_BYTES), visit.expire()));
            outcome = outcome.and(visit.publish().map(drop));
        }
    }
    if let Err(error) = outcome {
        progress
            .warn(format!("An outside catalog is behind until the next change, or firn upkeep. {}", error.message()));
    }
}

impl Account {
    /// `firn upkeep`: does all that is due now, and gives what failed.
    pub fn keep_up(self: &Arc<Account>, progress: &Arc<Progress>) -> Result<Vec<Error>> {
        let crew = Crew { account: self.clone(), remote: None, progress: progress.clone() };
        let mut outcomes = vec![crew.withdraw(), crew.purge(), crew.note_drops()];
        for object in self.catalog()?.lasting_tables()? {
            let Some(mut visit) = crew.visit(object)? else { continue };
            for lane in [Lane::Joining, Lane::Slow, Lane::Publishing] {
                let about = format!("table {}", visit.object.name);
                outcomes.push(
                    visit
                        .work(lane)
                        .map(drop)
                        .map_err(|error| Error::storage(format!("keep up {about}"), error.with_its_hint())),
                );
                progress.check_cancelled()?;
            }
        }
        Ok(outcomes.into_iter().filter_map(Result::err).collect())
    }
}
