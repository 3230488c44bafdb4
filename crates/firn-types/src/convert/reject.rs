//! Why a value failed, and the error that says so in Snowflake's words.

use super::{BinaryFormat, DateTimeFormat, TextFormats, hint, number};
use crate::{Code, Error, SqlType};

const TIMESTAMP: Code = Code::new(100035, "22007");
const BOOLEAN: Code = Code::new(100037, "22018");
const NUMERIC: Code = Code::new(100038, "22018");
const NUMERIC_RANGE: Code = Code::new(100039, "22003");
const DATE: Code = Code::new(100040, "22007");
const TOO_LONG: Code = Code::new(100074, "54000");
const TIME: Code = Code::new(100108, "22007");
const BINARY: Code = Code::new(100115, "22000");

/// The most characters of a value that a message shows.
const EXCERPT_LENGTH: usize = 100;

/// Why a conversion failed. It costs nothing to make; the message is built only for a value that gets reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reject {
    /// The text does not spell a value of the type.
    Unrecognized,
    /// It does, but the column cannot hold that number or year.
    OutOfRange,
    /// It is longer than its VARCHAR or BINARY column.
    TooLong,
    /// The column would round it or drop part of it, which only a [`Spelling`](super::Spelling) minds.
    Inexact,
}

impl Reject {
    /// The error for `text`, which failed to become a `target`. Its hint, if any, holds for casts as well as loads.
    pub fn to_error(self, text: &[u8], target: SqlType, formats: &TextFormats) -> Error {
        let shown = excerpt(text);
        match target {
            _ if self == Reject::Inexact => {
                Error::data(NUMERIC_RANGE, format!("Value '{shown}' cannot be stored as {target} without loss"))
            }
            SqlType::Integer | SqlType::Number { .. } | SqlType::Float if self == Reject::OutOfRange => {
                let error = Error::data(NUMERIC_RANGE, format!("Numeric value '{shown}' is out of range"));
                error.with_hint(range_hint(text, target))
            }
            SqlType::Integer | SqlType::Number { .. } | SqlType::Float => {
                Error::data(NUMERIC, format!("Numeric value '{shown}' is not recognized"))
            }
            SqlType::Boolean => Error::data(BOOLEAN, format!("Boolean value '{shown}' is not recognized")),
            SqlType::Varchar { length, .. } => {
                Error::data(TOO_LONG, format!("User character length limit ({length}) exceeded by string '{shown}'"))
            }
            SqlType::Binary { length } if self == Reject::TooLong => {
                Error::data(TOO_LONG, format!("Binary length limit ({length}) exceeded by value '{shown}'"))
            }
            SqlType::Binary { .. } => {
                let kind = if formats.binary == BinaryFormat::Base64 { "base64" } else { "hex" };
                Error::data(BINARY, format!("The following string is not a legal {kind}-encoded value: '{shown}'"))
            }
            SqlType::Date => self.date_time_error(DATE, "Date", &shown, &formats.date),
            SqlType::Time { .. } => self.date_time_error(TIME, "Time", &shown, &formats.time),
            SqlType::Timestamp { .. } => self.date_time_error(TIMESTAMP, "Timestamp", &shown, &formats.timestamp),
            SqlType::Variant | SqlType::Object | SqlType::Array if self == Reject::TooLong => {
                Error::data(TOO_LONG, format!("Value '{shown}' is too large or too deeply nested for {target}"))
            }
            SqlType::Variant | SqlType::Object | SqlType::Array => {
                Error::data(Code::new(100071, "22000"), format!("Failed to cast variant value {shown} to {target}"))
            }
        }
    }

    /// A sentence naming the file format or COPY option under which `text` would load, if there is one.
    /// It tries many formats, so ask only for errors that will be shown.
    pub fn file_option_hint(self, text: &[u8], target: SqlType, formats: &TextFormats) -> Option<String> {
        hint::file_option(self, text, target, formats)
    }

    fn date_time_error(self, code: Code, kind: &str, shown: &str, format: &DateTimeFormat) -> Error {
        let error = if format.is_auto() {
            Error::data(code, format!("{kind} '{shown}' is not recognized"))
        } else {
            Error::data(code, format!("Can't parse '{shown}' as {} with format '{format}'", kind.to_lowercase()))
        };
        if self == Reject::OutOfRange {
            error.with_hint("Years run from 1 to 9999.")
        } else if let Some(part) = format.repeated_part() {
            error.with_hint(format!("The format has the {part} twice. MM is the month, MI the minute, FF a fraction."))
        } else {
            error
        }
    }
}

fn range_hint(text: &[u8], target: SqlType) -> String {
    match target {
        SqlType::Integer => "Integer columns hold 64 bits. NUMBER(38,0) holds up to 38 digits.".to_owned(),
        SqlType::Number { precision, scale } => {
            let held = format!("{target} holds {} digits before the point.", precision.saturating_sub(scale));
            match (precision..=38).find(|wider| number(text, *wider, scale).is_ok()) {
                Some(wider) => format!("{held} This value needs NUMBER({wider},{scale})."),
                None => held,
            }
        }
        _ => "FLOAT holds values up to about 1.8e308.".to_owned(),
    }
}

/// A value as messages show it: cut short if it is long, with `0xNN` for bytes that are not UTF-8 and for control
/// characters other than tabs and line feeds.
pub fn excerpt(text: &[u8]) -> String {
    let hex = |byte: u32| format!("0x{byte:02X}");
    // No character takes more than four bytes, so this is enough to tell whether there is more.
    let start = &text[..text.len().min(4 * (EXCERPT_LENGTH + 1))];
    let mut pieces = start.utf8_chunks().flat_map(|chunk| {
        let valid = chunk.valid().chars().map(|character| match character {
            _ if character.is_control() && !matches!(character, '\t' | '\n') => hex(character.into()),
            _ => character.to_string(),
        });
        valid.chain(chunk.invalid().iter().map(|byte| hex((*byte).into())))
    });
    let shown: String = pieces.by_ref().take(EXCERPT_LENGTH).collect();
    if pieces.next().is_some() { shown + "..." } else { shown }
}
