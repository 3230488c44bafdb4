//! Between instants and what the clocks of a time zone show.

use arrow::array::ArrayRef;
use chrono_tz::{TZ_VARIANTS, Tz};
use firn_types::{Civil, Code, Error, Result, SqlType, Zone, offset_of_local};

use super::calendar::{in_range, out_of_years};
use super::{Call, Family, Function};
use crate::kernels::Kernel;
use crate::typing::rows::Batch;
use crate::typing::{Caster, SECOND, TEXT, Typed, kernel, literal};

pub(super) const FUNCTIONS: &[Function] = &[Family::Time
    .scalar(&["CONVERT_TIMEZONE"], "[from,] to, timestamp", 2..=3, convert_zone)
    .docs("What clocks in the zone `to` show when those in `from` show the timestamp.")
    .example("select convert_timezone('UTC', 'Asia/Tokyo', '2024-01-31 12:00')", "2024-01-31 21:00:00")];

pub(super) fn to_clock(instant: i64, zone: Option<Tz>) -> i64 {
    instant + zone.map_or(0, |_| i64::from(Civil::of_micros(instant, zone).offset) * SECOND)
}

pub(super) fn to_instant(clock: i64, zone: Option<Tz>) -> i64 {
    clock - zone.map_or(0, |zone| i64::from(offset_of_local(zone, clock.div_euclid(SECOND))) * SECOND)
}

/// CONVERT_TIMEZONE with either number of arguments, as what clocks in the target zone show.
pub fn clock_in_zone(caster: &Caster, mut arguments: Vec<Typed>) -> Result<Typed> {
    if let [target, moment] = &arguments[..] {
        let instant = caster.cast(moment.clone(), SqlType::TIMESTAMP_LTZ)?;
        let utc = kernel(Kernel::UtcClock, [instant], SqlType::TIMESTAMP_NTZ);
        arguments = vec![literal::text("UTC"), target.clone(), utc];
    }
    super::call(caster, "CONVERT_TIMEZONE", arguments)
}

pub(crate) fn run_utc_clock(batch: &Batch<'_>) -> Result<ArrayRef> {
    batch.map_times(|row| Ok(row.integer(0)))
}

/// What clocks in the second zone show when those in the first show the timestamp.
fn convert_zone(call: Call<'_>) -> Result<Typed> {
    if call.arguments.len() == 2 {
        // Values are shown and read in the session's zone, so in that one the instant says it all.
        if call.arguments[0]
            .constant_text()
            .is_some_and(|zone| zone.eq_ignore_ascii_case(call.caster.formats.zone.name()))
        {
            return call.cast(1, SqlType::Timestamp { zone: Zone::Tz, precision: 9 });
        }
        return Err(Error::unsupported("CONVERT_TIMEZONE with two arguments, to another zone than the session's").with_hint(
"A TIMESTAMP_TZ keeps no offset of its own. Cast the result, as in CONVERT_TIMEZONE(zone, t)::TIMESTAMP_NTZ.",
));
    }
    let arguments = [call.cast(0, TEXT)?, call.cast(1, TEXT)?, call.cast(2, SqlType::TIMESTAMP_NTZ)?];
    Ok(call.caster.kernel(Kernel::ConvertTimezone, arguments, SqlType::TIMESTAMP_NTZ))
}

pub(crate) fn run_convert_zone(batch: &Batch<'_>) -> Result<ArrayRef> {
    let constants = [0, 1].map(|argument| batch.constant_text(argument).and_then(|name| zone_named(name).ok()));
    batch.map_times(|row| {
        let zone = |argument: usize| constants[argument].map_or_else(|| zone_named(row.text(argument)), Ok);
        let clock = to_clock(to_instant(row.integer(2), Some(zone(0)?)), Some(zone(1)?));
        Some(clock).filter(in_range).ok_or_else(|| out_of_years("CONVERT_TIMEZONE"))
    })
}

fn zone_named(name: &str) -> Result<Tz> {
    let any_case = || TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(name)).copied();
    let unknown = || Error::data(Code::new(100098, "22000"), format!("Unknown timezone: '{name}'"));
    name.parse().ok().or_else(any_case).ok_or_else(unknown)
}
