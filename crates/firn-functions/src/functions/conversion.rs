//! The TO_ and TRY_TO_ functions: casts, some with a format.

use std::sync::Arc;

use arrow::array::ArrayRef;
use chrono_tz::Tz;
use firn_types::convert::{BinaryFormat, DateTimeFormat, TextFormats};
use firn_types::{Error, Result, SqlType, Zone};

use super::number_format::plain_number;
use super::number_text::formatted_number;
use super::{Call, Family, Function, needs_constant};
use crate::kernels::Kernel;
use crate::typing::decimal::{self, MAX_DIGITS};
use crate::typing::rows::Batch;
use crate::typing::{TEXT, Typed, can_convert, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Conversion
        .scalar(
            &["TO_NUMBER", "TO_DECIMAL", "TO_NUMERIC"],
            "value [, format] [, precision [, scale]]",
            1..=4,
            to_number,
        )
        .docs("Converts to NUMBER, by default with no decimals.")
        .example("select to_number('$1,234.5', '$9,999.9', 6, 2)", "1234.50"),
    Family::Conversion
        .scalar(
            &["TRY_TO_NUMBER", "TRY_TO_DECIMAL", "TRY_TO_NUMERIC"],
            "value [, format] [, precision [, scale]]",
            1..=4,
            to_number,
        )
        .docs("Like TO_NUMBER, but NULL for a bad value.")
        .example("select try_to_number('x') is null", "true"),
    Family::Conversion
        .scalar(&["TO_DOUBLE"], "value [, format]", 1..=2, |call| convert(&call, SqlType::Float))
        .docs("Converts to FLOAT.")
        .example("select to_double('1.5e3')", "1500"),
    Family::Conversion
        .scalar(&["TRY_TO_DOUBLE"], "value [, format]", 1..=2, |call| convert(&call, SqlType::Float))
        .docs("Like TO_DOUBLE, but NULL for a bad value.")
        .example("select try_to_double('x') is null", "true"),
    Family::Conversion
        .scalar(&["TO_BOOLEAN"], "value", 1..=1, |call| convert(&call, SqlType::Boolean))
        .docs("Converts to BOOLEAN.")
        .example("select to_boolean('yes')", "true"),
    Family::Conversion
        .scalar(&["TRY_TO_BOOLEAN"], "value", 1..=1, |call| convert(&call, SqlType::Boolean))
        .docs("Like TO_BOOLEAN, but NULL for a bad value.")
        .example("select try_to_boolean('x') is null", "true"),
    Family::Conversion
        .scalar(&["TO_BINARY"], "text [, format]", 1..=2, |call| convert(&call, SqlType::BINARY))
        .docs("Reads text as `'HEX'`, `'BASE64'` or `'UTF-8'`.")
        .example("select to_binary('hi', 'utf-8')", "6869"),
    Family::Conversion
        .scalar(&["TRY_TO_BINARY"], "text [, format]", 1..=2, |call| convert(&call, SqlType::BINARY))
        .docs("Like TO_BINARY, but NULL for a bad value.")
        .example("select try_to_binary('x') is null", "true"),
    Family::Conversion
        .scalar(&["TO_DATE", "DATE"], "value [, format]", 1..=2, |call| convert(&call, SqlType::Date))
        .docs("Converts to DATE.")
        .example("select to_date('31.01.2024', 'DD.MM.YYYY')", "2024-01-31"),
    Family::Conversion
        .scalar(&["TRY_TO_DATE"], "value [, format]", 1..=2, |call| convert(&call, SqlType::Date))
        .docs("Like TO_DATE, but NULL for a bad value.")
        .example("select try_to_date('x') is null", "true"),
    Family::Conversion
        .scalar(&["TO_TIME", "TIME"], "value [, format]", 1..=2, |call| convert(&call, SqlType::TIME))
        .docs("Converts to TIME.")
        .example("select to_time('13:04')", "13:04:00"),
    Family::Conversion
        .scalar(&["TRY_TO_TIME"], "value [, format]", 1..=2, |call| convert(&call, SqlType::TIME))
        .docs("Like TO_TIME, but NULL for a bad value.")
        .example("select try_to_time('x') is null", "true"),
    Family::Conversion
        .scalar(&["TO_TIMESTAMP"], "value [, format or scale]", 1..=2, to_mapped_timestamp)
        .docs("Converts to the type that TIMESTAMP_TYPE_MAPPING names, by default as TO_TIMESTAMP_NTZ does.")
        .example("select to_timestamp('2024-01-31 13:00')", "2024-01-31 13:00:00"),
    Family::Conversion
        .scalar(&["TRY_TO_TIMESTAMP"], "value [, format or scale]", 1..=2, to_mapped_timestamp)
        .docs("Like TO_TIMESTAMP, but NULL for a bad value.")
        .example("select try_to_timestamp('x') is null", "true"),
    Family::Conversion
        .scalar(&["TO_TIMESTAMP_NTZ"], "value [, format or scale]", 1..=2, |call| {
            to_timestamp(call, SqlType::TIMESTAMP_NTZ)
        })
        .docs("Converts to TIMESTAMP_NTZ. A number counts seconds since 1970, or with scale 3 milliseconds.")
        .example("select to_timestamp_ntz(1500, 3)", "1970-01-01 00:00:01.5"),
    Family::Conversion
        .scalar(&["TRY_TO_TIMESTAMP_NTZ"], "value [, format or scale]", 1..=2, |call| {
            to_timestamp(call, SqlType::TIMESTAMP_NTZ)
        })
        .docs("Like TO_TIMESTAMP_NTZ, but NULL for a bad value.")
        .example("select try_to_timestamp_ntz('x') is null", "true"),
    Family::Conversion
        .scalar(&["TO_TIMESTAMP_LTZ"], "value [, format or scale]", 1..=2, |call| {
            to_timestamp(call, SqlType::TIMESTAMP_LTZ)
        })
        .docs("Converts to TIMESTAMP_LTZ.")
        .example("select to_timestamp_ltz('2024-01-31 13:00:00 +01:00')", "2024-01-31 12:00:00+00:00"),
    Family::Conversion
        .scalar(&["TRY_TO_TIMESTAMP_LTZ"], "value [, format or scale]", 1..=2, |call| {
            to_timestamp(call, SqlType::TIMESTAMP_LTZ)
        })
        .docs("Like TO_TIMESTAMP_LTZ, but NULL for a bad value.")
        .example("select try_to_timestamp_ltz('x') is null", "true"),
    Family::Conversion
        .scalar(&["TO_TIMESTAMP_TZ"], "value [, format or scale]", 1..=2, |call| {
            to_timestamp(call, SqlType::TIMESTAMP_TZ)
        })
        .docs("Converts to TIMESTAMP_TZ.")
        .example("select to_timestamp_tz('2024-01-31 13:00:00 +01:00')", "2024-01-31 13:00:00+01:00"),
    Family::Conversion
        .scalar(&["TRY_TO_TIMESTAMP_TZ"], "value [, format or scale]", 1..=2, |call| {
            to_timestamp(call, SqlType::TIMESTAMP_TZ)
        })
        .docs("Like TO_TIMESTAMP_TZ, but NULL for a bad value.")
        .example("select try_to_timestamp_tz('x') is null", "true"),
    Family::Conversion
        .scalar(&["TO_VARCHAR", "TO_CHAR"], "value [, format]", 1..=2, to_text)
        .docs("Converts to text.")
        .example("select to_varchar('2024-01-31'::date, 'DD/MM/YYYY')", "31/01/2024"),
];

/// Converts the first argument, reading it in the format that the second gives.
fn convert(call: &Call<'_>, to: SqlType) -> Result<Typed> {
    let (value, lenient) = (call.argument(0), call.name.starts_with("TRY_"));
    if value.sql_type.is_some_and(|from| !can_convert(from, to)) {
        return Err(call.invalid());
    }
    let Some(format) = format_of(call)? else { return call.caster.convert(value, to, lenient, "") };
    if !matches!(value.sql_type, None | Some(SqlType::Varchar { .. } | SqlType::Variant)) {
        return Err(call.invalid());
    }
    let (value, mut formats) = (call.cast(0, TEXT)?, TextFormats::clone(&call.caster.formats));
    match to {
        SqlType::Number { .. } | SqlType::Float => {
            return call.caster.convert(plain_number(value, format, lenient)?, to, lenient, "");
        }
        SqlType::Date => formats.date = DateTimeFormat::new(format),
        SqlType::Time { .. } => formats.time = DateTimeFormat::new(format),
        SqlType::Timestamp { .. } => formats.timestamp = DateTimeFormat::new(format),
        SqlType::Binary { .. } => {
            let named = BinaryFormat::NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(format));
            formats.binary =
                named.ok_or_else(|| needs_constant(call.name, &call.arguments[1], "'HEX', 'BASE64' or 'UTF-8'"))?.1;
        }
        _ => return Err(unsupported_format(call)),
    }
    call.caster.with_formats(formats).convert(value, to, lenient, "")
}

fn format_of<'a>(call: &'a Call<'_>) -> Result<Option<&'a str>> {
    let text = |format: &'a Typed| format.constant_text().ok_or_else(|| needs_constant(call.name, format, "string"));
    call.arguments.get(1).map(text).transpose()
}

fn unsupported_format(call: &Call<'_>) -> Error {
    Error::unsupported(format!("{} of {} with a format", call.name, call.arguments[0].type_name()))
}

fn to_number(mut call: Call<'_>) -> Result<Typed> {
    let is_text = |value: &Typed| matches!(value.sql_type, Some(SqlType::Varchar { .. }));
    let has_format = call.arguments.len() == 4 || call.arguments.get(1).is_some_and(is_text);
    let sizes = 1 + usize::from(has_format);
    let to = number_type(&call, sizes)?;
    call.arguments.truncate(sizes);
    convert(&call, to)
}

/// The NUMBER whose precision and scale are the optional arguments from `index` on.
pub(super) fn number_type(call: &Call<'_>, index: usize) -> Result<SqlType> {
    let precision = call.constant(index, 1..=MAX_DIGITS.into())?.unwrap_or(MAX_DIGITS.into());
    let scale = call.constant(index + 1, 0..=precision.min(i64::from(MAX_DIGITS) - 1))?.unwrap_or(0);
    Ok(SqlType::Number { precision: precision as u8, scale: scale as u8 })
}

fn to_mapped_timestamp(call: Call<'_>) -> Result<Typed> {
    let zone = call.caster.environment.timestamps;
    to_timestamp(call, SqlType::Timestamp { zone, precision: 9 })
}

/// A number counts seconds, or with a scale the fractions of a second that have so many digits.
fn to_timestamp(mut call: Call<'_>, to: SqlType) -> Result<Typed> {
    let has_scale = call.arguments.get(1).is_some_and(|second| match call.arguments[0].sql_type {
        Some(SqlType::Variant) => second.constant_integer().is_some(),
        other => matches!(other, Some(SqlType::Integer | SqlType::Number { .. })),
    });
    if has_scale {
        let scale = call.constant(1, 0..=9)?.unwrap_or(0) as u8;
        let units = call.cast(0, SqlType::Number { precision: MAX_DIGITS, scale: 0 })?;
        let seconds = SqlType::Number { precision: MAX_DIGITS, scale };
        call.arguments = vec![kernel(Kernel::MovePoint, [units], seconds)];
    }
    convert(&call, to)
}

/// The same digits with another scale.
pub(crate) fn run_move_point(batch: &Batch<'_>) -> Result<ArrayRef> {
    Ok(Arc::new(decimal::digits(batch.array(0)).with_data_type(batch.result.arrow_type())))
}

fn formatted_binary(call: &Call<'_>, format: &str) -> Result<Typed> {
    match format.to_ascii_uppercase().as_str() {
        "HEX" => call.cast(0, TEXT),
        "BASE64" => super::call(call.caster, "BASE64_ENCODE", vec![call.argument(0)]),
        "UTF-8" | "UTF8" => super::call(call.caster, "HEX_DECODE_STRING", vec![call.cast(0, TEXT)?]),
        _ => Err(unsupported_format(call)),
    }
}

fn to_text(call: Call<'_>) -> Result<Typed> {
    let Some(format) = format_of(&call)? else { return call.caster.written_cast(call.argument(0), TEXT, false) };
    let (value, zone) = match call.arguments[0].sql_type {
        None | Some(SqlType::Date) => (call.cast(0, SqlType::TIMESTAMP_NTZ)?, None),
        Some(SqlType::Time { .. } | SqlType::Timestamp { zone: Zone::Ntz, .. }) => (call.argument(0), None),
        Some(SqlType::Timestamp { .. }) => (call.argument(0), Some(call.caster.formats.zone)),
        Some(SqlType::Integer | SqlType::Number { .. } | SqlType::Float) => {
            return formatted_number(call.caster, call.argument(0), format);
        }
        Some(SqlType::Binary { .. }) => return formatted_binary(&call, format),
        _ => return Err(unsupported_format(&call)),
    };
    if DateTimeFormat::new(format).is_auto() {
        return call.cast(0, TEXT);
    }
    Ok(call.caster.kernel(Kernel::FormatTime { format: format.to_owned(), zone }, [value], TEXT))
}

pub(crate) fn run_format_time(batch: &Batch<'_>, format: String, zone: Option<Tz>) -> Result<ArrayRef> {
    let format = DateTimeFormat::new(&format);
    batch.write_texts(|row, out| row.append(out, format.format(row.time(0), zone)).map(|()| true))
}
