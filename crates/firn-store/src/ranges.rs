//! Reads a file in a bucket at any place, for formats that make many small reads.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use crate::Object;
use crate::runtime::Pending;

/// A request costs about as much as this many bytes, so no fewer are fetched and smaller gaps are fetched too.
const LEAST_BYTES: u64 = 128 << 10;
const MOST_BYTES: u64 = 8 << 20;
const AT_ONCE: usize = 16;

pub struct Ranges {
    object: Object,
    /// In rising order, each with its offset.
    held: Mutex<Vec<(u64, Bytes)>>,
}

impl Ranges {
    pub fn new(object: &Object) -> Ranges {
        Ranges { object: object.clone(), held: Mutex::default() }
    }

    pub fn size(&self) -> u64 {
        self.object.size
    }

    /// Fetches `wanted` side by side, in place of whatever was held.
    pub fn hold(&self, wanted: &[Range<u64>]) -> io::Result<()> {
        if self.object.fetched()?.is_some() {
            return Ok(());
        }
        let mut held = self.held();
        held.clear();
        for group in requests(wanted, self.object.size).chunks(AT_ONCE) {
            let started = group.iter().map(|range| self.object.start(range.clone()));
            for (range, request) in group.iter().zip(started.collect::<io::Result<Vec<Pending<Bytes>>>>()?) {
                held.push((range.start, request.wait()?));
            }
        }
        Ok(())
    }

    /// Reads at least one byte, unless the file ends at `offset`.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset >= self.object.size {
            return Ok(0);
        }
        let mut held = self.held();
        let covers = |(start, bytes): &&(u64, Bytes)| offset < start + bytes.len() as u64;
        let known = held[..held.partition_point(|(start, _)| *start <= offset)].last().filter(covers).cloned();
        let (start, bytes) = match known {
            Some(known) => known,
            None => {
                // A footer is read backwards from the end.
                let start = offset.min(self.object.size.saturating_sub(LEAST_BYTES));
                let length = (buffer.len() as u64).clamp(LEAST_BYTES, MOST_BYTES);
                let fetched = (start, self.object.read(start..offset + length)?);
                if held.len() < 2 {
                    *held = vec![fetched.clone()];
                }
                fetched
            }
        };
        let rest = &bytes[(offset - start) as usize..];
        let length = rest.len().min(buffer.len());
        buffer[..length].copy_from_slice(&rest[..length]);
        Ok(length)
    }

    fn held(&self) -> MutexGuard<'_, Vec<(u64, Bytes)>> {
        self.held.lock()
    }
}

/// Joins ranges that lie close together, and cuts long ones.
pub(crate) fn requests(wanted: &[Range<u64>], size: u64) -> Vec<Range<u64>> {
    let mut sorted: Vec<_> = wanted.iter().map(|range| range.start..range.end.min(size)).collect();
    sorted.sort_by_key(|range| range.start);
    sorted.dedup_by(|next, joined| {
        let is_close = next.start <= joined.end + LEAST_BYTES;
        if is_close {
            joined.end = joined.end.max(next.end);
        }
        is_close
    });
    let cut = |range: Range<u64>| {
        range.clone().step_by(MOST_BYTES as usize).map(move |start| start..range.end.min(start + MOST_BYTES))
    };
    sorted.into_iter().flat_map(cut).collect()
}
