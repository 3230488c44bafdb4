//! Single values: column defaults and the bounds in statistics.

use serde::{Deserialize, Serialize};

/// A value that is not NULL. Its column's [`SqlType`](crate::SqlType) gives the scale or the zone.
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Value {
    Boolean(bool),
    Integer(i64),
    /// The digits of a NUMBER, without the point.
    Number(i128),
    Float(#[serde(with = "float_bits")] f64),
    Text(String),
    Binary(Vec<u8>),
    /// Days since 1970-01-01.
    Date(i32),
    /// Microseconds since midnight.
    Time(i64),
    /// Microseconds since 1970-01-01.
    Timestamp(i64),
    /// A time or a timestamp with all that it holds. No bound is one.
    Precise(crate::Timestamp),
}

/// JSON has no infinity and no NaN, so floats travel as their bits.
mod float_bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(value.to_bits())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        u64::deserialize(deserializer).map(f64::from_bits)
    }
}
