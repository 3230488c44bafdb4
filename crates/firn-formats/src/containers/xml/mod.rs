//! XML files. The reader finds the elements that are records; the decoder parses each again to make its variant.

mod element;

use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::Arc;

use firn_types::convert::excerpt;
use firn_types::variant::{Builder, MAX_BYTES};
use firn_types::{Code, Error, Result};
use quick_xml::errors::IllFormedError;
pub use quick_xml::escape::escape;
use quick_xml::events::Event;

use self::element::Rules;
use super::rows::{Assembler, Cutter, Field, Rows, at_row};
use crate::{DocumentFormat, Position, ReadError, RowError};

const BATCH_BYTES: usize = 256 << 10;
const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

fn bad_xml(cause: impl std::fmt::Display) -> Error {
    Error::data(Code::new(100100, "22P02"), format!("Error parsing XML: {cause}"))
}

/// Builds the one element of `text`. Blank text has none.
pub fn parse(text: &str, converts: bool, builder: &mut Builder) -> Result<bool> {
    let mut elements = Elements::of(text.trim_start_matches('\u{feff}').into(), io::empty(), Rules::of_text(converts));
    let Some(record) = elements.next_record().map_err(|(_, error)| error)? else { return Ok(false) };
    if elements.next_record().map_err(|(_, error)| error)?.is_some() {
        return Err(bad_xml("there is more than one outer element"));
    }
    elements.rules.build(&elements.parser.get_ref().text[record], builder).map(|()| true)
}

/// The position after `text`, which starts at `start`.
fn advanced(start: Position, text: &[u8]) -> Position {
    let (last_line, before) = memchr::memrchr(b'\n', text).map_or((text, start.column), |at| (&text[at + 1..], 0));
    Position {
        offset: start.offset + text.len() as u64,
        lines: start.lines + memchr::memchr_iter(b'\n', text).count() as u64,
        column: before + last_line.iter().filter(|byte| byte.cast_signed() >= -0x40).count() as u64,
        ..start
    }
}

/// Puts `error` at `at` in `text`, in the record that begins at `record`.
fn locate(error: &mut RowError, start: Position, text: &[u8], record: usize, at: usize) {
    let record_start = advanced(start, &text[..record]);
    let place = advanced(record_start, &text[record..at]);
    (error.line, error.character, error.offset) = (place.lines + 1, place.column + 1, place.offset);
    error.row_start_line = record_start.lines + 1;
}

/// Keeps what the parser has read, and stops it inside a record that is too long.
struct Tape<R> {
    source: R,
    text: Vec<u8>,
    consumed: usize,
    /// Where the record in hand starts, or else where the last one ended.
    mark: usize,
    /// Kept here because the parser hands back only a shared copy.
    failure: Option<io::Error>,
}

impl<R> Tape<R> {
    fn is_overlong(&self) -> bool {
        self.consumed - self.mark > MAX_BYTES
    }
}

impl<R: Read> Read for Tape<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|&count| self.consume(count))
    }
}

impl<R: Read> BufRead for Tape<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.consumed == self.text.len() && !self.is_overlong() && self.failure.is_none() {
            self.failure = self.source.by_ref().take(64 << 10).read_to_end(&mut self.text).err();
        }
        Ok(&self.text[self.consumed..])
    }

    fn consume(&mut self, count: usize) {
        self.consumed += count;
    }
}

pub struct Elements<R> {
    parser: quick_xml::Reader<Tape<R>>,
    event: Vec<u8>,
    rules: Rules,
    /// How many elements are open, and how many lie around a record.
    depth: usize,
    record_depth: usize,
    /// Bytes before the tape's text that are no part of the first line.
    skipped: u64,
    /// Waits until the records before it have gone out.
    fault: Option<Box<RowError>>,
}

impl<R: Read> Elements<R> {
    /// `head` has been read from `source`.
    pub fn new(head: Vec<u8>, source: R, format: &DocumentFormat) -> Result<Elements<R>, ReadError> {
        let text = head.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&head).to_vec();
        let skipped = (head.len() - text.len()) as u64;
        if skipped > 0 && !format.skip_byte_order_mark {
            let error = bad_xml("the file starts with a byte order mark").with_hint("Set SKIP_BYTE_ORDER_MARK = TRUE.");
            let mut error = at_row(Position::default(), 0, error);
            locate(&mut error, Position::default(), &[], 0, 0);
            return Err(ReadError::Record(Box::new(error)));
        }
        let record_depth = format.strip_outer_element.into();
        Ok(Elements { record_depth, skipped, ..Elements::of(text, source, Rules::new(format)) })
    }

    fn of(text: Vec<u8>, source: R, rules: Rules) -> Elements<R> {
        let mut parser = quick_xml::Reader::from_reader(Tape { source, text, consumed: 0, mark: 0, failure: None });
        // A bare `&` costs only its record, when the decoder meets it.
        parser.config_mut().allow_dangling_amp = true;
        Elements { parser, event: Vec::new(), rules, depth: 0, record_depth: 0, skipped: 0, fault: None }
    }

    /// The next record's place on the tape, or a fault and its place.
    fn next_record(&mut self) -> Result<Option<Range<usize>>, (usize, Error)> {
        loop {
            self.event.clear();
            let before = self.parser.buffer_position();
            let event = self.parser.read_event_into(&mut self.event);
            let (length, tape) = ((self.parser.buffer_position() - before) as usize, self.parser.get_mut());
            let (at, is_between) = (tape.consumed.saturating_sub(length), self.depth <= self.record_depth);
            if tape.is_overlong() {
                let error = bad_xml(format_args!("an element is longer than {} MB", MAX_BYTES >> 20));
                let hint = "STRIP_OUTER_ELEMENT = TRUE makes a row of each child of the outer element.";
                return Err((tape.mark, if self.record_depth == 0 { error.with_hint(hint) } else { error }));
            }
            let event = event.map_err(|error| (at, explained(error)))?;
            if self.depth == self.record_depth && matches!(event, Event::Start(_) | Event::Empty(_)) {
                tape.mark = at;
            }
            match event {
                Event::Start(_) => self.depth += 1,
                Event::End(_) => self.depth -= 1,
                Event::Eof if self.depth == 0 => return Ok(None),
                Event::Eof => return Err((tape.consumed, bad_xml("the file ends before an element is closed"))),
                Event::Text(_) | Event::CData(_) | Event::GeneralRef(_)
                    if is_between && !event.trim_ascii().is_empty() =>
                {
                    let text = excerpt(event.trim_ascii());
                    return Err((at, bad_xml(format_args!("the text '{text}' is in no element that becomes a row"))));
                }
                _ => {}
            }
            if self.depth == self.record_depth && matches!(event, Event::End(_) | Event::Empty(_)) {
                return Ok(Some(std::mem::replace(&mut tape.mark, tape.consumed)..tape.consumed));
            }
        }
    }
}

fn explained(error: quick_xml::Error) -> Error {
    match error {
        quick_xml::Error::IllFormed(IllFormedError::MismatchedEndTag { expected, found }) => {
            let (expected, found) = (excerpt(expected.as_bytes()), excerpt(found.as_bytes()));
            bad_xml(format_args!("expected </{expected}>, but found </{found}>"))
        }
        quick_xml::Error::IllFormed(cause) => bad_xml(cause),
        quick_xml::Error::Syntax(cause) => bad_xml(cause),
        other => bad_xml(other),
    }
}

impl<R: Read + Send> Cutter for Elements<R> {
    fn cut(&mut self, position: &mut Position) -> Result<Option<Box<dyn Rows>>, ReadError> {
        position.offset += std::mem::take(&mut self.skipped);
        let (start, mut records) = (*position, Vec::new());
        while self.fault.is_none() && self.parser.get_ref().consumed < BATCH_BYTES {
            match self.next_record() {
                Ok(Some(record)) => records.push(record),
                Ok(None) => break,
                Err((at, error)) => {
                    let (tape, mut error) = (self.parser.get_ref(), at_row(start, records.len(), error));
                    let record = if self.depth > self.record_depth { tape.mark.min(at) } else { at };
                    locate(&mut error, start, &tape.text, record, at);
                    self.fault = Some(Box::new(error));
                }
            }
        }
        let tape = self.parser.get_mut();
        if let Some(failure) = tape.failure.take() {
            return Err(ReadError::Source(failure));
        }
        let unread = tape.text.split_off(tape.consumed);
        let text = std::mem::replace(&mut tape.text, unread);
        (tape.consumed, tape.mark, *position) = (0, 0, advanced(start, &text));
        if records.is_empty() {
            return self.fault.take().map_or(Ok(None), |fault| Err(ReadError::Record(fault)));
        }
        Ok(Some(Box::new(Batch { text, records, start, rules: self.rules, names: Arc::new([]) })))
    }
}

struct Batch {
    text: Vec<u8>,
    records: Vec<Range<usize>>,
    start: Position,
    rules: Rules,
    names: Arc<[String]>,
}

impl Rows for Batch {
    fn len(&self) -> usize {
        self.records.len()
    }

    fn memory(&self) -> usize {
        self.text.len() + size_of_val(self.records.as_slice())
    }

    fn names(&self) -> &Arc<[String]> {
        &self.names
    }

    fn field(&self, _column: usize, _row: usize) -> Field<'_> {
        Field::Nested
    }

    fn build(&self, _column: usize, row: usize, assembler: &mut Assembler) -> Result<()> {
        self.rules.build(&self.text[self.records[row].clone()], &mut assembler.builder)
    }

    fn is_bare(&self) -> bool {
        true
    }

    fn text(&self, row: usize) -> Option<&[u8]> {
        Some(&self.text[self.records[row].clone()])
    }

    fn locate(&self, row: usize, error: &mut RowError) {
        let record = self.records[row].clone();
        let within = self.rules.fault_offset(&self.text[record.clone()]).unwrap_or(0);
        locate(error, self.start, &self.text, record.start, record.start + within);
    }
}
