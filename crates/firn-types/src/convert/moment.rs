//! Dates and times as people write them. The year has four digits, and nothing in the text is dropped.

use serde::{Deserialize, Serialize};

use super::auto;
use super::reading::{Cursor, Fields, OffsetStyle, Reading};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// A date, perhaps with a time of day. The two readings differ only for a text such as `03/04/2024`.
#[derive(Clone, Copy)]
pub struct Moment {
    pub day_first: Option<Reading>,
    pub month_first: Option<Reading>,
    pub has_clock: bool,
}

impl Moment {
    pub fn read(text: &[u8]) -> Option<Moment> {
        let (mut cursor, mut fields) = (Cursor::new(text), Fields::EPOCH);
        let mut read = || {
            let may_swap = date(&mut cursor, &mut fields)?;
            let has_clock = !cursor.is_done();
            if has_clock {
                (cursor.eat(b'T') || cursor.eat(b',') | cursor.eat_spaces()).then_some(())?;
                clock(&mut cursor, &mut fields)?;
                fields.offset = if cursor.is_done() { None } else { Some(offset(&mut cursor)?) };
            }
            Some((may_swap, has_clock))
        };
        let Some((may_swap, has_clock)) = read() else {
            // Such as `Wed Jan 31 13:04:05 +0530 2024`, which has no fraction.
            let is_ctime = text.first()?.is_ascii_alphabetic() && !text.contains(&b'.');
            let reading = Some(is_ctime.then(|| auto::timestamp(text).ok())??);
            return Some(Moment { day_first: reading, month_first: reading, has_clock: true });
        };
        let day_first = fields.check().ok();
        let swapped = || Fields { day: fields.month, month: fields.day, ..fields }.check().ok();
        let month_first = if may_swap { swapped() } else { day_first };
        day_first.or(month_first).map(|_| Moment { day_first, month_first, has_clock })
    }

    /// With no order, only a text that has one meaning.
    pub fn in_order(self, order: Option<DateOrder>) -> Option<Reading> {
        match order {
            Some(DateOrder::DayFirst) => self.day_first,
            Some(DateOrder::MonthFirst) => self.month_first,
            None => self.day_first.filter(|_| self.day_first == self.month_first),
        }
    }
}

/// A time of day alone.
pub fn time_of_day(text: &[u8]) -> Option<Reading> {
    let (mut cursor, mut fields) = (Cursor::new(text), Fields::EPOCH);
    clock(&mut cursor, &mut fields).filter(|()| cursor.is_done())?;
    fields.check().ok()
}

/// Returns whether the day and the month could be the other way round.
fn date(cursor: &mut Cursor, fields: &mut Fields) -> Option<bool> {
    if cursor.peek()?.is_ascii_alphabetic() && cursor.weekday().is_some() {
        cursor.eat(b',');
        cursor.expect_spaces()?;
    }
    let gap =
        |cursor: &mut Cursor| [b'-', b'/', b'.', b','].into_iter().any(|sign| cursor.eat(sign)) | cursor.eat_spaces();
    if cursor.peek()?.is_ascii_alphabetic() {
        fields.month = cursor.month()?;
        gap(cursor).then_some(())?;
        fields.day = cursor.digits(1, 2)?;
        gap(cursor).then_some(())?;
        fields.year = cursor.digits(4, 4)?;
        return Some(false);
    }
    let is_year_first = cursor.rest().get(2).is_some_and(u8::is_ascii_digit) && cursor.rest()[1].is_ascii_digit();
    let first = if is_year_first { cursor.digits(4, 4) } else { cursor.digits(1, 2) }?;
    let (sign, mut named) = (cursor.peek()?, *cursor);
    gap(&mut named);
    let is_named = named.peek()?.is_ascii_alphabetic();
    if is_named {
        fields.month = named.month()?;
        gap(&mut named);
        *cursor = named;
    } else {
        fields.month = cursor.expect(Some(sign).filter(|sign| b"-/.".contains(sign))?)?.digits(1, 2)?;
        cursor.expect(sign)?;
    }
    (fields.year, fields.day) =
        if is_year_first { (first, cursor.digits(1, 2)?) } else { (cursor.digits(4, 4)?, first) };
    Some(!is_year_first && !is_named)
}

/// `H:MI[:SS[.FF]] [AM]`, to the nanosecond.
fn clock(cursor: &mut Cursor, fields: &mut Fields) -> Option<()> {
    fields.hour = cursor.digits(1, 2)?;
    fields.minute = cursor.expect(b':')?.digits(2, 2)?;
    if cursor.eat(b':') {
        fields.second = cursor.digits(2, 2)?;
        if cursor.eat(b'.') || cursor.eat(b',') {
            fields.nanos = cursor.fraction(9)?;
        }
    }
    let mut ahead = *cursor;
    // Recent versions of Java, browsers and macOS put a narrow no-break space here.
    let _ = ahead.eat_spaces() || ahead.eat_text("\u{202F}") || ahead.eat_text("\u{A0}");
    if let Some(afternoon) = ahead.meridiem() {
        *cursor = ahead;
        fields.apply_meridiem(afternoon)?;
    }
    Some(())
}

/// The rest of the text.
fn offset(cursor: &mut Cursor) -> Option<i32> {
    cursor.eat_spaces();
    if [b"UTC", b"GMT"].iter().any(|name| cursor.rest().eq_ignore_ascii_case(*name)) {
        return Some(0);
    }
    auto::final_offset(cursor, &[OffsetStyle::Colon, OffsetStyle::Compact, OffsetStyle::Hours])
}
