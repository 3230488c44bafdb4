//! Runs a recursive WITH table, level by level. A physical plan is good for one run, so each level gets its own.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{PlanProperties, execute_stream};
use firn_types::{Code, Error};
use futures::TryStreamExt;

use crate::error::carried;
use crate::execute::{Settings, guarded, physical_plan, state_within};
use crate::operator::{Opaque, Operator, Step, all_nullable, relabelled, unordered};

/// How the name of the scan starts that stands for the level before.
pub(crate) const WORK_TABLE: &str = "the level before";
/// More than a century of days.
const MOST_LEVELS: usize = 40_000;

/// The rows of `anchor`, and those that `step` makes of them, again and again.
pub(crate) fn recursion(
    name: &str,
    anchor: LogicalPlan,
    step: LogicalPlan,
    settings: Settings,
) -> PlanResult<LogicalPlan> {
    let schema = Arc::new(DFSchema::try_from(all_nullable(anchor.schema().as_arrow()))?);
    let operator = Arc::new(Recursion { name: name.to_owned(), step, settings });
    Ok(Opaque { operator, input: Some(anchor), schema }.into_plan())
}

#[derive(Clone)]
struct Recursion {
    name: String,
    step: LogicalPlan,
    settings: Settings,
}

impl Recursion {
    fn plan_level(&self, state: &SessionState, before: &[RecordBatch]) -> PlanResult<Step> {
        let fill = |step: LogicalPlan| match step {
            LogicalPlan::TableScan(mut scan) if scan.table_name.table().starts_with(WORK_TABLE) => {
                let schema = scan.source.schema();
                let batches =
                    before.iter().map(|batch| relabelled(batch.clone(), &schema)).collect::<Result<_, _>>()?;
                scan.source = provider_as_source(Arc::new(MemTable::try_new(schema, vec![batches])?));
                Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
            }
            step => Ok(Transformed::no(step)),
        };
        let level = self.step.clone().transform_up_with_subqueries(fill).data()?;
        guarded(physical_plan(state, &level)?, &self.settings.progress)
    }

    fn endless(&self) -> DataFusionError {
        let message = format!("The recursion of {} has not ended after {MOST_LEVELS} levels.", self.name);
        carried(Error::data(Code::new(100189, "22000"), message).with_hint("Do its rows form a cycle?"))
    }
}

/// Planning must not hold up the threads that run plans.
async fn apart<T: Send + 'static>(work: impl FnOnce() -> PlanResult<T> + Send + 'static) -> PlanResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| carried(Error::internal(cause)))?
}

impl Operator for Recursion {
    fn name(&self) -> &'static str {
        "RecursionExec"
    }

    fn properties(&self, input: &Step) -> Arc<PlanProperties> {
        unordered(all_nullable(&input.schema()), 1)
    }

    fn adds_rows(&self) -> bool {
        true
    }

    fn execute(&self, input: &Step, _: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let (own, mut level, schema) = (self.clone(), input.clone(), all_nullable(&input.schema()));
        let mut stream = RecordBatchReceiverStreamBuilder::new(schema.clone(), 1);
        let (sender, state) = (stream.tx(), state_within(&task, &self.settings));
        stream.spawn(async move {
            let planner =
                apart(move || Ok(Arc::new((Recursion { step: state.optimize(&own.step)?, ..own }, state)))).await?;
            let memory = MemoryConsumer::new("a level of a recursion").register(task.memory_pool());
            for _ in 0..=MOST_LEVELS {
                let (mut rows, mut batches, before) = (execute_stream(level, task.clone())?, Vec::new(), memory.size());
                while let Some(batch) = rows.try_next().await? {
                    memory.try_grow(batch.get_array_memory_size())?;
                    batches.extend((batch.num_rows() > 0).then(|| batch.clone()));
                    if sender.send(Ok(relabelled(batch, &schema)?)).await.is_err() {
                        return Ok(());
                    }
                }
                memory.shrink(before);
                if batches.is_empty() {
                    return Ok(());
                }
                let planner = planner.clone();
                level = apart(move || planner.0.plan_level(&planner.1, &batches)).await?;
            }
            Err(planner.0.endless())
        });
        Ok(stream.build())
    }
}
