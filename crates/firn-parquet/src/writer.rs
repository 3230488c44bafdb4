//! One Parquet file: its row groups and its footer.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use firn_types::{Carrier, ColumnStats, ColumnView, Schema, Values, VariantStorage};
use parquet::basic::{ColumnOrder, Compression, ZstdLevel};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
    SortingColumn,
};
use parquet::schema::types::{ColumnDescPtr, SchemaDescPtr};
use rayon::prelude::*;

use crate::column::ColumnEncoder;
use crate::field::{FieldEncoder, Share};
use crate::page_index::{self, ChunkIndex};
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
    /// How many of [`WriterOptions::sorted_by`] a reader finds in order, which does not see companions.
    pub sorted_keys: usize,
    /// Where each row group starts.
    pub splits: Vec<u64>,
}

/// A column chunk in the file, and its CRC.
type Written = (ColumnChunkMetaData, u32, ChunkIndex);

struct RowGroup {
    start: u64,
    rows: usize,
    leaves: Vec<Written>,
    /// By the places of their columns.
    companions: BTreeMap<usize, Written>,
}

struct Sink<W> {
    file: W,
    size: u64,
}

impl<W: Write> Sink<W> {
    fn chunk(
        &mut self,
        encoder: &mut ColumnEncoder,
        leaf: ColumnDescPtr,
        with: &mut PageCompressor,
    ) -> Result<Written> {
        encoder.finish_chunk(with)?;
        let (dictionary, data) = (&encoder.chunk.dictionary_page, &encoder.chunk.data_pages);
        let size = encoder.chunk.size();
        let metadata = ColumnChunkMetaData::builder(leaf)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_encodings(encoder.chunk.encodings())
            .set_num_values(encoder.chunk.slots as i64)
            .set_dictionary_page_offset((!dictionary.bytes.is_empty()).then_some(self.size as i64))
            .set_data_page_offset(self.size as i64 + dictionary.bytes.len() as i64)
            .set_total_compressed_size(size as i64)
            .set_total_uncompressed_size((dictionary.uncompressed_size + data.uncompressed_size) as i64)
            .set_statistics(encoder.chunk.bounds.parquet_statistics(encoder.sql_type, encoder.layout));
        let metadata =
            encoder.chunk.encoding_stats().into_iter().fold(metadata, |own, stats| own.set_page_encoding_stats(stats));
        let index = ChunkIndex::of(encoder, self.size as usize + dictionary.bytes.len());
        self.file.write_all(&dictionary.bytes)?;
        self.file.write_all(&data.bytes)?;
        self.size += size as u64;
        Ok((metadata.build()?, encoder.chunk.crc(), index))
    }
}

pub struct FileWriter<W> {
    sink: Sink<W>,
    schema: Schema,
    options: WriterOptions,
    compressor: PageCompressor,
    fields: Vec<FieldEncoder>,
    buffered_rows: usize,
    row_groups: Vec<RowGroup>,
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
            sink: Sink { file: sink, size: MAGIC.len() as u64 },
            schema: schema.clone(),
            compressor: PageCompressor::new(options.zstd_level)?,
            fields: fields.collect::<Result<_>>()?,
            options,
            buffered_rows: 0,
            row_groups: Vec::new(),
        })
    }

    /// Bytes in finished row groups.
    pub fn size(&self) -> u64 {
        self.sink.size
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

    /// Settles which leaves the columns have, if that is still open.
    fn settle(&mut self) -> Result<()> {
        self.fields.iter_mut().try_for_each(|field| field.settle(&mut self.compressor))
    }

    pub fn finish_row_group(&mut self) -> Result<()> {
        if self.buffered_rows == 0 {
            return Ok(());
        }
        self.settle()?;
        let (start, rows) = (self.sink.size, std::mem::take(&mut self.buffered_rows));
        let mut group = RowGroup { start, rows, leaves: Vec::new(), companions: BTreeMap::new() };
        for field in &mut self.fields {
            for (encoder, leaf) in field.leaves.iter_mut().zip(descriptor(vec![field.parquet_type.clone()])?.columns())
            {
                group.leaves.push(self.sink.chunk(encoder, leaf.clone(), &mut self.compressor)?);
            }
        }
        for (place, field) in self.fields.iter_mut().enumerate() {
            if let Some(companion) = field.companion.as_mut().filter(|companion| companion.encoder.is_some()) {
                let leaf = descriptor(vec![companion.parquet_type(&field.column)?])?.column(0);
                let chunk = companion.encoder.as_mut().map(|own| self.sink.chunk(own, leaf, &mut self.compressor));
                group.companions.extend(chunk.transpose()?.map(|chunk| (place, chunk)));
            }
            field.start_chunks();
        }
        self.row_groups.push(group);
        Ok(())
    }

    /// The file's schema, with the companions last. Each gets chunks for the row groups that ended before it began.
    fn complete_companions(&mut self) -> Result<SchemaDescPtr> {
        let mut fields: Vec<_> = self.fields.iter().map(|field| field.parquet_type.clone()).collect();
        for (place, field) in self.fields.iter().enumerate() {
            let Some(companion) = field.companion.as_ref().filter(|own| own.encoder.is_some()) else { continue };
            let own = companion.parquet_type(&field.column)?;
            if self.schema.position(own.name()).is_some() {
                return Err(ParquetError::General(format!("firn needs the name of column {}", own.name())));
            }
            let leaf = descriptor(vec![own.clone()])?.column(0);
            fields.push(own);
            for group in self.row_groups.iter_mut().filter(|group| !group.companions.contains_key(&place)) {
                let mut filler = companion.filler(group.rows, &mut self.compressor)?;
                group.companions.insert(place, self.sink.chunk(&mut filler, leaf.clone(), &mut self.compressor)?);
            }
        }
        descriptor(fields).map(Arc::new)
    }

    fn write_page_index(&mut self) -> Result<()> {
        let chunks =
            self.row_groups.iter_mut().flat_map(|own| own.leaves.iter_mut().chain(own.companions.values_mut()));
        let index = page_index::place(chunks.map(|(chunk, _, index)| (chunk, &*index)).collect(), self.sink.size)?;
        self.options.footer.extend((!index.is_empty()).then(|| checksums::index_entry(self.sink.size, &index)));
        self.sink.size += index.len() as u64;
        Ok(self.sink.file.write_all(&index)?)
    }

    pub fn finish(mut self) -> Result<(W, FileSummary)> {
        self.finish_row_group()?;
        self.settle()?;
        let descriptor = self.complete_companions()?;
        self.write_page_index()?;
        let splits = self.row_groups.iter().map(|group| group.start).collect();
        let (fields, sorted_by) = (&self.fields, &self.options.sorted_by);
        let first_accompanied = sorted_by.iter().position(|place| fields[*place].companion_leaf().is_some());
        let sorted_keys = first_accompanied.map_or(sorted_by.len(), |key| key + 1);
        let key = |place: &usize| {
            let column_idx = fields[..*place].iter().map(|field| field.leaves.len() as i32).sum();
            SortingColumn { column_idx, descending: false, nulls_first: false }
        };
        let keys = (sorted_keys > 0).then(|| sorted_by[..sorted_keys].iter().map(key).collect::<Vec<_>>());
        let (mut row_groups, mut chunk_crcs, mut rows) = (Vec::new(), Vec::new(), 0);
        for group in self.row_groups {
            let (chunks, crcs): (Vec<_>, Vec<_>) = group
                .leaves
                .into_iter()
                .chain(group.companions.into_values())
                .map(|(chunk, crc, _)| (chunk, crc))
                .unzip();
            let row_group = RowGroupMetaData::builder(descriptor.clone())
                .set_sorting_columns(keys.clone())
                .set_num_rows(group.rows as i64)
                .set_file_offset(group.start as i64)
                .set_total_byte_size(chunks.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
                .set_column_metadata(chunks);
            row_groups.push(row_group.build()?);
            chunk_crcs.extend(crcs);
            rows += group.rows as u64;
        }
        let columns = fields.iter().filter_map(FieldEncoder::stats).collect();
        for field in fields {
            self.options.footer.extend(field.footer(rows)?);
        }
        let footer = footer(descriptor, row_groups, self.options.footer, &chunk_crcs)?;
        self.sink.file.write_all(&footer)?;
        let (size, checksum) = (self.sink.size + footer.len() as u64, checksums::of_footer(&footer));
        Ok((self.sink.file, FileSummary { size, rows, columns, checksum, sorted_keys, splits }))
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
