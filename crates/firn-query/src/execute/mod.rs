//! Runs a plan within the statement's limits.
//!
//! `session` has DataFusion plan it, with a share of the `pool`. `guard` makes it stop when told to, and `task` runs it
//! on the process's one runtime. `calls` takes its questions to the session.

mod calls;
mod guard;
mod pool;
mod session;
mod task;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::metrics::MetricType;
use firn_types::{Error, Limits, Progress, Reason, Result, Schema};

pub(crate) use self::calls::{Caller, Calls};
pub(crate) use self::guard::guarded;
pub use self::pool::{Reservation, runtime_env};
pub(crate) use self::session::{Run, config, physical_plan, state, state_within};
use self::task::Task;
pub(crate) use self::task::{STACK_BYTES, on_deep_stack};
use crate::Context;
use crate::analyze::Reads;
use crate::error::is_batch_too_large;
use crate::operator::relabelled;
use crate::plan::Plan;
use crate::remote;
use crate::shared::follows_stored_order;

/// How many rows DataFusion passes on at a time, unless they are wide.
pub const BATCH_ROWS: usize = 8192;
/// Below this much input a query uses one thread, which is faster and keeps the rows in their stored order.
const PARALLEL_BYTES: u64 = 1 << 20;

/// What running a plan needs of a [`Context`]. Any thread may have it.
#[derive(Clone)]
pub(crate) struct Settings {
    pub limits: Limits,
    pub machine: Limits,
    pub progress: Arc<Progress>,
    pub optimizes: bool,
}

impl Settings {
    /// On a worker, where each task has a thread.
    pub fn of_task(machine: Limits, progress: &Arc<Progress>) -> Settings {
        Settings { limits: machine.for_one_thread(), machine, progress: progress.clone(), optimizes: true }
    }
}

/// The most that one batch of values may take. Several are on their way at once, and the pool counts none.
pub(crate) fn most_batch_bytes(limits: Limits) -> usize {
    (limits.for_one_thread().memory / 8).min(1 << 30) as usize
}

/// One way to run a plan. If its memory runs out, a more frugal one is tried.
#[derive(Clone, Copy)]
pub(crate) struct Attempt {
    pub uses_workers: bool,
    pub partitions: usize,
    pub batch_rows: usize,
    /// Joins sort, since only sorts spill.
    pub sorts_joins: bool,
}

impl Attempt {
    fn first(context: &Context<'_>, plan: &Plan) -> Attempt {
        let mut widest = 1;
        let _ = plan.logical.apply_with_subqueries(|step| {
            widest = row_bytes(step).max(widest);
            Ok(TreeNodeRecursion::Continue)
        });
        Attempt {
            uses_workers: plan.shared.is_none() && context.progress.fleet(plan.input_bytes).is_some(),
            partitions: match plan.input_bytes {
                // Small batches are asked for to test how the steps work together.
                _ if context.batch_rows < BATCH_ROWS && !follows_stored_order(&plan.logical) => {
                    context.limits.threads.max(3)
                }
                ..PARALLEL_BYTES => 1,
                _ => context.limits.threads,
            },
            batch_rows: context.batch_rows.min(most_batch_bytes(context.limits) / widest).max(1),
            sorts_joins: false,
        }
    }

    fn after(self, error: &Error, progress: &Progress) -> Option<Attempt> {
        let smaller = |by: usize| Attempt { batch_rows: (self.batch_rows / by).max(1), ..self };
        let is_too_large = is_batch_too_large(error);
        let lacks_memory = is_too_large || error.is(Reason::OutOfMemory);
        if is_too_large && self.batch_rows > 1 {
            Some(smaller(16))
        } else if lacks_memory && !is_too_large && !self.sorts_joins {
            // DataFusion plans a sorting join only for several partitions.
            Some(Attempt { partitions: 2, batch_rows: self.batch_rows.min(1024), sorts_joins: true, ..self })
        } else if self.uses_workers && (lacks_memory || remote::is_beyond_workers(error)) {
            progress.warn(format!("The query ran without the workers. {}", error.message()));
            Some(Attempt { uses_workers: false, ..self })
        } else {
            (lacks_memory && self.batch_rows > 64).then(|| smaller(16))
        }
    }
}

/// What is known before it runs: its columns, and its constants, which are repeated for each row.
fn row_bytes(step: &LogicalPlan) -> usize {
    let mut longest = 0;
    let mut measure = |part: &Expr| {
        longest = part.as_literal().map_or(0, ScalarValue::size).max(longest);
        Ok(TreeNodeRecursion::Continue)
    };
    let _ = step.apply_expressions(|expr| expr.apply(&mut measure));
    16 * step.schema().fields().len() + longest
}

/// Calls `work` with each attempt until one succeeds. Meanwhile this thread answers the plan's calls of the session.
pub(crate) fn attempting<T: Send>(
    context: &Context<'_>,
    plan: &Plan,
    work: impl Fn(&Settings, Attempt) -> Result<T> + Sync,
) -> Result<T> {
    let (settings, mut attempt, counts) =
        (&context.settings(), Attempt::first(context, plan), context.progress.counts());
    loop {
        let (outcome, has_effects) = match &plan.calls {
            Some(calls) => calls.answer_during(context.sources, || work(settings, attempt)),
            None => (work(settings, attempt), false),
        };
        match outcome {
            Err(error) if !has_effects => attempt = attempt.after(&error, &context.progress).ok_or(error)?,
            outcome => return outcome,
        }
        context.progress.restore(counts);
    }
}

/// A running query: an iterator of batches, which ends after its first error. Dropping it stops the query.
pub struct Rows {
    columns: Schema,
    schema: SchemaRef,
    ready: VecDeque<RecordBatch>,
    task: Option<(Task<RecordBatch>, Arc<Run>)>,
}

impl Rows {
    /// One partition of `run`, or else all.
    pub(crate) fn start(run: &Arc<Run>, partition: Option<usize>, columns: &Schema) -> Rows {
        let task = Some((run.start(partition), run.clone()));
        Rows { columns: columns.clone(), schema: Arc::new(columns.arrow_schema()), ready: VecDeque::new(), task }
    }

    /// The result's columns. Names may repeat.
    pub fn columns(&self) -> &Schema {
        &self.columns
    }

    /// The schema of every batch: `columns().arrow_schema()`.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Reads ahead by about `bytes`, and says whether that was all.
    pub(crate) fn read_ahead(&mut self, bytes: usize) -> Result<bool> {
        let mut held = 0;
        while held < bytes {
            let Some(batch) = self.receive()? else { return Ok(true) };
            held += batch.get_array_memory_size().max(1);
            self.ready.push_back(batch);
        }
        Ok(false)
    }

    fn receive(&mut self) -> Result<Option<RecordBatch>> {
        let Some((task, run)) = self.task.take() else { return Ok(None) };
        let Some(batch) = task.next()? else { return Ok(None) };
        self.task = Some((task, run));
        relabelled(batch, &self.schema).map(Some).map_err(Error::internal)
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Result<RecordBatch>> {
        self.ready.pop_front().map(Ok).or_else(|| self.receive().transpose())
    }
}

/// Waits for the first rows, up to which another attempt can still be made.
pub(crate) fn run(context: &Context<'_>, plan: &Plan) -> Result<Rows> {
    attempting(context, plan, |settings, attempt| {
        let mut rows = Rows::start(&Run::plan(settings, plan, attempt, Ok)?, None, &plan.columns);
        // Once this returns, nobody answers for the session.
        rows.read_ahead(if plan.calls.is_some() { usize::MAX } else { 1 })?;
        Ok(rows)
    })
}

pub(crate) fn explain(context: &Context<'_>, plan: &Plan, analyzes: bool) -> Result<Vec<String>> {
    let lines = |text: String| text.lines().map(str::to_owned).collect::<Vec<_>>();
    attempting(context, plan, |settings, attempt| {
        // Only here is it known what each step has read.
        let attempt = Attempt { uses_workers: attempt.uses_workers && !analyzes, ..attempt };
        let run = Run::plan(settings, plan, attempt, Ok)?;
        let shown = if !analyzes {
            on_deep_stack(|| {
                let here = lines(displayable(run.physical.as_ref()).indent(false).to_string());
                remote::stages(&run.physical).map(|stages| [here, stages].concat())
            })?
        } else {
            Rows::start(&run, None, &plan.columns).try_for_each(|batch| batch.map(drop))?;
            on_deep_stack(|| {
                let mut reads = Reads::default();
                reads.add(run.physical.as_ref());
                let shown = DisplayableExecutionPlan::with_metrics(run.physical.as_ref());
                let steps = lines(shown.set_metric_types(vec![MetricType::Summary]).indent(false).to_string());
                plan.tables.iter().map(|(name, scan)| reads.describe(name, scan)).chain(steps).collect()
            })
        };
        Ok(guard::without_guards(shown))
    })
}
