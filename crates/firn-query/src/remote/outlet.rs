//! The last step of a plan whose rows the workers write. Each partition gives one row, which says what it wrote.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use firn_load::Decode;
use firn_load::export::UnloadRequest;
use firn_table::Blueprint;
use firn_types::fleet::{Fleet, packed, unpacked};
use firn_types::{Error, Progress, Result, Schema};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::stages::{Planner, is_portable};
use super::{Decoder, WorkerPlan};
use crate::error::{Explained, carried};
use crate::execute::{Attempt, STACK_BYTES, Settings, on_deep_stack};
use crate::operator::{Operator, OperatorExec, Step, partitions, unordered};
use crate::plan::Plan;
use crate::unload;
use crate::write::{Kind, Writer};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Outlet {
    Table { table: Box<Blueprint>, name: String, kind: Kind },
    Stage { request: Box<UnloadRequest>, columns: Schema },
}

/// A plan that the workers can run whole.
pub(crate) struct Writing {
    plan: WorkerPlan,
    fleet: Arc<dyn Fleet>,
    settings: Settings,
}

impl Writing {
    /// `arrange` may change how the rows are partitioned.
    pub fn plan(
        settings: &Settings,
        plan: &Plan,
        attempt: Attempt,
        arrange: impl FnOnce(Step) -> PlanResult<Step>,
    ) -> Result<Option<Writing>> {
        on_deep_stack(|| {
            let Some(planner) = Planner::new(settings, plan, attempt)?.filter(|planner| is_portable(&planner.logical))
            else {
                return Ok(None);
            };
            let plan = planner.plan(&planner.logical, arrange)?;
            Ok(plan.map(|plan| Writing { plan, fleet: planner.fleet, settings: settings.clone() }))
        })
    }

    pub fn fleet(&self) -> &dyn Fleet {
        &*self.fleet
    }

    /// What each partition wrote, in their order.
    pub fn run<T: DeserializeOwned>(&self, outlet: Outlet, progress: &Arc<Progress>) -> Result<Vec<T>> {
        let write = Arc::new(Write { outlet, settings: self.settings.clone() });
        let WorkerPlan { physical, config, is_repeatable } = &self.plan;
        let physical = OperatorExec::over(physical.clone(), write);
        let plan = Arc::new(WorkerPlan { physical, config: config.clone(), is_repeatable: *is_repeatable });
        let mut shares = Vec::new();
        for batch in StreamReader::try_new(self.fleet.execute(plan, progress)?, None).explained()? {
            for share in batch.explained()?.column(0).as_binary::<i32>().iter().flatten() {
                shares.push(unpacked(share)?);
            }
        }
        Ok(shares)
    }
}

#[derive(Clone)]
pub(super) struct Write {
    pub outlet: Outlet,
    pub settings: Settings,
}

impl Write {
    fn write(self, rows: impl Iterator<Item = Result<RecordBatch>> + Send) -> Result<Vec<u8>> {
        let Write { outlet, settings } = self;
        let _entered = firn_store::Cancellation::enter(&settings.progress);
        match outlet {
            Outlet::Table { table, name, kind } => {
                let table = &Decoder { progress: &settings.progress }.table(*table)?;
                let written = Writer { table, name: &name, kind, counters: &[] }.write(&settings, rows)?;
                settings
                    .progress
                    .check_cancelled()
                    .and_then(|()| packed(&written))
                    .inspect_err(|_| written.discard(table))
            }
            Outlet::Stage { request, columns } => {
                let request = request.for_attempt();
                packed(&(&request.path, unload::write(&settings, &request, &columns, rows)?))
            }
        }
    }
}

fn report_schema() -> SchemaRef {
    Arc::new(ArrowSchema::new(vec![Field::new("written", DataType::Binary, false)]))
}

impl Operator for Write {
    fn name(&self) -> &'static str {
        "WriteExec"
    }

    fn properties(&self, input: &Step) -> Arc<PlanProperties> {
        unordered(report_schema(), partitions(input))
    }

    fn execute(&self, input: &Step, partition: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let (mut batches, write) = (input.execute(partition, task)?, self.clone());
        let (runtime, (sender, written)) = (tokio::runtime::Handle::current(), tokio::sync::oneshot::channel());
        // Writing blocks on a runtime of its own, which no thread of another may do.
        let thread = std::thread::Builder::new().name("firn-write".into()).stack_size(STACK_BYTES);
        thread.spawn(move || {
            // Ballista must get its own errors back as they were, to know which stage to run again.
            let mut failure = None;
            let keep = |error| {
                failure = Some(error);
                Error::cancelled()
            };
            let next = std::iter::from_fn(|| runtime.block_on(batches.next()));
            let rows = next.scan(keep, |keep, batch| Some(batch.map_err(keep)));
            let outcome = write.write(rows.filter(|batch| !matches!(batch, Ok(batch) if batch.num_rows() == 0)));
            sender.send(outcome.map_err(|error| failure.unwrap_or_else(|| carried(error)))).is_ok()
        })?;
        let report = async {
            let bytes =
                written.await.map_err(|_| carried(Error::internal("a thread that writes files panicked")))??;
            Ok(RecordBatch::try_new(report_schema(), vec![Arc::new(BinaryArray::from_vec(vec![&bytes]))])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(report_schema(), futures::stream::once(report))))
    }
}
