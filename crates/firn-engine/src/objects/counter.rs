//! The values of sequences and AUTOINCREMENT columns, which are reserved before any row holds them: in the catalog,
//! or in the folder of a table that other homes may attach.

use std::ops::Range;
use std::sync::Arc;

use firn_catalog::{Object, StoredCounter};
use firn_load::Counter;
use firn_syntax::{Identity, quote_identifier};
use firn_table::{SharedCounter, Table};
use firn_types::{Code, Column, ColumnStats, Error, Result, Schema, SqlType, Value};
use parking_lot::Mutex;

use super::placement;
use super::sequence::{field, numbering};
use crate::state::Session;
use crate::state::execution::Execution;

const EXHAUSTED: Code = Code::new(100046, "22003");
/// Each reservation costs a sync, so they double up to this size. A crash leaves a gap of about as many values.
const MOST_AHEAD: i64 = 1 << 22;

/// One statement's counter for `column`, if that is an AUTOINCREMENT column.
pub(crate) fn of(run: &Execution, table: &Object, column: &Column) -> Option<Arc<dyn Counter>> {
    Some(counting(run.session, table, column.clone(), Identity::of(column)?))
}

/// One entry for each column.
pub(crate) fn all(run: &Execution, table: &Object, schema: &Schema) -> Vec<Option<Arc<dyn Counter>>> {
    schema.columns.iter().map(|column| of(run, table, column)).collect()
}

pub(crate) fn of_sequence(session: &Session, sequence: &Object) -> Arc<dyn Counter> {
    counting(session, sequence, as_column(sequence), numbering(sequence))
}

/// The value that a sequence would give next.
pub(crate) fn peek(session: &Session, sequence: &Object) -> Result<i64> {
    let Identity { start, step, .. } = numbering(sequence);
    Ok(start.saturating_add(step.saturating_mul(session.catalog.reserved(sequence, field(sequence))?)))
}

fn as_column(sequence: &Object) -> Column {
    Column::new(field(sequence), &sequence.name, SqlType::Integer)
}

fn counting(session: &Session, owner: &Object, column: Column, identity: Identity) -> Arc<dyn Counter> {
    let shared = || {
        let counter = SharedCounter::open(&placement::location(session, owner)?, column.id, &session.account.host)?;
        Ok((counter, session.catalog.reserved(owner, column.id)?))
    };
    let stored = match placement::is_outside(owner) {
        true => Stored::Folder(shared()),
        false => Stored::Catalog(session.catalog.counter(owner, column.id)),
    };
    let reserve = Reserve { stored, unused: 0..0, taken: 0 };
    Arc::new(ColumnCounter { column, identity, reserve: Mutex::new(reserve) })
}

/// Has the columns of a table that is being attached count on from the values that it holds, which the count of
/// another home's catalog may have given.
pub(crate) fn skip_stored_values(session: &Session, object: &Object, table: &Table) -> Result<()> {
    for column in &table.schema().columns {
        let Some(Identity { start, step, .. }) = Identity::of(column) else { continue };
        let position = |stats: &ColumnStats| match if step > 0 { &stats.upper } else { &stats.lower } {
            Some(Value::Integer(value)) => (i128::from(*value) - i128::from(start)).checked_div(step.into()),
            Some(Value::Number(value)) => (value - i128::from(start)).checked_div(step.into()),
            _ => None,
        };
        let files = table.data_files()?;
        let stats = files.iter().flat_map(|file| &file.columns).filter(|stats| stats.id == column.id);
        if let Some(last) = stats.filter_map(position).max().filter(|last| *last >= 0) {
            session.catalog.counter(object, column.id).raise(i64::try_from(last + 1).unwrap_or(i64::MAX))?;
        }
    }
    Ok(())
}

/// Has a clone count on from where its original stands. `table` is the clone's, if it is one.
pub(crate) fn carry_over(session: &Session, original: &Object, clone: &Object, table: Option<&Table>) -> Result<()> {
    let columns =
        table.iter().flat_map(|table| &table.schema().columns).filter(|column| Identity::of(column).is_some());
    for id in
        columns.map(|column| column.id).chain((clone.kind() == firn_catalog::Kind::Sequence).then(|| field(clone)))
    {
        session.catalog.counter(clone, id).raise(session.catalog.reserved(original, id)?)?;
    }
    table.map_or(Ok(()), |table| skip_stored_values(session, clone, table))
}

/// Checks that a new column can count.
pub(crate) fn check(column: &Column, identity: Identity) -> Result<()> {
    if !matches!(column.sql_type, SqlType::Integer | SqlType::Number { scale: 0, .. }) {
        return Err(Error::unsupported(format!("AUTOINCREMENT on a column of type {}", column.sql_type))
            .with_hint("Use INT, or NUMBER with no decimals."));
    }
    value_at(column, identity, 0).map(drop)
}

fn value_at(column: &Column, Identity { start, step, .. }: Identity, position: i64) -> Result<i64> {
    let value = i128::from(start) + i128::from(step) * i128::from(position);
    let fits = match column.sql_type {
        SqlType::Number { precision, .. } => value.unsigned_abs() < 10_u128.pow(precision.into()),
        _ => true,
    };
    i64::try_from(value).ok().filter(|_| fits).ok_or_else(|| {
        let (name, limit) = (quote_identifier(&column.name), if fits { SqlType::Integer } else { column.sql_type });
        let kind = if column.id <= 0 { "Sequence" } else { "AUTOINCREMENT column" };
        Error::data(EXHAUSTED, format!("{kind} {name} has run out of values: {value} does not fit {limit}"))
    })
}

#[derive(Debug)]
struct ColumnCounter {
    column: Column,
    identity: Identity,
    reserve: Mutex<Reserve>,
}

impl Counter for ColumnCounter {
    fn take(&self, count: usize) -> Result<i64> {
        if count == 0 {
            return Ok(self.identity.start);
        }
        let mut reserve = self.reserve.lock();
        let positions = reserve.next(count as i64)?;
        let first = value_at(&self.column, self.identity, positions.start)?;
        value_at(&self.column, self.identity, positions.end - 1)?;
        reserve.use_up(positions);
        Ok(first)
    }

    fn step(&self) -> i64 {
        self.identity.step
    }
}

#[derive(Debug)]
enum Stored {
    Catalog(StoredCounter),
    /// With the count that the catalog has from before. A failure to open it shows when a value is taken.
    Folder(Result<(SharedCounter, i64)>),
}

impl Stored {
    fn reserve(&mut self, count: i64) -> Result<Range<i64>> {
        match self {
            Stored::Catalog(counter) => counter.reserve(count),
            Stored::Folder(Ok((counter, least))) => counter.reserve(*least, count),
            Stored::Folder(Err(error)) => Err(error.clone()),
        }
    }

    fn release(&mut self, unused: Range<i64>) -> Result<()> {
        match self {
            Stored::Catalog(counter) => counter.release(unused),
            Stored::Folder(opened) => opened.iter().try_for_each(|(counter, _)| counter.release(unused.clone())),
        }
    }
}

/// The positions that a statement holds. It gives back the rest at its end, so that a lone writer leaves no gaps.
#[derive(Debug)]
struct Reserve {
    stored: Stored,
    unused: Range<i64>,
    taken: i64,
}

impl Reserve {
    fn next(&mut self, count: i64) -> Result<Range<i64>> {
        if self.unused.end - self.unused.start < count {
            let more = self.stored.reserve(count.max(self.taken.min(MOST_AHEAD)))?;
            self.unused = if more.start == self.unused.end { self.unused.start..more.end } else { more };
        }
        Ok(self.unused.start..self.unused.start + count)
    }

    fn use_up(&mut self, positions: Range<i64>) {
        self.taken += positions.end - positions.start;
        self.unused.start = positions.end;
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        if !self.unused.is_empty() {
            // A failure only leaves a gap.
            let _ = self.stored.release(self.unused.clone());
        }
    }
}
