//! Counts how well a dialect reads some text, so that `firn load` can choose among dialects. A [`Watch`] looks out for
//! what would overturn a choice that was made from the start of a file.

use std::collections::BTreeMap;
use std::ops::BitOr;

use memchr::{memchr, memchr_iter, memrchr2};
use serde::{Deserialize, Serialize};

use super::dialect::Dialect;
use super::field::control_character;
use super::reader::Block;
use super::scan::{PADDING, Record, Scan};

/// A set of the ways in which backslashes are used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backslashes(u8);

impl Backslashes {
    pub const NONE: Backslashes = Backslashes(0);
    /// The field `\N`.
    pub const NULL: Backslashes = Backslashes(1);
    /// The field `\\N`, which is NULL in an unload and the text `\N` in a dump.
    pub const DOUBLED_NULL: Backslashes = Backslashes(2);
    /// `\\` and `\'`.
    pub const IN_TEXT: Backslashes = Backslashes(4);
    /// Before a delimiter or the quote.
    pub const AT_BOUND: Backslashes = Backslashes(8);
    /// Before something that no exporter escapes, as in `C:\Users`, after a drive, as in `C:\temp`, or in JSON.
    pub const STRAY: Backslashes = Backslashes(16);
    /// Such as `\t`, which is also how `CORP\tom` goes on.
    pub const LETTER: Backslashes = Backslashes(32);
    pub const NULLS: Backslashes = Backslashes(Self::NULL.0 | Self::DOUBLED_NULL.0);
    pub const ESCAPES: Backslashes = Backslashes(Self::IN_TEXT.0 | Self::AT_BOUND.0 | Self::LETTER.0);

    pub fn has_any(self, kinds: Backslashes) -> bool {
        self.0 & kinds.0 != 0
    }

    #[must_use]
    pub fn without(self, kinds: Backslashes) -> Backslashes {
        Backslashes(self.0 & !kinds.0)
    }

    /// `text` is whole records.
    pub(super) fn of(dialect: &Dialect, text: &[u8]) -> Backslashes {
        let is_line_end = |byte: &u8| matches!(byte, b'\r' | b'\n');
        let ends_field = |rest: &[u8]| rest.first().is_none_or(is_line_end) || dialect.field_end(rest).is_some();
        let starts_field = |before: &[u8]| {
            before.last().is_none_or(is_line_end) || (!dialect.field.is_empty() && before.ends_with(&dialect.field))
        };
        let is_drive =
            |before: &[u8]| matches!(before, [start @ .., b'C'..=b'P' | b'c' | b'd', b':'] if starts_field(start));
        let (mut found, mut at) = (Backslashes::NONE, 0);
        while let Some(skipped) = text.get(at..).and_then(|rest| memchr(b'\\', rest)) {
            let (before, after) = (&text[..at + skipped], &text[at + skipped + 1..]);
            let kind = match after {
                [b'N', rest @ ..] if starts_field(before) && ends_field(rest) => Backslashes::NULL,
                [b'\\', b'N', rest @ ..] if starts_field(before) && ends_field(rest) => Backslashes::DOUBLED_NULL,
                [b'"' | b'b' | b'f' | b'n' | b'r' | b't', ..]
                    if ends_in_json_string(&before[at..], at == 0, dialect) =>
                {
                    Backslashes::STRAY
                }
                [next, ..] if ends_field(after) || Some(*next) == dialect.quote => Backslashes::AT_BOUND,
                [b'\\' | b'\'', ..] => Backslashes::IN_TEXT,
                [next, ..] if control_character(*next).is_some() && !is_drive(before) => Backslashes::LETTER,
                _ => Backslashes::STRAY,
            };
            (found, at) = (found | kind, at + skipped + 2);
        }
        found
    }
}

/// Whether the last field that starts in `text`, which has no backslash, is JSON that breaks off inside a string.
/// An exporter that escapes would double any backslash there.
fn ends_in_json_string(text: &[u8], starts_record: bool, dialect: &Dialect) -> bool {
    let delimiter = dialect.field.last().copied().unwrap_or(b'\n');
    let start = memrchr2(delimiter, b'\n', text).map(|end| end + 1).or(starts_record.then_some(0));
    let field = start.map_or(&[][..], |start| &text[start..]);
    // A Postgres array has braces too, but no keys.
    let is_json = field.starts_with(b"[") || (field.starts_with(b"{") && field.windows(2).any(|pair| pair == b"\":"));
    is_json && memchr_iter(b'"', field).count() % 2 == 1
}

impl BitOr for Backslashes {
    type Output = Backslashes;

    fn bitor(self, other: Backslashes) -> Backslashes {
        Backslashes(self.0 | other.0)
    }
}

/// What a reader looks out for, where the dialect is a guess.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    /// Any of these stops the reading.
    pub backslashes: Backslashes,
    /// So does a record of several lines, each of which could be a record.
    pub paired_quotes: bool,
    /// So does any enclosed field.
    pub enclosed_fields: bool,
    /// Nothing has shown whether backslashes escape, so there is a warning about those that could.
    pub is_escape_open: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Census {
    pub records: u64,
    /// Records with a quote out of place.
    pub faults: u64,
    /// Records of one line that have an enclosed field.
    pub enclosed: u64,
    /// Some field is enclosed as only an exporter would do it: round a delimiter, a quote, or lines that are no records.
    pub needs_quotes: bool,
    pub has_doubled_quotes: bool,
    /// The first record of several lines, each of which has as many fields as the record.
    pub paired: Option<Vec<u8>>,
    pub backslashes: Backslashes,
    /// The sound records, by their number of fields.
    widths: BTreeMap<u32, Extent>,
    lines: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Extent {
    records: u64,
    lines: u64,
}

impl Census {
    /// `text` starts with a record. Unless `is_whole`, its last may be cut off.
    pub fn of_text(dialect: &Dialect, text: &[u8], is_whole: bool) -> Census {
        let (mut census, mut scan) = (Census::default(), Scan::default());
        scan.run(dialect, &[text, &[0; PADDING]].concat(), text.len(), is_whole);
        census.add_scan(dialect, &text[..scan.end], &scan);
        census
    }

    pub fn add(&mut self, dialect: &Dialect, block: &Block) {
        self.add_scan(dialect, block.text(), &block.scan);
    }

    /// Counts a record that never ends.
    pub fn add_endless_record(&mut self) {
        (self.faults, self.lines) = (self.faults + 1, u64::MAX);
    }

    /// How many lines are not in a sound record of `width` fields, or else of the commonest number.
    pub fn misfits(&self, width: Option<usize>) -> u64 {
        let usual = match width {
            Some(width) => self.widths.get(&(width as u32)),
            None => self.widths.values().max_by_key(|extent| extent.records),
        };
        self.lines - usual.map_or(0, |usual| usual.lines)
    }

    fn add_scan(&mut self, dialect: &Dialect, text: &[u8], scan: &Scan) {
        self.backslashes = self.backslashes | Backslashes::of(dialect, text);
        let quote = dialect.quote.filter(|quote| memchr(*quote, text).is_some());
        for &record in &scan.records {
            let raw = &text[scan.start_of(record, dialect)..scan.end_of(record, text)];
            if dialect.is_blank_record(raw) {
                continue;
            }
            let lines = 1 + if scan.has_inner_breaks { dialect.count_lines(raw) } else { 0 };
            (self.records, self.lines) = (self.records + 1, self.lines + lines);
            if scan.fault_of(record).is_some() {
                self.faults += 1;
                continue;
            }
            let width = self.widths.entry(record.fields).or_default();
            (width.records, width.lines) = (width.records + 1, width.lines + lines);
            match quote.filter(|quote| memchr(*quote, raw).is_some()) {
                Some(_) if lines > 1 && is_paired(dialect, raw, record) => {
                    self.paired.get_or_insert_with(|| raw.to_vec());
                }
                Some(quote) => self.add_quotes(dialect, quote, text, scan, record),
                None => {}
            }
        }
    }

    fn add_quotes(&mut self, dialect: &Dialect, quote: u8, text: &[u8], scan: &Scan, record: Record) {
        let mut is_enclosed = false;
        for bounds in scan.bounds_of(record).windows(2) {
            let field = text[bounds[0].wrapping_add(dialect.gap()) as usize..bounds[1] as usize].trim_ascii();
            if let [first, body @ .., last] = field
                && [*first, *last] == [quote; 2]
            {
                let is_special = |byte: &u8| [quote, b'\n'].contains(byte) || dialect.field.first() == Some(byte);
                is_enclosed = true;
                self.needs_quotes = self.needs_quotes || body.iter().any(is_special);
                self.has_doubled_quotes = self.has_doubled_quotes
                    || (body.windows(2).any(|pair| pair == [quote; 2])
                        && !body.windows(2).any(|p| p == [b'\\', quote]));
            }
        }
        self.enclosed += u64::from(is_enclosed);
    }
}

pub(super) fn has_enclosed_field(dialect: &Dialect, block: &Block) -> bool {
    let mut census = Census::default();
    if dialect.quote.is_some_and(|quote| memchr(quote, block.text()).is_some()) {
        census.add(dialect, block);
    }
    census.enclosed > 0
}

/// Whether some record's quotes may have paired by chance, across lines that are records of their own.
pub(super) fn has_paired_quotes(dialect: &Dialect, block: &Block) -> bool {
    let (text, scan) = (block.text(), &block.scan);
    scan.records.iter().any(|&record| {
        let raw = &text[scan.start_of(record, dialect)..scan.end_of(record, text)];
        dialect.count_lines(raw) > 0 && is_paired(dialect, raw, record)
    })
}

fn is_paired(dialect: &Dialect, raw: &[u8], record: Record) -> bool {
    let (&[delimiter], &[line_end]) = (&dialect.field[..], dialect.line_end()) else { return false };
    let mut lines = raw.split(|byte| *byte == line_end).filter(|line| !line.trim_ascii().is_empty());
    record.fields > 1 && lines.all(|line| memchr_iter(delimiter, line).count() + 1 == record.fields as usize)
}
