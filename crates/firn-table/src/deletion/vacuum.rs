//! VACUUM: expires old versions in both formats, and deletes the files that no kept version or writer can need.
//!
//! The order of its steps is the proof:
//!
//! 1. List the folder, then ask who is running, then read the log. A listed file whose writer had ended is therefore
//!    in the log by now, or on its way there in a bucket, or never will be.
//! 2. Commit. That takes the version which any write still on its way was meant for, and names the ended writers, so
//!    that one which was wrongly taken for dead fails at its commit.
//! 3. Read the commits that came first, and delete what is still garbage.

use std::collections::{BTreeSet, HashSet};

use chrono::{DateTime, TimeDelta, Utc};
use firn_types::{Error, Result};
use object_store::ObjectMeta;
use uuid::Uuid;

use super::names::{Named, named};
use crate::delta::actions::Commit;
use crate::delta::{Head, checkpoint, kernel, log};
use crate::store::{DATA, LOG, METADATA, RECEIPTS};
use crate::{Table, Writer, Writers};

/// The parameter of a commit by which the Iceberg mirror learns what has expired.
pub(crate) const OLDEST_VERSION: &str = "oldestVersion";
/// A writer of another home is taken for dead once a file of its has waited this long, by the store's clock.
const STRANGERS_GRACE: TimeDelta = TimeDelta::days(7);
/// Deleting a file that is still on its way to its name only fails that write.
const TEMPORARY_GRACE: TimeDelta = TimeDelta::hours(1);
/// A process whose clock is further ahead of the store's is not believed.
const LARGEST_SKEW: TimeDelta = TimeDelta::minutes(1);

/// Which versions stay.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// Those that were current this long ago or later. With none, all.
    pub time: Option<TimeDelta>,
    /// Whether `time` is only the home's own setting, so that a longer one of another home wins.
    pub is_default: bool,
    /// Those from this one on, which a stream of the home needs.
    pub offset: Option<u64>,
    /// The id under which the home keeps its holds. Those of other homes count too.
    pub home: Uuid,
}

#[derive(Clone, Debug)]
pub struct Garbage {
    pub path: String,
    pub bytes: u64,
}

impl Garbage {
    fn of(file: &ObjectMeta) -> Garbage {
        Garbage { path: file.location.to_string(), bytes: file.size }
    }
}

struct Sweep {
    listed: Vec<ObjectMeta>,
    writers: Writers,
    /// By the store's clock.
    now: DateTime<Utc>,
    /// The first version that stays.
    oldest: u64,
    /// The data files of `oldest` to `newest`.
    needed: HashSet<String>,
    newest: u64,
    /// The data files that expired commits name, and that are therefore no writer's to commit.
    once_committed: HashSet<String>,
}

impl Table {
    /// It returns the files that it deletes, or under `is_dry_run` would.
    pub fn vacuum(
        &mut self,
        retention: Retention,
        writers: impl FnOnce() -> Result<Writers>,
        is_dry_run: bool,
    ) -> Result<Vec<Garbage>> {
        let listed = [DATA, METADATA, RECEIPTS, LOG].map(|folder| self.store.files(folder));
        let listed: Vec<ObjectMeta> = listed.into_iter().collect::<Result<Vec<_>>>()?.concat();
        let writers = writers()?;
        self.refresh()?;
        let (available, now) = (log::oldest(&self.store)?, self.store.now());
        let oldest = self.oldest_kept(retention, &writers, now, available)?;
        let mut sweep = Sweep::new(self, listed, writers, now, oldest)?;

        let ended: BTreeSet<Writer> = sweep.data().filter_map(|file| sweep.orphan_of(file)).collect();
        let is_idle = oldest == available
            && sweep.data().next().is_none()
            && sweep.records(self).is_ok_and(|files| files.is_empty());
        // These need no commit: no version's rows depend on them.
        let rejected: HashSet<String> = self.dead_rejections()?.into_iter().collect();
        let rejected: Vec<_> = sweep.listed.iter().filter(|file| rejected.contains(file.location.as_ref())).collect();
        if !is_dry_run {
            self.store.delete(rejected.iter().map(|file| file.location.as_ref()))?;
        }
        let rejected: Vec<_> = rejected.into_iter().map(Garbage::of).collect();
        if is_idle {
            return Ok(rejected);
        }
        if !is_dry_run {
            if let Err(error) = self.record_expiry(&sweep, available, &ended) {
                if !self.store.is_full() {
                    return Err(error);
                }
                // Make room with the files that need no commit to be safe: on disk, no write lands late.
                let is_certain = |file: &&ObjectMeta| {
                    sweep.orphan_of(file).is_none_or(|writer| sweep.writers.has_ended(writer) == Some(true))
                };
                let freed: Vec<_> = sweep.data().filter(is_certain).collect();
                self.store.delete(freed.iter().map(|file| file.location.as_ref()))?;
                if let Err(error) = self.record_expiry(&sweep, available, &ended) {
                    self.warnings.push(format!("The old log stays until a VACUUM has room. {}", error.message()));
                    return Ok(freed.into_iter().map(Garbage::of).chain(rejected).collect());
                }
            }
            sweep.follow(self)?;
        }
        // The log goes last, as it is the proof for the data files.
        let parts = [sweep.data().collect(), sweep.records(self)?];
        if !is_dry_run {
            parts.iter().try_for_each(|files| self.store.delete(files.iter().map(|file| file.location.as_ref())))?;
        }
        Ok(parts.into_iter().flatten().map(Garbage::of).chain(rejected).collect())
    }

    /// Whether expiring the versions that had been replaced by `time`, short of `offset`, would free more than it adds.
    /// It reads a few commits and lists nothing.
    pub fn is_worth_vacuuming(&self, time: DateTime<Utc>, offset: Option<u64>) -> Result<bool> {
        let available = log::oldest(&self.store)?;
        for version in available + 1..=offset.into_iter().fold(self.version(), u64::min) {
            let Some(commit) = log::read(&self.store, version)? else { break };
            if commit.info.timestamp > time.timestamp_millis() {
                break;
            }
            if !commit.removes.is_empty() || version - available > checkpoint::INTERVAL {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The size of the data files that only earlier versions have, or none.
    pub fn unused_bytes(&self) -> Result<u64> {
        let files = self.store.files(DATA)?;
        let own = files.iter().filter(|file| named(file.location.as_ref()).is_some());
        Ok(own.map(|file| file.size).sum::<u64>().saturating_sub(self.totals()?.bytes))
    }

    fn oldest_kept(
        &mut self,
        retention: Retention,
        writers: &Writers,
        store_time: DateTime<Utc>,
        available: u64,
    ) -> Result<u64> {
        let Some(mut time) = retention.time else { return Ok(available) };
        if retention.is_default
            && let Some((days, file)) = self.longest_retention(retention.home)?
            && let Some(longer) = i64::try_from(days).ok().and_then(TimeDelta::try_days).filter(|longer| *longer > time)
        {
            self.warnings.push(format!(
                "Versions were kept for another home's retention time of {days} day(s). If that is gone, delete '{file}'."
            ));
            time = longer;
        }
        let mut now = self.host().now();
        if now - store_time > LARGEST_SKEW {
            let minutes = (now - store_time).num_minutes();
            self.warnings.push(format!("This clock is {minutes} minutes ahead of the store's, which VACUUM went by."));
            now = store_time;
        }
        let horizon =
            writers.first_start.into_iter().fold(now.checked_sub_signed(time).unwrap_or_default(), DateTime::min);
        let by_time = self.head.version_at(&self.store, available, horizon.timestamp_millis() - 1)?;
        let mut oldest = retention.offset.into_iter().fold(by_time.unwrap_or(available), u64::min);
        if let Some((held, file)) = self.oldest_hold(retention.home)?.filter(|(held, _)| *held < oldest) {
            self.warnings.push(format!(
                "Versions from {held} on were kept for a stream of another home. If that is gone, delete '{file}'."
            ));
            oldest = held;
        }
        Ok(oldest.max(available))
    }

    fn record_expiry(&mut self, sweep: &Sweep, available: u64, ended: &BTreeSet<Writer>) -> Result<()> {
        if sweep.oldest > available {
            checkpoint::write_base(&self.store, sweep.oldest)?;
            log::set_oldest(&self.store, sweep.oldest)?;
        }
        self.commit(|table| {
            let mut commit = table.head.next_commit("VACUUM END");
            commit.info.operation_parameters.insert(OLDEST_VERSION.to_owned(), sweep.oldest.to_string().into());
            commit.info.ended_writers.clone_from(ended);
            Ok(Some(commit))
        })?;
        self.store.sync_folder(METADATA)
    }
}

impl Sweep {
    fn new(table: &Table, listed: Vec<ObjectMeta>, writers: Writers, now: DateTime<Utc>, oldest: u64) -> Result<Sweep> {
        let mut once_committed = HashSet::new();
        for file in &listed {
            if let Some(Named::Commit(version)) = named(file.location.as_ref())
                && version <= oldest
                && let Some(commit) = log::read(&table.store, version)?
            {
                once_committed.extend(commit.new_files().chain(commit.removed_files()));
            }
        }
        // It checks the checkpoint and the commits from which the list of files comes.
        let first = Head::at(&table.store, oldest)?;
        let base = Commit { adds: kernel::files(&table.store, first.version)?, ..Commit::default() };
        let needed = base.new_files().collect();
        let mut sweep = Sweep { listed, writers, now, oldest, needed, newest: oldest, once_committed };
        sweep.follow(table).map(|()| sweep)
    }

    /// Takes in the commits up to the table's version.
    fn follow(&mut self, table: &Table) -> Result<()> {
        for version in self.newest + 1..=table.version() {
            self.needed.extend(log::read_required(&table.store, version)?.new_files());
        }
        self.newest = table.version();
        Ok(())
    }

    /// The data files that may go.
    fn data(&self) -> impl Iterator<Item = &ObjectMeta> {
        self.listed.iter().filter(|file| {
            let path = file.location.as_ref();
            let Some(Named::Data(writer)) = named(path) else { return false };
            let has_ended = writer.and_then(|writer| self.writers.has_ended(writer));
            let is_abandoned = has_ended.unwrap_or(self.now - file.last_modified > STRANGERS_GRACE);
            !self.needed.contains(path) && (self.once_committed.contains(path) || is_abandoned)
        })
    }

    /// The writer of a data file that no commit names.
    fn orphan_of(&self, file: &ObjectMeta) -> Option<Writer> {
        Writer::of_path(file.location.as_ref()).filter(|_| !self.once_committed.contains(file.location.as_ref()))
    }

    /// The other files that may go.
    fn records(&self, table: &Table) -> Result<Vec<&ObjectMeta>> {
        let behind = || Error::storage(format!("vacuum '{}'", table.store.address()), "its Iceberg metadata is behind");
        let is_unused = table.mirror.as_ref().ok_or_else(behind)?.garbage(&table.store, &table.head, self.oldest)?;
        let needed: HashSet<String> = table.receipts_of(&Head::at(&table.store, self.oldest)?)?.into_iter().collect();
        let is_garbage = |file: &&ObjectMeta| {
            let (path, name) = (file.location.as_ref(), file.location.filename().unwrap_or_default());
            match named(path) {
                _ if needed.contains(path) => false,
                Some(Named::Temporary) => self.now - file.last_modified > TEMPORARY_GRACE,
                // A writer that opened the table just before `oldest` was published still looks for its own version.
                Some(Named::Commit(version)) => version + 1 < self.oldest,
                Some(Named::OfVersion(version)) if name.ends_with(".json") => version <= self.oldest,
                Some(Named::OfVersion(version)) => version < self.oldest,
                Some(Named::Iceberg) => is_unused(name),
                Some(Named::Data(_) | Named::Other) | None => false,
            }
        };
        Ok(self.listed.iter().filter(is_garbage).collect())
    }
}
