//! Text to typed values, by Snowflake's rules. Loads and casts share these functions, and none of them allocates.
//!
//! - `number`: integers, decimals and floats.
//! - `auto` and `format`: read a date or time into a `Reading`, by the AUTO shapes or by a [`DateTimeFormat`].
//! - [`TextFormats`]: picks between those two, and turns the reading into a stored value.
//! - `numeral` and `moment`: numbers and dates as people write them, which a [`Spelling`] reads without loss.
//! - `reject` and `hint`: the message for a value that failed, and the option that would help.

mod auto;
pub(crate) mod calendar;
mod format;
mod hint;
mod moment;
mod number;
mod numeral;
mod output;
mod reading;
mod reject;
mod spelling;
#[cfg(test)]
mod tests;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

pub use format::DateTimeFormat;
pub use hint::formats_reading;
pub use moment::{DateOrder, Moment, time_of_day};
pub use number::{float, integer, number};
pub use numeral::{DecimalMark, FLOAT_DIGITS, Numeral, survives_as_float};
pub use output::OutputFormats;
pub use reading::Reading;
pub use reject::{Reject, excerpt};
pub use spelling::{NULL_WORDS, Rigor, Spelling, is_null_word, plain_boolean};

use crate::{SqlType, Timestamp, Zone};
use calendar::SECONDS_PER_DAY;

/// How text spells a BINARY value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BinaryFormat {
    #[default]
    Hex,
    Base64,
    Utf8,
}

impl BinaryFormat {
    /// Every keyword, for [`Setting::choice`](crate::Setting::choice). A format's first name is its usual one.
    pub const NAMES: [(&str, BinaryFormat); 4] = [
        ("HEX", BinaryFormat::Hex),
        ("BASE64", BinaryFormat::Base64),
        ("UTF8", BinaryFormat::Utf8),
        ("UTF-8", BinaryFormat::Utf8),
    ];

    pub fn name(self) -> &'static str {
        match self {
            BinaryFormat::Hex => "HEX",
            BinaryFormat::Base64 => "BASE64",
            BinaryFormat::Utf8 => "UTF8",
        }
    }

    /// Appends the bytes that `text` spells. A failure leaves `out` as it was.
    pub fn decode(self, text: &[u8], out: &mut Vec<u8>) -> Result<(), Reject> {
        let start = out.len();
        let decoded = match self {
            BinaryFormat::Hex => {
                out.resize(start + text.len() / 2, 0);
                hex::decode_to_slice(text, &mut out[start..]).is_ok()
            }
            BinaryFormat::Base64 => STANDARD_PAD_INDIFFERENT.decode_vec(text, out).is_ok(),
            BinaryFormat::Utf8 => {
                out.extend_from_slice(text);
                true
            }
        };
        if !decoded {
            out.truncate(start);
            return Err(Reject::Unrecognized);
        }
        Ok(())
    }
}

/// The settings that conversions depend on: a session's, with a file format's own laid over them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextFormats {
    pub date: DateTimeFormat,
    pub time: DateTimeFormat,
    pub timestamp: DateTimeFormat,
    pub binary: BinaryFormat,
    /// The zone of a TIMESTAMP_LTZ or TIMESTAMP_TZ whose text has no offset.
    pub zone: Tz,
    pub output: OutputFormats,
}

impl TextFormats {
    /// Days since 1970-01-01. A time of day or an offset in the text is dropped.
    pub fn date(&self, text: &[u8]) -> Result<i32, Reject> {
        let reading = self.read_date(text)?;
        i32::try_from(reading.seconds.div_euclid(SECONDS_PER_DAY)).map_err(|_| Reject::OutOfRange)
    }

    /// Time since midnight, cut to `precision` fraction digits. A date or an offset in the text is dropped.
    pub fn time(&self, text: &[u8], precision: u8) -> Result<Timestamp, Reject> {
        let reading = self.read_time(text)?;
        Ok(Timestamp::new(reading.seconds.rem_euclid(SECONDS_PER_DAY), reading.nanos).cut(precision))
    }

    /// Cut to `precision` fraction digits. For NTZ it is the clock reading, whatever offset the text has.
    pub fn timestamp(&self, text: &[u8], zone: Zone, precision: u8) -> Result<Timestamp, Reject> {
        self.timestamp_of(self.read_timestamp(text)?, zone, precision)
    }

    fn timestamp_of(&self, reading: Reading, zone: Zone, precision: u8) -> Result<Timestamp, Reject> {
        let (clock, to) = (Timestamp::new(reading.seconds, reading.nanos), SqlType::Timestamp { zone, precision });
        let time = match reading.offset.filter(|_| zone != Zone::Ntz) {
            Some(offset) => clock.at_clock(offset).with_offset(Some(offset)).cast(true, to, self.zone),
            None => clock.cast(false, to, self.zone),
        };
        time.in_range().ok_or(Reject::OutOfRange)
    }

    /// All that the text of a date says, including what a DATE would drop.
    pub fn read_date(&self, text: &[u8]) -> Result<Reading, Reject> {
        if self.date.is_auto() { auto::timestamp(text) } else { self.date.read(text) }
    }

    pub fn read_time(&self, text: &[u8]) -> Result<Reading, Reject> {
        if self.time.is_auto() { auto::time(text) } else { self.time.read(text) }
    }

    pub fn read_timestamp(&self, text: &[u8]) -> Result<Reading, Reject> {
        if self.timestamp.is_auto() { auto::timestamp(text) } else { self.timestamp.read(text) }
    }

    /// Appends the value's bytes. A failure leaves `out` as it was. The caller checks the column's length.
    pub fn binary(&self, text: &[u8], out: &mut Vec<u8>) -> Result<(), Reject> {
        self.binary.decode(text, out)
    }
}

pub fn boolean(text: &[u8]) -> Result<bool, Reject> {
    let is = |word: &[u8]| text.eq_ignore_ascii_case(word);
    match text {
        [b'1' | b't' | b'T' | b'y' | b'Y'] => Ok(true),
        [b'0' | b'f' | b'F' | b'n' | b'N'] => Ok(false),
        _ if is(b"true") || is(b"yes") || is(b"on") => Ok(true),
        _ if is(b"false") || is(b"no") || is(b"off") => Ok(false),
        _ => Err(Reject::Unrecognized),
    }
}

/// How many bytes the first `length` characters of `text`, which is valid UTF-8, take up.
pub fn fit_text(text: &[u8], length: u32) -> usize {
    let length = length as usize;
    if text.len() <= length {
        return text.len();
    }
    let mut starts = text.iter().enumerate().filter(|(_, byte)| *byte & 0xC0 != 0x80);
    starts.nth(length).map_or(text.len(), |(at, _)| at)
}
