//! The memory of loads, which comes out of the pool that queries use.
//!
//! A query takes memory as it goes, and spills when it gets none. A load sizes its buffers once, so it sets its share aside.

use std::sync::Arc;
use std::time::Duration;

use firn_query::Reservation;
use firn_table::Table;
use firn_types::{Limits, Result};

use super::execution::Execution;
use super::{Account, Session};

const LEAST_BYTES: u64 = 32_000_000;
/// With more than this for each thread, a load's row groups grow no larger; and the same for its sorted runs.
const PLAIN_BYTES: u64 = 288 << 20;
const SORTING_BYTES: u64 = 1536 << 20;
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Dropping it gives the memory back.
pub(crate) struct LoadMemory {
    pub limits: Limits,
    held: Option<(Arc<Account>, Reservation)>,
}

impl Drop for LoadMemory {
    fn drop(&mut self) {
        if let Some((account, reservation)) = self.held.take() {
            let mut loads = account.loads.lock();
            drop(reservation);
            *loads -= 1;
        }
    }
}

impl Execution<'_> {
    /// For a load into `table`, or into a new one.
    pub fn reserve_for_load(&self, table: Option<&Table>) -> Result<LoadMemory> {
        let sorts = table.is_some_and(|table| table.sort_keys().is_some() || !table.design().partition_by.is_empty());
        self.reserve(self.session.limits.threads as u64 * if sorts { SORTING_BYTES } else { PLAIN_BYTES })
    }

    /// Sets aside up to `useful` bytes, and leaves half of what is free to those who come later. The statement must have
    /// all its locks, so that those who wait for its memory wait for nothing else.
    pub fn reserve(&self, useful: u64) -> Result<LoadMemory> {
        let Session { account, limits, remote, task, .. } = &*self.session;
        // A command runs one statement at a time.
        if remote.is_none() && task.is_none() {
            return Ok(LoadMemory { limits: *limits, held: None });
        }
        loop {
            let mut loads = account.loads.lock();
            let offered = Reservation::free(account.machine) / 2;
            // It waits for no query, since one lasts until its client has read it.
            if offered >= LEAST_BYTES || *loads == 0 {
                let memory = offered.min(useful).max(LEAST_BYTES).min(limits.memory);
                *loads += 1;
                let held = Some((account.clone(), Reservation::of(memory)));
                return Ok(LoadMemory { limits: Limits { memory, ..*limits }, held });
            }
            drop(loads);
            self.progress.check_cancelled()?;
            std::thread::sleep(CHECK_INTERVAL);
        }
    }
}
