//! The shapes that the AUTO format reads. The first few characters tell them apart, so a text is read once.
//!
//! Years have four digits here. Snowflake reads `03/04/22` as the year 22, which is never what the file meant.

use super::number::split_sign;
use super::reading::{Cursor, Fields, OffsetStyle, Reading};
use super::{Reject, calendar, number};

/// A date, with or without a time of day.
pub fn timestamp(text: &[u8]) -> Result<Reading, Reject> {
    read(text, date_and_clock)
}

pub fn time(text: &[u8]) -> Result<Reading, Reject> {
    read(text, time_of_day)
}

fn read(text: &[u8], shape: impl Fn(&mut Cursor, &mut Fields) -> Option<()>) -> Result<Reading, Reject> {
    let (mut cursor, mut fields) = (Cursor::new(text), Fields::EPOCH);
    if split_sign(cursor.rest()).1.iter().all(u8::is_ascii_digit) {
        return since_epoch(text);
    }
    shape(&mut cursor, &mut fields).filter(|()| cursor.is_done()).ok_or(Reject::Unrecognized)?;
    fields.check()
}

/// An integer counts from 1970-01-01 UTC, in the coarsest unit that keeps it within a thousand years.
/// So a negative one always counts seconds.
fn since_epoch(text: &[u8]) -> Result<Reading, Reject> {
    const THOUSAND_YEARS: i128 = 31_536_000_000;
    const NANOS: i128 = 1_000_000_000;
    let count = number(text, 38, 0)?;
    let per_second = [1, 1000, 1_000_000].into_iter().find(|unit| count < THOUSAND_YEARS * unit).unwrap_or(NANOS);
    let seconds = i64::try_from(count / per_second).map_err(|_| Reject::OutOfRange)?;
    let nanos = (count % per_second) as u32 * (NANOS as u32 / per_second as u32);
    Ok(Reading { seconds: calendar::in_range(seconds)?, nanos, offset: Some(0) })
}

fn date_and_clock(cursor: &mut Cursor, fields: &mut Fields) -> Option<()> {
    match cursor.rest() {
        [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', ..] => iso(cursor, fields),
        [_, b'/', ..] | [_, _, b'/', ..] => month_first(cursor, fields),
        [b'0'..=b'9', ..] => day_first(cursor, fields),
        _ if cursor.weekday()?.eat(b',') => rfc_2822(cursor, fields),
        _ => ctime(cursor, fields),
    }
}

/// `2024-01-31`, `2024-01-31T13`, and so on up to `2024-01-31 13:04:05.25 +0530`.
fn iso(cursor: &mut Cursor, fields: &mut Fields) -> Option<()> {
    fields.year = cursor.digits(4, 4)?;
    fields.month = cursor.expect(b'-')?.digits(1, 2)?;
    fields.day = cursor.expect(b'-')?.digits(1, 2)?;
    if cursor.is_done() {
        return Some(());
    }
    let spaced = cursor.eat_spaces();
    if !spaced {
        cursor.expect(b'T')?;
    }
    let reach = clock(cursor, fields)?;
    if cursor.is_done() {
        return Some(());
    }
    let styles: &[OffsetStyle] = match (spaced && reach >= Reach::Second, cursor.eat_spaces()) {
        (true, true) => &[OffsetStyle::Colon, OffsetStyle::Compact],
        (true, false) => &[OffsetStyle::Colon, OffsetStyle::Hours],
        (false, false) if reach >= Reach::Minute || cursor.rest() == b"Z" => &[OffsetStyle::Colon],
        (false, true) if spaced && reach == Reach::Minute => &[OffsetStyle::Colon],
        (false, _) => return None,
    };
    fields.offset = Some(final_offset(cursor, styles)?);
    Some(())
}

/// `01/31/2024` and `01/31/2024 13:04:05`.
fn month_first(cursor: &mut Cursor, fields: &mut Fields) -> Option<()> {
    fields.month = cursor.digits(1, 2)?;
    fields.day = cursor.expect(b'/')?.digits(1, 2)?;
    fields.year = cursor.expect(b'/')?.digits(4, 4)?;
    (cursor.is_done() || clock(cursor.expect_spaces()?, fields)? == Reach::Second).then_some(())
}

/// `31-JAN-2024`.
fn day_first(cursor: &mut Cursor, fields: &mut Fields) -> Option<()> {
    fields.day = cursor.digits(1, 2)?;
    fields.month = cursor.expect(b'-')?.month()?;
    fields.year = cursor.expect(b'-')?.digits(4, 4)?;
    Some(())
}

/// What follows the comma in `Wed, 31 Jan 2024 01:04:05.25 PM +0530`.
fn rfc_2822(cursor: &mut Cursor, fields: &mut Fields) -> Option<()> {
    fields.day = cursor.expect_spaces()?.digits(1, 2)?;
    fields.month = cursor.expect_spaces()?.month()?;
    fields.year = cursor.expect_spaces()?.digits(4, 4)?;
    clock(cursor.expect_spaces()?, fields).filter(|reach| *reach >= Reach::Second)?;
    optional_meridiem(cursor, fields)?;
    if !cursor.is_done() {
        fields.offset = Some(cursor.expect_spaces()?.offset(OffsetStyle::Compact)?);
    }
    Some(())
}

/// What follows the weekday in `Wed Jan 31 13:04:05 +0530 2024`.
fn ctime(cursor: &mut Cursor, fields: &mut Fields) -> Option<()> {
    fields.month = cursor.expect_spaces()?.month()?;
    fields.day = cursor.expect_spaces()?.digits(1, 2)?;
    clock(cursor.expect_spaces()?, fields).filter(|reach| *reach == Reach::Second)?;
    fields.offset = Some(cursor.expect_spaces()?.offset(OffsetStyle::Compact)?);
    fields.year = cursor.expect_spaces()?.digits(4, 4)?;
    Some(())
}

/// `13:04`, `01:04:05.25 PM` and `13:04:05.25+05:30`.
fn time_of_day(cursor: &mut Cursor, fields: &mut Fields) -> Option<()> {
    let reach = clock(cursor, fields).filter(|reach| *reach >= Reach::Minute)?;
    if reach >= Reach::Second && matches!(cursor.peek(), Some(b'+' | b'-' | b'Z')) {
        return cursor.offset(OffsetStyle::Colon).map(drop);
    }
    optional_meridiem(cursor, fields)
}

/// The finest part that a clock reading has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Hour,
    Minute,
    Second,
    Fraction,
}

/// `HH[:MI[:SS[.FF]]]`, with any number of fraction digits.
fn clock(cursor: &mut Cursor, fields: &mut Fields) -> Option<Reach> {
    fields.hour = cursor.digits(1, 2)?;
    if !cursor.eat(b':') {
        return Some(Reach::Hour);
    }
    fields.minute = cursor.digits(1, 2)?;
    if !cursor.eat(b':') {
        return Some(Reach::Minute);
    }
    fields.second = cursor.digits(1, 2)?;
    if !cursor.eat(b'.') {
        return Some(Reach::Second);
    }
    fields.nanos = cursor.fraction(9)?;
    while cursor.digits(1, 9).is_some() {}
    Some(Reach::Fraction)
}

fn optional_meridiem(cursor: &mut Cursor, fields: &mut Fields) -> Option<()> {
    let mut ahead = *cursor;
    if let Some(afternoon) = ahead.expect_spaces().and_then(Cursor::meridiem) {
        *cursor = ahead;
        fields.apply_meridiem(afternoon)?;
    }
    Some(())
}

/// The offset that ends the text, in one of `styles`. It needs a sign, so that a stray number is not taken for one.
pub fn final_offset(cursor: &mut Cursor, styles: &[OffsetStyle]) -> Option<i32> {
    let start = Some(*cursor).filter(|start| matches!(start.peek(), Some(b'+' | b'-' | b'Z')))?;
    styles.iter().find_map(|style| {
        *cursor = start;
        cursor.offset(*style).filter(|_| cursor.is_done())
    })
}
