//! Moving, cutting and subtracting times. Days and longer units follow a value's own offset, or else the session's zone.

use arrow::array::{ArrayRef, Date32Array, Int64Array};
use chrono::{DateTime, Datelike, Months, NaiveDate};
use chrono_tz::Tz;
use firn_types::{Civil, Code, Error, Result, SqlType, Timestamp};
use serde::{Deserialize, Serialize};

use super::weeks::Weeks;
use super::{Call, Family, Function, needs_constant};
use crate::kernels::Kernel;
use crate::typing::decimal::WHOLE;
use crate::typing::rows::Batch;
use crate::typing::{Caster, DATE_RANGE, DAY, SECOND, Typed, kernel, literal};

const ADD: &[&str] = &["DATEADD", "TIMEADD", "TIMESTAMPADD"];
const DIFFERENCE: &[&str] = &["DATEDIFF", "TIMEDIFF", "TIMESTAMPDIFF"];

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Time
        .scalar(ADD, "unit, count, moment", 3..=3, add)
        .docs("Adds so many units.")
        .example("select dateadd(month, 1, '2024-01-31'::date)", "2024-02-29"),
    Family::Time
        .scalar(DIFFERENCE, "unit, start, end", 3..=3, difference)
        .docs("How many starts of a unit are passed.")
        .example("select datediff(year, '2023-12-31', '2024-01-01')", "1"),
    Family::Time
        .scalar(&["DATE_TRUNC"], "unit, moment", 2..=2, truncate)
        .docs("The start of the unit that the moment is in.")
        .example("select date_trunc(month, '2024-02-29'::date)", "2024-02-01"),
    Family::Time
        .scalar(&["LAST_DAY"], "date [, unit]", 1..=2, last_day)
        .docs("The last day of the month, or of the year, quarter or week.")
        .example("select last_day('2024-02-10'::date)", "2024-02-29"),
    Family::Time
        .scalar(&["ADD_MONTHS"], "moment, count", 2..=2, add_months)
        .docs("Adds months. The last day of a month stays the last.")
        .example("select add_months('2024-02-29'::date, 1)", "2024-03-31"),
];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Unit {
    Months(i64),
    Days(i64),
    Nanos(i64),
}

const UNITS: [(Unit, &str); 11] = [
    (Unit::Months(12), "YEAR YEARS Y YY YYY YYYY YR YRS"),
    (Unit::Months(3), "QUARTER QUARTERS Q QTR QTRS"),
    (Unit::Months(1), "MONTH MONTHS MM MON MONS"),
    (Unit::Days(7), "WEEK WEEKS W WK WEEKOFYEAR WOY WY"),
    (Unit::Days(1), "DAY DAYS D DD DAYOFMONTH"),
    (Unit::Nanos(3_600_000 * SECOND), "HOUR HOURS H HH HR HRS"),
    (Unit::Nanos(60_000 * SECOND), "MINUTE MINUTES M MI MIN MINS"),
    (Unit::Nanos(1000 * SECOND), "SECOND SECONDS S SEC SECS"),
    (Unit::Nanos(1_000_000), "MILLISECOND MILLISECONDS MS MSEC"),
    (Unit::Nanos(1000), "MICROSECOND MICROSECONDS US USEC"),
    (Unit::Nanos(1), "NANOSECOND NANOSECONDS NS NSEC NANOSEC NSECOND NANOSECS NSECONDS"),
];

/// Which of the function's arguments is a unit, and so needs no quotes.
pub fn place_of_unit(name: &str) -> Option<usize> {
    match name {
        "LAST_DAY" => Some(1),
        _ => (ADD.contains(&name) || DIFFERENCE.contains(&name) || matches!(name, "DATE_TRUNC" | "DATE_PART"))
            .then_some(0),
    }
}

pub(super) fn invalid_unit(call: &Call<'_>, name: &str) -> Error {
    let message = format!("['{name}'] is not a valid date/time component for function {}.", call.name);
    Error::compilation(Code::new(2151, "22023"), message).at(call.arguments[0].span)
}

fn unit(call: &Call<'_>) -> Result<Unit> {
    unit_in(call, 0)
}

/// The unit of an INTERVAL, as months, days and nanoseconds.
pub fn length_of(caster: &Caster, name: &str) -> Result<(i64, i64, i64)> {
    Ok(match unit(&Call { caster, name: "INTERVAL", arguments: vec![literal::text(name)] })? {
        Unit::Months(size) => (size, 0, 0),
        Unit::Days(size) => (0, size, 0),
        Unit::Nanos(size) => (0, 0, size),
    })
}

pub(super) fn unit_in(call: &Call<'_>, index: usize) -> Result<Unit> {
    let argument = &call.arguments[index];
    let name = argument.constant_text().ok_or_else(|| needs_constant(call.name, argument, "unit, such as DAY"))?;
    let found = UNITS.iter().find(|(_, names)| names.split(' ').any(|known| known.eq_ignore_ascii_case(name)));
    found.map(|(unit, _)| *unit).ok_or_else(|| {
        invalid_unit(call, name)
            .with_hint(
                "The units are YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND, MILLISECOND, MICROSECOND and NANOSECOND.",
            )
            .at(argument.span)
    })
}

/// An argument as a time or a timestamp.
fn moment(call: &Call<'_>, index: usize, unit: Unit) -> Result<Typed> {
    match (call.arguments[index].sql_type, unit) {
        (Some(SqlType::Integer | SqlType::Number { .. }), _) => Err(call.invalid()),
        (Some(SqlType::Time { .. }), Unit::Nanos(_)) => call.cast(index, SqlType::TIME),
        (Some(SqlType::Timestamp { zone, .. }), _) => call.cast(index, SqlType::Timestamp { zone, precision: 9 }),
        _ => call.cast(index, SqlType::TIMESTAMP_NTZ),
    }
}

/// The zone in which a value is read, if it is an instant and has no offset.
fn zone_of(call: &Call<'_>, value: &Typed) -> Option<Tz> {
    value.sql_type.is_some_and(SqlType::is_instant).then_some(call.caster.formats.zone)
}

pub(super) fn out_of_years(function: &str) -> Error {
    Error::data(Code::INVALID_VALUE, format!("The result of {function} is outside the years 1 to 9999"))
}

fn add(call: Call<'_>) -> Result<Typed> {
    let unit = unit(&call)?;
    let (count, start) = (call.cast(1, SqlType::Integer)?, moment(&call, 2, unit)?);
    let (zone, result) = (zone_of(&call, &start), start.sql_type.unwrap_or(SqlType::TIMESTAMP_NTZ));
    let sum = kernel(Kernel::DateAdd { unit, zone }, [start, count], result);
    let stays_date = call.arguments[2].sql_type == Some(SqlType::Date) && !matches!(unit, Unit::Nanos(_));
    if stays_date { call.caster.cast(sum, SqlType::Date) } else { Ok(sum) }
}

pub(crate) fn run_add(batch: &Batch<'_>, unit: Unit, zone: Option<Tz>) -> Result<ArrayRef> {
    let shift = |start: Timestamp, count: i64| match unit {
        Unit::Nanos(size) if batch.result == SqlType::TIME => {
            Some(Timestamp::of_nanos(start.nanos() + i128::from(count % (DAY * 1000 / size) * size))?.time_of_day())
        }
        Unit::Nanos(1) => Some(Timestamp::of_nanos(start.nanos() + i128::from(count))?.with_offset(start.offset())),
        Unit::Nanos(size) => Some(start.with_micros(start.micros.checked_add(count.checked_mul(size / 1000)?)?)),
        // A repeated hour would otherwise come back as its first pass.
        _ if count == 0 => Some(start),
        Unit::Days(size) => {
            let clock = start.clock(zone);
            let clock = clock.with_micros(clock.micros.checked_add(count.checked_mul(size * DAY)?)?).in_range()?;
            Some(back_from_clock(clock, start, zone))
        }
        Unit::Months(size) => {
            let (clock, months) =
                (start.clock(zone), Months::new(count.checked_mul(size)?.unsigned_abs().try_into().ok()?));
            let date = DateTime::from_timestamp_micros(clock.micros)?;
            let date = if count < 0 { date.checked_sub_months(months) } else { date.checked_add_months(months) }?;
            Some(back_from_clock(clock.with_micros(date.timestamp_micros()), start, zone))
        }
    };
    batch.map_times(|row| {
        shift(row.time(0), row.integer(1)).and_then(Timestamp::in_range).ok_or_else(|| out_of_years("DATEADD"))
    })
}

/// The value of the same kind as `like` whose clock shows `clock`.
#[inline]
fn back_from_clock(clock: Timestamp, like: Timestamp, zone: Option<Tz>) -> Timestamp {
    match (like.offset(), zone) {
        (Some(offset), _) => clock.at_clock(offset).with_offset(Some(offset)),
        (None, Some(zone)) => clock.instant(zone),
        (None, None) => clock,
    }
}

/// The start of the unit that a value lies in, in the value's type.
fn truncate(call: Call<'_>) -> Result<Typed> {
    let unit = unit(&call)?;
    let value = moment(&call, 1, unit)?;
    let (zone, result) = (zone_of(&call, &value), value.sql_type.unwrap_or(SqlType::TIMESTAMP_NTZ));
    let cut = kernel(Kernel::DateTrunc { unit, zone, weeks: call.caster.environment.weeks }, [value], result);
    if call.arguments[1].sql_type == Some(SqlType::Date) { call.caster.cast(cut, SqlType::Date) } else { Ok(cut) }
}

pub(crate) fn run_truncate(batch: &Batch<'_>, unit: Unit, zone: Option<Tz>, weeks: Weeks) -> Result<ArrayRef> {
    let start = |time: Timestamp| {
        let clock = time.clock(zone);
        let first_day = match unit {
            Unit::Nanos(1) => return Some(time),
            Unit::Nanos(size) => {
                let start = time.micros.checked_sub(clock.micros.rem_euclid(size / 1000))?;
                return Some(Timestamp::of_micros(start).with_offset(time.offset()));
            }
            Unit::Days(1) => clock.days(),
            Unit::Days(size) => clock.days() - (clock.days() + weeks.lead()).rem_euclid(size),
            Unit::Months(size) => {
                let date = NaiveDate::from_epoch_days(clock.days().try_into().ok()?)?;
                NaiveDate::from_ymd_opt(date.year(), date.month() - date.month0() % size as u32, 1)?
                    .to_epoch_days()
                    .into()
            }
        };
        Some(back_from_clock(Timestamp::of_days(first_day), time, zone))
    };
    batch.map_times(|row| start(row.time(0)).and_then(Timestamp::in_range).ok_or_else(|| out_of_years("DATE_TRUNC")))
}

fn last_day(call: Call<'_>) -> Result<Typed> {
    let name = call.arguments.get(1).cloned().unwrap_or_else(|| literal::text("MONTH"));
    let with = |arguments| Call { arguments, ..call };
    let unit = unit(&with(vec![name.clone()]))?;
    if matches!(unit, Unit::Nanos(_) | Unit::Days(1)) {
        return Err(invalid_unit(&with(vec![name.clone()]), name.constant_text().unwrap_or_default()));
    }
    let first = truncate(with(vec![name, call.cast(0, SqlType::Date)?]))?;
    Ok(kernel(Kernel::LastDay { unit }, [first], SqlType::Date))
}

pub(crate) fn run_last_day(batch: &Batch<'_>, unit: Unit) -> Result<ArrayRef> {
    let next = |first: NaiveDate| match unit {
        Unit::Months(size) => first.checked_add_months(Months::new(size as u32)),
        _ => first.checked_add_days(chrono::Days::new(7)),
    };
    batch.map_rows::<Date32Array, _>(|row| {
        let last =
            NaiveDate::from_epoch_days(row.integer(0) as i32).and_then(next).map(|next| next.to_epoch_days() - 1);
        last.filter(|days| DATE_RANGE.contains(days)).map(Some).ok_or_else(|| out_of_years("LAST_DAY"))
    })
}

/// Unlike DATEADD, it takes the last day of a month to the last day of the other.
fn add_months(call: Call<'_>) -> Result<Typed> {
    let with = |arguments| Call { arguments, ..call };
    let days_left =
        |value: Typed| difference(with(vec![literal::text("DAY"), value.clone(), last_day(with(vec![value]))?]));
    let sum = add(with(vec![literal::text("MONTH"), call.argument(1), call.argument(0)]))?;
    let at_end = add(with(vec![literal::text("DAY"), days_left(sum.clone())?, sum.clone()]))?;
    super::conditional::choose(
        call.caster,
        vec![(days_left(call.argument(0))?.expr.eq(literal::integer(0).expr), at_end)],
        sum,
    )
}

/// Counts the starts of a unit that are passed: from 23:59 to 00:01 is one day.
fn difference(call: Call<'_>) -> Result<Typed> {
    let unit = unit(&call)?;
    if matches!(unit, Unit::Days(1)) && call.arguments[1..].iter().all(|end| end.sql_type == Some(SqlType::Date)) {
        return Ok(kernel(Kernel::DaysBetween, [call.argument(2), call.argument(1)], SqlType::Integer));
    }
    let ends = call.caster.unify(vec![moment(&call, 1, unit)?, moment(&call, 2, unit)?])?;
    let zone = zone_of(&call, &ends[0]);
    // 64 bits of nanoseconds are only 292 years.
    let result = if matches!(unit, Unit::Nanos(1)) { WHOLE } else { SqlType::Integer };
    Ok(kernel(Kernel::DateDiff { unit, zone, weeks: call.caster.environment.weeks }, ends, result))
}

pub(crate) fn run_difference(batch: &Batch<'_>, unit: Unit, zone: Option<Tz>, weeks: Weeks) -> Result<ArrayRef> {
    if let Unit::Nanos(1) = unit {
        return batch.map_digits(|row| Ok(row.time(1).nanos() - row.time(0).nanos()));
    }
    let count = |start: Timestamp, end: Timestamp| {
        let number = |time: Timestamp| match unit {
            // One offset for both ends, so that a change of the clocks adds no hour.
            Unit::Nanos(size) => time.at_clock(-start.offset_in(zone)).micros.div_euclid(size / 1000),
            Unit::Days(size) => (time.clock(zone).days() + weeks.lead()).div_euclid(size),
            Unit::Months(size) => {
                let Civil { year, month, .. } = Civil::of(time, zone);
                (year * 12 + i64::from(month) - 1).div_euclid(size)
            }
        };
        number(end).saturating_sub(number(start))
    };
    batch.map_rows::<Int64Array, _>(|row| Ok(Some(count(row.time(0), row.time(1)))))
}
