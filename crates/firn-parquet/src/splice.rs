//! Makes one file of the columns of others, without decoding them.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use firn_types::{Schema, companion};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};

use crate::checksums;
use crate::schema::descriptor;
use crate::writer::{MAGIC, footer};

/// Writes out one whole column chunk, and answers for its being undamaged.
type CopyChunk<'a> = &'a dyn Fn(Range<u64>, &mut dyn Write) -> Result<()>;

/// A file that a [`FileWriter`](crate::FileWriter) wrote.
pub struct SplicePart<'a> {
    pub metadata: &'a ParquetMetaData,
    pub copy: CopyChunk<'a>,
}

/// Each of the schema's columns comes from the last part that has its id, with its companion, as does each of the footer's pairs. The
/// parts' row groups must hold the same rows. Returns the size of the file and its checksum.
pub fn splice(sink: &mut dyn Write, schema: &Schema, parts: &[SplicePart<'_>]) -> Result<(u64, u64)> {
    let unfit = || ParquetError::General("the files to splice do not fit together".into());
    let (mut fields, mut leaves) = (Vec::new(), Vec::new());
    let find = |number: usize, id: i32| {
        let own = parts[number].metadata.file_metadata().schema_descr();
        Some((number, own, own.root_schema().get_fields().iter().position(|field| field.get_basic_info().id() == id)?))
    };
    let latest = |id: i32| (0..parts.len()).rev().find_map(|number| find(number, id));
    let ids = schema.columns.iter().map(|column| column.id);
    let columns = ids.clone().map(latest).collect::<Option<Vec<_>>>().ok_or_else(unfit)?;
    let companions = columns.iter().zip(ids).filter_map(|((number, ..), id)| find(*number, companion::id(id)));
    for (number, own, root) in columns.iter().copied().chain(companions) {
        fields.push(own.root_schema().get_fields()[root].clone());
        leaves.extend(
            (0..own.num_columns()).filter(|leaf| own.get_column_root_idx(*leaf) == root).map(|leaf| (number, leaf)),
        );
    }
    let descriptor = Arc::new(descriptor(fields)?);
    let crcs =
        parts.iter().map(|part| checksums::in_footer(part.metadata)).collect::<Option<Vec<_>>>().ok_or_else(unfit)?;

    sink.write_all(MAGIC)?;
    let (mut size, mut row_groups, mut chunk_crcs) = (MAGIC.len() as u64, Vec::new(), Vec::new());
    for (number, first) in parts.first().ok_or_else(unfit)?.metadata.row_groups().iter().enumerate() {
        let (start, mut chunks) = (size, Vec::new());
        for &(part, leaf) in &leaves {
            let group = parts[part].metadata.row_groups().get(number);
            let group = group.filter(|group| group.num_rows() == first.num_rows()).ok_or_else(unfit)?;
            let chunk = group.column(leaf);
            let (from, length) = chunk.byte_range();
            (parts[part].copy)(from..from + length, sink)?;
            let shift = size as i64 - from as i64;
            let moved = crate::page_index::pointing(chunk, (None, None), (None, None))?;
            let moved = moved.into_builder().set_data_page_offset(chunk.data_page_offset() + shift);
            chunks.push(moved.set_dictionary_page_offset(chunk.dictionary_page_offset().map(|at| at + shift)).build()?);
            chunk_crcs.push(*crcs[part].get(number * group.num_columns() + leaf).ok_or_else(unfit)?);
            size += length;
        }
        let row_group = RowGroupMetaData::builder(descriptor.clone())
            .set_num_rows(first.num_rows())
            .set_file_offset(start as i64)
            .set_total_byte_size(chunks.iter().map(ColumnChunkMetaData::uncompressed_size).sum());
        row_groups.push(row_group.set_column_metadata(chunks).build()?);
    }
    let pairs = parts.iter().filter_map(|part| part.metadata.file_metadata().key_value_metadata()).flatten();
    let mut pairs: BTreeMap<_, _> = pairs.filter_map(|pair| Some((pair.key.clone(), pair.value.clone()?))).collect();
    pairs.remove(checksums::CHUNKS_KEY);
    pairs.remove(checksums::INDEX_KEY);
    for column in schema.columns.iter().filter(|column| !column.sql_type.has_offsets()) {
        pairs.remove(&companion::offsets_key(&column.name));
    }
    let footer = footer(descriptor, row_groups, pairs.into_iter().collect(), &chunk_crcs)?;
    sink.write_all(&footer)?;
    Ok((size + footer.len() as u64, checksums::of_footer(&footer)))
}
