//! What tells one row from another, however often it is moved or updated.
//!
//! A row's id comes from the file that it was first written to, and its position there. So new rows store none. A table
//! that tracks changes writes the id out when it rewrites the row, in a column that neither Delta nor Iceberg lists.

use firn_types::{Column, DataFile, SqlType, companion};
use twox_hash::XxHash3_128;

use crate::Table;
use crate::delta::Head;

pub const ROW_ID: &str = "_firn_row_id";
pub const ROW_ID_TYPE: SqlType = SqlType::Number { precision: 38, scale: 0 };
/// The low bits are the position, and the 86 above them a hash of the path. Together they fit 38 digits.
const POSITION_BITS: u32 = 40;

pub fn row_id_column() -> Column {
    Column::new(companion::id(0), ROW_ID, ROW_ID_TYPE)
}

pub fn is_row_id(column: &Column) -> bool {
    column.id == companion::id(0)
}

/// The id of the file's first row, unless it stores ids. The next row has the next.
pub fn first_row_id(file: &DataFile) -> i128 {
    (XxHash3_128::oneshot(file.path.as_bytes()) >> (POSITION_BITS + 2) << POSITION_BITS).cast_signed()
}

impl Table {
    /// A handle that is only for writing files. If the table tracks changes, it has the id as a last column.
    pub fn with_row_ids(&self) -> Table {
        let mut schema = self.schema().clone();
        if !self.tracks_changes() || schema.columns.iter().any(is_row_id) {
            return self.clone();
        }
        schema.columns.push(row_id_column());
        Table { snapshot: self.with_head(Head { schema, ..Head::clone(&self.head) }), proposal: None, ..self.clone() }
    }
}
