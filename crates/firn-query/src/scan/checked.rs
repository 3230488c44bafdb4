//! Stands between DataFusion's Parquet reader and the store, so that it decodes no byte that has not been checked.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::DefaultParquetFileReaderFactory;
use datafusion::datasource::physical_plan::{FileSource, ParquetFileReaderFactory, ParquetSource};
use datafusion::error::Result as PlanResult;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::prelude::SessionConfig;
use firn_load::{Footer, StoredFile};
use firn_types::{Error, Result};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;

use super::guarded::GuardedSource;
use super::other_writers::parquet_options;
use crate::error::{batch_too_large, carried};

/// The files of one scan, by their paths in its store.
pub(super) type StoredFiles = HashMap<Path, Arc<StoredFile>>;

/// The most bytes that a batch may have, in a session's settings.
pub(crate) struct BatchLimit(pub usize);

pub(super) fn source(
    parquet: ParquetSource,
    store: Arc<dyn ObjectStore>,
    files: StoredFiles,
    config: &SessionConfig,
) -> Arc<dyn FileSource> {
    let batches = (config.batch_size(), config.get_extension::<BatchLimit>().map_or(usize::MAX, |limit| limit.0));
    let files = Arc::new(files);
    let (footers, is_numbered) = (Arc::<Footers>::default(), !parquet.table_schema().virtual_columns().is_empty());
    let readers = Arc::new(Readers { store, files: files.clone(), footers: footers.clone(), batches });
    // Checksums cover whole chunks, so none is read in part.
    let source = parquet.with_table_parquet_options(parquet_options()).with_enable_page_index(false);
    let source = Arc::new(source.with_parquet_file_reader_factory(readers));
    let is_plain = !is_numbered && files.values().all(|file| file.has_checksum());
    Arc::new(GuardedSource { source, files, footers, is_plain })
}

#[derive(Debug)]
struct Readers {
    store: Arc<dyn ObjectStore>,
    files: Arc<StoredFiles>,
    footers: Arc<Footers>,
    /// Their rows, and the most bytes.
    batches: (usize, usize),
}

/// Those of the open files. DataFusion may read a footer with one reader, and make another for the chunks.
pub(super) type Footers = Mutex<HashMap<Path, Weak<Footer>>>;

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        partition: usize,
        piece: PartitionedFile,
        size_hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> PlanResult<Box<dyn AsyncFileReader + Send>> {
        let path = piece.object_meta.location.clone();
        let stored = self.files.get(&path).ok_or_else(|| carried(Error::internal("a scan of an unknown file")))?;
        let footer = self.footers.lock().get(&path).and_then(Weak::upgrade);
        let usual = DefaultParquetFileReaderFactory::new(self.store.clone());
        Ok(Box::new(Reader {
            metered: usual.create_reader(partition, piece, size_hint, metrics)?,
            file: File { store: self.store.clone(), path, stored: stored.clone() },
            footer,
            footers: self.footers.clone(),
            batches: self.batches,
        }))
    }
}

struct File {
    store: Arc<dyn ObjectStore>,
    path: Path,
    stored: Arc<StoredFile>,
}

impl File {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        match self.store.get_range(&self.path, range.clone()).await {
            Ok(bytes) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            Ok(_) => Err(self.failure(None).await),
            Err(cause) => Err(self.failure(Some(cause.to_string())).await),
        }
    }

    /// Why a read was refused, or else came back short. Stores have many ways to say that a file is cut off.
    async fn failure(&self, refusal: Option<String>) -> Error {
        let size = match self.store.head(&self.path).await {
            Ok(found) => self.stored.check_size(Some(found.size)),
            Err(object_store::Error::NotFound { .. }) => self.stored.check_size(None),
            Err(_) => Ok(()),
        };
        match (size, refusal) {
            (Err(error), _) => error,
            (Ok(()), Some(cause)) => self.stored.unreadable(firn_store::redacted(&cause)),
            (Ok(()), None) => self.stored.damaged("it ends early"),
        }
    }
}

struct Reader {
    /// DataFusion's own reader, which counts the bytes for EXPLAIN.
    metered: Box<dyn AsyncFileReader + Send>,
    file: File,
    footer: Option<Arc<Footer>>,
    footers: Arc<Footers>,
    batches: (usize, usize),
}

impl Reader {
    async fn footer(&mut self, options: Option<&ArrowReaderOptions>) -> Result<Arc<Footer>> {
        if let Some(known) = &self.footer {
            return Ok(known.clone());
        }
        let (file, stored) = (&self.file, &self.file.stored);
        let range = stored.footer_range(&file.read(stored.tail_range()).await?)?;
        let options = options.map(ArrowReaderOptions::metadata_options);
        let footer = Arc::new(stored.check_footer(file.read(range).await?, options)?);
        // Another piece of the file may have read it meanwhile, and all must hold the one that is listed.
        let mut footers = self.footers.lock();
        let footer = footers.get(&file.path).and_then(Weak::upgrade).unwrap_or(footer);
        footers.insert(file.path.clone(), Arc::downgrade(&footer));
        Ok(self.footer.insert(footer).clone())
    }

    async fn read_chunks(&mut self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let footer = self.footer(None).await?;
        check_batch_size(&footer.metadata, &ranges, self.batches)?;
        let chunks = match self.metered.get_byte_ranges(ranges.clone()).await {
            Ok(chunks) => chunks,
            Err(cause) => return Err(self.file.failure(Some(cause.to_string())).await),
        };
        for (range, bytes) in ranges.iter().zip(&chunks) {
            if bytes.len() as u64 != range.end - range.start {
                return Err(self.file.failure(None).await);
            }
            self.file.stored.check_chunk(&footer, range.start, bytes)?;
        }
        Ok(chunks)
    }
}

/// Batches are counted in rows, so long values have the statement try again with fewer.
fn check_batch_size(file: &ParquetMetaData, ranges: &[Range<u64>], (rows, most_bytes): (usize, usize)) -> Result<()> {
    let starts: HashSet<u64> = ranges.iter().map(|range| range.start).collect();
    let is_too_large = |group: &RowGroupMetaData| {
        let read = || group.columns().iter().filter(|chunk| starts.contains(&chunk.byte_range().0));
        let bytes =
            read().map(|chunk| chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0)));
        bytes.sum::<i64>() as f64 * (rows as f64 / group.num_rows() as f64).min(1.0) > most_bytes as f64
    };
    if rows > 1 && file.row_groups().iter().any(is_too_large) { Err(batch_too_large()) } else { Ok(()) }
}

fn external(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(Vec::from([range])).map_ok(|mut chunks| chunks.pop().unwrap_or_default()).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.read_chunks(ranges).map_err(external).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        self.footer(options).map_ok(|footer| footer.metadata.clone()).map_err(external).boxed()
    }
}
