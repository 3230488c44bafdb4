//! A scan for workers. Ballista gives a task its part of a plan only at the leaves that it knows, so the input of a
//! [`Share`] is a table in memory whose partitions each hold the number of one group of files.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{SchemaRef, UInt64Type};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use chrono::{DateTime, Utc};
use datafusion::catalog::TableProvider;
use datafusion::common::Statistics;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use firn_load::ColumnSource;
use firn_types::fleet::Fleet;
use firn_types::{Column, Error, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::table::Piece;
use super::{FileScan, Source, TableScan};
use crate::StagedFiles;
use crate::error::Explained;
use crate::formula::Expression;
use crate::operator::{Operator, OperatorExec, Step, partitions, unordered};
use crate::remote::PlanCodec;

/// In the settings of a session that plans for workers.
pub(crate) struct Sharing;

#[derive(Clone)]
pub(crate) struct Share {
    pub(super) reader: Reader,
    pub(super) predicate: Option<Arc<dyn PhysicalExpr>>,
    pub(super) schema: SchemaRef,
    pub(super) statistics: Option<Statistics>,
    /// Of its files.
    pub bytes: u64,
}

#[derive(Clone)]
pub(super) enum Reader {
    Table { scan: Box<TableScan>, projection: Vec<usize>, groups: Vec<Vec<Piece>> },
    Files { scan: FileScan, groups: Vec<Vec<usize>> },
}

impl Share {
    pub(super) fn into_step(self) -> PlanResult<Step> {
        let number =
            |group| RecordBatch::try_from_iter([("group", Arc::new(UInt64Array::from(vec![group as u64])) as _)]);
        let numbers = (0..self.groups()).map(|group| Ok(vec![number(group)?])).collect::<PlanResult<Vec<_>>>()?;
        Ok(OperatorExec::over(MemorySourceConfig::try_new_exec(&numbers, number(0)?.schema(), None)?, Arc::new(self)))
    }

    fn groups(&self) -> usize {
        match &self.reader {
            Reader::Table { groups, .. } => groups.len(),
            Reader::Files { groups, .. } => groups.len(),
        }
    }

    pub fn check_reach(&self, fleet: &dyn Fleet) -> Result<()> {
        match &self.reader {
            Reader::Table { scan, .. } => firn_table::check_reach(scan.location(), fleet),
            Reader::Files { scan, .. } => scan.staged.files.iter().try_for_each(|file| file.check_reach(fleet)),
        }
    }

    fn read(&self, group: usize, task: &Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let scan = match &self.reader {
            Reader::Table { scan, projection, groups } => {
                let session = (&*task.runtime_env(), task.session_config());
                scan.read(&groups[group..=group], (projection, self.predicate.clone()), (None, None), session)?
            }
            Reader::Files { scan, groups } => scan.clone().reading(groups[group].clone(), 1, None)?,
        };
        scan.execute(0, task.clone())
    }
}

impl Operator for Share {
    fn name(&self) -> &'static str {
        "ShareExec"
    }

    fn details(&self) -> String {
        let columns: Vec<_> = self.schema.fields().iter().map(|field| field.name().as_str()).collect();
        let predicate = self.predicate.as_ref().map(|predicate| format!(", predicate={predicate}")).unwrap_or_default();
        format!(": shares={}, projection=[{}]{predicate}", self.groups(), columns.join(", "))
    }

    fn properties(&self, input: &Step) -> Arc<PlanProperties> {
        unordered(self.schema.clone(), partitions(input))
    }

    fn statistics(&self) -> Option<Statistics> {
        self.statistics.clone()
    }

    fn execute(&self, input: &Step, partition: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let numbers = |batch: RecordBatch| batch.column(0).as_primitive::<UInt64Type>().values().to_vec();
        let groups = input.execute(partition, task.clone())?.map_ok(move |batch| stream::iter(numbers(batch)).map(Ok));
        let share = self.clone();
        let rows =
            groups.try_flatten().map(move |group: PlanResult<u64>| share.read(group? as usize, &task)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), rows)))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum SentShare {
    Table {
        scan: Box<TableScan>,
        projection: Vec<usize>,
        groups: Vec<Vec<Piece>>,
        predicate: Vec<u8>,
    },
    Files {
        columns: Vec<(Column, SentSource)>,
        staged: Box<StagedFiles>,
        advice: Option<String>,
        started: DateTime<Utc>,
        groups: Vec<Vec<usize>>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum SentSource {
    Read(ColumnSource),
    Formula(Vec<u8>),
    Numbered(i32, Vec<String>, bool),
    PerFile(Vec<u8>),
}

impl SentShare {
    pub fn of(share: &Share, codec: &PlanCodec) -> Result<SentShare> {
        Ok(match share.reader.clone() {
            Reader::Table { scan, projection, groups } => {
                let predicate = codec.encode_exprs(share.predicate.as_slice(), &scan.schema()).explained()?;
                SentShare::Table { scan, projection, groups, predicate }
            }
            Reader::Files { scan: FileScan { columns, staged, advice, started, .. }, groups } => {
                let sent = |source| match source {
                    Source::Read(ColumnSource::Formula(formula)) => formula
                        .encoded()
                        .map(SentSource::Formula)
                        .ok_or_else(|| Error::unsupported("this column on a worker")),
                    Source::Read(source) => Ok(SentSource::Read(source)),
                    Source::Numbered { id, names, is_partition } => Ok(SentSource::Numbered(id, names, is_partition)),
                    Source::PerFile(values) => array_bytes(values).map(SentSource::PerFile).explained(),
                };
                let columns = columns.into_iter().map(|(column, source)| Ok((column, sent(source)?)));
                let staged = Box::new(Arc::unwrap_or_clone(staged));
                SentShare::Files { columns: columns.collect::<Result<_>>()?, staged, advice, started, groups }
            }
        })
    }

    pub fn open(self, codec: &PlanCodec) -> Result<Share> {
        let (schema, predicate, reader) = match self {
            SentShare::Table { scan, projection, groups, predicate } => {
                let schema = Arc::new(scan.schema().project(&projection).explained()?);
                (schema, codec.decode_exprs(&predicate).explained()?.pop(), Reader::Table { scan, projection, groups })
            }
            SentShare::Files { columns, staged, advice, started, groups } => {
                let source = |sent| match sent {
                    SentSource::Read(source) => Ok(Source::Read(source)),
                    SentSource::Formula(bytes) => {
                        Expression::decode(&bytes, codec).map(ColumnSource::Formula).map(Source::Read)
                    }
                    SentSource::Numbered(id, names, is_partition) => Ok(Source::Numbered { id, names, is_partition }),
                    SentSource::PerFile(bytes) => array_from(&bytes).map(Source::PerFile).explained(),
                };
                let columns =
                    columns.into_iter().map(|(column, sent)| Ok((column, source(sent)?))).collect::<Result<_>>()?;
                let scan =
                    FileScan { columns, staged: staged.into(), advice, progress: codec.progress().clone(), started };
                (scan.schema(), None, Reader::Files { scan, groups })
            }
        };
        Ok(Share { reader, predicate, schema, statistics: None, bytes: 0 })
    }
}

fn array_bytes(values: ArrayRef) -> Result<Vec<u8>, ArrowError> {
    let batch = RecordBatch::try_from_iter([("values", values)])?;
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
    writer.write(&batch).and_then(|()| writer.into_inner())
}

fn array_from(bytes: &[u8]) -> Result<ArrayRef, ArrowError> {
    let batch = StreamReader::try_new(bytes, None)?.next();
    Ok(batch.ok_or_else(|| ArrowError::IpcError("no values".into()))??.column(0).clone())
}

/// Has serde write a schema in Arrow's own encoding.
pub(super) mod schema {
    use serde::{Deserializer, Serializer, de, ser};

    use super::{Deserialize, SchemaRef, Serialize, StreamReader, StreamWriter};

    pub fn serialize<S: Serializer>(schema: &SchemaRef, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = StreamWriter::try_new(Vec::new(), schema).and_then(StreamWriter::into_inner);
        bytes.map_err(ser::Error::custom)?.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SchemaRef, D::Error> {
        Ok(StreamReader::try_new(&Vec::<u8>::deserialize(deserializer)?[..], None).map_err(de::Error::custom)?.schema())
    }
}
