//! Weeks and weekdays, as WEEK_START and WEEK_OF_YEAR_POLICY have them.

use arrow::array::{ArrayRef, Date32Array, Int64Array};
use chrono::{Datelike, NaiveDate};
use firn_types::convert::excerpt;
use firn_types::{Result, SqlType};
use serde::{Deserialize, Serialize};

use super::calendar::out_of_years;
use super::parts::Part;
use super::{Call, Family, Function};
use crate::error::invalid_value;
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{DATE_RANGE, TEXT, Typed, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Time
        .scalar(&["NEXT_DAY"], "date, weekday", 2..=2, |call| nearest(&call, 1))
        .docs("The first such weekday after the date. Two letters name it.")
        .example("select next_day('2024-01-01', 'monday')", "2024-01-08"),
    Family::Time
        .scalar(&["PREVIOUS_DAY"], "date, weekday", 2..=2, |call| nearest(&call, -1))
        .docs("The last such weekday before the date.")
        .example("select previous_day('2024-01-01', 'fr')", "2023-12-29"),
];

/// The default is ISO 8601's, but that Sunday is weekday 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weeks {
    /// From 1 for Monday to 7, or 0 for the default.
    pub start: u8,
    /// Week 1 is that of 1 January, and not the first with four days in the year.
    pub count_from_new_year: bool,
}

impl Weeks {
    /// How many days of its week came before 1 January 1970, a Thursday.
    pub(super) fn lead(self) -> i64 {
        (4 - i64::from(self.start.max(1))).rem_euclid(7)
    }

    fn days_into_week(self, day: i64) -> i64 {
        (day + self.lead()).rem_euclid(7)
    }
}

pub(crate) fn run_part(batch: &Batch<'_>, part: Part, weeks: Weeks) -> Result<ArrayRef> {
    let of = |day: i64| {
        let into_week = weeks.days_into_week(day);
        // A week belongs to the year of its middle day.
        let deciding = if weeks.count_from_new_year { day } else { day - into_week + 3 };
        let date = NaiveDate::from_epoch_days(deciding.try_into().ok()?)?;
        let into_year = i64::from(date.ordinal0());
        Some(match part {
            Part::Weekday if weeks.start == 0 => (into_week + 1) % 7,
            Part::Weekday => into_week + 1,
            Part::YearOfWeek => date.year().into(),
            _ if weeks.count_from_new_year => (into_year + weeks.days_into_week(day - into_year)) / 7 + 1,
            _ => into_year / 7 + 1,
        })
    };
    batch.map_rows::<Int64Array, _>(|row| Ok(of(row.integer(0))))
}

fn nearest(call: &Call<'_>, step: i64) -> Result<Typed> {
    Ok(kernel(Kernel::NearestDay { step }, [call.cast(0, SqlType::Date)?, call.cast(1, TEXT)?], SqlType::Date))
}

pub(crate) fn run_nearest(batch: &Batch<'_>, step: i64) -> Result<ArrayRef> {
    batch.map_rows::<Date32Array, _>(|row| {
        let is_named =
            |name: &&str| row.text(1).trim_start().get(..2).is_some_and(|own| own.eq_ignore_ascii_case(name));
        let wanted = ["mo", "tu", "we", "th", "fr", "sa", "su"].iter().position(is_named);
        let wanted = wanted.ok_or_else(|| invalid_value(format!("'{}' is not a weekday", excerpt(row.bytes(1)))))?;
        let distance = (step * (wanted as i64 - Weeks::default().days_into_week(row.integer(0))) - 1).rem_euclid(7) + 1;
        let day = i32::try_from(row.integer(0) + step * distance).ok().filter(|day| DATE_RANGE.contains(day));
        day.map(Some).ok_or_else(|| out_of_years("NEXT_DAY or PREVIOUS_DAY"))
    })
}
