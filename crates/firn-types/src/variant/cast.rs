//! Casts a variant to a column type, by Snowflake's rules. Loads and queries share it.

use super::{Builder, Node, Variant};
use crate::convert::{self, Reject, TextFormats, excerpt};
use crate::{Carrier, Code, Error, SqlType, Timestamp, Zone};

const FAILED_CAST: Code = Code::new(100071, "22000");

/// One value of a column, in the column's [`Carrier`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    Null,
    Narrow(i64),
    Wide(i128),
    Bytes(&'a [u8]),
}

impl From<Timestamp> for Cell<'_> {
    #[inline(always)]
    fn from(time: Timestamp) -> Self {
        Cell::Wide(time.pack())
    }
}

/// The settings and scratch space of a series of casts.
#[derive(Default)]
pub struct Cast {
    pub formats: TextFormats,
    /// Text is cut to its column's length, and not rejected.
    pub truncates_text: bool,

    builder: Builder,
    bytes: Vec<u8>,
}

impl Cast {
    pub fn new(formats: TextFormats, truncates_text: bool) -> Cast {
        Cast { formats, truncates_text, ..Cast::default() }
    }
}

#[inline]
pub fn cast<'a>(variant: Variant<'a>, target: SqlType, with: &'a mut Cast) -> Result<Cell<'a>, Reject> {
    cast_node(variant.node(), target, with)
}

/// JSON null stays a value only in a VARIANT.
pub fn cast_node<'a>(node: Node<'a>, target: SqlType, with: &'a mut Cast) -> Result<Cell<'a>, Reject> {
    let zone = with.formats.zone;
    with.bytes.clear();
    Ok(match (target, node) {
        (SqlType::Variant | SqlType::Object, Node::Object(_)) | (SqlType::Variant | SqlType::Array, Node::Array(_)) => {
            with.builder.node(node);
            with.builder.finish(&mut with.bytes).map_err(|_| Reject::TooLong)?;
            Cell::Bytes(&with.bytes)
        }
        (_, Node::Undefined) => Cell::Null,
        (SqlType::Variant, _) => {
            node.pack_scalar(&mut with.bytes);
            Cell::Bytes(&with.bytes)
        }
        (_, Node::Null) => Cell::Null,
        (SqlType::Array, _) => {
            with.builder.begin_array();
            with.builder.node(node);
            with.builder.end();
            with.builder.finish(&mut with.bytes).map_err(|_| Reject::TooLong)?;
            Cell::Bytes(&with.bytes)
        }

        (SqlType::Varchar { length, .. }, _) => {
            let text = if let Node::Text(text) = node {
                text
            } else {
                node.write_text(zone, &mut with.bytes);
                &with.bytes
            };
            match convert::fit_text(text, length) {
                fitting if fitting < text.len() && !with.truncates_text => return Err(Reject::TooLong),
                fitting => Cell::Bytes(&text[..fitting]),
            }
        }
        (SqlType::Binary { length }, Node::Binary(bytes) | Node::Text(bytes)) => {
            let bytes = if let Node::Text(_) = node {
                with.formats.binary(bytes, &mut with.bytes)?;
                &with.bytes
            } else {
                bytes
            };
            if bytes.len() > length as usize {
                return Err(Reject::TooLong);
            }
            Cell::Bytes(bytes)
        }

        (SqlType::Integer | SqlType::Number { .. } | SqlType::Float, Node::Boolean(value)) => {
            return cast_node(Node::Integer(value.into()), target, with);
        }
        (SqlType::Integer, Node::Integer(value)) => Cell::Narrow(value),
        (SqlType::Integer, Node::Text(text)) => Cell::Narrow(convert::integer(text)?),
        (SqlType::Number { precision, scale }, Node::Text(text)) => {
            number(convert::number(text, precision, scale)?, target)
        }
        (SqlType::Number { precision, scale }, Node::Integer(value)) => {
            number(rescale(value.into(), 0, precision, scale)?, target)
        }
        (SqlType::Number { precision, scale }, Node::Decimal { digits, scale: from }) => {
            number(rescale(digits, from, precision, scale)?, target)
        }
        (SqlType::Integer, Node::Decimal { digits, scale }) => {
            Cell::Narrow(rescale(digits, scale, 38, 0)?.try_into().map_err(|_| Reject::OutOfRange)?)
        }
        (SqlType::Float, Node::Integer(value)) => float(value as f64),
        (SqlType::Float, Node::Double(value)) => float(value),
        (SqlType::Float, Node::Text(text)) => float(convert::float(text)?),
        // Both numbers are exact as doubles, so the quotient is correctly rounded.
        (SqlType::Float, Node::Decimal { digits, scale: scale @ ..=18 }) if digits.unsigned_abs() < 1 << 53 => {
            float(digits as i64 as f64 / 10_i64.pow(scale.into()) as f64)
        }
        (SqlType::Float, Node::Decimal { .. }) | (SqlType::Integer | SqlType::Number { .. }, Node::Double(_)) => {
            let mut text = Vec::new();
            node.write_text(zone, &mut text);
            match target {
                SqlType::Number { precision, scale } => number(convert::number(&text, precision, scale)?, target),
                SqlType::Integer => Cell::Narrow(convert::integer(&text)?),
                _ => float(convert::float(&text)?),
            }
        }

        (SqlType::Boolean, Node::Boolean(value)) => Cell::Narrow(value.into()),
        (SqlType::Boolean, Node::Integer(value @ (0 | 1))) => Cell::Narrow(value),
        (SqlType::Boolean, Node::Text(text)) => Cell::Narrow(convert::boolean(text)?.into()),

        (SqlType::Date, Node::Text(text)) => Cell::Narrow(with.formats.date(text)?.into()),
        (SqlType::Time { precision }, Node::Text(text)) => with.formats.time(text, precision)?.into(),
        (SqlType::Timestamp { zone, precision }, Node::Text(text)) => {
            with.formats.timestamp(text, zone, precision)?.into()
        }
        (SqlType::Time { precision }, Node::Time(time)) => time.cut(precision).into(),
        (SqlType::Date | SqlType::Timestamp { .. }, Node::Date(days)) => {
            moment(Timestamp::of_days(days.into()).cast(false, target, zone), target)?
        }
        (SqlType::Date | SqlType::Time { .. } | SqlType::Timestamp { .. }, Node::Timestamp { time, is_zoned }) => {
            moment(time.cast(is_zoned, target, zone), target)?
        }
        // Time since 1970, in the unit that the number's size suggests, as for text.
        (SqlType::Timestamp { .. }, Node::Integer(count)) => {
            let time = TextFormats::default().timestamp(count.to_string().as_bytes(), Zone::Ntz, 9)?;
            time.cast(target.is_instant(), target, zone).into()
        }
        (SqlType::Timestamp { .. }, Node::Decimal { digits, scale }) => {
            let time = Timestamp::of_nanos(rescale(digits, scale, 38, 9)?).ok_or(Reject::OutOfRange)?;
            time.cast(target.is_instant(), target, zone).into()
        }
        _ => return Err(Reject::Unrecognized),
    })
}

/// The error for a cast that gave `reject`.
pub fn cast_error(node: Node<'_>, target: SqlType, reject: Reject, formats: &TextFormats) -> Error {
    let mut text = Vec::new();
    if reject != Reject::Unrecognized {
        node.write_text(formats.zone, &mut text);
        return reject.to_error(&text, target, formats);
    }
    node.write_json(formats.zone, &mut text);
    let name = match target {
        SqlType::Integer | SqlType::Number { .. } => "FIXED".to_owned(),
        SqlType::Float => "REAL".to_owned(),
        other => other.to_string().chars().take_while(|&character| character != '(').collect(),
    };
    Error::data(FAILED_CAST, format!("Failed to cast variant value {} to {name}", excerpt(&text)))
}

fn float(value: f64) -> Cell<'static> {
    Cell::Narrow((if value.is_nan() { f64::NAN } else { value }).to_bits() as i64)
}

fn number(digits: i128, target: SqlType) -> Cell<'static> {
    if target.carrier() == Carrier::Wide { Cell::Wide(digits) } else { Cell::Narrow(digits as i64) }
}

/// Ties round away from zero.
fn rescale(digits: i128, from: u8, precision: u8, scale: u8) -> Result<i128, Reject> {
    let step = 10_i128.pow(from.abs_diff(scale).into());
    let scaled = if scale >= from {
        digits.checked_mul(step)
    } else {
        Some(digits / step + digits.signum() * i128::from((digits % step).abs() >= step / 2))
    };
    scaled.filter(|scaled| scaled.unsigned_abs() < 10_u128.pow(precision.into())).ok_or(Reject::OutOfRange)
}

fn moment(time: Timestamp, target: SqlType) -> Result<Cell<'static>, Reject> {
    let time = time.in_range().ok_or(Reject::OutOfRange)?;
    Ok(if target == SqlType::Date { Cell::Narrow(time.days()) } else { time.into() })
}
