//! Functions of numbers. Those of fixed-point numbers are exact.

use arrow::array::{ArrayRef, Float64Array};
use firn_types::{Code, Error, Result, SqlType, display};
use serde::{Deserialize, Serialize};

use super::{Call, Family, Function};
use crate::error::out_of_range;
use crate::kernels::Kernel;
use crate::typing::arithmetic::{self, Operator};
use crate::typing::decimal::{self, MAX_DIGITS, Rounding, Shape};
use crate::typing::rows::Batch;
use crate::typing::sign::map_floats;
use crate::typing::{Typed, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Numeric
        .scalar(&["ABS"], "number", 1..=1, |call| arithmetic::absolute(call.caster, call.argument(0)))
        .docs("The number without its sign.")
        .example("select abs(-2.5)", "2.5"),
    Family::Numeric
        .scalar(&["MOD"], "dividend, divisor", 2..=2, |call| {
            arithmetic::apply(call.caster, Operator::Modulo, call.argument(0), call.argument(1))
        })
        .docs("The remainder, with the dividend's sign.")
        .example("select mod(7, 3)", "1"),
    Family::Numeric
        .scalar(&["POWER", "POW"], "base, exponent", 2..=2, |call| of_floats(&call, FloatFunction::Power))
        .docs("The base to that power, as a FLOAT.")
        .example("select power(2, 10)", "1024"),
    Family::Numeric
        .scalar(&["SQRT"], "number", 1..=1, |call| of_floats(&call, FloatFunction::Sqrt))
        .docs("The square root, as a FLOAT.")
        .example("select sqrt(9)", "3"),
    Family::Numeric
        .scalar(&["EXP"], "number", 1..=1, |call| of_floats(&call, FloatFunction::Exp))
        .docs("Euler's number to that power.")
        .example("select exp(0)", "1"),
    Family::Numeric
        .scalar(&["LN"], "number", 1..=1, |call| of_floats(&call, FloatFunction::Ln))
        .docs("The natural logarithm.")
        .example("select ln(1)", "0"),
    Family::Numeric
        .scalar(&["LOG"], "base, number", 2..=2, |call| of_floats(&call, FloatFunction::Log))
        .docs("The logarithm to a base.")
        .example("select log(2, 8)", "3"),
    Family::Numeric
        .scalar(&["SIGN"], "number", 1..=1, |call| {
            call.caster.cast(of_floats(&call, FloatFunction::Sign)?, SqlType::Integer)
        })
        .docs("-1, 0 or 1.")
        .example("select sign(-7)", "-1"),
    Family::Numeric
        .scalar(&["ROUND"], "number [, decimals [, mode]]", 1..=3, |call| round(&call, mode(&call)?))
        .docs("Rounds half away from zero, or with `'HALF_TO_EVEN'` to an even digit. Negative decimals round whole digits.")
        .example("select round(2.345, 2)", "2.35"),
    Family::Numeric
        .scalar(&["FLOOR"], "number [, decimals]", 1..=2, |call| round(&call, Rounding::Floor))
        .docs("Rounds down.")
        .example("select floor(-1.5)", "-2"),
    Family::Numeric
        .scalar(&["CEIL"], "number [, decimals]", 1..=2, |call| round(&call, Rounding::Ceiling))
        .docs("Rounds up.")
        .example("select ceil(1.2)", "2"),
    Family::Numeric
        .scalar(&["TRUNC", "TRUNCATE"], "number [, decimals]", 1..=2, truncate)
        .docs("Rounds toward zero. Of a date or time and a unit in quotes, it is DATE_TRUNC.")
        .example("select trunc(-1.5)", "-1"),
];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum FloatFunction {
    Power,
    Sqrt,
    Exp,
    Ln,
    Log,
    Sign,
    Sin,
    Cos,
    Tan,
    Cot,
    Asin,
    Acos,
    Atan,
    Atan2,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Degrees,
    Radians,
    Cbrt,
    Square,
}

pub(super) fn of_floats(call: &Call<'_>, function: FloatFunction) -> Result<Typed> {
    Ok(kernel(Kernel::OfFloats { function }, call.cast_all(SqlType::Float)?, SqlType::Float))
}

/// One argument alone is both the first and the last. NaN for numbers that are not is an error.
pub(crate) fn run_of_floats(batch: &Batch<'_>, function: FloatFunction) -> Result<ArrayRef> {
    batch.map_rows::<Float64Array, _>(|row| {
        let (first, last) = (row.float(0), row.float(batch.columns.len() - 1));
        let result = match function {
            FloatFunction::Power => first.powf(last),
            FloatFunction::Sqrt => first.sqrt(),
            FloatFunction::Exp => first.exp(),
            FloatFunction::Ln | FloatFunction::Log if first == 0.0 || last == 0.0 => f64::NAN,
            FloatFunction::Ln => first.ln(),
            FloatFunction::Log if first == 1.0 => f64::NAN,
            FloatFunction::Log => last.log2() / first.log2(),
            FloatFunction::Sign if first == 0.0 => 0.0,
            FloatFunction::Sign => first.signum(),
            FloatFunction::Sin => first.sin(),
            FloatFunction::Cos => first.cos(),
            FloatFunction::Tan => first.tan(),
            FloatFunction::Cot => first.tan().recip(),
            FloatFunction::Asin => first.asin(),
            FloatFunction::Acos => first.acos(),
            FloatFunction::Atan => first.atan(),
            FloatFunction::Atan2 => first.atan2(last),
            FloatFunction::Sinh => first.sinh(),
            FloatFunction::Cosh => first.cosh(),
            FloatFunction::Tanh => first.tanh(),
            FloatFunction::Asinh => first.asinh(),
            FloatFunction::Acosh => first.acosh(),
            FloatFunction::Atanh => first.atanh(),
            FloatFunction::Degrees => first.to_degrees(),
            FloatFunction::Radians => first.to_radians(),
            FloatFunction::Cbrt => first.cbrt(),
            FloatFunction::Square => first * first,
        };
        if result.is_nan() && !(first.is_nan() || last.is_nan()) {
            let name = format!("{function:?}").to_uppercase();
            let message = format!("Invalid floating point operation: {name} of {}", display::float(last));
            return Err(Error::data(Code::new(100044, "22P01"), message));
        }
        Ok(Some(arithmetic::one_nan(result)))
    })
}

fn mode(call: &Call<'_>) -> Result<Rounding> {
    let Some(mode) = call.arguments.get(2) else { return Ok(Rounding::HalfAwayFromZero) };
    match mode.constant_text().map(str::to_uppercase).as_deref() {
        Some("HALF_AWAY_FROM_ZERO") => Ok(Rounding::HalfAwayFromZero),
        Some("HALF_TO_EVEN") => Ok(Rounding::HalfToEven),
        _ => Err(super::needs_constant(call.name, mode, "'HALF_AWAY_FROM_ZERO' or 'HALF_TO_EVEN'")),
    }
}

fn truncate(call: Call<'_>) -> Result<Typed> {
    match (call.arguments[0].sql_type, call.arguments.get(1)) {
        (Some(SqlType::Date | SqlType::Time { .. } | SqlType::Timestamp { .. }), Some(unit)) => {
            super::call(call.caster, "DATE_TRUNC", vec![unit.clone(), call.argument(0)])
        }
        _ => round(&call, Rounding::TowardZero),
    }
}

/// Rounds to the number of decimals in the second argument. A negative number of them rounds whole digits.
fn round(call: &Call<'_>, rounding: Rounding) -> Result<Typed> {
    let value = call.caster.number(call.name, call.argument(0))?;
    let decimals = call.constant(1, -i64::from(MAX_DIGITS)..=MAX_DIGITS.into())?.unwrap_or(0) as i8;
    let Some(from) = value.sql_type.and_then(Shape::of) else {
        return Ok(kernel(Kernel::RoundFloat { rounding, decimals }, [value], SqlType::Float));
    };
    if decimals >= from.scale.cast_signed() {
        return Ok(value);
    }
    let to =
        Shape { whole: from.whole.max((-decimals).max(0).unsigned_abs()) + 1, scale: decimals.max(0).unsigned_abs() };
    Ok(kernel(Kernel::RoundNumber { rounding, decimals, from, to }, [value], to.sql_type()))
}

pub(crate) fn run_round_float(batch: &Batch<'_>, rounding: Rounding, decimals: i8) -> Result<ArrayRef> {
    let round = match rounding {
        Rounding::HalfAwayFromZero => f64::round,
        Rounding::HalfToEven => f64::round_ties_even,
        Rounding::Floor => f64::floor,
        Rounding::Ceiling => f64::ceil,
        Rounding::TowardZero => f64::trunc,
    };
    let unit = decimal::to_float(10_i128.pow(decimals.unsigned_abs().into()), 0);
    map_floats(batch, |float| match float * unit {
        _ if decimals < 0 => round(float / unit) * unit,
        // A float this large has no digits left to round.
        scaled if scaled.abs() >= 2_f64.powi(52) => float,
        scaled => round(scaled) / unit,
    })
}

pub(crate) fn run_round_number(
    batch: &Batch<'_>,
    rounding: Rounding,
    decimals: i8,
    from: Shape,
    to: Shape,
) -> Result<ArrayRef> {
    let dropped = from.scale.cast_signed().abs_diff(decimals);
    let rounded = decimal::digits(batch.array(0)).try_unary(|digits| {
        decimal::lengthen(rounding.shorten(digits, dropped), decimals.min(0).unsigned_abs())
            .filter(|digits| to.holds(*digits))
            .ok_or_else(|| out_of_range(display::number(digits, from.scale), batch.result))
    });
    Ok(to.array(rounded?))
}
