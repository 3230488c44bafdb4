//! Runs a table's storage lifecycle policy, as statements of the table's owner.
//!
//! To archive is to INSERT into the archive and DELETE from the table, in one transaction. Both must mean the same rows. So
//! they see one time and one version of every table, no rival changes rows meanwhile, and their counts must agree.

use std::time::Duration;

use chrono::TimeDelta;
use firn_catalog::{Attachment, Chore, Kind, Object, Policy, Storage};
use firn_syntax::{ARCHIVE_DATE, ObjectName, Parsed, archive_of, quote_identifier, quote_text};
use firn_table::Snapshot;
use firn_types::{Code, Error, ErrorKind, Progress, Result, VariantStorage};
use uuid::Uuid;

use super::Visit;
use crate::objects::{lifecycle, table};
use crate::state::bound::Securable;
use crate::state::locks::Writing;
use crate::state::runner::Invocation;
use crate::state::{Outcome, Session, settings, transaction};
use crate::statements::bind::bind;

/// What the policy's statements call the table.
const ALIAS: &str = "POLICY$ROW";
/// A run that fails is tried again after this long, if its interval is longer.
const RETRY_PAUSE: TimeDelta = TimeDelta::minutes(10);
const PATIENCE: Duration = Duration::from_secs(60);

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Statement, Code::CONFLICT, message)
}

fn parsed(sql: &str) -> Result<Parsed> {
    firn_syntax::statements(sql).next().ok_or_else(|| Error::internal("an empty statement"))?
}

impl Visit<'_> {
    /// How long it is until the table's policy is due. `None` if none is to run.
    fn time_to_policy(&self) -> Result<Option<TimeDelta>> {
        let attached = lifecycle::attachment(&self.object).filter(|_| self.settings.is_on(settings::POLICIES));
        let Some(Attachment { since, .. }) = attached else { return Ok(None) };
        let due = match self.session.catalog.policy_run(self.object.id)?.filter(|last| last >= since) {
            Some(last) => last + self.settings.time(settings::POLICY_INTERVAL)?,
            None => *since + self.settings.time(settings::DELAY)?,
        };
        Ok(Some(due - self.crew.account.now()))
    }

    pub(super) fn policy_pause(&self) -> Option<Duration> {
        Some(self.time_to_policy().ok()??.to_std().unwrap_or_default())
    }

    pub(super) fn apply_policy(&mut self) -> Result<()> {
        let is_due =
            |visit: &Visit<'_>| visit.time_to_policy().map(|time| time.is_some_and(|time| time <= TimeDelta::zero()));
        let (id, now) = (self.object.id, self.crew.account.now());
        let Some(attached) = lifecycle::attachment(&self.object).cloned() else { return Ok(()) };
        // The retry is stored first. So no other server starts meanwhile, and one does after a crash.
        let interval = self.settings.time(settings::POLICY_INTERVAL)?;
        let retry = (now - interval + RETRY_PAUSE.min(interval)).max(attached.since);
        let claim = |catalog: &firn_catalog::Transaction| match is_due(self)? {
            true => catalog.set_policy_run(id, retry).map(|()| true),
            false => Ok(false),
        };
        if !(is_due(self)? && self.session.catalog.write(claim)?) {
            return Ok(());
        }
        let object = self.session.catalog.get(attached.policy)?;
        let archives = object.as_ref().and_then(lifecycle::of).is_some_and(|policy| policy.days.is_some());
        self.job(if archives { Chore::ArchiveRows } else { Chore::ExpireRows }, |visit, job| {
            let object = object.ok_or_else(|| refusal("The table's storage lifecycle policy was dropped.".into()))?;
            (visit.session.fixed_time, visit.session.locks.timeout) = (Some(now), PATIENCE);
            let outcome = visit.follow(&object, &attached);
            transaction::roll_back(&visit.session);
            (visit.session.fixed_time, visit.session.moment) = Default::default();
            outcome.map(|rows| job.rows = rows).map(|()| true)
        })?;
        self.session.catalog.write(|catalog| catalog.set_policy_run(id, now))
    }

    /// It gives the number of rows that the statement changed.
    fn sql(&mut self, sql: &str) -> Result<u64> {
        let outcome = self.session.execute(sql, &parsed(sql)?, &Progress::inside(&self.crew.progress))?;
        Ok(Outcome::changed_rows(&outcome.counts()?.0).unwrap_or(0))
    }

    fn follow(&mut self, object: &Object, attached: &Attachment) -> Result<u64> {
        let policy = lifecycle::of(object).ok_or_else(|| Error::internal("a policy of another kind"))?;
        // Its condition reads only what its own owner may, and finds names in its own schema.
        let mut author = Session::on_behalf(&self.crew.account, self.crew.remote.clone(), object, Uuid::nil())?;
        author.look(Invocation::of("", &self.crew.progress), |run| lifecycle::check_body(run, policy))?;
        (self.session.database, self.session.schema) = (author.database.clone(), author.schema.clone());

        let Some(table) = self.run(table::newest)? else { return Ok(0) };
        let condition = lifecycle::condition(policy, attached, table.schema(), ALIAS)?;
        let name = self.session.qualified(self.object.parent, &self.object.name)?;
        let rows = format!("FROM {name} AS {ALIAS} WHERE {condition}");
        let archive = policy.days.map(|_| self.prepare_archive(&name, &table, policy)).transpose()?;

        self.sql("BEGIN")?;
        let locked = self.run(|run, object| table::open_object(run, object, Writing::Rows))?;
        let is_same = self.session.object(Kind::Table, &ObjectName::parse(&name, None)?)?.id == self.object.id;
        if !is_same || locked.is_none_or(|locked| locked.schema() != table.schema()) {
            return Err(firn_table::altered_meanwhile());
        }
        let delete = format!("DELETE {rows}");
        let Some((archive, days)) = archive.zip(policy.days) else {
            return self.sql(&delete).and_then(|count| self.sql("COMMIT").map(|_| count));
        };
        self.fix_tables(&delete)?;
        let columns: Vec<String> = table.schema().columns.iter().map(|column| quote_identifier(&column.name)).collect();
        let columns = columns.join(", ");
        let copied = self
            .sql(&format!("INSERT INTO {archive} ({columns}, {ARCHIVE_DATE}) SELECT {columns}, CURRENT_DATE {rows}"))?;
        if self.sql(&delete)? != copied {
            return Err(refusal("The rows that meet the policy changed while it ran, so it moved none.".into()));
        }
        self.session.moment.clear();
        self.sql("COMMIT")?;
        self.sql(&format!("DELETE FROM {archive} WHERE {ARCHIVE_DATE} < DATEADD(DAY, -{days}, CURRENT_DATE)"))
            .map(|_| copied)
    }

    /// Rows that are loaded from now on are left to the next run.
    fn fix_tables(&mut self, sql: &str) -> Result<()> {
        let statement = parsed(sql)?;
        self.session.moment = self.session.look(Invocation::of(sql, &self.crew.progress), |run| {
            bind(run, &statement.statement)?;
            let (met, mut fixed) = (run.met.borrow().clone(), std::collections::HashMap::new());
            fixed.extend(table::newest(run, &self.object)?.map(|newest| (self.object.id, newest)));
            for access in met.into_iter().flatten() {
                if let Securable::Object(object) = access.on
                    && object.kind() == Kind::Table
                    && !fixed.contains_key(&object.id)
                {
                    fixed.extend(table::newest(run, &object)?.map(|newest| (object.id, newest)));
                }
            }
            Ok(fixed)
        })?;
        Ok(())
    }

    /// Makes the archive, or gives it the columns that the table has now. It gives its full name.
    fn prepare_archive(&mut self, name: &str, table: &Snapshot, policy: &Policy) -> Result<String> {
        let name = archive_of(&ObjectName::parse(name, None)?);
        let find = |visit: &Visit<'_>| visit.session.catalog.find(visit.object.parent, Kind::Table, &name.name);
        let (columns, tier) = (&table.schema().columns, policy.tier.as_deref().unwrap_or("COOL"));
        let typed = |column: &firn_types::Column| format!("{} {}", quote_identifier(&column.name), column.sql_type);
        let as_json = table.variant_storage() == VariantStorage::Json;
        if find(self)?.is_none() {
            let (kind, place) = match table::storage(&self.object) {
                Storage::Volume { volume, .. } => {
                    ("ICEBERG ", format!("EXTERNAL_VOLUME = {}", quote_identifier(volume)))
                }
                Storage::Located { url } => {
                    ("", format!("LOCATION {}", quote_text(&format!("{}_archive", url.trim_end_matches('/')))))
                }
                _ => ("", String::new()),
            };
            let columns = columns.iter().map(typed).collect::<Vec<_>>().join(", ");
            self.sql(&format!(
                "CREATE {kind}TABLE {name} ({columns}, {ARCHIVE_DATE} DATE) {place} ARCHIVE_TIER = {tier} VARIANT_AS_JSON = {as_json}"
            ))?;
            // Future grants are for the schema's own tables, and may reach roles that cannot read this one's source.
            let made = find(self)?.map(|made| Object { owner: self.object.owner, ..made });
            made.iter().try_for_each(|made| {
                self.session.catalog.write(|catalog| {
                    catalog.grants_on(made.id)?.iter().try_for_each(|grant| catalog.revoke(grant))?;
                    catalog.update(made)
                })
            })?;
        }
        let archive = lifecycle::archive(&self.session.catalog, &self.object)?.ok_or_else(|| {
            refusal(format!("Table {name} is not this table's archive: it has another owner, or no ARCHIVE_TIER."))
        })?;
        let archive = self.run(|run, _| table::newest(run, &archive))?.ok_or_else(firn_table::altered_meanwhile)?;
        if !as_json && archive.variant_storage() == VariantStorage::Json {
            self.sql(&format!("ALTER TABLE {name} SET VARIANT_AS_JSON = FALSE"))?;
        }
        let stored = archive.schema();
        for column in columns {
            match stored.position(&column.name).map(|place| stored.columns[place].sql_type) {
                None => self.sql(&format!("ALTER TABLE {name} ADD COLUMN {}", typed(column)))?,
                // This fails unless the type has only widened, so no value is changed on its way.
                Some(old) if old != column.sql_type => {
                    let own = quote_identifier(&column.name);
                    let hint = format!("The archive {name} has the old type. Rename that column, or the archive.");
                    self.sql(&format!("ALTER TABLE {name} ALTER COLUMN {own} SET DATA TYPE {}", column.sql_type))
                        .map_err(|error| error.with_hint(hint))?
                }
                Some(_) => 0,
            };
        }
        Ok(name.to_string())
    }
}
