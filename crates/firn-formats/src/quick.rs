//! Branch-light parsers for one number or timestamp of a usual spelling, eight bytes at a time.
//!
//! Each takes a window that starts with the value and runs on past it. `None` means only "not one of mine": the
//! caller then asks `firn_types::convert`, which is the twin that these must agree with.

use chrono_tz::Tz;
use firn_types::{Extent, SqlType, Timestamp, Zone};

use crate::lanes::MISSED;

/// How many bytes from a value's start a parser may read.
pub const WINDOW: usize = 40;
pub type Window = [u8; WINDOW];

pub const ZEROS: u64 = 0x3030_3030_3030_3030;
pub const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

static POWERS_OF_TEN: [u64; 20] = {
    let mut powers = [1; 20];
    let mut exponent = 1;
    while exponent < 20 {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

#[inline(always)]
fn word(window: &Window, at: usize) -> u64 {
    // The mask spares a bounds check; no caller reads from beyond it.
    window[at & 31..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

/// The high bit of each byte that is not 0 to 9. Past the first such byte, others may be marked falsely.
#[inline(always)]
pub fn non_digits(digits: u64) -> u64 {
    (digits.wrapping_add(0x7676_7676_7676_7676) | digits) & HIGH_BITS
}

/// Eight digit values, the most significant in the lowest byte.
#[inline(always)]
fn combine(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let quads = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    quads.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// 1 to 8 characters as digit values, with zeros in front.
#[inline(always)]
fn right_aligned(window: &Window, at: usize, length: usize) -> u64 {
    (word(window, at) ^ ZEROS).wrapping_shl((8 - length as u32).wrapping_mul(8))
}

#[inline(always)]
fn checked(digits: u64) -> Option<u64> {
    (non_digits(digits) == 0).then(|| combine(digits))
}

/// 1 to 18 digits.
#[inline(always)]
fn unsigned(window: &Window, at: usize, length: usize) -> Option<u64> {
    let eight = |from_end| checked(word(window, at + length - from_end) ^ ZEROS);
    match length {
        1..=8 => checked(right_aligned(window, at, length)),
        9..=16 => Some(checked(right_aligned(window, at, length - 8))? * 100_000_000 + eight(8)?),
        17..=18 => Some(
            (checked(right_aligned(window, at, length - 16))? * 100_000_000 + eight(16)?) * 100_000_000 + eight(8)?,
        ),
        _ => None,
    }
}

/// The length of a leading minus sign, which is also its effect on [`signed`].
#[inline(always)]
fn sign(window: &Window) -> usize {
    usize::from(window[0] == b'-')
}

#[inline(always)]
fn signed(magnitude: u64, sign: usize) -> i64 {
    std::hint::select_unpredictable(sign == 1, (magnitude as i64).wrapping_neg(), magnitude as i64)
}

#[inline(always)]
pub fn integer(window: &Window, length: usize) -> Option<i64> {
    let sign = sign(window);
    Some(signed(unsigned(window, sign, length.wrapping_sub(sign))?, sign))
}

/// Up to 18 digits with at most one point among them: their value without the point, and how many follow it.
#[inline(always)]
fn digits_and_scale(window: &Window, at: usize, length: usize) -> Option<(u64, usize)> {
    const POINT: u64 = (b'.' ^ b'0') as u64;
    if (1..=8).contains(&length) {
        let digits = right_aligned(window, at, length);
        let marks = non_digits(digits);
        if marks == 0 {
            return Some((combine(digits), 0));
        }
        let point = marks.trailing_zeros() & 56;
        let before = (1 << point) - 1;
        let closed_up = (digits & before) << 8 | digits & (!before << 8);
        let is_point = (digits >> point) & 0xFF == POINT && length > 1;
        return Some((checked(closed_up).filter(|_| is_point)?, 7 - point as usize / 8));
    }
    if !(9..=18).contains(&length) {
        return None;
    }
    let marks =
        u128::from(non_digits(word(window, at) ^ ZEROS)) | u128::from(non_digits(word(window, at + 8) ^ ZEROS)) << 64;
    let whole = marks.trailing_zeros() as usize / 8;
    if whole >= length || window[at + whole] != b'.' {
        return Some((unsigned(window, at, length)?, 0));
    }
    let scale = length - whole - 1;
    Some((unsigned(window, at, whole)? * POWERS_OF_TEN[scale] + unsigned(window, at + whole + 1, scale)?, scale))
}

/// Up to 18 characters after the sign: their value without the point, and how many digits follow it.
#[inline(always)]
pub fn decimal(window: &Window, length: usize) -> Option<(i64, usize)> {
    let sign = sign(window);
    digits_and_scale(window, sign, length.wrapping_sub(sign)).map(|(digits, scale)| (signed(digits, sign), scale))
}

/// A NUMBER that needs no rounding and has at most 18 digits once scaled.
#[inline(always)]
pub fn number(window: &Window, length: usize, precision: u8, scale: u8) -> Option<i64> {
    let sign = sign(window);
    let (digits, given_scale) = digits_and_scale(window, sign, length.wrapping_sub(sign))?;
    let scaled = digits.checked_mul(*POWERS_OF_TEN.get(usize::from(scale).wrapping_sub(given_scale))?)?;
    (scaled < POWERS_OF_TEN[usize::from(precision.min(18))]).then(|| signed(scaled, sign))
}

/// A whole NUMBER of 19 to 38 digits.
#[inline(always)]
pub fn long_number(window: &Window, length: usize, precision: u8) -> Option<i128> {
    let sign = sign(window);
    let digits = length.wrapping_sub(sign);
    if !(19..=usize::from(precision)).contains(&digits) {
        return None;
    }
    let head = (digits - 1) % 8 + 1;
    let mut magnitude = i128::from(checked(right_aligned(window, sign, head))?);
    for at in (sign + head..length).step_by(8) {
        magnitude = magnitude * 100_000_000 + i128::from(checked(word(window, at) ^ ZEROS)?);
    }
    Some(if sign == 1 { -magnitude } else { magnitude })
}

/// A float whose digits and power of ten are both exact, so that one division rounds it correctly.
#[inline(always)]
pub fn float(window: &Window, length: usize) -> Option<f64> {
    let sign = sign(window);
    let (digits, scale) = digits_and_scale(window, sign, length.wrapping_sub(sign))?;
    let magnitude = digits as i64 as f64 / POWERS_OF_TEN[scale] as i64 as f64;
    (digits < 1 << 53).then(|| f64::from_bits(magnitude.to_bits() | (sign as u64) << 63))
}

/// Reads `YYYY-MM-` and `DD`: whether they are a date, and its days since 1970. February 29 is left to the twin.
#[inline(always)]
pub fn civil_days(head: u64, day: u64) -> (bool, i64) {
    let head = head ^ u64::from_le_bytes(*b"0000-00-");
    let digits = head & 0xFFFF_FFFF | (head >> 8) & 0xFFFF_0000_0000 | (day ^ ZEROS) << 48;
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8);
    let (year, month, day) = ((pairs & 0xFF) * 100 + (pairs >> 16 & 0xFF), pairs >> 32 & 0xFF, pairs >> 48 & 0xFF);
    let month_length = if month == 2 { 28 } else { 30 + ((month + (month >> 3)) & 1) };
    let is_date = (non_digits(digits) | head & 0xFF00_00FF_0000_0000 == 0)
        & (year > 0)
        & (month.wrapping_sub(1) < 12)
        & (day.wrapping_sub(1) < month_length);
    // Years start in March, so that the leap day comes last. The products divide by 100 and spread out the months.
    let (year, month) = if month < 3 { (year.wrapping_sub(1) & 0xFFFF, month + 12) } else { (year, month) };
    let centuries = (year * 5243) >> 19;
    let days = year * 365 + year / 4 - centuries + centuries / 4 + ((month * 979 - 2919) >> 5) + day;
    (is_date, days as i64 - 719_469)
}

/// Reads `YYYY-MM-DD HH:MI:SS`, also with a `T`, a fraction that needs no cutting, and `Z` or `+HH:MI`.
#[derive(Clone, Copy)]
pub struct Times {
    zone: Zone,
    precision: usize,
    /// Whether it takes a text without an offset, and one with.
    takes: [bool; 2],
}

impl Times {
    /// `is_exact` has it take an offset just where the column has a zone.
    pub fn new(sql_type: SqlType, session: Tz, is_exact: bool) -> Option<Times> {
        let SqlType::Timestamp { zone, precision } = sql_type else { return None };
        let takes = if zone == Zone::Ntz { [true, !is_exact] } else { [!is_exact && session == Tz::UTC, true] };
        Some(Times { zone, precision: precision.into(), takes })
    }

    /// Packs the values of the rows that are marked [`MISSED`], and clears the marks of those that it reads.
    #[inline(never)]
    pub fn parse_all(self, bytes: &[u8], extents: &[Extent], marks: &mut [i64], values: &mut [i128]) {
        for ((mark, value), extent) in
            marks.iter_mut().zip(values).zip(extents).filter(|((mark, _), _)| **mark == MISSED)
        {
            let window = bytes[extent.start as usize..].first_chunk();
            if let Some(time) = window.and_then(|window| self.parse(window, extent.len as usize)) {
                (*mark, *value) = (0, time.pack());
            }
        }
    }

    #[inline(always)]
    fn parse(self, window: &Window, length: usize) -> Option<Timestamp> {
        if !(19..=35).contains(&length) || (window[10] != b' ' && window[10] != b'T') {
            return None;
        }
        let (end, offset) = match window[length - 1] {
            b'Z' => (length - 1, Some(0)),
            _ if length >= 25 && window[length - 3] == b':' => {
                (length - 6, Some(offset(window[length - 6..].first_chunk()?)?))
            }
            _ => (length, None),
        };
        let clock = word(window, 11) ^ u64::from_le_bytes(*b"00:00:00");
        let [hour, _, _, minute, _, _, second, _] = (clock.wrapping_mul(10).wrapping_add(clock >> 8)).to_le_bytes();
        let is_clock =
            non_digits(clock) | clock & 0x0000_FF00_00FF_0000 == 0 && hour < 24 && minute < 60 && second < 60;
        let (is_date, days) = civil_days(word(window, 0), word(window, 8));
        if !is_date || !is_clock || !self.takes[usize::from(offset.is_some())] {
            return None;
        }
        let seconds = days * 86_400 + i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
        let time = match end.wrapping_sub(20) {
            usize::MAX => Timestamp::new(seconds, 0),
            digits if window[19] != b'.' || digits > self.precision => return None,
            digits @ 1..=6 => {
                let micros = checked(right_aligned(window, 20, digits))? * POWERS_OF_TEN[6 - digits];
                Timestamp::of_micros(seconds * 1_000_000 + micros as i64)
            }
            digits => Timestamp::new(seconds, (unsigned(window, 20, digits)? * POWERS_OF_TEN[9 - digits]) as u32),
        };
        match (self.zone, offset.unwrap_or(0)) {
            (Zone::Ntz, _) | (Zone::Ltz, 0) => Some(time),
            (zone, offset) => time.at_clock(offset).with_offset((zone == Zone::Tz).then_some(offset)).in_range(),
        }
    }
}

/// `+HH:MI`, in seconds.
#[inline(always)]
fn offset(&[sign, h1, h2, _, m1, m2]: &[u8; 6]) -> Option<i32> {
    let pair = |tens: u8, ones: u8| {
        (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| i32::from(tens - b'0') * 10 + i32::from(ones - b'0'))
    };
    let seconds = pair(h1, h2).filter(|hours| *hours < 24)? * 3600 + pair(m1, m2).filter(|minutes| *minutes < 60)? * 60;
    [(b'+', seconds), (b'-', -seconds)].into_iter().find(|(own, _)| *own == sign).map(|(_, offset)| offset)
}

#[cfg(test)]
pub mod tests {
    use fastrand::Rng;
    use firn_types::convert::{self, Spelling, TextFormats};

    use super::*;

    /// A well-formed value, half of the time with one byte changed, followed by bytes that are not its own.
    pub fn sample(rng: &mut Rng) -> (Window, usize) {
        let digits = |rng: &mut Rng, most| (0..rng.usize(..=most)).map(|_| rng.digit(10)).collect::<String>();
        let date = format!("{:04}-{:02}-{:02}", rng.u32(..10_000), rng.u32(..14), rng.u32(..33));
        let clock = format!("{date}T{:02}:{:02}:{:02}", rng.u32(..25), rng.u32(..61), rng.u32(..61));
        let offset = format!("{}{:02}:{:02}", rng.choice(["+", "-"]).unwrap(), rng.u32(..25), rng.u32(..61));
        let (sign, zone) = (rng.choice(["", "-"]).unwrap(), rng.choice(["", "Z", &offset]).unwrap());
        let mut text = match rng.u8(..6) {
            0 => {
                let most = rng.choice([20, 39]).unwrap();
                format!("{sign}{}", digits(rng, most))
            }
            1 => format!("{sign}{}.{}", digits(rng, 5), digits(rng, 4)),
            2 => format!("{sign}{}.{}", digits(rng, 18), digits(rng, 17)),
            3 => date,
            4 => format!("{clock}{zone}"),
            _ => format!("{clock}.{}{zone}", digits(rng, 10)),
        }
        .into_bytes();
        let mut noise = || rng.choice(*b"0919.-/: +eZT\xBA\xFF\0").unwrap();
        let (length, changed) = (text.len(), noise());
        text.resize_with(WINDOW, noise);
        text[rng.usize(..=2 * length) % WINDOW] = changed;
        (*text.first_chunk().unwrap(), length)
    }

    #[test]
    fn every_day_but_february_29_has_its_number() {
        let formats = TextFormats::default();
        for (year, month, day) in
            (0..10_000).flat_map(|y| (0..14).flat_map(move |m| [0, 1, 28, 30, 31, 32].map(|d| (y, m, d))))
        {
            let text = format!("{year:04}-{month:02}-{day:02}{:WINDOW$}", "");
            let window = text.as_bytes().first_chunk().unwrap();
            let (is_date, days) = civil_days(word(window, 0), word(window, 8));
            assert_eq!(is_date.then_some(days), formats.date(&window[..10]).ok().map(i64::from), "{text}");
        }
    }

    #[test]
    fn whatever_a_quick_parser_takes_the_full_conversion_reads_the_same() {
        let (mut rng, mut taken, mut long_numbers, mut times) = (Rng::with_seed(7), [0; 3], 0, 0);
        for _ in 0..300_000 {
            let (window, length) = sample(&mut rng);
            let (text, precision, digits) = (&window[..length], rng.u8(1..=38), rng.u8(..=9));
            let scale = rng.u8(..=precision.min(20));
            if let Some(quick) = long_number(&window, length, precision) {
                assert_eq!(Ok(quick), convert::number(text, precision, 0), "{}", text.escape_ascii());
                long_numbers += 1;
            }
            let (zone, is_exact) = (rng.choice([Zone::Ntz, Zone::Ltz, Zone::Tz]).unwrap(), rng.bool());
            let formats = TextFormats { zone: rng.choice([Tz::UTC, Tz::Asia__Tokyo]).unwrap(), ..Default::default() };
            let sql_type = SqlType::Timestamp { zone, precision: digits };
            if let Some(quick) = Times::new(sql_type, formats.zone, is_exact).unwrap().parse(&window, length) {
                let full = match is_exact {
                    true => Spelling::default().read(text, sql_type, &formats, &mut Vec::new()),
                    false => formats.timestamp(text, zone, digits).map(Into::into),
                };
                assert_eq!(Ok(quick.into()), full, "{} as {sql_type}", text.escape_ascii());
                times += 1;
            }
            let answers = [
                (integer(&window, length), convert::integer(text).ok()),
                (
                    number(&window, length, precision, scale),
                    convert::number(text, precision, scale).ok().map(|n| n as i64),
                ),
                (
                    float(&window, length).map(|f| f.to_bits() as i64),
                    convert::float(text).ok().map(|f| f.to_bits() as i64),
                ),
            ];
            for (parser, (quick, full)) in answers.into_iter().enumerate() {
                assert!(
                    quick.is_none() || quick == full,
                    "parser {parser}, {}: {quick:?}, {full:?}",
                    text.escape_ascii()
                );
                taken[parser] += usize::from(quick.is_some());
            }
        }
        assert!(taken.iter().all(|&count| count > 10_000) && long_numbers > 1000, "{taken:?}, {long_numbers}");
        assert!(times > 10_000, "{times}");
    }
}
