//! Reads a CSV or JSON input as whole records, with the loader's own readers, and converts nothing.

use std::io::{Cursor, ErrorKind, Read};

use firn_formats::csv::{Dialect, Watch};
use firn_formats::writing::Encoder;
use firn_formats::{
    Block, Bytes, Compression, CsvFormat, Decoder, DocumentKind, Encoding, FileFormat, Lines, Mapping, Position,
    ReadError, Reader, Start,
};
use firn_types::{Code, Error, Progress, Result};

use super::folder_columns::FolderColumns;
use crate::StagedFile;
use crate::discover::{Hints, Opening, Sniffed, of_whole_file, reworded};
use crate::source::{open, read_failure};

const BLOCK_BYTES: usize = 512 << 10;

pub enum Next {
    Lines(Lines),
    /// A pipe has nothing more for now.
    Stalled,
    End,
}

/// How far the quoting that the start of a CSV file suggests is trusted.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    Fully,
    /// Whatever speaks against it, such as a record of another width, is an error of the data.
    UntilSurprised,
    /// It is chosen again from the whole file, which takes a pass of its own.
    Not(&'a Progress),
}

pub struct Records {
    pub name: String,
    pub sniffed: Sniffed,
    /// With its line end; empty if there is none.
    pub header: Vec<u8>,
    /// How many bytes the records take, if that is known without reading them.
    pub plain_bytes: Option<u64>,
    format: FileFormat,
    is_transcoded: bool,
    reader: Reader<'static>,
    block: Block,
    folders: Option<FolderColumns>,
    /// The width that each record must have.
    expected: Option<(usize, Dialect)>,
}

impl Records {
    /// `None` for a file with nothing in it.
    pub fn of_file(file: &StagedFile, hints: &Hints) -> Result<Option<Records>> {
        Records::open(file, hints, Trust::Fully)
    }

    pub fn open(file: &StagedFile, hints: &Hints, trust: Trust<'_>) -> Result<Option<Records>> {
        let hints = &hints.for_file(file);
        let mut opening = Opening::new(open(file, 0..u64::MAX)?, &file.name, hints)?;
        let (head, is_whole) = opening.head(&file.name)?;
        let Some(sniffed) = Sniffed::of(&opening, &head, is_whole, &file.name, hints)? else { return Ok(None) };
        let sniffed = match trust {
            Trust::Not(progress) if !is_whole => of_whole_file(file, sniffed, hints, progress)?,
            _ => sniffed,
        };
        let is_wary = matches!(trust, Trust::UntilSurprised) && !is_whole;
        let is_plain = opening.compression == Compression::None && opening.encoding.is_utf8();
        let mut records = Records::start(opening, head, sniffed, &file.name, is_wary)?;
        let is_as_stored = is_plain && matches!(records.format, FileFormat::Csv(_));
        records.plain_bytes = is_as_stored.then(|| file.size.saturating_sub(records.sniffed.records_start as u64));
        Ok(Some(records))
    }

    /// `head` is what has been read of `opening`'s text.
    pub fn new(opening: Opening, head: Vec<u8>, is_whole: bool, name: &str, hints: &Hints) -> Result<Option<Records>> {
        let sniffed = Sniffed::of(&opening, &head, is_whole, name, hints)?;
        sniffed.map(|sniffed| Records::start(opening, head, sniffed, name, false)).transpose()
    }

    fn start(opening: Opening, mut head: Vec<u8>, sniffed: Sniffed, name: &str, is_wary: bool) -> Result<Records> {
        let expected = match &sniffed.format {
            FileFormat::Csv(format) if is_wary => Some((sniffed.width, Dialect::new(format))),
            _ => None,
        };
        let format = match sniffed.format.clone() {
            FileFormat::Csv(format) => FileFormat::Csv(CsvFormat {
                encoding: Encoding::UTF8,
                skip_blank_lines: false,
                header_lines: Vec::new(),
                watch: if is_wary { format.watch } else { Watch::default() },
                ..format
            }),
            FileFormat::Document(mut format) if format.kind == DocumentKind::Json => {
                format.encoding = Encoding::UTF8;
                FileFormat::Document(format)
            }
            FileFormat::Document(format) => {
                return Err(Error::unsupported(format!("cutting or joining {} files", format.kind.name())).with_hint(
                    "They take CSV and JSON. For others, `firn load` the files and COPY INTO a location with MAX_FILE_SIZE.",
                ));
            }
        };
        let header = head[sniffed.header.clone()].to_vec();
        let rest: Bytes<'static> = Box::new(Cursor::new(head.split_off(sniffed.records_start)).chain(opening.text));
        // A reader that does not start at the top of a file looks for no mark or header.
        let start = Start { offset: sniffed.records_start.max(1) as u64, in_array: false };
        let reader = Reader::stream(rest, &format, &Mapping::default(), (start, u64::MAX), BLOCK_BYTES);
        let reader = reader.map_err(|_| Error::internal("a text reader that cannot start"))?;
        let (name, is_transcoded, block) = (name.to_owned(), !opening.encoding.is_utf8(), Block::default());
        Ok(Records {
            name,
            sniffed,
            header,
            plain_bytes: None,
            format,
            is_transcoded,
            reader,
            block,
            folders: None,
            expected,
        })
    }

    /// Gives the header a column for each `key=value` folder that `file` has and `output_url` lacks.
    pub fn keep_folders(&mut self, file: &StagedFile, output_url: &str) -> Result<()> {
        let folders = FolderColumns::new(file, &self.sniffed, output_url);
        folders.add_to_header(&mut self.header)?;
        if matches!(self.format, FileFormat::Csv(_)) {
            self.sniffed.width += folders.keys().count();
        }
        if let Some(names) = &mut self.sniffed.names {
            names.extend(folders.keys().map(str::to_owned));
        }
        self.folders = Some(folders);
        Ok(())
    }

    /// Gives records the values of those columns.
    pub fn with_folders(&self, lines: Lines) -> Result<Lines> {
        match &self.folders {
            Some(folders) => folders.add_to(lines),
            None => Ok(lines),
        }
    }

    /// Leaves out the header where it comes again, as it does in files that were joined. One that may be data stays.
    pub fn without_headers(&self, lines: Lines) -> Lines {
        let FileFormat::Csv(format) = &self.sniffed.format else { return lines };
        let dialect = Dialect::new(format);
        let is_header = |line: &[u8]| {
            format.header_lines.iter().any(|own| dialect.repeats(line.trim_ascii_end(), own.trim_ascii_end()))
        };
        let each = || [0].iter().chain(&lines.ends).zip(&lines.ends).map(|(start, end)| &lines.text[*start..*end]);
        if self.sniffed.is_header_assumed || !each().any(is_header) {
            return lines;
        }
        let mut kept = Lines::default();
        for line in each().filter(|line| !is_header(line)) {
            kept.text.extend_from_slice(line);
            kept.ends.push(kept.text.len());
        }
        kept
    }

    pub fn encoder(&self, codec: Compression) -> Encoder {
        let extension = match &self.format {
            FileFormat::Csv(format) if format.field_delimiter.as_deref() == Some(b"\t") => ".tsv",
            FileFormat::Csv(_) => ".csv",
            FileFormat::Document(_) => ".json",
        };
        Encoder::for_lines(codec, self.header.clone(), extension)
    }

    pub fn next(&mut self) -> Result<Next> {
        let before = Position { lines: self.sniffed.skipped_lines(), ..Position::default() };
        match self.reader.next(&mut self.block) {
            Ok(true) => {}
            Ok(false) => return Ok(Next::End),
            Err(ReadError::Source(error)) if error.kind() == ErrorKind::WouldBlock => return Ok(Next::Stalled),
            Err(ReadError::Source(error)) => return Err(read_failure(&self.name, &error)),
            Err(ReadError::Record(error)) => return Err(reworded(error.after(before).in_file(&self.name))),
        }
        if self.expected.as_ref().is_some_and(|(width, dialect)| !self.block.has_width(*width, dialect)) {
            return Err(Error::data(Code::INVALID_VALUE, format!("The records of '{}' differ in width.", self.name)));
        }
        if !self.block.is_sound() {
            Decoder::new(&self.format, Mapping::default()).decode(&self.block, &mut |run| {
                let error =
                    |&record: &usize| reworded(run.records.error(record, true).after(before).in_file(&self.name));
                run.rejected.first().map(error).map_or(Ok(()), Err)
            })?;
        }
        let lines = self.block.lines(&self.format);
        if self.is_transcoded && str::from_utf8(&lines.text).is_err() {
            let message = format!("File '{}' has bytes that are not valid in its encoding", self.name);
            return Err(
                Error::data(Code::new(100144, "22000"), message).with_hint("Name the right one with --encoding.")
            );
        }
        Ok(Next::Lines(lines))
    }
}

/// Takes off the front of `lines` the records that start in its first `bytes`, and at least one.
pub fn take_front(lines: &mut Lines, bytes: u64) -> Lines {
    let count = lines.ends.partition_point(|end| (*end as u64) < bytes) + 1;
    take_records(lines, count)
}

pub fn take_records(lines: &mut Lines, count: usize) -> Lines {
    if count >= lines.ends.len() {
        return std::mem::take(lines);
    }
    let length = count.checked_sub(1).map_or(0, |last| lines.ends[last]);
    let front = Lines { text: lines.text.drain(..length).collect(), ends: lines.ends.drain(..count).collect() };
    lines.ends.iter_mut().for_each(|end| *end -= length);
    front
}
