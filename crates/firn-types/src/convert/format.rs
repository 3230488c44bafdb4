//! Formats such as `DD/MM/YYYY HH24:MI`: compiled once, then used to read or write any number of values.

use std::fmt;
use std::io::Write;

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use super::Reject;
use super::calendar::{Civil, MONTHS, WEEKDAYS};
use super::reading::{Cursor, Fields, OffsetStyle, Reading};
use crate::{Timestamp, display};

/// A date or time format. The default is AUTO.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct DateTimeFormat(Option<Compiled>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Compiled {
    text: String,
    elements: Vec<Element>,
    /// A part that two elements set, as in `YYYY-MM-DD HH:MM`. Such a format can write but reads nothing.
    repeated: Option<&'static str>,
}

/// A number here is the width that output is padded to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Element {
    Literal(u8),
    Year,
    ShortYear(u8),
    Month(u8),
    MonthName { full: bool },
    Day(u8),
    Weekday,
    Hour(u8),
    Hour12(u8),
    Meridiem,
    MeridiemLetter,
    Minute(u8),
    Second(u8),
    Fraction(u8),
    Offset(OffsetStyle),
}

/// A name comes before any other that starts it.
const ELEMENTS: [(&str, Element); 38] = [
    ("YYYY", Element::Year),
    ("UUUU", Element::Year),
    ("YY", Element::ShortYear(2)),
    ("Y", Element::ShortYear(1)),
    ("MMMM", Element::MonthName { full: true }),
    ("MON", Element::MonthName { full: false }),
    ("MM", Element::Month(2)),
    ("MO", Element::Month(1)),
    ("DD", Element::Day(2)),
    ("DY", Element::Weekday),
    ("D", Element::Day(1)),
    ("HH24", Element::Hour(2)),
    ("HH12", Element::Hour12(2)),
    ("HH", Element::Hour(2)),
    ("H24", Element::Hour(1)),
    ("H12", Element::Hour12(1)),
    ("H", Element::Hour(1)),
    ("AM", Element::Meridiem),
    ("PM", Element::Meridiem),
    ("P", Element::MeridiemLetter),
    ("MI", Element::Minute(2)),
    ("ME", Element::Minute(1)),
    ("SS", Element::Second(2)),
    ("S", Element::Second(1)),
    ("FF0", Element::Fraction(0)),
    ("FF1", Element::Fraction(1)),
    ("FF2", Element::Fraction(2)),
    ("FF3", Element::Fraction(3)),
    ("FF4", Element::Fraction(4)),
    ("FF5", Element::Fraction(5)),
    ("FF6", Element::Fraction(6)),
    ("FF7", Element::Fraction(7)),
    ("FF8", Element::Fraction(8)),
    ("FF9", Element::Fraction(9)),
    ("FF", Element::Fraction(9)),
    ("TZH:TZM", Element::Offset(OffsetStyle::Colon)),
    ("TZHTZM", Element::Offset(OffsetStyle::Compact)),
    ("TZH", Element::Offset(OffsetStyle::Hours)),
];

/// Two-digit years fall in the century that starts here.
const CENTURY_START: u32 = 1970;

impl DateTimeFormat {
    /// Compiles a format. Every text is one, since whatever is not an element stands for itself.
    pub fn new(text: &str) -> DateTimeFormat {
        if text.eq_ignore_ascii_case("AUTO") {
            return DateTimeFormat(None);
        }
        let elements = compile(text.as_bytes());
        let mut parts: Vec<_> = elements.iter().filter_map(|element| element.part()).collect();
        parts.sort_unstable();
        let repeated = parts.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
        DateTimeFormat(Some(Compiled { text: text.to_owned(), elements, repeated }))
    }

    pub fn is_auto(&self) -> bool {
        self.0.is_none()
    }

    /// Writes as TO_CHAR does, and under AUTO as [`display::timestamp`]. `zone` is as for [`Civil::of`].
    pub fn format(&self, time: Timestamp, zone: Option<Tz>) -> String {
        let Some(compiled) = &self.0 else { return display::timestamp(time, zone) };
        let (civil, mut out) = (Civil::of(time, zone), Vec::with_capacity(32));
        for element in &compiled.elements {
            // Writing to a vector cannot fail.
            let _ = element.write(&civil, &mut out);
        }
        String::from_utf8_lossy(&out).into_owned()
    }

    pub(super) fn repeated_part(&self) -> Option<&'static str> {
        self.0.as_ref()?.repeated
    }

    pub(super) fn read(&self, text: &[u8]) -> Result<Reading, Reject> {
        let mut cursor = Cursor::new(text);
        self.read_start(&mut cursor).filter(|_| cursor.is_done()).ok_or(Reject::Unrecognized)?.check()
    }

    /// Matches every element, and leaves the cursor at whatever follows them.
    pub(super) fn read_start(&self, cursor: &mut Cursor) -> Option<Fields> {
        let compiled = self.0.as_ref().filter(|compiled| compiled.repeated.is_none())?;
        let (mut fields, mut afternoon, mut twelve_hour) = (Fields::EPOCH, None, false);
        for element in &compiled.elements {
            cursor.eat_spaces();
            match *element {
                Element::Literal(byte) if byte.is_ascii_whitespace() => {
                    (cursor.is_done() || cursor.previous().is_none_or(|last| last.is_ascii_whitespace()))
                        .then_some(())?;
                }
                Element::Literal(byte) => cursor.eat(byte).then_some(())?,
                Element::Year => fields.year = cursor.digits(1, 4)?,
                Element::ShortYear(_) => {
                    fields.year = CENTURY_START + (cursor.digits(1, 2)? + 100 - CENTURY_START % 100) % 100;
                }
                Element::Month(_) => fields.month = cursor.digits(1, 2)?,
                Element::MonthName { .. } => fields.month = cursor.month()?,
                Element::Day(_) => fields.day = cursor.digits(1, 2)?,
                Element::Weekday => cursor.weekday().map(drop)?,
                Element::Hour(_) => fields.hour = cursor.digits(1, 2)?,
                Element::Hour12(_) => (fields.hour, twelve_hour) = (cursor.digits(1, 2)?, true),
                Element::Meridiem => afternoon = Some(cursor.meridiem()?),
                Element::MeridiemLetter => afternoon = Some(cursor.meridiem_letter()?),
                Element::Minute(_) => fields.minute = cursor.digits(1, 2)?,
                Element::Second(_) => fields.second = cursor.digits(1, 2)?,
                Element::Fraction(digits) => fields.nanos = cursor.fraction(digits.into())?,
                Element::Offset(style) => fields.offset = Some(cursor.offset(style)?),
            }
        }
        // A 24-hour reading stands if its marker agrees (`13:00 PM`). Otherwise the marker decides (`01:00 PM`).
        if twelve_hour || afternoon.is_some_and(|afternoon| afternoon != (fields.hour >= 12)) {
            fields.apply_meridiem(afternoon.unwrap_or(false))?;
        }
        Some(fields)
    }
}

fn first_element(text: &[u8]) -> Option<&'static (&'static str, Element)> {
    ELEMENTS
        .iter()
        .find(|(name, _)| text.get(..name.len()).is_some_and(|word| word.eq_ignore_ascii_case(name.as_bytes())))
}

/// Whether the run of letters that `text` starts with has one that is no element, and no T or Z of ISO 8601.
fn starts_word(mut text: &[u8]) -> bool {
    while let [first @ (b'A'..=b'Z' | b'a'..=b'z' | 128..), ..] = text {
        match first_element(text) {
            Some((name, _)) => text = &text[name.len()..],
            None if b"TZ".contains(first) => text = &text[1..],
            None => return true,
        }
    }
    false
}

fn compile(mut rest: &[u8]) -> Vec<Element> {
    let (mut elements, mut is_in_word) = (Vec::new(), false);
    while let [first, after @ ..] = rest {
        is_in_word = (first.is_ascii_alphabetic() || !first.is_ascii()) && (is_in_word || starts_word(rest));
        // In `hours`, H and S are only letters.
        let counts = |(name, _): &&(&str, Element)| !is_in_word || !(name.len() == 1 || ["MO", "ME"].contains(name));
        if *first == b'"'
            && let Some(length) = after.iter().position(|byte| *byte == b'"')
        {
            elements.extend(after[..length].iter().copied().map(Element::Literal));
            rest = &after[length + 1..];
        } else if let Some((name, element)) = first_element(rest).filter(counts) {
            elements.push(*element);
            rest = &rest[name.len()..];
        } else {
            elements.push(Element::Literal(*first));
            rest = after;
        }
    }
    elements
}

impl Element {
    /// The part of a value that reading this element sets.
    fn part(self) -> Option<&'static str> {
        Some(match self {
            Element::Literal(_) | Element::Weekday => return None,
            Element::Year | Element::ShortYear(_) => "year",
            Element::Month(_) | Element::MonthName { .. } => "month",
            Element::Day(_) => "day",
            Element::Hour(_) | Element::Hour12(_) => "hour",
            Element::Meridiem | Element::MeridiemLetter => "AM or PM marker",
            Element::Minute(_) => "minute",
            Element::Second(_) => "second",
            Element::Fraction(_) => "fraction",
            Element::Offset(_) => "offset",
        })
    }

    fn write(self, civil: &Civil, out: &mut Vec<u8>) -> std::io::Result<()> {
        let mut padded = |value: i64, width: u8| write!(out, "{value:0width$}", width = usize::from(width));
        let meridiem: &[u8] = if civil.hour < 12 { b"AM" } else { b"PM" };
        let month = MONTHS[civil.month as usize - 1];
        match self {
            Element::Year => padded(civil.year, 4 + u8::from(civil.year < 0)),
            Element::ShortYear(width) => padded(civil.year.rem_euclid(100), width),
            Element::Month(width) => padded(civil.month.into(), width),
            Element::Day(width) => padded(civil.day.into(), width),
            Element::Hour(width) => padded(civil.hour, width),
            Element::Hour12(width) => padded((civil.hour + 11) % 12 + 1, width),
            Element::Minute(width) => padded(civil.minute, width),
            Element::Second(width) => padded(civil.second, width),
            Element::Fraction(0) => Ok(()),
            Element::Fraction(digits) => padded(i64::from(civil.nanos) / 10_i64.pow(9 - u32::from(digits)), digits),
            Element::Literal(byte) => out.write_all(&[byte]),
            Element::MonthName { full } => out.write_all(if full { month } else { &month[..3] }.as_bytes()),
            Element::Weekday => out.write_all(&WEEKDAYS[civil.weekday as usize].as_bytes()[..3]),
            Element::Meridiem => out.write_all(meridiem),
            Element::MeridiemLetter => out.write_all(&meridiem[..1]),
            Element::Offset(_) if civil.offset == 0 => out.write_all(b"Z"),
            Element::Offset(style) => {
                let (sign, minutes) = (if civil.offset < 0 { '-' } else { '+' }, civil.offset.abs() / 60);
                write!(out, "{sign}{:02}", minutes / 60)?;
                match style {
                    OffsetStyle::Hours => Ok(()),
                    OffsetStyle::Compact => write!(out, "{:02}", minutes % 60),
                    OffsetStyle::Colon => write!(out, ":{:02}", minutes % 60),
                }
            }
        }
    }
}

/// The format as it was typed.
impl fmt::Display for DateTimeFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_ref().map_or("AUTO", |compiled| &compiled.text))
    }
}

impl From<String> for DateTimeFormat {
    fn from(text: String) -> DateTimeFormat {
        DateTimeFormat::new(&text)
    }
}

impl From<DateTimeFormat> for String {
    fn from(format: DateTimeFormat) -> String {
        format.to_string()
    }
}
