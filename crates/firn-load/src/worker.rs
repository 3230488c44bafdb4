//! One thread's way from blocks to data files.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use firn_formats::{Block, ReadError, Reader, RowError};
use firn_types::{DataFile, Progress, Result, ThreadTimes, timed};
use serde::{Deserialize, Serialize};

use crate::outliers::SetAside;
use crate::output::Output;
use crate::rejected::Rejected;
use crate::shape::{Provenance, Shaped, Shaper};
use crate::unit::Site;

/// What became of some records.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub written: u64,
    pub rejected: u64,
    pub first_error: Option<RowError>,
    /// As many of the rejected as the load may keep, in no set order.
    pub kept: Vec<Rejected>,
    /// Some column that is matched by name got a value.
    pub has_named_value: bool,
}

impl Tally {
    /// `other` must count its rows from the same place.
    pub fn merge(&mut self, other: Tally) {
        self.written += other.written;
        self.rejected += other.rejected;
        self.first_error = self.first_error.take().into_iter().chain(other.first_error).min_by_key(|error| error.row);
        self.kept.extend(other.kept);
        self.has_named_value |= other.has_named_value;
    }

    /// For a file that fails as a whole.
    pub fn forget_rejected(&mut self) {
        (self.rejected, self.first_error, self.kept) = (0, None, Vec::new());
    }

    fn reject(&mut self, shaped: &Shaped<'_>, site: &Site<'_>) {
        let Some(first) = shaped.bad.first() else { return };
        self.rejected += shaped.bad.len() as u64;
        if self.first_error.as_ref().is_none_or(|known| shaped.run.rows_before < known.row - 1) {
            self.first_error = Some(shaped.error(first, true));
        }
        for bad in shaped.bad.iter().take_while(|_| !site.recipe.aborts && !site.allowance.is_spent()) {
            let rejected = Rejected::record(shaped.error(bad, false), &shaped.run.records.text(bad.record));
            self.kept.extend(site.allowance.admits(&rejected).then_some(rejected));
        }
    }
}

pub struct Worker<'a> {
    site: &'a Site<'a>,
    shaper: Option<Shaper>,
    output: Output<'a>,
    /// For the piece in hand.
    pub tally: Tally,
    /// In all its pieces.
    written: u64,
    set_aside: SetAside,
    clock: Clock<'a>,
}

/// Adds a thread's times to the profile, however it ends.
struct Clock<'a> {
    progress: &'a Progress,
    place: usize,
    times: ThreadTimes,
    began: std::time::SystemTime,
}

impl Drop for Clock<'_> {
    fn drop(&mut self) {
        self.progress.profile().end_thread(self.place, self.began, self.times);
    }
}

impl<'a> Worker<'a> {
    pub fn new(site: &'a Site<'a>) -> Worker<'a> {
        let clock = Clock {
            progress: site.progress,
            place: site.progress.profile().start_thread(),
            times: ThreadTimes::default(),
            began: std::time::SystemTime::now(),
        };
        let (output, (tally, set_aside)) = (Output::new(site.table, site.limits), Default::default());
        Worker { site, shaper: None, output, tally, written: 0, set_aside, clock }
    }

    pub fn read(&mut self, reader: &mut Reader<'_>, block: &mut Block) -> Result<bool, ReadError> {
        timed(&mut self.clock.times.reading, || reader.next(block))
    }

    /// Comes before each piece's first block.
    pub fn turn_to(&mut self, provenance: Arc<Provenance>) {
        self.set_aside.pieces += 1;
        match &mut self.shaper {
            Some(shaper) => shaper.turn_to(provenance),
            none => *none = Some(Shaper::new(provenance)),
        }
    }

    /// Returns whether to read on.
    pub fn consume(&mut self, block: &Block) -> Result<bool> {
        let Worker { site, shaper: Some(shaper), output, tally, written, set_aside, clock } = self else {
            return Err(firn_types::Error::internal("a block came before its file"));
        };
        site.check_wanted()?;
        let (written_before, started, mut writing) = (tally.written, Instant::now(), Duration::ZERO);
        let layout = shaper.layout();
        shaper.shape(block, &mut |shaped| {
            tally.has_named_value = tally.has_named_value || shaped.has_named_value(&layout);
            tally.reject(&shaped, site);
            if shaped.rows == 0 || site.recipe.hopeless_at.is_some_and(|limit| tally.rejected >= limit) {
                return Ok(());
            }
            tally.written += shaped.rows as u64;
            timed(&mut writing, || output.write(&shaped.columns))
        })?;
        if let Some(group) = layout.exact.as_ref().and_then(|exact| exact.outlier_group) {
            let mut kept = Ok(());
            shaper.take_outliers(&mut |origin, outliers| {
                kept = kept
                    .clone()
                    .and_then(|()| set_aside.add((group, origin.clone()), outliers, *written, &site.recipe.room));
            });
            kept?;
        }
        *written += tally.written - written_before;
        clock.times.converting += started.elapsed().saturating_sub(writing);
        clock.times.writing += writing;
        site.progress.rows_done.fetch_add(tally.written - written_before, Relaxed);
        Ok(!(site.recipe.aborts && tally.rejected > 0))
    }

    pub fn finish(mut self) -> Result<(Vec<DataFile>, SetAside)> {
        let files = timed(&mut self.clock.times.writing, || self.output.finish())?;
        self.set_aside.files = files.len();
        Ok((files, self.set_aside))
    }
}
