//! Reads a staged file, and takes its checksum on the way.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use firn_formats::containers::ReadAt;
use firn_types::{Code, Error, Progress, Result};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::StagedFile;
use crate::stage::Stored;

const UNREADABLE_CONTENT: Code = Code::new(100076, "22000");

/// Stored receipts depend on this size.
const HASH_BLOCK: u64 = 1 << 20;
pub const CHECKSUM_PREFIX: &str = "xxh3:";
const MOST_UNWANTED_BYTES: u64 = 8 << 20;

/// A file's identity: the sum of a hash of each numbered block, so that ranges can be hashed apart and in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum(u128);

impl Checksum {
    pub fn add(&mut self, other: Checksum) {
        self.0 = self.0.wrapping_add(other.0);
    }

    /// As receipts have it, given that this is the sum of all of a file's blocks.
    pub fn to_text(self) -> String {
        format!("{CHECKSUM_PREFIX}{:032x}", self.0)
    }
}

/// What a load of the file would put in its receipt.
pub fn checksum(file: &StagedFile, progress: &Progress) -> Result<String> {
    Ok(Source::open(file, 0..u64::MAX)?.finish(progress)?.to_text())
}

/// METADATA$FILE_CONTENT_KEY: the checksum, or in a bucket the ETag, which takes no reading.
pub fn content_key(file: &StagedFile, progress: &Progress) -> Result<String> {
    file.etag().map_or_else(|| checksum(file, progress), |etag| Ok(etag.to_owned()))
}

/// Takes a file's bytes from some offset on, and hashes the blocks that start in a given range.
#[derive(Clone)]
struct Hasher {
    offset: u64,
    hashed: Range<u64>,
    block: XxHash3_128,
    checksum: Checksum,
}

impl Hasher {
    fn new(range: &Range<u64>) -> Hasher {
        let block_start = |offset: u64| offset.checked_next_multiple_of(HASH_BLOCK).unwrap_or(u64::MAX);
        let hashed = block_start(range.start)..block_start(range.end);
        Hasher { offset: range.start, hashed, block: XxHash3_128::new(), checksum: Checksum::default() }
    }

    fn write(&mut self, mut rest: &[u8]) {
        while !rest.is_empty() {
            let room = HASH_BLOCK - self.offset % HASH_BLOCK;
            let part;
            (part, rest) = rest.split_at(rest.len().min(room as usize));
            let is_hashed = self.hashed.contains(&self.offset);
            self.offset += part.len() as u64;
            if is_hashed {
                self.block.write(part);
                if part.len() as u64 == room {
                    self.end_block();
                }
            }
        }
    }

    fn end_block(&mut self) {
        let number = u128::from((self.offset - 1) / HASH_BLOCK);
        let numbered = [std::mem::take(&mut self.block).finish_128().to_le_bytes(), number.to_le_bytes()];
        self.checksum.add(Checksum(XxHash3_128::oneshot(numbered.as_flattened())));
    }
}

/// A Parquet or ORC file in a bucket, which is hashed as its row groups are fetched so that it is fetched only once.
pub struct Columnar {
    file: Arc<dyn ReadAt>,
    hasher: Mutex<Hasher>,
}

impl Columnar {
    pub fn open(staged: &StagedFile, range: &Range<u64>) -> Result<Columnar> {
        let file = staged.random_access().map_err(|error| read_error(staged, &error))?;
        Ok(Columnar { file, hasher: Mutex::new(Hasher::new(range)) })
    }

    /// The rest of the range, to be hashed.
    pub fn rest<'a>(&self, staged: &'a StagedFile) -> Result<Source<'a>> {
        let hasher = self.hasher.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Ok(Source { staged, file: open(staged, hasher.offset..hasher.hashed.end)?, hasher })
    }
}

impl ReadAt for Columnar {
    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, offset)
    }

    fn will_read(&self, ranges: &[Range<u64>]) -> io::Result<()> {
        let mut hasher = self.hasher.lock().unwrap_or_else(PoisonError::into_inner);
        let wanted = ranges.iter().fold(0, |sum: u64, range| sum.saturating_add(range.end.saturating_sub(range.start)));
        let end = ranges.iter().map(|range| range.end).max().unwrap_or(0).min(self.size()?);
        // What lies between a few wanted columns would take too much memory here, and is streamed afterwards.
        if end <= hasher.offset || end - hasher.offset > wanted.saturating_mul(2).saturating_add(MOST_UNWANTED_BYTES) {
            return self.file.will_read(ranges);
        }
        self.file.will_read(&[ranges, std::slice::from_ref(&(hasher.offset..end))].concat())?;
        let mut buffer = vec![0; (end - hasher.offset).min(256 << 10) as usize];
        while hasher.offset < end {
            let room = buffer.len().min((end - hasher.offset) as usize);
            match self.file.read_at(&mut buffer[..room], hasher.offset)? {
                0 => break,
                length => hasher.write(&buffer[..length]),
            }
        }
        Ok(())
    }
}

/// A file, from some offset on. It hashes the blocks that start in a given range.
pub struct Source<'a> {
    staged: &'a StagedFile,
    file: Stored,
    hasher: Hasher,
}

impl<'a> Source<'a> {
    pub fn open(staged: &'a StagedFile, range: Range<u64>) -> Result<Source<'a>> {
        let hasher = Hasher::new(&range);
        Ok(Source { staged, file: open(staged, range.start..hasher.hashed.end)?, hasher })
    }

    pub fn offset(&self) -> u64 {
        self.hasher.offset
    }

    /// Hashes what is left of the range, and makes sure that the file is still the one that was listed.
    pub fn finish(mut self, progress: &Progress) -> Result<Checksum> {
        let end = self.hasher.hashed.end.min(self.staged.size);
        let mut buffer = vec![0; end.saturating_sub(self.offset()).min(256 << 10) as usize];
        while self.offset() < end && self.read(&mut buffer).map_err(|error| read_error(self.staged, &error))? > 0 {
            progress.check_cancelled()?;
        }
        if self.hasher.hashed.contains(&self.offset()) && !self.offset().is_multiple_of(HASH_BLOCK) {
            self.hasher.end_block();
        }
        self.check_unchanged()?;
        Ok(self.hasher.checksum)
    }

    pub fn check_unchanged(&self) -> Result<()> {
        if self.file.is_of(self.staged).map_err(|error| read_error(self.staged, &error))? {
            return Ok(());
        }
        let error = Error::storage(format!("load '{}'", self.staged.name), firn_store::CHANGED);
        Err(error.with_hint("Run the statement again once the file is complete."))
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.hasher.write(&buffer[..length]);
        Ok(length)
    }
}

/// Reads from the start of `wanted`, which is what will probably be read.
pub(crate) fn open(staged: &StagedFile, wanted: Range<u64>) -> Result<Stored> {
    staged.stream(wanted).map_err(|error| read_error(staged, &error))
}

pub fn read_error(staged: &StagedFile, error: &io::Error) -> Error {
    read_failure(&staged.name, error)
}

pub fn read_failure(name: &str, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => {
            Error::data(UNREADABLE_CONTENT, format!("Cannot read '{name}': {error}"))
        }
        io::ErrorKind::OutOfMemory => {
            Error::new(firn_types::ErrorKind::Statement, Code::OUT_OF_MEMORY, format!("Cannot read '{name}': {error}"))
                .with_hint(
                    "Raise --memory-limit. To load each element of an array as a row, set STRIP_OUTER_ARRAY = TRUE.",
                )
        }
        _ => Error::storage(format!("read '{name}'"), error),
    }
}
