//! Takes the annotations off a Parquet schema, so that the library hands over values as they are stored.
//!
//! It would otherwise wrap INT96 into 64-bit nanoseconds, drop an interval's months, and fail a file for one bad string.

use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::schema::types::{BasicTypeInfo, Type, TypePtr};

use crate::DocumentFormat;
use crate::containers::guard::Failure;
use crate::containers::leaf::{Clock, Leaf, Unit};

/// How the options have annotations read.
#[derive(Clone, Copy)]
pub struct Rules {
    binary_as_text: bool,
    uses_logical_types: Option<bool>,
    is_vectorized: bool,
}

impl Rules {
    const EXACT: Rules = Rules { binary_as_text: false, uses_logical_types: Some(true), is_vectorized: true };

    pub fn new(format: &DocumentFormat) -> Rules {
        let DocumentFormat { binary_as_text, use_logical_type: uses_logical_types, .. } = *format;
        let legacy = Rules { binary_as_text, uses_logical_types, is_vectorized: false };
        if format.use_vectorized_scanner { Rules::EXACT } else { legacy }
    }

    /// The type without annotations on its leaves, whose meanings are added to `leaves`.
    pub fn strip(self, original: &Type, leaves: &mut Vec<Leaf>) -> Result<TypePtr, Failure> {
        let info = original.get_basic_info();
        let stripped = match *original {
            Type::GroupType { ref fields, .. } => {
                let logical = info.logical_type_ref();
                let rules = if matches!(logical, Some(LogicalType::Variant(_))) { Rules::EXACT } else { self };
                let group = Type::group_type_builder(info.name())
                    .with_converted_type(info.converted_type())
                    .with_logical_type(logical.cloned())
                    .with_fields(fields.iter().map(|field| rules.strip(field, leaves)).collect::<Result<_, _>>()?);
                if info.has_repetition() { group.with_repetition(info.repetition()) } else { group }.build()?
            }
            Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
                leaves.push(match (info.converted_type(), u32::try_from(precision), u32::try_from(scale)) {
                    (ConvertedType::DECIMAL, Ok(precision), Ok(scale @ ..=76)) => Leaf::Decimal { precision, scale },
                    (ConvertedType::DECIMAL, ..) => return Err(format!("a decimal has a scale of {scale}").into()),
                    _ => self.leaf(info, physical_type),
                });
                let (physical_type, length) = match physical_type {
                    Physical::INT96 => (Physical::FIXED_LEN_BYTE_ARRAY, 12),
                    other => (other, type_length),
                };
                let leaf = Type::primitive_type_builder(info.name(), physical_type);
                leaf.with_repetition(info.repetition()).with_length(length).build()?
            }
        };
        Ok(Arc::new(stripped))
    }

    fn leaf(self, info: &BasicTypeInfo, physical: Physical) -> Leaf {
        use ConvertedType::*;
        let unit = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => Unit::Millis,
            TimeUnit::MICROS => Unit::Micros,
            TimeUnit::NANOS => Unit::Nanos,
        };
        let time = |unit| Leaf::Time { unit, is_loose: unit == Unit::Nanos && self.uses_logical_types == Some(false) };
        match (info.logical_type_ref(), info.converted_type(), physical) {
            (Some(LogicalType::Timestamp(stamp)), ..) => self.timestamp(unit(&stamp.unit), stamp.is_adjusted_to_u_t_c),
            (Some(LogicalType::Time(of_day)), ..) => time(unit(&of_day.unit)),
            (Some(LogicalType::Uuid), ..) => Leaf::Uuid,
            (Some(LogicalType::Float16), ..) | (_, _, Physical::FLOAT | Physical::DOUBLE) => Leaf::Float,
            (_, TIMESTAMP_MILLIS, _) => self.timestamp(Unit::Millis, true),
            (_, TIMESTAMP_MICROS, _) => self.timestamp(Unit::Micros, true),
            (_, TIME_MILLIS, _) => time(Unit::Millis),
            (_, TIME_MICROS, _) => time(Unit::Micros),
            (_, DATE, _) => Leaf::Date,
            (_, UINT_32 | UINT_64, _) => Leaf::Unsigned,
            (_, JSON, _) => Leaf::Json,
            (_, UTF8 | ENUM, _) => Leaf::Text { is_loose: false },
            (_, INTERVAL, _) => Leaf::Interval,
            (_, _, Physical::BOOLEAN) => Leaf::Boolean,
            (_, _, Physical::INT32 | Physical::INT64) => Leaf::Integer,
            // The file does not say whether these are instants.
            (_, _, Physical::INT96) => {
                let clock = if self.is_vectorized { Clock::Instant } else { Clock::Reading };
                Leaf::Timestamp { unit: Unit::Nanos, clock, is_loose: true }
            }
            (None, NONE, _) if self.binary_as_text => Leaf::Text { is_loose: true },
            _ => Leaf::Binary,
        }
    }

    fn timestamp(self, unit: Unit, is_utc: bool) -> Leaf {
        let clock = match (self.uses_logical_types, is_utc) {
            (Some(false), _) if unit == Unit::Nanos => Clock::Integer,
            // Without logical types, Snowflake has the two the other way round.
            (Some(true), true) | (Some(false), false) => Clock::Instant,
            _ => Clock::Reading,
        };
        Leaf::Timestamp { unit, clock, is_loose: self.uses_logical_types != Some(true) }
    }
}
