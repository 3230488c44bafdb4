//! Scans files that have no checksum, whose damage reaches the decoder. Its errors and panics become errors that name
//! the file.
//!
//! DataFusion opens a file through a chain of planners, which end in morsels that are streams of batches. Each link is
//! wrapped here. The first also gives back a file's metadata, which DataFusion drops from a scan that numbers rows.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpener, FileScanConfig, FileSource};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_expr_adapter::{PhysicalExprAdapter, PhysicalExprAdapterFactory};
use datafusion::physical_plan::filter_pushdown::FilterPushdownPropagation;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, SortOrderPushdownResult};
use datafusion_datasource::morsel::{Morsel, MorselPlan, MorselPlanner, Morselizer};
use firn_formats::containers::guarded;
use firn_load::StoredFile;
use firn_types::{Error, ErrorKind};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, future, stream};
use object_store::ObjectStore;
use object_store::path::Path;

use super::checked::{Footers, StoredFiles};
use crate::error::carried;

/// Runs one step of reading `file`. A scan also works out expressions, whose errors are not the file's.
fn guard<T>(file: &StoredFile, step: impl FnOnce() -> PlanResult<T>) -> PlanResult<T> {
    let error = match guarded(|| Ok(step())) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error,
        Err(panic) => return Err(carried(file.unreadable(panic))),
    };
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let is_damage = match (causes.find_map(|cause| cause.downcast_ref::<Error>()), error.find_root()) {
        (Some(own), _) => own.kind() == ErrorKind::Internal,
        (None, DataFusionError::ParquetError(_)) => true,
        (None, DataFusionError::ArrowError(cause, _)) => matches!(**cause, ArrowError::ParquetError(_)),
        _ => false,
    };
    Err(if is_damage { carried(file.damaged(error.find_root().message())) } else { error })
}

#[derive(Debug)]
struct Guarded<T> {
    inner: T,
    file: Arc<StoredFile>,
}

impl Morsel for Guarded<Box<dyn Morsel>> {
    fn into_stream(self: Box<Self>) -> BoxStream<'static, PlanResult<RecordBatch>> {
        let Guarded { inner, file } = *self;
        let mut batches = Some(inner.into_stream());
        let poll = move |context: &mut std::task::Context<'_>| {
            let Some(open) = &mut batches else { return Poll::Ready(None) };
            match guard(&file, || Ok(open.poll_next_unpin(context)?)) {
                Ok(polled) => polled.map(|batch| batch.map(Ok)),
                Err(error) => {
                    batches = None;
                    Poll::Ready(Some(Err(error)))
                }
            }
        };
        stream::poll_fn(poll).boxed()
    }
}

impl MorselPlanner for Guarded<Box<dyn MorselPlanner>> {
    fn plan(self: Box<Self>) -> PlanResult<Option<MorselPlan>> {
        let Guarded { inner, file } = *self;
        let Some(mut plan) = guard(&file, || inner.plan())? else { return Ok(None) };
        let morsels = plan.take_morsels().into_iter().map(|inner| Box::new(Guarded { inner, file: file.clone() }) as _);
        let planners = plan.take_ready_planners().into_iter().map(|inner| planner(inner, &file));
        let mut wrapped = MorselPlan::new().with_morsels(morsels.collect()).with_planners(planners.collect());
        if let Some(mut pending) = plan.take_pending_planner() {
            wrapped.set_pending_planner(future::poll_fn(move |context| {
                guard(&file, || Ok(pending.poll_unpin(context)?))?.map(|inner| Ok(planner(inner, &file)))
            }));
        }
        Ok(Some(wrapped))
    }
}

fn planner(inner: Box<dyn MorselPlanner>, file: &Arc<StoredFile>) -> Box<dyn MorselPlanner> {
    Box::new(Guarded { inner, file: file.clone() })
}

struct GuardedMorselizer {
    source: GuardedSource,
    store: Arc<dyn ObjectStore>,
    config: FileScanConfig,
    partition: usize,
}

impl fmt::Debug for GuardedMorselizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("GuardedMorselizer")
    }
}

impl Morselizer for GuardedMorselizer {
    fn plan_file(&self, piece: PartitionedFile) -> PlanResult<Box<dyn MorselPlanner>> {
        let (GuardedSource { source, files, footers, .. }, path) = (&self.source, piece.object_meta.location.clone());
        let (file, mut config) = (files.get(&path).filter(|file| !file.has_checksum()), self.config.clone());
        let restoring = |inner| Arc::new(WithMetadata { inner, path, footers: footers.clone() }) as _;
        config.expr_adapter_factory = config.expr_adapter_factory.map(restoring);
        let inner = source.create_morselizer(self.store.clone(), &config, self.partition)?.plan_file(piece)?;
        Ok(match file {
            Some(file) => planner(inner, file),
            None => inner,
        })
    }
}

/// The metadata says how a file's variants are laid out, and which calendar its dates are in.
#[derive(Debug)]
struct WithMetadata {
    inner: Arc<dyn PhysicalExprAdapterFactory>,
    path: Path,
    footers: Arc<Footers>,
}

impl PhysicalExprAdapterFactory for WithMetadata {
    fn create(&self, table: SchemaRef, file: SchemaRef) -> PlanResult<Arc<dyn PhysicalExprAdapter>> {
        let footer = self.footers.lock().get(&self.path).and_then(std::sync::Weak::upgrade);
        let footer = footer.ok_or_else(|| carried(Error::internal("a file is read without its footer")))?;
        let pairs = footer.metadata.file_metadata().key_value_metadata().into_iter().flatten();
        let metadata = pairs.filter_map(|pair| Some((pair.key.clone(), pair.value.clone()?)));
        self.inner.create(table, Arc::new(Schema::new_with_metadata(file.fields().clone(), metadata.collect())))
    }
}

/// `source` in all but its morsels and its filter.
#[derive(Clone)]
pub(super) struct GuardedSource {
    pub source: Arc<dyn FileSource>,
    pub files: Arc<StoredFiles>,
    pub footers: Arc<Footers>,
    /// Whether the morsels need no wrapping.
    pub is_plain: bool,
}

impl GuardedSource {
    fn around(&self, source: Arc<dyn FileSource>) -> Arc<dyn FileSource> {
        Arc::new(GuardedSource { source, ..self.clone() })
    }
}

impl FileSource for GuardedSource {
    fn create_morselizer(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> PlanResult<Box<dyn Morselizer>> {
        if self.is_plain {
            return self.source.create_morselizer(store, config, partition);
        }
        let mut config = config.clone();
        config.file_groups.clear();
        Ok(Box::new(GuardedMorselizer { source: self.clone(), store, config, partition }))
    }

    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> PlanResult<Arc<dyn FileOpener>> {
        self.source.create_file_opener(store, config, partition)
    }

    fn with_batch_size(&self, rows: usize) -> Arc<dyn FileSource> {
        self.around(self.source.with_batch_size(rows))
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        config: &ConfigOptions,
    ) -> PlanResult<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let mut pushed = self.source.try_pushdown_filters(filters, config)?;
        pushed.updated_node = pushed.updated_node.map(|source| self.around(source));
        Ok(pushed)
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
        properties: &EquivalenceProperties,
    ) -> PlanResult<SortOrderPushdownResult<Arc<dyn FileSource>>> {
        Ok(self.source.try_pushdown_sort(order, properties)?.map(|source| self.around(source)))
    }

    fn try_pushdown_projection(&self, projection: &ProjectionExprs) -> PlanResult<Option<Arc<dyn FileSource>>> {
        Ok(self.source.try_pushdown_projection(projection)?.map(|source| self.around(source)))
    }

    fn reorder_files(&self, files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        self.source.reorder_files(files)
    }

    fn table_schema(&self) -> &TableSchema {
        self.source.table_schema()
    }

    /// The condition only skips parts of files. If it were given here, the plan would take it to hold for every row.
    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        self.source.filter().map(|_| datafusion::physical_expr::expressions::lit(true))
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.source.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.source.metrics()
    }

    fn file_type(&self) -> &str {
        self.source.file_type()
    }

    fn fmt_extra(&self, format: DisplayFormatType, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt_extra(format, out)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        self.source.apply_expressions(visit)
    }
}
