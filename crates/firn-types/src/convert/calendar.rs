//! Counts of seconds since 1970-01-01, as calendar dates and in time zones.

use chrono::{DateTime, Datelike, LocalResult, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;

use super::Reject;
use crate::Timestamp;

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const SECONDS_PER_DAY: i64 = 86_400;
pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// 0001-01-01 00:00:00 to 9999-12-31 23:59:59, the years that every reader of a table can represent.
const SECONDS_IN_RANGE: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;
/// The calendar repeats after 400 years, weekdays included.
const DAYS_PER_ERA: i64 = 146_097;
/// chrono-tz lists clock changes up to the end of this year.
const LAST_LISTED_YEAR: i32 = 2099;

#[inline]
pub fn in_range(seconds: i64) -> Result<i64, Reject> {
    if SECONDS_IN_RANGE.contains(&seconds) { Ok(seconds) } else { Err(Reject::OutOfRange) }
}

/// What a calendar and a clock show. Any year is possible, as a query may compute one.
pub struct Civil {
    pub year: i64,
    pub month: u32,
    pub day: u32,
    /// From Monday, which is 0.
    pub weekday: u32,
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub nanos: u32,
    /// Seconds east of UTC.
    pub offset: i32,
}

impl Civil {
    pub fn of_days(days: i64) -> Civil {
        let date = DateTime::UNIX_EPOCH.date_naive() + TimeDelta::days(days.rem_euclid(DAYS_PER_ERA));
        let year = i64::from(date.year()) + 400 * days.div_euclid(DAYS_PER_ERA);
        let (month, day, weekday) = (date.month(), date.day(), date.weekday().num_days_from_monday());
        Civil { year, month, day, weekday, hour: 0, minute: 0, second: 0, nanos: 0, offset: 0 }
    }

    /// With a zone, `time` is an instant to show in its own offset or else that zone; without, it is a clock reading.
    pub fn of(time: Timestamp, zone: Option<Tz>) -> Civil {
        let offset = time.offset_in(zone);
        let seconds = time.seconds() + i64::from(offset);
        let clock = seconds.rem_euclid(SECONDS_PER_DAY);
        Civil {
            hour: clock / 3600,
            minute: clock / 60 % 60,
            second: clock % 60,
            nanos: time.fraction(),
            offset,
            ..Civil::of_days(seconds.div_euclid(SECONDS_PER_DAY))
        }
    }
}

/// The offset that goes with a clock reading. Where the clocks skip or repeat that reading, it is the offset from
/// before the change: a skipped 02:30 becomes 03:30, and a repeated 01:30 is the first one.
pub fn offset_of_local(zone: Tz, seconds: i64) -> i32 {
    if zone == Tz::UTC {
        return 0;
    }
    let local = listed_twin(seconds);
    match zone.offset_from_local_datetime(&local) {
        LocalResult::Single(offset) | LocalResult::Ambiguous(offset, _) => offset.fix().local_minus_utc(),
        // No offset reaches a day, so this instant comes before the change.
        LocalResult::None => offset_at_instant(zone, local - TimeDelta::days(1)),
    }
}

#[inline]
pub fn offset_at(zone: Tz, seconds: i64) -> i32 {
    if zone == Tz::UTC { 0 } else { offset_at_instant(zone, listed_twin(seconds)) }
}

fn offset_at_instant(zone: Tz, instant: NaiveDateTime) -> i32 {
    zone.offset_from_utc_datetime(&instant).fix().local_minus_utc()
}

/// The moment itself or, past the listed clock changes, the same date and weekday in a late listed year.
fn listed_twin(seconds: i64) -> NaiveDateTime {
    let seconds = seconds.clamp(*SECONDS_IN_RANGE.start(), *SECONDS_IN_RANGE.end());
    let moment = DateTime::from_timestamp(seconds, 0).unwrap_or_default().naive_utc();
    if moment.year() <= LAST_LISTED_YEAR {
        return moment;
    }
    (LAST_LISTED_YEAR - 28..=LAST_LISTED_YEAR)
        .rev()
        .filter_map(|year| NaiveDate::from_ymd_opt(year, moment.month(), moment.day()))
        .find(|twin| twin.weekday() == moment.weekday())
        .map_or(moment, |twin| twin.and_time(moment.time()))
}
