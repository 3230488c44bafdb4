//! VACUUM, of one table or of the whole home.

use chrono::TimeDelta;
use firn_catalog::{ACCOUNTADMIN, Kind, Object};
use firn_syntax::Vacuum;
use firn_table::{Garbage, Retention, Table, Writers};
use firn_types::Result;
use uuid::Uuid;

use crate::objects::{holds, intents, retention, scope, table};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session};

pub(crate) fn run(run: &Execution, statement: &Vacuum) -> Result<Outcome> {
    let session = &*run.session;
    let tables: Vec<Object> = match &statement.table {
        Some(name) => vec![table::writable(run, name)?],
        None => {
            let is_admin = session.rights()?.has_role(ACCOUNTADMIN);
            let all = scope::walk(session, None, Some(Kind::Table), is_admin)?.into_iter();
            let own = all.filter(|found| is_admin || found.is_owned).map(|found| found.object);
            own.filter(|object| table::check_writable(session, object).is_ok()).collect()
        }
    };
    if !statement.is_dry_run {
        retention::remove_expired(run);
        remove_unnamed_tables(session)?;
    }
    let attempt = |object: &Object| {
        let hours = statement.retained_hours.map_or(retention::days(session, object)? * 24, u32::from);
        let (time, is_default) = (Some(TimeDelta::hours(hours.into())), statement.retained_hours.is_none());
        let retention = |offset, home| Retention { time, is_default, offset, home };
        let files = vacuum_table(run, object, statement.is_dry_run, retention);
        session.locks.release();
        files
    };
    // One table's trouble holds up no other.
    let outcomes: Vec<_> = tables.iter().map(attempt).collect();
    let mut removed = Vec::new();
    for (object, files) in tables.iter().zip(outcomes) {
        removed.push((session.qualified(object.parent, &object.name)?, files?));
    }
    if statement.is_dry_run {
        let files: Vec<_> =
            removed.iter().flat_map(|(table, files)| files.iter().map(move |file| (table, file))).collect();
        return Ok(Listing::of(&files)
            .text("table", |(table, _)| table)
            .text("path", |(_, file)| &file.path)
            .count("bytes", |(_, file)| file.bytes)
            .finish());
    }
    Ok(Listing::of(&removed)
        .text("table", |(table, _)| table)
        .count("files_removed", |(_, files)| files.len() as u64)
        .count("bytes_removed", |(_, files)| files.iter().map(|file| file.bytes).sum::<u64>())
        .finish())
}

/// `retention` gets the earliest offset of the table's streams, and the id of the home.
pub(super) fn vacuum_table(
    run: &Execution,
    object: &Object,
    is_dry_run: bool,
    retention: impl FnOnce(Option<u64>, Uuid) -> Retention,
) -> Result<Vec<Garbage>> {
    let session = &*run.session;
    let Some(mut table) = table::open_object(run, object, Writing::Vacuum)? else { return Ok(Vec::new()) };
    let offset = holds::of_streams(session, object)?.iter().map(|hold| hold.version).min();
    // An outside catalog may read the metadata that its entry names before it lets the entry move.
    let published = session.catalog.publication(object.id)?.and_then(|entry| entry.version);
    let published = published.filter(|version| *version < table.version());
    if let Some(version) = published {
        run.progress.warn(format!("{} keeps its versions from {version} on, for its CATALOG_SYNC.", object.name));
    }
    let offset = offset.into_iter().chain(published).min();
    let files = table.vacuum(retention(offset, session.catalog.lineage()?), || session.writers(), is_dry_run);
    table::pass_on_warnings(run, &mut table);
    let files = files?;
    if !is_dry_run {
        session.account.note_change(object.id, false);
        holds::publish(session, object, &table).unwrap_or_else(|error| run.progress.warn(error.message()));
    }
    Ok(files)
}

/// Deletes the folders of tables whose writer crashed before they got their names.
fn remove_unnamed_tables(session: &Session) -> Result<()> {
    for crashed in session.locks.leases()?.crashed {
        for id in &crashed.folders {
            if !session.catalog.knows(*id)? {
                Table::destroy(&session.home.permanent_table_location(*id)?, *id, &session.account.host)?;
            }
        }
        crashed.forget();
    }
    Ok(())
}

impl Session {
    pub(crate) fn writers(&self) -> Result<Writers> {
        // In this order, since a writer stores its intents before it ends.
        let leases = self.locks.leases()?;
        let running = leases.running.iter().map(|(writer, _)| *writer).chain(intents::writers(self)?).collect();
        let first_start = leases.running.iter().map(|(_, start)| *start).min();
        Ok(Writers { home: self.catalog.home_id()?, running, first_start })
    }
}
