//! Constants, and the types that they have.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use firn_types::{Result, SqlType, convert};

use super::Typed;
use super::decimal::MAX_DIGITS;

pub fn integer(value: i64) -> Typed {
    Typed::new(lit(value), SqlType::Integer)
}

pub fn text(value: &str) -> Typed {
    let length = u32::try_from(value.chars().count()).unwrap_or(u32::MAX).max(1);
    Typed::new(lit(value), SqlType::varchar(length))
}

pub fn binary(value: Vec<u8>) -> Typed {
    let length = u32::try_from(value.len()).unwrap_or(u32::MAX).max(1);
    Typed::new(lit(value), SqlType::Binary { length })
}

/// A number in the narrowest type that holds it exactly, or a FLOAT if no NUMBER does.
pub fn number(text: &str) -> Result<Typed> {
    if let Ok(value) = text.parse() {
        return Ok(integer(value));
    }
    let exact =
        scale_of(text).and_then(|scale| Some((convert::number(text.as_bytes(), MAX_DIGITS, scale).ok()?, scale)));
    let Some((digits, scale)) = exact else {
        let rejected = |reject: convert::Reject| reject.to_error(text.as_bytes(), SqlType::Float, &Default::default());
        return Ok(Typed::new(lit(convert::float(text.as_bytes()).map_err(rejected)?), SqlType::Float));
    };
    if let (Ok(value), 0) = (i64::try_from(digits), scale) {
        return Ok(integer(value));
    }
    let precision = digit_count(digits).max(scale + 1).min(MAX_DIGITS);
    let value = ScalarValue::Decimal128(Some(digits), precision, scale.cast_signed());
    Ok(Typed::new(lit(value), SqlType::Number { precision, scale }))
}

/// How many decimals a number needs, trailing zeros aside, if a NUMBER can have that many.
fn scale_of(text: &str) -> Option<u8> {
    let (mantissa, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
    let decimals = mantissa.split_once('.').map_or("", |(_, fraction)| fraction.trim_end_matches('0')).len();
    let scale = i64::try_from(decimals).ok()?.checked_sub(exponent.parse().ok()?)?;
    u8::try_from(scale.max(0)).ok().filter(|scale| *scale < MAX_DIGITS)
}

pub(crate) fn digit_count(value: i128) -> u8 {
    value.unsigned_abs().checked_ilog10().map_or(1, |log| log as u8 + 1)
}

pub fn time(time: firn_types::Timestamp, sql_type: SqlType) -> Typed {
    let null = ScalarValue::try_from(sql_type.arrow_type());
    let Ok(ScalarValue::Decimal128(_, precision, scale)) = null else { return Typed::null(Some(sql_type)) };
    Typed::new(lit(ScalarValue::Decimal128(Some(time.pack()), precision, scale)), sql_type)
}
