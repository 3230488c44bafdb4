//! Where a table's folder is: in the home, or in an external volume.

use firn_catalog::{Kind, Object, Ownership, Storage};
use firn_load::Stage;
use firn_store::{Access, Identity, Location};
use firn_syntax::{Create, ObjectKind};
use firn_table::Table;
use firn_types::{Code, Error, Options, Reason, Result};

use super::{access, foreign, holds, overlap, table, volume};
use crate::state::Session;
use crate::state::execution::Execution;

/// Takes the options that place a table out of `options`.
pub(crate) fn choose(run: &Execution, create: &Create, object: &Object, options: &mut Options) -> Result<Storage> {
    if let Some(location) = options.remove("LOCATION") {
        if object.temporary {
            return Err(Error::unsupported("a temporary table with a LOCATION"));
        }
        let typed = location.text()?;
        let stage =
            located(run.session, &if typed.contains("://") { typed.to_owned() } else { format!("file://{typed}") })
                .map_err(|error| error.at(location.span))?;
        return Ok(Storage::Located { url: stage.url().to_owned() });
    }
    let catalog = options.remove("CATALOG").filter(|catalog| catalog.keyword().as_deref() != Some("SNOWFLAKE"));
    let volume =
        options.remove("EXTERNAL_VOLUME").filter(|volume| volume.keyword().as_deref() != Some("SNOWFLAKE_MANAGED"));
    let volume = volume.map(|setting| access::named(run.session, Kind::Volume, &setting)).transpose()?;
    let volume = volume.map(|volume| volume::open(run.session, &volume.name)).transpose()?;
    if let Some(catalog) = catalog {
        return foreign::define(run, create, &catalog, volume, options).map(Storage::Foreign);
    }
    if create.kind != ObjectKind::EventTable
        && create.columns.is_empty()
        && create.content == firn_syntax::Content::Empty
    {
        return Err(Error::compilation(
            Code::SYNTAX,
            "an Iceberg table needs columns, or the CATALOG of files that exist",
        )
        .at(create.name.span));
    }
    let (base, is_iceberg) = (options.remove("BASE_LOCATION"), create.kind == ObjectKind::IcebergTable);
    let Some(volume) = volume else {
        let needs_volume = || Error::compilation(Code::INVALID_VALUE, "BASE_LOCATION needs an EXTERNAL_VOLUME");
        return base.map_or(Ok(Storage::Home { is_iceberg }), |base| Err(needs_volume().at(base.span)));
    };
    if object.temporary {
        return Err(Error::unsupported("a temporary table in an external volume"));
    }
    volume.check_writable()?;
    let id = object.id.simple().to_string();
    let wanted = base.as_ref().map(|base| base.text()).transpose()?.unwrap_or_default().trim_matches('/');
    volume.stage.location(wanted).map_err(|error| error.at(base.as_ref().and_then(|base| base.span)))?;
    let url = |folder: &str| format!("{}{folder}", volume.stage.url());
    // What is there is not this table's to overwrite, or to delete with it. Nor may a pending DROP reach this one.
    let is_being_dropped =
        |dropped: &Object| matches!(table::storage(dropped), Storage::Volume { url: own, .. } if *own == url(wanted));
    let folder = match wanted {
        "" => id,
        _ if run.session.catalog.dropped()?.iter().any(is_being_dropped)
            || !volume.stage.list_if_there(&format!("{wanted}/"), run.progress)?.is_empty() =>
        {
            format!("{wanted}.{}", &id[24..])
        }
        _ => wanted.to_owned(),
    };
    Ok(Storage::Volume { url: url(&folder), volume: volume.name })
}

/// A LOCATION is reached with the keys of the environment.
fn located(session: &Session, url: &str) -> Result<Stage> {
    session.external_stage(url, &Access::with_identity(Identity::Environment))
}

/// Whether a new table's LOCATION has anything in it.
pub(crate) fn holds_files(run: &Execution, object: &Object) -> Result<bool> {
    let Storage::Located { url } = table::storage(object) else { return Ok(false) };
    Ok(!located(run.session, url)?.list_if_there("", run.progress)?.is_empty())
}

/// The folder of a table that firn writes.
pub(crate) fn location(session: &Session, object: &Object) -> Result<Location> {
    match table::storage(object) {
        Storage::Home { .. } => session.home.table_location(object).map(Location::Disk),
        Storage::Volume { volume, url } => {
            session.external_stage(url, &volume::open(session, volume)?.access)?.location("")
        }
        Storage::Located { url } => located(session, url)?.location(""),
        Storage::View(_) => {
            Err(Error::compilation(Code::UNSUPPORTED, format!("'{}' is a view, where a table is needed.", object.name)))
        }
        Storage::Foreign(_) | Storage::External(_) => {
            let message = format!("Table '{}' is read-only: its files belong to someone else.", object.name);
            Err(Error::compilation(Code::UNSUPPORTED, message))
        }
    }
}

/// Whether other homes and engines may be writing it too.
pub(crate) fn is_outside(object: &Object) -> bool {
    overlap::url_of(object).is_some()
}

pub(crate) fn check_writable(session: &Session, object: &Object) -> Result<()> {
    check_owned(session, object)?;
    match table::storage(object) {
        Storage::Volume { volume, .. } => volume::open(session, volume)?.check_writable(),
        _ => location(session, object).map(drop),
    }
}

pub(crate) fn check_owned(session: &Session, object: &Object) -> Result<()> {
    if !is_outside(object) || session.catalog.ownership(object)? != Ownership::Borrowed {
        return Ok(());
    }
    let message = format!("Table '{}' is read-only: this home is a copy of the one that owns it.", object.name);
    Err(Error::compilation(Code::new(3001, "42501"), message)
        .with_hint("If this home is to take the original's place, stop that one and run firn adopt."))
}

/// Deletes whatever firn wrote for a dropped object.
pub(crate) fn remove_data(run: &Execution, object: &Object) -> Result<()> {
    let session = &*run.session;
    let is_own = match table::storage(object) {
        Storage::Home { .. } => object.kind() == Kind::Table,
        Storage::Volume { url, .. } if session.catalog.ownership(object)? != Ownership::Own => {
            run.progress.warn(format!(
                "The files of table {} stay at '{url}': this home may be a copy, and firn adopt has not been run.",
                object.name
            ));
            false
        }
        Storage::Volume { volume, .. } => match volume::open(session, volume) {
            Err(error) if error.is(Reason::NotFound) => false,
            volume => volume?.allows_writes,
        },
        Storage::Located { url } => {
            detach(session, object, url)?;
            false
        }
        Storage::View(_) | Storage::Foreign(_) | Storage::External(_) => false,
    };
    if object.kind() == Kind::Stream {
        holds::remove(session, object)?;
    }
    session.locks.forget(object);
    if is_own {
        check_not_held(session, object)?;
        let location = location(session, object)?;
        // Another process may be removing the same folder.
        Table::destroy(location.clone(), object.id, &session.account.host)
            .or_else(|error| if is_gone(&location) { Ok(()) } else { Err(error) })?;
    }
    session.home.remove_stage(object)
}

fn is_gone(location: &Location) -> bool {
    let Location::Disk(url) = location else { return false };
    url.to_file_path().is_ok_and(|folder| matches!(folder.try_exists(), Ok(false)))
}

fn check_not_held(session: &Session, object: &Object) -> Result<()> {
    // A damaged table must be possible to drop.
    let Ok(table) = table::open_as_it_is(session, object) else { return Ok(()) };
    table.oldest_hold(session.catalog.lineage()?)?.map_or(Ok(()), |(_, file)| {
        let cause = format!("another home has a stream on it. If that is gone, delete '{file}'.");
        Err(Error::storage(format!("delete the files of table {}", object.name), cause))
    })
}

/// The rows at a LOCATION outlive the table's name, but its holds and the rows that its loads rejected do not.
fn detach(session: &Session, object: &Object, url: &str) -> Result<()> {
    let is_last_name =
        overlap::tables_at(session, url).is_ok_and(|names| names.iter().map(|name| name.id).eq([object.id]));
    match table::open_as_it_is(session, object) {
        Ok(table) if is_last_name && check_owned(session, object).is_ok() => {
            let home = session.catalog.lineage()?;
            table.set_holds(home, &[])?;
            table.set_retention(home, None)?;
            table.remove_rejected_rows()
        }
        _ => Ok(()),
    }
}
