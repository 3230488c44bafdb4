//! Cuts a stream into blocks of whole records.

use std::io::{self, Read};

use fearless_simd::Level;
use firn_types::variant::MAX_BYTES;

use super::diagnose;
use super::split::{Record, Splitter, Text};
use crate::{DocumentFormat, Lines, Position, ReadError, Start};

/// Buffers run this far past their text, so that a vector can be loaded at any place in it.
pub const PADDING: usize = 128;
pub const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

/// What loading a document takes for each byte, which is held as text, as scalars, as a Variant and in a page; and for
/// each value, while the Variant is built.
const BYTE_COST: u64 = 4;
const VALUE_COST: u64 = 48;

/// Whole records and their bounds. A block can be used again, and on another thread.
#[derive(Default)]
pub struct Block {
    /// The records, then at least [`PADDING`] bytes that mean nothing.
    pub(super) bytes: Vec<u8>,
    pub(super) records: Vec<Record>,
    pub(super) start: Position,
}

impl Block {
    pub fn start(&self) -> Position {
        self.start
    }

    pub fn rows(&self) -> usize {
        self.records.len()
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(self.records.as_slice())
    }

    /// Whether every record's brackets pair up.
    pub fn is_sound(&self) -> bool {
        !self.records.iter().any(|record| record.is_broken)
    }

    /// Each record on a line of its own.
    pub fn lines(&self) -> Lines {
        let mut lines = Lines { text: Vec::with_capacity(self.bytes.len()), ends: Vec::with_capacity(self.rows()) };
        for record in self.records.iter().map(|record| record.of(&self.bytes)) {
            if memchr::memchr2(b'\n', b'\r', record).is_none() {
                lines.text.extend_from_slice(record);
            } else {
                append_compact(record, &mut lines.text);
            }
            lines.text.push(b'\n');
            lines.ends.push(lines.text.len());
        }
        lines
    }

    fn make_room(&mut self, length: usize) {
        if self.bytes.len() < length + PADDING {
            self.bytes.reserve_exact(length + PADDING - self.bytes.len());
            self.bytes.resize(length + PADDING, 0);
        }
    }
}

/// Leaves out each line break and the indent after it. One inside a string is escaped.
fn append_compact(record: &[u8], out: &mut Vec<u8>) {
    let (mut in_string, mut is_escaped, mut is_indent) = (false, false, false);
    for &byte in record {
        is_indent = !in_string && (matches!(byte, b'\n' | b'\r') || (is_indent && matches!(byte, b' ' | b'\t')));
        match byte {
            _ if is_indent => continue,
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            _ => out.push(byte),
        }
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
    }
}

pub struct Reader<R> {
    source: R,
    splitter: Splitter,
    block_bytes: usize,
    /// A record must show its end within this many bytes.
    record_limit: usize,
    memory: u64,
    /// Read, but in no block yet.
    unread: Vec<u8>,
    is_source_spent: bool,
    position: Position,
    /// Records that start here or later are another reader's.
    stop: u64,
    skips_byte_order_mark: bool,
}

impl<R: Read> Reader<R> {
    /// `source` is at `start` in its file: at the very beginning, or else at a record. The reader takes the records
    /// that start before `stop`. A record starts with the blanks just before it.
    pub fn new(source: R, format: &DocumentFormat, start: Start, stop: u64, block_bytes: usize) -> Reader<R> {
        Reader {
            source,
            splitter: Splitter::new(Some(Level::new()), format.strip_outer_array, start.in_array),
            block_bytes: block_bytes.clamp(1, MAX_BYTES),
            record_limit: MAX_BYTES,
            memory: format.memory,
            unread: Vec::new(),
            is_source_spent: false,
            position: Position::at(start),
            stop,
            skips_byte_order_mark: start.offset == 0 && format.skip_byte_order_mark,
        }
    }

    #[cfg(test)]
    pub(super) fn with_record_limit(self, record_limit: usize) -> Reader<R> {
        Reader { record_limit, block_bytes: self.block_bytes.min(record_limit), ..self }
    }

    /// Where the next record starts, and what has been read up to there.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Fills `block` with the next records; false when there are none.
    pub fn next(&mut self, block: &mut Block) -> Result<bool, ReadError> {
        block.records.clear();
        if self.splitter.has_stopped {
            return Ok(false);
        }
        self.skip_byte_order_mark().map_err(ReadError::Source)?;
        let mut length = self.unread.len();
        let mut wanted = self.block_bytes.max(length);
        if block.bytes.len() > 4 * wanted + PADDING {
            *block = Block::default();
        }
        block.make_room(wanted);
        block.bytes[..length].copy_from_slice(&self.unread);
        self.unread.clear();
        self.unread.shrink_to(self.block_bytes);
        loop {
            let filled = self.fill(&mut block.bytes[length..wanted]).map_err(ReadError::Source)?;
            let is_stalled = length + filled < wanted;
            length += filled;
            let used = self.split(block, length);
            if block.rows() > 0 || self.splitter.has_stopped || self.is_source_spent {
                self.check_memory(block)?;
                self.unread.extend_from_slice(&block.bytes[used..length]);
                return Ok(block.rows() > 0);
            }
            if is_stalled {
                self.unread.extend_from_slice(&block.bytes[used..length]);
                return Err(ReadError::Source(io::ErrorKind::WouldBlock.into()));
            }
            block.bytes.copy_within(used..length, 0);
            length -= used;
            if length >= self.record_limit {
                let error = diagnose::record_too_long(&block.bytes[..length], self.position);
                return Err(ReadError::Record(Box::new(error)));
            }
            if 2 * length as u64 > self.memory {
                return Err(self.too_large());
            }
            // Doubling keeps the rescans of a long record linear in its length.
            wanted = wanted.max(2 * length).min(self.record_limit);
            block.make_room(wanted);
        }
    }

    /// Commas stand for values, since the documents are yet to be parsed. A block of the usual size is not looked at.
    fn check_memory(&self, block: &mut Block) -> Result<(), ReadError> {
        let might_not_fit = |length: usize| length as u64 * (BYTE_COST + VALUE_COST) > self.memory;
        if !might_not_fit(block.bytes.len()) {
            return Ok(());
        }
        let cost =
            |text: &[u8]| BYTE_COST * text.len() as u64 + VALUE_COST * memchr::memchr_iter(b',', text).count() as u64;
        let mut texts = block.records.iter().map(|record| record.of(&block.bytes));
        if !texts.any(|text| might_not_fit(text.len()) && cost(text) > self.memory) {
            return Ok(());
        }
        block.records.clear();
        Err(self.too_large())
    }

    fn too_large(&self) -> ReadError {
        let megabytes = self.memory / 1_000_000;
        let message = format!("a JSON document needs more than the statement's {megabytes} MB of memory");
        ReadError::Source(io::Error::new(io::ErrorKind::OutOfMemory, message))
    }

    fn skip_byte_order_mark(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.skips_byte_order_mark) {
            let mut head = [0; BYTE_ORDER_MARK.len()];
            let length = self.fill(&mut head)?;
            if head == BYTE_ORDER_MARK {
                self.position.offset += length as u64;
            } else {
                self.unread.extend_from_slice(&head[..length]);
            }
        }
        Ok(())
    }

    /// Returns how many bytes it read, which is all unless the source is spent or would block.
    fn fill(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut length = 0;
        while length < buffer.len() && !self.is_source_spent {
            match self.source.read(&mut buffer[length..]) {
                Ok(read) => (length, self.is_source_spent) = (length + read, read == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(length)
    }

    /// Lists the whole records in the block's first `len` bytes, and moves past them. Returns how far that is.
    fn split(&mut self, block: &mut Block, len: usize) -> usize {
        let text = Text { bytes: &block.bytes, len, is_last: self.is_source_spent };
        let stop = usize::try_from(self.stop.saturating_sub(self.position.offset)).unwrap_or(usize::MAX);
        self.splitter.restart(0);
        while let Some(record) = self.splitter.next(text, stop) {
            block.records.push(record);
        }
        block.start = self.position;
        let (rows, in_array) = (self.position.rows + block.rows() as u64, self.splitter.in_array);
        self.position =
            Position { rows, in_array, ..diagnose::advance(self.position, &text.bytes[..self.splitter.at]) };
        self.splitter.at
    }
}
