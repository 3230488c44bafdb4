//! One reader, block and decoder for all formats, so that a load need not know which it has.

use std::io::Read;

use firn_types::Result;

use crate::{
    DocumentKind, FileFormat, Mapping, Origin, Outliers, Position, ReadError, Run, Start, containers, csv, json,
};

pub type Bytes<'a> = Box<dyn Read + Send + 'a>;

/// Cuts a file into blocks of whole records, in order.
pub enum Reader<'a> {
    Csv(Box<csv::Reader<Bytes<'a>>>),
    Json(Box<json::Reader<Bytes<'a>>>),
    Container(containers::Reader<'a>),
}

/// A block can be used again, and on another thread.
#[derive(Default)]
pub struct Block {
    csv: csv::Block,
    json: json::Block,
    container: containers::Block,
}

/// Turns blocks into typed columns.
pub enum Decoder {
    Csv(Box<csv::Decoder>),
    Json(Box<json::Decoder>),
    Container(Box<containers::Decoder>),
}

impl<'a> Reader<'a> {
    /// Reads the records that start before `stop`. `source` is decompressed, and is at `start` in its file.
    /// Parquet and ORC are not streams: see [`containers::Reader::seekable`].
    pub fn stream(
        source: Bytes<'a>,
        format: &FileFormat,
        mapping: &Mapping,
        (start, stop): (Start, u64),
        block_bytes: usize,
    ) -> Result<Reader<'a>, ReadError> {
        Ok(match format {
            FileFormat::Csv(format) => {
                let (mut text, dialect) = (format.encoding.decoder(source), csv::Dialect::new(format));
                if format.skip_footer > 0 {
                    text = Box::new(csv::WithoutFooter::new(text, dialect.clone(), format.skip_footer));
                }
                Reader::Csv(Box::new(csv::Reader::new(text, format, dialect, start.offset, stop, block_bytes)))
            }
            FileFormat::Document(format) if format.kind == DocumentKind::Json => Reader::Json(Box::new(
                json::Reader::new(format.encoding.decoder(source), format, start, stop, block_bytes),
            )),
            FileFormat::Document(format) => Reader::Container(containers::Reader::stream(source, format, mapping)?),
        })
    }

    /// Fills `block` with the next records; false when there are none. If a text file's source would block after its
    /// header, this gives the records that are whole, or else that error, and may be called again.
    pub fn next(&mut self, block: &mut Block) -> Result<bool, ReadError> {
        match self {
            Reader::Csv(reader) => reader.next(&mut block.csv),
            Reader::Json(reader) => reader.next(&mut block.json),
            Reader::Container(reader) => reader.next(&mut block.container),
        }
    }

    /// Where the next record starts, and what has been read up to there.
    pub fn position(&self) -> Position {
        match self {
            Reader::Csv(reader) => reader.position(),
            Reader::Json(reader) => reader.position(),
            Reader::Container(reader) => reader.position(),
        }
    }

    /// It completes "File 'name' ...".
    pub fn warning(&self) -> Option<&'static str> {
        match self {
            Reader::Csv(reader) => reader.warning(),
            Reader::Json(_) | Reader::Container(_) => None,
        }
    }
}

/// Whole records as text.
#[derive(Default)]
pub struct Lines {
    pub text: Vec<u8>,
    /// Where each ends, after its delimiter.
    pub ends: Vec<usize>,
}

impl Block {
    /// For CSV and JSON: whether every record is known to end where it seems to. If not, a [`Decoder`] says why.
    pub fn is_sound(&self) -> bool {
        self.csv.is_sound() && self.json.is_sound()
    }

    /// For CSV: whether each record that is not blank has so many fields.
    pub fn has_width(&self, width: usize, dialect: &csv::Dialect) -> bool {
        self.csv.has_width(width, dialect)
    }

    /// For CSV and JSON.
    pub fn lines(&self, format: &FileFormat) -> Lines {
        match format {
            FileFormat::Csv(format) => self.csv.lines(&csv::Dialect::new(format)),
            FileFormat::Document(_) => self.json.lines(),
        }
    }

    /// For CSV.
    pub fn count_into(&self, census: &mut csv::Census, dialect: &csv::Dialect) {
        census.add(dialect, &self.csv);
    }

    /// For CSV: how many fields the widest of its first `records` has.
    pub fn most_fields(&self, records: usize) -> usize {
        self.csv.most_fields(records)
    }

    pub fn memory(&self) -> usize {
        self.csv.memory() + self.json.memory() + self.container.memory()
    }
}

impl Decoder {
    pub fn new(format: &FileFormat, mapping: Mapping) -> Decoder {
        match format {
            FileFormat::Csv(format) => {
                Decoder::Csv(Box::new(csv::Decoder::new(format, csv::Dialect::new(format), mapping)))
            }
            FileFormat::Document(format) if format.kind == DocumentKind::Json => {
                Decoder::Json(Box::new(json::Decoder::new(format, mapping)))
            }
            FileFormat::Document(format) => Decoder::Container(Box::new(containers::Decoder::new(format, mapping))),
        }
    }

    /// Gives `take` each run of the block in turn.
    pub fn decode(&mut self, block: &Block, take: &mut dyn FnMut(Run<'_>) -> Result<()>) -> Result<()> {
        match self {
            Decoder::Csv(decoder) => decoder.decode(&block.csv, take),
            Decoder::Json(decoder) => decoder.decode(&block.json, take),
            Decoder::Container(decoder) => decoder.decode(&block.container, take),
        }
    }

    /// Those of each origin since the last call, which `take` is to empty. Their rows count from the start of the block.
    pub fn take_outliers(&mut self, take: &mut dyn FnMut(&Origin, &mut Outliers)) {
        match self {
            Decoder::Csv(decoder) => decoder.take_outliers(take),
            Decoder::Json(decoder) => decoder.take_outliers(take),
            Decoder::Container(_) => {}
        }
    }
}

impl FileFormat {
    /// How text in such a file becomes values.
    pub fn text_formats(&self) -> &firn_types::convert::TextFormats {
        match self {
            FileFormat::Csv(format) => &format.text,
            FileFormat::Document(format) => &format.text,
        }
    }
}
