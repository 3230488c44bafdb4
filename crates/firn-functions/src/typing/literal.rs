//! Constants, and the types that they have.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use firn_types::{Result, SqlType, convert};

use super::Typed;
use super::decimal::{MAX_DIGITS, WHOLE};
use crate::error::out_of_range;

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

/// A number as a statement has it. Only an exponent makes a FLOAT of one that is too large.
pub fn written(text: &str) -> Result<Typed> {
    match convert::number(text.as_bytes(), MAX_DIGITS, 0) {
        Err(_) if !text.contains(['e', 'E']) => Err(out_of_range(convert::excerpt(text.as_bytes()), WHOLE)
            .with_hint("For a FLOAT, write it with an exponent, as in 1e40.")),
        _ => number(text),
    }
}

/// A number in the narrowest type that holds it exactly. Otherwise it is rounded to 38 digits, or to a FLOAT if that
/// keeps more of it.
pub fn number(text: &str) -> Result<Typed> {
    if let Ok(value) = text.parse() {
        return Ok(integer(value));
    }
    let scaled = |scale| Some((convert::number(text.as_bytes(), MAX_DIGITS, scale).ok()?, scale));
    let rounded = || {
        let nearest = (0..MAX_DIGITS).rev().find_map(scaled).filter(|_| !text.contains(['e', 'E']));
        nearest.filter(|(digits, _)| u32::from(digit_count(*digits)) > f64::DIGITS + 2)
    };
    let Some((digits, scale)) = scale_of(text).and_then(scaled).or_else(rounded) else {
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
