//! Values that do not fit a guessed type, set aside so that the load can go on and widen their column afterwards.

use firn_types::variant::Cell;
use firn_types::{OwnedColumn, SqlType};

/// One column's values that were written as NULL.
#[derive(Clone, Debug)]
pub struct Outliers {
    /// The row of each value, rising.
    pub rows: Vec<u64>,
    /// CSV fields as text, and JSON values as packed variants.
    pub values: OwnedColumn,
    pub bytes: usize,
    pub dropped: Dropped,
    /// For a JSON key that no target named: the number and text of the first record that has it.
    pub first_record: Option<(u64, Vec<u8>)>,
}

/// What the conversion of a column's other values did not keep, and a wider type might need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    /// Some value may not be written as its type prints it, as in `1,000` or `NA`.
    pub spelling: bool,
    pub negative_zero: bool,
    /// Some number may end as the version `3.10` does.
    pub round_minor: bool,
    /// Which of the two, in JSON, became NULL.
    pub json_null: bool,
    pub missing_key: bool,
}

impl Default for Outliers {
    fn default() -> Outliers {
        let values = OwnedColumn::new(SqlType::BINARY);
        Outliers { rows: Vec::new(), values, bytes: 0, dropped: Dropped::default(), first_record: None }
    }
}

impl Outliers {
    pub fn push(&mut self, row: u64, value: &[u8]) {
        self.rows.push(row);
        self.values.push(Cell::Bytes(value));
        self.bytes += value.len() + 2 * size_of::<u64>();
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let bytes = |cell| if let Cell::Bytes(bytes) = cell { bytes } else { &[] };
        self.rows.iter().copied().zip(self.values.view().cells().map(bytes))
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.dropped == Dropped::default()
    }

    /// Moves in those of `later`, whose rows count from `first_row`.
    pub fn append(&mut self, later: &mut Outliers, first_row: u64) {
        later.iter().for_each(|(row, value)| self.push(first_row + row, value));
        self.dropped.merge(std::mem::take(&mut later.dropped));
        later.rows.clear();
        later.values.clear();
        later.bytes = 0;
    }
}

impl Dropped {
    pub fn merge(&mut self, other: Dropped) {
        self.spelling |= other.spelling;
        self.negative_zero |= other.negative_zero;
        self.round_minor |= other.round_minor;
        self.json_null |= other.json_null;
        self.missing_key |= other.missing_key;
    }
}
