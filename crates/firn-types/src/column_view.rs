//! Runs of column values, in the form in which readers hand them to the Parquet encoder.

use crate::SqlType;

/// The place of one text or binary value in a shared buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub start: u32,
    pub len: u32,
}

impl Extent {
    #[inline(always)]
    pub fn of(self, data: &[u8]) -> &[u8] {
        &data[self.start as usize..self.start as usize + self.len as usize]
    }
}

/// Which kind of [`Values`] a type travels as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    Narrow,
    Wide,
    Bytes,
}

impl SqlType {
    pub fn carrier(self) -> Carrier {
        match self {
            SqlType::Number { precision: 19.., .. } | SqlType::Time { .. } | SqlType::Timestamp { .. } => Carrier::Wide,
            SqlType::Varchar { .. } | SqlType::Binary { .. } => Carrier::Bytes,
            SqlType::Variant | SqlType::Object | SqlType::Array => Carrier::Bytes,
            _ => Carrier::Narrow,
        }
    }

    /// That of its leaf in a data file, which has only a time's microseconds.
    pub fn stored_carrier(self) -> Carrier {
        if self.is_time() { Carrier::Narrow } else { self.carrier() }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    /// Whatever fits 64 bits. A float is its bits, and a boolean 0 or 1.
    Narrow(&'a [i64]),
    /// Numbers of more than 18 digits, and packed [`Timestamp`](crate::Timestamp)s.
    Wide(&'a [i128]),
    /// Text, binary and packed variants. `data` is often the source file's own bytes, so that nothing is copied.
    Bytes { data: &'a [u8], extents: &'a [Extent] },
}

impl Values<'_> {
    pub fn len(&self) -> usize {
        match self {
            Values::Narrow(values) => values.len(),
            Values::Wide(values) => values.len(),
            Values::Bytes { extents, .. } => extents.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Some rows of one column.
#[derive(Clone, Copy, Debug)]
pub struct ColumnView<'a> {
    /// The values that are not NULL, in row order.
    pub values: Values<'a>,
    /// Whether each row has a value; `None` when all do.
    pub present: Option<&'a [bool]>,
}

impl ColumnView<'_> {
    pub fn rows(&self) -> usize {
        self.present.map_or(self.values.len(), <[bool]>::len)
    }
}
