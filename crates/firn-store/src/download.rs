//! Reads a file in a bucket from some offset on, in ranges that are fetched side by side.
//!
//! One connection gives about 90 MB/s after 30 to 100 ms, and one thread loads over 300 MB/s.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};

use crate::Object;
use crate::runtime::Pending;

const RANGE_BYTES: u64 = 4 << 20;
const RANGES_AT_ONCE: usize = 10;
/// Past what was wanted, a reader is only finishing a record.
const FIRST_OVERRUN_BYTES: u64 = 256 << 10;

pub struct Download {
    object: Object,
    /// What has not been asked for.
    unfetched: Range<u64>,
    current: Bytes,
    is_started: bool,
    ranges: VecDeque<Pending<Bytes>>,
    overrun: u64,
}

impl Download {
    /// `wanted` is what will probably be read. Reading may go on to the end of the file.
    pub fn new(object: &Object, wanted: Range<u64>) -> Download {
        // The last record would otherwise cost a request of its own.
        let end = if wanted.is_empty() { wanted.end } else { wanted.end.saturating_add(FIRST_OVERRUN_BYTES) };
        Download {
            object: object.clone(),
            unfetched: wanted.start.min(object.size)..end.min(object.size),
            current: Bytes::new(),
            is_started: false,
            ranges: VecDeque::new(),
            overrun: FIRST_OVERRUN_BYTES,
        }
    }

    /// Empty at the end of the file.
    fn next(&mut self) -> io::Result<Bytes> {
        if !std::mem::replace(&mut self.is_started, true)
            && let Some(whole) = self.object.fetched()?
        {
            let start = std::mem::replace(&mut self.unfetched, self.object.size..self.object.size).start;
            return Ok(whole.slice(start as usize..));
        }
        if self.ranges.is_empty() && self.unfetched.is_empty() {
            self.unfetched.end = self.object.size.min(self.unfetched.start + self.overrun);
            self.overrun = self.overrun.saturating_mul(4).min(1 << 40);
        }
        while self.ranges.len() < RANGES_AT_ONCE && !self.unfetched.is_empty() {
            let range = self.unfetched.start..self.unfetched.end.min(self.unfetched.start + RANGE_BYTES);
            self.unfetched.start = range.end;
            self.ranges.push_back(self.object.start(range)?);
        }
        self.ranges.pop_front().map_or(Ok(Bytes::new()), Pending::wait)
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            self.current = self.next()?;
        }
        let length = buffer.len().min(self.current.len());
        self.current.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
