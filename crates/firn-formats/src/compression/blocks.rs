//! Decompresses the blocks of bzip2 streams side by side.
//!
//! A block starts with a mark of 48 bits, at any bit, and so does a stream's end. Each stretch from one mark to the next
//! is made a stream of its own for the library. The same bits may lie inside a block by chance, so a stretch that fails is
//! tried again together with the next.

use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, ErrorKind, Read};
use std::thread::{self, JoinHandle};

const BLOCK_MARK: u64 = 0x3141_5926_5359;
const END_MARK: u64 = 0x1772_4538_5090;
const MARK_BITS: usize = 48;
/// With the checksum that follows it.
const HEAD_BITS: usize = MARK_BITS + 32;
/// No block of 900 kB grows to this.
const MOST_BLOCK_BYTES: usize = 4 << 20;

/// Whether a byte can be the second of a mark, which rules out most places.
static MAY_BE_SECOND: [bool; 256] = {
    let (mut table, mut shift) = ([false; 256], 0);
    while shift < 8 {
        table[(BLOCK_MARK >> (32 + shift)) as u8 as usize] = true;
        table[(END_MARK >> (32 + shift)) as u8 as usize] = true;
        shift += 1;
    }
    table
};

/// Bits, the first of them in the top of the first byte. The rest of the last byte is zero.
#[derive(Clone, Default)]
struct Bits {
    bytes: Vec<u8>,
    length: usize,
}

fn bits_at(bytes: &[u8], at: usize, count: usize) -> u64 {
    let word = std::array::from_fn(|place| bytes.get(at / 8 + place).copied().unwrap_or(0));
    u64::from_be_bytes(word) << (at % 8) >> (64 - count)
}

impl Bits {
    fn extend(&mut self, bytes: &[u8], bits: std::ops::Range<usize>) {
        for at in bits.clone().step_by(48) {
            let count = (bits.end - at).min(48);
            self.push(bits_at(bytes, at, count), count);
        }
    }

    fn push(&mut self, value: u64, count: usize) {
        let used = self.length % 8;
        let last = if used == 0 { 0 } else { self.bytes.pop().unwrap_or(0) };
        let word = u64::from(last) << 56 | value << (64 - count - used);
        self.bytes.extend_from_slice(&word.to_be_bytes()[..(used + count).div_ceil(8)]);
        self.length += count;
    }

    fn mark(&self) -> u64 {
        bits_at(&self.bytes, 0, MARK_BITS)
    }

    fn checksum(&self) -> u32 {
        bits_at(&self.bytes, MARK_BITS, 32) as u32
    }

    fn decompress(&self) -> io::Result<Vec<u8>> {
        let mut stream = Bits { bytes: [b"BZh9", &self.bytes[..]].concat(), length: 32 + self.length };
        stream.push(END_MARK, MARK_BITS);
        stream.push(self.checksum().into(), 32);
        let mut plain = Vec::with_capacity(1 << 20);
        bzip2::bufread::BzDecoder::new(&stream.bytes[..]).read_to_end(&mut plain).map(|_| plain)
    }
}

struct Stretch {
    bits: Bits,
    /// The bit of its first byte in the file at which it starts.
    shift: usize,
    is_last: bool,
    job: Option<JoinHandle<io::Result<Vec<u8>>>>,
}

pub struct Blocks<R> {
    input: R,
    threads: usize,
    /// What has been read and not cut off yet, from the bit `start` on. No mark starts in it before the bit `searched`.
    uncut: Vec<u8>,
    start: usize,
    searched: usize,
    is_cut: bool,
    stretches: VecDeque<Stretch>,
    /// Of the blocks of the stream in hand. `None` before the first stream.
    checksum: Option<u32>,
    plain: Cursor<Vec<u8>>,
}

fn invalid(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

impl<R: BufRead> Blocks<R> {
    pub fn new(input: R, threads: usize) -> Blocks<R> {
        let (uncut, stretches, plain) = Default::default();
        Blocks { input, threads, uncut, start: 0, searched: 1, is_cut: false, stretches, checksum: None, plain }
    }

    fn next_mark(&mut self) -> Option<usize> {
        let end = (self.uncut.len() * 8 + 1).saturating_sub(MARK_BITS);
        let bytes =
            (self.searched / 8..end.div_ceil(8)).filter(|byte| MAY_BE_SECOND[usize::from(self.uncut[byte + 1])]);
        let mut bits = bytes.flat_map(|byte| (byte * 8).max(self.searched)..(byte * 8 + 8).min(end));
        let found = bits.find(|at| matches!(bits_at(&self.uncut, *at, MARK_BITS), BLOCK_MARK | END_MARK));
        self.searched = found.unwrap_or(end.max(self.searched));
        found
    }

    fn cut(&mut self) -> io::Result<()> {
        let end = loop {
            if let Some(mark) = self.next_mark() {
                break mark;
            } else if self.uncut.len() > MOST_BLOCK_BYTES {
                return Err(invalid("a block has no end"));
            }
            let more = self.input.fill_buf()?;
            let length = more.len().min(1 << 20);
            self.uncut.extend_from_slice(&more[..length]);
            self.input.consume(length);
            if length == 0 {
                self.is_cut = true;
                break self.uncut.len() * 8;
            }
        };
        let mut bits = Bits::default();
        bits.extend(&self.uncut, self.start..end);
        let copy = (bits.mark() == BLOCK_MARK).then(|| bits.clone());
        let job = copy.map(|copy| thread::Builder::new().spawn(move || copy.decompress())).transpose()?;
        self.stretches.push_back(Stretch { bits, shift: self.start, is_last: self.is_cut, job });
        self.uncut.drain(..end / 8);
        (self.start, self.searched) = (end % 8, end % 8 + 1);
        Ok(())
    }

    fn next_stretch(&mut self) -> io::Result<Option<Stretch>> {
        while !self.is_cut && self.stretches.len() <= self.threads {
            self.cut()?;
        }
        Ok(self.stretches.pop_front())
    }

    /// Empty for what is not a block, and `None` at the end.
    fn next_block(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Some(mut stretch) = self.next_stretch()? else { return Ok(None) };
        let (Some(checksum), Some(job)) = (self.checksum, stretch.job.take()) else {
            return self.pass_between_streams(&stretch).map(|()| Some(Vec::new()));
        };
        let mut plain = job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if plain.is_err()
            && let Some(next) = self.next_stretch()?
        {
            stretch.bits.extend(&next.bits.bytes, 0..next.bits.length);
            plain = stretch.bits.decompress().map_err(|_| invalid("a block is damaged"));
            stretch.is_last = next.is_last && plain.is_ok();
        }
        if stretch.is_last {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.checksum = Some(checksum.rotate_left(1) ^ stretch.bits.checksum());
        plain.map(Some)
    }

    /// Checks the end of one stream, if there was one, and the header of the next, if there is one.
    fn pass_between_streams(&mut self, Stretch { bits, shift, is_last, .. }: &Stretch) -> io::Result<()> {
        let header = match self.checksum.replace(0) {
            None => 0,
            Some(_) if bits.length < HEAD_BITS => return Err(ErrorKind::UnexpectedEof.into()),
            Some(checksum) if checksum == bits.checksum() => (shift + HEAD_BITS).next_multiple_of(8) - shift,
            Some(_) => return Err(invalid("a stream's checksum is wrong")),
        };
        let is_header =
            matches!((bits_at(&bits.bytes, header, 32) as u32).to_be_bytes(), [b'B', b'Z', b'h', b'1'..=b'9']);
        match bits.length.saturating_sub(header) {
            0 if *is_last && header > 0 => Ok(()),
            32 if is_header && !is_last => Ok(()),
            ..HEAD_BITS if *is_last && (is_header || header == 0) => Err(ErrorKind::UnexpectedEof.into()),
            _ => Err(invalid("a stream's header is missing")),
        }
    }
}

impl<R: BufRead> Read for Blocks<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        while self.plain.fill_buf()?.is_empty() {
            let Some(plain) = self.next_block()? else { break };
            self.plain = Cursor::new(plain);
        }
        self.plain.read(output)
    }
}
