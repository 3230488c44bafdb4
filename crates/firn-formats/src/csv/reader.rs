//! Cuts a stream of UTF-8 into blocks of whole records.

use std::io::{self, Read};

use super::census::{Backslashes, Watch, has_enclosed_field, has_paired_quotes};
use super::diagnose;
use super::dialect::Dialect;
use super::scan::{PADDING, Scan};
use crate::{CsvFormat, Lines, Position, ReadError};

/// The longest record, delimiter included. It bounds the memory that an unclosed quote can take.
pub const MAX_RECORD_BYTES: usize = 128 << 20;

/// Whole records and their bounds. A block can be used again, and on another thread.
#[derive(Default)]
pub struct Block {
    /// The records, then at least [`PADDING`] bytes that mean nothing.
    pub(super) bytes: Vec<u8>,
    pub(super) scan: Scan,
    pub(super) start: Position,
    /// Its first record is the first in the file.
    pub(super) opens_file: bool,
    pub(super) is_line_each: bool,
}

impl Block {
    pub(super) fn text(&self) -> &[u8] {
        &self.bytes[..self.scan.end]
    }

    pub fn start(&self) -> Position {
        self.start
    }

    pub fn rows(&self) -> usize {
        self.scan.records.len()
    }

    /// How many fields its first record has.
    pub fn first_width(&self) -> usize {
        self.scan.records.first().map_or(0, |record| record.fields as usize)
    }

    /// How many fields the widest of its first `records` has.
    pub fn most_fields(&self, records: usize) -> usize {
        self.scan.records.iter().take(records).map(|record| record.fields as usize).max().unwrap_or(0)
    }

    /// Whether each record that is not blank has so many fields.
    pub fn has_width(&self, width: usize, dialect: &Dialect) -> bool {
        let (text, scan) = (self.text(), &self.scan);
        let mut others = scan.records.iter().filter(|record| record.fields as usize != width);
        others.all(|&record| dialect.is_blank_record(&text[scan.start_of(record, dialect)..scan.end_of(record, text)]))
    }

    /// Whether every quote in it is in its place.
    pub fn is_sound(&self) -> bool {
        self.scan.faults.is_empty()
    }

    /// The records as they are, each with its delimiter. None may have been skipped as blank.
    pub fn lines(&self, dialect: &Dialect) -> Lines {
        let (mut text, records) = (self.text().to_vec(), &self.scan.records);
        if records.last().is_some_and(|last| self.scan.end_of(*last, &text) == text.len()) {
            text.extend_from_slice(dialect.line_end());
        }
        let later = records.iter().skip(1).map(|record| self.scan.start_of(*record, dialect));
        Lines { ends: later.chain([text.len()]).collect(), text }
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(self.scan.bounds.room.as_slice()) + size_of_val(self.scan.records.as_slice())
    }
}

pub struct Reader<R> {
    source: R,
    dialect: Dialect,
    block_bytes: usize,
    record_limit: usize,
    /// Read, but in no block yet.
    unread: Vec<u8>,
    is_source_spent: bool,
    position: Position,
    /// Records that start here or later are another reader's.
    stop: u64,
    skips_byte_order_mark: bool,
    header_lines: u64,
    /// PARSE_HEADER's record is still to be dropped.
    awaits_names: bool,
    awaits_first_record: bool,
    has_seen_cr: bool,
    /// See [`CsvFormat::header_lines`].
    repeatable_lines: Vec<Vec<u8>>,
    has_dropped_header: bool,
    watch: Watch,
    backslashes: Backslashes,
}

impl<R: Read> Reader<R> {
    /// `source` is at `offset` in its file: at the very start, or else at the start of a record. The reader takes the
    /// records that start before `stop`. One that opens the file takes the file's first record wherever it is.
    pub fn new(
        source: R,
        format: &CsvFormat,
        dialect: Dialect,
        offset: u64,
        stop: u64,
        block_bytes: usize,
    ) -> Reader<R> {
        let opens_file = offset == 0;
        Reader {
            source,
            dialect,
            block_bytes,
            record_limit: MAX_RECORD_BYTES,
            unread: Vec::new(),
            is_source_spent: false,
            position: Position { offset, ..Position::default() },
            stop,
            skips_byte_order_mark: opens_file && format.skip_byte_order_mark,
            header_lines: if opens_file { format.skip_header } else { 0 },
            awaits_names: opens_file && format.parse_header,
            awaits_first_record: opens_file,
            has_seen_cr: false,
            repeatable_lines: format.header_lines.clone(),
            has_dropped_header: false,
            watch: format.watch,
            backslashes: Backslashes::NONE,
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

    /// It completes "File 'name' ...".
    pub fn warning(&self) -> Option<&'static str> {
        let seen = self.backslashes;
        if self.has_dropped_header {
            Some("has its header again among its rows. Those lines were left out.")
        } else if self.watch.is_escape_open && seen.has_any(Backslashes::ESCAPES) && !seen.has_any(Backslashes::STRAY) {
            Some(
                "has backslashes, which were kept. If they are escapes, as in \\t for a tab, load it with --escape '\\'.",
            )
        } else {
            self.line_end_warning()
        }
    }

    /// For a file with no line feed where one was expected.
    pub fn line_end_warning(&self) -> Option<&'static str> {
        if self.position.lines > 0 {
            None
        } else if self.header_lines > 0 && self.position.offset > 0 && (self.has_seen_cr || !self.dialect.takes_crlf) {
            Some("has no line feed, so SKIP_HEADER dropped all of it.")
        } else {
            self.has_seen_cr.then_some("has no line feed. If its lines end in CR alone, set RECORD_DELIMITER = '\\r'.")
        }
    }

    /// Fills `block` with the next records; false when there are none.
    pub fn next(&mut self, block: &mut Block) -> Result<bool, ReadError> {
        self.skip_preamble().map_err(ReadError::Source)?;
        if std::mem::take(&mut self.awaits_names) {
            let stop = std::mem::replace(&mut self.stop, 0);
            self.next(block)?;
            (self.stop, self.awaits_first_record, self.position.rows) = (stop, true, 0);
        }
        while self.position.offset < self.stop || self.awaits_first_record {
            let length = self.read_records(block)?;
            if block.scan.records.is_empty() {
                break;
            }
            let lines = self.keep_own_records(block);
            if self.awaits_first_record && self.position.lines + lines == 0 {
                self.has_seen_cr |= self.dialect.takes_crlf && block.text().contains(&b'\r');
            }
            if self.is_surprised_by(block) {
                return Err(ReadError::Record(Box::new(diagnose::other_quoting(&self.dialect, self.position))));
            }
            (block.start, block.opens_file) = (self.position, self.awaits_first_record);
            self.unread.splice(..0, block.bytes[block.scan.end..length].iter().copied());
            self.position.offset += block.scan.end as u64;
            self.position.lines += lines;
            self.position.rows += block.rows() as u64;
            if block.rows() > 0 {
                self.awaits_first_record = false;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_surprised_by(&mut self, block: &Block) -> bool {
        let Watch { backslashes, paired_quotes, enclosed_fields, is_escape_open } = self.watch;
        if is_escape_open || backslashes != Backslashes::NONE {
            self.backslashes = self.backslashes | Backslashes::of(&self.dialect, block.text());
        }
        self.backslashes.has_any(backslashes)
            || (enclosed_fields && has_enclosed_field(&self.dialect, block))
            || (paired_quotes && block.scan.has_inner_breaks && has_paired_quotes(&self.dialect, block))
    }

    /// Drops the byte order mark and the header, whose lines in COPY end at a line feed whatever the dialect says.
    fn skip_preamble(&mut self) -> io::Result<()> {
        const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();
        if std::mem::take(&mut self.skips_byte_order_mark) {
            self.read_ahead(BYTE_ORDER_MARK.len())?;
            if self.unread == BYTE_ORDER_MARK {
                self.discard(BYTE_ORDER_MARK.len());
            }
        }
        while self.header_lines > 0 && !(self.unread.is_empty() && self.is_source_spent) {
            if let Some(line_feed) = memchr::memchr(self.dialect.header_line_end, &self.unread) {
                self.discard(line_feed + 1);
                self.header_lines -= 1;
                self.position.lines += 1;
            } else {
                self.has_seen_cr |= self.unread.contains(&b'\r');
                self.discard(self.unread.len());
                self.read_ahead(self.block_bytes.min(4096))?;
            }
        }
        Ok(())
    }

    fn read_ahead(&mut self, bytes: usize) -> io::Result<()> {
        self.is_source_spent = self.source.by_ref().take(bytes as u64).read_to_end(&mut self.unread)? < bytes;
        Ok(())
    }

    fn discard(&mut self, bytes: usize) {
        self.unread.drain(..bytes);
        self.position.offset += bytes as u64;
    }

    /// Reads and scans until the block has a whole record or the source is spent. Returns how many bytes it holds.
    fn read_records(&mut self, block: &mut Block) -> Result<usize, ReadError> {
        let mut wanted = self.block_bytes.max(self.unread.len() + 1);
        let mut length = self.unread.len();
        if block.bytes.len() > 4 * wanted + PADDING {
            *block = Block::default();
        }
        make_room(&mut block.bytes, wanted);
        block.bytes[..length].copy_from_slice(&self.unread);
        self.unread.clear();
        loop {
            let mut stall = None;
            while length < wanted && !self.is_source_spent && stall.is_none() {
                match self.source.read(&mut block.bytes[length..wanted]) {
                    Ok(read) => (length, self.is_source_spent) = (length + read, read == 0),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => stall = Some(error),
                    Err(error) => return Err(ReadError::Source(error)),
                }
            }
            block.scan.run(&self.dialect, &block.bytes, length, self.is_source_spent);
            if !block.scan.records.is_empty() || self.is_source_spent {
                return Ok(length);
            }
            if let Some(stall) = stall {
                self.unread.extend_from_slice(&block.bytes[..length]);
                return Err(ReadError::Source(stall));
            }
            if length >= self.record_limit {
                let error =
                    diagnose::record_too_long(&self.dialect, &block.bytes[..length], &block.scan, self.position);
                return Err(ReadError::Record(Box::new(error)));
            }
            // Doubling keeps the rescans of a long record linear in its length.
            wanted = (2 * wanted).min(self.record_limit);
            make_room(&mut block.bytes, wanted);
        }
    }

    /// Drops the records past `stop`, and blank lines and headers if asked. Returns how many lines the rest cover.
    fn keep_own_records(&mut self, block: &mut Block) -> u64 {
        let (scan, dialect) = (&mut block.scan, &self.dialect);
        let text = &block.bytes[..scan.end];
        let is_skipped = |scan: &Scan, record| {
            dialect.skip_blank_lines
                && dialect.is_blank_record(&text[scan.start_of(record, dialect)..scan.end_of(record, text)])
        };
        let mut own =
            scan.records.partition_point(|&r| self.position.offset + (scan.start_of(r, dialect) as u64) < self.stop);
        if self.awaits_first_record {
            let first = scan.records.iter().position(|&record| !is_skipped(scan, record));
            own = own.max(first.map_or(scan.records.len(), |first| first + 1));
        }
        if let Some(&next) = scan.records.get(own) {
            scan.end = scan.start_of(next, dialect);
            scan.records.truncate(own);
        }
        let text = &text[..scan.end];
        let is_line_each = dialect.uses_simd && !scan.has_inner_breaks && text.ends_with(dialect.line_end());
        let lines = if is_line_each { own as u64 } else { dialect.count_lines(text) };
        // Few blocks have a record to drop, and looking is cheaper than moving each.
        if dialect.skip_blank_lines && scan.records.iter().any(|&record| is_skipped(scan, record)) {
            let mut records = std::mem::take(&mut scan.records);
            records.retain(|&record| !is_skipped(scan, record));
            scan.records = records;
        }
        for line in &self.repeatable_lines {
            let (starts, mut repeats) = (dialect.starts_of_repeats(line), Vec::new());
            for (place, &record) in scan.records.iter().enumerate() {
                let start = scan.start_of(record, dialect);
                if text.get(start).is_none_or(|byte| starts[usize::from(*byte)])
                    && dialect.repeats(&text[start..scan.end_of(record, text)], line)
                {
                    repeats.push(place);
                }
            }
            if !repeats.is_empty() {
                let mut places = 0..;
                scan.records.retain(|_| places.next().is_some_and(|place| repeats.binary_search(&place).is_err()));
                self.has_dropped_header = true;
            }
        }
        block.is_line_each = is_line_each && scan.records.len() == own;
        lines
    }
}

fn make_room(bytes: &mut Vec<u8>, length: usize) {
    if bytes.len() < length + PADDING {
        bytes.reserve_exact(length + PADDING - bytes.len());
        bytes.resize(length + PADDING, 0);
    }
}
