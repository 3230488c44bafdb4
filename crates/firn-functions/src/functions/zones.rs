//! Between instants and what the clocks of a time zone show.

use arrow::array::ArrayRef;
use chrono_tz::{TZ_VARIANTS, Tz};
use firn_types::{Code, Error, Result, SqlType};

use super::calendar::out_of_years;
use super::{Call, Family, Function};
use crate::kernels::Kernel;
use crate::typing::rows::{Batch, Row};
use crate::typing::{TEXT, Typed};

pub(super) const FUNCTIONS: &[Function] = &[Family::Time
    .scalar(&["CONVERT_TIMEZONE"], "[from,] to, timestamp", 2..=3, convert_zone)
    .docs("The instant as a TIMESTAMP_TZ in the zone `to`. With `from`, what clocks in `to` show when those in `from` show the timestamp.")
    .example("select convert_timezone('UTC', 'Asia/Tokyo', '2024-01-31 12:00')", "2024-01-31 21:00:00")];

fn convert_zone(call: Call<'_>) -> Result<Typed> {
    if call.arguments.len() == 2 {
        let arguments = [call.cast(0, TEXT)?, call.cast(1, SqlType::TIMESTAMP_LTZ)?];
        return Ok(call.caster.kernel(Kernel::InZone { is_instant: true }, arguments, SqlType::TIMESTAMP_TZ));
    }
    let arguments = [call.cast(0, TEXT)?, call.cast(1, TEXT)?, call.cast(2, SqlType::TIMESTAMP_NTZ)?];
    Ok(call.caster.kernel(Kernel::ConvertTimezone, arguments, SqlType::TIMESTAMP_NTZ))
}

pub(crate) fn run_in_zone(batch: &Batch<'_>, is_instant: bool) -> Result<ArrayRef> {
    let zone = zones(batch, 0);
    batch.map_times(|row| Ok(row.time(1).cast(is_instant, SqlType::TIMESTAMP_TZ, zone(row)?)))
}

pub(crate) fn run_convert_zone(batch: &Batch<'_>) -> Result<ArrayRef> {
    let (from, to) = (zones(batch, 0), zones(batch, 1));
    batch.map_times(|row| {
        let clock = row.time(2).instant(from(row)?).clock(Some(to(row)?));
        clock.in_range().ok_or_else(|| out_of_years("CONVERT_TIMEZONE"))
    })
}

/// The zone that an argument names in each row.
fn zones(batch: &Batch<'_>, argument: usize) -> impl Fn(Row<'_>) -> Result<Tz> + use<> {
    let constant = batch.constant_text(argument).and_then(|name| zone_named(name).ok());
    move |row| constant.map_or_else(|| zone_named(row.text(argument)), Ok)
}

fn zone_named(name: &str) -> Result<Tz> {
    let any_case = || TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(name)).copied();
    let unknown = || Error::data(Code::new(100098, "22000"), format!("Unknown timezone: '{name}'"));
    name.parse().ok().or_else(any_case).ok_or_else(unknown)
}
