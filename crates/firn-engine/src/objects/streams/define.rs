//! CREATE STREAM.

use firn_catalog::{Kind, Object, Offset, Storage, Stream, StreamMode};
use firn_syntax::sqlparser::ast::Expr;
use firn_syntax::{Named, ObjectKind};
use firn_table::{Hold, Point};
use firn_types::{Code, Error, Options, Result};
use uuid::Uuid;

use crate::objects::registry::Registry;
use crate::objects::{directory, dynamic, placement, retention, snapshot, table, tracking, view};
use crate::state::execution::Execution;
use crate::state::locks::Writing;
use crate::state::names::{catalog_kind, check_is_a};

/// Takes its own options out of `options`.
pub(crate) fn define(
    run: &Execution,
    id: Uuid,
    on: &Named,
    point: Option<&Expr>,
    options: &mut Options,
) -> Result<Stream> {
    let source = run.session.object(catalog_kind(on.kind), &on.name)?;
    if on.kind != ObjectKind::Table {
        check_is_a(on.kind, &source, &on.name)?;
    }
    let refuse = |what: &str| Err(Error::unsupported(what).at(on.name.span));
    let mut flag = |name| options.remove(name).map_or(Ok(false), |setting| setting.boolean());
    let (has_initial_rows, is_external) =
        (flag("SHOW_INITIAL_ROWS")?, matches!(table::storage(&source), Storage::External(_)));
    let mode = match (flag("APPEND_ONLY")?, flag("INSERT_ONLY")?) {
        (false, true) if is_external => StreamMode::InsertOnly,
        (true, false) if !is_external && source.kind() == Kind::Table => StreamMode::AppendOnly,
        (false, false) if !is_external => StreamMode::Standard,
        _ => {
            let message =
                "A stream on an external table must be INSERT_ONLY, and one on a table or a view may be APPEND_ONLY.";
            return Err(Error::compilation(Code::INVALID_VALUE, message).at(on.name.span));
        }
    };
    let mut stream = Stream {
        source: Offset { table: source.id, ..Offset::default() },
        bases: Vec::new(),
        meaning: None,
        mode,
        has_initial_rows,
    };
    if source.kind() == Kind::Stage || is_external {
        if point.is_some() {
            return refuse("AT or BEFORE for a stream of files");
        }
        stream.source.offset =
            if is_external { Registry::of_external(run, &source)? } else { directory::registry(run, &source)? }
                .version();
        return Ok(stream);
    }
    if dynamic::is_view(&source) {
        return refuse("a stream on a materialized view");
    }
    let is_append_only = mode == StreamMode::AppendOnly;
    let stored = view::stored(run, &source)?;
    let mut tables = vec![source.clone()];
    if let Some(stored) = stored.clone() {
        let (followed, texts) = firn_query::tables_of_view(&run.query_context(), &source.name, stored, is_append_only)?;
        stream.meaning = Some(super::meaning(&followed, &texts));
        tables = snapshot::objects_of(run, &followed);
    }
    if source.temporary || tables.iter().any(|table| table.temporary) {
        return refuse("a stream on a temporary table or view");
    }
    // A full refresh inserts all its rows again.
    if is_append_only && tables.iter().any(|table| dynamic::of(table).is_some()) {
        return refuse("an APPEND_ONLY stream on a dynamic table");
    }
    if !is_append_only || stream.meaning.as_ref().is_some_and(|(_, scans)| scans.len() > 1) {
        let track = |table| table::check_writable(run.session, table).and_then(|()| tracking::require(run, table));
        tables.iter().try_for_each(track).map_err(|error| error.at(on.name.span))?;
    }
    let point = point.map(|point| firn_query::bind_point(&run.query_context(), point)).transpose()?;
    let offsets = tables.iter().map(|table| start(run, id, table, is_append_only, point.as_ref()));
    let mut offsets = offsets.collect::<Result<Vec<_>>>().map_err(|error| error.at(on.name.span))?;
    match stored {
        Some(_) => stream.bases = offsets,
        None => stream.source = offsets.remove(0),
    }
    Ok(stream)
}

/// Where the stream `id` starts in one of its tables.
fn start(run: &Execution, id: Uuid, object: &Object, is_append_only: bool, point: Option<&Point>) -> Result<Offset> {
    table::check_writable(run.session, object)?;
    let dropped = || Error::compilation(Code::NOT_FOUND, "The table was dropped while the statement ran.");
    let mut table = table::open_object(run, object, Writing::Vacuum)?.ok_or_else(dropped)?;
    let earlier = point.map(|point| retention::travel(run, object, &table, point)).transpose()?;
    let earlier = earlier.map(|then| then.version());
    if placement::is_outside(object) {
        table.hold(run.session.catalog.lineage()?, Hold { stream: id, version: earlier.unwrap_or(table.version()) })?;
        // Another home's VACUUM that has missed the hold has seen no later version than this.
        table.refresh()?;
    }
    let offset = earlier.unwrap_or(table.version());
    if is_append_only {
        table.inserts(offset, table.version(), false)
    } else {
        table.changes(offset, table.version())
    }?;
    Ok(Offset { table: object.id, log: table.id(), offset })
}
