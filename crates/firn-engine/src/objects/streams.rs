//! Append-only streams. One is a version of its table, kept in the catalog, and shows the rows inserted since.
//!
//! A statement that consumes a stream locks it. Its offset then moves in the same write to the catalog that decides the
//! statement's transaction, or names its new table.

use firn_catalog::{Definition, Kind, Object, Stream, Transaction};
use firn_query::StreamRows;
use firn_syntax::{ObjectName, quote_identifier};
use firn_table::{Hold, Table};
use firn_types::{Code, DataFile, Error, ErrorKind, Options, Result};
use uuid::Uuid;

use super::scope::Found;
use super::{intents, placement, snapshot, table};
use crate::state::activity::Touch;
use crate::state::bound::{Access, Privilege, StreamUse};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::outcome::Listing;
use crate::state::rights::refusal;
use crate::state::transaction::{self, Window};
use crate::state::{Outcome, Session};

impl Window {
    fn files(self, table: &Table) -> impl Iterator<Item = Result<Vec<DataFile>>> {
        let Stream { offset, has_initial_rows, .. } = self.stream;
        has_initial_rows.then(|| table.data_files_at(offset)).into_iter().chain(table.inserted(offset, self.last))
    }

    fn has_rows(self, table: &Table) -> Result<bool> {
        self.files(table)
            .find(|files| !files.as_ref().is_ok_and(Vec::is_empty))
            .transpose()
            .map(|found| found.is_some())
    }

    /// Fails if they were written with other columns.
    fn all_files(self, table: &Table) -> Result<Vec<DataFile>> {
        let by_version = self.files(table).collect::<Result<Vec<_>>>()?;
        if let Some(first) = by_version.iter().position(|files| !files.is_empty()) {
            table.check_columns_since(self.stream.offset + first as u64 + u64::from(!self.stream.has_initial_rows))?;
        }
        Ok(by_version.concat())
    }
}

pub(crate) fn of(object: &Object) -> Stream {
    if let Definition::Stream(stream) = object.definition { stream } else { Stream::default() }
}

/// Takes its own options out of `options`.
pub(crate) fn define(run: &Execution, id: Uuid, source: &ObjectName, options: &mut Options) -> Result<Stream> {
    let mut flag = |name| options.remove(name).map_or(Ok(false), |setting| setting.boolean());
    let (is_append_only, has_initial_rows) = (flag("APPEND_ONLY")?, flag("SHOW_INITIAL_ROWS")?);
    if flag("INSERT_ONLY")? {
        return Err(Error::unsupported("an INSERT_ONLY stream").with_hint("On a table, use APPEND_ONLY = TRUE."));
    }
    if !is_append_only {
        return Err(Error::unsupported("a standard stream, which shows updates and deletes")
            .with_hint("Set APPEND_ONLY = TRUE for one that shows inserted rows."));
    }
    let (object, mut table) = table::open(run, source, Writing::Vacuum)?;
    if object.temporary {
        return Err(Error::unsupported("a stream on a temporary table").at(source.span));
    }
    if placement::is_outside(&object) {
        table.hold(run.session.catalog.lineage()?, Hold { stream: id, version: table.version() })?;
        // Another home's VACUUM that has missed the hold has seen no later version than this.
        table.refresh()?;
    }
    Ok(Stream { table: object.id, log: table.id(), offset: table.version(), has_initial_rows })
}

/// The table of the stream `object`, as `open` gives it.
fn source(run: &Execution, object: &Object, open: impl FnOnce(&Object) -> Result<Option<Table>>) -> Result<Table> {
    let source = run.session.catalog.get(of(object).table)?;
    let Stream { log, offset, .. } = of(object);
    let is_the_same = |table: &Table| log.is_none_or(|log| table.id() == Some(log)) && offset <= table.version();
    source.map_or(Ok(None), |source| open(&source))?.filter(is_the_same).ok_or_else(|| {
        let message =
            format!("Base table of stream '{}' was dropped or replaced, so the stream is stale.", object.name);
        Error::new(ErrorKind::Statement, Code::new(91901, "42S02"), message).with_hint("Create the stream again.")
    })
}

/// To read a stream takes SELECT on its table too.
fn authorise_source(run: &Execution, stream: &Object, table: &Object) -> Result<()> {
    if !run.session.may(&Access::of(table, Privilege::Select))? {
        return Err(refusal(&format!("Stream '{}' needs SELECT on its table.", stream.name)));
    }
    run.touches(table, Touch::ReadBelow)
}

/// Binds a stream, if the name is that of one.
pub(crate) fn rows(run: &Execution, name: &ObjectName) -> Result<Option<StreamRows>> {
    let session = &*run.session;
    let Some(found) = session.lookup(Kind::Stream, name)? else { return Ok(None) };
    if session.lookup(Kind::Table, name)?.is_some() {
        return Ok(None);
    }
    // It may have been replaced just now.
    let Some(object) = snapshot::stream(run, found.id)? else { return rows(run, name) };
    run.uses(Access::of(&object, Privilege::Select))?;
    let table = source(run, &object, |source| {
        authorise_source(run, &object, source).and_then(|()| snapshot::table(run, source, false, true))
    })?;
    let window =
        transaction::window(session, object.id).unwrap_or(Window { stream: of(&object), last: table.version() });
    let files = window.all_files(&table)?;
    if run.is_binding() {
        run.streams.borrow_mut().insert(object.id, (object, window));
    } else if run.stream_use != StreamUse::Looks && !run.streams.borrow().contains_key(&object.id) {
        let message = format!("Stream '{}' was replaced while the statement ran.", object.name);
        return Err(Error::new(ErrorKind::Statement, Code::CONFLICT, message).with_hint("Run it again."));
    }
    Ok(Some(StreamRows { table, files, offset: window.stream.offset }))
}

/// Has the open transaction go on showing what the statement sees of its streams.
pub(crate) fn pin_windows(run: &Execution) -> Result<()> {
    for (object, window) in run.streams.borrow().values() {
        transaction::pin(run.session, object.id, *window);
        if run.stream_use != StreamUse::Looks && of(object) != window.stream {
            let message =
                format!("Another session has consumed stream '{}' since this transaction read it.", object.name);
            return Err(
                Error::new(ErrorKind::Statement, Code::CONFLICT, message).with_hint("Roll back, and run it again.")
            );
        }
    }
    Ok(())
}

/// The streams that the statement consumes, each with the version to which it is to move. It gives them only once.
pub(crate) fn take_consumed(run: &Execution) -> Vec<(Uuid, u64)> {
    let read = run.streams.take().into_iter().filter(|_| run.stream_use != StreamUse::Looks);
    read.map(|(id, (_, window))| (id, window.last)).collect()
}

/// Moves each stream to the last version that was read from it.
pub(crate) fn advance(catalog: &Transaction, read: impl IntoIterator<Item = (Uuid, u64)>) -> Result<()> {
    for (id, last) in read {
        let Some(object) = catalog.get(id)? else { continue };
        let stream = Stream { offset: of(&object).offset.max(last), has_initial_rows: false, ..of(&object) };
        catalog.update(&Object { definition: Definition::Stream(stream), ..object })?;
    }
    Ok(())
}

pub(crate) fn has_data(run: &Execution, object: &Object) -> Result<bool> {
    intents::settle(run, object.id)?;
    let Some(object) = run.session.catalog.get(object.id)? else { return Ok(false) };
    let table = source(run, &object, |source| {
        authorise_source(run, &object, source).and_then(|()| table::open_unless_dropped(run, source))
    })?;
    transaction::pin(run.session, object.id, Window { stream: of(&object), last: table.version() }).has_rows(&table)
}

/// A table's streams, with those that UNDROP may bring back.
pub(crate) fn on(session: &Session, table: &Object) -> Result<Vec<Object>> {
    let mut all = [session.catalog.everywhere(Kind::Stream)?, session.catalog.dropped()?].concat();
    all.retain(|stream| stream.kind() == Kind::Stream && of(stream).table == table.id);
    Ok(all)
}

/// Before a table's files are written again with other columns, since a stream would go on reading the old ones.
pub(crate) fn check_consumed(run: &Execution, object: &Object, table: &Table) -> Result<()> {
    let refusal = |stream: &str| Error::unsupported(format!("this change of columns while {stream} has rows"));
    for stream in on(run.session, object)? {
        intents::settle(run, stream.id)?;
        let Some(stream) = run.session.catalog.get_even_if_dropped(stream.id)? else { continue };
        if (Window { stream: of(&stream), last: table.version() }).has_rows(table)? {
            let hint = match run.session.catalog.get(stream.id)? {
                Some(_) => "Consume the stream first, or drop it.",
                None => "It is in a dropped schema. UNDROP that, and consume or drop the stream.",
            };
            let name = format!("stream {}", quote_identifier(&stream.name));
            let is_seen = run.session.rights()?.sees(&stream)?;
            return Err(refusal(if is_seen { &name } else { "another role's stream" }).with_hint(hint));
        }
    }
    if let Some((offset, file)) = table.oldest_hold(run.session.catalog.lineage()?)?
        && (Window { stream: Stream { offset, ..Stream::default() }, last: table.version() }).has_rows(table)?
    {
        let hint = format!("Consume it there first. If it is gone, delete '{file}'.");
        return Err(refusal("a stream of another home").with_hint(hint));
    }
    Ok(())
}

pub(crate) fn show(session: &Session, streams: &[Found]) -> Result<Outcome> {
    let table_name = |found: &Found| {
        let table = session.catalog.get(of(&found.object).table)?;
        let name = |table: Object| match session.rights()?.reaches(&table)? {
            true => session.qualified(table.parent, &table.name),
            false => Ok("No privilege".to_owned()),
        };
        table.map(name).transpose()
    };
    let rows = streams.iter().map(|found| Ok((found, table_name(found)?))).collect::<Result<Vec<_>>>()?;
    Ok(Listing::of(&rows)
        .instant("created_on", |(found, _)| found.object.created_on)
        .text("name", |(found, _)| &found.object.name)
        .text("database_name", |(found, _)| &found.database)
        .text("schema_name", |(found, _)| &found.schema)
        .text("owner", |(found, _)| &found.owner)
        .text("comment", |(found, _)| found.comment())
        .optional_text("table_name", |(_, table)| table.as_ref())
        .fixed("source_type", "Table")
        .optional_text("base_tables", |(_, table)| table.as_ref())
        .fixed("type", "DELTA")
        .text("stale", |(_, table)| table.is_none().to_string())
        .fixed("mode", "APPEND_ONLY")
        .instant("stale_after", |_| None)
        .finish())
}
