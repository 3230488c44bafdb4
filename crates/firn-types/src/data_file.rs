//! What a writer knows about a finished Parquet file, and a commit records.

use serde::{Deserialize, Serialize};

use crate::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// Relative to the table's folder, and not URI-encoded.
    pub path: String,
    pub size: u64,
    pub rows: u64,
    pub columns: Vec<ColumnStats>,
    /// Of the footer, which has those of the rest. Other writers' files have none, nor do those of home format 6.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<u64>,
    /// Set if OPTIMIZE or `firn archive` wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packing: Option<Packing>,
    /// Where each row group starts, if that is known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub splits: Vec<u64>,
}

impl DataFile {
    /// Equal for the files of one partition, given the ids of the partition columns.
    pub fn partition_key(&self, ids: &[i32]) -> String {
        let stats = self.columns.iter().filter(|stats| ids.contains(&stats.id));
        format!("{:?}", stats.map(|stats| &stats.lower).collect::<Vec<_>>())
    }

    /// Records whole the value that all rows have in a column. Bounds would shorten a long one.
    pub fn set_only_value(&mut self, id: i32, value: Value) {
        if let Some(stats) = self.columns.iter_mut().find(|stats| stats.id == id) {
            (stats.lower, stats.upper) = (Some(value.clone()), Some(value));
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packing {
    /// The ids of the columns by which the whole file is sorted, rising, with NULLs last.
    pub order: Vec<i32>,
    /// The table's cluster keys and policy at the time. Once they change, the file is due again.
    pub cluster_by: Vec<String>,
    pub is_optimized: bool,
}

/// How a table's new files hold its VARIANT, OBJECT and ARRAY columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum VariantStorage {
    /// Parquet Variant, with frequent paths as columns of their own.
    #[default]
    Shredded,
    /// Parquet Variant, each value in one piece.
    Whole,
    /// JSON text, for readers that have no Variant type.
    Json,
}

/// A bound holds for every value in the file other than NULL and NaN, or it is `None`.
/// Bounds of long text and binary values are already shortened, the upper one rounded up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnStats {
    pub id: i32,
    pub nulls: u64,
    pub nans: u64,
    pub compressed_size: u64,
    pub lower: Option<Value>,
    pub upper: Option<Value>,
    /// A time may have nanoseconds in a [`companion`](crate::companion). The bounds are those of the microseconds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_nanos: bool,
}
