//! Decompresses ZSTD frames or BGZF members side by side. Both can be told apart without decompressing them.
//!
//! From the first that is too long for that, or is anything else, the rest of the file goes to the usual decoder.

use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, Read};
use std::thread::{self, JoinHandle};

use super::Compression;

/// Frames are handed out in batches of at least this size, and no frame may be longer than the second.
const BATCH_BYTES: usize = 1 << 20;
const MOST_FRAME_BYTES: usize = 16 << 20;
/// A thread decompresses so much of its batch ahead. The reader does any more itself.
const MOST_AHEAD_BYTES: u64 = 32 << 20;

type Plain<'a> = Box<dyn Read + Send + 'a>;

pub struct Frames<'a, R> {
    codec: Compression,
    /// `None` once it has no more frames to cut off.
    input: Option<R>,
    threads: usize,
    uncut: Vec<u8>,
    batches: VecDeque<JoinHandle<io::Result<Plain<'static>>>>,
    rest: Option<Plain<'a>>,
    plain: Plain<'a>,
}

fn decoder<'a>(codec: Compression, input: impl BufRead + Send + 'a) -> io::Result<Plain<'a>> {
    Ok(match codec {
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        _ => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
    })
}

/// That of the frame at the start of `bytes`, if all of it is there.
fn frame_length(codec: Compression, bytes: &[u8]) -> Option<usize> {
    match (codec, bytes) {
        (Compression::Zstd, _) => zstd::zstd_safe::find_frame_compressed_size(bytes).ok(),
        (_, [0x1F, 0x8B, 8, 4, _, _, _, _, _, _, _, _, b'B', b'C', 2, 0, low, high, ..]) => {
            Some(usize::from(u16::from_le_bytes([*low, *high])) + 1).filter(|length| *length <= bytes.len())
        }
        _ => None,
    }
}

impl<'a, R: BufRead + Send + 'a> Frames<'a, R> {
    pub fn new(codec: Compression, input: R, threads: usize) -> Frames<'a, R> {
        let (uncut, batches) = Default::default();
        Frames { codec, input: Some(input), threads, uncut, batches, rest: None, plain: Box::new(io::empty()) }
    }

    fn cut(&mut self, mut input: R) -> io::Result<()> {
        let (codec, mut length) = (self.codec, 0);
        let longest = if codec == Compression::Zstd { MOST_FRAME_BYTES } else { 1 << 16 };
        while length < BATCH_BYTES {
            match frame_length(codec, &self.uncut[length..]) {
                Some(frame) => length += frame,
                None if self.uncut.len() - length <= longest
                    && input.by_ref().take(BATCH_BYTES as u64).read_to_end(&mut self.uncut)? > 0 => {}
                None => break,
            }
        }
        if length == 0 {
            let rest = Cursor::new(std::mem::take(&mut self.uncut));
            self.rest = (!rest.get_ref().is_empty()).then(|| decoder(codec, rest.chain(input))).transpose()?;
            return Ok(());
        }
        let batch: Vec<u8> = self.uncut.drain(..length).collect();
        self.batches.push_back(thread::Builder::new().spawn(move || {
            let (mut decoder, mut ahead) = (decoder(codec, Cursor::new(batch))?, Vec::new());
            decoder.by_ref().take(MOST_AHEAD_BYTES).read_to_end(&mut ahead)?;
            Ok(Box::new(Cursor::new(ahead).chain(decoder)) as Plain<'static>)
        })?);
        self.input = Some(input);
        Ok(())
    }
}

impl<'a, R: BufRead + Send + 'a> Read for Frames<'a, R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        loop {
            if let length @ 1.. = self.plain.read(output)? {
                return Ok(length);
            }
            while let Some(input) = self.input.take_if(|_| self.batches.len() < self.threads) {
                self.cut(input)?;
            }
            self.plain = match self.batches.pop_front() {
                Some(batch) => batch.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
                None if let Some(rest) = self.rest.take() => rest,
                None => return Ok(0),
            };
        }
    }
}
