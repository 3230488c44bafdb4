//! Values as the text that an unload writes, before any quoting.

use arrow::array::{Array, AsArray, BinaryArray, BooleanArray, StringArray};
use arrow::datatypes::{Date32Type, Decimal128Type, Float64Type, Int64Type};
use base64::Engine;
use chrono_tz::Tz;
use firn_types::convert::{BinaryFormat, DateTimeFormat, TextFormats};
use firn_types::variant::Variant;
use firn_types::{Civil, SqlType, Timestamp, display};

/// One column of a batch.
pub enum Values<'a> {
    Integers(&'a [i64]),
    Numbers(&'a [i128], u8),
    Floats(&'a [f64]),
    Booleans(&'a BooleanArray),
    Texts(&'a StringArray),
    Binaries(&'a BinaryArray),
    /// Each has its format, unless that is the default.
    Dates(&'a [i32], Option<&'a DateTimeFormat>),
    Times(&'a [i128], Option<&'a DateTimeFormat>),
    /// Instants have the zone for those without an offset.
    Timestamps(&'a [i128], Option<&'a DateTimeFormat>, Option<Tz>),
    Documents(&'a BinaryArray),
}

impl<'a> Values<'a> {
    pub fn of(array: &'a dyn Array, sql_type: SqlType, formats: &'a TextFormats) -> Values<'a> {
        let format = |own: &'a DateTimeFormat| if own.is_auto() { formats.output.chosen(sql_type) } else { Some(own) };
        let packed = || array.as_primitive::<Decimal128Type>().values();
        match sql_type {
            SqlType::Integer => Values::Integers(array.as_primitive::<Int64Type>().values()),
            SqlType::Number { scale, .. } => Values::Numbers(array.as_primitive::<Decimal128Type>().values(), scale),
            SqlType::Float => Values::Floats(array.as_primitive::<Float64Type>().values()),
            SqlType::Boolean => Values::Booleans(array.as_boolean()),
            SqlType::Varchar { .. } => Values::Texts(array.as_string()),
            SqlType::Binary { .. } => Values::Binaries(array.as_binary()),
            SqlType::Date => Values::Dates(array.as_primitive::<Date32Type>().values(), format(&formats.date)),
            SqlType::Time { .. } => Values::Times(packed(), format(&formats.time)),
            SqlType::Timestamp { .. } => {
                Values::Timestamps(packed(), format(&formats.timestamp), sql_type.is_instant().then_some(formats.zone))
            }
            SqlType::Variant | SqlType::Object | SqlType::Array => Values::Documents(array.as_binary()),
        }
    }

    #[inline(always)]
    pub fn write(&self, row: usize, formats: &TextFormats, out: &mut Vec<u8>) {
        match *self {
            Values::Integers(values) => number(values[row].into(), 0, out),
            Values::Numbers(values, scale) => number(values[row], scale, out),
            Values::Texts(texts) => out.extend_from_slice(texts.value(row).as_bytes()),
            Values::Dates(days, None) => date(&Civil::of_days(days[row].into()), out),
            _ => self.write_rarer(row, formats, out),
        }
    }

    fn write_rarer(&self, row: usize, formats: &TextFormats, out: &mut Vec<u8>) {
        let formatted = |format: &DateTimeFormat, time, zone| format.format(time, zone).into_bytes();
        match *self {
            Values::Floats(values) => out.extend(display::float(values[row]).bytes()),
            Values::Booleans(values) => out.extend_from_slice(if values.value(row) { b"true" } else { b"false" }),
            Values::Binaries(values) => match formats.binary {
                BinaryFormat::Hex => out.extend(display::binary(values.value(row)).bytes()),
                BinaryFormat::Base64 => out.extend(base64::prelude::BASE64_STANDARD.encode(values.value(row)).bytes()),
                BinaryFormat::Utf8 => out.extend_from_slice(values.value(row)),
            },
            Values::Dates(days, Some(format)) => {
                out.extend(formatted(format, Timestamp::of_days(days[row].into()), None))
            }
            Values::Times(times, None) => clock(&Civil::of(Timestamp::unpack(times[row]), None), 0, out),
            Values::Times(times, Some(format)) => out.extend(formatted(format, Timestamp::unpack(times[row]), None)),
            Values::Timestamps(times, None, zone) => timestamp(Timestamp::unpack(times[row]), zone, out),
            Values::Timestamps(times, Some(format), zone) => {
                out.extend(formatted(format, Timestamp::unpack(times[row]), zone))
            }
            Values::Documents(documents) => Variant::packed(documents.value(row)).write_json(formats.zone, out),
            Values::Integers(_) | Values::Numbers(..) | Values::Texts(_) | Values::Dates(_, None) => {
                self.write(row, formats, out)
            }
        }
    }
}

#[inline(always)]
fn number(digits: i128, scale: u8, out: &mut Vec<u8>) {
    const ROOM: usize = 24;
    let (Ok(mut rest), ..20) = (u64::try_from(digits.unsigned_abs()), scale) else {
        return out.extend(display::number(digits, scale).bytes());
    };
    // Room of a fixed size is cleared by two stores, where a copy of the exact size would be a call.
    let length = (rest.checked_ilog10().unwrap_or(0) as usize).max(scale.into()) + 1;
    let (start, sign) = (out.len(), usize::from(digits < 0));
    let width = sign + length + usize::from(scale > 0);
    out.extend_from_slice(&[b'-'; ROOM]);
    let mut text = &mut out[start + sign..start + width];
    if scale > 0 {
        let fraction;
        (text, fraction) = text.split_at_mut(length - usize::from(scale));
        fraction[0] = b'.';
        rest = last_digits(rest, &mut fraction[1..]);
    }
    last_digits(rest, text);
    out.truncate(start + width);
}

/// Fills `text` with the last digits of `value`, and returns those before them.
#[inline(always)]
fn last_digits(mut value: u64, text: &mut [u8]) -> u64 {
    let mut pairs = text.rchunks_exact_mut(2);
    for pair in &mut pairs {
        pair.copy_from_slice(&two((value % 100) as i64));
        value /= 100;
    }
    if let [first] = pairs.into_remainder() {
        (*first, value) = (b'0' + (value % 10) as u8, value / 10);
    }
    value
}

#[inline(always)]
fn two(value: i64) -> [u8; 2] {
    [b'0' + value as u8 / 10, b'0' + value as u8 % 10]
}

#[inline(always)]
fn date(civil: &Civil, out: &mut Vec<u8>) {
    let ([m1, m2], [d1, d2]) = (two(civil.month.into()), two(civil.day.into()));
    match civil.year {
        year @ 0..=9999 => out.extend_from_slice([two(year / 100), two(year % 100)].as_flattened()),
        year => out.extend(format!("{year:05}").bytes()),
    }
    out.extend_from_slice(&[b'-', m1, m2, b'-', d1, d2]);
}

/// Snowflake's default has `least_digits` after the point. More follow, in threes, where the value has them.
fn clock(civil: &Civil, least_digits: usize, out: &mut Vec<u8>) {
    let ([h1, h2], [m1, m2], [s1, s2]) = (two(civil.hour), two(civil.minute), two(civil.second));
    out.extend_from_slice(&[h1, h2, b':', m1, m2, b':', s1, s2]);
    let mut fraction = *b".000000000";
    last_digits(civil.nanos.into(), &mut fraction[1..]);
    let needed =
        fraction[1..].iter().rposition(|digit| *digit != b'0').map_or(0, |last| (last + 1).next_multiple_of(3));
    let digits = needed.max(least_digits);
    out.extend_from_slice(&fraction[..digits + usize::from(digits > 0)]);
}

fn timestamp(time: Timestamp, zone: Option<Tz>, out: &mut Vec<u8>) {
    if time.offset().is_some_and(|own| own % 60 != 0) {
        return out.extend_from_slice(firn_types::display::timestamp(time, zone).as_bytes());
    }
    // Snowflake's text has no room for the seconds of a local mean time, so the clock of an LTZ makes up for them.
    let civil = Civil::of(time.with_offset(zone.map(|_| time.offset_in(zone) / 60 * 60)), zone);
    date(&civil, out);
    out.push(b' ');
    clock(&civil, 3, out);
    match (zone, i64::from(civil.offset) / 60) {
        (None, _) => {}
        (Some(_), 0) => out.extend_from_slice(b" Z"),
        (Some(_), minutes) => {
            out.extend_from_slice(if minutes < 0 { b" -" } else { b" +" });
            out.extend_from_slice([two(minutes.abs() / 60), two(minutes.abs() % 60)].as_flattened());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_as_results_show_them() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let (digits, scale, mut out) = (rng.i128(..) >> rng.u32(..128), rng.u8(..=24), b"x".to_vec());
            number(digits, scale, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), format!("x{}", display::number(digits, scale)));
        }
    }
}
