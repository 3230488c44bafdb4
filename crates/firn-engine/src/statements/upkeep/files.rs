//! Joining, packing and expiring. New files are written with no lock, so a statement waits at most for their commit.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use firn_archive::Manner;
use firn_catalog::{Chore, Definition, Job, Object};
use firn_store::{Location, Provider};
use firn_table::{Retention, Snapshot, Swap, Table, Totals};
use firn_types::Result;

use super::{Crew, Visit, plan};
use crate::objects::{holds, placement, retention, table};
use crate::state::bound::Access;
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::runner::Invocation;
use crate::state::settings::{self, Settings};

/// How long finished work waits for a statement's lock before it is thrown away.
const PATIENCE: Duration = Duration::from_secs(2);
/// Other engines may have pinned a snapshot of a table outside the home.
const OUTSIDE_FLOOR: TimeDelta = TimeDelta::days(7);
/// Versions are expired once they are past their time by this share of it, so that each VACUUM has work to do.
const SLACK_DIVISOR: i32 = 8;

fn open(run: &Execution, object: &Object) -> Result<Option<Table>> {
    run.session.lease()?;
    run.targets(object);
    let Some(mut table) = table::open_unless_dropped(run, object)? else { return Ok(None) };
    table::make_ready(run, &mut table).map(|()| Some(table))
}

fn lock(run: &Execution, object: &Object) -> Result<()> {
    run.session.locks.take_for(object, Writing::Optimize, false, run.progress)?;
    // A transaction may have been decided and not yet be in the log.
    table::newest(run, object).map(drop)
}

fn count(job: &mut Job, before: Totals, after: Totals) -> bool {
    (job.rows, job.files, job.bytes) = (after.rows, [before.files, after.files], [before.bytes, after.bytes]);
    before.files > 0
}

/// Only classes whose objects can be read at once.
fn storage_class(location: &Location, tier: &str) -> Option<&'static str> {
    let Location::Bucket(bucket, _) = location else { return None };
    let [cool, cold] = match bucket.address("").provider {
        Provider::S3 if bucket.address("").scheme() == "s3compat" => return None,
        Provider::S3 => ["STANDARD_IA", "GLACIER_IR"],
        Provider::Azure { .. } => ["Cool", "Cold"],
        Provider::Gcs => ["NEARLINE", "COLDLINE"],
    };
    Some(if tier == "COOL" { cool } else { cold })
}

/// The tables of home format 6 were promised that only VACUUM deletes. Their logs have ids with no time in them.
fn may_expire(settings: &Settings, table: &Snapshot) -> bool {
    let is_asked_for =
        settings.find(settings::VACUUM).is_some() || table.id().is_some_and(|id| id.get_timestamp().is_some());
    is_asked_for && settings.is_on(settings::VACUUM)
}

impl Visit<'_> {
    /// Files from before then are cold. `None` if none are to be packed.
    fn rested(&self) -> Result<Option<DateTime<Utc>>> {
        let is_suspended = matches!(self.object.definition, Definition::Table { suspends_recluster: true, .. });
        let time = self.crew.account.now() - self.settings.time(settings::DELAY)?;
        Ok((!is_suspended).then_some(time))
    }

    /// It reads about `most_bytes`.
    pub(super) fn join(&mut self, most_bytes: u64) -> Result<Option<DateTime<Utc>>> {
        let Some(seen) = self.snapshot()? else { return Ok(None) };
        // A statement's share packs nothing, and so leaves nothing for that.
        let rested = self.rested()?.filter(|_| most_bytes == plan::MOST_BYTES);
        let groups = |table: &Snapshot| {
            let mut all = plan::partitions(table.files()?, table.schema(), &table.design());
            // Rows of an archive's types would come back as variants.
            all.retain(|_| table.schema().columns.iter().all(|column| column.structure.is_none()));
            Ok::<_, firn_types::Error>(plan::joins(all, rested, most_bytes))
        };
        if groups(&seen)?.is_empty() {
            return Ok(seen.changed_at());
        }
        self.session.locks.timeout = PATIENCE;
        let join = |run: &Execution, object: &Object, job: &mut Job| {
            let Some(mut table) = open(run, object)? else { return Ok(false) };
            let mut swaps = Vec::new();
            let written = groups(&table)?.into_iter().try_for_each(|old| {
                firn_query::joined_files(&run.query_context(), &table, &old).map(|new| swaps.push(Swap { old, new }))
            });
            let useless: Vec<Swap> = swaps.extract_if(.., |swap| swap.new.len() >= swap.old.len()).collect();
            let made = written.and_then(|()| lock(run, object)).and_then(|()| table.compact(&swaps));
            // Those that were committed are spared.
            swaps.iter().chain(&useless).for_each(|swap| table.discard(&swap.new));
            let made = swaps.iter().zip(made?).filter(|(_, is_made)| *is_made);
            let add = |(old, new), (swap, _): (&Swap, _)| (old + Totals::of(&swap.old), new + Totals::of(&swap.new));
            let (before, after) = made.fold((Totals::default(), Totals::default()), add);
            Ok(count(job, before, after))
        };
        self.job(Chore::Join, |visit, job| visit.run(|run, object| join(run, object, job)))?;
        Ok(Some(self.crew.account.now()))
    }

    pub(super) fn pack(&mut self) -> Result<()> {
        let (Some(seen), Some(rested)) = (self.snapshot()?, self.rested()?) else { return Ok(()) };
        let tier = self.settings.find(settings::TIER).map(|(setting, _)| settings::tier(setting)).transpose()?;
        let chosen = |table: &Snapshot| {
            let all = plan::partitions(table.files()?, table.schema(), &table.design());
            // A cold class charges for a file that is deleted early.
            Ok::<_, firn_types::Error>(plan::packs(all, &table.design(), rested, tier.is_none()))
        };
        if chosen(&seen)?.is_empty() {
            return Ok(());
        }
        (self.session.locks.timeout, self.session.limits.threads) = (PATIENCE, self.crew.account.machine.threads);
        let pack = |run: &Execution, object: &Object, job: &mut Job| {
            let Some(mut table) = open(run, object)? else { return Ok(false) };
            let storage_class = tier.and_then(|tier| storage_class(table.location(), tier));
            let manner = Manner { is_full: true, background: Some(&|| lock(run, object)), storage_class };
            let (files, memory) = (chosen(&table)?, run.reserve(run.session.limits.memory)?);
            let done = firn_archive::optimize(&mut table, files, manner, memory.limits, run.progress)?;
            Ok(count(job, done.before, done.after))
        };
        self.job(Chore::Pack, |visit, job| visit.run(|run, object| pack(run, object, job))).map(drop)
    }

    pub(super) fn expire(&mut self) -> Result<Option<DateTime<Utc>>> {
        let Some(seen) = self.snapshot()? else { return Ok(None) };
        let (now, object) = (self.crew.account.now(), &self.object);
        let floors = [
            Some(self.settings.time(settings::DELAY)?),
            placement::is_outside(object).then_some(OUTSIDE_FLOOR),
            self.crew.account.running().values().map(|running| now - running.record.started).max(),
        ];
        let time = floors
            .into_iter()
            .flatten()
            .fold(TimeDelta::days(retention::days(&self.session, object)?.into()), TimeDelta::max);
        let offset =
            |session, object| holds::of_streams(session, object).map(|all| all.iter().map(|own| own.version).min());
        let ripe = now - time - time / SLACK_DIVISOR;
        if !may_expire(&self.settings, &seen)
            || !Table::from(seen.clone()).is_worth_vacuuming(ripe, offset(&self.session, object)?)?
        {
            return Ok(seen.changed_at());
        }
        self.session.locks.timeout = Duration::ZERO;
        let vacuum = |run: &Execution, object: &Object, job: &mut Job| {
            let removed = crate::statements::vacuum::vacuum_table(run, object, false, |offset, home| Retention {
                time: Some(time),
                is_default: true,
                offset,
                home,
            })?;
            let bytes = removed.iter().map(|file| file.bytes).sum();
            Ok(count(job, Totals { files: removed.len() as u64, rows: 0, bytes }, Totals::default()))
        };
        self.job(Chore::Vacuum, |visit, job| visit.run(|run, object| vacuum(run, object, job)))?;
        Ok(seen.changed_at())
    }
}

impl Crew {
    /// Deletes the dropped tables that can no longer be restored.
    pub(super) fn purge(&self) -> Result<()> {
        let mut session = self.session()?;
        let is_due = |run: &Execution, object: &Object| {
            let (catalog, now) = (&run.session.catalog, self.account.now());
            let settings = Settings::of(catalog, object)?;
            let has_rested = !placement::is_outside(object) || now - catalog.dropped_on(object.id)? >= OUTSIDE_FLOOR;
            // A table that cannot be read is left to DROP and VACUUM, which say what is wrong.
            let expires = || match placement::location(run.session, object)
                .and_then(|at| Snapshot::open(at, &self.account.host))
            {
                Ok((table, _)) => may_expire(&settings, &table),
                Err(_) => object.kind() != firn_catalog::Kind::Table,
            };
            Ok(settings.is_on(settings::UPKEEP) && has_rested && expires())
        };
        let progress = firn_types::Progress::inside(&self.progress);
        let purge = |run: &mut Execution| {
            Ok(retention::remove_expired_if(run, |object| is_due(run, object) == Ok::<_, firn_types::Error>(true)))
        };
        let removed = session.run_with(Invocation::of("", &progress), Access::session(), purge)?;
        let mut tables = removed.into_iter().filter(|object| object.kind() == firn_catalog::Kind::Table);
        tables.try_for_each(|table| self.job((table.id, table.name), Chore::Purge, |_| Ok(true)).map(drop))
    }
}
