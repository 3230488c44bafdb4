//! DATA_RETENTION_TIME_IN_DAYS, and what it allows: time travel and UNDROP.

use chrono::TimeDelta;
use firn_catalog::{Kind, Object, Role, Storage, Transaction};
use firn_syntax::{ObjectKind, ObjectName};
use firn_table::{Point, Table};
use firn_types::{Code, Error, ErrorKind, Result, Setting};

use super::{intents, overlap, placement, table};
use crate::state::execution::Execution;
use crate::state::names::{already_exists, catalog_kind, label};
use crate::state::{Outcome, Session};

pub(crate) const SETTING: &str = "DATA_RETENTION_TIME_IN_DAYS";
const DEFAULT_DAYS: u32 = 1;

fn most_days(object: &Object) -> u32 {
    if object.temporary || object.transient { 1 } else { 90 }
}

pub(crate) fn set(object: &mut Object, setting: &Setting) -> Result<()> {
    let days = setting.count().ok().and_then(|days| u32::try_from(days).ok()).filter(|days| *days <= most_days(object));
    object.retention_days = Some(days.ok_or_else(|| setting.invalid(format!("from 0 to {} days", most_days(object))))?);
    Ok(())
}

/// An object's own setting, or that of what holds it.
pub(crate) fn days(session: &Session, object: &Object) -> Result<u32> {
    let inherited = || session.catalog.get(object.parent)?.map_or(Ok(DEFAULT_DAYS), |parent| days(session, &parent));
    Ok(object.retention_days.map_or_else(inherited, Ok)?.min(most_days(object)))
}

/// Drops an object, and keeps it for UNDROP if it is of a kind that can be restored.
pub(crate) fn drop_tree(session: &Session, catalog: &Transaction, object: &Object) -> Result<()> {
    let is_kept = matches!(object.kind(), Kind::Database | Kind::Schema | Kind::Table)
        && !matches!(table::storage(object), Storage::View(_) | Storage::External(_));
    if is_kept {
        session.account.note_change(object.id, false);
    }
    catalog.drop_tree(object, if is_kept { days(session, object)? } else { 0 })
}

pub(crate) fn undrop(run: &Execution, kind: ObjectKind, name: &ObjectName) -> Result<Outcome> {
    let kind = catalog_kind(kind);
    run.session.catalog.write(|catalog| {
        let parent = run.session.parent(kind, name)?;
        if catalog.find(parent, kind, &name.name)?.is_some() {
            return Err(already_exists(name).with_hint("Rename that one first."));
        }
        let missing =
            || Error::compilation(Code::NOT_FOUND, format!("{} {name} did not exist or was purged.", label(kind)));
        let mut outside = catalog.dropped()?;
        outside.retain(placement::is_outside);
        let rights = run.session.rights()?;
        if !catalog.undrop(parent, kind, &name.name, |owner| rights.has_role(owner))? {
            return Err(missing().with_hint("A role restores only what it owns.").at(name.span));
        }
        // Another table may have been attached to a LOCATION meanwhile.
        outside
            .iter()
            .try_for_each(|table| catalog.get(table.id)?.map_or(Ok(()), |_| overlap::check(run.session, table)))
    })?;
    run.session.account.note_change(firn_catalog::ROOT, false);
    Ok(Outcome::Status(format!("{} {} successfully restored.", label(kind), name.name)))
}

/// Deletes the data of objects that can no longer be restored. They are gone either way, so a failure is a warning.
pub(crate) fn remove_expired(run: &Execution) {
    remove_expired_if(run, |_| true);
}

/// It gives those that it has removed.
pub(crate) fn remove_expired_if(run: &Execution, is_wanted: impl Fn(&Object) -> bool) -> Vec<Object> {
    let catalog = &run.session.catalog;
    let warn =
        |error: &Error| run.progress.warn(format!("{} The next DROP or VACUUM will try again.", error.message()));
    let mut expired = catalog.expired().inspect_err(warn).unwrap_or_default();
    let remove = |object: &Object| {
        // A transaction that waits for this table must be decided while its log is there.
        if catalog.intents(object.id)?.iter().any(|intent| intent.role == Role::Decides) {
            intents::settle(run, object.id)?;
        }
        placement::remove_data(run, object)
    };
    expired.retain(|object| is_wanted(object) && remove(object).inspect_err(warn).is_ok());
    if !expired.is_empty() {
        catalog.forget(&expired).unwrap_or_else(|error| warn(&error));
    }
    expired
}

pub(crate) fn travel(run: &Execution, object: &Object, table: &Table, point: &Point) -> Result<Table> {
    let refusal = |message| Error::new(ErrorKind::Statement, Code::new(707, "02000"), message);
    if point.time > run.started && point.versions.is_empty() {
        return Err(refusal(format!("Future data is not yet available for table {}.", object.name)));
    }
    // A stream keeps the versions from its offset on.
    let is_held = point.versions.iter().any(|(log, _)| *log == table.id());
    let is_retained = is_held || point.time >= run.started - TimeDelta::days(days(run.session, object)?.into());
    is_retained.then(|| table.at(point)).transpose()?.flatten().ok_or_else(|| {
        refusal(format!(
            "Time travel data is not available for table {}. The requested time is either beyond the allowed time travel \
             period or before the object creation time.",
            object.name
        ))
    })
}
