//! `firn advise`: the size of some inputs in each way of storing them, from a sample. Also OPTIMIZE's DRY RUN.

use std::io;

use arrow::array::RecordBatch;
use firn_load::{StagedFile, discover};
use firn_parquet::FileWriter;
use firn_table::{Design, Table, Totals};
use firn_types::{Code, DataFile, Error, Limits, Progress, Result, Schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use rayon::prelude::*;
use serde::Serialize;

use crate::columns::Columns;
use crate::held::Held;
use crate::optimize::is_packed;
use crate::pack::{Packer, default_level, on_threads};
use crate::source::Source;
use crate::{Inputs, Optimized};

/// The sample has at most about this many values, which is what the order is searched on.
const MOST_VALUES: u64 = 100_000_000;
/// Of files that are not Parquet, as they are stored.
const MOST_TEXT_BYTES: u64 = 512 << 20;
/// This much is encoded in each way.
const MOST_GROUPS: usize = 2;

#[derive(Serialize)]
pub struct Advice {
    /// An estimate, unless it is that of `sampled_rows`.
    pub rows: u64,
    pub sampled_rows: u64,
    pub bytes: Sizes,
    pub order: Vec<String>,
    pub columns: Vec<ColumnSizes>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Sizes {
    pub as_it_is: u64,
    pub snappy: u64,
    pub zstd: u64,
    pub archive: u64,
}

#[derive(Serialize)]
pub struct ColumnSizes {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub snappy: u64,
    pub zstd: u64,
    pub archive: u64,
}

pub fn advise(inputs: &Inputs<'_>, is_optimized: bool, limits: Limits, progress: &Progress) -> Result<Advice> {
    on_threads(limits, || {
        let mut columns = Columns::default();
        let (batches, others) = inputs.parquet(u64::MAX, &mut columns, progress)?;
        let mut sources: Vec<Source> = batches.into_iter().flat_map(|batch| batch.sources).collect();
        let mut rows = sources.iter().map(|source| source.rows as f64).sum::<f64>();
        let mut plain_bytes = sources.iter().map(|source| source.plain_bytes).sum::<u64>();

        let (chosen, share) = discover::sample(&others, MOST_TEXT_BYTES, inputs.hints)?;
        let known = Some(columns.schema()).filter(|schema| !schema.columns.is_empty());
        let files: &[StagedFile] = &chosen.files;
        let mut loaded = inputs.load(files, known.as_ref(), &mut columns, limits, progress)?;
        rows += loaded.sources.iter().map(|source| source.rows as f64 / share).sum::<f64>();
        plain_bytes += loaded.sources.iter().map(|source| source.plain_bytes).sum::<u64>();
        sources.append(&mut loaded.sources);

        let schema = columns.schema();
        let (level, values) = (
            default_level(&sources, schema.columns.len()),
            sources.iter().map(|source| source.rows).sum::<u64>() * schema.columns.len() as u64,
        );
        if values == 0 {
            return Err(Error::data(Code::INVALID_VALUE, "The sources have no rows to judge by."));
        }
        Source::thin(&mut sources, values.max(plain_bytes / 4).div_ceil(MOST_VALUES) as usize);
        let mut packer =
            Packer::new((&schema, Design { is_optimized, ..Design::default() }), (None, &[]), level, limits, progress);
        let (held, _) = packer.hold(&sources)?;
        let order = packer.choose_order(&held)?;
        let scaled = |sizes: Vec<f64>| sizes.into_iter().map(|size| (size * rows).round() as u64).collect::<Vec<_>>();
        let archive = scaled(packed(&packer, &held, &order)?);
        progress.check_cancelled()?;
        let [snappy, zstd] = [Compression::SNAPPY, Compression::ZSTD(ZstdLevel::try_new(3).map_err(Error::internal)?)]
            .map(|codec| exported(&packer, &held, codec).map(scaled));
        let (snappy, zstd) = (snappy?, zstd?);
        let column = |(at, column): (usize, &firn_types::Column)| ColumnSizes {
            name: column.name.clone(),
            type_name: column.stored().to_string(),
            snappy: snappy[at],
            zstd: zstd[at],
            archive: archive[at],
        };
        Ok(Advice {
            rows: rows.round() as u64,
            sampled_rows: held.rows() as u64,
            bytes: Sizes {
                as_it_is: inputs.bytes(),
                snappy: snappy.iter().sum(),
                zstd: zstd.iter().sum(),
                archive: archive.iter().sum(),
            },
            order: packer.key_names(),
            columns: schema.columns.iter().enumerate().map(column).collect(),
        })
    })
}

/// What [`optimize`](crate::optimize) would do with the same arguments, short of counting files and partitions.
pub fn forecast(
    table: &Table,
    mut files: Vec<DataFile>,
    is_full: bool,
    limits: Limits,
    progress: &Progress,
) -> Result<Optimized> {
    let (snapshot, design, schema) = (std::sync::Arc::new(table.clone()), table.design(), table.schema());
    files.retain(|file| is_full || !is_packed(file, &design));
    let before = Totals::of(&files);
    if before.rows == 0 {
        return Ok(Optimized::default());
    }
    let mut sources = files.iter().map(|file| Source::of_table(&snapshot, file)).collect::<Result<Vec<_>>>()?;
    let (level, plain_bytes) =
        (default_level(&sources, schema.columns.len()), sources.iter().map(|source| source.plain_bytes).sum::<u64>());
    Source::thin(
        &mut sources,
        (before.rows * schema.columns.len() as u64).max(plain_bytes / 4).div_ceil(MOST_VALUES) as usize,
    );
    on_threads(limits, || {
        let mut packer = Packer::new((schema, design.clone()), (table.sort_keys(), &[]), level, limits, progress);
        let (held, _) = packer.hold(&sources)?;
        let order = packer.choose_order(&held)?;
        let bytes = (packed(&packer, &held, &order)?.iter().sum::<f64>() * before.rows as f64).round() as u64;
        // Unless it has to sort, OPTIMIZE keeps files that it cannot make smaller.
        let bytes = if design.cluster_by.is_empty() { bytes.min(before.bytes) } else { bytes };
        Ok(Optimized { order: Some(packer.key_names()), partitions: 0, before, after: Totals { bytes, ..before } })
    })
}

/// Whole row groups, evenly spaced.
fn some_groups<'r>(packer: &Packer<'_>, held: &Held, rows: &'r [u32]) -> Vec<&'r [u32]> {
    let count = rows.len().div_ceil(packer.group_rows(held));
    let step = count.div_ceil(MOST_GROUPS);
    rows.chunks(rows.len().div_ceil(count)).skip((step - 1) / 2).step_by(step).collect()
}

/// For each column, the bytes of a row in an archive. The footer is shared among them.
fn packed(packer: &Packer<'_>, held: &Held, order: &[usize]) -> Result<Vec<f64>> {
    let rows = packer.sorted(held, order)?;
    let groups = some_groups(packer, held, &rows);
    let count = groups.iter().map(|group| group.len()).sum::<usize>() as f64;
    let size = |(place, column): (usize, &firn_types::Column)| {
        let options = firn_parquet::WriterOptions { sorted_by: Vec::new(), ..packer.options(order) };
        let mut writer = FileWriter::new(io::sink(), &Schema { columns: vec![column.clone()] }, options)?;
        groups.iter().try_for_each(|rows| writer.write_group(&held.columns[place..=place], rows))?;
        Ok(writer.finish()?.1.size as f64 / count)
    };
    packer
        .schema
        .columns
        .par_iter()
        .enumerate()
        .with_max_len(1)
        .map(size)
        .collect::<parquet::errors::Result<_>>()
        .map_err(Error::internal)
}

/// The same as a usual Parquet writer would store it, in the order of arrival.
fn exported(packer: &Packer<'_>, held: &Held, codec: Compression) -> Result<Vec<f64>> {
    let rows: Vec<u32> = (0..held.rows() as u32).collect();
    let group = some_groups(packer, held, &rows)[0];
    let size = |(place, column): (usize, &firn_types::Column)| {
        let stored = |rows: &[u32]| {
            let array = held.array(place, rows)?;
            let array = match &column.structure {
                Some(nested) if nested.is_nested() => firn_parquet::nested::from_bytes(&array, nested),
                Some(narrow) => arrow::compute::cast(&array, &narrow.arrow_type()),
                None if column.sql_type.is_time() => firn_types::companion::micros(&array, column.sql_type),
                None => Ok(array),
            };
            array
                .and_then(|array| RecordBatch::try_from_iter_with_nullable([("c", array, true)]))
                .map_err(Error::internal)
        };
        let properties = WriterProperties::builder().set_compression(codec).build();
        let mut writer = ArrowWriter::try_new(io::sink(), stored(&group[..1])?.schema(), Some(properties))
            .map_err(Error::internal)?;
        group.chunks(8192).try_for_each(|rows| writer.write(&stored(rows)?).map_err(Error::internal))?;
        writer.flush().map_err(Error::internal)?;
        Ok(writer.bytes_written() as f64 / group.len() as f64)
    };
    packer.schema.columns.par_iter().enumerate().with_max_len(1).map(size).collect()
}
