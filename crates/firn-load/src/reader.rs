//! Starts a format's reader on a staged file, at its beginning or in its middle.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use firn_formats::containers::ReadAt;
use firn_formats::csv::{Dialect, guess_record_start};
use firn_formats::{
    Bytes, Compression, DocumentFormat, DocumentKind, FileFormat, Mapping, ReadError, Reader, Start, containers, json,
};
use firn_types::{Error, Result, SqlType};

use crate::StagedFile;
use crate::plan::Shape;
use crate::source::{open, read_error};

/// Reads the records from `start` that begin before `stop`. `stored` is at `start`, and is compressed only if the whole
/// file is to be read.
pub fn open_reader<'a>(
    stored: impl Read + Send + 'a,
    file: &StagedFile,
    format: &FileFormat,
    mapping: &Mapping,
    (start, stop): (Start, u64),
    block_bytes: usize,
) -> Result<Reader<'a>> {
    if let FileFormat::Document(format) = format
        && format.kind.is_columnar()
    {
        let stored = file.random_access().map_err(|error| read_error(file, &error))?;
        return open_columnar(stored, file, format, mapping, start.offset..stop);
    }
    let bytes = match (start.offset, stop) {
        (0, u64::MAX) => decompressed(stored, file, compression(format), is_text(format))?,
        _ => Box::new(stored),
    };
    Reader::stream(bytes, format, mapping, (start, stop), block_bytes).map_err(|error| reading_error(file, error))
}

/// Reads a whole stream, with so many `threads` decompressing it if its codec allows that.
pub fn open_shared<'a>(
    stored: impl Read + Send + 'a,
    file: &StagedFile,
    format: &FileFormat,
    mapping: &Mapping,
    threads: usize,
    block_bytes: usize,
) -> Result<Reader<'a>> {
    let bytes = decompressed_on(threads, stored, file, compression(format), is_text(format))?;
    Reader::stream(bytes, format, mapping, (Start::default(), u64::MAX), block_bytes)
        .map_err(|error| reading_error(file, error))
}

/// Reads the row groups that start in `range`.
pub fn open_columnar<'a>(
    stored: Arc<dyn ReadAt>,
    file: &StagedFile,
    format: &DocumentFormat,
    mapping: &Mapping,
    range: Range<u64>,
) -> Result<Reader<'a>> {
    let reader = containers::Reader::seekable(stored, format, mapping, range);
    reader.map(Reader::Container).map_err(|error| reading_error(file, error))
}

/// The name, type and nullability of each column that a Parquet, ORC or Avro file declares.
pub fn file_columns(file: &StagedFile, format: &FileFormat) -> Result<Vec<(String, SqlType, bool)>> {
    match open_reader(open(file, 0..0)?, file, format, &Mapping::default(), (Start::default(), u64::MAX), 0)? {
        Reader::Container(reader) => Ok(reader.columns()),
        _ => Ok(Vec::new()),
    }
}

/// The same without nullability, and the names of those whose type allows only NULL.
pub(crate) fn declared_columns(file: &StagedFile, format: &FileFormat) -> Result<Declared> {
    let reader = open_reader(open(file, 0..0)?, file, format, &Mapping::default(), (Start::default(), u64::MAX), 0)?;
    let Reader::Container(reader) = reader else { return Ok(Declared::default()) };
    let columns = reader.columns().into_iter().map(|(name, sql_type, _)| (name, sql_type)).collect();
    Ok(Declared { columns, nulls: reader.null_columns().to_vec() })
}

#[derive(Default)]
pub(crate) struct Declared {
    pub columns: Vec<(String, SqlType)>,
    pub nulls: Vec<String>,
}

pub fn decompressed<'a>(
    stored: impl Read + Send + 'a,
    file: &StagedFile,
    compression: Compression,
    is_text: bool,
) -> Result<Bytes<'a>> {
    decompressed_on(1, stored, file, compression, is_text)
}

fn decompressed_on<'a>(
    threads: usize,
    stored: impl Read + Send + 'a,
    file: &StagedFile,
    compression: Compression,
    is_text: bool,
) -> Result<Bytes<'a>> {
    let capacity = file.size.clamp(Compression::SNIFF_LEN as u64, 128 << 10) as usize;
    let mut stored = BufReader::with_capacity(capacity, stored);
    let head = stored.fill_buf().map_err(|error| read_error(file, &error))?;
    let head = &head[..head.len().min(Compression::SNIFF_LEN)];
    let codec = match compression {
        Compression::Auto if !is_text => Compression::detect(head, &file.name),
        named if !is_text => named,
        _ => compression.resolve(head, &file.name)?,
    };
    codec.decoder_on(threads, stored).map_err(|error| read_error(file, &error))
}

pub fn reading_error(file: &StagedFile, error: ReadError) -> Error {
    match error {
        ReadError::Source(error) => read_error(file, &error),
        ReadError::Record(error) => error.in_file(&file.name),
    }
}

/// How a file can be shared among threads. One that cannot be read is found out when its turn comes.
pub fn shape(file: &StagedFile, format: &FileFormat, threads: usize) -> Shape {
    /// With fewer row groups than this for each, the threads' shares would be too uneven.
    const PARTS_PER_THREAD: usize = 3;
    if !file.is_worth_a_look() {
        return if Compression::of_suffix(&file.name).is_some() { Shape::Compressed } else { Shape::Whole };
    }
    if let FileFormat::Document(document) = format
        && !is_text(format)
    {
        let opened = file.random_access().ok().filter(|_| document.kind.is_columnar());
        let parts = opened.and_then(|opened| containers::parts(opened, document).ok()).map_or(0, |parts| parts.len());
        return if parts >= PARTS_PER_THREAD * threads { Shape::Divisible } else { Shape::Compressed };
    }
    let head = window(file, 0, Compression::SNIFF_LEN);
    let codec = head.and_then(|head| compression(format).resolve(&head, &file.name));
    match format {
        _ if codec != Ok(Compression::None) => Shape::Compressed,
        FileFormat::Csv(format) if format.skip_footer > 0 => Shape::Whole,
        FileFormat::Csv(format) if format.encoding.is_utf8() && Dialect::new(format).has_records() => Shape::Divisible,
        FileFormat::Document(format) if format.kind == DocumentKind::Json && format.encoding.is_utf8() => {
            Shape::Divisible
        }
        _ => Shape::Whole,
    }
}

/// The likeliest start of the first record that starts in `range` or after it.
pub fn guess_start(file: &StagedFile, format: &FileFormat, range: Range<u64>) -> Result<Start> {
    const WINDOW: usize = 64 << 10;
    let at = |offset| Start { offset, in_array: false };
    for offset in (range.start..range.end.min(file.size)).step_by(WINDOW / 2) {
        let guess = match format {
            FileFormat::Csv(format) => {
                let dialect = Dialect::new(format);
                let from = offset.saturating_sub(dialect.line_end().len() as u64);
                guess_record_start(&dialect, &window(file, from, WINDOW)?).map(|found| at(from + found as u64))
            }
            FileFormat::Document(format) if format.kind == DocumentKind::Json => {
                let (head, from) = (window(file, 0, 4 << 10)?, offset.saturating_sub(1));
                json::guess_start(format, &head, &window(file, from, WINDOW)?, from)
            }
            // A columnar reader takes the row groups that start in its range.
            FileFormat::Document(_) => Some(at(offset)),
        };
        if let Some(guess) = guess {
            return Ok(guess);
        }
    }
    Ok(at(file.size))
}

fn compression(format: &FileFormat) -> Compression {
    match format {
        FileFormat::Csv(format) => format.compression,
        FileFormat::Document(format) => format.compression,
    }
}

fn is_text(format: &FileFormat) -> bool {
    !matches!(format, FileFormat::Document(format) if !matches!(format.kind, DocumentKind::Json | DocumentKind::Xml))
}

pub fn window(file: &StagedFile, offset: u64, length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    let read = open(file, offset..offset + length as u64)?.take(length as u64).read_to_end(&mut bytes);
    read.map_err(|error| read_error(file, &error))?;
    Ok(bytes)
}
