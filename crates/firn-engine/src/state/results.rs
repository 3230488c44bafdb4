//! The ids of a session's statements, and their recent results for RESULT_SCAN.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use firn_query::SuppliedRows;
use firn_types::{Code, Error, ErrorKind, Result, Schema};
use uuid::Uuid;

use super::{Outcome, ResultSet, Session};

const MOST_RESULTS: usize = 100;
const MOST_IDS: usize = 100_000;
const MOST_BYTES: usize = 64 << 20;

/// Set once they have all been read.
type Rows = Arc<OnceLock<Vec<RecordBatch>>>;

#[derive(Clone, Default)]
pub(crate) struct Results {
    ids: Vec<Uuid>,
    /// How many came before those.
    forgotten: usize,
    kept: VecDeque<(Uuid, Schema, Rows)>,
}

fn bytes(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::get_array_memory_size).sum()
}

impl Results {
    /// For a statement whose result a server keeps.
    pub fn note(&mut self, id: Uuid) {
        // An endless loop in a procedure would otherwise fill the memory.
        if self.ids.len() == 2 * MOST_IDS {
            self.forgotten += self.ids.drain(..MOST_IDS).count();
        }
        self.ids.push(id);
    }

    /// Gives the outcome back, to be kept as it is read.
    pub fn add(&mut self, id: Uuid, outcome: Result<Outcome>) -> Result<Outcome> {
        self.note(id);
        let (mut total, mut count) = (0, 0);
        let fitting = self.kept.iter().rev().take_while(|(.., rows)| {
            (total, count) = (total + rows.get().map_or(0, |rows| bytes(rows)), count + 1);
            total <= MOST_BYTES && count < MOST_RESULTS
        });
        self.kept.drain(..self.kept.len() - fitting.count());
        match outcome? {
            Outcome::Rows(rows) => Ok(Outcome::Rows(self.keep(id, rows))),
            Outcome::Status(status) => {
                self.keep(id, Outcome::Status(status.clone()).into_rows()).batches.for_each(drop);
                Ok(Outcome::Status(status))
            }
        }
    }

    fn keep(&mut self, id: Uuid, ResultSet { columns, mut batches }: ResultSet) -> ResultSet {
        let (whole, mut copy, mut size) = (Arc::new(OnceLock::new()), Some(Vec::new()), 0);
        self.kept.push_back((id, columns.clone(), Arc::clone(&whole)));
        let batches = std::iter::from_fn(move || {
            let next = batches.next();
            match &next {
                Some(Ok(batch)) if size + batch.get_array_memory_size() <= MOST_BYTES => {
                    size += batch.get_array_memory_size();
                    copy.iter_mut().for_each(|copy| copy.push(batch.clone()));
                }
                Some(_) => copy = None,
                None => drop(copy.take().map(|copy| whole.set(copy))),
            }
            next
        });
        ResultSet { columns, batches: Box::new(batches) }
    }

    /// From 1 for the session's first statement, or from -1 for its latest.
    pub fn id(&self, number: i64) -> Option<Uuid> {
        let place = if number < 0 { self.ids.len() as i64 + number } else { number - 1 - self.forgotten as i64 };
        self.ids.get(usize::try_from(place).ok()?).copied()
    }

    /// `statement` is an id, or a number as for [`Results::id`].
    pub fn id_of(&self, statement: &str) -> Option<Uuid> {
        statement.parse().map_or_else(|_| statement.parse().ok(), |number| self.id(number))
    }
}

impl Session {
    /// Reads all of a result into memory. `what` names it if it does not fit.
    pub(crate) fn hold(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        what: &str,
    ) -> Result<Vec<RecordBatch>> {
        let mut size = 0;
        let fitting = |batch: Result<RecordBatch>| {
            let arrays = batch.iter().flat_map(RecordBatch::columns);
            size += arrays.map(|array| array.to_data().get_slice_memory_size().unwrap_or(0) as u64).sum::<u64>();
            if size <= self.limits.memory {
                batch
            } else {
                let hint = format!("--memory-limit allows {} MB. Keep the rows in a table.", self.limits.memory >> 20);
                Err(Error::unsupported(format!("{what} of more rows than fit the memory")).with_hint(hint))
            }
        };
        batches.map(fitting).collect()
    }

    /// RESULT_SCAN, which holds the rows in memory.
    pub(crate) fn kept_rows(&self, statement: &str) -> Result<SuppliedRows> {
        let id = self.results.id_of(statement).filter(|_| self.acting_owner.get().is_none());
        let missing =
            || Error::new(ErrorKind::Statement, Code::new(709, "02000"), format!("Statement {statement} not found"));
        let kept = self.results.kept.iter().find(|(known, ..)| Some(*known) == id);
        if let (Some(remote), None) = (self.remote.as_ref().filter(|_| self.is_personal()), kept) {
            let ResultSet { columns, batches } =
                id.and_then(|id| remote.results.rows(&self.user, id)).ok_or_else(missing)??;
            return Ok(SuppliedRows { columns, batches: self.hold(batches, "RESULT_SCAN")? });
        }
        let rows = kept.and_then(|(_, columns, rows)| {
            Some(SuppliedRows { columns: columns.clone(), batches: rows.get()?.clone() })
        });
        rows.ok_or_else(|| {
            missing().with_hint(format!(
                "A session keeps its last {MOST_RESULTS} results, up to {} MB, if they were read to the end.",
                MOST_BYTES >> 20
            ))
        })
    }
}
