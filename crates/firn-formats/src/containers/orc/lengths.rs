//! Adds up a stream of lengths. The library allocates whatever they claim, and does not share its decoder.
//!
//! The two run-length encodings are in <https://orc.apache.org/specification/ORCv1/>.

use std::io::{self, BufRead, Read};

use crate::containers::source::{byte, varint, zigzag};

/// Exact, except that a patched run may make `longest` somewhat too large.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Lengths {
    pub count: u64,
    pub total: u64,
    pub longest: u64,
}

impl Lengths {
    pub fn read(mut stream: impl BufRead, is_version_2: bool) -> io::Result<Lengths> {
        let mut lengths = Lengths::default();
        while !stream.fill_buf()?.is_empty() {
            let header = byte(&mut stream)?;
            if is_version_2 { lengths.run_2(header, &mut stream) } else { lengths.run_1(header, &mut stream) }?;
        }
        Ok(lengths)
    }

    fn add(&mut self, length: u64) {
        self.count += 1;
        self.total = self.total.saturating_add(length);
        self.longest = self.longest.max(length);
    }

    fn series(&mut self, first: u64, step: i64, count: u64) {
        (0..count).for_each(|index| self.add(first.wrapping_add(index.wrapping_mul(step.cast_unsigned()))));
    }

    fn run_1(&mut self, header: u8, stream: &mut impl Read) -> io::Result<()> {
        if header >= 0x80 {
            return (header..=0xFF).try_for_each(|_| varint(stream).map(|length| self.add(length)));
        }
        let step = byte(stream)?.cast_signed();
        self.series(varint(stream)?, step.into(), u64::from(header) + 3);
        Ok(())
    }

    fn run_2(&mut self, header: u8, stream: &mut impl Read) -> io::Result<()> {
        if header >> 6 == 0 {
            let repeats = u64::from(header & 7) + 3;
            return unpack(stream, 1, 8 * (u32::from(header >> 3) + 1), |length| self.series(length, 0, repeats));
        }
        let (code, count) = (header >> 1 & 31, (u64::from(header & 1) << 8 | u64::from(byte(stream)?)) + 1);
        match header >> 6 {
            1 => unpack(stream, count, width(code), |length| self.add(length)),
            2 => self.patched(stream, count, width(code)),
            _ => {
                let (first, step) = (varint(stream)?, zigzag(stream)?);
                self.series(first, step, if code == 0 { count } else { 2 });
                let mut length = first.wrapping_add_signed(step);
                unpack(stream, if code == 0 { 0 } else { count.saturating_sub(2) }, width(code), |change| {
                    length = if step < 0 { length.wrapping_sub(change) } else { length.wrapping_add(change) };
                    self.add(length);
                })
            }
        }
    }

    fn patched(&mut self, stream: &mut impl Read, count: u64, bits: u32) -> io::Result<()> {
        let (third, fourth, mut base) = (byte(stream)?, byte(stream)?, 0);
        // The base starts with its sign. A negative one counts as huge, as in the other kinds of run.
        let base_bits = 8 * (u32::from(third >> 5) + 1);
        unpack(stream, 1, base_bits, |value| base = if value >> (base_bits - 1) == 1 { u64::MAX } else { value })?;
        unpack(stream, count, bits, |length| self.add(length.saturating_add(base)))?;
        let (patch_bits, unpatched) = (width(third & 31), self.longest);
        let entry_bits = (0..32).map(width).find(|&bits| bits > patch_bits + u32::from(fourth >> 5));
        unpack(stream, (fourth & 31).into(), entry_bits.unwrap_or(64), |entry| {
            let patch = u64::try_from(u128::from(entry & u64::MAX >> (64 - patch_bits)) << bits).unwrap_or(u64::MAX);
            self.total = self.total.saturating_add(patch);
            self.longest =
                self.longest.max(patch.saturating_add(unpatched.min(base.saturating_add(1 << bits.min(63)))));
        })
    }
}

fn width(code: u8) -> u32 {
    if code < 24 { u32::from(code) + 1 } else { [26, 28, 30, 32, 40, 48, 56, 64][usize::from(code) - 24] }
}

/// Reads `count` numbers of `bits` bits each, the highest bit first.
fn unpack(stream: &mut impl Read, count: u64, bits: u32, mut take: impl FnMut(u64)) -> io::Result<()> {
    let (mut buffer, mut held) = (0_u128, 0);
    for _ in 0..count {
        while held < bits {
            (buffer, held) = (buffer << 8 | u128::from(byte(stream)?), held + 8);
        }
        held -= bits;
        take((buffer >> held) as u64 & u64::MAX >> (64 - bits));
    }
    Ok(())
}
