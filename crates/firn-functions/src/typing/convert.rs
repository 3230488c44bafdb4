//! What a cast does to an array. Text is read by the same code that COPY uses.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Float64Array, Int64Array, StringArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Float64Type, TimestampMicrosecondType};
use firn_types::convert::{self, Reject, TextFormats};
use firn_types::{Error, Result, SqlType, Timestamp, display};
use serde::{Deserialize, Serialize};

use super::decimal::{self, Shape};
use super::rows::{Batch, Row};
use super::sign::one_nan;
use crate::error::{Explained, TOO_LONG, out_of_range, prefixed};

/// 0001-01-01 to 9999-12-31, the dates that a table can hold.
pub const DATE_RANGE: RangeInclusive<i32> = -719_162..=2_932_896;
pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;

pub fn can_convert(from: SqlType, to: SqlType) -> bool {
    use SqlType::{Binary, Boolean, Date, Float, Integer, Number, Object, Time, Timestamp, Varchar, Variant};
    if matches!(to, Object | SqlType::Array) {
        return from == to || from == Variant;
    }
    matches!(
        (from, to),
        (Varchar { .. } | Variant, _)
            | (_, Varchar { .. } | Variant)
            | (Integer | Number { .. } | Float | Boolean, Integer | Number { .. } | Float | Boolean)
            | (Integer | Number { .. }, Timestamp { .. })
            | (Date | Timestamp { .. }, Date | Timestamp { .. })
            | (Time { .. } | Timestamp { .. }, Time { .. })
            | (Binary { .. }, Binary { .. })
    )
}

/// A cast between scalar types that [`can_convert`] allows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Conversion {
    pub from: SqlType,
    pub to: SqlType,
    /// Whether a value that cannot be converted becomes NULL, rather than an error.
    pub lenient: bool,
    pub formats: Arc<TextFormats>,
    /// What goes in front of an error's message.
    pub context: String,
}

impl fmt::Debug for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.to, if self.lenient { " or NULL" } else { "" })
    }
}

pub(crate) fn run_cast(batch: &Batch<'_>, conversion: Arc<Conversion>) -> Result<ArrayRef> {
    let values = match (conversion.from, conversion.to) {
        // Hex digits are twice the size, so a chain of such casts grows without bound.
        (SqlType::Binary { .. }, SqlType::Varchar { .. }) => &batch.write_texts(|row, out| {
            row.check_batch(out, row.bytes(0).len() * 2)?;
            out.extend(display::binary(row.bytes(0)).as_bytes());
            Ok(true)
        })?,
        _ => batch.array(0),
    };
    conversion.run(values, batch).map_err(|error| prefixed(&conversion.context, &error))
}

/// The date of a timestamp's stored value.
pub(crate) fn run_day_of(batch: &Batch<'_>) -> Result<ArrayRef> {
    if let Some(stored) = batch.array(0).as_primitive_opt::<TimestampMicrosecondType>() {
        return Ok(Arc::new(stored.unary::<_, Date32Type>(|micros| micros.div_euclid(DAY) as i32)));
    }
    let times = batch.primitive::<Decimal128Type>(0)?;
    Ok(Arc::new(times.unary::<_, Date32Type>(|packed| Timestamp::unpack(packed).days() as i32)))
}

impl Conversion {
    fn run(&self, array: &ArrayRef, batch: &Batch<'_>) -> Result<ArrayRef> {
        match (self.from, self.to) {
            (_, SqlType::Varchar { length, .. }) => self.fit_text(&self.write_text(array, batch)?, length),
            (SqlType::Varchar { .. }, _) => self.read_text(array.as_string()),
            (_, SqlType::Binary { length }) => {
                self.each::<_, _, BinaryArray>(array.as_binary::<i32>(), |bytes| self.fit_binary(bytes, length))
            }
            (SqlType::Float, _) => self.convert_floats(array.as_primitive()),
            (SqlType::Boolean, _) => self.convert_digits(&cast(array, &DataType::Int64).explained()?, 0),
            (SqlType::Integer, _) => self.convert_digits(array, 0),
            (SqlType::Number { scale, .. }, _) => self.convert_digits(array, scale),
            _ => self.convert_times(batch),
        }
    }

    /// Converts each value that is not NULL.
    fn each<I, O, A: Array + FromIterator<Option<O>> + 'static>(
        &self,
        values: impl IntoIterator<Item = Option<I>>,
        convert: impl Fn(I) -> Result<O>,
    ) -> Result<ArrayRef> {
        let results = values.into_iter().map(|value| match value.map(&convert).transpose() {
            Err(_) if self.lenient => Ok(None),
            result => result,
        });
        Ok(Arc::new(results.collect::<Result<A>>()?))
    }

    /// Like [`Conversion::each`], to a NUMBER.
    fn each_number<I>(
        &self,
        values: impl IntoIterator<Item = Option<I>>,
        convert: impl Fn(I) -> Result<i128>,
    ) -> Result<ArrayRef> {
        let digits = decimal::digits(&self.each::<_, _, arrow::array::Decimal128Array>(values, convert)?);
        Ok(Arc::new(digits.with_data_type(self.to.arrow_type())))
    }

    /// Like [`Conversion::each`], to a time or a timestamp.
    fn each_time<I>(
        &self,
        values: impl IntoIterator<Item = Option<I>>,
        convert: impl Fn(I) -> Result<Timestamp>,
    ) -> Result<ArrayRef> {
        self.each_number(values, |value| convert(value).map(Timestamp::pack))
    }

    fn read_text(&self, texts: &StringArray) -> Result<ArrayRef> {
        let formats = &self.formats;
        let texts = texts.iter().map(|text| text.map(str::as_bytes));
        let rejected = |text: &[u8], reject: Reject| reject.to_error(text, self.to, formats);

        match self.to {
            SqlType::Integer => {
                self.each::<_, _, Int64Array>(texts, |text| convert::integer(text).map_err(|why| rejected(text, why)))
            }
            SqlType::Number { precision, scale } => self
                .each_number(texts, |text| convert::number(text, precision, scale).map_err(|why| rejected(text, why))),
            SqlType::Float => self.each::<_, _, Float64Array>(texts, |text| {
                convert::float(text).map(one_nan).map_err(|why| rejected(text, why))
            }),
            SqlType::Boolean => {
                self.each::<_, _, BooleanArray>(texts, |text| convert::boolean(text).map_err(|why| rejected(text, why)))
            }
            SqlType::Date => {
                self.each::<_, _, Date32Array>(texts, |text| formats.date(text).map_err(|why| rejected(text, why)))
            }
            SqlType::Time { precision } => {
                self.each_time(texts, |text| formats.time(text, precision).map_err(|why| rejected(text, why)))
            }
            SqlType::Timestamp { zone, precision } => self
                .each_time(texts, |text| formats.timestamp(text, zone, precision).map_err(|why| rejected(text, why))),
            SqlType::Binary { length } => self.each::<_, _, BinaryArray>(texts, |text| {
                let mut bytes = Vec::new();
                formats.binary(text, &mut bytes).map_err(|why| rejected(text, why))?;
                self.fit_binary(bytes, length)
            }),
            SqlType::Varchar { .. } | SqlType::Variant | SqlType::Object | SqlType::Array => Err(self.impossible()),
        }
    }

    /// Values in the session's output formats.
    fn write_text(&self, array: &ArrayRef, batch: &Batch<'_>) -> Result<ArrayRef> {
        match self.from {
            SqlType::Varchar { .. } | SqlType::Integer | SqlType::Boolean => cast(array, &DataType::Utf8).explained(),
            SqlType::Number { scale, .. } => {
                self.each::<_, _, StringArray>(&decimal::digits(array), |digits| Ok(display::number(digits, scale)))
            }
            SqlType::Float => {
                self.each::<_, _, StringArray>(array.as_primitive::<Float64Type>(), |float| Ok(display::float(float)))
            }
            // Bytes arrive as their digits.
            SqlType::Binary { .. } => Ok(array.clone()),
            SqlType::Date if self.formats.output.date.is_auto() => {
                self.each::<_, _, StringArray>(array.as_primitive::<Date32Type>(), |days| Ok(display::date(days)))
            }
            SqlType::Date | SqlType::Time { .. } | SqlType::Timestamp { .. } => {
                let (format, zone) =
                    (self.formats.output.of(self.from), self.from.is_instant().then_some(self.formats.zone));
                batch.write_texts(|row, out| row.append(out, format.format(row.time(0), zone)).map(|()| true))
            }
            SqlType::Variant | SqlType::Object | SqlType::Array => Err(self.impossible()),
        }
    }

    fn fit_text(&self, array: &ArrayRef, length: u32) -> Result<ArrayRef> {
        let texts = array.as_string::<i32>();
        if texts.offsets().lengths().all(|bytes| bytes <= length as usize) {
            return Ok(array.clone());
        }
        self.each::<_, _, StringArray>(texts, |text| {
            let fits = convert::fit_text(text.as_bytes(), length) == text.len();
            if fits { Ok(text) } else { Err(too_long("String", text)) }
        })
    }

    fn fit_binary<B: AsRef<[u8]>>(&self, bytes: B, length: u32) -> Result<B> {
        let fits = bytes.as_ref().len() <= length as usize;
        if fits { Ok(bytes) } else { Err(too_long("Binary value", &display::binary(bytes.as_ref()))) }
    }

    fn convert_floats(&self, floats: &Float64Array) -> Result<ArrayRef> {
        let overflow = |float: f64| out_of_range(display::float(float), self.to);
        match self.to {
            SqlType::Boolean => self.each::<_, _, BooleanArray>(floats, |float| Ok(float != 0.0)),
            SqlType::Integer => self.each::<_, _, Int64Array>(floats, |float| {
                i64::try_from(float.round() as i128).ok().filter(|_| !float.is_nan()).ok_or_else(|| overflow(float))
            }),
            // From its exact value: 2.675 lies just below, and so rounds down. No float has 40 nines in a row there.
            SqlType::Number { precision, scale } => self.each_number(floats, |float| {
                let digits = format!("{float:.*}", usize::from(scale) + 40);
                convert::number(digits.as_bytes(), precision, scale).map_err(|_| overflow(float))
            }),
            _ => Err(self.impossible()),
        }
    }

    fn convert_digits(&self, array: &ArrayRef, scale: u8) -> Result<ArrayRef> {
        let numbers = &decimal::digits(array);
        let overflow = |digits: i128| out_of_range(display::number(digits, scale), self.to);
        let integer = |digits: i128| i64::try_from(decimal::rescale(digits, scale, 0)?).ok();
        match (self.to, Shape::of(self.to)) {
            (SqlType::Boolean, _) => self.each::<_, _, BooleanArray>(numbers, |digits| Ok(digits != 0)),
            (SqlType::Float, _) => {
                self.each::<_, _, Float64Array>(numbers, |digits| Ok(decimal::to_float(digits, scale)))
            }
            (SqlType::Integer, _) => {
                self.each::<_, _, Int64Array>(numbers, |digits| integer(digits).ok_or_else(|| overflow(digits)))
            }
            (_, Some(shape)) => self.each_number(numbers, |digits| {
                let rescaled = decimal::rescale(digits, scale, shape.scale);
                rescaled.filter(|digits| shape.holds(*digits)).ok_or_else(|| overflow(digits))
            }),
            // A number counts seconds since 1970.
            (SqlType::Timestamp { .. }, _) => self.each_time(numbers, |digits| {
                let time =
                    decimal::rescale(digits, scale, 9).and_then(Timestamp::of_nanos).ok_or_else(|| overflow(digits))?;
                Ok(time.cast(self.to.is_instant(), self.to, self.formats.zone))
            }),
            _ => Err(self.impossible()),
        }
    }

    fn convert_times(&self, batch: &Batch<'_>) -> Result<ArrayRef> {
        let cast = |row: Row<'_>| row.time(0).cast(self.from.is_instant(), self.to, self.formats.zone);
        match self.to {
            SqlType::Date => batch.map_rows::<Date32Array, _>(|row| Ok(Some(cast(row).days() as i32))),
            _ => batch.map_times(|row| Ok(cast(row))),
        }
    }

    fn impossible(&self) -> Error {
        Error::internal(format!("no conversion from {} to {}", self.from, self.to))
    }
}

fn too_long(kind: &str, text: &str) -> Error {
    Error::data(TOO_LONG, format!("{kind} '{}' is too long and would be truncated", convert::excerpt(text.as_bytes())))
}
