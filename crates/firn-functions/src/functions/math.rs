//! Trigonometry, and the other calculations that are not rounding or operators.

use arrow::array::{ArrayRef, Float64Array, Int64Array};
use arrow::datatypes::i256;
use datafusion::logical_expr::lit;
use firn_types::{Result, SqlType};

use super::numeric::{FloatFunction as Of, of_floats};
use super::{Call, Family, Function};
use crate::error::invalid_value;
use crate::kernels::Kernel;
use crate::typing::arithmetic::one_nan;
use crate::typing::decimal::WHOLE;
use crate::typing::rows::{Batch, Row};
use crate::typing::{Typed, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Numeric
        .scalar(&["PI"], "", 0..=0, |_| Ok(Typed::new(lit(std::f64::consts::PI), SqlType::Float)))
        .docs("Pi, as a FLOAT.")
        .example("select pi()", "3.141592653589793"),
    Family::Numeric
        .scalar(&["SIN"], "angle", 1..=1, |call| of_floats(&call, Of::Sin))
        .docs("The sine of an angle in radians.")
        .example("select sin(0)", "0"),
    Family::Numeric
        .scalar(&["COS"], "angle", 1..=1, |call| of_floats(&call, Of::Cos))
        .docs("The cosine of an angle in radians.")
        .example("select cos(0)", "1"),
    Family::Numeric
        .scalar(&["TAN"], "angle", 1..=1, |call| of_floats(&call, Of::Tan))
        .docs("The tangent of an angle in radians.")
        .example("select tan(0)", "0"),
    Family::Numeric
        .scalar(&["COT"], "angle", 1..=1, |call| of_floats(&call, Of::Cot))
        .docs("The cotangent of an angle in radians.")
        .example("select cot(0.5)::number(5, 2)", "1.83"),
    Family::Numeric
        .scalar(&["ASIN"], "number", 1..=1, |call| of_floats(&call, Of::Asin))
        .docs("The inverse sine, in radians.")
        .example("select asin(0)", "0"),
    Family::Numeric
        .scalar(&["ACOS"], "number", 1..=1, |call| of_floats(&call, Of::Acos))
        .docs("The inverse cosine, in radians.")
        .example("select acos(1)", "0"),
    Family::Numeric
        .scalar(&["ATAN"], "number", 1..=1, |call| of_floats(&call, Of::Atan))
        .docs("The inverse tangent, in radians.")
        .example("select atan(0)", "0"),
    Family::Numeric
        .scalar(&["SINH"], "number", 1..=1, |call| of_floats(&call, Of::Sinh))
        .docs("The hyperbolic sine.")
        .example("select sinh(0)", "0"),
    Family::Numeric
        .scalar(&["COSH"], "number", 1..=1, |call| of_floats(&call, Of::Cosh))
        .docs("The hyperbolic cosine.")
        .example("select cosh(0)", "1"),
    Family::Numeric
        .scalar(&["TANH"], "number", 1..=1, |call| of_floats(&call, Of::Tanh))
        .docs("The hyperbolic tangent.")
        .example("select tanh(0)", "0"),
    Family::Numeric
        .scalar(&["ASINH"], "number", 1..=1, |call| of_floats(&call, Of::Asinh))
        .docs("The inverse hyperbolic sine.")
        .example("select asinh(0)", "0"),
    Family::Numeric
        .scalar(&["ACOSH"], "number", 1..=1, |call| of_floats(&call, Of::Acosh))
        .docs("The inverse hyperbolic cosine.")
        .example("select acosh(1)", "0"),
    Family::Numeric
        .scalar(&["ATANH"], "number", 1..=1, |call| of_floats(&call, Of::Atanh))
        .docs("The inverse hyperbolic tangent.")
        .example("select atanh(0)", "0"),
    Family::Numeric
        .scalar(&["DEGREES"], "radians", 1..=1, |call| of_floats(&call, Of::Degrees))
        .docs("An angle in degrees.")
        .example("select degrees(pi())", "180"),
    Family::Numeric
        .scalar(&["RADIANS"], "degrees", 1..=1, |call| of_floats(&call, Of::Radians))
        .docs("An angle in radians.")
        .example("select radians(180)", "3.141592653589793"),
    Family::Numeric
        .scalar(&["CBRT"], "number", 1..=1, |call| of_floats(&call, Of::Cbrt))
        .docs("The cube root, as a FLOAT.")
        .example("select cbrt(-8)", "-2"),
    Family::Numeric
        .scalar(&["SQUARE"], "number", 1..=1, |call| of_floats(&call, Of::Square))
        .docs("The number times itself, as a FLOAT.")
        .example("select square(3)", "9"),
    Family::Numeric
        .scalar(&["ATAN2"], "y, x", 2..=2, |call| of_floats(&call, Of::Atan2))
        .docs("The angle of the point (x, y), in radians.")
        .example("select atan2(0, 1)", "0"),
    Family::Numeric
        .scalar(&["FACTORIAL"], "count", 1..=1, |call| {
            Ok(kernel(Kernel::Factorial, [call.cast(0, SqlType::Integer)?], WHOLE))
        })
        .docs("The product of the numbers from 1 to a count of at most 33.")
        .example("select factorial(5)", "120"),
    Family::Numeric
        .scalar(&["HAVERSINE"], "latitude, longitude, latitude, longitude", 4..=4, |call| {
            Ok(kernel(Kernel::Haversine, call.cast_all(SqlType::Float)?, SqlType::Float))
        })
        .docs("The kilometres between two places on Earth, given in degrees.")
        .example("select haversine(0, 0, 0, 1)::int", "111"),
    Family::Numeric
        .scalar(&["WIDTH_BUCKET"], "number, low, high, buckets", 4..=4, bucket)
        .docs("Which of so many equal buckets the number is in, from 1. It is 0 below them, and one more above.")
        .example("select width_bucket(5, 0, 10, 2)", "2"),
];

const EARTH_RADIUS_KM: f64 = 6371.0;

pub(crate) fn run_factorial(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_digits(|row| match row.integer(0) {
        count @ 0..=33 => Ok((1..=i128::from(count)).product()),
        count => Err(invalid_value(format!("FACTORIAL takes a number from 0 to 33, and not {count}"))),
    })
}

pub(crate) fn run_haversine(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_rows::<Float64Array, _>(|row| {
        let [north, east, other_north, other_east] = [0, 1, 2, 3].map(|index| row.float(index).to_radians());
        let half = |angle: f64| (angle / 2.0).sin().powi(2);
        let chord = half(other_north - north) + north.cos() * other_north.cos() * half(other_east - east);
        Ok(Some(one_nan(2.0 * EARTH_RADIUS_KM * chord.clamp(0.0, 1.0).sqrt().asin())))
    })
}

fn bucket(call: Call<'_>) -> Result<Typed> {
    let mut arguments = call.numbers(0..3)?;
    let is_float = arguments[0].sql_type == Some(SqlType::Float);
    arguments.push(call.cast(3, SqlType::Integer)?);
    Ok(kernel(Kernel::WidthBucket { is_float }, arguments, SqlType::Integer))
}

pub(crate) fn run_bucket(batch: &Batch<'_>, is_float: bool) -> Result<ArrayRef> {
    fn among<T: PartialOrd + Copy>(row: Row<'_>, [value, low, high]: [T; 3], below: impl Fn() -> i64) -> Option<i64> {
        let buckets = row.integer(3);
        (low < high && (1..i64::MAX).contains(&buckets)).then(|| match () {
            () if value < low => 0,
            () if value < high => (below() + 1).min(buckets),
            () => buckets + 1,
        })
    }
    batch.map_rows::<Int64Array, _>(|row| {
        let found = if is_float {
            let ends @ [value, low, high] = [0, 1, 2].map(|index| row.float(index));
            among(row, ends, || ((value - low) * row.integer(3) as f64 / (high - low)) as i64)
        } else {
            let ends @ [value, low, high] = [0, 1, 2].map(|index| i256::from_i128(row.digits(index)));
            among(row, ends, || ((value - low) * i256::from(row.integer(3)) / (high - low)).as_i128() as i64)
        };
        found.map(Some).ok_or_else(|| invalid_value("WIDTH_BUCKET needs a low end below the high one, and a bucket"))
    })
}
