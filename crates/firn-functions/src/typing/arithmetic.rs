//! `+ - * / %`. Fixed-point results have Snowflake's scale and up to 38 digits. Overflow and division by zero are errors.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array};
use arrow::datatypes::{Date32Type, Decimal128Type, Float64Type, Int64Type, i256};
use firn_types::{Code, Error, Result, SqlType, display};
use serde::{Deserialize, Serialize};

use super::coerce::shape;
use super::convert::DATE_RANGE;
use super::decimal::{self, Shape};
use super::operands::{Operands, operands};
use super::rows::Batch;
pub use super::sign::{absolute, negate, one_nan, with_one_nan};
use super::{Caster, Typed, cover, invalid_arguments, kernel, literal};
use crate::error::{division_by_zero, out_of_range};
use crate::kernels::Kernel;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

impl Operator {
    fn symbol(self) -> &'static str {
        match self {
            Operator::Add => "+",
            Operator::Subtract => "-",
            Operator::Multiply => "*",
            Operator::Divide => "/",
            Operator::Modulo => "%",
        }
    }

    fn divides(self) -> bool {
        matches!(self, Operator::Divide | Operator::Modulo)
    }
}

pub fn apply(caster: &Caster, operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
    use SqlType::{Date, Float, Integer, Number, Varchar, Variant};
    let numeric = |value: &Typed| {
        matches!(value.sql_type, None | Some(Integer | Number { .. } | Float | Varchar { .. } | Variant))
    };
    match (operator, left.sql_type, right.sql_type) {
        (Operator::Subtract, Some(Date), Some(Date)) => return Ok(kernel(Kernel::DaysBetween, [left, right], Integer)),
        (Operator::Add | Operator::Subtract, Some(Date), None | Some(Integer | Number { .. })) => {
            return Ok(kernel(Kernel::ShiftDate { operator }, [left, caster.cast(right, Integer)?], Date));
        }
        (Operator::Add, None | Some(Integer | Number { .. }), Some(Date)) => {
            return apply(caster, operator, right, left);
        }
        _ if !numeric(&left) || !numeric(&right) => return Err(invalid_arguments(operator.symbol(), [&left, &right])),
        _ => {}
    }
    let (left_type, right_type) = (left.sql_type, right.sql_type);
    let (left, right) = (caster.number_beside(left, right_type)?, caster.number_beside(right, left_type)?);
    Ok(match (shape(&left), shape(&right)) {
        _ if let Some(constant) = of_constants(operator, &left, &right) => constant,
        _ if [left.sql_type, right.sql_type] == [Some(Integer); 2] && operator == Operator::Modulo => {
            kernel(Kernel::Remainder, [left, right], Integer)
        }
        (Some(a), Some(b)) => kernel(
            Kernel::Numbers { operator, left: a, right: b },
            [left, right],
            result_shape(operator, a, b).sql_type(),
        ),
        _ => kernel(Kernel::Floats { operator }, [caster.cast(left, Float)?, caster.cast(right, Float)?], Float),
    })
}

/// Constant integers stay such while they fit, so that they serve wherever a count must be a constant.
fn of_constants(operator: Operator, left: &Typed, right: &Typed) -> Option<Typed> {
    let (a, b) = (left.constant_integer()?, right.constant_integer()?);
    let result = match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide | Operator::Modulo => None,
    };
    Some(literal::integer(result?).at(cover([left.span, right.span])))
}

pub(crate) fn run_remainder(batch: &Batch<'_>) -> Result<ArrayRef> {
    let remainder = |a: i64, b: i64| if b == 0 { Err(division_by_zero()) } else { Ok(a.wrapping_rem(b)) };
    Ok(Arc::new(operands::<Int64Type, Int64Type>(batch)?.try_map::<Int64Type>(remainder)?))
}

/// The shape of a result, by the rules in Snowflake's "Scale and precision in arithmetic operations".
fn result_shape(operator: Operator, a: Shape, b: Shape) -> Shape {
    let (whole, scale) = match operator {
        Operator::Add | Operator::Subtract => (a.whole.max(b.whole) + 1, a.scale.max(b.scale)),
        Operator::Multiply => (a.whole + b.whole, (a.scale + b.scale).min(a.scale.max(b.scale).max(12))),
        Operator::Divide => (a.whole + b.scale, a.scale.max((a.scale + 6).min(12))),
        Operator::Modulo => (a.whole.max(b.whole), a.scale.max(b.scale)),
    };
    Shape { whole, scale }
}

pub(crate) fn run_numbers(batch: &Batch<'_>, operator: Operator, left: Shape, right: Shape) -> Result<ArrayRef> {
    let result = result_shape(operator, left, right);
    let calculate = move |a: i128, b: i128| {
        let (shift_a, shift_b) = (result.scale - left.scale, result.scale.saturating_sub(right.scale));
        let aligned = |narrow: fn(i128, i128) -> Option<i128>, wide: fn(i256, i256) -> Option<i256>| {
            let quick =
                decimal::lengthen(a, shift_a).zip(decimal::lengthen(b, shift_b)).and_then(|(a, b)| narrow(a, b));
            // An operand may pass 128 bits on its way to the common scale, though the result does not.
            quick.or_else(|| wide(decimal::lengthen_wide(a, shift_a)?, decimal::lengthen_wide(b, shift_b)?)?.to_i128())
        };
        match operator {
            Operator::Add => aligned(i128::checked_add, i256::checked_add),
            Operator::Subtract => aligned(i128::checked_sub, i256::checked_sub),
            Operator::Multiply => decimal::multiply(a, b, left.scale + right.scale - result.scale),
            Operator::Divide => decimal::divide(a, b, shift_a + right.scale),
            Operator::Modulo => aligned(i128::checked_rem, i256::checked_rem),
        }
    };
    let (lefts, rights) = (decimal::digits(batch.array(0)), decimal::digits(batch.array(1)));
    let operands = Operands { batch, left: lefts.values(), right: rights.values() };
    if let Some(digits) = small_numbers(operator, &operands, left, right) {
        return Ok(result.array(digits));
    }
    let digits = operands.try_map::<Decimal128Type>(|a, b| {
        if b == 0 && operator.divides() {
            return Err(division_by_zero());
        }
        calculate(a, b).filter(|digits| result.holds(*digits)).ok_or_else(|| {
            let (a, b) = (display::number(a, left.scale), display::number(b, right.scale));
            out_of_range(format_args!("{a} {} {b}", operator.symbol()), result.sql_type())
        })
    })?;
    Ok(result.array(digits))
}

/// The usual case, with no check for each row: the operands fit 64 bits, and the results their type without rounding.
fn small_numbers(
    operator: Operator,
    operands: &Operands<'_, i128, i128>,
    left: Shape,
    right: Shape,
) -> Option<Decimal128Array> {
    let result = result_shape(operator, left, right);
    let factor = |shape: Shape| 10_i64.checked_pow((result.scale - shape.scale).into());
    let product = |a: i64, b: i64| i128::from(a) * i128::from(b);
    match operator {
        Operator::Multiply if result.scale == left.scale + right.scale => in_64_bits(operands, result, product),
        Operator::Add | Operator::Subtract => {
            let (of_a, of_b) = (factor(left)?, factor(right)? * if operator == Operator::Add { 1 } else { -1 });
            in_64_bits(operands, result, |a, b| product(a, of_a) + product(b, of_b))
        }
        _ => None,
    }
}

fn in_64_bits(
    operands: &Operands<'_, i128, i128>,
    result: Shape,
    combine: impl Fn(i64, i64) -> i128,
) -> Option<Decimal128Array> {
    let (mut spilled, mut magnitude) = (0, 0);
    let digits = operands.map::<Decimal128Type>(|a, b| {
        spilled |= (a ^ i128::from(a as i64)) | (b ^ i128::from(b as i64));
        let digits = combine(a as i64, b as i64);
        magnitude |= digits.abs();
        digits
    });
    (spilled == 0 && result.holds(magnitude)).then_some(digits)
}

pub(crate) fn run_floats(batch: &Batch<'_>, operator: Operator) -> Result<ArrayRef> {
    let operands = operands::<Float64Type, Float64Type>(batch)?;
    let divisor = |b: f64| if b == 0.0 { Err(division_by_zero()) } else { Ok(b) };
    Ok(Arc::new(match operator {
        Operator::Add => operands.map::<Float64Type>(|a, b| one_nan(a + b)),
        Operator::Subtract => operands.map::<Float64Type>(|a, b| one_nan(a - b)),
        Operator::Multiply => operands.map::<Float64Type>(|a, b| one_nan(a * b)),
        Operator::Divide => operands.try_map::<Float64Type>(|a, b| Ok(one_nan(a / divisor(b)?)))?,
        Operator::Modulo => operands.try_map::<Float64Type>(|a, b| Ok(one_nan(a % divisor(b)?)))?,
    }))
}

pub(crate) fn run_days_between(batch: &Batch<'_>) -> Result<ArrayRef> {
    Ok(Arc::new(operands::<Date32Type, Date32Type>(batch)?.map::<Int64Type>(|a, b| i64::from(a) - i64::from(b))))
}

pub(crate) fn run_shift_date(batch: &Batch<'_>, operator: Operator) -> Result<ArrayRef> {
    let sign = if operator == Operator::Add { 1 } else { -1 };
    Ok(Arc::new(operands::<Date32Type, Int64Type>(batch)?.try_map::<Date32Type>(|date, days| {
        let shifted = i32::try_from(i128::from(date) + sign * i128::from(days)).ok();
        shifted.filter(|date| DATE_RANGE.contains(date)).ok_or_else(|| {
            let sum = format!("'{}' {} {days}", display::date(date), operator.symbol());
            Error::data(Code::INVALID_VALUE, format!("Date {sum} is outside the years 1 to 9999"))
        })
    })?))
}
