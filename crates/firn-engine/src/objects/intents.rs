//! Transactions that change several tables, or a table and a stream. They are stored in the catalog, as one intent for
//! each table, and whoever opens one of the tables finishes its part.
//!
//! If all the tables are in the home, storing the intents decides the transaction. A table outside the home has
//! writers that the home's locks do not hold off, so its commit comes first and decides: if one of them has got in its
//! way, the other parts are undone.

use firn_catalog::{Definition, Intent, Object, Ownership, Role, Stream};
use firn_table::{Table, WriteSet, Writer};
use firn_types::{Code, Error, ErrorKind, Reason, Result};
use uuid::Uuid;

use super::{placement, streams, table};
use crate::state::Session;
use crate::state::execution::Execution;
use crate::state::locks::Turn;

/// A table, with changes that fitted it a moment ago.
pub(crate) struct Part<'a> {
    pub object: &'a Object,
    pub table: Table,
    pub changes: WriteSet,
}

/// Commits `parts`, and moves each stream in `consumed` to its version. It says whether every part is in its log yet.
pub(crate) fn commit(run: &Execution, parts: &mut [Part<'_>], consumed: &[(Uuid, Stream)]) -> Result<bool> {
    parts.sort_by_key(|part| (!placement::is_outside(part.object), !part.changes.may_conflict()));
    let has_outside = parts.first().is_some_and(|part| placement::is_outside(part.object));
    let in_doubt = |error: Error| error.with_hint("The transaction may or may not have taken effect.");
    let stored = run.session.catalog.write(|catalog| {
        let number = catalog.last_intent()? + 1;
        // Nobody else may decide it while this process lives, or this one could not tell how it had ended.
        let turn = has_outside.then(|| run.session.locks.turn(number, run.progress)).transpose()?;
        for (place, part) in parts.iter().enumerate() {
            let role = if place == 0 && has_outside { Role::Decides } else { Role::Follows };
            catalog.add_intent(number, part.object.id, role, &part.changes)?;
        }
        for (stream, _) in consumed.iter().filter(|_| has_outside) {
            if let Some(object) = catalog.get(*stream)? {
                catalog.add_intent(number, *stream, Role::Restores, &streams::of(&object))?;
            }
        }
        streams::advance(catalog, consumed).map(|()| (number, turn))
    });
    let (number, turn) = stored.map_err(in_doubt)?;
    if let (Some(turn), Some(first)) = (turn, parts.first()) {
        let decided = settle_until(run, first.object.id, number - 1).and_then(|()| decide(run, number, turn));
        if let Some(cause) = decided.map_err(in_doubt)? {
            return Err(cause.with_hint("The transaction was rolled back. Run it again."));
        }
    }
    let mut outcome = Ok(true);
    for Part { object, table, changes } in &mut parts[usize::from(has_outside)..] {
        let own = run.session.catalog.parts_of(number)?.into_iter().find(|intent| intent.object == object.id);
        let finished = match own {
            Some(own) => settle_until(run, object.id, own.number - 1).and_then(|()| follow(run, table, &own, changes)),
            None => table.has_changes(changes, None).map(|has| (!has).then(|| overtaken(object))),
        };
        match finished {
            Ok(None) => {}
            Ok(Some(cause)) => outcome = Err(Error::new(cause.kind(), Code::CONFLICT, abandoned(object, &cause))),
            Err(error) => {
                outcome = outcome.map(|_| false);
                run.progress.warn(format!(
                    "The transaction is committed, but other readers see it in {} only once firn opens that table. {}",
                    object.name,
                    error.message()
                ));
            }
        }
    }
    outcome
}

/// Finishes, or undoes, every stored transaction that changes a table or a stream.
pub(crate) fn settle(run: &Execution, object: Uuid) -> Result<()> {
    settle_until(run, object, i64::MAX)
}

fn settle_until(run: &Execution, id: Uuid, last: i64) -> Result<()> {
    let catalog = &run.session.catalog;
    for intent in catalog.intents(id)?.into_iter().filter(|intent| intent.number <= last) {
        if let Some(first) = catalog.parts_of(intent.transaction)?.into_iter().find(|part| part.role == Role::Decides) {
            settle_until(run, first.object, first.number - 1)?;
            let turn = run.session.locks.turn(intent.transaction, run.progress)?;
            if let Some(cause) = decide(run, intent.transaction, turn)? {
                run.progress.warn(format!("An unfinished transaction was rolled back. {}", cause.message()));
            }
        }
        if intent.role != Role::Follows {
            continue;
        }
        let Some(object) = catalog.get_even_if_dropped(id)? else { continue };
        if catalog.ownership(&object)? == Ownership::Borrowed {
            continue;
        }
        // Opened first: if the intent is still there afterwards, the table has no later one.
        let mut table = table::open_as_it_is(run.session, &object)?;
        if catalog.parts_of(intent.transaction)?.iter().any(|part| part.number == intent.number)
            && let Some(cause) = follow(run, &mut table, &intent, &changes_of(&intent)?)?
        {
            run.progress.warn(abandoned(&object, &cause));
        }
        table::pass_on_warnings(run, &mut table);
    }
    Ok(())
}

/// Commits the deciding part of a transaction, or else undoes all of it and gives the cause.
fn decide(run: &Execution, transaction: i64, turn: Turn) -> Result<Option<Error>> {
    let (session, catalog) = (&*run.session, &run.session.catalog);
    let parts = catalog.parts_of(transaction)?;
    let Some(first) = parts.iter().find(|part| part.role == Role::Decides) else {
        turn.end();
        return Ok(None);
    };
    let (object, changes) = (catalog.get_even_if_dropped(first.object)?, changes_of(first)?);
    let is_live = catalog.get(first.object)?.is_some();
    let cause = match object.as_ref().map(|object| (object, table::open_as_it_is(session, object))) {
        Some((object, Ok(mut table))) if catalog.ownership(object)? == Ownership::Borrowed => {
            (!table.has_changes(&changes, Some(stored_as(session, first)?))?).then(|| overtaken(object))
        }
        Some((_, Ok(mut table))) => {
            let cause = put_in_log(session, &mut table, first, &changes)?;
            table::pass_on_warnings(run, &mut table);
            cause
        }
        Some((_, Err(error))) if is_live => return Err(error),
        // Whatever became of a dropped table's part, the others are not to wait for it.
        Some((_, Err(_))) | None => None,
    };
    catalog.write(|catalog| match cause {
        None => catalog.finish_intent(first),
        Some(_) => parts.iter().try_for_each(|part| undo(catalog, part)),
    })?;
    turn.end();
    Ok(cause)
}

/// The data files are left to VACUUM.
fn undo(catalog: &firn_catalog::Transaction, part: &Intent) -> Result<()> {
    if let (Role::Restores, Some(stream)) = (part.role, catalog.get(part.object)?) {
        let earlier: Stream = serde_json::from_str(&part.changes).map_err(unreadable)?;
        catalog.update(&Object { definition: Definition::Stream(earlier), ..stream })?;
    }
    catalog.finish_intent(part)
}

/// Commits a part of a decided transaction, or else gives it up and gives the cause.
fn follow(run: &Execution, table: &mut Table, intent: &Intent, changes: &WriteSet) -> Result<Option<Error>> {
    let cause = put_in_log(run.session, table, intent, changes)?;
    run.session.catalog.write(|catalog| catalog.finish_intent(intent)).map(|()| cause)
}

/// It gives the cause if the changes can never be committed. After an error they still may be.
fn put_in_log(session: &Session, table: &mut Table, intent: &Intent, changes: &WriteSet) -> Result<Option<Error>> {
    match table.commit_changes(changes, Some(stored_as(session, intent)?)) {
        Ok(()) => Ok(None),
        Err(error) if error.is(Reason::Conflict) || error.is(Reason::ColumnsChanged) => Ok(Some(error)),
        Err(error) => Err(error),
    }
}

/// The writers whose files wait in intents, and so may be committed although they have ended.
pub(crate) fn writers(session: &Session) -> Result<Vec<Writer>> {
    let mut writers = Vec::new();
    for intent in session.catalog.all_intents()?.iter().filter(|intent| intent.role != Role::Restores) {
        writers.extend(changes_of(intent)?.writers());
    }
    Ok(writers)
}

fn stored_as(session: &Session, intent: &Intent) -> Result<firn_table::Intent> {
    Ok(firn_table::Intent { home: session.catalog.lineage()?, number: intent.number })
}

fn changes_of(intent: &Intent) -> Result<WriteSet> {
    serde_json::from_str(&intent.changes).map_err(unreadable)
}

fn unreadable(cause: serde_json::Error) -> Error {
    Error::storage("read an unfinished transaction", cause)
}

fn overtaken(table: &Object) -> Error {
    Error::new(ErrorKind::Statement, Code::CONFLICT, format!("Table {} does not have its changes.", table.name))
}

fn abandoned(table: &Object, cause: &Error) -> String {
    let (name, cause) = (&table.name, cause.message());
    format!("A transaction's changes to table {name} were given up, and those to its other tables stand. {cause}")
}
