//! The pieces of a date or time: a [`Cursor`] finds them, [`Fields`] collects them, and a [`Reading`] is their sum.

use chrono::NaiveDate;

use super::Reject;
use super::calendar::{self, MONTHS, SECONDS_PER_DAY, WEEKDAYS};

/// A valid date and time as the text gave it, before any zone is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Reading {
    /// From 1970-01-01 00:00:00 on the same clock.
    pub seconds: i64,
    pub nanos: u32,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

/// Numbers as they were written, not yet checked.
pub struct Fields {
    pub year: u32,
    pub month: u32,
    pub day: u32,
    pub hour: u32,
    pub minute: u32,
    pub second: u32,
    pub nanos: u32,
    pub offset: Option<i32>,
}

impl Fields {
    /// What a text that leaves a field out means.
    pub const EPOCH: Fields =
        Fields { year: 1970, month: 1, day: 1, hour: 0, minute: 0, second: 0, nanos: 0, offset: None };

    /// Moves the hour from the 12-hour clock to the 24-hour one.
    pub fn apply_meridiem(&mut self, afternoon: bool) -> Option<()> {
        (1..=12).contains(&self.hour).then(|| self.hour = self.hour % 12 + if afternoon { 12 } else { 0 })
    }

    pub fn check(&self) -> Result<Reading, Reject> {
        let date = NaiveDate::from_ymd_opt(self.year.cast_signed(), self.month, self.day)
            .filter(|_| self.hour < 24 && self.minute < 60 && self.second < 60)
            .ok_or(Reject::Unrecognized)?;
        let clock = self.hour * 3600 + self.minute * 60 + self.second;
        let seconds = calendar::in_range(i64::from(date.to_epoch_days()) * SECONDS_PER_DAY + i64::from(clock))?;
        Ok(Reading { seconds, nanos: self.nanos, offset: self.offset })
    }
}

/// How an offset from UTC gives its minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetStyle {
    /// `+05`
    Hours,
    /// `+0530`
    Compact,
    /// `+05:30`
    Colon,
}

/// A place in a text. A method that gives `None` may have moved it: copy the cursor to try alternatives.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    /// Starts after leading white space, and ends before trailing white space.
    pub fn new(text: &'a [u8]) -> Cursor<'a> {
        Cursor { text: text.trim_ascii(), at: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    pub fn peek(&self) -> Option<u8> {
        self.text.get(self.at).copied()
    }

    pub fn previous(&self) -> Option<u8> {
        self.text[..self.at].last().copied()
    }

    pub fn is_done(&self) -> bool {
        self.at == self.text.len()
    }

    /// Takes `byte`, in either case, if it comes next.
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek().is_some_and(|next| next.eq_ignore_ascii_case(&byte));
        self.at += usize::from(found);
        found
    }

    pub fn eat_text(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text.as_bytes());
        self.at += if found { text.len() } else { 0 };
        found
    }

    pub fn expect(&mut self, byte: u8) -> Option<&mut Self> {
        self.eat(byte).then_some(self)
    }

    /// Takes any white space, and tells whether there was some.
    pub fn eat_spaces(&mut self) -> bool {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        self.at += count;
        count > 0
    }

    pub fn expect_spaces(&mut self) -> Option<&mut Self> {
        self.eat_spaces().then_some(self)
    }

    /// A number of `fewest` to `most` digits, taking as many as it may. `most` is at most 9.
    #[inline]
    pub fn digits(&mut self, fewest: usize, most: usize) -> Option<u32> {
        let (start, mut value) = (self.at, 0);
        while self.at - start < most
            && let Some(digit @ b'0'..=b'9') = self.peek()
        {
            value = value * 10 + u32::from(digit - b'0');
            self.at += 1;
        }
        (self.at - start >= fewest).then_some(value)
    }

    /// Up to `most` digits after a decimal point, as nanoseconds.
    pub fn fraction(&mut self, most: usize) -> Option<u32> {
        let start = self.at;
        let value = self.digits(most.min(1), most)?;
        Some(value * 10_u32.pow(9 - (self.at - start) as u32))
    }

    /// A month's short or full name, as its number.
    pub fn month(&mut self) -> Option<u32> {
        self.name(&MONTHS).map(|index| index as u32 + 1)
    }

    pub fn weekday(&mut self) -> Option<&mut Self> {
        self.name(&WEEKDAYS).map(|_| self)
    }

    fn name(&mut self, names: &[&str]) -> Option<usize> {
        let rest = self.rest();
        let short = rest.first_chunk::<3>()?;
        let index = names.iter().position(|name| short.eq_ignore_ascii_case(&name.as_bytes()[..3]))?;
        let full = names[index].as_bytes();
        let is_full = rest.get(..full.len()).is_some_and(|word| word.eq_ignore_ascii_case(full));
        self.at += if is_full { full.len() } else { 3 };
        Some(index)
    }

    /// `A` or `P`, as whether it is the afternoon.
    pub fn meridiem_letter(&mut self) -> Option<bool> {
        if self.eat(b'A') { Some(false) } else { self.expect(b'P').map(|_| true) }
    }

    /// `AM` or `PM`, as whether it is the afternoon.
    pub fn meridiem(&mut self) -> Option<bool> {
        self.meridiem_letter().filter(|_| self.eat(b'M'))
    }

    /// `Z` or an offset, in seconds east of UTC. Right after a digit it needs its sign.
    pub fn offset(&mut self, style: OffsetStyle) -> Option<i32> {
        if self.eat(b'Z') {
            return Some(0);
        }
        let negative = self.eat(b'-');
        if !negative && !self.eat(b'+') && self.previous().is_some_and(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let hours = self.digits(1, 2)?;
        let minutes = match style {
            OffsetStyle::Hours => 0,
            OffsetStyle::Compact => self.digits(2, 2)?,
            OffsetStyle::Colon => self.expect(b':')?.digits(2, 2)?,
        };
        // A local mean time has seconds too.
        let has_seconds = matches!((style, self.rest()), (OffsetStyle::Colon, [b':', b'0'..=b'5', b'0'..=b'9', ..]));
        let seconds = if has_seconds { self.expect(b':')?.digits(2, 2)? } else { 0 };
        let seconds = (hours * 3600 + minutes * 60 + seconds).cast_signed();
        (hours < 24 && minutes < 60).then_some(if negative { -seconds } else { seconds })
    }
}
