//! Runs plans on a warehouse's workers. Ballista cuts them into stages and shuffles rows between those.
//!
//! The largest parts of a query that can run anywhere go to the workers, and the coordinator does the rest, such as
//! NEXTVAL. If there is no rest, a statement that writes has the workers do that too, with a step from `outlet`.
//! `stages` plans for them, `codec` carries the steps, and `worker` has what their end needs besides.

mod codec;
mod outlet;
mod stages;
mod worker;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use firn_types::fleet::{BEYOND_WORKERS, Fleet};
use firn_types::{Code, Error, Progress, Result};

pub use self::codec::{PlanCodec, reported_error};
pub(crate) use self::outlet::{Outlet, Writing};
pub use self::stages::WorkerPlan;
use self::stages::{Planner, is_portable};
pub use self::worker::{Decoder, perform};
use crate::error::{Explained, carried};
use crate::execute::{Attempt, Settings};
use crate::operator::{Opaque, Operator, OperatorExec, Step, all_nullable, relabelled, unordered};
use crate::plan::Plan;

/// Whether the coordinator may succeed where the workers failed like this.
pub(crate) fn is_beyond_workers(error: &Error) -> bool {
    *error.code() == BEYOND_WORKERS
}

pub(crate) fn is_out_of_reach(error: &Error) -> bool {
    *error.code() == Code::UNSUPPORTED
}

/// The plan with one step in the place of each part that the workers run. `None` if they have no part in it.
pub(crate) fn with_remote_parts(
    settings: &Settings,
    plan: &Plan,
    attempt: Attempt,
    progress: &Arc<Progress>,
) -> Result<Option<LogicalPlan>> {
    let Some(planner) = Planner::new(settings, plan, attempt)? else { return Ok(None) };
    let place = |step: LogicalPlan| {
        if !is_portable(&step) {
            return Ok(Transformed::no(step));
        }
        let Some(plan) = reduces(&step).then(|| planner.plan(&step, Ok)).transpose().map_err(carried)?.flatten() else {
            return Ok(Transformed::new(step, false, TreeNodeRecursion::Jump));
        };
        let schema = all_nullable(step.schema().as_arrow());
        let operator =
            Arc::new(Remote { plan: Arc::new(plan), fleet: planner.fleet.clone(), progress: progress.clone(), schema });
        Ok(Transformed::yes(Opaque { operator, input: None, schema: step.schema().clone() }.into_plan()))
    };
    let placed = planner.logical.clone().transform_down(place).explained()?;
    Ok(placed.transformed.then_some(placed.data))
}

/// Whether the workers would do more than pass on what they read.
fn reduces(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Aggregate, Filter, Join, Sort, Window};
    plan.exists(|step| Ok(matches!(step, Aggregate(_) | Filter(_) | Join(_) | Sort(_) | Window(_)))).unwrap_or(false)
}

/// The lines of EXPLAIN for what the workers run.
pub(crate) fn stages(physical: &Step) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    let mut add = |step: &Step| {
        if let Some(remote) = OperatorExec::of::<Remote>(&**step) {
            lines.extend(remote.fleet.stages(remote.plan.clone()).map_err(carried)?);
        }
        Ok(TreeNodeRecursion::Continue)
    };
    physical.apply(&mut add).explained().map(|_| lines)
}

/// The rows of a plan that the workers run, in the order in which they give them.
#[derive(Clone)]
struct Remote {
    plan: Arc<WorkerPlan>,
    fleet: Arc<dyn Fleet>,
    progress: Arc<Progress>,
    schema: SchemaRef,
}

impl Operator for Remote {
    fn name(&self) -> &'static str {
        "WorkersExec"
    }

    fn properties(&self, _: &Step) -> Arc<PlanProperties> {
        unordered(self.schema.clone(), 1)
    }

    fn execute(&self, _: &Step, _: usize, _: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 1);
        let (Remote { plan, fleet, progress, schema }, sender) = (self.clone(), stream.tx());
        stream.spawn_blocking(move || {
            for batch in StreamReader::try_new(fleet.execute(plan, &progress).map_err(carried)?, None)? {
                if sender.blocking_send(Ok(relabelled(batch?, &schema)?)).is_err() {
                    break;
                }
            }
            Ok(())
        });
        Ok(stream.build())
    }
}
