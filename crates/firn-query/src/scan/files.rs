//! Scans files with the loader's readers: a stage's, an external table's, or those of someone else's table.
//!
//! Each thread takes the next unread file. A filter on columns that have one value for each file skips files.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt64Array};
use arrow::datatypes::{Field, Schema as ArrowSchema, SchemaRef};
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown as PushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use firn_formats::Origin;
use firn_load::stage::fetch_ahead;
use firn_load::{Batches, ColumnSource, Layout, StagedFile};

use firn_types::{Column, Error, ErrorKind, Progress, Result};

use super::share::{Reader, Share, Sharing};
use crate::error::{Explained, carried};
use crate::operator::Step;
use crate::{Context, StagedFiles};

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Read(ColumnSource),
    /// A Parquet column, by its field id or else by one of these names.
    Numbered {
        id: i32,
        names: Vec<String>,
        is_partition: bool,
    },
    /// One value for each file.
    PerFile(ArrayRef),
}

#[derive(Clone, Debug)]
pub(crate) struct FileScan {
    /// Their names are distinct.
    pub(super) columns: Vec<(Column, Source)>,
    pub(super) staged: Arc<StagedFiles>,
    /// What to do about a file that cannot be read.
    pub advice: Option<String>,
    pub(super) progress: Arc<Progress>,
    pub(super) started: DateTime<Utc>,
}

impl FileScan {
    pub fn new(staged: StagedFiles, columns: Vec<(Column, Source)>, context: &Context<'_>) -> FileScan {
        FileScan {
            columns,
            staged: Arc::new(staged),
            advice: None,
            progress: context.progress.clone(),
            started: context.now,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.staged.files.iter().map(|file| file.size).sum()
    }

    fn per_file(&self, name: &str) -> Option<&ArrayRef> {
        self.columns.iter().find_map(|(column, source)| match source {
            Source::PerFile(values) if column.name == name => Some(values),
            _ => None,
        })
    }

    /// Whether each file may hold rows that pass `filter`.
    fn passing(&self, session: &dyn Session, filter: &Expr) -> PlanResult<Vec<bool>> {
        let names = filter.column_refs().into_iter().map(|column| column.name.as_str());
        let batch = RecordBatch::try_from_iter(names.filter_map(|name| Some((name, self.per_file(name)?.clone()))))?;
        let physical = session.create_physical_expr(filter.clone(), &DFSchema::try_from(batch.schema())?)?;
        let verdicts = physical.evaluate(&batch)?.into_array(batch.num_rows())?;
        Ok(verdicts.as_boolean().iter().map(|verdict| verdict == Some(true)).collect())
    }

    fn layout(&self, file: &StagedFile) -> Result<Layout> {
        let has_ids = self.columns.iter().any(|(_, source)| matches!(source, Source::Numbered { .. }));
        let fields = if has_ids { firn_load::parquet_fields(file)? } else { Vec::new() };
        let is_numbered = fields.iter().any(|(id, _)| id.is_some());
        let mut columns = Vec::new();
        for (column, source) in &self.columns {
            let source = match source {
                Source::Read(source) => source.clone(),
                Source::PerFile(_) => continue,
                Source::Numbered { id, names, is_partition } => {
                    match fields
                        .iter()
                        .find(|(own, name)| if is_numbered { *own == Some(*id) } else { names.contains(name) })
                    {
                        Some((_, name)) => {
                            ColumnSource::Record(Origin::Name { name: name.clone(), ignores_case: false })
                        }
                        None if *is_partition => {
                            return Err(Error::unsupported(format!(
                                "a partition column that '{}' does not hold",
                                file.name
                            )));
                        }
                        None if !is_numbered && names.is_empty() => {
                            return Err(Error::unsupported(format!(
                                "'{}', which has no field ids and no name mapping",
                                file.name
                            )));
                        }
                        None => ColumnSource::Constant(None),
                    }
                }
            };
            columns.push((column.clone(), source));
        }
        Ok(Layout::of_columns(&self.staged.format, columns, self.started))
    }

    /// Its partitions take turns at `files`.
    pub(super) fn reading(self, files: Vec<usize>, partitions: usize, limit: Option<usize>) -> PlanResult<Step> {
        let schema = self.schema();
        let reader = FileReader { scan: self, schema: schema.clone(), files: files.into(), next_file: Arc::default() };
        let reader: Arc<dyn PartitionStream> = Arc::new(reader);
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![reader; partitions], None, [], false, limit)?))
    }

    /// Passes a file's batches to `emit` for as long as it returns true, and says whether it always did.
    fn read(&self, number: usize, mut emit: impl FnMut(RecordBatch) -> bool) -> Result<bool> {
        let (file, schema) = (&self.staged.files[number], self.schema());
        let mut batches = Batches::new(file, Arc::new(self.layout(file)?), &self.progress)?;
        let (mut deleted, mut end) = (self.staged.deleted.get(number).into_iter().flatten().peekable(), 0);
        while let Some(mut batch) = batches.next().transpose()? {
            self.progress.check_cancelled()?;
            let first = end;
            end += batch.num_rows() as u64;
            if deleted.peek().is_some_and(|position| **position < end) {
                let kept: BooleanArray = (first..end).map(|row| Some(deleted.next_if_eq(&&row).is_none())).collect();
                batch = arrow::compute::filter_record_batch(&batch, &kept).explained()?;
            }
            let mut arrays = batch.columns().to_vec();
            for (place, (_, source)) in self.columns.iter().enumerate() {
                if let Source::PerFile(values) = source {
                    let rows = UInt64Array::from_value(number as u64, batch.num_rows());
                    arrays.insert(place, arrow::compute::take(values, &rows, None).explained()?);
                }
            }
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            if !emit(RecordBatch::try_new_with_options(schema.clone(), arrays, &options).map_err(Error::internal)?) {
                return Ok(false);
            }
        }
        file.release();
        self.progress.bytes_done.fetch_add(file.size, Relaxed);
        Ok(true)
    }
}

#[async_trait]
impl TableProvider for FileScan {
    fn schema(&self) -> SchemaRef {
        let field = |(column, _): &(Column, Source)| Field::new(&column.name, column.sql_type.arrow_type(), true);
        Arc::new(ArrowSchema::new(self.columns.iter().map(field).collect::<Vec<_>>()))
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> PlanResult<Vec<PushDown>> {
        let prunes = |filter: &Expr| {
            let columns = filter.column_refs();
            !columns.is_empty()
                && !filter.is_volatile()
                && columns.iter().all(|column| self.per_file(&column.name).is_some())
        };
        Ok(filters
            .iter()
            .map(|filter| if prunes(filter) { PushDown::Inexact } else { PushDown::Unsupported })
            .collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let mut files: Vec<usize> = (0..self.staged.files.len()).collect();
        // A filter that cannot be worked out here still applies to the rows.
        for passing in filters.iter().filter_map(|filter| self.passing(session, filter).ok()) {
            files.retain(|file| passing[*file]);
        }
        let mut scan = self.clone();
        if let Some(projection) = projection {
            scan.columns = projection.iter().map(|index| self.columns[*index].clone()).collect();
        }
        let size = |file: &usize| self.staged.files[*file].size;
        let (bytes, count) =
            (files.iter().map(size).sum(), session.config().target_partitions().min(files.len()).max(1));
        if session.config().get_extension::<Sharing>().is_none() {
            self.progress.bytes_total.fetch_add(bytes, Relaxed);
            return scan.reading(files, count, limit);
        }
        let (mut groups, mut before) = (vec![Vec::new(); count], 0);
        for file in files {
            let middle = u128::from(before + size(&file) / 2);
            groups[(middle * count as u128 / u128::from(bytes + 1)) as usize].push(file);
            before += size(&file);
        }
        let schema = scan.schema();
        Share { reader: Reader::Files { scan, groups }, predicate: None, schema, statistics: None, bytes }.into_step()
    }
}

/// Shared by all partitions, and good for one run of the plan.
#[derive(Clone, Debug)]
struct FileReader {
    scan: FileScan,
    schema: SchemaRef,
    /// The places of the files to read.
    files: Arc<[usize]>,
    next_file: Arc<AtomicUsize>,
}

impl PartitionStream for FileReader {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 1);
        let (FileReader { scan, files, next_file, .. }, sender) = (self.clone(), stream.tx());
        stream.spawn_blocking(move || {
            let advised = |error: Error| match &scan.advice {
                Some(advice) if error.kind() == ErrorKind::Storage => carried(error.with_hint(advice)),
                _ => carried(error),
            };
            while let Some(unread @ [file, ..]) = files.get(next_file.fetch_add(1, Relaxed)..) {
                fetch_ahead(unread.iter().map(|file| &scan.staged.files[*file]));
                if !scan.read(*file, |batch| sender.blocking_send(Ok(batch)).is_ok()).map_err(advised)? {
                    break;
                }
            }
            Ok(())
        });
        stream.build()
    }
}
