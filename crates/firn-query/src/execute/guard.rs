//! Makes an optimised plan a good neighbour: it stops when cancelled, takes turns with other statements, and counts
//! the rows that a window function holds, which DataFusion does not.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result as PlanResult;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, NestedLoopJoinExecBuilder, SortMergeJoinExec,
};
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::WindowAggExec;
use firn_types::Progress;
use futures::{FutureExt, StreamExt, stream};

use crate::error::carried;
use crate::operator::{Operator, OperatorExec, Step};

/// How long a step may keep its thread.
const TURN: Duration = Duration::from_millis(10);
const NAMES: [&str; 2] = ["GuardExec", "HeldExec"];

/// Rows start at the leaves and multiply in joins, so that is where the guards are.
pub(crate) fn guarded(plan: Step, progress: &Arc<Progress>) -> PlanResult<Step> {
    let guard = |step, may_loop| OperatorExec::over(step, Arc::new(Guard { progress: progress.clone(), may_loop }));
    let rewrite = |step: Step| {
        Ok(Transformed::yes(if let Some(window) = step.downcast_ref::<WindowAggExec>() {
            let input = OperatorExec::over(window.input().clone(), Arc::new(Held));
            replace_children_if_necessary(step, vec![input])?
        } else if let Some(join) = step.downcast_ref::<NestedLoopJoinExec>() {
            let filter = join.filter().map(|filter| {
                let condition =
                    Arc::new(Checked { condition: filter.expression().clone(), progress: progress.clone() });
                JoinFilter::new(condition, filter.column_indices().to_vec(), filter.schema().clone())
            });
            guard(Arc::new(NestedLoopJoinExecBuilder::from(join).with_filter(filter).build()?), true)
        } else if step.children().is_empty()
            || OperatorExec::of::<crate::scan::Share>(&*step).is_some()
            || step.is::<CrossJoinExec>()
            || step.is::<HashJoinExec>()
            || step.is::<SortMergeJoinExec>()
        {
            guard(step, false)
        } else {
            return Ok(Transformed::no(step));
        }))
    };
    plan.transform_up(rewrite).data()
}

/// For the lines of EXPLAIN.
pub(super) fn without_guards(lines: Vec<String>) -> Vec<String> {
    let mut depths: Vec<usize> = Vec::new();
    let show = |line: String| {
        let text = line.trim_start();
        let depth = line.len() - text.len();
        depths.retain(|guard| *guard < depth);
        if NAMES.iter().any(|name| text.starts_with(name)) {
            depths.push(depth);
            return None;
        }
        Some(line[(2 * depths.len()).min(depth)..].to_owned())
    };
    lines.into_iter().filter_map(show).collect()
}

struct Guard {
    progress: Arc<Progress>,
    /// Whether the step may work for long without giving a row.
    may_loop: bool,
}

impl Operator for Guard {
    fn name(&self) -> &'static str {
        NAMES[0]
    }

    fn execute(&self, input: &Step, partition: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let (mut batches, progress, may_loop) = (input.execute(partition, task)?, self.progress.clone(), self.may_loop);
        let mut since = Instant::now();
        let poll = move |context: &mut std::task::Context<'_>| {
            progress.check_cancelled().map_err(carried)?;
            if since.elapsed() > TURN {
                since = Instant::now();
                // Its first poll has the task woken after those that wait.
                let _ = std::pin::pin!(tokio::task::yield_now()).poll_unpin(context);
                return Poll::Pending;
            }
            let mut next = || batches.poll_next_unpin(context);
            if may_loop { tokio::task::block_in_place(next) } else { next() }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), stream::poll_fn(poll))))
    }
}

/// Windows that end at the current row stream, and need none.
struct Held;

impl Operator for Held {
    fn name(&self) -> &'static str {
        NAMES[1]
    }

    fn execute(&self, input: &Step, partition: usize, task: Arc<TaskContext>) -> PlanResult<SendableRecordBatchStream> {
        let reservation = MemoryConsumer::new("window").register(task.memory_pool());
        let counted = input.execute(partition, task)?.map(move |batch| {
            let batch = batch?;
            let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
            // The window joins the batches into one, and then adds its results.
            reservation.try_grow(3 * sizes.sum::<Result<usize, _>>()?).map(|()| batch)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), counted)))
    }
}

/// The condition of a join that tries all pairs, and may find none for hours.
#[derive(Debug)]
struct Checked {
    condition: Arc<dyn PhysicalExpr>,
    progress: Arc<Progress>,
}

impl PhysicalExpr for Checked {
    fn data_type(&self, schema: &Schema) -> PlanResult<DataType> {
        self.condition.data_type(schema)
    }

    fn nullable(&self, schema: &Schema) -> PlanResult<bool> {
        self.condition.nullable(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> PlanResult<ColumnarValue> {
        self.progress.check_cancelled().map_err(carried)?;
        self.condition.evaluate(batch)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.condition]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> PlanResult<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Checked { condition: children.remove(0), progress: self.progress.clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.condition.fmt_sql(f)
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.condition.fmt(f)
    }
}

impl PartialEq for Checked {
    fn eq(&self, other: &Checked) -> bool {
        *self.condition == *other.condition
    }
}

impl Eq for Checked {}

impl Hash for Checked {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.condition.hash(state);
    }
}
