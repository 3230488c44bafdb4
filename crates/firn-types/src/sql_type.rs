//! The column types, and the Arrow types that hold them in memory.

use std::fmt;

use arrow::datatypes::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::Collation;

/// The longest declarable VARCHAR, in characters.
pub const MAX_VARCHAR_LENGTH: u32 = 128 << 20;
/// The longest declarable BINARY, in bytes.
pub const MAX_BINARY_LENGTH: u32 = 64 << 20;

/// How a timestamp relates to time zones. Both zoned kinds are instants, and a TIMESTAMP_TZ keeps its offset too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Zone {
    #[default]
    Ntz,
    Ltz,
    Tz,
}

/// A column's type. Times have the declared number of fraction digits, 0 to 9.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum SqlType {
    /// INT and its synonyms, in 64 bits.
    Integer,
    Number {
        precision: u8,
        scale: u8,
    },
    Float,
    Boolean,
    Varchar {
        length: u32,
        #[serde(default, skip_serializing_if = "Collation::is_none")]
        collation: Collation,
    },
    Binary {
        length: u32,
    },
    Date,
    Time {
        precision: u8,
    },
    Timestamp {
        zone: Zone,
        precision: u8,
    },
    /// Any semi-structured value, as packed [`variant`](crate::variant) bytes.
    Variant,
    Object,
    Array,
}

impl SqlType {
    /// VARCHAR with no length given.
    pub const VARCHAR: SqlType = SqlType::varchar(16 << 20);
    /// BINARY with no length given.
    pub const BINARY: SqlType = SqlType::Binary { length: 8 << 20 };
    pub const TIME: SqlType = SqlType::Time { precision: 9 };
    pub const TIMESTAMP_NTZ: SqlType = SqlType::Timestamp { zone: Zone::Ntz, precision: 9 };
    pub const TIMESTAMP_LTZ: SqlType = SqlType::Timestamp { zone: Zone::Ltz, precision: 9 };
    pub const TIMESTAMP_TZ: SqlType = SqlType::Timestamp { zone: Zone::Tz, precision: 9 };

    pub const fn varchar(length: u32) -> SqlType {
        SqlType::Varchar { length, collation: Collation::NONE }
    }

    pub fn collation(self) -> Collation {
        if let SqlType::Varchar { collation, .. } = self { collation } else { Collation::NONE }
    }

    /// Other types than text stay as they are.
    #[must_use]
    pub fn with_collation(self, collation: Collation) -> SqlType {
        if let SqlType::Varchar { length, .. } = self { SqlType::Varchar { length, collation } } else { self }
    }

    /// Whether its values are [`Timestamp`](crate::Timestamp)s.
    pub fn is_time(self) -> bool {
        matches!(self, SqlType::Time { .. } | SqlType::Timestamp { .. })
    }

    pub fn is_instant(self) -> bool {
        matches!(self, SqlType::Timestamp { zone: Zone::Ltz | Zone::Tz, .. })
    }

    pub fn has_offsets(self) -> bool {
        matches!(self, SqlType::Timestamp { zone: Zone::Tz, .. })
    }

    pub fn has_nanos(self) -> bool {
        matches!(self, SqlType::Time { precision: 7.. } | SqlType::Timestamp { precision: 7.., .. })
    }

    pub fn is_semi_structured(self) -> bool {
        matches!(self, SqlType::Variant | SqlType::Object | SqlType::Array)
    }

    /// The type in record batches. Times are packed, as Arrow's own types hold either too few years or too few digits.
    pub fn arrow_type(self) -> DataType {
        match self {
            SqlType::Integer => DataType::Int64,
            SqlType::Number { precision, scale } => DataType::Decimal128(precision, scale.cast_signed()),
            SqlType::Float => DataType::Float64,
            SqlType::Boolean => DataType::Boolean,
            SqlType::Varchar { .. } => DataType::Utf8,
            SqlType::Binary { .. } | SqlType::Variant | SqlType::Object | SqlType::Array => DataType::Binary,
            SqlType::Date => DataType::Date32,
            SqlType::Time { .. } | SqlType::Timestamp { .. } => DataType::Decimal128(29, 0),
        }
    }

    /// The type in which a reader of data files gives a scalar.
    pub fn stored_type(self) -> DataType {
        match self {
            SqlType::Time { .. } => DataType::Int64,
            SqlType::Timestamp { zone: Zone::Ntz, .. } => DataType::Timestamp(TimeUnit::Microsecond, None),
            SqlType::Timestamp { .. } => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            _ => self.arrow_type(),
        }
    }
}

/// A spelling that CREATE TABLE reads back as the same type.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SqlType::Integer => write!(f, "BIGINT"),
            SqlType::Number { precision, scale } => write!(f, "NUMBER({precision},{scale})"),
            SqlType::Float => write!(f, "FLOAT"),
            SqlType::Boolean => write!(f, "BOOLEAN"),
            SqlType::Varchar { length, collation } if collation.is_none() => write!(f, "VARCHAR({length})"),
            SqlType::Varchar { length, collation } => write!(f, "VARCHAR({length}) COLLATE '{collation}'"),
            SqlType::Binary { length } => write!(f, "BINARY({length})"),
            SqlType::Date => write!(f, "DATE"),
            SqlType::Time { precision } => write!(f, "TIME({precision})"),
            SqlType::Timestamp { zone: Zone::Ntz, precision } => write!(f, "TIMESTAMP_NTZ({precision})"),
            SqlType::Timestamp { zone: Zone::Ltz, precision } => write!(f, "TIMESTAMP_LTZ({precision})"),
            SqlType::Timestamp { zone: Zone::Tz, precision } => write!(f, "TIMESTAMP_TZ({precision})"),
            SqlType::Variant => write!(f, "VARIANT"),
            SqlType::Object => write!(f, "OBJECT"),
            SqlType::Array => write!(f, "ARRAY"),
        }
    }
}
