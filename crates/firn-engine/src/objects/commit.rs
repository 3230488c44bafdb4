//! The end of a statement and of a transaction.
//!
//! One table's write set becomes one commit. Several, or one and a consumed stream, go by way of [`super::intents`].

use firn_types::{Code, Error, ErrorKind, Result};

use super::intents::{self, Part};
use super::{holds, streams, table};
use crate::state::execution::Execution;
use crate::state::transaction::{self, Transaction};

/// Consumes the streams of a statement that has succeeded, and ends a transaction that was only for it.
pub(crate) fn end_statement(run: &Execution, outcome: Result<()>) -> Result<()> {
    let consumed = streams::take_consumed(run);
    if outcome.is_ok() && !consumed.is_empty() {
        match &mut *run.session.transaction.borrow_mut() {
            Some(open) => open.consumed.extend(consumed),
            None => {
                run.session.catalog.write(|catalog| streams::advance(catalog, &consumed))?;
                consumed.iter().for_each(|(stream, _)| holds::advance(run, *stream));
            }
        }
    }
    match outcome {
        Ok(()) if run.owns_transaction => commit(run).inspect_err(|_| transaction::roll_back(run.session)),
        Err(_) if run.owns_transaction => {
            transaction::roll_back(run.session);
            outcome
        }
        _ => outcome,
    }
}

/// Ends the open transaction, if there is one. If this fails, the transaction is rolled back unless the error says not.
pub(crate) fn commit(run: &Execution) -> Result<()> {
    let Some(transaction) = transaction::end_to_commit(run.session)? else { return Ok(()) };
    let prepared = prepare(run, &transaction).inspect_err(|_| transaction.discard());
    let (mut lasting, temporary): (Vec<_>, Vec<_>) = prepared?.into_iter().partition(|part| !part.object.temporary);
    let consumed: Vec<_> = transaction.consumed.clone().into_iter().collect();
    let is_in_logs = match (&mut lasting[..], &consumed[..]) {
        ([], []) => true,
        ([Part { table, changes, .. }], []) => {
            table.commit_changes(changes, None).inspect_err(|_| table.discard_changes(changes))?;
            true
        }
        (parts, consumed) => intents::commit(run, parts, consumed)?,
    };
    for part in &mut lasting {
        table::pass_on_warnings(run, &mut part.table);
        run.session.account.note_change(part.object.id, false);
    }
    temporary.into_iter().try_for_each(|mut part| part.table.commit_changes(&part.changes, None))?;
    consumed.iter().for_each(|(stream, _)| holds::advance(run, *stream));
    // Source files stay while any of their rows are in no log. The next COPY with PURGE deletes them.
    for (.., part) in transaction.tables.iter().filter(|_| is_in_logs) {
        part.committed().into_iter().for_each(|warning| run.progress.warn(warning));
    }
    run.session.locks.release();
    Ok(())
}

/// The newest version of each changed table, with changes that are known to fit it.
fn prepare<'a>(run: &Execution, transaction: &'a Transaction) -> Result<Vec<Part<'a>>> {
    let mut prepared = Vec::new();
    for (object, mut changes) in
        transaction.tables.iter().filter_map(|(object, _, part)| Some((object, part.changes()?)))
    {
        let message = format!("Table '{}' was dropped or replaced, so the transaction was rolled back.", object.name);
        let table = table::open_unless_dropped(run, object)?.zip(run.session.catalog.get(object.id)?);
        let (mut table, _) = table.ok_or_else(|| Error::new(ErrorKind::Statement, Code::NOT_FOUND, message))?;
        table.prepare(&mut changes)?;
        prepared.push(Part { object, table, changes });
    }
    run.progress.check_cancelled().map(|()| prepared)
}
