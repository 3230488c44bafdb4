//! One Parquet file: its row groups and its footer.

use std::io::Write;
use std::sync::Arc;

use firn_types::{Carrier, ColumnStats, ColumnView, Schema, Values, VariantStorage};
use parquet::basic::{ColumnOrder, Compression, ZstdLevel};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
    SortingColumn,
};
use parquet::schema::types::SchemaDescPtr;
use rayon::prelude::*;

use crate::field::{FieldEncoder, Share};
use crate::pages::PageCompressor;
use crate::schema::descriptor;
use crate::variant::MAX_PATHS;
use crate::{CodedColumn, Effort, checksums};

pub(crate) const MAGIC: &[u8] = b"PAR1";
/// A column this large ends its row group. More would compress no better, and only start for the disk later.
const CHUNK_BYTES: usize = 12 << 20;

#[derive(Clone, Debug)]
pub struct WriterOptions {
    pub zstd_level: i32,
    pub row_group_rows: usize,
    /// A row group also ends once it holds this many bytes, compressed. Memory in use stays within a few times this.
    pub row_group_bytes: usize,
    pub variant_storage: VariantStorage,
    /// Key-value pairs for the footer.
    pub footer: Vec<(String, String)>,
    /// For a file that is written by [`FileWriter::write_group`].
    pub effort: Option<Effort>,
    /// The places of the scalar columns by which the rows are sorted.
    pub sorted_by: Vec<usize>,
}

impl Default for WriterOptions {
    fn default() -> WriterOptions {
        WriterOptions {
            zstd_level: 1,
            row_group_rows: 1 << 20,
            row_group_bytes: 48 << 20,
            variant_storage: VariantStorage::default(),
            footer: Vec::new(),
            effort: None,
            sorted_by: Vec::new(),
        }
    }
}

#[derive(Debug)]
pub struct FileSummary {
    pub size: u64,
    pub rows: u64,
    pub columns: Vec<ColumnStats>,
    /// Of the footer.
    pub checksum: u64,
}

pub struct FileWriter<W> {
    sink: W,
    size: u64,
    schema: Schema,
    options: WriterOptions,
    compressor: PageCompressor,
    fields: Vec<FieldEncoder>,
    buffered_rows: usize,
    row_groups: Vec<RowGroupMetaData>,
    chunk_crcs: Vec<u32>,
}

impl<W: Write> FileWriter<W> {
    pub fn new(mut sink: W, schema: &Schema, options: WriterOptions) -> Result<FileWriter<W>> {
        let variants = schema.columns.iter().filter(|column| column.is_variant()).count();
        let share = Share {
            row_group_rows: options.row_group_rows,
            row_group_bytes: options.row_group_bytes / schema.columns.len().max(1),
            paths: (4 * MAX_PATHS / variants.max(1)).min(MAX_PATHS),
            effort: options.effort,
        };
        let fields = schema.columns.iter().map(|column| FieldEncoder::new(column, options.variant_storage, share));
        sink.write_all(MAGIC)?;
        Ok(FileWriter {
            sink,
            size: MAGIC.len() as u64,
            schema: schema.clone(),
            compressor: PageCompressor::new(options.zstd_level)?,
            fields: fields.collect::<Result<_>>()?,
            options,
            buffered_rows: 0,
            row_groups: Vec::new(),
            chunk_crcs: Vec::new(),
        })
    }

    /// Bytes in finished row groups.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Adds the same rows of every column. Pages and row groups end only between calls, so a call should carry
    /// no more than some thousands of rows.
    pub fn write(&mut self, columns: &[ColumnView<'_>]) -> Result<()> {
        self.add_to_row_group(columns)?;
        let sizes = self.fields.iter().map(FieldEncoder::buffered_bytes);
        let (all, largest) = sizes.fold((0, 0), |(all, largest), size| (all + size, size.max(largest)));
        if self.buffered_rows >= self.options.row_group_rows
            || all >= self.options.row_group_bytes
            || largest >= CHUNK_BYTES
        {
            self.finish_row_group()?;
        }
        Ok(())
    }

    /// As [`FileWriter::write`], but the row group goes on until [`FileWriter::finish_row_group`].
    pub fn add_to_row_group(&mut self, columns: &[ColumnView<'_>]) -> Result<()> {
        let rows = columns.first().map_or(0, ColumnView::rows);
        self.check(columns, rows)?;
        if self.buffered_rows == 0 && self.row_groups.is_empty() {
            self.share_by_size(columns);
        }
        for (field, &view) in self.fields.iter_mut().zip(columns) {
            field.write(view, &mut self.compressor)?;
        }
        self.buffered_rows += rows;
        Ok(())
    }

    /// An equal share would starve the one long text among hundreds of sparse columns.
    fn share_by_size(&mut self, columns: &[ColumnView<'_>]) {
        let size = |view: &ColumnView<'_>| match view.values {
            Values::Bytes { extents, .. } => extents.iter().map(|extent| 4 + u64::from(extent.len)).sum(),
            numbers => 8 * numbers.len() as u64,
        };
        let all = columns.iter().map(size).sum::<u64>().max(1);
        for (field, view) in self.fields.iter_mut().zip(columns) {
            field.raise_share((self.options.row_group_bytes as f64 * size(view) as f64 / all as f64) as usize);
        }
    }

    /// Writes these rows as one row group, on all the threads of the current pool.
    pub fn write_group(&mut self, columns: &[CodedColumn], rows: &[u32]) -> Result<()> {
        let fields = self.fields.par_iter_mut().zip(columns).with_max_len(1);
        fields.try_for_each(|(field, column)| field.write_chunk(column, rows))?;
        self.buffered_rows = rows.len();
        self.finish_row_group()
    }

    fn check(&self, columns: &[ColumnView<'_>], rows: usize) -> Result<()> {
        let fits = |(view, column): (&ColumnView<'_>, &firn_types::Column)| {
            let carrier = match view.values {
                Values::Narrow(_) => Carrier::Narrow,
                Values::Wide(_) => Carrier::Wide,
                Values::Bytes { .. } => Carrier::Bytes,
            };
            carrier == column.sql_type.carrier()
                && view.rows() == rows
                && (column.nullable || view.values.len() == rows)
        };
        if columns.len() == self.schema.columns.len() && columns.iter().zip(&self.schema.columns).all(fits) {
            Ok(())
        } else {
            Err(ParquetError::General("the rows do not fit the table's columns".into()))
        }
    }

    /// Settles which leaves the file has, if that is still open.
    fn descriptor(&mut self) -> Result<SchemaDescPtr> {
        if let Some(first) = self.row_groups.first() {
            return Ok(first.schema_descr_ptr());
        }
        self.fields.iter_mut().try_for_each(|field| field.settle(&mut self.compressor))?;
        descriptor(self.fields.iter().map(|field| field.parquet_type.clone()).collect()).map(Arc::new)
    }

    pub fn finish_row_group(&mut self) -> Result<()> {
        if self.buffered_rows == 0 {
            return Ok(());
        }
        let descriptor = self.descriptor()?;
        let (start, rows) = (self.size as i64, std::mem::take(&mut self.buffered_rows) as i64);
        let mut chunks = Vec::with_capacity(descriptor.num_columns());
        for (position, encoder) in self.fields.iter_mut().flat_map(|field| &mut field.leaves).enumerate() {
            encoder.finish_chunk(&mut self.compressor)?;
            let (dictionary, data) = (&encoder.chunk.dictionary_page, &encoder.chunk.data_pages);
            let size = encoder.chunk.size();
            let metadata = ColumnChunkMetaData::builder(descriptor.column(position))
                .set_compression(Compression::ZSTD(ZstdLevel::default()))
                .set_encodings(encoder.chunk.encodings())
                .set_num_values(encoder.chunk.slots as i64)
                .set_dictionary_page_offset((!dictionary.bytes.is_empty()).then_some(self.size as i64))
                .set_data_page_offset(self.size as i64 + dictionary.bytes.len() as i64)
                .set_total_compressed_size(size as i64)
                .set_total_uncompressed_size((dictionary.uncompressed_size + data.uncompressed_size) as i64)
                .set_statistics(encoder.chunk.bounds.parquet_statistics(encoder.sql_type, encoder.layout));
            chunks.push(metadata.build()?);
            self.chunk_crcs.push(encoder.chunk.crc());
            self.sink.write_all(&dictionary.bytes)?;
            self.sink.write_all(&data.bytes)?;
            self.size += size as u64;
        }
        self.fields.iter_mut().for_each(FieldEncoder::start_chunks);
        let key = |place: &usize| {
            let column_idx = self.fields[..*place].iter().map(|field| field.leaves.len() as i32).sum();
            SortingColumn { column_idx, descending: false, nulls_first: false }
        };
        let row_group = RowGroupMetaData::builder(descriptor.clone())
            .set_sorting_columns(
                Some(self.options.sorted_by.iter().map(key).collect()).filter(|keys: &Vec<_>| !keys.is_empty()),
            )
            .set_num_rows(rows)
            .set_file_offset(start)
            .set_total_byte_size(chunks.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
            .set_column_metadata(chunks);
        self.row_groups.push(row_group.build()?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<(W, FileSummary)> {
        self.finish_row_group()?;
        let rows: i64 = self.row_groups.iter().map(RowGroupMetaData::num_rows).sum();
        let descriptor = self.descriptor()?;
        let columns = self.fields.iter().filter_map(FieldEncoder::stats).collect();
        for field in &self.fields {
            self.options.footer.extend(field.footer(rows as u64)?);
        }
        let footer = footer(descriptor, self.row_groups, self.options.footer, &self.chunk_crcs)?;
        self.sink.write_all(&footer)?;
        let (size, checksum) = (self.size + footer.len() as u64, checksums::of_footer(&footer));
        Ok((self.sink, FileSummary { size, rows: rows as u64, columns, checksum }))
    }
}

/// All that follows the last column chunk.
pub(crate) fn footer(
    descriptor: SchemaDescPtr,
    row_groups: Vec<RowGroupMetaData>,
    mut pairs: Vec<(String, String)>,
    chunk_crcs: &[u32],
) -> Result<Vec<u8>> {
    pairs.push(checksums::footer_entry(chunk_crcs));
    let orders = descriptor.columns().iter().map(|column| ColumnOrder::TYPE_DEFINED_ORDER(column.sort_order()));
    let file = FileMetaData::new(
        1,
        row_groups.iter().map(RowGroupMetaData::num_rows).sum(),
        // Readers parse this, and distrust the statistics of files whose writer they cannot make out.
        Some(concat!("firn version ", env!("CARGO_PKG_VERSION"), " (build release)").into()),
        Some(pairs.into_iter().map(|(key, value)| KeyValue::new(key, value)).collect()),
        descriptor.clone(),
        Some(orders.collect()),
    );
    let mut footer = Vec::new();
    ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(file, row_groups)).finish()?;
    Ok(footer)
}
