//! Keys: bytes that are equal where variants are, and that sort as they do. Packed bytes do neither, since `1` and
//! `1e0` differ there and `256` comes before `1`.
//!
//! A key starts with the rank of its type, and no key is the start of another.

use arrow::array::{ArrayRef, BinaryArray};
use chrono_tz::Tz;
use datafusion::common::ScalarValue;
use firn_types::convert::{Reject, TextFormats};
use firn_types::variant::{Node, cast_error};
use firn_types::{MAX_BINARY_LENGTH, Result, SqlType, Timestamp};

use crate::kernels::Kernel;
use crate::typing::decimal::MAX_DIGITS;
use crate::typing::rows::{Batch, as_text};
use crate::typing::{Caster, Typed, kernel, literal};

const KEY: SqlType = SqlType::Binary { length: MAX_BINARY_LENGTH };

/// In ascending order.
enum Rank {
    /// Of an array or an object.
    End,
    Boolean,
    NegativeInfinity,
    Negative,
    Zero,
    Positive,
    Infinity,
    NotANumber,
    Text,
    Binary,
    Date,
    Time,
    Clock,
    Instant,
    Object,
    Array,
    Null,
    Undefined,
}

pub fn key(value: Typed) -> Typed {
    kernel(Kernel::VariantKey, [value], KEY)
}

pub(crate) fn run_key(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.write_rows(|row, out| {
        write(row.variant(0).node(), out);
        Ok(true)
    })
}

/// The key of a variant that is compared with a number. A string counts as the number that it spells, and JSON null
/// as NULL. Any other value equals no number, and is an error if the comparison `orders` them.
pub fn number_key(caster: &Caster, value: Typed, orders: bool) -> Typed {
    kernel(Kernel::NumberKey { orders, zone: caster.formats.zone }, [value], KEY)
}

pub(crate) fn run_number_key(batch: &Batch<'_>, orders: bool, zone: Tz) -> Result<ArrayRef> {
    let formats = TextFormats { zone, ..TextFormats::default() };
    batch.write_rows(|row, out| {
        let node = row.variant(0).node();
        match as_number(node) {
            Some(number) => write(number, out),
            None if matches!(node, Node::Null) => return Ok(false),
            None if orders => return Err(cast_error(node, SqlType::Float, Reject::Unrecognized, &formats)),
            None => out.push(Rank::Null as u8),
        }
        Ok(true)
    })
}

fn as_number(node: Node<'_>) -> Option<Node<'_>> {
    match node {
        Node::Integer(_) | Node::Decimal { .. } | Node::Double(_) => Some(node),
        Node::Text(text) => match *literal::number(str::from_utf8(text).ok()?).ok()?.constant()? {
            ScalarValue::Int64(integer) => integer.map(Node::Integer),
            ScalarValue::Decimal128(digits, _, scale) => Some(Node::Decimal { digits: digits?, scale: scale as u8 }),
            ScalarValue::Float64(float) => float.map(Node::Double),
            _ => None,
        },
        _ => None,
    }
}

/// A value behind its key, for MIN and MAX. Its length comes last, so that [`without_key`] can find it.
pub fn with_key(value: Typed) -> Typed {
    let of_text = value.collation().has_effect().then(|| value.clone().into_key());
    kernel(Kernel::WithKey, [value].into_iter().chain(of_text), KEY)
}

/// Whether [`with_key`] is needed to find the least of such values.
pub fn sorts_by_key(sql_type: SqlType) -> bool {
    sql_type.is_semi_structured() || sql_type.collation().has_effect()
}

pub(crate) fn run_with_key(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.write_rows(|row, out| {
        write(if batch.columns.len() > 1 { Node::Binary(row.bytes(1)) } else { row.variant(0).node() }, out);
        out.extend(row.bytes(0));
        out.extend((row.bytes(0).len() as u32).to_le_bytes());
        Ok(true)
    })
}

pub fn without_key(keyed: Typed, sql_type: SqlType) -> Typed {
    kernel(Kernel::WithoutKey, [keyed], sql_type)
}

pub(crate) fn run_without_key(batch: &Batch<'_>) -> Result<ArrayRef> {
    let values = batch.map_rows::<BinaryArray, _>(|row| {
        let parts = row.bytes(0).split_last_chunk();
        Ok(parts.map(|(rest, length)| &rest[rest.len() - u32::from_le_bytes(*length) as usize..]))
    })?;
    if batch.result.is_semi_structured() { Ok(values) } else { as_text(&values) }
}

pub(crate) fn of(node: Node<'_>) -> Vec<u8> {
    let mut key = Vec::new();
    write(node, &mut key);
    key
}

pub(super) fn write(node: Node<'_>, out: &mut Vec<u8>) {
    match node {
        Node::Null => out.push(Rank::Null as u8),
        Node::Undefined => out.push(Rank::Undefined as u8),
        Node::Boolean(value) => out.extend([Rank::Boolean as u8, value.into()]),
        Node::Integer(value) => write_number(value.into(), 0, out),
        Node::Decimal { digits, scale } => write_number(digits, -i16::from(scale), out),
        Node::Double(value) => write_double(value, out),
        Node::Text(text) => write_bytes(Rank::Text, text, out),
        Node::Binary(bytes) => write_bytes(Rank::Binary, bytes, out),
        Node::Date(days) => write_count(Rank::Date, days.into(), out),
        Node::Time(time) => write_time(Rank::Time, time, out),
        Node::Timestamp { time, is_zoned } => {
            write_time(if is_zoned { Rank::Instant } else { Rank::Clock }, time, out);
        }
        Node::Object(object) => {
            out.push(Rank::Object as u8);
            for (key, value) in object.iter() {
                write_bytes(Rank::Text, key, out);
                write(value.node(), out);
            }
            out.push(Rank::End as u8);
        }
        Node::Array(array) => {
            out.push(Rank::Array as u8);
            // Arrays that print alike are equal, since a file of JSON has only the one kind of null.
            array
                .iter()
                .map(|element| element.node())
                .for_each(|node| write(if node.is_null() { Node::Null } else { node }, out));
            out.push(Rank::End as u8);
        }
    }
}

fn write_count(rank: Rank, count: i64, out: &mut Vec<u8>) {
    out.push(rank as u8);
    out.extend((count ^ i64::MIN).to_be_bytes());
}

/// Nanoseconds follow a byte that is above whatever else could come next.
fn write_time(rank: Rank, time: Timestamp, out: &mut Vec<u8>) {
    write_count(rank, time.micros, out);
    if time.extra_nanos() > 0 {
        out.push(u8::MAX);
        out.extend((time.extra_nanos() as u16).to_be_bytes());
    }
}

/// Two zeros end the bytes, so a zero among them is followed by a one.
fn write_bytes(rank: Rank, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(rank as u8);
    for run in bytes.split_inclusive(|byte| *byte == 0) {
        out.extend_from_slice(run);
        out.extend((run.last() == Some(&0)).then_some(1));
    }
    out.extend([0, 0]);
}

/// `digits` times ten to the `exponent`, as its magnitude and then its digits, filled up with zeros.
fn write_number(digits: i128, exponent: i16, out: &mut Vec<u8>) {
    let Some(log) = digits.unsigned_abs().checked_ilog10() else { return out.push(Rank::Zero as u8) };
    let magnitude = (exponent + log as i16) ^ i16::MIN;
    let filled = digits.unsigned_abs() * 10_u128.pow(u32::from(MAX_DIGITS - 1).saturating_sub(log));
    let (rank, magnitude, filled) =
        if digits < 0 { (Rank::Negative, !magnitude, !filled) } else { (Rank::Positive, magnitude, filled) };
    out.push(rank as u8);
    out.extend(magnitude.to_be_bytes());
    out.extend(filled.to_be_bytes());
}

/// A double counts as its shortest digits, so that `1e-1` equals `0.1`.
fn write_double(value: f64, out: &mut Vec<u8>) {
    let text = format!("{value:e}");
    let finite = text.split_once('e').and_then(|(digits, exponent)| {
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        Some(([whole, fraction].concat().parse().ok()?, exponent.parse::<i16>().ok()? - fraction.len() as i16))
    });
    match finite {
        Some((digits, exponent)) => write_number(digits, exponent, out),
        None if value.is_nan() => out.push(Rank::NotANumber as u8),
        None => out.push(if value < 0.0 { Rank::NegativeInfinity } else { Rank::Infinity } as u8),
    }
}
