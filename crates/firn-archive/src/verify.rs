//! `firn verify`: has firn-table inspect a table's metadata, and then reads every data file that the table needs.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use firn_load::{Footer, StoredFile};
use firn_parquet::checksums;
use firn_store::Location;
use firn_table::{Inspection, Table};
use firn_types::{DataFile, Host, Limits, Progress, Result};
use rayon::prelude::*;

use crate::pack::on_threads;
use crate::source::{OnLoss, Source};

/// Chunks that follow each other are fetched together, up to this size.
const REQUEST_BYTES: u64 = 8 << 20;

/// Damage is listed in the result. This fails only if there is no table, or on cancellation.
pub fn verify(location: &Location, host: &Host, limits: Limits, progress: &Progress) -> Result<Inspection> {
    let mut repairs = Vec::new();
    loop {
        let mut found = Table::inspect(location, host, progress)?;
        let files: Vec<&DataFile> = found.live_files.iter().chain(&found.earlier_files).collect();
        progress.restore([files.iter().map(|file| file.size).sum(), 0, 0]);
        let table = Arc::new(found.table.clone());
        let check = |file: &&DataFile| check_file(&table, file, progress).err();
        let faults: Vec<_> = on_threads(limits, || Ok(files.par_iter().with_max_len(1).filter_map(check).collect()))?;
        progress.check_cancelled()?;
        found.faults.extend(faults);
        repairs.append(&mut found.repairs);
        if found.faults.is_empty() || !found.is_outdated() {
            return Ok(Inspection { repairs, ..found });
        }
    }
}

/// Holds one data file to its size and its checksums.
pub fn check_file(table: &Arc<Table>, file: &DataFile, progress: &Progress) -> Result<()> {
    progress.check_cancelled()?;
    let stored = StoredFile::new(table.location(), file);
    let check = || {
        stored.check_size(table.stored_size(file)?)?;
        stored.check_start(table)?;
        match file.checksum {
            Some(_) => check_chunks(table, &stored, &stored.read_footer(table)?, progress),
            None => decode(table, file, &stored, progress),
        }
    };
    let outcome = check();
    progress.bytes_done.fetch_add(file.size, Relaxed);
    progress.rows_done.fetch_add(file.rows, Relaxed);
    outcome
}

fn check_chunks(table: &Table, file: &StoredFile, footer: &Footer, progress: &Progress) -> Result<()> {
    if let Some((range, crc)) = checksums::of_index(&footer.metadata)
        && checksums::of_chunk(&file.read(table, range)?) != crc
    {
        return Err(file.damaged("the checksum of its page index does not match"));
    }
    let mut requests: Vec<Vec<Range<u64>>> = Vec::new();
    for chunk in footer.chunks() {
        match requests.last_mut() {
            Some(chunks) if chunk.end - chunks[0].start <= REQUEST_BYTES => chunks.push(chunk),
            _ => requests.push(vec![chunk]),
        }
    }
    let check = |chunks: &Vec<Range<u64>>| {
        progress.check_cancelled()?;
        let first = chunks[0].start;
        let bytes = file.read(table, first..chunks[chunks.len() - 1].end)?;
        chunks.iter().try_for_each(|Range { start, end }| {
            file.check_chunk(footer, *start, &bytes[(start - first) as usize..(end - first) as usize])
        })
    };
    requests.par_iter().map(check).find_first(Result::is_err).unwrap_or(Ok(()))
}

/// The most that can be known of a file with no checksum: that it has its columns, and that all their values decode.
fn decode(table: &Arc<Table>, file: &DataFile, stored: &StoredFile, progress: &Progress) -> Result<()> {
    let source = Source::of_table(table, file)?;
    let (parquet, failed) = (source.file()?, |error| source.failure(error));
    let mut variants = Vec::new();
    // Another writer's file has statistics for the partition columns, and need not hold them.
    let is_stored = |id: i32| file.columns.iter().any(|stats| stats.id == id && stats.compressed_size > 0);
    for column in table.schema().columns.iter().filter(|column| is_stored(column.id)) {
        match parquet.fields().find(&column.name) {
            Some((root, _)) if column.is_variant() => variants.push((root, column)),
            Some(_) => {}
            None => return Err(stored.damaged(format_args!("it has no column {}", column.name))),
        }
    }

    let all_columns = [(0..parquet.fields().len()).collect()];
    for (index, group) in parquet.groups().iter().enumerate() {
        let (mut readers, batch_rows) = parquet.read(index, &all_columns).map_err(failed)?;
        let rows = group.num_rows() as usize;
        for first in (0..rows).step_by(batch_rows) {
            progress.check_cancelled()?;
            let arrays = readers[0].next(batch_rows.min(rows - first)).map_err(failed)?;
            for (root, column) in &variants {
                source.conformed(OnLoss::Refuse, &arrays[*root], column)?;
            }
        }
    }
    Ok(())
}
