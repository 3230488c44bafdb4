//! What one worker of a `firn load` has set aside, for `discover` to widen the columns by.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use firn_formats::{Origin, Outliers};
use firn_types::{Code, Error, Limits, Result};

const MOST_BYTES: u64 = 512 << 20;

/// The memory that a load's workers have left for outliers.
#[derive(Debug, Default)]
pub struct Room(AtomicUsize);

impl Room {
    pub fn new(limits: Limits) -> Room {
        Room(AtomicUsize::new((limits.memory / 8).min(MOST_BYTES) as usize))
    }

    fn take(&self, bytes: usize) -> Result<()> {
        let taken = self.0.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(bytes));
        taken.map(drop).map_err(|_| Error::data(Code::INVALID_VALUE, "Too many values do not fit their guessed types."))
    }
}

#[derive(Clone, Debug, Default)]
pub struct SetAside {
    /// How many of its unit's files, in their order, the worker wrote. The outliers' rows count through them.
    pub files: usize,
    /// By the group of source files, and the place in their records.
    pub columns: HashMap<(usize, Origin), Outliers>,
    /// For a JSON key that the plan lacks: how many pieces the worker had begun when it first met it.
    pub first_pieces: HashMap<(usize, Origin), usize>,
    pub(crate) pieces: usize,
}

impl SetAside {
    pub(crate) fn add(
        &mut self,
        key: (usize, Origin),
        outliers: &mut Outliers,
        first_row: u64,
        room: &Room,
    ) -> Result<()> {
        room.take(outliers.bytes)?;
        let own = self.columns.entry(key.clone()).or_default();
        if let (None, Some(record)) = (&own.first_record, outliers.first_record.take()) {
            own.first_record = Some(record);
            self.first_pieces.insert(key, self.pieces);
        }
        own.append(outliers, first_row);
        Ok(())
    }
}
