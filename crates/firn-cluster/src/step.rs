//! A unit as a Ballista plan: one step, whose rows are the pieces of its reply and then a [`Report`].

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, BufWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use firn_types::fleet::{Order, Perform, packed, unpacked};
use firn_types::{Error, Limits, Progress, Result, Stint};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::Sender;

const PIECE_BYTES: usize = 1 << 20;
const STACK_BYTES: usize = 16 << 20;
const REMEMBERED_CANCELS: usize = 1024;
const UNIT_SUFFIX: &str = " unit";

/// How an attempt ended. A failure of the unit is no failure of the task, which Ballista would run again.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub outcome: Result<()>,
    pub warnings: Vec<String>,
    pub counts: [u64; 3],
    pub stints: Vec<Stint>,
}

pub fn attempt(
    order: &[u8],
    perform: Perform,
    limits: Limits,
    progress: &Arc<Progress>,
    reply: &mut dyn Write,
) -> Report {
    let run = || perform(&unpacked::<Order>(order)?, limits, progress, reply);
    let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(Error::internal("a unit panicked")));
    let stints = std::mem::take(&mut progress.profile().stints);
    Report { outcome, warnings: progress.take_warnings(), counts: progress.counts(), stints }
}

/// A worker's means of running steps, and the steps that it is running.
pub struct Bench {
    perform: Perform,
    pub limits: Limits,
    tasks: Mutex<Tasks>,
}

#[derive(Default)]
struct Tasks {
    /// Each with its name, which holds the job's id. One that nobody else holds has ended.
    running: Vec<(String, Arc<Progress>)>,
    /// Jobs, since a cancel may come before its task has started.
    cancelled: VecDeque<String>,
}

impl Bench {
    pub fn new(perform: Perform, limits: Limits) -> Bench {
        Bench { perform, limits, tasks: Mutex::default() }
    }

    pub fn cancel_job(&self, job: &str) {
        let Tasks { running, cancelled } = &mut *self.tasks.lock();
        running.iter().filter(|(task, _)| task.contains(job)).for_each(|(_, progress)| progress.cancel());
        cancelled.push_front(job.to_owned());
        cancelled.truncate(REMEMBERED_CANCELS);
    }

    /// Returns how many are still running.
    pub fn cancel_all(&self) -> usize {
        let tasks = self.tasks.lock();
        tasks.running.iter().filter(|(_, progress)| is_running(progress)).map(|(_, progress)| progress.cancel()).count()
    }

    /// The task runs for as long as anyone holds the result.
    pub fn enter(&self, task: String) -> Arc<Progress> {
        let (progress, Tasks { running, cancelled }) = (Arc::<Progress>::default(), &mut *self.tasks.lock());
        cancelled.iter().filter(|job| task.contains(*job)).for_each(|_| progress.cancel());
        running.push((task, progress.clone()));
        progress
    }

    /// The new warnings of stages, each with its task's name. Those of a unit go with its report.
    pub fn take_warnings(&self) -> Vec<(String, String)> {
        let mut warnings = Vec::new();
        self.tasks.lock().running.retain(|(task, progress)| {
            let stays = is_running(progress);
            let own = if task.ends_with(UNIT_SUFFIX) { Vec::new() } else { progress.take_warnings() };
            warnings.extend(own.into_iter().map(|warning| (task.clone(), warning)));
            stays
        });
        warnings
    }

    fn run(&self, task: String, order: &[u8], rows: Rows) -> io::Result<()> {
        let progress = self.enter(task + UNIT_SUFFIX);
        let mut reply = BufWriter::with_capacity(PIECE_BYTES, rows);
        let report = attempt(order, self.perform, self.limits, &progress, &mut reply);

        reply.into_inner()?.send(&packed(&report).map_err(io::Error::other)?)
    }
}

fn is_running(progress: &Arc<Progress>) -> bool {
    Arc::strong_count(progress) > 1
}

struct Rows(SchemaRef, Sender<PlanResult<RecordBatch>>);

impl Rows {
    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let row = RecordBatch::try_new(self.0.clone(), vec![Arc::new(BinaryArray::from_vec(vec![bytes]))]);
        self.1.blocking_send(Ok(row.map_err(io::Error::other)?)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Rows {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.send(piece).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Step {
    /// A packed [`Order`].
    pub order: Arc<[u8]>,
    bench: Option<Arc<Bench>>,
    properties: Arc<PlanProperties>,
}

impl Step {
    pub fn new(order: Arc<[u8]>, bench: Option<Arc<Bench>>) -> Step {
        let columns =
            EquivalenceProperties::new(Arc::new(Schema::new(vec![Field::new("bytes", DataType::Binary, false)])));
        let properties = PlanProperties::new(
            columns,
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Step { order, bench, properties: Arc::new(properties) }
    }
}

/// The order holds credentials, and is never shown.
impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for Step {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Step {
    fn name(&self) -> &str {
        "UnitExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let bench =
            self.bench.clone().ok_or_else(|| DataFusionError::Internal("a unit runs only on a worker".into()))?;
        let stream = RecordBatchReceiverStreamBuilder::new(self.schema(), 2);
        let (name, order, rows) =
            (task.task_id().unwrap_or_default(), self.order.clone(), Rows(self.schema(), stream.tx()));
        // A unit blocks on runtimes of its own, which no thread of another may do.
        let thread = std::thread::Builder::new().name("firn-unit".into()).stack_size(STACK_BYTES);
        thread.spawn(move || bench.run(name, &order, rows))?;
        Ok(stream.build())
    }
}
