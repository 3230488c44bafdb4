//! Turns source files into sorted, checked data files of a table.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, RecordBatch};
use firn_formats::calendar::GREGORIAN_FOOTER;
use firn_load::{CLUSTERED_FILE_BYTES, FILE_BYTES, clustered_group_rows, partition_text, write_error};
use firn_parquet::{Effort, FileSummary, FileWriter, WriterOptions, nested, order};
use firn_table::{Design, SortKeys, Table};

use firn_types::{Code, Column, DataFile, Error, ErrorKind, Limits, Packing, Progress, Result, Schema, SqlType, Value};

use crate::conform::packed_type;
use crate::digest::Digest;
use crate::held::Held;
use crate::ranges::KeyRange;
use crate::source::{OnLoss, Source};
use crate::spill::{self, Spill};

const MOST_HELD_BYTES: u64 = 1536 << 20;
/// A row group is the least that a reader's thread takes. Larger ones save under 1% and share out badly.
const GROUP_ROWS: usize = 1 << 19;
const GROUP_BYTES: usize = 256 << 20;
/// A value costs the search for an order what this many bytes cost ZSTD.
const VALUE_BYTES: u64 = 3;
/// Up to this many bytes, ZSTD's highest usual level takes seconds.
const SMALL_INPUT: u64 = 32 << 20;

/// Runs `work` on threads of its own, which all of firn-parquet's parallel steps then share.
pub(crate) fn on_threads<T: Send>(limits: Limits, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    threads(limits, false)?.install(work)
}

/// Those of the background get a core only when nothing else wants it.
pub(crate) fn threads(limits: Limits, is_background: bool) -> Result<rayon::ThreadPool> {
    const LOWEST_PRIORITY: i32 = 19;
    let follow_cancellation = firn_store::Cancellation::for_pool();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(limits.threads)
        .stack_size(16 << 20)
        .thread_name(|_| "firn-pack".into())
        .start_handler(move |number| {
            follow_cancellation(number);
            // Elsewhere the priority is the whole process's.
            if is_background && cfg!(target_os = "linux") {
                let _ = rustix::process::setpriority_process(None, LOWEST_PRIORITY);
            }
        })
        .build();
    pool.map_err(|cause| Error::storage("start threads", cause))
}

pub(crate) fn default_level<'a>(sources: impl IntoIterator<Item = &'a Source>, columns: usize) -> i32 {
    let size: u64 =
        sources.into_iter().map(|source| VALUE_BYTES * source.rows * columns as u64 + source.plain_bytes).sum();
    if size <= SMALL_INPUT { 19 } else { 9 }
}

pub(crate) struct Packer<'a> {
    pub schema: Schema,
    design: Design,
    /// The cluster keys that are not plain columns follow the table's columns, as bytes.
    cluster_keys: Option<&'a dyn SortKeys>,
    types: Vec<SqlType>,
    partitions: Vec<usize>,
    leading: Vec<usize>,
    pub order_by: Vec<usize>,
    /// The rows outside it are another packer's.
    pub range: Option<KeyRange>,
    /// Once it has been searched for.
    pub order: Option<Vec<usize>>,
    pub effort: Effort,
    room: usize,
    pub on_loss: OnLoss<'a>,
    pub progress: &'a Progress,
}

/// Where the files go.
pub(crate) struct Outlet<'a> {
    pub table: &'a Table,
    pub storage_class: Option<&'a str>,
}

impl<'a> Packer<'a> {
    /// The order starts with the partition columns, the cluster keys and then `order_by`.
    pub fn new(
        (schema, design): (&Schema, Design),
        (cluster_keys, order_by): (Option<&'a dyn SortKeys>, &[usize]),
        level: i32,
        limits: Limits,
        progress: &'a Progress,
    ) -> Packer<'a> {
        let schema = schema.clone();
        let partitions: Vec<usize> = design.partition_by.iter().filter_map(|name| schema.position(name)).collect();
        let mut types: Vec<SqlType> = schema.columns.iter().map(packed_type).collect();
        let mut place = |plain: Option<usize>| {
            types.extend(plain.is_none().then_some(SqlType::BINARY));
            plain.unwrap_or(types.len() - 1)
        };
        let keys: Vec<usize> = cluster_keys.iter().flat_map(|keys| keys.plain_columns()).map(&mut place).collect();
        let mut leading = Vec::new();
        for key in partitions.iter().chain(&keys).chain(order_by) {
            leading.extend((!leading.contains(key)).then_some(*key));
        }
        let effort = Effort { zstd_level: level, is_optimized: design.is_optimized };
        let room = (limits.memory / 5 * 2).min(MOST_HELD_BYTES) as usize;
        Packer {
            schema,
            design,
            cluster_keys,
            types,
            partitions,
            leading,
            order: None,
            order_by: order_by.to_vec(),
            range: None,
            effort,
            room,
            // A table has what its types hold, whatever another writer left in its files.
            on_loss: OnLoss::Warn(progress),
            progress,
        }
    }

    /// The new files hold the same rows as the sources, and are the caller's to commit or discard.
    pub fn pack(&mut self, sources: &[Source], outlet: &Outlet<'_>) -> Result<Vec<DataFile>> {
        let mut written = Written::default();
        let outcome = self.write_all(sources, outlet, &mut written).and_then(|digest| written.check(digest));

        self.progress.bytes_done.fetch_add(sources.iter().map(|source| source.stored_bytes).sum(), Relaxed);
        outcome.inspect_err(|_| outlet.table.discard(&written.files)).map(|()| written.files)
    }

    fn write_all(&mut self, sources: &[Source], outlet: &Outlet<'_>, written: &mut Written) -> Result<Digest> {
        let (sample, whole) = self.hold(sources)?;
        let order = self.choose_order(&sample)?;
        if let Some(digest) = whole {
            return self.write_run(&sample, &order, outlet, written).map(|()| digest);
        }
        let (mut digest, mut run) = (Digest::default(), Held::new(&self.types));
        let mut add = |arrays: Option<Vec<ArrayRef>>| {
            self.progress.check_cancelled()?;
            arrays.iter().try_for_each(|arrays| run.push(arrays))?;
            if arrays.is_none() || run.bytes() > self.room {
                self.write_run(&std::mem::replace(&mut run, Held::new(&self.types)), &order, outlet, written)?;
            }
            Ok(true)
        };
        if order.is_empty() {
            drop(sample);
            self.read(sources, Some(&mut digest), &mut |arrays| add(Some(arrays)))?;
            return add(None).map(|_| digest);
        }
        let mut spill = Spill::new(&sample, &order, self.likely_rows(sources), self.room)?;
        drop(sample);
        self.read(sources, Some(&mut digest), &mut |arrays| spill.deal(&arrays).map(|()| true))?;
        let schema = spill.schema.clone();
        for range in spill.finish()? {
            range.read(&schema, OnLoss::Refuse, &mut |arrays| add(Some(arrays)))?;
            add(None)?;
        }
        Ok(digest)
    }

    /// All the rows and their digest, if they fit the memory. Otherwise batches from all over.
    pub fn hold(&self, sources: &[Source]) -> Result<(Held, Option<Digest>)> {
        let (mut held, mut digest) = (Held::new(&self.types), Digest::default());
        if self
            .read(sources, Some(&mut digest), &mut |arrays| held.push(&arrays).map(|()| held.bytes() <= self.room))?
        {
            return Ok((held, Some(digest)));
        }
        let share = 0.9 * held.rows() as f64 / self.likely_rows(sources) as f64;
        let (mut sample, mut owed) = (Held::new(&self.types), 0.0);
        drop(held);
        self.read(sources, None, &mut |arrays| {
            owed += share * arrays[0].len() as f64;
            if owed > 0.0 {
                owed -= arrays[0].len() as f64;
                sample.push(&arrays)?;
            }
            Ok(sample.bytes() <= self.room)
        })?;
        Ok((sample, None))
    }

    fn likely_rows(&self, sources: &[Source]) -> u64 {
        (sources.iter().map(|source| source.rows).sum::<u64>() / self.range.as_ref().map_or(1, |range| range.shares))
            .max(1)
    }

    fn read(
        &self,
        sources: &[Source],
        mut digest: Option<&mut Digest>,
        take: &mut dyn FnMut(Vec<ArrayRef>) -> Result<bool>,
    ) -> Result<bool> {
        let mut with_keys = |mut arrays: Vec<ArrayRef>| {
            self.progress.check_cancelled()?;
            if let Some(keys) = self.cluster_keys.filter(|_| self.types.len() > arrays.len()) {
                let rows = RecordBatch::try_from_iter(arrays.iter().map(|array| ("", array.clone())))
                    .map_err(Error::internal)?;
                for (key, _) in keys.of(&rows)?.iter().zip(keys.plain_columns()).filter(|(_, plain)| plain.is_none()) {
                    arrays.push(Arc::new(nested::to_bytes(key).map_err(Error::internal)?));
                }
            }
            if let (Some(range), Some(order)) = (&self.range, &self.order) {
                arrays = range.keep(&arrays, order)?;
            }
            digest.iter_mut().for_each(|digest| digest.add(&self.schema, &arrays));
            if arrays[0].is_empty() { Ok(true) } else { take(arrays) }
        };
        for source in sources {
            if !source.read(&self.schema, self.on_loss, &mut with_keys)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn choose_order(&mut self, sample: &Held) -> Result<Vec<usize>> {
        if let Some(order) = &self.order {
            return Ok(order.clone());
        }
        let (columns, is_cancelled) = (&self.schema.columns, || self.progress.check_cancelled().is_err());
        let may_sort = |column: &Column| !(column.sql_type.is_semi_structured() || firn_table::is_row_id(column));
        let free: Vec<usize> = (0..columns.len()).filter(|at| may_sort(&columns[*at])).collect();
        let found = order::search(&sample.columns, columns.len(), (&self.leading, &free), self.effort, &is_cancelled);
        self.progress.check_cancelled()?;
        Ok(self.order.insert(found.map_err(Error::internal)?).clone())
    }

    pub fn sorted(&self, held: &Held, order: &[usize]) -> Result<Vec<u32>> {
        let (rows, is_cancelled) = (order::sorted(&held.columns, order), || self.progress.check_cancelled().is_err());
        crate::paths::refine((held, &self.schema.columns), order, rows, self.effort, &is_cancelled)
    }

    /// The order's keys, as they would be typed.
    pub fn key_names(&self) -> Vec<String> {
        let plain = self.cluster_keys.iter().flat_map(|keys| keys.plain_columns());
        let calculated =
            self.design.cluster_by.iter().zip(plain).filter(|(_, plain)| plain.is_none()).map(|(text, _)| text);
        let names: Vec<&String> = self.schema.columns.iter().map(|column| &column.name).chain(calculated).collect();
        self.order.iter().flatten().map(|key| names[*key].clone()).collect()
    }

    pub fn group_rows(&self, held: &Held) -> usize {
        let by_size = GROUP_BYTES.min(self.room / 2) / (held.plain_bytes / held.rows().max(1)).max(1);
        let by_keys = self.cluster_keys.map_or(GROUP_ROWS, |_| clustered_group_rows(held.rows()));
        by_size.min(by_keys).clamp(1, GROUP_ROWS)
    }

    pub fn options(&self, order: &[usize]) -> WriterOptions {
        // Neither format can say that rows are sorted by an expression.
        let sorted_by = order.iter().copied().take_while(|key| *key < self.schema.columns.len()).collect();
        WriterOptions {
            effort: Some(self.effort),
            sorted_by,
            variant_storage: self.design.variant_storage,
            ..WriterOptions::default()
        }
    }

    fn write_run(&self, held: &Held, order: &[usize], outlet: &Outlet<'_>, written: &mut Written) -> Result<()> {
        let rows = self.sorted(held, order)?;
        let is_same_partition = |a: &u32, b: &u32| self.partitions.iter().all(|at| held.columns[*at].is_same(*a, *b));
        for partition in rows.chunk_by(is_same_partition) {
            let group_rows = partition.len().div_ceil(partition.len().div_ceil(self.group_rows(held)));
            let mut groups = partition.chunks(group_rows).peekable();
            while groups.peek().is_some() {
                let mut file = self.write_file(held, order, &mut groups, outlet, written)?;
                let exact = self.partitions.iter().try_for_each(|at| {
                    partition_text(&held.array(*at, &partition[..1])?, &self.schema.columns[*at]).transpose().map(
                        |text| {
                            text.into_iter().for_each(|(id, text)| file.set_only_value(id, Value::Text(text)));
                        },
                    )
                });
                written.files.push(file);
                exact?;
            }
        }
        Ok(())
    }

    /// Takes row groups until the file is full, and reads it back.
    fn write_file(
        &self,
        held: &Held,
        order: &[usize],
        groups: &mut dyn Iterator<Item = &[u32]>,
        outlet: &Outlet<'_>,
        written: &mut Written,
    ) -> Result<DataFile> {
        let (table, mut options) = (outlet.table, self.options(order));
        let mut order: Vec<i32> = options.sorted_by.iter().map(|key| self.schema.columns[*key].id).collect();
        options.footer.push(("iceberg.schema".into(), table.iceberg_schema_json()));
        options.footer.push((GREGORIAN_FOOTER.0.into(), GREGORIAN_FOOTER.1.into()));
        let most_bytes = if self.cluster_keys.is_some() { CLUSTERED_FILE_BYTES } else { FILE_BYTES };
        let encode = |sink: &mut dyn Write| -> Result<FileSummary> {
            let mut writer = FileWriter::new(sink, &self.schema, options).map_err(|error| write_error(table, error))?;
            while let Some(rows) = (writer.size() < most_bytes).then(|| groups.next()).flatten() {
                self.progress.check_cancelled()?;
                writer.write_group(&held.columns, rows).map_err(|error| write_error(table, error))?;
                self.progress.rows_done.fetch_add(rows.len() as u64, Relaxed);
            }
            Ok(writer.finish().map_err(|error| write_error(table, error))?.1)
        };
        let path = table.new_data_path();
        let mut stored = table.new_data_file_at(path, outlet.storage_class)?;
        // An object in a cold class may not be readable, so a local copy is checked in its stead.
        let mut copy = outlet.storage_class.map(|_| tempfile::tempfile()).transpose().map_err(spill::failed)?;
        let FileSummary { size, rows, columns, checksum, sorted_keys, splits } = match &mut copy {
            Some(copy) => encode(&mut Both(copy, &mut stored))?,
            None => encode(&mut stored)?,
        };
        order.truncate(sorted_keys);
        let packing =
            Packing { order, cluster_by: self.design.cluster_by.clone(), is_optimized: self.effort.is_optimized };
        let file = DataFile {
            path: stored.finish()?,
            size,
            rows,
            columns,
            checksum: Some(checksum),
            packing: Some(packing),
            splits,
        };
        let source = copy.map_or_else(|| Source::of_table(&Arc::new(table.clone()), &file), Source::of_temporary);
        let read = source.and_then(|source| self.read_back(&source, &mut written.digest));
        read.inspect_err(|_| table.discard(std::slice::from_ref(&file))).map(|()| file.clone())
    }

    pub fn read_back(&self, file: &Source, digest: &mut Digest) -> Result<()> {
        let mut add = |arrays: Vec<ArrayRef>| {
            digest.add(&self.schema, &arrays);
            self.progress.check_cancelled().map(|()| true)
        };
        file.read(&self.schema, OnLoss::Refuse, &mut add).map(drop)
    }
}

#[derive(Default)]
pub(crate) struct Written {
    pub files: Vec<DataFile>,
    /// Of the rows that were read back.
    pub digest: Digest,
}

impl Written {
    pub fn check(&self, source: Digest) -> Result<()> {
        let cause = match (source.rows, self.digest.rows) {
            _ if source == self.digest => return Ok(()),
            (wanted, found) if wanted == found => "their checksum differs from the source's".to_owned(),
            (wanted, found) => format!("they have {found} rows, and the source has {wanted}"),
        };
        Err(failed_check(&cause))
    }
}

pub(crate) fn failed_check(cause: &str) -> Error {
    let message = format!("The new files failed their check: {cause}. They were deleted, and the table is as it was.");
    Error::new(ErrorKind::Storage, Code::STORAGE, message)
}

struct Both<A, B>(A, B);

impl<A: Write, B: Write> Write for Both<A, B> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write_all(bytes).and_then(|()| self.1.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush().and_then(|()| self.1.flush())
    }
}
