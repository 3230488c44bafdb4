//! Fixed-point numbers as their digits, in 128 bits. `None` stands for overflow.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::datatypes::{Decimal128Type, Int64Type, i256};
use firn_types::SqlType;
use serde::{Deserialize, Serialize};

pub const MAX_DIGITS: u8 = 38;

pub const WHOLE: SqlType = SqlType::Number { precision: MAX_DIGITS, scale: 0 };

const POWERS: [i128; MAX_DIGITS as usize + 1] = {
    let mut powers = [1; MAX_DIGITS as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// The digits that a type has on either side of the point.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub whole: u8,
    pub scale: u8,
}

impl Shape {
    pub fn of(sql_type: SqlType) -> Option<Shape> {
        match sql_type {
            SqlType::Integer => Some(Shape { whole: 19, scale: 0 }),
            SqlType::Number { precision, scale } => Some(Shape { whole: precision - scale, scale }),
            _ => None,
        }
    }

    pub fn precision(self) -> u8 {
        self.whole.saturating_add(self.scale).clamp(1, MAX_DIGITS)
    }

    /// The NUMBER of this shape. Past 38 digits it keeps the scale and gives up whole digits.
    pub fn sql_type(self) -> SqlType {
        SqlType::Number { precision: self.precision(), scale: self.scale }
    }

    pub fn holds(self, digits: i128) -> bool {
        digits.unsigned_abs() < POWERS[usize::from(self.precision())].unsigned_abs()
    }

    pub fn array(self, digits: Decimal128Array) -> ArrayRef {
        Arc::new(digits.with_data_type(self.sql_type().arrow_type()))
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.whole, self.scale)
    }
}

/// The digits in an array of integers or NUMBERs.
pub fn digits(array: &dyn Array) -> Decimal128Array {
    match array.as_primitive_opt::<Int64Type>() {
        Some(integers) => integers.unary(i128::from),
        None => array.as_primitive::<Decimal128Type>().clone(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rounding {
    HalfAwayFromZero,
    HalfToEven,
    Floor,
    Ceiling,
    TowardZero,
}

impl Rounding {
    /// Drops the last `count` digits.
    pub fn shorten(self, digits: i128, count: u8) -> i128 {
        // Past the table every value is less than half a unit.
        let unit = POWERS.get(usize::from(count)).copied();
        let (kept, rest) = unit.map_or((0, digits), |unit| (digits / unit, digits % unit));
        let away = match self {
            Rounding::HalfAwayFromZero => unit.is_some_and(|unit| rest.abs() >= unit - rest.abs()),
            Rounding::HalfToEven => unit.is_some_and(|unit| rest.abs() + (kept & 1) > unit - rest.abs()),
            Rounding::Floor => rest < 0,
            Rounding::Ceiling => rest > 0,
            Rounding::TowardZero => false,
        };
        if away { kept + rest.signum() } else { kept }
    }
}

/// Appends `count` zeros.
pub fn lengthen(digits: i128, count: u8) -> Option<i128> {
    if count == 0 || digits == 0 { Some(digits) } else { digits.checked_mul(*POWERS.get(usize::from(count))?) }
}

pub fn lengthen_wide(digits: i128, count: u8) -> Option<i256> {
    i256::from_i128(digits).checked_mul(wide_power(count)?)
}

pub fn rescale(digits: i128, from: u8, to: u8) -> Option<i128> {
    match to.checked_sub(from) {
        Some(added) => lengthen(digits, added),
        None => Some(Rounding::HalfAwayFromZero.shorten(digits, from - to)),
    }
}

/// `a * b`, rounded to drop its last `dropped` digits.
pub fn multiply(a: i128, b: i128, dropped: u8) -> Option<i128> {
    match a.checked_mul(b) {
        Some(product) if dropped == 0 => Some(product),
        Some(product) => Some(Rounding::HalfAwayFromZero.shorten(product, dropped)),
        None => wide_ratio(i256::from_i128(a).checked_mul(i256::from_i128(b))?, wide_power(dropped)?),
    }
}

/// `a / b`, rounded after `added` more digits. `b` is not zero.
pub fn divide(a: i128, b: i128, added: u8) -> Option<i128> {
    let Some(a) = lengthen(a, added) else {
        return wide_ratio(lengthen_wide(a, added)?, i256::from_i128(b));
    };
    let rest = (a % b).abs();
    Some(a / b + if rest >= b.abs() - rest { a.signum() * b.signum() } else { 0 })
}

fn wide_power(exponent: u8) -> Option<i256> {
    i256::from_i128(10).checked_pow(exponent.into())
}

pub(crate) fn wide_ratio(a: i256, b: i256) -> Option<i128> {
    let rest = (a % b).wrapping_abs();
    (a / b + if rest >= b.wrapping_abs() - rest { a.signum() * b.signum() } else { i256::ZERO }).to_i128()
}

/// The nearest float.
pub fn to_float(digits: i128, scale: u8) -> f64 {
    // A division rounds once only while both of its sides are exact.
    if scale == 0 || (digits.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= 22) {
        digits as f64 / POWERS[usize::from(scale)] as f64
    } else {
        format!("{digits}e-{scale}").parse().unwrap_or(f64::NAN)
    }
}
