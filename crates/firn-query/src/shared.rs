//! Rows that several parts of a query read, and that might differ if each worked them out: those of a WITH table with
//! RANDOM or LIMIT, say. They are worked out once, and wait in memory or else on disk.

use std::collections::HashMap;
use std::io::{BufReader, BufWriter};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result as PlanResult};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{PlanProperties, execute_stream};
use futures::TryStreamExt;
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::sync::OnceCell;

use crate::flatten::reads_sequence;
use crate::operator::{Opaque, Operator, Step, all_nullable, relabelled, unordered};
use crate::secure::Barrier;

/// Whether `plan` gives the same rows each time, whatever their order on the way.
pub(crate) fn is_repeatable(plan: &LogicalPlan) -> bool {
    let look = |step: &LogicalPlan| {
        Ok(match Opaque::of(step).filter(|_| !Barrier::is(step)) {
            Some(_) => TreeNodeRecursion::Jump,
            None if may_differ(step) => TreeNodeRecursion::Stop,
            None => TreeNodeRecursion::Continue,
        })
    };
    !matches!(plan.apply_with_subqueries(look), Ok(TreeNodeRecursion::Stop) | Err(_)) && !reads_sequence(plan)
}

/// Whether its answer depends on the order in which rows arrive, though the query gives none.
pub(crate) fn follows_stored_order(plan: &LogicalPlan) -> bool {
    let look = |step: &LogicalPlan| {
        let is_ordered = match step {
            LogicalPlan::Limit(limit) => matches!(*limit.input, LogicalPlan::Sort(_)),
            _ => matches!(step, LogicalPlan::Window(_)),
        };
        Ok(if !is_ordered && may_differ(step) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    !matches!(plan.apply_with_subqueries(look), Ok(TreeNodeRecursion::Continue)) || reads_sequence(plan)
}

fn may_differ(step: &LogicalPlan) -> bool {
    let is_orderless = |call: &Expr, input: &LogicalPlan| {
        let Expr::AggregateFunction(function) = call.clone().unalias() else { return false };
        let is_exact = call.get_type(input.schema()).is_ok_and(|data_type| data_type != DataType::Float64);
        is_exact && ["count", "sum", "min", "max"].contains(&function.func.name())
    };
    match step {
        LogicalPlan::Limit(_) | LogicalPlan::Window(_) => true,
        LogicalPlan::Aggregate(step) if !step.aggr_expr.iter().all(|call| is_orderless(call, &step.input)) => true,
        _ => step.expressions().iter().any(Expr::is_volatile),
    }
}

/// All copies of the result give the same rows.
pub(crate) fn shared(plan: LogicalPlan) -> LogicalPlan {
    shared_as(plan, fastrand::u64(..))
}

/// If `step` is shared, `input` is shared in its place, among the copies that get the same `salt`.
pub(crate) fn shared_again(step: &LogicalPlan, input: &LogicalPlan, salt: u64) -> Option<LogicalPlan> {
    let Shared(id) = (&*Opaque::of(step)?.operator as &dyn std::any::Any).downcast_ref()?;
    Some(shared_as(input.clone(), id ^ salt))
}

pub(crate) fn is_shared(step: &LogicalPlan) -> bool {
    Opaque::of(step).is_some_and(|opaque| (&*opaque.operator as &dyn std::any::Any).is::<Shared>())
}

fn shared_as(plan: LogicalPlan, id: u64) -> LogicalPlan {
    Opaque { operator: Arc::new(Shared(id)), schema: plan.schema().clone(), input: Some(plan) }.into_plan()
}

/// Those of one run of a plan, or of several plans that run in turn.
#[derive(Default)]
pub(crate) struct SharedRows(Mutex<HashMap<u64, Arc<OnceCell<Outcome>>>>);

type Outcome = Result<Kept, Arc<DataFusionError>>;

impl SharedRows {
    /// Before another run, which may be more frugal than one that failed.
    pub fn forget_failures(&self) {
        self.0.lock().retain(|_, cell| matches!(cell.get(), Some(Ok(_))));
    }
}

struct Shared(u64);

struct Kept {
    batches: Vec<RecordBatch>,
    _memory: MemoryReservation,
    rest: Option<NamedTempFile>,
}

/// Copies are optimised apart, and may not agree on which columns are never NULL.
fn schema_of(input: &Step) -> SchemaRef {
    all_nullable(&input.schema())
}

async fn keep(input: Step, task: Arc<TaskContext>) -> PlanResult<Kept> {
    let memory = MemoryConsumer::new("shared rows").with_can_spill(true).register(task.memory_pool());
    let (mut rows, mut batches, schema) = (execute_stream(input.clone(), task)?, Vec::new(), input.schema());
    while let Some(batch) = rows.try_next().await? {
        // Half of its share is left to the steps that read it.
        let bytes = batch.get_array_memory_size();
        if memory.try_grow(2 * bytes).is_err() {
            memory.resize(memory.size() / 2);
            let mut writer = StreamWriter::try_new(BufWriter::new(NamedTempFile::new()?), &schema)?;
            writer.write(&batch)?;
            while let Some(batch) = rows.try_next().await? {
                writer.write(&batch)?;
            }
            let file = writer.into_inner()?.into_inner().map_err(std::io::IntoInnerError::into_error)?;
            return Ok(Kept { batches, _memory: memory, rest: Some(file) });
        }
        batches.push(batch);
    }
    memory.resize(memory.size() / 2);
    Ok(Kept { batches, _memory: memory, rest: None })
}

impl Operator for Shared {
    fn name(&self) -> &'static str {
        "SharedExec"
    }

    fn properties(&self, input: &Step) -> Arc<PlanProperties> {
        unordered(schema_of(input), 1)
    }

    fn execute(&self, input: &Step, _: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let all = task.session_config().get_extension::<SharedRows>();
        let all = all.ok_or_else(|| DataFusionError::Internal("shared rows outside a run".into()))?;
        let (cell, input, schema) = (all.0.lock().entry(self.0).or_default().clone(), input.clone(), schema_of(input));
        let mut stream = RecordBatchReceiverStreamBuilder::new(schema.clone(), 1);
        let sender = stream.tx();
        // In a task of its own, since a reader that is not polled must not hold up the others.
        stream.spawn(async move {
            let kept = cell.get_or_init(async || keep(input, task).await.map_err(Arc::new)).await;
            let kept = kept.as_ref().map_err(DataFusionError::from)?;
            let rest = kept.rest.as_ref().map(|file| StreamReader::try_new(BufReader::new(file.reopen()?), None));
            for batch in kept.batches.clone().into_iter().map(Ok).chain(rest.transpose()?.into_iter().flatten()) {
                if sender.send(Ok(relabelled(batch?, &schema)?)).await.is_err() {
                    break;
                }
            }
            Ok(())
        });
        Ok(stream.build())
    }
}
