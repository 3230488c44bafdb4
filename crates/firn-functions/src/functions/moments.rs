//! Times and timestamps from their parts, slices of time, and the months between two dates.

use arrow::array::ArrayRef;
use chrono::NaiveDate;
use firn_types::{Civil, Result, SqlType, Timestamp, Zone};

use super::calendar::{Unit, invalid_unit, out_of_years, unit_in};
use super::{Call, Family, Function, call, needs_constant};
use crate::kernels::Kernel;
use crate::typing::decimal::divide;
use crate::typing::rows::Batch;
use crate::typing::{DAY, TEXT, Typed, kernel, literal};

const PARTS: &str = "year, month, day, hour, minute, second [, nanosecond]";

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Time
        .scalar(&["TIME_FROM_PARTS", "TIMEFROMPARTS"], "hour, minute, second [, nanosecond]", 3..=4, |mut call| {
            call.default_to(3, [literal::integer(0)]);
            Ok(call.caster.kernel(Kernel::FromClock, call.cast_all(SqlType::Integer)?, SqlType::TIME))
        })
        .docs("A time. A part outside its range counts on, or back.")
        .example("select time_from_parts(0, 100, 0)", "01:40:00"),
    Family::Time
        .scalar(&["TIMESTAMP_NTZ_FROM_PARTS", "TIMESTAMPNTZFROMPARTS"], PARTS, 2..=7, clock_from_parts)
        .docs("A TIMESTAMP_NTZ. It also takes a date and a time.")
        .example("select timestamp_ntz_from_parts('2024-01-31', '13:00')", "2024-01-31 13:00:00"),
    Family::Time
        .scalar(&["TIMESTAMP_FROM_PARTS", "TIMESTAMPFROMPARTS"], PARTS, 2..=8, |call| {
            match (call.caster.environment.timestamps, call.arguments.len()) {
                (Zone::Tz, 6..) => offset_from_parts(call),
                (_, 8) => Err(call.invalid()),
                (Zone::Ltz, 6..) => call.caster.cast(clock_from_parts(call)?, SqlType::TIMESTAMP_LTZ),
                _ => clock_from_parts(call),
            }
        })
        .docs("The same, of the type that TIMESTAMP_TYPE_MAPPING names.")
        .example("select timestamp_from_parts(2024, 1, 31, 24, 0, 5)", "2024-02-01 00:00:05"),
    Family::Time
        .scalar(&["TIMESTAMP_LTZ_FROM_PARTS", "TIMESTAMPLTZFROMPARTS"], PARTS, 6..=7, |call| {
            call.caster.cast(clock_from_parts(call)?, SqlType::TIMESTAMP_LTZ)
        })
        .docs("A TIMESTAMP_LTZ, from what the session's clocks show.")
        .example("select timestamp_ltz_from_parts(2024, 1, 31, 13, 0, 0)", "2024-01-31 13:00:00+00:00"),
    Family::Time
        .scalar(
            &["TIMESTAMP_TZ_FROM_PARTS", "TIMESTAMPTZFROMPARTS"],
            "year, month, day, hour, minute, second [, nanosecond [, zone]]",
            6..=8,
            offset_from_parts,
        )
        .docs("A TIMESTAMP_TZ, from what clocks show in the zone, or else in the session's.")
        .example("select timestamp_tz_from_parts(2024, 1, 31, 13, 0, 0, 0, 'Asia/Tokyo')", "2024-01-31 13:00:00+09:00"),
    Family::Time
        .scalar(&["TIME_SLICE"], "moment, length, unit [, 'START' or 'END']", 3..=4, slice)
        .docs("The start or end of the slice that a date or a TIMESTAMP_NTZ is in. Slices count from 1970.")
        .example("select time_slice('2024-01-01 10:17'::timestamp_ntz, 15, 'minute')", "2024-01-01 10:15:00"),
    Family::Time
        .scalar(&["MONTHS_BETWEEN"], "end, start", 2..=2, |call| {
            let result = SqlType::Number { precision: 27, scale: 6 };
            Ok(kernel(Kernel::MonthsBetween, call.cast_all(SqlType::TIMESTAMP_NTZ)?, result))
        })
        .docs("The months from `start` to `end`. A day is 1/31, unless both are the same day or the last of a month.")
        .example("select months_between('2024-03-31', '2024-02-29')", "1.000000"),
];

fn clock_from_parts(mut own: Call<'_>) -> Result<Typed> {
    if let [_, _] = own.arguments[..] {
        let arguments = [own.cast(0, SqlType::Date)?, own.cast(1, SqlType::TIME)?];
        return Ok(kernel(Kernel::AtTime, arguments, SqlType::TIMESTAMP_NTZ));
    }
    if own.arguments.len() < 6 {
        return Err(own.invalid());
    }
    own.default_to(6, [literal::integer(0)]);
    let mut parts = own.cast_all(SqlType::Integer)?;
    let date = call(own.caster, "DATE_FROM_PARTS", parts.drain(..3).collect())?;
    parts.push(date);
    Ok(own.caster.kernel(Kernel::FromClock, parts, SqlType::TIMESTAMP_NTZ))
}

pub(crate) fn run_at_time(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_times(|row| Ok(row.time(1).with_micros(row.time(0).micros.saturating_add(row.time(1).micros))))
}

/// Of hours, minutes, seconds and nanoseconds, and for a timestamp its date.
pub(crate) fn run_from_clock(batch: &Batch<'_>) -> Result<ArrayRef> {
    const NANOS_PER_DAY: i128 = DAY as i128 * 1000;
    batch.map_times(|row| {
        let nanos = ((row.digits(0) * 60 + row.digits(1)) * 60 + row.digits(2)) * 1_000_000_000 + row.digits(3);
        let nanos =
            if batch.result == SqlType::TIME { nanos.rem_euclid(NANOS_PER_DAY) } else { nanos + row.time(4).nanos() };
        Timestamp::of_nanos(nanos).ok_or_else(|| out_of_years("TIMESTAMP_FROM_PARTS"))
    })
}

/// The clock's reading is that of the zone in the eighth argument, or else of the session's.
fn offset_from_parts(mut own: Call<'_>) -> Result<Typed> {
    let caster = own.caster;
    let Some(zone) = (own.arguments.len() == 8).then(|| own.arguments.pop()).flatten() else {
        return caster.cast(clock_from_parts(own)?, SqlType::TIMESTAMP_TZ);
    };
    let arguments = [caster.cast(zone, TEXT)?, clock_from_parts(own)?];
    Ok(caster.kernel(Kernel::InZone { is_instant: false }, arguments, SqlType::TIMESTAMP_TZ))
}

fn slice(call: Call<'_>) -> Result<Typed> {
    let (unit, length) = (unit_in(&call, 2)?, call.constant(1, 1..=1_000_000)?.unwrap_or(1));
    let is_end = match call.arguments.get(3).map(|side| side.constant_text().map(str::to_uppercase)) {
        None => false,
        Some(Some(side)) if side == "START" || side == "END" => side == "END",
        _ => return Err(needs_constant(call.name, &call.arguments[3], "'START' or 'END'")),
    };
    let result = match (call.arguments[0].sql_type, unit) {
        (Some(SqlType::Date), Unit::Months(_) | Unit::Days(_)) => SqlType::Date,
        (None | Some(SqlType::Timestamp { zone: Zone::Ntz, .. } | SqlType::Varchar { .. }), _) => {
            SqlType::TIMESTAMP_NTZ
        }
        _ => return Err(call.invalid()),
    };
    let (unit, origin) = match unit {
        Unit::Months(size) => (Unit::Months(size * length), 0),
        Unit::Days(size) => (Unit::Days(size * length), -call.caster.environment.weeks.lead() % size * DAY),
        Unit::Nanos(1) => return Err(invalid_unit(&call, "NANOSECOND")),
        Unit::Nanos(size) => (Unit::Nanos(size * length), 0),
    };
    let moment = call.cast(0, SqlType::TIMESTAMP_NTZ)?;
    call.caster.cast(kernel(Kernel::TimeSlice { unit, origin, is_end }, [moment], SqlType::TIMESTAMP_NTZ), result)
}

pub(crate) fn run_slice(batch: &Batch<'_>, unit: Unit, origin: i64, is_end: bool) -> Result<ArrayRef> {
    let edge = |count: i64, size: i64| (count.div_euclid(size) + i64::from(is_end)) * size;
    let of = |micros: i64| match unit {
        Unit::Nanos(size) => Some(edge(micros, size / 1000)),
        Unit::Days(size) => Some(origin + edge(micros - origin, size * DAY)),
        Unit::Months(size) => {
            let Civil { year, month, .. } = Civil::of(Timestamp::of_micros(micros), None);
            let months = edge((year - 1970) * 12 + i64::from(month) - 1, size);
            let year = i32::try_from(1970 + months.div_euclid(12)).ok()?;
            i64::from(NaiveDate::from_ymd_opt(year, months.rem_euclid(12) as u32 + 1, 1)?.to_epoch_days())
                .checked_mul(DAY)
        }
    };
    let slice = |time: Timestamp| Timestamp::of_micros(of(time.in_range()?.micros)?).in_range();
    batch.map_times(|row| slice(row.time(0)).ok_or_else(|| out_of_years("TIME_SLICE")))
}

pub(crate) fn run_months_between(batch: &Batch<'_>) -> Result<ArrayRef> {
    const MONTH: i64 = 31 * DAY;
    batch.map_digits(|row| {
        let [end, start] = [0, 1].map(|index| {
            let (micros, civil) = (row.time(index).micros, Civil::of(row.time(index), None));
            let (months, day) = (civil.year * 12 + i64::from(civil.month), i64::from(civil.day));
            (months, day, Civil::of_days(row.time(index).days() + 1).day == 1, day * DAY + micros.rem_euclid(DAY))
        });
        let rest = if end.1 == start.1 || (end.2 && start.2) { 0 } else { end.3 - start.3 };
        divide(((end.0 - start.0) * MONTH + rest).into(), MONTH.into(), 6).ok_or_else(|| out_of_years("MONTHS_BETWEEN"))
    })
}
