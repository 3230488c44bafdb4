//! Checks the bytes of a table's data file before anything decodes them. Every reader of such files goes through here.
//!
//! The log vouches for the footer, and the footer for each column chunk (see [`firn_parquet::checksums`]). A file with no
//! checksum in the log is held to its row count, and to whatever CRCs its pages have.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use bytes::Bytes;
use firn_formats::containers::{check_parquet_pages, decode_parquet_footer, guarded};
use firn_parquet::checksums;
use firn_store::Location;
use firn_table::Table;
use firn_types::companion::{self, Rests};
use firn_types::{Column, DataFile, Error, OwnedColumn, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::ColumnDescPtr;

const MAGIC: &[u8] = b"PAR1";
/// The footer's length, and the magic.
const TAIL_BYTES: u64 = 8;

/// What the log says about a data file.
#[derive(Clone, Debug)]
pub struct StoredFile {
    name: String,
    file: DataFile,
}

/// A footer that has passed its checks.
#[derive(Debug)]
pub struct Footer {
    pub metadata: Arc<ParquetMetaData>,
    /// The end of the file, from the footer on.
    pub bytes: Bytes,
    /// In the order of their places in the file.
    chunks: Vec<Chunk>,
}

#[derive(Debug)]
struct Chunk {
    range: Range<u64>,
    group: usize,
    leaf: usize,
    crc: Option<u32>,
}

impl Footer {
    /// Where the column chunks are, in rising order.
    pub fn chunks(&self) -> impl Iterator<Item = Range<u64>> {
        self.chunks.iter().map(|chunk| chunk.range.clone())
    }
}

impl StoredFile {
    pub fn new(table: &Location, file: &DataFile) -> StoredFile {
        let mut file = file.clone();
        // A scan holds one of these for each file, and has no use for their statistics.
        file.columns = Vec::new();
        StoredFile { name: format!("{table}/{}", file.path), file }
    }

    pub fn size(&self) -> u64 {
        self.file.size
    }

    pub fn has_checksum(&self) -> bool {
        self.file.checksum.is_some()
    }

    pub fn unreadable(&self, cause: impl Display) -> Error {
        Error::storage(format_args!("read '{}'", self.name), cause)
    }

    pub fn damaged(&self, cause: impl Display) -> Error {
        self.unreadable(format_args!("the file is damaged: {cause}"))
            .with_hint("Restore it from a backup. firn verify lists all the damage in a table.")
    }

    /// `found` is `None` if there is no such file.
    pub fn check_size(&self, found: Option<u64>) -> Result<()> {
        match found {
            Some(size) if size == self.file.size => Ok(()),
            Some(size) => Err(self.damaged(format_args!("it has {size} bytes, and should have {}", self.file.size))),
            None => Err(self.unreadable("the file is missing")),
        }
    }

    /// Where the bytes for [`StoredFile::footer_range`] are.
    pub fn tail_range(&self) -> Range<u64> {
        self.file.size.saturating_sub(TAIL_BYTES)..self.file.size
    }

    /// Where the bytes for [`StoredFile::check_footer`] are.
    pub fn footer_range(&self, tail: &[u8]) -> Result<Range<u64>> {
        let length = tail.strip_suffix(MAGIC).and_then(|length| length.try_into().ok()).map(u32::from_le_bytes);
        let start = length.and_then(|length| self.file.size.checked_sub(u64::from(length) + TAIL_BYTES));
        Ok(start.ok_or_else(|| self.damaged("it does not end with a Parquet footer"))?..self.file.size)
    }

    pub fn check_footer(&self, bytes: Bytes, options: Option<&ParquetMetaDataOptions>) -> Result<Footer> {
        let thrift = &bytes[..bytes.len().saturating_sub(TAIL_BYTES as usize)];
        let metadata = match self.file.checksum {
            Some(expected) if checksums::of_footer(&bytes) != expected => {
                return Err(self.damaged("its footer does not match the checksum in the table's log"));
            }
            Some(_) => ParquetMetaDataReader::decode_metadata_with_options(thrift, options).map_err(Into::into),
            None => guarded(|| decode_parquet_footer(thrift, self.file.size, options)),
        };
        let metadata = metadata.map_err(|cause| self.damaged(cause))?;
        let rows: i128 = metadata.row_groups().iter().map(|group| i128::from(group.num_rows())).sum();
        if rows != i128::from(self.file.rows) {
            return Err(self.damaged(format_args!("it has {rows} rows, and should have {}", self.file.rows)));
        }
        let mut crcs = self.file.checksum.and_then(|_| checksums::in_footer(&metadata)).into_iter().flatten();
        let mut chunks = Vec::new();
        for (group, row_group) in metadata.row_groups().iter().enumerate() {
            for (leaf, column) in row_group.columns().iter().enumerate() {
                let crc = crcs.next();
                if row_group.num_rows() > 0 {
                    let (start, length) = column.byte_range();
                    chunks.push(Chunk { range: start..start + length, group, leaf, crc });
                }
            }
        }
        chunks.sort_by_key(|chunk| chunk.range.start);
        Ok(Footer { metadata: Arc::new(metadata), bytes, chunks })
    }

    /// Checks what was read from `start` on. In a file with checksums, that has to be one whole chunk.
    pub fn check_chunk(&self, footer: &Footer, start: u64, bytes: &[u8]) -> Result<()> {
        let range = start..start + bytes.len() as u64;
        let chunk = footer.chunks[..footer.chunks.partition_point(|chunk| chunk.range.start <= start)].last();
        let place = |chunk: &Chunk| {
            let column = footer.metadata.row_group(chunk.group).column(chunk.leaf).column_path();
            format!("column {} in row group {}", column.string(), chunk.group + 1)
        };
        match chunk {
            Some(chunk @ Chunk { crc: Some(expected), .. }) if chunk.range == range => {
                if checksums::of_chunk(bytes) != *expected {
                    return Err(self.damaged(format_args!("{} does not match its checksum", place(chunk))));
                }
                Ok(())
            }
            _ if self.has_checksum() => {
                Err(Error::internal(format_args!("no checksum covers bytes {range:?} of '{}'", self.name)))
            }
            Some(chunk) if range.end <= chunk.range.end => check_parquet_pages(bytes)
                .map_err(|cause| self.damaged(format_args!("a page of {}: {cause}", place(chunk)))),
            // Another writer's page index or Bloom filter.
            _ => Ok(()),
        }
    }

    /// All of `range`, not yet checked.
    pub fn read(&self, table: &Table, range: Range<u64>) -> Result<Bytes> {
        let failure = match table.read_data(&self.file, range.clone()) {
            Ok(bytes) if bytes.len() as u64 == range.end - range.start => return Ok(bytes),
            Ok(_) => self.damaged("it ends early"),
            Err(error) => error,
        };
        // Stores have many ways to refuse a range of a file that is cut short.
        if let Ok(size) = table.stored_size(&self.file) {
            self.check_size(size)?;
        }
        Err(failure)
    }

    /// One whole column chunk, checked.
    pub fn read_chunk(&self, table: &Table, footer: &Footer, range: Range<u64>) -> Result<Bytes> {
        let bytes = self.read(table, range.clone())?;
        self.check_chunk(footer, range.start, &bytes).map(|()| bytes)
    }

    /// The values of a scalar column in one row group of a file that firn wrote, so many `rows` at a time.
    pub(crate) fn column(
        &self,
        table: &Table,
        footer: &Footer,
        group: usize,
        column: &Column,
        rows: usize,
    ) -> Result<impl Iterator<Item = Result<OwnedColumn>> + use<'_>> {
        let (schema, sql_type) = (footer.metadata.file_metadata().schema_descr(), column.sql_type);
        let open = |id: i32| {
            let has_id =
                |leaf: &ColumnDescPtr| leaf.path().parts().len() == 1 && leaf.self_type().get_basic_info().id() == id;
            let Some(leaf) = schema.columns().iter().position(has_id) else { return Ok(None) };
            let (start, length) = footer.metadata.row_group(group).column(leaf).byte_range();
            let chunk = Placed { start, bytes: self.read_chunk(table, footer, start..start + length)? };
            let reader =
                ArrowReaderMetadata::try_new(footer.metadata.clone(), Default::default()).and_then(|metadata| {
                    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(chunk, metadata)
                        .with_row_groups(vec![group]);
                    builder.with_projection(ProjectionMask::leaves(schema, [leaf])).with_batch_size(rows).build()
                });
            reader.map(Some).map_err(|cause| self.damaged(cause))
        };
        let values = open(column.id)?.ok_or_else(|| self.damaged("it lacks a column"))?;
        let mut rests = open(companion::id(column.id))?;
        let mut whole = move |stored: &ArrayRef| match rests.as_mut().and_then(Iterator::next).transpose()? {
            _ if !sql_type.is_time() => arrow::compute::cast(stored, &sql_type.arrow_type()),
            rests => {
                companion::join(stored, Rests::new(rests.as_ref().map(|own| own.column(0)), sql_type.has_offsets()))
            }
        };
        Ok(values.map(move |batch| {
            let array = batch.and_then(|batch| whole(batch.column(0)));
            OwnedColumn::from_array(&array.map_err(|cause| self.damaged(cause))?, sql_type)
        }))
    }

    pub fn read_footer(&self, table: &Table) -> Result<Footer> {
        let range = self.footer_range(&self.read(table, self.tail_range())?)?;
        self.check_footer(self.read(table, range)?, None)
    }

    /// No reader of firn's needs the magic at the start, but others do.
    pub fn check_start(&self, table: &Table) -> Result<()> {
        if self.read(table, 0..MAGIC.len() as u64)? != MAGIC {
            return Err(self.damaged("it does not start as a Parquet file does"));
        }
        Ok(())
    }
}

/// Some bytes of a file, read by their offsets in it.
struct Placed {
    start: u64,
    bytes: Bytes,
}

impl Length for Placed {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Placed {
    type T = <Bytes as ChunkReader>::T;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        self.bytes.get_read(start - self.start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.bytes.get_bytes(start - self.start, length)
    }
}
