//! Tables that someone else writes, as a list of Parquet files and the way to find each column in them.
//!
//! A feature that would change which rows or values those files stand for is refused by name.

mod delta;
mod iceberg;

pub(crate) use delta::delta_scalar_type;
pub use delta::read_delta;
use firn_types::{Column, Error, SqlType};
pub use iceberg::{read_iceberg, vector_positions};

#[derive(Clone, Debug, Default)]
pub struct ForeignTable {
    pub columns: Vec<(Column, Stored)>,
    pub files: Vec<ForeignFile>,
    /// An Iceberg table's delete files, which the caller has to read.
    pub deletes: Vec<(ForeignFile, Deletes)>,
    /// A Delta table's.
    pub version: u64,
}

/// How a delete file names rows.
#[derive(Clone, Debug)]
pub enum Deletes {
    /// By the URLs of data files, and positions there.
    Positions,
    /// By a deletion vector in these bytes, for one data file.
    Vector { of: String, range: std::ops::Range<u64> },
    /// By their values in the columns of these ids.
    Equal(Vec<i32>),
}

#[derive(Clone, Debug, Default)]
pub struct ForeignFile {
    /// An absolute URL, not percent-encoded.
    pub url: String,
    pub size: u64,
    pub rows: Option<u64>,
    /// The rising positions of its deleted rows.
    pub deleted: Vec<u64>,
    /// In Iceberg these two say which delete files apply. The second is equal for the files of one partition.
    pub sequence: i64,
    pub partition: Option<String>,
}

/// Where a column's values are. In a file that lacks it, they are NULL.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Stored {
    Named(String),
    /// By field id, or in a file that has no ids by one of `names`.
    Numbered {
        id: i32,
        names: Vec<String>,
        is_partition: bool,
    },
    /// One value for each file, as text.
    Partition(Vec<Option<String>>),
}

/// The types that both formats spell alike.
fn common_type(name: &str) -> Option<SqlType> {
    Some(match name {
        "long" => SqlType::Integer,
        "float" | "double" => SqlType::Float,
        "boolean" => SqlType::Boolean,
        "string" => SqlType::VARCHAR,
        "binary" => SqlType::BINARY,
        "date" => SqlType::Date,
        "variant" => SqlType::Variant,
        _ => {
            let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            Some(SqlType::Number { precision, scale })
                .filter(|_| (1..=38).contains(&precision) && scale <= precision)?
        }
    })
}

/// As in Snowflake, a name that could be typed without quotes is given in upper case.
fn column(id: i32, name: &str, sql_type: SqlType, nullable: bool) -> Column {
    let is_plain = name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    Column { nullable, ..Column::new(id, if is_plain { name.to_ascii_uppercase() } else { name.to_owned() }, sql_type) }
}

fn unknown_type(column: &str, name: &str) -> Error {
    Error::unsupported(format!("column {column} of type {name}"))
}
