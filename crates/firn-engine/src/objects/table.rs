//! Tables. The catalog has a table's name and settings; everything else is in its folder.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use firn_catalog::{Definition, Kind, Object, Storage};
use firn_query::{ClusterKeys, FileTable, Owner};
use firn_syntax::{ObjectKind, ObjectName};
use firn_table::{Design, Snapshot, Table, Totals};
use firn_types::{Code, DataFile, Error, Result, Schema};

pub(crate) use super::placement::check_writable;
use super::scope::Found;
use super::{
    clustering, dynamic, events, external, foreign, intents, placement, properties, retention, snapshot, variant,
};
use crate::state::bound::{Access, Privilege};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::names::is_a;
pub(crate) use crate::state::names::storage;
use crate::state::outcome::Listing;
use crate::state::runner::{MOST_ATTEMPTS, out_of_attempts};
use crate::state::{Outcome, Session, transaction};

/// The table that a name stands for, which must be one that firn may write.
pub(crate) fn writable(run: &Execution, name: &ObjectName) -> Result<Object> {
    let object = run.session.object(Kind::Table, name)?;
    check_writable(run.session, &object).map(|()| object).map_err(|error| error.at(name.span))
}

/// Binds the table that a statement writes rows to. It is locked afterwards, and then [`begin_writing`] gives it again.
pub(crate) fn bind_target(run: &Execution, name: &ObjectName, writing: Writing) -> Result<(Object, Table)> {
    // A statement reads the table whose rows it changes.
    let (object, table) = snapshot::table_named(run, name, writing == Writing::Rows)?;
    check_writable(run.session, &object)
        .and_then(|()| dynamic::check_is_ordinary(&object))
        .and_then(|()| check_plain_types(&table))
        .map_err(|error| error.at(name.span))?;
    run.targets(&object);
    Ok((object, table))
}

pub(crate) fn begin_writing(run: &Execution, target: &Object) -> Result<Table> {
    let table = snapshot::table(run, target, false, false)?;
    let mut table = table.ok_or_else(|| Error::internal("a target that was not bound"))?;
    table.check_mirror();
    pass_on_warnings(run, &mut table);
    note_write(run, target, &table);
    transaction::join(run.session, target, &mut table, true);
    make_ready(run, &mut table).map(|()| table)
}

/// Tells upkeep. Without a server, it has a turn every few commits and after each long pause.
pub(crate) fn note_write(run: &Execution, object: &Object, table: &Snapshot) {
    const COMMITS_BETWEEN_TURNS: u64 = 16;
    let has_paused = table.changed_at().is_some_and(|time| run.started - time > chrono::TimeDelta::hours(1));
    run.session
        .account
        .note_change(object.id, has_paused || (table.version() + 2).is_multiple_of(COMMITS_BETWEEN_TURNS));
}

fn check_plain_types(table: &Table) -> Result<()> {
    let Some(column) = table.schema().columns.iter().find(|column| column.structure.is_some()) else { return Ok(()) };
    let feature = format!("changing a table with an archive's types, as {} is {}", column.name, column.stored());
    Err(Error::unsupported(feature).with_hint("firn archive adds to it. CREATE TABLE AS makes an ordinary copy."))
}

/// For work that is running and has bound no columns: the newest version of a table, once the locks are held.
pub(crate) fn open(run: &Execution, name: &ObjectName, writing: Writing) -> Result<(Object, Table)> {
    // Another session may replace the table, or swap it, while this one waits.
    for _ in 0..MOST_ATTEMPTS {
        let object = writable(run, name)?;
        if let Some(mut table) = open_object(run, &object, writing)?
            && writable(run, name)?.id == object.id
        {
            if !matches!(writing, Writing::Optimize | Writing::Vacuum) {
                check_plain_types(&table).map_err(|error| error.at(name.span))?;
            }
            if !matches!(writing, Writing::Optimize | Writing::Vacuum | Writing::Columns) {
                dynamic::check_is_ordinary(&object).map_err(|error| error.at(name.span))?;
            }
            run.targets(&object);
            note_write(run, &object, &table);
            transaction::join(run.session, &object, &mut table, true);
            return make_ready(run, &mut table).map(|()| (object, table));
        }
    }
    Err(out_of_attempts())
}

pub(crate) fn open_object(run: &Execution, object: &Object, writing: Writing) -> Result<Option<Table>> {
    run.session.lease()?;
    run.session.locks.take_for(object, writing, run.session.is_in_transaction(), run.progress)?;
    open_unless_dropped(run, object)
}

/// Gives a table what writing it takes: the statement's id and writer, and its cluster keys as functions.
pub(crate) fn make_ready(run: &Execution, table: &mut Table) -> Result<()> {
    table.set_statement(&run.id.to_string());
    table.write_as(run.session.lease()?);
    let keys = table.design().cluster_by;
    if !keys.is_empty() {
        let context = run.query_context();
        let bind = || ClusterKeys::new(&context, table.schema(), &keys);
        table.sort_by(Arc::new(context.sources.as_owner(context.sources.target_owner(), bind)?));
    }
    Ok(())
}

/// The table as the statement's snapshot has it.
pub(crate) fn open_to_read(run: &Execution, name: &ObjectName) -> Result<(Object, Table)> {
    let (object, table) = snapshot::table_named(run, name, true)?;
    run.uses(Access::of(&object, Privilege::Select)).map(|()| (object, table))
}

/// The newest version, whatever the statement has pinned. It is also `None` for a table over someone else's files.
pub(crate) fn open_unless_dropped(run: &Execution, object: &Object) -> Result<Option<Table>> {
    let Some(mut table) = newest(run, object)?.map(Table::from) else { return Ok(None) };
    if !run.is_binding() {
        table.check_mirror();
        if !warn_unless_dropped(run, object, table.take_warnings())? {
            return Ok(None);
        }
    }
    transaction::join(run.session, object, &mut table, false);
    Ok(Some(table))
}

/// The same as a snapshot, which has every transaction that was decided by now.
pub(crate) fn newest(run: &Execution, object: &Object) -> Result<Option<Snapshot>> {
    run.progress.check_cancelled()?;
    if matches!(storage(object), Storage::Foreign(_) | Storage::External(_) | Storage::View(_)) {
        return Ok(None);
    }
    if let Some(fixed) = run.session.moment.get(&object.id) {
        return Ok(Some(fixed.clone()));
    }
    let open = || {
        intents::settle(run, object.id)?;
        let (snapshot, repairs) = Snapshot::open(placement::location(run.session, object)?, &run.session.account.host)?;
        check_is_own(object, &snapshot).map(|()| (snapshot, repairs))
    };
    match open() {
        Ok((snapshot, repairs)) => Ok(warn_unless_dropped(run, object, repairs)?.then_some(snapshot)),
        Err(_) if run.session.catalog.get(object.id)?.is_none() => Ok(None),
        Err(error) => Err(error),
    }
}

/// Returns false if the cause of the warnings is that the table is being deleted.
pub(crate) fn warn_unless_dropped(run: &Execution, object: &Object, warnings: Vec<String>) -> Result<bool> {
    if !warnings.is_empty() && run.session.catalog.get(object.id)?.is_none() {
        return Ok(false);
    }
    warnings.into_iter().for_each(|warning| run.progress.warn(warning));
    Ok(true)
}

/// With no regard for transactions, stored or open.
pub(crate) fn open_as_it_is(session: &Session, object: &Object) -> Result<Table> {
    let table = Table::open(placement::location(session, object)?, &session.account.host)?;
    check_is_own(object, &table).map(|()| table)
}

fn check_is_own(object: &Object, table: &Snapshot) -> Result<()> {
    match storage(object) {
        // The home that this one is a copy of may have dropped it.
        Storage::Volume { url, .. } if table.is_other_than(object.id) => {
            Err(Error::storage(format!("open table {}", object.name), format!("another table is now at '{url}'")))
        }
        _ => Ok(()),
    }
}

/// `None` unless the name is that of a table over someone else's files.
pub(crate) fn over_files(run: &Execution, name: &ObjectName) -> Result<Option<FileTable>> {
    let Ok(Some(object)) = run.session.object_if(true, Kind::Table, name) else { return Ok(None) };
    if matches!(storage(&object), Storage::External(_) | Storage::Foreign(_)) {
        run.uses(Access::of(&object, Privilege::Select))?;
    }
    let table = run.as_owner_of(&object, || match storage(&object) {
        Storage::External(external) => external::file_table(run, &object, external).map(Some),
        Storage::Foreign(foreign) => foreign::file_table(run, foreign).map(Some),
        _ => Ok(None),
    })?;
    Ok(table.map(|table| FileTable { owner: Some(Owner(object.owner.as_u128())), ..table }))
}

/// The columns of a table of any kind, unless it has been dropped.
pub(crate) fn columns(run: &Execution, object: &Object) -> Result<Option<Schema>> {
    Ok(match storage(object) {
        Storage::External(external) => Some(external::schema(external)),
        Storage::View(view) => Some(Schema { columns: view.columns.clone() }),
        Storage::Foreign(foreign) => Some(Schema {
            columns: (run.as_owner_of(object, || foreign::read(run, foreign))?.0.columns.into_iter())
                .map(|(column, _)| column)
                .collect(),
        }),
        _ => open_unless_dropped(run, object)?.map(|table| table.schema().clone()),
    })
}

/// ALTER TABLE ... REFRESH.
pub(crate) fn refresh(run: &Execution, name: &ObjectName, path: Option<&str>) -> Result<Outcome> {
    let object = run.session.object(Kind::Table, name)?;
    let newer = match storage(&object) {
        Storage::External(external) => return external::refresh(run, &object, external, path.unwrap_or_default()),
        Storage::Foreign(foreign) => foreign::refreshed(run, foreign, path)?,
        _ => {
            let message = format!("Table '{}' is written by firn, and so has nothing to refresh.", object.name);
            return Err(Error::compilation(Code::INVALID_VALUE, message).at(name.span));
        }
    };
    properties::change(run.session, Kind::Table, name, |now| match &mut now.definition {
        Definition::Table { storage, .. } if now.id == object.id => {
            *storage = Storage::Foreign(newer);
            Ok(())
        }
        _ => Err(Error::compilation(Code::NOT_FOUND, "The table was replaced while the statement ran.")),
    })?;
    Ok(Outcome::executed())
}

/// ENABLE_SCHEMA_EVOLUTION.
pub(crate) fn evolves(table: &Object) -> bool {
    matches!(table.definition, Definition::Table { evolves: true, .. })
}

pub(crate) fn pass_on_warnings(run: &Execution, table: &mut Table) {
    table.take_warnings().into_iter().for_each(|warning| run.progress.warn(warning));
}

pub(crate) fn truncate(run: &Execution, name: &ObjectName, if_exists: bool) -> Result<Outcome> {
    if run.session.object_if(if_exists, Kind::Table, name)?.is_some() {
        let (_, mut table) = open(run, name, Writing::Truncate)?;
        table.truncate()?;
        pass_on_warnings(run, &mut table);
    }
    Ok(Outcome::executed())
}

pub(crate) struct ShownTable<'a> {
    pub found: &'a Found,
    pub retention_days: u32,
    /// These are missing for a table that cannot be read, and where its kind has none.
    location: Option<String>,
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
    metadata_location: Option<String>,
    pub design: Option<Design>,
    /// The columns by which OPTIMIZE has sorted most of the rows, if it has.
    sorted_by: Option<String>,
    pub last_changed: Option<DateTime<Utc>>,
}

impl ShownTable<'_> {
    /// Whether it has cluster keys, and no SUSPEND RECLUSTER.
    pub fn reclusters(&self) -> bool {
        self.design.as_ref().is_some_and(|design| !design.cluster_by.is_empty())
            && matches!(self.found.object.definition, Definition::Table { suspends_recluster: false, .. })
    }

    fn inspect(&mut self, run: &Execution) -> Result<()> {
        let object = &self.found.object;
        match storage(object) {
            Storage::External(external) => self.location = Some(external::location(run, external)?),
            Storage::Foreign(foreign) => {
                let (table, _, url) = foreign::read(run, foreign)?;
                // What an Iceberg table's delete files take away is known only by reading them.
                let live = |file: &firn_table::foreign::ForeignFile| file.rows?.checked_sub(file.deleted.len() as u64);
                self.rows = table.files.iter().map(live).sum::<Option<u64>>().filter(|_| table.deletes.is_empty());
                self.bytes = Some(table.files.iter().map(|file| file.size).sum());
                let is_file = !matches!(foreign.snapshot, firn_catalog::Snapshot::Delta { .. });
                *if is_file { &mut self.metadata_location } else { &mut self.location } = Some(url);
            }
            Storage::View(_) => {}
            Storage::Home { .. } | Storage::Volume { .. } | Storage::Located { .. } => {
                self.location = Some(placement::location(run.session, object)?.to_string());
                if let Some(table) = open_unless_dropped(run, object)? {
                    let files = table.data_files()?;
                    let Totals { rows, bytes, .. } = Totals::of(&files);
                    self.sorted_by = sorted_by(table.schema(), &files, rows);
                    (self.rows, self.bytes) = (Some(rows), Some(bytes));
                    (self.metadata_location, self.design) = (Some(table.metadata_location()), Some(table.design()));
                    self.last_changed = table.changed_at();
                }
            }
        }
        Ok(())
    }
}

fn sorted_by(schema: &Schema, files: &[DataFile], rows: u64) -> Option<String> {
    let order = &files.iter().rev().find_map(|file| file.packing.as_ref())?.order;
    let sorted = files.iter().filter(|file| file.packing.as_ref().is_some_and(|packing| packing.order == *order));
    let names = order.iter().filter_map(|id| schema.columns.iter().find(|column| column.id == *id));
    let names: Vec<&str> = names.map(|column| column.name.as_str()).collect();
    (2 * sorted.map(|file| file.rows).sum::<u64>() > rows).then(|| names.join(", "))
}

pub(crate) fn inspect<'a>(run: &Execution, found: &'a Found) -> Result<ShownTable<'a>> {
    let (location, rows, bytes, metadata_location, design, last_changed, sorted_by) = Default::default();
    let retention_days = retention::days(run.session, &found.object)?;
    let mut shown =
        ShownTable { found, retention_days, location, rows, bytes, metadata_location, design, last_changed, sorted_by };
    let outcome = run.as_owner_of(&found.object, || shown.inspect(run));
    run.progress.check_cancelled()?;
    // One damaged table must not hide the others, nor its own location.
    outcome.unwrap_or_else(|error| run.progress.warn(format!("Table {}: {}", found.object.name, error.message())));
    Ok(shown)
}

pub(crate) fn show(run: &Execution, tables: &[Found]) -> Result<Outcome> {
    let tables = tables.iter().map(|found| inspect(run, found)).collect::<Result<Vec<_>>>()?;
    Ok(Listing::of(&tables)
        .instant("created_on", |table| table.found.object.created_on)
        .text("name", |table| &table.found.object.name)
        .text("database_name", |table| &table.found.database)
        .text("schema_name", |table| &table.found.schema)
        .text("kind", |table| match table.found.object {
            Object { temporary: true, .. } => "TEMPORARY",
            Object { transient: true, .. } => "TRANSIENT",
            _ => "TABLE",
        })
        .text("comment", |table| table.found.comment())
        .text("cluster_by", |table| {
            table.design.as_ref().map(|design| clustering::shown(&design.cluster_by)).unwrap_or_default()
        })
        .count("rows", |table| table.rows)
        .count("bytes", |table| table.bytes)
        .text("owner", |table| &table.found.owner)
        .text("retention_time", |table| table.retention_days.to_string())
        .text("automatic_clustering", |table| if table.reclusters() { "ON" } else { "OFF" })
        .text("change_tracking", |table| match table.design.as_ref().and_then(|design| design.change_tracking) {
            Some(true) => "ON",
            _ => "OFF",
        })
        .flag("is_external", |table| is_a(ObjectKind::ExternalTable, &table.found.object))
        .flag("enable_schema_evolution", |table| evolves(&table.found.object))
        .fixed("owner_role_type", "ROLE")
        .flag("is_event", |table| events::is_event_table(&table.found.object))
        .fixed("is_hybrid", "N")
        .flag("is_iceberg", |table| is_a(ObjectKind::IcebergTable, &table.found.object))
        .flag("is_dynamic", |table| is_a(ObjectKind::DynamicTable, &table.found.object))
        .optional_text("external_volume_name", |table| match storage(&table.found.object) {
            Storage::Volume { volume, .. } | Storage::Foreign(firn_catalog::Foreign { volume, .. }) => Some(volume),
            _ => None,
        })
        .optional_text("variant_storage", |table| Some(variant::storage_name(table.design.as_ref()?.variant_storage)))
        .optional_text("location", |table| table.location.as_ref())
        .optional_text("metadata_location", |table| table.metadata_location.as_ref())
        .optional_text("sorted_by", |table| table.sorted_by.as_ref())
        .finish())
}
