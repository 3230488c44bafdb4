//! From a bound plan to one that runs.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::error::Result as PlanResult;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{DiskManager, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use firn_types::{Error, Progress, Result};
use futures::TryStreamExt;
use tokio::runtime::Runtime;

use super::task::{Task, runtime};
use super::{Attempt, Settings, guarded, most_batch_bytes, runtime_env};
use crate::error::Explained;
use crate::flatten::{FlattenPlanner, used_columns};
use crate::operator::{OpaquePlanner, Step};
use crate::plan::Plan;
use crate::scan::BatchLimit;
use crate::shared::SharedRows;
use crate::{optimize, remote};

/// How long steps that were stopped get to remove their spill files.
const CLEANING_TIME: Duration = Duration::from_millis(250);

/// A physical plan, good for one run. Dropping it stops all that is left of that.
pub(crate) struct Run {
    pub physical: Step,
    task: Arc<TaskContext>,
    runtime: &'static Runtime,
    /// The last to be dropped.
    end: End,
}

struct End {
    progress: Arc<Progress>,
    disk: Weak<DiskManager>,
}

impl Run {
    /// `finish` may add steps on top.
    pub fn plan(
        settings: &Settings,
        plan: &Plan,
        attempt: Attempt,
        finish: impl FnOnce(Step) -> PlanResult<Step> + Send + 'static,
    ) -> Result<Arc<Run>> {
        let (runtime, outer) = (runtime(settings.machine.threads)?, settings.progress.clone());
        let (settings, plan) = (settings.clone(), plan.clone());
        let make = move || -> Result<Arc<Run>> {
            let end = End { progress: Progress::inside(&settings.progress), disk: Weak::new() };
            let placed =
                attempt.uses_workers.then(|| remote::with_remote_parts(&settings, &plan, attempt, &end.progress));
            let (logical, attempt) = match placed.transpose()?.flatten() {
                // The workers' rows may be in an order, which one thread keeps.
                Some(logical) => (logical, Attempt { partitions: 1 + usize::from(attempt.sorts_joins), ..attempt }),
                None => (plan.logical, attempt),
            };
            let mut config = config(&settings, attempt);
            if let Some(shared) = plan.shared {
                shared.forget_failures();
                config.set_extension(shared);
            }
            let state = state(&settings, config)?.build();
            let physical = physical_plan(&state, &state.optimize(&logical).explained()?).and_then(finish);
            let physical = physical.and_then(|physical| guarded(physical, &end.progress)).explained()?;
            let mut run = Run { physical, task: state.task_ctx(), runtime, end };
            run.end.disk = Arc::downgrade(&state.runtime_env().disk_manager);
            Ok(Arc::new(run))
        };
        // A vast plan takes long, and must neither hold up other statements nor keep this one from being cancelled.
        let task = Task::start(runtime, &outer, |output| async move {
            output.send(tokio::task::spawn_blocking(make).await.map_err(Error::internal)??).await
        });
        task.next()?.ok_or_else(|| Error::internal("planning gave no plan"))
    }

    pub(super) fn start(&self, partition: Option<usize>) -> Task<RecordBatch> {
        let (physical, task) = (self.physical.clone(), self.task.clone());
        Task::start(self.runtime, &self.end.progress, |output| async move {
            let batches = match partition {
                Some(partition) => physical.execute(partition, task),
                None => execute_stream(physical, task),
            };
            let mut batches = batches.explained()?;
            while let Some(batch) = batches.try_next().await.explained()? {
                if batch.num_rows() > 0 {
                    output.send(batch).await?;
                }
            }
            Ok(())
        })
    }

    pub fn stop(&self) {
        self.end.progress.cancel();
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.progress.cancel();
        let (began, has_files) = (Instant::now(), |disk: Arc<DiskManager>| !disk.temp_dir_paths().is_empty());
        while self.disk.upgrade().is_some_and(has_files) && began.elapsed() < CLEANING_TIME {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

pub(crate) fn config(settings: &Settings, attempt: Attempt) -> SessionConfig {
    let mut config = SessionConfig::new()
        .with_create_default_catalog_and_schema(false)
        .with_target_partitions(attempt.partitions)
        .with_batch_size(attempt.batch_rows)
        .with_extension(Arc::new(BatchLimit(most_batch_bytes(settings.limits))))
        .with_extension(Arc::<SharedRows>::default());
    let options = config.options_mut();
    // Tiny batches are for tests, which should deal the files to the partitions in the same way each time.
    options.execution.enable_file_stream_work_stealing = attempt.batch_rows > 2;
    options.optimizer.prefer_hash_join = !attempt.sorts_joins;
    let reserved = &mut options.execution.sort_spill_reservation_bytes;
    *reserved = (*reserved as u64).min(settings.limits.memory / 64) as usize;
    optimize::set_options(options, settings.optimizes);
    config
}

pub(crate) fn state(settings: &Settings, config: SessionConfig) -> Result<SessionStateBuilder> {
    Ok(builder(settings, config).with_runtime_env(runtime_env(settings.limits, settings.machine).explained()?))
}

/// For a plan that a running step makes.
pub(crate) fn state_within(task: &TaskContext, settings: &Settings) -> SessionState {
    builder(settings, task.session_config().clone()).with_runtime_env(task.runtime_env()).build()
}

fn builder(settings: &Settings, config: SessionConfig) -> SessionStateBuilder {
    SessionStateBuilder::new()
        .with_config(config)
        .with_optimizer_rules(optimize::rules(settings.optimizes))
        .with_query_planner(Arc::new(Planner))
}

/// For a plan that is optimised already. Planning reads no file, and so never waits.
pub(crate) fn physical_plan(state: &SessionState, plan: &LogicalPlan) -> PlanResult<Step> {
    futures::executor::block_on(Planner.create_physical_plan(&optimize::hide_constants(plan.clone())?, state))
}

/// DataFusion's planner, which also knows firn's own steps.
#[derive(Debug)]
struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> PlanResult<Step> {
        let flatten = Arc::new(FlattenPlanner { used: used_columns(plan) });
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![flatten, Arc::new(OpaquePlanner)]);
        planner.create_physical_plan(plan, session).await
    }
}
