//! Which rows a statement updates or deletes. A row is known by its *place*: its position among those of a snapshot.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::Int64Type;
use firn_types::{Code, Error, Result};
use serde::{Deserialize, Serialize};

use crate::bind::Fate;

const BLOCK_ROWS: u64 = 64 * 32;

#[derive(Clone, Copy, Debug, Default)]
pub struct Changed {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    /// The updated rows that joined more than one other row.
    pub multi_joined: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    inserted: u64,
    /// Those that are updated or deleted.
    pub removed: Places,
    updated: Places,
    multi_joined: Places,
}

impl Tally {
    /// Takes note of rows whose first columns are their place and their fate. It says which of them are to be written.
    /// The table's `width` columns follow, and then perhaps the row's id.
    pub fn add(&mut self, rows: &RecordBatch, width: usize, needs_one_match: bool) -> Result<BooleanArray> {
        let (places, fates) = (rows.column(0).as_primitive::<Int64Type>(), rows.column(1).as_primitive::<Int64Type>());
        let is_written = |row: usize| {
            if places.is_null(row) {
                self.inserted += 1;
                return Ok(true);
            }
            let (place, is_update) = (places.value(row).cast_unsigned(), fates.value(row) == Fate::Update as i64);
            let is_first = self.removed.insert(place);
            // Deleting a row twice has one meaning.
            if !is_first && needs_one_match && (is_update || self.updated.contains(place)) {
                return Err(duplicate(&format!(
                    "\nRow Values: [{}]",
                    values(rows.columns()[2..].iter().take(width), row)
                )));
            }
            if is_update {
                if is_first { &mut self.updated } else { &mut self.multi_joined }.insert(place);
            }
            Ok(is_first && is_update)
        };
        (0..rows.num_rows()).map(is_written).collect::<Result<Vec<_>>>().map(BooleanArray::from)
    }

    /// Adds another thread's. Where any match will do, one thread gets all those of a row, so that cannot fail here.
    pub fn merge(&mut self, other: &Tally) -> Result<()> {
        if self.updated.overlaps(&other.removed) || self.removed.overlaps(&other.updated) {
            return Err(duplicate(""));
        }
        self.inserted += other.inserted;
        self.removed.extend(&other.removed);
        self.updated.extend(&other.updated);
        self.multi_joined.extend(&other.multi_joined);
        Ok(())
    }

    pub fn changed(&self) -> Changed {
        let [removed, updated, multi_joined] =
            [&self.removed, &self.updated, &self.multi_joined].map(|places| places.count(0..u64::MAX));
        Changed { inserted: self.inserted, updated, deleted: removed - updated, multi_joined }
    }
}

fn values<'a>(columns: impl Iterator<Item = &'a ArrayRef>, row: usize) -> String {
    let shown = |values: &ArrayRef| {
        let text = arrow::util::display::array_value_to_string(values, row).unwrap_or_default();
        firn_types::convert::excerpt(text.as_bytes())
    };
    columns.take(12).map(shown).collect::<Vec<_>>().join(", ")
}

fn duplicate(values: &str) -> Error {
    Error::data(Code::new(100090, "42P18"), format!("Duplicate row detected during DML action{values}")).with_hint(
        "Several source rows match one target row. Keep one of each, as with QUALIFY ROW_NUMBER() OVER (...) = 1.",
    )
}

/// A set of rows, with a bit for each in the blocks that have any.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Places(BTreeMap<u64, [u64; 32]>);

impl Places {
    pub fn contains(&self, place: u64) -> bool {
        let word = |block: &[u64; 32]| block[(place % BLOCK_ROWS / 64) as usize];
        self.0.get(&(place / BLOCK_ROWS)).is_some_and(|block| word(block) >> (place % 64) & 1 == 1)
    }

    /// Says whether it is new.
    fn insert(&mut self, place: u64) -> bool {
        let word = &mut self.0.entry(place / BLOCK_ROWS).or_default()[(place % BLOCK_ROWS / 64) as usize];
        let bit = 1 << (place % 64);
        std::mem::replace(word, *word | bit) & bit == 0
    }

    pub fn count(&self, range: Range<u64>) -> u64 {
        let below = |first: u64, end: u64| u64::MAX.unbounded_shr(64 - end.saturating_sub(first).min(64) as u32);
        let words = self.blocks(&range).flat_map(|(block, words)| (block * BLOCK_ROWS..).step_by(64).zip(words));
        words
            .map(|(first, word)| u64::from((word & below(first, range.end) & !below(first, range.start)).count_ones()))
            .sum()
    }

    /// It has at least those in `range`.
    pub fn around(&self, range: &Range<u64>) -> Places {
        Places(self.blocks(range).map(|(block, words)| (*block, *words)).collect())
    }

    fn blocks(&self, range: &Range<u64>) -> impl Iterator<Item = (&u64, &[u64; 32])> + use<'_> {
        self.0.range(range.start / BLOCK_ROWS..=range.end / BLOCK_ROWS)
    }

    fn overlaps(&self, other: &Places) -> bool {
        let mut pairs =
            self.0.iter().filter_map(|(block, words)| Some(words.iter().zip(other.0.get(block)?))).flatten();
        pairs.any(|(own, other)| own & other != 0)
    }

    fn extend(&mut self, other: &Places) {
        for (block, words) in &other.0 {
            self.0.entry(*block).or_default().iter_mut().zip(words).for_each(|(own, other)| *own |= other);
        }
    }
}
