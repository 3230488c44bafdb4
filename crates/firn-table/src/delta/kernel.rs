//! What firn leaves to delta_kernel: replaying the log into a list of files, and reading and writing checkpoints.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::{Engine, FilteredEngineData, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngineBuilder;
use firn_types::{Error, Result};
use object_store::ObjectStore;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::actions::{Add, Commit, Domain};
use super::{log, seal};
use crate::store::{InlineExecutor, LOG, Store};

/// The store is rooted at the table. The kernel never sees the real path, in which it would misread a `%`.
const ROOT: &str = "memory:///";

/// In milliseconds. See [`needed_actions`].
const BRIEF_LIFE: i64 = 3_600_000;

pub(crate) type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

pub(crate) fn at_version<T>(
    store: &Store,
    version: u64,
    mut work: impl FnMut(SnapshotRef, &dyn Engine) -> Fallible<T>,
) -> Result<T> {
    log::despite_vacuum(store, || with_snapshot(store, Some(version), &mut work))
}

/// With no version, the newest.
pub(crate) fn with_snapshot<T>(
    store: &Store,
    version: Option<u64>,
    work: impl FnOnce(SnapshotRef, &dyn Engine) -> Fallible<T>,
) -> Result<T> {
    snapshot_of(store.objects(), version, work).map_err(|cause| store.damaged(LOG, cause))
}

fn snapshot_of<T>(
    objects: Arc<dyn ObjectStore>,
    version: Option<u64>,
    work: impl FnOnce(SnapshotRef, &dyn Engine) -> Fallible<T>,
) -> Fallible<T> {
    let engine = DefaultEngineBuilder::new(objects).with_task_executor(Arc::new(InlineExecutor)).build();
    let snapshot = version
        .into_iter()
        .fold(Snapshot::builder_for(ROOT), |builder, version| builder.at_version(version))
        .build(&engine);
    work(snapshot?, &engine)
}

/// One commit that stands for all up to `version`, leaving out their files.
pub(super) fn summary(store: &Store, version: u64) -> Result<Commit> {
    at_version(store, version, |snapshot, engine| {
        let table = snapshot.table_configuration();
        let domains = snapshot.get_all_domain_metadata(engine)?.into_iter().map(|found| Domain {
            domain: found.domain().to_owned(),
            configuration: found.configuration().to_owned(),
            removed: found.is_removed(),
        });
        Ok(Commit {
            protocol: Some(serde_json::from_value(serde_json::to_value(table.protocol())?)?),
            metadata: Some(serde_json::from_value(serde_json::to_value(table.metadata())?)?),
            domains: domains.collect(),
            ..Commit::default()
        })
    })
}

/// The files of a version, in the order they were added.
pub(crate) fn files(store: &Store, version: u64) -> Result<Vec<Add>> {
    at_version(store, version, |snapshot, engine| {
        let mut files = Vec::new();
        for part in snapshot.scan_builder().without_row_transforms().build()?.scan_metadata(engine)? {
            files.extend(adds(&selected(part?.scan_files)?).ok_or("its list of files has an unknown layout")?);
        }
        files.sort_by_key(|file| file.modification_time);
        Ok(files)
    })
}

fn selected(data: FilteredEngineData) -> Fallible<RecordBatch> {
    Ok(data.apply_selection_vector()?.try_into_record_batch()?)
}

fn adds(batch: &RecordBatch) -> Option<Vec<Add>> {
    let text = |name| batch.column_by_name(name)?.as_string_opt::<i32>();
    let number = |name| batch.column_by_name(name)?.as_primitive_opt::<Int64Type>();
    let (paths, stats, sizes, times) = (text("path")?, text("stats")?, number("size")?, number("modificationTime")?);
    let map = |name| batch.column_by_name("fileConstantValues")?.as_struct_opt()?.column_by_name(name)?.as_map_opt();
    let (tags, partition_values) = (map("tags")?, map("partitionValues")?);
    let pairs = |entries: arrow::array::StructArray| {
        let pairs = entries.column(0).as_string_opt::<i32>()?.iter().zip(entries.column(1).as_string_opt::<i32>()?);
        pairs.map(|(key, value)| Some((key?.to_owned(), value.map(str::to_owned)))).collect()
    };
    let add = |row| {
        Some(Add {
            path: paths.value(row).to_owned(),
            size: sizes.value(row).try_into().ok()?,
            modification_time: times.value(row),
            stats: stats.is_valid(row).then(|| stats.value(row).to_owned()),
            tags: pairs(tags.value(row)),
            partition_values: pairs(partition_values.value(row))?,
            ..Add::default()
        })
    };
    (0..batch.num_rows()).map(add).collect()
}

/// The version that an application last recorded, as of `version`.
pub(crate) fn application_version(store: &Store, version: u64, application: &str) -> Result<Option<i64>> {
    at_version(store, version, |snapshot, engine| Ok(snapshot.get_app_id_version(application, engine)?))
}

pub(super) struct Checkpoint {
    pub parquet: Bytes,
    pub actions: usize,
}

/// A tombstone tells another engine's VACUUM since when a file has been unused, and without one that goes by the file's
/// own time. So those of files that were replaced soon after they were written say nothing, and would fill the checkpoint.
fn needed_actions(batch: &RecordBatch) -> Option<BooleanArray> {
    let removes = batch.column_by_name("remove")?.as_struct_opt()?;
    let paths = removes.column_by_name("path")?.as_string_opt::<i32>()?;
    let times = removes.column_by_name("deletionTimestamp")?.as_primitive_opt::<Int64Type>()?;
    let life = |row: usize| {
        let name = (removes.is_valid(row) && times.is_valid(row)).then(|| paths.value(row))?.strip_prefix("data/")?;
        times.value(row).checked_sub(crate::time_in_name(name)?.timestamp_millis())
    };
    Some((0..batch.num_rows()).map(|row| Some(life(row).is_none_or(|life| life > BRIEF_LIFE))).collect())
}

/// `objects` has the log, which is the store's or a part of it.
pub(super) fn encode_checkpoint(store: &Store, objects: Arc<dyn ObjectStore>, version: u64) -> Result<Checkpoint> {
    let encoded = snapshot_of(objects, Some(version), |snapshot, engine| {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_key_value_metadata(Some(vec![KeyValue::new("firn.checksum".to_owned(), seal::BLANK.to_owned())]));
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let data = snapshot.create_checkpoint_writer(engine)?.checkpoint_data(engine)?;
        let mut batches = data.map(|data| selected(data?));
        let first = batches.next().ok_or_else(|| Error::internal("a checkpoint with no actions"))??;
        let mut writer = ArrowWriter::try_new_with_options(Vec::new(), first.schema(), options)?;
        let mut actions = 0;
        for batch in std::iter::once(Ok(first)).chain(batches) {
            let mut batch = batch?;
            if let Some(needed) = needed_actions(&batch) {
                batch = arrow::compute::filter_record_batch(&batch, &needed)?;
            }
            actions += batch.num_rows();
            writer.write(&batch)?;
        }
        let mut parquet = writer.into_inner()?;
        if let Some(at) = seal::find(&parquet) {
            seal::fill_in(&mut parquet, at);
        }
        Ok(Checkpoint { parquet: parquet.into(), actions })
    });
    encoded.map_err(|cause| store.damaged(LOG, cause))
}
