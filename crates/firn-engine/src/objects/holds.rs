//! What this home needs of a table that other homes may VACUUM, as told to them in the table's folder.

use firn_catalog::{Object, Offset, Stream};
use firn_table::{Hold, Table};
use firn_types::Result;
use uuid::Uuid;

use super::streams::{self, of};
use super::{placement, retention, table};
use crate::state::Session;
use crate::state::execution::Execution;

/// Brings all of it up to date. No stream may be in the making: the caller holds the table's VACUUM lock.
pub(crate) fn publish(session: &Session, object: &Object, table: &Table) -> Result<()> {
    if !placement::is_outside(object) {
        return Ok(());
    }
    let home = session.catalog.lineage()?;
    table.set_holds(home, &of_streams(session, object)?)?;
    table.set_retention(home, Some(retention::days(session, object)?))
}

/// After a statement that may have changed the retention time of `changed`, or of the tables inside it.
pub(crate) fn publish_retention(run: &Execution, changed: Uuid) -> Result<()> {
    let (session, catalog) = (&*run.session, &run.session.catalog);
    for object in catalog.outside_tables()? {
        let database = catalog.get(object.parent)?.map(|schema| schema.parent);
        let is_reached = [Some(object.id), Some(object.parent), database].contains(&Some(changed));
        if is_reached && catalog.get(object.id)?.is_some() && placement::check_writable(session, &object).is_ok() {
            let (home, days) = (catalog.lineage()?, retention::days(session, &object)?);
            if let Err(error) =
                table::open_as_it_is(session, &object).and_then(|table| table.set_retention(home, Some(days)))
            {
                let lag = "Other homes learn of the table's retention time at its next VACUUM.";
                run.progress.warn(format!("{} {lag}", error.message()));
            }
        }
    }
    Ok(())
}

/// The earliest version of a table that each of its streams may need, also if an UNDROP or a rollback brings it back.
pub(crate) fn of_streams(session: &Session, table: &Object) -> Result<Vec<Hold>> {
    // In one view of the catalog, since an offset and the intent that may restore it change together.
    session.catalog.read(|| {
        let mut holds = Vec::new();
        for stream in streams::on(session, table)? {
            let earlier = session.catalog.intents(stream.id)?;
            let earlier = earlier.iter().filter_map(|intent| serde_json::from_str::<Stream>(&intent.changes).ok());
            let version = earlier.chain([of(&stream)]).filter_map(|own| own.offset_in(table.id)).min();
            holds.extend(version.map(|version| Hold { stream: stream.id, version }));
        }
        Ok(holds)
    })
}

/// Lets other homes expire what a stream has consumed. If this fails, they only keep more than they need to.
pub(crate) fn advance(run: &Execution, id: Uuid) {
    let (session, catalog) = (&*run.session, &run.session.catalog);
    let attempt = |own: &Offset| -> Result<()> {
        let Some(source) = catalog.get(own.table)?.filter(placement::is_outside) else { return Ok(()) };
        placement::check_writable(session, &source)?;
        table::open_as_it_is(session, &source)?.hold(catalog.lineage()?, Hold { stream: id, version: own.offset })
    };
    let stream = catalog.get(id).ok().flatten().as_ref().map(of);
    stream.iter().flat_map(Stream::offsets).for_each(|own| drop(attempt(own)));
}

/// For a stream that is gone for good, or never got its name.
pub(crate) fn remove(session: &Session, stream: &Object) -> Result<()> {
    for own in of(stream).offsets() {
        let source = session.catalog.get_even_if_dropped(own.table)?;
        let writable =
            source.filter(|table| placement::is_outside(table) && placement::check_writable(session, table).is_ok());
        // The table may be gone too. If not, the next VACUUM removes the hold.
        if let Some(Ok(table)) = writable.map(|source| table::open_as_it_is(session, &source)) {
            table.remove_hold(session.catalog.lineage()?, stream.id);
        }
    }
    Ok(())
}
