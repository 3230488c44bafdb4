//! Timestamps to the nanosecond, from the year 1 to 9999. A time of day is one on 1970-01-01.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::convert::calendar::{self, MICROS_PER_SECOND, SECONDS_PER_DAY};
use crate::{SqlType, Zone};

const OFFSET_BITS: u32 = 18;
const OFFSET_MASK: i32 = (1 << OFFSET_BITS) - 1;
const MICROS_PER_DAY: i64 = SECONDS_PER_DAY * MICROS_PER_SECOND;

/// An instant, or a clock reading. They are ordered by that, and then by their offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp {
    /// Since 1970-01-01. It is all that Delta and Iceberg hold.
    pub micros: i64,
    /// The nanoseconds past `micros`, above 18 bits that are 0 or else the offset in seconds plus [`Timestamp::UTC`].
    rest: i32,
}

impl Timestamp {
    /// The [`Timestamp::rest`] of whole microseconds at +00:00.
    pub const UTC: i32 = 1 << (OFFSET_BITS - 1);

    #[inline(always)]
    pub fn new(seconds: i64, nanos: u32) -> Timestamp {
        let micros = seconds * MICROS_PER_SECOND + i64::from(nanos / 1000);
        Timestamp { micros, rest: (nanos % 1000).cast_signed() << OFFSET_BITS }
    }

    #[inline(always)]
    pub fn of_micros(micros: i64) -> Timestamp {
        Timestamp { micros, rest: 0 }
    }

    #[inline(always)]
    pub fn of_days(days: i64) -> Timestamp {
        Timestamp::of_micros(days.saturating_mul(MICROS_PER_DAY))
    }

    /// `None` outside the years 1 to 9999.
    #[inline]
    pub fn of_nanos(nanos: i128) -> Option<Timestamp> {
        // Division in 128 bits is slow.
        let micros = i64::try_from(nanos).map(|nanos| nanos.div_euclid(1000));
        let micros = micros.or_else(|_| nanos.div_euclid(1000).try_into()).ok()?;
        Timestamp { micros, rest: ((nanos - i128::from(micros) * 1000) as i32) << OFFSET_BITS }.in_range()
    }

    /// From the two columns of a data file.
    #[inline(always)]
    pub fn stored(micros: i64, rest: i32) -> Timestamp {
        Timestamp { micros, rest: rest.clamp(0, 999 << OFFSET_BITS | OFFSET_MASK) }
    }

    #[inline(always)]
    pub fn rest(self) -> i32 {
        self.rest
    }

    /// The form in columns and arrays: a number that sorts as the timestamp does.
    #[inline(always)]
    pub fn pack(self) -> i128 {
        i128::from(self.micros) << 32 | i128::from(self.rest.cast_unsigned())
    }

    #[inline(always)]
    pub fn unpack(packed: i128) -> Timestamp {
        Timestamp { micros: (packed >> 32) as i64, rest: packed as i32 }
    }

    #[inline(always)]
    pub fn in_range(self) -> Option<Timestamp> {
        calendar::in_range(self.seconds()).ok().map(|_| self)
    }

    #[inline(always)]
    pub fn days(self) -> i64 {
        self.micros.div_euclid(MICROS_PER_DAY)
    }

    #[inline(always)]
    pub fn seconds(self) -> i64 {
        self.micros.div_euclid(MICROS_PER_SECOND)
    }

    #[inline(always)]
    pub fn nanos(self) -> i128 {
        i128::from(self.micros) * 1000 + i128::from(self.extra_nanos())
    }

    /// Those past the second.
    #[inline(always)]
    pub fn fraction(self) -> u32 {
        self.micros.rem_euclid(MICROS_PER_SECOND) as u32 * 1000 + self.extra_nanos()
    }

    /// Those past the microsecond.
    #[inline(always)]
    pub fn extra_nanos(self) -> u32 {
        (self.rest >> OFFSET_BITS).cast_unsigned()
    }

    /// In seconds east of UTC. Only a TIMESTAMP_TZ has one, and not if its writer could store none.
    #[inline(always)]
    pub fn offset(self) -> Option<i32> {
        Some(self.rest & OFFSET_MASK).filter(|bits| *bits != 0).map(|bits| bits - Timestamp::UTC)
    }

    #[inline(always)]
    #[must_use]
    pub fn with_offset(self, offset: Option<i32>) -> Timestamp {
        let bits = offset.map_or(0, |offset| (offset + Timestamp::UTC) & OFFSET_MASK);
        Timestamp { rest: self.rest & !OFFSET_MASK | bits, ..self }
    }

    /// It keeps its offset, and the nanoseconds past the microsecond.
    #[inline(always)]
    #[must_use]
    pub fn with_micros(self, micros: i64) -> Timestamp {
        Timestamp { micros, ..self }
    }

    /// Without the fraction digits after the first `precision`.
    #[inline]
    #[must_use]
    pub fn cut(self, precision: u8) -> Timestamp {
        if precision >= 9 {
            return self;
        }
        let fraction = self.fraction();
        let dropped = fraction % 10_u32.pow((9 - precision).into());
        let nanos = self.extra_nanos() - dropped % 1000;
        let micros = self.micros.saturating_sub((dropped / 1000).into());
        Timestamp { micros, rest: nanos.cast_signed() << OFFSET_BITS | self.rest & OFFSET_MASK }
    }

    /// Its own offset, or else the zone's at this instant. A clock reading is given no zone.
    #[inline]
    pub fn offset_in(self, zone: Option<Tz>) -> i32 {
        self.offset().or_else(|| Some(calendar::offset_at(zone?, self.seconds()))).unwrap_or(0)
    }

    /// What clocks show at this instant, by [`Timestamp::offset_in`].
    #[inline]
    #[must_use]
    pub fn clock(self, zone: Option<Tz>) -> Timestamp {
        self.at_clock(-self.offset_in(zone))
    }

    /// The instant at which clocks that are `offset` ahead of UTC show this reading.
    #[inline]
    #[must_use]
    pub fn at_clock(self, offset: i32) -> Timestamp {
        self.with_offset(None).with_micros(self.micros.saturating_sub(i64::from(offset) * MICROS_PER_SECOND))
    }

    /// The instant at which the clocks of `zone` show this reading.
    #[inline]
    #[must_use]
    pub fn instant(self, zone: Tz) -> Timestamp {
        self.at_clock(calendar::offset_of_local(zone, self.seconds()))
    }

    #[inline]
    #[must_use]
    pub fn time_of_day(self) -> Timestamp {
        self.with_micros(self.micros.rem_euclid(MICROS_PER_DAY))
    }

    /// As a DATE, a TIME or a TIMESTAMP. Between an instant without an offset and a clock reading lies `zone`.
    #[inline]
    #[must_use]
    pub fn cast(self, is_instant: bool, to: SqlType, zone: Tz) -> Timestamp {
        let (clock, instant) =
            (|| self.clock(is_instant.then_some(zone)), || if is_instant { self } else { self.instant(zone) });
        match to {
            SqlType::Timestamp { zone: Zone::Ltz, precision } => instant().with_offset(None).cut(precision),
            SqlType::Timestamp { zone: Zone::Tz, precision } => {
                let instant = instant();
                instant.with_offset(Some(instant.offset_in(Some(zone)))).cut(precision)
            }
            SqlType::Timestamp { zone: Zone::Ntz, precision } => clock().cut(precision),
            SqlType::Time { precision } => clock().time_of_day().cut(precision),
            _ => clock(),
        }
    }
}

impl From<DateTime<Utc>> for Timestamp {
    /// To the microsecond, as the table's log and the catalog note times.
    fn from(time: DateTime<Utc>) -> Timestamp {
        Timestamp::of_micros(time.timestamp_micros())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_timestamps_keep_their_parts_and_sort_by_the_instant() {
        let mut rng = fastrand::Rng::with_seed(16);
        let mut sample = || {
            let nanos = rng.i128(-62_135_596_800_000_000_000..253_402_300_800_000_000_000) >> rng.u32(..68);
            let offset = rng.bool().then(|| rng.i32(-86_400..=86_400));
            (nanos, offset, Timestamp::of_nanos(nanos).unwrap().with_offset(offset))
        };
        for round in 0..20_000 {
            let ((nanos, offset, one), (other_nanos, _, other)) = (sample(), sample());
            assert_eq!((one.nanos(), one.offset()), (nanos, offset));
            assert_eq!(Timestamp::unpack(one.pack()), one);
            assert_eq!(Timestamp::stored(one.micros, one.rest()), one);
            assert_eq!(Timestamp::new(one.seconds(), one.fraction()), one.with_offset(None));
            assert!(nanos == other_nanos || (one.pack() < other.pack()) == (nanos < other_nanos));
            let (cut, step) = (one.cut((round % 10) as u8), 10_i128.pow(9 - round % 10));
            assert_eq!((cut.nanos(), cut.offset()), (nanos - nanos.rem_euclid(step), offset));
        }
    }
}
