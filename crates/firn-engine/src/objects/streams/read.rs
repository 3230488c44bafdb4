//! What a stream shows.

use firn_catalog::{Kind, Object, Offset, Storage, Stream, StreamMode};
use firn_query::{ChangeRange, StoredView, StreamRows, Streamed};
use firn_syntax::ObjectName;
use firn_table::{Point, Table, Versions};
use firn_types::{Code, Error, ErrorKind, Result};

use super::of;
use crate::objects::registry::Registry;
use crate::objects::{directory, external, intents, snapshot, table, view};
use crate::state::activity::Touch;
use crate::state::bound::{Access, Privilege, StreamUse};
use crate::state::execution::Execution;
use crate::state::rights::refusal;
use crate::state::transaction::{self, Window};

/// What a stream is on, as it is now.
enum Opened {
    /// One for each of the stream's offsets but a view's own.
    Tables(Vec<Table>),
    Files(Registry),
}

fn stale(stream: &Object) -> Error {
    let message = format!("Base table of stream '{}' was dropped or replaced, so the stream is stale.", stream.name);
    Error::new(ErrorKind::Statement, Code::new(91901, "42S02"), message).with_hint("Create the stream again.")
}

/// Also gives its source, and the window that the stream would have if no transaction had read it.
fn open(
    run: &Execution,
    object: &Object,
    open_table: impl Fn(&Object) -> Result<Option<Table>>,
) -> Result<(Object, Opened, Window)> {
    let (stream, catalog) = (of(object), &run.session.catalog);
    let source = catalog.get(stream.source.table)?.ok_or_else(|| stale(object))?;
    let privilege = if source.kind() == Kind::Stage { Privilege::Read } else { Privilege::Select };
    if !run.session.may(&Access::of(&source, privilege))? {
        return Err(refusal(&format!("Stream '{}' needs SELECT on its table.", object.name)));
    }
    run.touches(&source, Touch::ReadBelow)?;
    let mut next = Stream { has_initial_rows: false, ..stream.clone() };
    let opened = match (source.kind(), table::storage(&source)) {
        (Kind::Stage, _) => Opened::Files(directory::registry(run, &source)?),
        (_, Storage::External(_)) => Opened::Files(Registry::of_external(run, &source)?),
        (_, storage) => {
            let open = |Offset { table, log, offset }: &mut Offset| {
                let is_the_same = |own: &Table| log.is_none_or(|log| own.id() == Some(log)) && *offset <= own.version();
                let table = catalog.get(*table)?.map_or(Ok(None), |table| open_table(&table))?.filter(is_the_same);
                let table = table.ok_or_else(|| stale(object))?;
                *offset = table.version();
                Ok(table)
            };
            let skipped = usize::from(matches!(storage, Storage::View(_)));
            Opened::Tables(next.offsets_mut().skip(skipped).map(open).collect::<Result<_>>()?)
        }
    };
    if let Opened::Files(registry) = &opened {
        next.source.offset = registry.version();
    }
    Ok((source, opened, Window { stream, next }))
}

/// The offsets in `tables`, which are the last of those that `stream` has.
fn versions(stream: &Stream, tables: &[Table]) -> Versions {
    let offsets = stream.offsets().skip(1 + stream.bases.len() - tables.len());
    tables.iter().zip(offsets).map(|(table, own)| (table.id(), own.offset)).collect()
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
    let (source, opened, now) = open(run, &object, |table| snapshot::table(run, table, false, true))?;
    // No pin holds a list of files, so a statement that reads one twice goes by its first look.
    let earlier = run.streams.borrow().get(&object.id).map(|(_, window)| window.clone());
    let window = earlier.or_else(|| transaction::window(session, object.id)).unwrap_or(now);
    let (Window { stream, next }, mut range) = (&window, ChangeRange::default());
    let of = match opened {
        Opened::Files(registry) if source.kind() == Kind::Stage => {
            Streamed::Listing(directory::changes(run, &source, &registry, &window)?)
        }
        Opened::Files(registry) => Streamed::Files(external::of_entries(run, &source, registry.added(&window))?),
        Opened::Tables(mut tables) => {
            (range.from, range.to) = (versions(stream, &tables), versions(next, &tables));
            (range.is_append_only, range.has_initial_rows) =
                (stream.mode != StreamMode::Standard, stream.has_initial_rows);
            let stored = view::stored(run, &source)?;
            stored.iter().try_for_each(|view| check_meaning(run, &object, view))?;
            stored.map_or_else(|| Streamed::Table(tables.remove(0)), Streamed::View)
        }
    };
    if run.is_binding() {
        run.streams.borrow_mut().insert(object.id, (object, window));
    } else if run.stream_use != StreamUse::Looks && !run.streams.borrow().contains_key(&object.id) {
        let message = format!("Stream '{}' was replaced while the statement ran.", object.name);
        return Err(Error::new(ErrorKind::Statement, Code::CONFLICT, message).with_hint("Run it again."));
    }
    Ok(Some(StreamRows { of, range }))
}

/// With other SQL, or other columns under the same names, the view's rows have changed though no table's have.
fn check_meaning(run: &Execution, object: &Object, view: &StoredView) -> Result<()> {
    let Stream { meaning: Some((hash, then)), mode, .. } = of(object) else { return Ok(()) };
    let (tables, texts) =
        firn_query::tables_of_view(&run.query_context(), &object.name, view.clone(), mode != StreamMode::Standard)?;
    let (hash_now, now) = super::meaning(&tables, &texts);
    let mut columns = then.iter().zip(&now).flat_map(|(then, now)| then.iter().map(|(name, id)| (id, now.get(name))));
    if hash == hash_now && columns.all(|(then, now)| now.is_none_or(|now| now == then)) {
        return Ok(());
    }
    let message =
        format!("A view, a function or a column below stream '{}' was replaced, so the stream is stale.", object.name);
    Err(Error::new(ErrorKind::Statement, Code::new(91901, "42S02"), message).with_hint("Create the stream again."))
}

/// `AT(STREAM => ...)`.
pub(crate) fn offset(run: &Execution, name: &ObjectName) -> Result<Point> {
    let object = run.object(Kind::Stream, name, Privilege::Select)?;
    let object = snapshot::stream(run, object.id)?.unwrap_or(object);
    let (_, Opened::Tables(tables), window) = open(run, &object, |table| snapshot::table(run, table, false, true))?
    else {
        return Err(Error::unsupported("the offset of a stream of files as a point in time"));
    };
    // For any other table, it is when the last of those versions was made.
    let (versions, mut time) = (versions(&window.stream, &tables), object.created_on);
    for table in &tables {
        let then = table.at(&Point { versions: versions.clone(), ..Point::default() })?;
        time = then.and_then(|then| then.changed_at()).map_or(time, |changed| changed.max(time));
    }
    Ok(Point { time, versions, ..Point::default() })
}

/// Changes that undo each other count too, as in Snowflake.
pub(crate) fn has_data(run: &Execution, object: &Object) -> Result<bool> {
    intents::settle(run, object.id)?;
    let Some(object) = run.session.catalog.get(object.id)? else { return Ok(false) };
    let (source, opened, now) = open(run, &object, |table| table::open_unless_dropped(run, table))?;
    let window = transaction::pin(run.session, object.id, now);
    let tables = match opened {
        Opened::Files(registry) => {
            let has_lost = source.kind() == Kind::Stage && registry.removed(&window).next().is_some();
            return Ok(has_lost || registry.added(&window).next().is_some());
        }
        Opened::Tables(tables) => tables,
    };
    let ranges = versions(&window.stream, &tables).into_iter().zip(versions(&window.next, &tables));
    for (table, ((_, offset), (_, last))) in tables.iter().zip(ranges) {
        if has_changes(&window.stream, table, offset, last)? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn has_changes(stream: &Stream, table: &Table, offset: u64, last: u64) -> Result<bool> {
    if stream.has_initial_rows && !table.data_files_at(offset)?.is_empty() {
        return Ok(true);
    }
    if stream.mode == StreamMode::Standard {
        return Ok(!table.changes(offset, last)?.files.is_empty());
    }
    let first = table.inserted(offset, last).find(|files| !files.as_ref().is_ok_and(Vec::is_empty));
    first.transpose().map(|found| found.is_some())
}
