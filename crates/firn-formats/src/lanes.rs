//! One column's fields in a run of rows, laid out so that plain loops over them compile to SIMD.
//!
//! Each field's first eight bytes are gathered into a word. The parsers then work on words alone, with no branch and
//! no table. They take the commonest spellings, and give [`MISSED`] for the rest, which `quick` or
//! `firn_types::convert` then reads.

use fearless_simd::{Level, dispatch};
use firn_types::Extent;

use crate::quick::{HIGH_BITS, ZEROS, civil_days, non_digits};

/// No parser here gives this as a value, nor the next few numbers.
pub const MISSED: i64 = i64::MIN;

/// Picks out the fields that are as long as some text, and have the same first eight bytes.
#[derive(Clone, Copy)]
pub struct Marker {
    length: u64,
    head: u64,
    mask: u64,
    mark: i64,
}

impl Marker {
    pub fn new(text: &[u8], mark: i64) -> Marker {
        let head = u64::from_le_bytes(std::array::from_fn(|at| text.get(at).copied().unwrap_or(0)));
        Marker { length: text.len() as u64, head, mask: !u64::MAX.unbounded_shl(8 * text.len().min(8) as u32), mark }
    }
}

pub struct Lanes {
    level: Level,
    pub extents: Vec<Extent>,
    /// Each field's first eight bytes, including any that belong to what follows it.
    heads: Vec<u64>,
    tails: Vec<u64>,
}

#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    bytes
        .get(at..at + 8)
        .and_then(|word| word.first_chunk())
        .map_or_else(past_the_end, |word| u64::from_le_bytes(*word))
}

/// Only the tail of a field that its record lacks is there.
#[cold]
fn past_the_end() -> u64 {
    0
}

/// Eight digit values, the most significant in the lowest byte. It needs only 32-bit products.
#[inline(always)]
fn combine(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10).wrapping_add(digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let quad = |pairs: u64| (((pairs & 0xFFFF_FFFF) * (100 << 16 | 1)) >> 16) & 0xFFFF;
    quad(pairs) * 10_000 + quad(pairs >> 32)
}

/// The head as digit values with a leading minus sign read as a zero, and 1 if there was such a sign.
#[inline(always)]
fn digits_and_sign(head: u64) -> (u64, u64) {
    let sign = u64::from(head & 0xFF == u64::from(b'-'));
    (head.wrapping_add(sign * u64::from(b'0' - b'-')) ^ ZEROS, sign)
}

/// Moves the first `length` bytes, 1 to 8, to the top.
#[inline(always)]
fn right_aligned(word: u64, length: u64) -> u64 {
    word << (length.wrapping_mul(8).wrapping_neg() & 63)
}

#[inline(always)]
fn signed_or_missed(is_sound: bool, magnitude: u64, sign: u64) -> i64 {
    if is_sound { (magnitude ^ sign.wrapping_neg()).wrapping_add(sign) as i64 } else { MISSED }
}

impl Lanes {
    pub fn new(level: Level) -> Lanes {
        Lanes { level, extents: Vec::new(), heads: Vec::new(), tails: Vec::new() }
    }

    /// Row `n`'s field runs from `gap` past `bounds[n * stride]` to the bound after that one.
    #[inline(never)]
    pub fn locate(&mut self, bytes: &[u8], bounds: &[u32], stride: usize, gap: u32, rows: usize) {
        self.extents.resize(rows, Extent::default());
        self.heads.resize(rows, 0);
        let mut at: u32 = 0;
        for (extent, head) in self.extents.iter_mut().zip(&mut self.heads) {
            let (end, start) = (bounds[at as usize + 1], bounds[at as usize].wrapping_add(gap));
            *extent = Extent { start, len: end.wrapping_sub(start) };
            *head = word_at(bytes, start as usize);
            at += stride as u32;
        }
    }

    /// For extents that were set directly.
    #[inline(never)]
    pub fn gather_heads(&mut self, bytes: &[u8]) {
        self.heads.resize(self.extents.len(), 0);
        for (head, extent) in self.heads.iter_mut().zip(&self.extents) {
            *head = word_at(bytes, extent.start as usize);
        }
    }

    /// Takes the first and last byte off each field that starts with `quote`. An empty field keeps its quotes, which
    /// tell it from NULL. Returns whether there were any quotes.
    pub fn unquote(&mut self, bytes: &[u8], quote: u8) -> bool {
        let has_quotes = dispatch!(self.level, _ => any_starts_with(&self.heads, quote));
        if has_quotes {
            for (extent, head) in self.extents.iter_mut().zip(&mut self.heads) {
                let is_enclosed = u32::from((*head as u8 == quote) & (extent.len.cast_signed() > 2));
                *extent = Extent { start: extent.start + is_enclosed, len: extent.len - 2 * is_enclosed };
                *head = word_at(bytes, extent.start as usize);
            }
        }
        has_quotes
    }

    /// Gives each row whose field is like a marker that marker's mark. Returns the least value.
    pub fn mark(&self, markers: &[Marker], values: &mut [i64]) -> i64 {
        dispatch!(self.level, _ => mark(&self.extents, &self.heads, markers, values))
    }

    /// Gives `mark` to each field that starts like `007` or `-07`.
    pub fn mark_padded(&self, mark: i64, values: &mut [i64]) {
        dispatch!(self.level, _ => mark_padded(&self.extents, &self.heads, mark, values));
    }

    /// Gives 0 to each field of up to `length` bytes.
    pub fn fitting(&self, length: u32, values: &mut [i64]) {
        dispatch!(self.level, _ => fitting(&self.extents, length, values));
    }

    /// Up to 16 characters.
    pub fn integers(&mut self, bytes: &[u8], values: &mut [i64]) {
        if dispatch!(self.level, _ => longest(&self.extents)) <= 8 {
            dispatch!(self.level, _ => short_integers(&self.extents, &self.heads, values));
        } else {
            self.gather_tails(bytes);
            dispatch!(self.level, _ => long_integers(&self.extents, &self.heads, &self.tails, values));
        }
    }

    /// Up to 8 characters that need no rounding, for a scale of up to 9.
    pub fn numbers(&self, precision: u8, scale: u8, values: &mut [i64]) {
        let limit = if scale <= 9 { 10u64.pow(precision.min(18).into()) } else { 0 };
        dispatch!(self.level, _ => numbers(&self.extents, &self.heads, scale.into(), limit, values));
    }

    /// `YYYY-MM-DD`.
    pub fn dates(&mut self, bytes: &[u8], values: &mut [i64]) {
        self.gather_tails(bytes);
        dispatch!(self.level, _ => dates(&self.extents, &self.heads, &self.tails, values));
    }

    /// Each field's last eight bytes; for a shorter field, its head again.
    #[inline(never)]
    fn gather_tails(&mut self, bytes: &[u8]) {
        self.tails.resize(self.extents.len(), 0);
        for (tail, extent) in self.tails.iter_mut().zip(&self.extents) {
            *tail = word_at(bytes, extent.start as usize + extent.len.saturating_sub(8) as usize);
        }
    }
}

// The loops are functions of their own: in a closure, the compiler cannot tell that stores leave its inputs alone.

#[inline(always)]
fn any_starts_with(heads: &[u64], byte: u8) -> bool {
    let mut count = 0;
    for head in heads {
        count += u64::from(head & 0xFF == u64::from(byte));
    }
    count > 0
}

#[inline(always)]
fn longest(extents: &[Extent]) -> i32 {
    let mut longest = 0;
    for extent in extents {
        longest = longest.max(extent.len.cast_signed());
    }
    longest
}

#[inline(always)]
fn mark(extents: &[Extent], heads: &[u64], markers: &[Marker], values: &mut [i64]) -> i64 {
    for &Marker { length, head: start, mask, mark } in markers {
        for ((value, extent), head) in values.iter_mut().zip(extents).zip(heads) {
            let is_like = (u64::from(extent.len) ^ length) | (head & mask ^ start) == 0;
            *value ^= (*value ^ mark) & -i64::from(is_like);
        }
    }
    let mut least = i64::MAX;
    for &mut value in values {
        least = least.min(value);
    }
    least
}

#[inline(always)]
fn mark_padded(extents: &[Extent], heads: &[u64], mark: i64, values: &mut [i64]) {
    for ((value, extent), &head) in values.iter_mut().zip(extents).zip(heads) {
        let is_signed = head & 0xFF == u64::from(b'-');
        let digits = if is_signed { head >> 8 } else { head };
        let is_padded = (digits & 0xF0FF == 0x3030) & (u64::from(extent.len) > 1 + u64::from(is_signed));
        let is_negative_zero = is_signed & ((*value == 0) | (head == u64::from_le_bytes(*b"-0.00000")));
        *value ^= (*value ^ mark) & -i64::from(is_padded | is_negative_zero);
    }
}

#[inline(always)]
fn fitting(extents: &[Extent], length: u32, values: &mut [i64]) {
    for (value, extent) in values.iter_mut().zip(extents) {
        *value = if extent.len <= length { 0 } else { MISSED };
    }
}

#[inline(always)]
fn short_integers(extents: &[Extent], heads: &[u64], values: &mut [i64]) {
    for ((value, extent), &head) in values.iter_mut().zip(extents).zip(heads) {
        let (length, (digits, sign)) = (u64::from(extent.len), digits_and_sign(head));
        let digits = right_aligned(digits, length);
        let is_sound = (non_digits(digits) == 0) & (length > sign) & (length <= 8);
        *value = signed_or_missed(is_sound, combine(digits), sign);
    }
}

#[inline(always)]
fn long_integers(extents: &[Extent], heads: &[u64], tails: &[u64], values: &mut [i64]) {
    for (((value, extent), &head), &tail) in values.iter_mut().zip(extents).zip(heads).zip(tails) {
        let (length, (digits, sign)) = (u64::from(extent.len), digits_and_sign(head));
        let digits = right_aligned(digits, length);
        let (high, low) = if length > 8 { (digits, tail ^ ZEROS) } else { (0, digits) };
        let is_sound = (non_digits(high) | non_digits(low) == 0) & (length > sign) & (length <= 16);
        *value = signed_or_missed(is_sound, combine(high) * 100_000_000 + combine(low), sign);
    }
}

#[inline(always)]
fn numbers(extents: &[Extent], heads: &[u64], scale: u64, limit: u64, values: &mut [i64]) {
    const POINT: u64 = (b'.' ^ b'0') as u64;
    for ((value, extent), &head) in values.iter_mut().zip(extents).zip(heads) {
        let (length, (digits, sign)) = (u64::from(extent.len), digits_and_sign(head));
        let digits = right_aligned(digits, length);
        let marks = non_digits(digits);
        // The lowest bit of the first byte that is no digit, which has to be the point.
        let point = (marks & marks.wrapping_neg()) >> 7;
        let (before, after) = (point.wrapping_sub(1), (point << 8).wrapping_neg());
        let is_point = digits & !(before | after) == point.wrapping_mul(POINT);
        let closed_up = if marks == 0 { digits } else { (digits & before) << 8 | digits & after };

        let counts = (after & HIGH_BITS) >> 7;
        let counts = counts + (counts >> 32);
        let counts = counts + (counts >> 16);
        let zeros = scale.wrapping_sub((counts + (counts >> 8)) & 0xFF);
        let factor = |bit: u64, factor: u64| if zeros & bit == 0 { 1 } else { factor };
        let power = factor(1, 10) * factor(2, 100) * if zeros & 8 == 0 { factor(4, 10_000) } else { 100_000_000 };
        let scaled = combine(closed_up) * (power & 0xFFFF_FFFF);

        let has_digit = length > sign + u64::from(marks != 0);
        let is_sound = is_point & (non_digits(closed_up) == 0) & has_digit & (length <= 8);
        *value = signed_or_missed(is_sound & (zeros <= 9) & (scaled < limit), scaled, sign);
    }
}

#[inline(always)]
fn dates(extents: &[Extent], heads: &[u64], tails: &[u64], values: &mut [i64]) {
    for (((value, extent), &head), &tail) in values.iter_mut().zip(extents).zip(heads).zip(tails) {
        let (is_date, days) = civil_days(head, tail >> 48);
        *value = if is_date & (extent.len == 10) { days } else { MISSED };
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use firn_types::convert::{self, TextFormats};

    use super::*;
    use crate::quick::WINDOW;
    use crate::quick::tests::sample;

    #[test]
    fn whatever_a_lane_parser_takes_the_full_conversion_reads_the_same() {
        let (mut rng, formats, mut taken) = (Rng::with_seed(3), TextFormats::default(), [0; 3]);
        for round in 0..3000 {
            let longest = rng.choice([8, WINDOW]).unwrap();
            let samples: Vec<_> = (0..100).map(|_| sample(&mut rng)).filter(|&(_, length)| length <= longest).collect();
            let bytes: Vec<u8> = samples.iter().flat_map(|(window, _)| *window).collect();
            let starts = (0..).step_by(WINDOW).zip(&samples);
            let bounds: Vec<u32> = starts.flat_map(|(start, &(_, length))| [start, start + length as u32]).collect();
            let mut lanes = Lanes::new(if round % 2 == 0 { Level::new() } else { Level::baseline() });
            lanes.locate(&bytes, &bounds, 2, 0, samples.len());

            let precision = rng.u8(1..=38);
            let scale = rng.u8(..=precision.min(11));
            let mut values = [(); 3].map(|()| vec![0; samples.len()]);
            lanes.integers(&bytes, &mut values[0]);
            lanes.numbers(precision, scale, &mut values[1]);
            lanes.dates(&bytes, &mut values[2]);
            for (row, (window, length)) in samples.iter().enumerate() {
                let text = &window[..*length];
                let full = [
                    convert::integer(text).ok().map(i128::from),
                    convert::number(text, precision, scale).ok(),
                    formats.date(text).ok().map(i128::from),
                ];
                for (parser, full) in full.into_iter().enumerate().filter(|&(parser, _)| values[parser][row] != MISSED)
                {
                    assert_eq!(Some(values[parser][row].into()), full, "parser {parser}, {}", text.escape_ascii());
                    taken[parser] += 1;
                }
            }
        }
        assert!(taken.iter().all(|&count| count > 10_000), "{taken:?}");
    }
}
