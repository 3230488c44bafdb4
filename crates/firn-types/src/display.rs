//! Values as text, the way results show them.

use chrono_tz::Tz;

use crate::Timestamp;
pub use crate::cell::Cell;
use crate::convert::calendar::Civil;

/// Days since 1970-01-01, as `2024-01-31`.
pub fn date(days: i32) -> String {
    date_part(&Civil::of_days(days.into()))
}

/// `13:04:05` or `13:04:05.25`.
pub fn time(time: Timestamp) -> String {
    clock_part(&Civil::of(time, None))
}

/// `2024-01-31 13:04:05.25`. With a zone it is an instant, which is shown with its own offset or else the zone's:
/// `2024-01-31 13:04:05.25+00:00`.
pub fn timestamp(time: Timestamp, zone: Option<Tz>) -> String {
    let civil = Civil::of(time, zone);
    let offset = zone.map(|_| offset_part(civil.offset)).unwrap_or_default();
    format!("{} {}{offset}", date_part(&civil), clock_part(&civil))
}

/// The digits of a NUMBER, with exactly `scale` of them after the point.
pub fn number(digits: i128, scale: u8) -> String {
    let scale = usize::from(scale);
    let sign = if digits < 0 { "-" } else { "" };
    let mut text = format!("{sign}{:0width$}", digits.unsigned_abs(), width = scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    text
}

/// The fewest digits that identify the value, which make a JSON number unless it is `NaN`, `inf` or `-inf`.
pub fn float(value: f64) -> String {
    if !value.is_finite() || value == 0.0 || (1e-6..1e21).contains(&value.abs()) {
        value.to_string()
    } else if value.abs() < 1.0 {
        format!("{value:e}")
    } else {
        format!("{value:e}").replace('e', "e+")
    }
}

/// Upper-case hex.
pub fn binary(bytes: &[u8]) -> String {
    hex::encode_upper(bytes)
}

fn date_part(civil: &Civil) -> String {
    let sign = if civil.year < 0 { "-" } else { "" };
    format!("{sign}{:04}-{:02}-{:02}", civil.year.abs(), civil.month, civil.day)
}

fn clock_part(civil: &Civil) -> String {
    let mut text = format!("{:02}:{:02}:{:02}.{:09}", civil.hour, civil.minute, civil.second, civil.nanos);
    text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    text
}

/// Only the local mean times from before standard zones have seconds.
fn offset_part(offset: i32) -> String {
    let (sign, size) = (if offset < 0 { '-' } else { '+' }, offset.abs());
    let seconds = if size % 60 == 0 { String::new() } else { format!(":{:02}", size % 60) };
    format!("{sign}{:02}:{:02}{seconds}", size / 3600, size / 60 % 60)
}
