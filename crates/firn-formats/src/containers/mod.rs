//! Parquet, ORC, Avro and XML: the formats that a library parses.
//!
//! A [`Reader`] cuts a file into [`Block`]s, and a [`Decoder`] turns a block into typed columns on any thread. Each
//! format shows its records to the decoder through `rows::Rows`, and `leaf` says what a stored scalar means. Parquet
//! and ORC share `parts` and `tree`, and their columns mostly take the short way in `direct`.

mod avro;
mod decoder;
mod direct;
mod guard;
mod leaf;
mod lookup;
mod orc;
mod parquet;
mod parts;
mod rows;
mod source;
mod tree;
mod value;
mod xml;

use std::io::{Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

pub use decoder::Decoder;
pub use guard::{Failure, guarded};
use guard::{check_signature, unreadable};
pub use parquet::crc::check_pages as check_parquet_pages;
pub use parquet::footer::decode as decode_parquet_footer;
pub use parquet::typed::{TypedColumn, TypedParquet, TypedReader};
use parts::{Opened, PartReader};
use rows::{Cutter, FileColumn, Rows};
pub use source::ReadAt;
use source::Source;
pub use xml::{escape as escape_xml, parse as parse_xml};

use crate::{Compression, DocumentFormat, DocumentKind, Mapping, Position, ReadError};

/// Whole records. A block can be used again, and on another thread.
#[derive(Default)]
pub struct Block {
    records: Option<Box<dyn Rows>>,
    start: Position,
}

impl Block {
    pub fn start(&self) -> Position {
        self.start
    }

    pub fn rows(&self) -> usize {
        self.records.as_ref().map_or(0, |records| records.len())
    }

    pub fn memory(&self) -> usize {
        self.records.as_ref().map_or(0, |records| records.memory())
    }
}

pub struct Reader<'a> {
    /// `None` after the end or an error.
    cutter: Option<Box<dyn Cutter + 'a>>,
    columns: Vec<FileColumn>,
    null_columns: Vec<String>,
    position: Position,
}

impl<'a> Reader<'a> {
    /// Reads the row groups or stripes that start in `range`, and of them only the columns that `mapping` needs.
    pub fn seekable(
        file: Arc<dyn ReadAt>,
        format: &DocumentFormat,
        mapping: &Mapping,
        range: Range<u64>,
    ) -> Result<Reader<'a>, ReadError> {
        let mut opened = open(file, format, mapping)?;
        let (columns, offset) = (std::mem::take(&mut opened.columns), range.start);
        let null_columns = std::mem::take(&mut opened.null_columns);
        let cutter = Box::new(PartReader::new(format.kind, opened, range));
        Ok(Reader { cutter: Some(cutter), columns, null_columns, position: Position { offset, ..Position::default() } })
    }

    /// Reads a whole Avro or XML file, which `source` has already decompressed.
    pub fn stream(
        mut source: Box<dyn Read + Send + 'a>,
        format: &DocumentFormat,
        mapping: &Mapping,
    ) -> Result<Reader<'a>, ReadError> {
        let (mut head, mut null_columns) = (Vec::new(), Vec::new());
        if format.kind == DocumentKind::Xml {
            source = format.encoding.decoder(source);
        }
        source.by_ref().take(Compression::SNIFF_LEN as u64).read_to_end(&mut head).map_err(ReadError::Source)?;
        let (cutter, columns): (Box<dyn Cutter + 'a>, _) = if format.kind == DocumentKind::Xml {
            if !head.is_empty() {
                check_signature(&head, format.kind)?;
            }
            (Box::new(xml::Elements::new(head, source, format)?), Vec::new())
        } else {
            check_signature(&head, format.kind)?;
            let file = avro::Container::open(Cursor::new(head).chain(source), mapping);
            let file = file.map_err(|failure| unreadable(format.kind, failure))?;
            let columns = file.columns();
            null_columns = file.null_columns();
            (Box::new(file), columns)
        };
        Ok(Reader { cutter: Some(cutter), columns, null_columns, position: Position::default() })
    }

    /// Fills `block` with the next records. Returns whether there were any.
    pub fn next(&mut self, block: &mut Block) -> Result<bool, ReadError> {
        *block = Block { records: None, start: self.position };
        if let Some(mut cutter) = self.cutter.take() {
            block.records = cutter.cut(&mut self.position)?;
            self.cutter = block.records.is_some().then_some(cutter);
            self.position.rows += block.rows() as u64;
        }
        Ok(block.records.is_some())
    }

    /// What has been read so far. In the end its offset is that of the range's or the stream's end.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The name, type and nullability of all the file's top-level columns.
    pub fn columns(&self) -> Vec<FileColumn> {
        self.columns.clone()
    }

    /// The names of those whose type allows only NULL, and so says nothing of the column in other files.
    pub fn null_columns(&self) -> &[String] {
        &self.null_columns
    }
}

/// Where a Parquet or ORC file can be split: the rising offsets at which its row groups or stripes start.
pub fn parts(file: Arc<dyn ReadAt>, format: &DocumentFormat) -> Result<Vec<u64>, ReadError> {
    let starts: Vec<u64> = open(file, format, &Mapping::default())?.parts.iter().map(|part| part.start).collect();
    // Parts that are stored out of order stay together, which keeps their rows in order.
    Ok(if starts.is_sorted_by(|a, b| a < b) { starts } else { starts.into_iter().min().into_iter().collect() })
}

/// The field id and the name of each top-level column of a Parquet file.
pub fn parquet_fields(file: Arc<dyn ReadAt>) -> Result<Vec<(Option<i32>, String)>, ReadError> {
    let source = Source::new(file).map_err(ReadError::Source)?;
    guarded(|| parquet::fields(&source)).map_err(|failure| unreadable(DocumentKind::Parquet, failure))
}

fn open(file: Arc<dyn ReadAt>, format: &DocumentFormat, mapping: &Mapping) -> Result<Opened, ReadError> {
    let source = Source::new(file).map_err(ReadError::Source)?;
    let head = source.range(0, source.size.min(Compression::SNIFF_LEN as u64)).map_err(ReadError::Source)?;
    check_signature(&head, format.kind)?;
    let opened = guarded(|| match format.kind {
        DocumentKind::Orc => orc::open(source, mapping),
        _ => parquet::open(source, format, mapping),
    });
    opened.map_err(|failure| unreadable(format.kind, failure))
}
