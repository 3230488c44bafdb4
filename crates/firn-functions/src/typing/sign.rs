//! The signs of numbers, and those that a FLOAT's zero and NaN should not have.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};
use firn_types::{Result, SqlType};
use serde::{Deserialize, Serialize};

use super::decimal::Shape;
use super::rows::Batch;
use super::{Caster, Typed, kernel};

use crate::kernels::Kernel;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SignChange {
    Negate,
    Absolute,
}

pub fn negate(caster: &Caster, value: Typed) -> Result<Typed> {
    change_sign(caster, SignChange::Negate, caster.number("NEGATE", value)?)
}

pub fn absolute(caster: &Caster, value: Typed) -> Result<Typed> {
    change_sign(caster, SignChange::Absolute, caster.number("ABS", value)?)
}

fn change_sign(caster: &Caster, change: SignChange, value: Typed) -> Result<Typed> {
    let result = match (value.sql_type, value.constant_integer()) {
        (_, Some(constant)) if constant != i64::MIN => SqlType::Integer,
        // The least of 64 bits has no opposite among them.
        (None | Some(SqlType::Integer), _) => SqlType::Number { precision: 19, scale: 0 },
        (Some(own), _) => own,
    };
    Ok(kernel(Kernel::ChangeSign { change }, [caster.cast(value, result)?], result))
}

pub(crate) fn run_change_sign(batch: &Batch<'_>, change: SignChange) -> Result<ArrayRef> {
    let negates = change == SignChange::Negate;
    let fixed = |digits: i128| if negates { digits.wrapping_neg() } else { digits.wrapping_abs() };
    match (batch.result, Shape::of(batch.result)) {
        (SqlType::Integer, _) => {
            Ok(Arc::new(batch.primitive::<Int64Type>(0)?.unary::<_, Int64Type>(|value| fixed(value.into()) as i64)))
        }
        (_, Some(shape)) => Ok(shape.array(batch.primitive::<Decimal128Type>(0)?.unary(fixed))),
        (_, None) => map_floats(batch, |float| if negates { -float } else { float.abs() }),
    }
}

/// Arrow orders floats by their bits, so a NaN is above everything, and equal to all others, only in this form.
pub fn one_nan(value: f64) -> f64 {
    if value.is_nan() { f64::NAN.copysign(1.0) } else { value }
}

/// A FLOAT from a source that may have other NaNs than [`one_nan`].
pub fn with_one_nan(value: Typed) -> Typed {
    kernel(Kernel::OneNan, [value], SqlType::Float)
}

pub(crate) fn run_one_nan(batch: &Batch<'_>) -> Result<ArrayRef> {
    map_floats(batch, |float| float)
}

/// Adding zero makes a negative zero positive.
pub(crate) fn run_float_key(batch: &Batch<'_>) -> Result<ArrayRef> {
    map_floats(batch, |float| float + 0.0)
}

pub(crate) fn map_floats(batch: &Batch<'_>, change: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    Ok(Arc::new(batch.primitive::<Float64Type>(0)?.unary::<_, Float64Type>(|value| one_nan(change(value)))))
}
