//! Parquet files. The library decodes pages and assembles nested columns; what the values mean is settled here.

mod calendar;
mod companions;
pub mod crc;
pub mod footer;
mod pages;
mod repair;
mod schema;
pub mod shredded;
mod thrift;
pub mod typed;

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use arrow::error::ArrowError;
use firn_types::SqlType;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::{LogicalType, Repetition};
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::SchemaDescriptor;

use super::guard::Failure;
use super::leaf::Leaf;
use super::parts::{Batches, Opened, Part, Parts};
use super::source::Source;
use super::tree::{Batch, Layout, retyped};
use crate::{DocumentFormat, Mapping};

struct File {
    source: Arc<Source>,
    metadata: ParquetMetaData,
    mask: ProjectionMask,
    levels: FieldLevels,
    /// Of the columns that are read.
    accompanied: Arc<[companions::Accompanied]>,
}

pub fn open(source: Source, format: &DocumentFormat, mapping: &Mapping) -> Result<Opened, Failure> {
    let (metadata, mut leaves) = (footer::read(&source)?, Vec::new());
    let schema = schema::Rules::new(format).strip(metadata.file_metadata().schema(), &mut leaves)?;
    let schema = SchemaDescriptor::new(schema);
    // A group with no leaves is no column.
    let mut first_leaves: Vec<_> = (0..leaves.len()).collect();
    first_leaves.dedup_by_key(|leaf| schema.get_column_root_idx(*leaf));
    let mut accompanied = companions::find(metadata.file_metadata());
    let hidden: Vec<usize> = accompanied.iter().filter_map(|column| column.companion).collect();
    first_leaves.retain(|leaf| !hidden.contains(&schema.get_column_root_idx(*leaf)));
    accompanied.retain(|column| {
        let leaf = first_leaves.iter().find(|leaf| schema.get_column_root_idx(**leaf) == column.root);
        let Some(leaf) = leaf.map(|leaf| &mut leaves[*leaf]) else { return false };
        schema.root_schema().get_fields()[column.root].is_group() || leaf.pack(column.has_offsets)
    });
    // Arrow's writers annotate all text, so what they leave bare is bytes.
    let mut pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let is_of_arrow = pairs.any(|pair| pair.key == parquet::arrow::ARROW_SCHEMA_META_KEY);
    let column = |&leaf: &usize| {
        let (root, repetition) =
            (schema.get_column_root(leaf), schema.get_column_root(leaf).get_basic_info().repetition());
        let is_scalar = root.is_primitive() && repetition != Repetition::REPEATED;
        let sql_type = match leaves[leaf] {
            _ if !is_scalar => SqlType::Variant,
            Leaf::Text { is_loose: true } if is_of_arrow => SqlType::BINARY,
            own => own.sql_type(),
        };
        (root.name().to_owned(), sql_type, repetition == Repetition::OPTIONAL)
    };
    let columns: Vec<_> = first_leaves.iter().map(column).collect();

    let chosen = super::lookup::needed(mapping, &columns.iter().map(|(name, ..)| name.as_str()).collect::<Vec<_>>())?;
    let roots: Vec<usize> = chosen.iter().map(|&column| schema.get_column_root_idx(first_leaves[column])).collect();
    accompanied.retain(|column| roots.contains(&column.root));
    let mask =
        ProjectionMask::roots(&schema, roots.iter().copied().chain(accompanied.iter().flat_map(|own| own.companion)));
    let root_of = |leaf: usize| schema.get_column_root_idx(leaf);
    let with_marks = |leaf: usize| {
        let ends_group = !schema.get_column_root(leaf).is_primitive()
            && (leaf + 1 == leaves.len() || root_of(leaf + 1) != root_of(leaf));
        let has_marks = ends_group && accompanied.iter().any(|column| column.root == root_of(leaf));
        std::iter::once(leaves[leaf]).chain(has_marks.then_some(Leaf::Binary))
    };
    let read_leaves = (0..leaves.len()).filter(|&leaf| mask.leaf_included(leaf) && !hidden.contains(&root_of(leaf)));
    // With views, a long value that a dictionary repeats is not copied for each row.
    let as_view = |leaf: &DataType| if *leaf == DataType::Binary { DataType::BinaryView } else { leaf.clone() };
    let hint: Fields = parquet_to_arrow_schema(&schema, None)?.fields.iter().map(|f| retyped(f, as_view)).collect();
    let levels = parquet_to_arrow_field_levels(&schema, mask.clone(), Some(&hint))?;
    let layout = Layout {
        names: chosen.iter().map(|&column| columns[column].0.clone()).collect(),
        leaves: read_leaves.flat_map(with_marks).collect(),
        is_legacy: !format.use_vectorized_scanner,
    };
    let groups = metadata.row_groups().iter().enumerate().filter(|(_, group)| group.num_rows() > 0);
    let parts = groups
        .map(|(index, group)| Part { index, start: group.column(0).byte_range().0, rows: group.num_rows() as u64 })
        .collect();
    let roots = metadata.file_metadata().schema().get_fields().iter();
    let null_columns = roots
        .filter(|root| matches!(root.get_basic_info().logical_type_ref(), Some(LogicalType::Unknown)))
        .map(|root| root.name().to_owned())
        .collect();
    let file = Box::new(File { source: Arc::new(source), metadata, mask, levels, accompanied: accompanied.into() });
    Ok(Opened { columns, null_columns, layout, parts, file })
}

pub fn fields(source: &Source) -> Result<Vec<(Option<i32>, String)>, Failure> {
    let metadata = footer::read(source)?;
    let roots = metadata.file_metadata().schema().get_fields().iter().map(|root| root.get_basic_info());
    Ok(roots.map(|root| (root.has_id().then(|| root.id()), root.name().to_owned())).collect())
}

impl Parts for File {
    fn batches(&mut self, part: &Part) -> Result<Batches, Failure> {
        let (group, mut bytes, mut ranges) = (self.metadata.row_group(part.index), 0_u64, Vec::new());
        for (_, chunk) in group.columns().iter().enumerate().filter(|(leaf, _)| self.mask.leaf_included(*leaf)) {
            let width = chunk.column_descr().type_length().max(16) as u64;
            if width > firn_types::MAX_BINARY_LENGTH.into() {
                return Err(format!("the values of column {} take {width} bytes each", chunk.column_path()).into());
            }
            let values = (chunk.num_values() as u64).max(part.rows).saturating_mul(width);
            bytes = bytes.saturating_add(values).saturating_add(chunk.uncompressed_size() as u64);
            let (start, length) = chunk.byte_range();
            ranges.push(start..start.saturating_add(length));
        }
        self.source.file.will_read(&ranges)?;
        let pages = pages::Group { source: &self.source, file: &self.metadata, group };
        let rows = Batch::fitting_rows(part.rows, bytes);
        let batches = ParquetRecordBatchReader::try_new_with_row_groups(&self.levels, &pages, rows, None)?;
        let hybrid = calendar::hybrid_leaves(self.metadata.file_metadata(), &self.mask, 1_000_000_000);
        let accompanied = self.accompanied.clone();
        let whole = move |batch| companions::rejoined(hybrid.rebase(batch)?, &accompanied);
        Ok(Box::new(batches.map(move |batch| batch.and_then(&whole).map_err(plain))))
    }
}

/// The library wraps each error in two or three of its own, whose names tell a user nothing.
fn plain(error: ArrowError) -> Failure {
    error.to_string().replace("Parquet argument error: ", "").replace("Parquet error: ", "").into()
}
