//! The parts of dates and times, and values made from parts. An instant is read in its own offset, or else the session's zone.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Date32Array, Int64Array, StringArray};
use arrow::compute::{DatePart, cast, date_part};
use arrow::datatypes::{DataType, Date32Type, Int64Type};
use chrono::{Months, NaiveDate};
use chrono_tz::Tz;
use firn_types::{Result, SqlType, Timestamp, companion};
use serde::{Deserialize, Serialize};

use super::calendar::{invalid_unit, out_of_years};
use super::{Call, Family, Function, needs_constant};
use crate::error::Explained;
use crate::kernels::Kernel;

use crate::typing::decimal::WHOLE;
use crate::typing::rows::Batch;
use crate::typing::{DATE_RANGE, SECOND, TEXT, Typed, kernel};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Part {
    Year,
    IsoYear,
    YearOfWeek,
    Week,
    Quarter,
    Month,
    IsoWeek,
    Day,
    Weekday,
    IsoWeekday,
    DayOfYear,
    Hour,
    Minute,
    Second,
    Nanosecond,
    /// Time since 1970, in units of so many nanoseconds.
    Epoch(i64),
    /// Of the offset. The zone is for an instant that has none.
    ZoneHour(Tz),
    ZoneMinute(Tz),
}

const PARTS: [(Part, &str); 21] = [
    (Part::ZoneHour(Tz::UTC), "TIMEZONE_HOUR TZH"),
    (Part::ZoneMinute(Tz::UTC), "TIMEZONE_MINUTE TZM"),
    (Part::Year, "YEAR YEARS Y YY YYY YYYY YR YRS"),
    (Part::IsoYear, "YEAROFWEEKISO"),
    (Part::YearOfWeek, "YEAROFWEEK"),
    (Part::Quarter, "QUARTER QUARTERS Q QTR QTRS"),
    (Part::Month, "MONTH MONTHS MM MON MONS"),
    (Part::Week, "WEEK W WK WEEKOFYEAR WOY WY"),
    (Part::IsoWeek, "WEEKISO WEEK_ISO"),
    (Part::Day, "DAY DAYS D DD DAYOFMONTH"),
    (Part::Weekday, "DAYOFWEEK WEEKDAY DOW DW"),
    (Part::IsoWeekday, "DAYOFWEEKISO DAYOFWEEK_ISO WEEKDAY_ISO DOW_ISO DW_ISO"),
    (Part::DayOfYear, "DAYOFYEAR YEARDAY DOY DY"),
    (Part::Hour, "HOUR HOURS H HH HR HRS"),
    (Part::Minute, "MINUTE MINUTES M MI MIN MINS"),
    (Part::Second, "SECOND SECONDS S SEC SECS"),
    (Part::Nanosecond, "NANOSECOND NANOSECONDS NS NSEC NANOSEC NSECOND NANOSECS NSECONDS"),
    (Part::Epoch(1000 * SECOND), "EPOCH_SECOND EPOCH_SECONDS EPOCH"),
    (Part::Epoch(SECOND), "EPOCH_MILLISECOND EPOCH_MILLISECONDS"),
    (Part::Epoch(1000), "EPOCH_MICROSECOND EPOCH_MICROSECONDS"),
    (Part::Epoch(1), "EPOCH_NANOSECOND EPOCH_NANOSECONDS"),
];

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Time
        .scalar(&["DATE_PART"], "part, moment", 2..=2, |call| {
            let name = call.arguments[0].constant_text();
            part(&call, name.ok_or_else(|| needs_constant(call.name, &call.arguments[0], "part, such as DAY"))?, 1)
        })
        .docs("A part such as YEAR, DAYOFWEEK or EPOCH_SECOND. Also written `EXTRACT(part FROM moment)`.")
        .example("select date_part(epoch_second, '1970-01-02'::date)", "86400"),
    Family::Time
        .scalar(&["YEAR"], "moment", 1..=1, named_part)
        .docs("The year.")
        .example("select year('2024-02-29'::date)", "2024"),
    Family::Time
        .scalar(&["YEAROFWEEKISO"], "moment", 1..=1, named_part)
        .docs("The year that the ISO week belongs to.")
        .example("select yearofweekiso('2024-12-31'::date)", "2025"),
    Family::Time
        .scalar(&["YEAROFWEEK"], "moment", 1..=1, named_part)
        .docs("The year that the week belongs to.")
        .example("select yearofweek('2024-12-31'::date)", "2025"),
    Family::Time
        .scalar(&["QUARTER"], "moment", 1..=1, named_part)
        .docs("The quarter, from 1 to 4.")
        .example("select quarter('2024-05-01'::date)", "2"),
    Family::Time
        .scalar(&["MONTH"], "moment", 1..=1, named_part)
        .docs("The month, from 1 to 12.")
        .example("select month('2024-02-29'::date)", "2"),
    Family::Time
        .scalar(&["WEEKISO"], "moment", 1..=1, named_part)
        .docs("The ISO week, from 1 to 53.")
        .example("select weekiso('2024-12-31'::date)", "1"),
    Family::Time
        .scalar(&["WEEK", "WEEKOFYEAR"], "moment", 1..=1, named_part)
        .docs("The week of the year, from 1.")
        .example("select week('2024-12-31'::date)", "1"),
    Family::Time
        .scalar(&["DAY", "DAYOFMONTH"], "moment", 1..=1, named_part)
        .docs("The day of the month.")
        .example("select day('2024-02-29'::date)", "29"),
    Family::Time
        .scalar(&["DAYOFWEEK"], "moment", 1..=1, named_part)
        .docs("The day of the week, from 0 for Sunday, or from 1 for the day that WEEK_START names.")
        .example("select dayofweek('2024-03-03'::date)", "0"),
    Family::Time
        .scalar(&["DAYOFWEEKISO"], "moment", 1..=1, named_part)
        .docs("The day of the week, from 1 for Monday.")
        .example("select dayofweekiso('2024-03-03'::date)", "7"),
    Family::Time
        .scalar(&["DAYOFYEAR"], "moment", 1..=1, named_part)
        .docs("The day of the year, from 1.")
        .example("select dayofyear('2024-02-29'::date)", "60"),
    Family::Time
        .scalar(&["HOUR"], "moment", 1..=1, named_part)
        .docs("The hour, from 0 to 23.")
        .example("select hour('13:04:05'::time)", "13"),
    Family::Time
        .scalar(&["MINUTE"], "moment", 1..=1, named_part)
        .docs("The minute of the hour.")
        .example("select minute('13:04:05'::time)", "4"),
    Family::Time
        .scalar(&["SECOND"], "moment", 1..=1, named_part)
        .docs("The second of the minute.")
        .example("select second('13:04:05'::time)", "5"),
    Family::Time
        .scalar(&["DAYNAME"], "moment", 1..=1, |call| name_of(part(&call, "DAYOFWEEKISO", 0)?, "MonTueWedThuFriSatSun"))
        .docs("The weekday in three letters.")
        .example("select dayname('2024-03-03'::date)", "Sun"),
    Family::Time
        .scalar(&["MONTHNAME"], "moment", 1..=1, |call| {
            name_of(part(&call, "MONTH", 0)?, "JanFebMarAprMayJunJulAugSepOctNovDec")
        })
        .docs("The month in three letters.")
        .example("select monthname('2024-03-03'::date)", "Mar"),
    Family::Time
        .scalar(&["DATE_FROM_PARTS", "DATEFROMPARTS"], "year, month, day", 3..=3, date_from_parts)
        .docs("A date. A month or day outside its range counts on, or back.")
        .example("select date_from_parts(2024, 3, 0)", "2024-02-29"),
];

/// The part that the function is named after.
fn named_part(call: Call<'_>) -> Result<Typed> {
    part(&call, call.name, 0)
}

/// The part of the argument at `index`.
fn part(call: &Call<'_>, name: &str, index: usize) -> Result<Typed> {
    let found = PARTS.iter().find(|(_, names)| names.split(' ').any(|known| known.eq_ignore_ascii_case(name)));
    let (part, _) = *found.ok_or_else(|| invalid_unit(call, name))?;
    let part = match part {
        Part::ZoneHour(_) => Part::ZoneHour(call.caster.formats.zone),
        Part::ZoneMinute(_) => Part::ZoneMinute(call.caster.formats.zone),
        other => other,
    };
    let is_of_day = matches!(part, Part::Hour | Part::Minute | Part::Second | Part::Nanosecond);
    let value = match (call.arguments[index].sql_type, part) {
        (Some(SqlType::Integer | SqlType::Number { .. }), _) => return Err(call.invalid()),
        (_, Part::ZoneHour(_) | Part::ZoneMinute(_)) => call.cast(index, SqlType::TIMESTAMP_TZ)?,
        (Some(SqlType::Timestamp { .. }), Part::Epoch(_)) => call.argument(index),
        (Some(SqlType::Time { .. }), _) if is_of_day => call.argument(index),
        (Some(SqlType::Date), _) if !is_of_day && !matches!(part, Part::Epoch(_)) => call.argument(index),
        _ => call.cast(index, SqlType::TIMESTAMP_NTZ)?,
    };
    if matches!(part, Part::Week | Part::YearOfWeek | Part::Weekday) {
        let (weeks, date) = (call.caster.environment.weeks, call.caster.cast(value, SqlType::Date)?);
        return Ok(kernel(Kernel::WeekPart { part, weeks }, [date], SqlType::Integer));
    }
    Ok(kernel(Kernel::DatePart { part }, [value], if let Part::Epoch(1) = part { WHOLE } else { SqlType::Integer }))
}

pub(crate) fn run_part(batch: &Batch<'_>, part: Part) -> Result<ArrayRef> {
    if let (Part::Year, Some(dates)) = (part, batch.array(0).as_primitive_opt::<Date32Type>()) {
        return Ok(Arc::new(dates.unary::<_, Int64Type>(year_of)));
    }
    let each = |of: &dyn Fn(Timestamp) -> i64| batch.map_rows::<Int64Array, _>(|row| Ok(Some(of(row.time(0)))));
    let part = match part {
        Part::Year => DatePart::Year,
        Part::IsoYear | Part::YearOfWeek => DatePart::YearISO,
        Part::Quarter => DatePart::Quarter,
        Part::Month => DatePart::Month,
        Part::IsoWeek | Part::Week => DatePart::WeekISO,
        Part::Day => DatePart::Day,
        Part::Weekday => DatePart::DayOfWeekSunday0,
        Part::IsoWeekday => return each(&|time| (time.days() + 3).rem_euclid(7) + 1),
        Part::DayOfYear => DatePart::DayOfYear,
        Part::Hour => DatePart::Hour,
        Part::Minute => DatePart::Minute,
        Part::Second => DatePart::Second,
        Part::Nanosecond => return each(&|time| time.fraction().into()),
        Part::Epoch(1) => return batch.map_digits(|row| Ok(row.time(0).nanos())),
        Part::Epoch(nanos) => return each(&|time| time.micros.div_euclid(nanos / 1000)),
        Part::ZoneHour(zone) => return each(&|time| (time.offset_in(Some(zone)) / 3600).into()),
        Part::ZoneMinute(zone) => return each(&|time| (time.offset_in(Some(zone)) / 60 % 60).into()),
    };
    let values = match batch.array(0).data_type() {
        DataType::Date32 => batch.array(0).clone(),
        _ => companion::micros(batch.array(0), SqlType::TIMESTAMP_NTZ).explained()?,
    };
    date_part(&values, part).and_then(|parts| cast(&parts, &DataType::Int64)).explained()
}

/// Howard Hinnant's `civil_from_days`, whose years start in March and come in eras of 400.
fn year_of(days: i32) -> i64 {
    let days = i64::from(days) + 719_468;
    let (era, day) = (days.div_euclid(146_097), days.rem_euclid(146_097) as u32);
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let is_before_march = day - (365 * year + year / 4 - year / 100) >= 306;
    era * 400 + i64::from(year) + i64::from(is_before_march)
}

/// `names` has three letters for each number from 1.
fn name_of(number: Typed, names: &str) -> Result<Typed> {
    Ok(kernel(Kernel::NameOf { names: names.to_owned() }, [number], TEXT))
}

pub(crate) fn run_name_of(batch: &Batch<'_>, names: String) -> Result<ArrayRef> {
    batch.map_rows::<StringArray, _>(|row| {
        let start = usize::try_from(row.integer(0) * 3 - 3).ok();
        Ok(start.and_then(|start| names.get(start..start + 3)))
    })
}

/// A month or a day outside its usual range counts on into the next, or back.
fn date_from_parts(call: Call<'_>) -> Result<Typed> {
    let parts = (0..3).map(|index| call.cast(index, SqlType::Integer)).collect::<Result<Vec<_>>>()?;
    Ok(kernel(Kernel::DateFromParts, parts, SqlType::Date))
}

pub(crate) fn run_date_from_parts(batch: &Batch<'_>) -> Result<ArrayRef> {
    let days = |year: i64, month: i64, day: i64| {
        let months = u32::try_from(year.checked_mul(12)?.checked_add(month)?.checked_sub(1)?).ok()?;
        let first = NaiveDate::from_ymd_opt(0, 1, 1)?.checked_add_months(Months::new(months))?.to_epoch_days();
        first.checked_add(day.checked_sub(1)?.try_into().ok()?).filter(|days| DATE_RANGE.contains(days))
    };
    batch.map_rows::<Date32Array, _>(|row| {
        days(row.integer(0), row.integer(1), row.integer(2)).map(Some).ok_or_else(|| out_of_years("DATE_FROM_PARTS"))
    })
}
