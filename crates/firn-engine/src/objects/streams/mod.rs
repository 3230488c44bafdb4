//! Streams. One is a version of each table that it follows, kept in the catalog, and shows what has changed since.
//!
//! A statement that consumes a stream locks it. Its offset then moves in the same write to the catalog that decides the
//! statement's transaction, or names its new table. `define` makes one, and `read` opens what it shows.

mod define;
mod read;

use std::collections::BTreeMap;

use firn_catalog::{Definition, Kind, Object, Storage, Stream, StreamMode, Transaction};
use firn_syntax::quote_identifier;
use firn_table::Table;
use firn_types::{Code, Error, ErrorKind, Result};
use sha2::{Digest, Sha256};
use uuid::Uuid;

pub(crate) use self::define::define;
pub(crate) use self::read::{has_data, offset, rows};
use super::scope::Found;
use super::{intents, table};
use crate::state::bound::StreamUse;
use crate::state::execution::Execution;
use crate::state::outcome::Listing;
use crate::state::{Outcome, Session, transaction};

pub(crate) fn of(object: &Object) -> Stream {
    if let Definition::Stream(stream) = &object.definition { stream.clone() } else { Stream::default() }
}

/// What decides a view's rows besides those of its tables.
fn meaning(tables: &[Table], texts: &[String]) -> (String, Vec<BTreeMap<String, i32>>) {
    let ids = |table: &Table| table.schema().columns.iter().map(|column| (column.name.clone(), column.id)).collect();
    (hex::encode(Sha256::digest(texts.join("\0"))), tables.iter().map(ids).collect())
}

/// Has the open transaction go on showing what the statement sees of its streams.
pub(crate) fn pin_windows(run: &Execution) -> Result<()> {
    for (object, window) in run.streams.borrow().values() {
        transaction::pin(run.session, object.id, window.clone());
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

/// The streams that the statement consumes, each as it is to be. It gives them only once.
pub(crate) fn take_consumed(run: &Execution) -> Vec<(Uuid, Stream)> {
    let read = run.streams.take().into_iter().filter(|_| run.stream_use != StreamUse::Looks);
    read.map(|(id, (_, window))| (id, window.next)).collect()
}

/// Moves each stream to the last versions that were read from it.
pub(crate) fn advance(catalog: &Transaction, read: &[(Uuid, Stream)]) -> Result<()> {
    for (id, next) in read {
        let Some(object) = catalog.get(*id)? else { continue };
        let mut stream = Stream { has_initial_rows: false, ..of(&object) };
        stream.offsets_mut().zip(next.offsets()).for_each(|(own, next)| own.offset = own.offset.max(next.offset));
        catalog.update(&Object { definition: Definition::Stream(stream), ..object })?;
    }
    Ok(())
}

/// The streams that follow a table or a stage, with those that UNDROP may bring back.
pub(crate) fn on(session: &Session, source: &Object) -> Result<Vec<Object>> {
    let mut all = [session.catalog.everywhere(Kind::Stream)?, session.catalog.dropped()?].concat();
    all.retain(|stream| stream.kind() == Kind::Stream && of(stream).offset_in(source.id).is_some());
    Ok(all)
}

/// As an error may name it.
pub(super) fn mention(session: &Session, stream: &Object) -> Result<String> {
    let is_seen = session.rights()?.sees(stream)?;
    Ok(if is_seen { format!("stream {}", quote_identifier(&stream.name)) } else { "another role's stream".to_owned() })
}

/// Before a table's files are written again with other columns, since a stream would go on reading the old ones.
pub(crate) fn check_consumed(run: &Execution, object: &Object, table: &Table) -> Result<()> {
    let refusal = |stream: &str| Error::unsupported(format!("this change of columns while {stream} has rows"));
    for stream in on(run.session, object)? {
        intents::settle(run, stream.id)?;
        let Some(stream) = run.session.catalog.get_even_if_dropped(stream.id)? else { continue };
        let own = of(&stream);
        if read::has_changes(&own, table, own.offset_in(object.id).unwrap_or_default(), table.version())? {
            let hint = match run.session.catalog.get(stream.id)? {
                Some(_) => "Consume the stream first, or drop it.",
                None => "It is in a dropped schema. UNDROP that, and consume or drop the stream.",
            };
            return Err(refusal(&mention(run.session, &stream)?).with_hint(hint));
        }
    }
    let mode = if table.tracks_changes() { StreamMode::Standard } else { StreamMode::AppendOnly };
    if let Some((offset, file)) = table.oldest_hold(run.session.catalog.lineage()?)?
        && read::has_changes(&Stream { mode, ..Stream::default() }, table, offset, table.version())?
    {
        let hint = format!("Consume it there first. If it is gone, delete '{file}'.");
        return Err(refusal("a stream of another home").with_hint(hint));
    }
    Ok(())
}

struct Shown<'a> {
    found: &'a Found,
    source: Option<Object>,
    /// That of the source, and then those of a view's tables. One that is gone has none.
    names: Vec<Option<String>>,
}

pub(crate) fn show(session: &Session, streams: &[Found]) -> Result<Outcome> {
    let name = |table: Object| match session.rights()?.reaches(&table)? {
        true => session.qualified(table.parent, &table.name),
        false => Ok("No privilege".to_owned()),
    };
    let mut rows = Vec::new();
    for found in streams {
        let stream = of(&found.object);
        let names = stream.offsets().map(|own| session.catalog.get(own.table)?.map(name).transpose());
        rows.push(Shown {
            found,
            source: session.catalog.get(stream.source.table)?,
            names: names.collect::<Result<_>>()?,
        });
    }
    Ok(Listing::of(&rows)
        .instant("created_on", |own| own.found.object.created_on)
        .text("name", |own| &own.found.object.name)
        .text("database_name", |own| &own.found.database)
        .text("schema_name", |own| &own.found.schema)
        .text("owner", |own| &own.found.owner)
        .text("comment", |own| own.found.comment())
        .optional_text("table_name", |own| own.names[0].as_ref())
        .text("source_type", |own| match own.source.as_ref().map(|source| (source.kind(), table::storage(source))) {
            Some((Kind::Stage, _)) => "Stage",
            Some((_, Storage::View(_))) => "View",
            Some((_, Storage::External(_))) => "External Table",
            _ => "Table",
        })
        .optional_text("base_tables", |own| {
            let bases = own.names[usize::from(own.names.len() > 1)..].iter().cloned();
            Some(bases.collect::<Option<Vec<_>>>()?.join(", "))
        })
        .fixed("type", "DELTA")
        .text("stale", |own| own.names.contains(&None).to_string())
        .text("mode", |own| match of(&own.found.object).mode {
            StreamMode::Standard => "DEFAULT",
            StreamMode::AppendOnly => "APPEND_ONLY",
            StreamMode::InsertOnly => "INSERT_ONLY",
        })
        .instant("stale_after", |_| None)
        .fixed("invalid_reason", "N/A")
        .fixed("owner_role_type", "ROLE")
        .finish())
}
