//! Whether a column's values are dates, times or timestamps.

use firn_types::convert::{DateTimeFormat, Moment, Reading, Reject, TextFormats, time_of_day};
use firn_types::{SqlType, Zone};

use super::Grammar;

const SECONDS_PER_DAY: i64 = 86_400;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moments {
    is_not_date: bool,
    is_not_time: bool,
    is_not_timestamp: bool,
    /// Some timestamp has no offset, the offset of UTC, or another.
    has_local: bool,
    has_utc: bool,
    has_shifted: bool,
}

/// Which of the day and the month can come first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orders {
    pub is_not_day_first: bool,
    pub is_not_month_first: bool,
    /// Some value is like `03/04/2024`.
    pub differ: bool,
}

impl Orders {
    fn of(moment: Moment) -> Orders {
        Orders {
            is_not_day_first: moment.day_first.is_none(),
            is_not_month_first: moment.month_first.is_none(),
            differ: moment.day_first != moment.month_first,
        }
    }

    pub fn merge(&mut self, other: &Orders) {
        self.is_not_day_first |= other.is_not_day_first;
        self.is_not_month_first |= other.is_not_month_first;
        self.differ |= other.differ;
    }

    pub fn is_in_doubt(&self) -> bool {
        self.differ && !self.is_not_day_first && !self.is_not_month_first
    }
}

impl Moments {
    pub const OUT: Moments = Moments {
        is_not_date: true,
        is_not_time: true,
        is_not_timestamp: true,
        has_local: false,
        has_utc: false,
        has_shifted: false,
    };

    /// What one value says. It adds to `orders`.
    pub fn of(text: &[u8], grammar: Grammar<'_>, orders: &mut Orders) -> Moments {
        let (is_date, is_time, timestamp) = match grammar {
            Grammar::Everyday => match Moment::read(text) {
                Some(moment) => {
                    orders.merge(&Orders::of(moment));
                    (!moment.has_clock, false, moment.day_first.or(moment.month_first))
                }
                None => (false, time_of_day(text).is_some(), None),
            },
            Grammar::Copy(formats) => {
                let is_date = is_date(text, formats);
                let timestamp = kept(text, &formats.timestamp, formats.read_timestamp(text));
                let is_auto = if is_date { formats.date.is_auto() } else { formats.timestamp.is_auto() };
                // AUTO puts the month first, which only a value such as `03/14/2024` shows to be right.
                if is_auto
                    && text.contains(&b'/')
                    && let Some(moment) = Moment::read(text)
                {
                    orders.merge(&Orders::of(moment));
                }
                (is_date, is_time(text, formats), timestamp)
            }
        };
        let offset = timestamp.map(|reading| reading.offset);
        Moments {
            is_not_date: !is_date,
            is_not_time: !is_time,
            is_not_timestamp: timestamp.is_none(),
            has_local: offset == Some(None),
            has_utc: offset == Some(Some(0)),
            has_shifted: offset.flatten().is_some_and(|offset| offset != 0),
        }
    }

    pub fn is_out(&self) -> bool {
        self.is_not_date && self.is_not_time && self.is_not_timestamp
    }

    pub fn merge(&mut self, other: &Moments) {
        self.is_not_date |= other.is_not_date;
        self.is_not_time |= other.is_not_time;
        self.is_not_timestamp |= other.is_not_timestamp;
        self.has_local |= other.has_local;
        self.has_utc |= other.has_utc;
        self.has_shifted |= other.has_shifted;
    }

    /// `utc` is the zone of a column whose offsets are all zero.
    pub fn sql_type(&self, utc: Zone) -> Option<SqlType> {
        let zone = match self {
            Moments { is_not_date: false, .. } => return Some(SqlType::Date),
            Moments { is_not_time: false, .. } => return Some(SqlType::TIME),
            Moments { is_not_timestamp: true, .. } => return None,
            // One type cannot hold both instants and clock readings.
            Moments { has_local: true, .. } if self.has_utc || self.has_shifted => return None,
            Moments { has_shifted: true, .. } => Zone::Tz,
            Moments { has_utc: true, .. } => utc,
            _ => Zone::Ntz,
        };
        Some(SqlType::Timestamp { zone, precision: 9 })
    }
}

fn is_date(text: &[u8], formats: &TextFormats) -> bool {
    let is_day = |read: Reading| read.seconds % SECONDS_PER_DAY == 0 && read.nanos == 0 && read.offset.is_none();
    !text.contains(&b':') && kept(text, &formats.date, formats.read_date(text)).is_some_and(is_day)
}

fn is_time(text: &[u8], formats: &TextFormats) -> bool {
    let is_clock = |read: Reading| (0..SECONDS_PER_DAY).contains(&read.seconds) && read.offset.is_none();
    // AUTO would drop an offset, and would take a score such as `3:1` for a time.
    kept(text, &formats.time, formats.read_time(text)).is_some_and(is_clock)
        && (!formats.time.is_auto() || time_of_day(text).is_some())
}

/// What COPY read under `format`, if a column could keep all of it.
fn kept(text: &[u8], format: &DateTimeFormat, read: Result<Reading, Reject>) -> Option<Reading> {
    let (reading, text) = (read.ok()?, text.trim_ascii());
    // AUTO takes any integer for a count since 1970, and reads only nine digits of a fraction.
    let fraction = text.iter().skip_while(|byte| **byte != b'.').skip(1).take_while(|byte| byte.is_ascii_digit());
    let is_misread = text.iter().skip(1).all(u8::is_ascii_digit) || fraction.skip(9).any(|digit| *digit != b'0');
    (!format.is_auto() || !is_misread).then_some(reading)
}
