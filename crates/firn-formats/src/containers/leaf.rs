//! What a stored scalar means. Parquet, ORC and Avro store the same few things, and annotate them much alike.

use std::io::Write;
use std::ops::RangeInclusive;

use apache_avro::Uuid;
use arrow::datatypes::{ArrowPrimitiveType, Decimal256Type, DecimalType, Float16Type, i256};
use firn_types::convert::excerpt;
use firn_types::variant::Node;
use firn_types::{Code, Error, Result, SqlType, Timestamp, Zone};

const OUT_OF_RANGE: Code = Code::new(100035, "22007");
const BAD_NUMBER: Code = Code::new(100039, "22003");
const INVALID_UTF8: Code = Code::new(100144, "22000");

const MICROS_PER_DAY: i64 = 86_400_000_000;
/// The years 1 to 9999.
pub const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;

const JULIAN_DAY_OF_1970: i128 = 2_440_588;

/// A value as the file has it.
#[derive(Clone, Copy, Debug)]
pub enum Raw<'a> {
    Boolean(bool),
    Int32(i32),
    Int64(i64),
    Wide(i128),
    Float32(f32),
    Float64(f64),
    Bytes(&'a [u8]),
}

/// Its number is its length in nanoseconds, unless it is packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Millis = 1_000_000,
    Micros = 1000,
    Nanos = 1,
    /// By [`Timestamp::pack`].
    Packed = 0,
}

impl Unit {
    /// `None` outside the years 1 to 9999.
    #[inline(always)]
    pub fn timestamp(self, count: i128) -> Option<Timestamp> {
        match self {
            Unit::Packed => Timestamp::unpack(count).in_range(),
            Unit::Nanos => Timestamp::of_nanos(count),
            _ => Timestamp::of_micros(i64::try_from(count).ok()?.checked_mul(self as i64 / 1000)?).in_range(),
        }
    }
}

/// What a count of time units becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Reading,
    Instant,
    /// An instant with an offset.
    Offset,
    Integer,
}

/// A loose leaf is one whose meaning the file or the options leave open. A column of a fitting type settles it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaf {
    Boolean,
    Integer,
    Unsigned,
    Float,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Text {
        is_loose: bool,
    },
    /// Text that a semi-structured column takes as the document that it spells.
    Json,
    Binary,
    Uuid,
    /// Months, days and milliseconds.
    Interval,
    Date,
    Time {
        unit: Unit,
        is_loose: bool,
    },
    Timestamp {
        unit: Unit,
        clock: Clock,
        is_loose: bool,
    },
}

impl Leaf {
    /// The column type that holds its values.
    pub fn sql_type(self) -> SqlType {
        match self {
            Leaf::Boolean => SqlType::Boolean,
            Leaf::Integer => SqlType::Integer,
            Leaf::Unsigned => SqlType::Number { precision: 20, scale: 0 },
            Leaf::Float => SqlType::Float,
            Leaf::Decimal { precision: precision @ 1..=38, scale } if scale <= precision => {
                SqlType::Number { precision: precision as u8, scale: scale as u8 }
            }
            Leaf::Decimal { .. } | Leaf::Text { .. } | Leaf::Uuid | Leaf::Interval => SqlType::VARCHAR,
            Leaf::Json => SqlType::Variant,
            Leaf::Binary => SqlType::BINARY,
            Leaf::Date => SqlType::Date,
            Leaf::Time { .. } => SqlType::TIME,
            Leaf::Timestamp { clock: Clock::Instant, is_loose: false, .. } => SqlType::TIMESTAMP_LTZ,
            Leaf::Timestamp { clock: Clock::Offset, .. } => SqlType::TIMESTAMP_TZ,
            Leaf::Timestamp { .. } => SqlType::TIMESTAMP_NTZ,
        }
    }

    /// Has a time come packed, and says whether it is one.
    pub fn pack(&mut self, has_offsets: bool) -> bool {
        match self {
            Leaf::Timestamp { .. } if has_offsets => {
                *self = Leaf::Timestamp { unit: Unit::Packed, clock: Clock::Offset, is_loose: false };
            }
            Leaf::Time { unit, .. } | Leaf::Timestamp { unit, .. } => *unit = Unit::Packed,
            _ => return false,
        }
        true
    }

    /// What it means on its way to a `target`: bytes stay bytes, and a time keeps its unit and its stored reading.
    #[inline]
    pub fn toward(self, target: SqlType) -> Leaf {
        let settled = |unit, clock| Leaf::Timestamp { unit, clock, is_loose: false };
        match (self, target) {
            (Leaf::Text { is_loose: true }, SqlType::Binary { .. }) => Leaf::Binary,
            (Leaf::Json, _) => Leaf::Text { is_loose: false },
            (Leaf::Time { unit, .. }, SqlType::Time { .. } | SqlType::Timestamp { .. }) => {
                Leaf::Time { unit, is_loose: false }
            }
            (Leaf::Time { is_loose: true, .. }, _) => Leaf::Integer,
            (Leaf::Timestamp { unit, is_loose: true, .. }, SqlType::Timestamp { zone: Zone::Ltz | Zone::Tz, .. }) => {
                settled(unit, Clock::Instant)
            }
            (
                Leaf::Timestamp { unit, is_loose: true, .. },
                SqlType::Timestamp { .. } | SqlType::Date | SqlType::Time { .. },
            ) => settled(unit, Clock::Reading),
            (Leaf::Timestamp { clock: Clock::Integer, .. }, _)
            | (Leaf::Timestamp { unit: Unit::Nanos, is_loose: true, .. }, SqlType::Integer | SqlType::Number { .. }) => {
                Leaf::Integer
            }
            _ => self,
        }
    }
}

/// Turns stored scalars into those of a variant.
pub struct Interpreter {
    /// The type of the column that the values are for.
    pub target: SqlType,
    pub replaces_invalid_characters: bool,
    /// A value that would be an error is shown as it is stored. This is for the text of a rejected record.
    pub is_lenient: bool,

    text: Vec<u8>,
}

impl Interpreter {
    pub fn new(replaces_invalid_characters: bool) -> Interpreter {
        let (target, text) = (SqlType::Variant, Vec::new());
        Interpreter { target, replaces_invalid_characters, is_lenient: false, text }
    }

    #[inline]
    pub fn node<'a>(&'a mut self, leaf: Leaf, raw: Raw<'a>) -> Result<Node<'a>> {
        match (leaf.toward(self.target), raw) {
            (Leaf::Unsigned, Raw::Int32(bits)) => Ok(Node::Integer(bits.cast_unsigned().into())),
            (Leaf::Unsigned, Raw::Int64(bits)) => Ok(Node::Decimal { digits: bits.cast_unsigned().into(), scale: 0 }),
            (Leaf::Text { is_loose }, Raw::Bytes(bytes)) => self.text(bytes, is_loose).map(Node::Text),
            (Leaf::Decimal { scale, .. }, Raw::Bytes(bytes)) => self.long_decimal(bytes, scale),
            (leaf, Raw::Bytes(bytes)) => self.annotated_bytes(leaf, bytes),
            (leaf, Raw::Int32(count)) => self.count(leaf, count.into()),
            (leaf, Raw::Int64(count)) => self.count(leaf, count.into()),
            (leaf, Raw::Wide(count)) => self.count(leaf, count),
            (_, Raw::Boolean(value)) => Ok(Node::Boolean(value)),
            (_, Raw::Float32(value)) => Ok(Node::Double(value.into())),
            (_, Raw::Float64(value)) => Ok(Node::Double(value)),
        }
    }

    /// `bytes`, as valid UTF-8.
    #[inline]
    pub fn text<'a>(&'a mut self, bytes: &'a [u8], may_be_binary: bool) -> Result<&'a [u8]> {
        if bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok() {
            return Ok(bytes);
        }
        if self.replaces_invalid_characters || self.is_lenient {
            return Ok(self.spell(format_args!("{}", String::from_utf8_lossy(bytes))));
        }
        let error = Error::data(INVALID_UTF8, format!("Invalid UTF8 detected in string '{}'", excerpt(bytes)));
        Err(error.with_hint(if may_be_binary {
            "The file does not say that this column is text. BINARY_AS_TEXT = FALSE reads it as BINARY."
        } else {
            "REPLACE_INVALID_CHARACTERS = TRUE loads U+FFFD in place of the bad bytes."
        }))
    }

    fn spell(&mut self, text: std::fmt::Arguments<'_>) -> &[u8] {
        self.text.clear();
        // Writing to memory cannot fail.
        self.text.write_fmt(text).ok();
        &self.text
    }

    fn annotated_bytes<'a>(&'a mut self, leaf: Leaf, bytes: &'a [u8]) -> Result<Node<'a>> {
        type Half = <Float16Type as ArrowPrimitiveType>::Native;
        let word = |at: usize| u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]);
        Ok(match (leaf, bytes.len()) {
            (Leaf::Float, 2) => Node::Double(Half::from_le_bytes([bytes[0], bytes[1]]).into()),
            (Leaf::Uuid, _) if let Ok(uuid) = Uuid::from_slice(bytes) => match self.target {
                SqlType::Binary { .. } => Node::Binary(bytes),
                _ => Node::Text(self.spell(format_args!("{uuid}"))),
            },
            (Leaf::Interval, 12) => {
                let (months, days, seconds, millis) = (word(0), word(4), word(8) / 1000, word(8) % 1000);
                Node::Text(self.spell(format_args!("P{months}M{days}DT{seconds}.{millis:03}S")))
            }
            // INT96: nanoseconds into a Julian day.
            (Leaf::Timestamp { .. }, 12) => {
                let days = i128::from(word(8).cast_signed()) - JULIAN_DAY_OF_1970;
                let nanos = i64::from(word(4).cast_signed()) << 32 | i64::from(word(0));
                return self.count(leaf, days * i128::from(MICROS_PER_DAY) * 1000 + i128::from(nanos));
            }
            _ => Node::Binary(bytes),
        })
    }

    #[inline]
    fn count(&mut self, leaf: Leaf, count: i128) -> Result<Node<'_>> {
        let within = |value: i128, range: RangeInclusive<i64>| value.try_into().ok().filter(|v| range.contains(v));
        let (node, what) = match leaf {
            Leaf::Decimal { scale, .. } => return Ok(self.decimal(count, scale)),
            Leaf::Date => (within(count, DAYS).map(|days: i64| Node::Date(days as i32)), "Date"),
            Leaf::Time { unit, .. } => (unit.timestamp(count).filter(|time| time.days() == 0).map(Node::Time), "Time"),
            Leaf::Timestamp { unit, clock, .. } => {
                let is_zoned = matches!(clock, Clock::Instant | Clock::Offset);
                (unit.timestamp(count).map(|time| Node::Timestamp { time, is_zoned }), "Timestamp")
            }
            _ => return Ok(Node::Integer(count as i64)),
        };
        match node {
            Some(node) => Ok(node),
            None if self.is_lenient => Ok(self.decimal(count, 0)),
            None => {
                let (count, unit) = match leaf {
                    Leaf::Time { unit: Unit::Packed, .. } | Leaf::Timestamp { unit: Unit::Packed, .. } => {
                        (Timestamp::unpack(count).micros.into(), "microseconds".to_owned())
                    }
                    Leaf::Time { unit, .. } | Leaf::Timestamp { unit, .. } => {
                        (count, format!("{unit:?}econds").to_lowercase())
                    }
                    _ => (count, "days".to_owned()),
                };
                let error = Error::data(OUT_OF_RANGE, format!("{what} of {count} {unit} is out of range"));
                Err(error.with_hint("Years run from 1 to 9999, and times from 00:00:00 to 23:59:59."))
            }
        }
    }

    #[inline]
    fn decimal(&mut self, digits: i128, scale: u32) -> Node<'_> {
        if scale <= 38 && digits.unsigned_abs() < const { 10_u128.pow(38) } {
            return Node::Decimal { digits, scale: scale as u8 };
        }
        self.wide_decimal(i256::from_i128(digits), scale)
    }

    fn long_decimal<'a>(&'a mut self, bytes: &'a [u8], scale: u32) -> Result<Node<'a>> {
        if let Some(digits) = big_endian::<16>(bytes) {
            return Ok(self.decimal(i128::from_be_bytes(digits), scale));
        }
        match big_endian::<32>(bytes) {
            Some(digits) => Ok(self.wide_decimal(i256::from_be_bytes(digits), scale)),
            None if self.is_lenient => Ok(Node::Binary(bytes)),
            None => Err(Error::data(BAD_NUMBER, format!("A decimal of {} bytes cannot be read", bytes.len()))
                .with_hint("A decimal takes 1 to 32 bytes.")),
        }
    }

    /// What does not fit 38 digits, even without its trailing zeros, becomes exact text.
    fn wide_decimal(&mut self, mut digits: i256, mut scale: u32) -> Node<'_> {
        let ten = i256::from_i128(10);
        while scale > 0 && digits % ten == i256::ZERO {
            (digits, scale) = (digits / ten, scale - 1);
        }
        match digits.to_i128() {
            Some(digits) if scale <= 38 && digits.unsigned_abs() < 10_u128.pow(38) => {
                Node::Decimal { digits, scale: scale as u8 }
            }
            _ => Node::Text(self.spell(format_args!("{}", Decimal256Type::format_decimal(digits, 77, scale as i8)))),
        }
    }
}

/// A two's-complement number, widened to `N` bytes.
#[inline]
pub fn big_endian<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let mut wide = [if bytes.first()?.cast_signed() < 0 { 0xFF } else { 0 }; N];
    wide[N.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(wide)
}
