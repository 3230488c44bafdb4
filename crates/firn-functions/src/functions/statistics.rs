//! Aggregates that describe how numbers are spread and related.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Decimal256Type, i256};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::functions_aggregate::{correlation, covariance, regr, stddev, variance};
use datafusion::logical_expr::{AggregateUDF, cast, lit};
use firn_types::{Result, SqlType};

use super::aggregate::{Calculate, count};
use super::{Call, Family, Function};
use crate::error::out_of_range;
use crate::kernels::Kernel;
use crate::typing::arithmetic::with_one_nan;
use crate::typing::decimal::{self, MAX_DIGITS, Shape, WHOLE};
use crate::typing::rows::Batch;
use crate::typing::{Typed, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Aggregate
        .aggregate(&["STDDEV", "STDDEV_SAMP"], "number", 1..=1, |call, to| of_floats(stddev::stddev_udaf(), &call, to))
        .docs("The standard deviation of a sample, as a FLOAT.")
        .example("select stddev($1) from values (1), (3), (5)", "2"),
    Family::Aggregate
        .aggregate(&["STDDEV_POP"], "number", 1..=1, |call, to| of_floats(stddev::stddev_pop_udaf(), &call, to))
        .docs("The standard deviation of a population, as a FLOAT.")
        .example("select stddev_pop($1) from values (1), (5)", "2"),
    Family::Aggregate
        .aggregate(&["VARIANCE", "VAR_SAMP", "VARIANCE_SAMP"], "number", 1..=1, |call, to| spread(&call, true, to))
        .docs("The variance of a sample. That of fixed-point numbers has twice their decimals and 6 more, up to 12.")
        .example("select variance($1) from values (1), (5)", "8.000000"),
    Family::Aggregate
        .aggregate(&["VAR_POP", "VARIANCE_POP"], "number", 1..=1, |call, to| spread(&call, false, to))
        .docs("The variance of a population.")
        .example("select var_pop($1) from values (1), (5)", "4.000000"),
    Family::Aggregate
        .aggregate(&["CORR"], "y, x", 2..=2, |call, to| of_floats(correlation::corr_udaf(), &call, to))
        .docs("The correlation coefficient of the pairs that hold no NULL.")
        .example("select round(corr($1, $2), 9) from values (1, 1), (5, 3)", "1"),
    Family::Aggregate
        .aggregate(&["COVAR_POP"], "y, x", 2..=2, |call, to| of_floats(covariance::covar_pop_udaf(), &call, to))
        .docs("The covariance of a population.")
        .example("select covar_pop($1, $2) from values (1, 1), (5, 3)", "2"),
    Family::Aggregate
        .aggregate(&["COVAR_SAMP"], "y, x", 2..=2, |call, to| of_floats(covariance::covar_samp_udaf(), &call, to))
        .docs("The covariance of a sample.")
        .example("select covar_samp($1, $2) from values (1, 1), (5, 3)", "4"),
    Family::Aggregate
        .aggregate(&["REGR_SLOPE"], "y, x", 2..=2, |call, to| of_floats(regr::regr_slope_udaf(), &call, to))
        .docs("The slope of the line that fits the pairs best.")
        .example("select regr_slope($1, $2) from values (1, 1), (5, 3)", "2"),
    Family::Aggregate
        .aggregate(&["REGR_INTERCEPT"], "y, x", 2..=2, |call, to| of_floats(regr::regr_intercept_udaf(), &call, to))
        .docs("That line's y where x is 0.")
        .example("select regr_intercept($1, $2) from values (1, 1), (5, 3)", "-1"),
    Family::Aggregate
        .aggregate(&["REGR_R2"], "y, x", 2..=2, |call, to| of_floats(regr::regr_r2_udaf(), &call, to))
        .docs("The share of the variance of y that the line explains.")
        .example("select regr_r2($1, $2) from values (1, 1), (5, 3)", "1"),
    Family::Aggregate
        .aggregate(&["REGR_AVGX"], "y, x", 2..=2, |call, to| of_floats(regr::regr_avgx_udaf(), &call, to))
        .docs("The mean of x, in the pairs that hold no NULL.")
        .example("select regr_avgx($1, $2) from values (1, 1), (5, 3)", "2"),
    Family::Aggregate
        .aggregate(&["REGR_AVGY"], "y, x", 2..=2, |call, to| of_floats(regr::regr_avgy_udaf(), &call, to))
        .docs("The mean of y, in the pairs that hold no NULL.")
        .example("select regr_avgy($1, $2) from values (1, 1), (5, 3)", "3"),
    Family::Aggregate
        .aggregate(&["REGR_SXX"], "y, x", 2..=2, |call, to| of_floats(regr::regr_sxx_udaf(), &call, to))
        .docs("The sum of the squares of the distances of x from its mean.")
        .example("select regr_sxx($1, $2) from values (1, 1), (5, 3)", "2"),
    Family::Aggregate
        .aggregate(&["REGR_SYY"], "y, x", 2..=2, |call, to| of_floats(regr::regr_syy_udaf(), &call, to))
        .docs("The sum of the squares of the distances of y from its mean.")
        .example("select regr_syy($1, $2) from values (1, 1), (5, 3)", "8"),
    Family::Aggregate
        .aggregate(&["REGR_SXY"], "y, x", 2..=2, |call, to| of_floats(regr::regr_sxy_udaf(), &call, to))
        .docs("The sum of the products of the distances of x and y from their means.")
        .example("select regr_sxy($1, $2) from values (1, 1), (5, 3)", "4"),
    Family::Aggregate
        .aggregate(&["REGR_COUNT"], "y, x", 2..=2, |call, calculate| {
            super::aggregate::call(call.caster, "COUNT", call.cast_all(SqlType::Float)?, calculate)
        })
        .docs("The number of rows in which neither is NULL.")
        .example("select regr_count($1, $2) from values (1, 1), (3, null)", "1"),
];

/// The sums of squares of values with so many digits fit 256 bits, for a billion rows.
const MOST_SQUARED_DIGITS: u8 = 29;

fn of_floats(function: Arc<AggregateUDF>, call: &Call<'_>, calculate: &Calculate<'_>) -> Result<Typed> {
    let values = call.cast_all(SqlType::Float)?.into_iter().map(|value| value.expr).collect();
    Ok(with_one_nan(calculate(function, values, Some(SqlType::Float))?))
}

fn spread(call: &Call<'_>, is_sample: bool, calculate: &Calculate<'_>) -> Result<Typed> {
    let value = call.caster.number(call.name, call.argument(0))?;
    let Some(Shape { scale, .. }) = value.sql_type.and_then(Shape::of).filter(|shape| shape.scale <= 18) else {
        return of_floats(
            if is_sample { variance::var_samp_udaf() } else { variance::var_pop_udaf() },
            call,
            calculate,
        );
    };
    let value = call.caster.cast(value, SqlType::Number { precision: MOST_SQUARED_DIGITS, scale })?;
    let digits = kernel(Kernel::MovePoint, [value], WHOLE).expr;
    let wide = |expr| cast(expr, DataType::Decimal256(MAX_DIGITS, 0));
    // Unlike x², 2x² + x differs for each x, and so also serves DISTINCT.
    let curved = wide(digits.clone()) * (wide(digits.clone()) * wide(lit(2_i64)) + wide(lit(1_i64)));
    let sum = |expr| calculate(sum_udaf(), vec![expr], Some(WHOLE));
    let arguments = [count(digits.clone(), calculate)?, sum(wide(digits))?, sum(curved)?];
    let result = SqlType::Number { precision: MAX_DIGITS, scale: (2 * scale + 6).min(12).max(scale) };
    Ok(kernel(Kernel::Variance { is_sample, scale }, arguments, result))
}

pub(crate) fn run_variance(batch: &Batch<'_>, is_sample: bool, scale: u8) -> Result<ArrayRef> {
    let [sums, curves] = [1, 2].map(|argument| batch.primitive::<Decimal256Type>(argument));
    let (sums, curves, to) = (sums?, curves?, Shape::of(batch.result).map_or(0, |shape| shape.scale));
    batch.map_some_digits(|row| {
        let [sum, curve] = [sums, curves].map(|values| values.value(row.index.min(values.len() - 1)));
        let (count, freedom) = (row.digits(0), row.digits(0) - i128::from(is_sample));
        let variance = || {
            let squares = curve.checked_sub(sum)?.checked_div(i256::from(2))?;
            let spread = squares.checked_mul(i256::from_i128(count))?.checked_sub(sum.checked_mul(sum)?)?;
            let dividend = spread.checked_mul(decimal::lengthen_wide(1, to.saturating_sub(2 * scale))?)?;
            decimal::wide_ratio(dividend, decimal::lengthen_wide(count * freedom, (2 * scale).saturating_sub(to))?)
        };
        (freedom > 0).then(|| variance().ok_or_else(|| out_of_range("of VARIANCE", batch.result))).transpose()
    })
}
